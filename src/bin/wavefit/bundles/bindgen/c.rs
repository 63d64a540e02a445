//! A header for C99 and C++.

use wavefit::{Scalar, Signature};

use super::names::Scope;
use super::{Input, fill, joined};
use crate::bundles::declaration;

/// The keywords of C and C++, and the lower-case macros of compilers and of the standard headers.
const RESERVED: &str = "\
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl \
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double \
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new \
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict \
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try \
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq \
    complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix";

/// What a wrapper itself names.
const LOCALS: &str = "kernels stream arguments results status";

fn claim(scope: &mut Scope, name: &str) -> String {
    // Any header may define a macro in capitals, such as `I` or `N`, or a type that ends in `_t`.
    let may_be_taken = !name.contains(char::is_lowercase) || name.ends_with("_t") || name.starts_with("wavefit_");
    scope.claim(&if may_be_taken { format!("{name}_") } else { name.into() })
}

/// The C type, and the member of `wavefit_value` that holds it.
fn scalar(ty: Scalar) -> (String, Scalar) {
    match ty {
        Scalar::F32 => ("float".into(), ty),
        Scalar::F64 => ("double".into(), ty),
        _ if ty.is_signed() => (format!("int{}_t", ty.bits()), ty),
        _ => (format!("uint{}_t", ty.unsigned().bits()), ty.unsigned()),
    }
}

pub fn write(input: &Input<'_>) -> String {
    let name = &input.name;
    let mut scope = Scope::new(RESERVED);
    let [set, load, free] = ["kernels", "load", "free"].map(|own| claim(&mut scope, &format!("{name}_{own}")));
    let wrappers =
        input.kernels.iter().enumerate().map(|(place, kernel)| {
            wrapper(&claim(&mut scope, &format!("{name}_{}", kernel.kernel)), &set, place, kernel)
        });
    let wrappers = joined(wrappers, "\n");
    let line = |bytes: &[u8]| format!("        {},", joined(bytes.iter().map(u8::to_string), ","));
    // Octal, since an escape in hexadecimal would take the digits after it too.
    let octal = |byte: u8| if byte.is_ascii() { char::from(byte).to_string() } else { format!("\\{byte:o}") };
    let literal = |kernel: &Signature| format!("\"{}\"", kernel.kernel.bytes().map(octal).collect::<String>());
    fill(
        include_str!("template.h.in"),
        &[
            ("NAME", name),
            ("TARGETS", &input.targets),
            ("SET", &set),
            ("LOAD", &load),
            ("FREE", &free),
            ("COUNT", &input.kernels.len().to_string()),
            ("KERNELS", &joined(input.kernels.iter().map(literal), ", ")),
            ("WRAPPERS", &wrappers),
            ("BYTES", &joined(input.bytes.chunks(32).map(line), "\n")),
        ],
    )
}

fn wrapper(function: &str, set: &str, place: usize, kernel: &Signature) -> String {
    let mut scope = Scope::new(&format!("{RESERVED} {LOCALS}"));
    let mut parameters = vec![format!("const {set} *kernels"), "const wavefit_stream *stream".into()];
    let (mut before, mut after) = (String::new(), String::new());
    for (place, parameter) in kernel.parameters.iter().enumerate() {
        let (name, (ty, member)) = (claim(&mut scope, &parameter.name), scalar(parameter.ty));
        let (declared, tag, member) = match (parameter.is_array(), parameter.mutable) {
            (true, true) => ("wavefit_array *".into(), "array", "array"),
            (true, false) => ("const wavefit_array *".into(), "array", "array"),
            (false, _) => (ty + " ", parameter.ty.name(), member.name()),
        };
        parameters.push(declared + &name);
        before += &format!("    arguments[{place}].type = WAVEFIT_{};\n", tag.to_uppercase());
        before += &format!("    arguments[{place}].as.{member} = {name};\n");
    }
    for (place, &ty) in kernel.results.iter().enumerate() {
        let (name, (ty, member)) = (scope.claim(&format!("result{place}")), scalar(ty));
        parameters.push(format!("{ty} *{name}"));
        after += &format!("    if (status == WAVEFIT_OK && {name}) *{name} = results[{place}].as.{member};\n");
    }
    // C has no empty arrays.
    let lists = [("arguments", kernel.parameters.len()), ("results", kernel.results.len())];
    let declared = lists
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(list, count)| format!("    wavefit_value {list}[{count}];\n"));
    let passed = lists.map(|(list, count)| format!("{}, {count}", if count > 0 { list } else { "NULL" }));
    format!(
        "/* {} */\nstatic inline wavefit_status {function}(\n    {}) {{\n{}    wavefit_status status;\n{before}    \
         status = wavefit_kernel_launch(kernels ? kernels->handles[{place}] : NULL, stream, {});\n{after}    return status;\n}}\n",
        declaration(kernel),
        parameters.join(", "),
        declared.collect::<String>(),
        passed.join(", "),
    )
}
