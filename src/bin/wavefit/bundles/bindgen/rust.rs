//! A module for a crate that depends on `wavefit`.

use wavefit::{Scalar, Signature};

use super::names::Scope;
use super::{Input, escaped, fill, joined};
use crate::bundles::declaration;

const KEYWORDS: &str = "\
    Self abstract as async await become box break const continue crate do dyn else enum extern false final fn for gen if \
    impl in let loop macro match mod move mut override priv pub ref return self static struct super trait true try type \
    typeof unsafe unsized use virtual where while yield";

/// The methods that there are anyway.
const METHODS: &str = "load on launch clone";
/// A parameter of such a name would be a pattern.
const PATTERNS: &str = "Err None Ok Some BUNDLE";

/// The Rust type. That of a float which Rust lacks holds its bits.
fn scalar(ty: Scalar) -> Scalar {
    if ty.is_float() && ty.bits() < 32 { ty.unsigned() } else { ty }
}

pub fn write(input: &Input<'_>) -> String {
    let mut scope = Scope::new(&format!("{KEYWORDS} {METHODS}"));
    let wrappers =
        input.kernels.iter().enumerate().map(|(place, kernel)| wrapper(&scope.claim(&kernel.kernel), place, kernel));
    let literal = |kernel: &Signature| format!("\"{}\"", kernel.kernel.escape_default());
    fill(
        include_str!("template.rs.in"),
        &[
            ("TARGETS", &input.targets),
            ("KERNELS", &joined(input.kernels.iter().map(literal), ", ")),
            ("WRAPPERS", &joined(wrappers, "\n")),
            ("BYTES", &escaped(input.bytes)),
        ],
    )
}

fn wrapper(method: &str, place: usize, kernel: &Signature) -> String {
    let mut scope = Scope::new(&format!("{KEYWORDS} {PATTERNS}"));
    let (mut parameters, mut arguments) = (vec!["&self".to_owned()], Vec::new());
    for parameter in &kernel.parameters {
        let (name, ty) = (scope.claim(&parameter.name), parameter.ty);
        parameters
            .push(format!("{name}: {}", if parameter.is_array() { "&::wavefit::Array" } else { scalar(ty).name() }));
        arguments.push(match parameter.is_array() || scalar(ty) == ty {
            true => format!("{name}.into()"),
            false => format!("::wavefit::Constant::from_bits(::wavefit::Scalar::{ty:?}, {name}.into()).into()"),
        });
    }
    let result = |(place, &ty): (usize, &Scalar)| match scalar(ty) {
        Scalar::Bool => format!("bits[{place}] != 0"),
        Scalar::F32 => format!("f32::from_bits(bits[{place}] as u32)"),
        Scalar::F64 => format!("f64::from_bits(bits[{place}])"),
        Scalar::U64 => format!("bits[{place}]"),
        integer => format!("bits[{place}] as {integer}"),
    };
    let tuple = |items: Vec<String>| if items.len() == 1 { items.concat() } else { format!("({})", items.join(", ")) };
    format!(
        "    /// `{}`\n    pub fn {method}({}) -> ::wavefit::Result<{}> {{\n        \
         self.launch({place}, &[{}]).map(|{}| {})\n    }}\n",
        declaration(kernel),
        parameters.join(", "),
        tuple(kernel.results.iter().map(|&ty| scalar(ty).to_string()).collect()),
        arguments.join(", "),
        if kernel.results.is_empty() { "_" } else { "bits" },
        tuple(kernel.results.iter().enumerate().map(result).collect()),
    )
}
