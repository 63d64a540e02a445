//! A package for Go 1.18 and later, with the little of the C interface that calling kernels needs.

use wavefit::{Scalar, Signature};

use super::names::{self, Scope};
use super::{Input, escaped, fill, joined};
use crate::bundles::declaration;

const KEYWORDS: &str = "\
    break case chan const continue default defer else fallthrough for func go goto if import interface map package \
    range return select struct switch type var";

/// What a wrapper itself names. A parameter may hide any other name, since only its own body would see that.
const LOCALS: &str = "k err results scalar result bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 \
    float32 float64 F16 BF16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz C";

/// Those of `Kernels`, and those whose signatures `go vet` dictates.
const METHODS: &str = "Close On Format GobDecode GobEncode MarshalJSON MarshalXML ReadByte ReadFrom ReadRune Scan Seek \
    UnmarshalJSON UnmarshalXML UnreadByte UnreadRune WriteByte WriteTo";

fn scalar(ty: Scalar) -> String {
    match ty {
        Scalar::Bool => "bool".into(),
        Scalar::F32 | Scalar::F64 => format!("float{}", ty.bits()),
        _ if ty.is_float() => format!("{ty:?}"),
        _ => format!("{}int{}", if ty.is_signed() { "" } else { "u" }, ty.bits()),
    }
}

/// `llg_torque` as `LlgTorque`.
fn exported(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let name: String = names::ascii(name).split('_').filter(|word| !word.is_empty()).map(capitalised).collect();
    if name.starts_with(char::is_alphabetic) { name } else { format!("X{name}") }
}

pub fn write(input: &Input<'_>) -> String {
    let mut scope = Scope::new(METHODS);
    let wrappers = input
        .kernels
        .iter()
        .enumerate()
        .map(|(place, kernel)| wrapper(&scope.claim(&exported(&kernel.kernel)), place, kernel));
    let literal = |kernel: &Signature| format!("\"{}\"", escaped(kernel.kernel.as_bytes()));
    let case = |&ty: &Scalar| format!("\tcase *{}:\n\t\treturn C.WAVEFIT_{}", scalar(ty), ty.name().to_uppercase());
    fill(
        include_str!("template.go.in"),
        &[
            ("NAME", &Scope::new(&format!("{KEYWORDS} init")).claim(&input.name)),
            ("TARGETS", &input.targets),
            ("KERNELS", &joined(input.kernels.iter().map(literal), ", ")),
            ("WRAPPERS", &joined(wrappers, "\n")),
            ("TYPES", &joined(Scalar::ALL.iter().map(case), "\n")),
            ("BYTES", &escaped(input.bytes)),
        ],
    )
}

fn wrapper(method: &str, place: usize, kernel: &Signature) -> String {
    let mut scope = Scope::new(&format!("{KEYWORDS} {LOCALS}"));
    let (mut parameters, mut arguments) = (Vec::new(), vec![place.to_string(), kernel.results.len().to_string()]);
    for parameter in &kernel.parameters {
        let (name, ty) = (scope.claim(&parameter.name), scalar(parameter.ty));
        parameters.push(if parameter.is_array() { format!("{name} *Array[{ty}]") } else { format!("{name} {ty}") });
        arguments.push(if parameter.is_array() { format!("{name}.value()") } else { format!("scalar({name})") });
    }
    let types: Vec<_> = kernel.results.iter().map(|&ty| scalar(ty)).collect();
    let values = types.iter().enumerate().map(|(place, ty)| format!("result[{ty}](results[{place}]), "));
    let (returned, kept) =
        if types.is_empty() { ("error".into(), "_") } else { (format!("({}, error)", types.join(", ")), "results") };
    format!(
        "// {method} launches {}.\nfunc (k *Kernels) {method}({}) {returned} {{\n\t{kept}, err := k.launch({})\n\treturn {}err\n}}\n",
        declaration(kernel),
        parameters.join(", "),
        arguments.join(", "),
        values.collect::<String>(),
    )
}
