//! Fills the types into the algorithms' kernels.

use wavefit_ir::eval;
use wavefit_ir::op::Op;

use super::{Order, Reduction};
use crate::{Constant, Scalar};

/// An algorithm for one set of types.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Instance {
    /// The input's type and the output's.
    Reduce(Reduction, Scalar, Scalar),
    Scan(Reduction, Scalar, Scalar),
    Select(Scalar),
    /// The keys' type, and the values' if there are any.
    Sort(Order, Scalar, Option<Scalar>),
}

/// Each whole word that is named is replaced by its text.
fn fill(template: &str, words: &[(&str, &dyn ToString)]) -> String {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        let text = words.iter().find(|(name, _)| *name == word).map(|(_, text)| text.to_string());
        text.map_or_else(|| piece.into(), |text| text + &piece[word.len()..])
    };
    let filled = template.split_inclusive(|character| !is_in_word(character)).map(piece);
    [include_str!("common.wf").into()].into_iter().chain(filled).collect()
}

impl Instance {
    /// The kernel's name and its text. An error says which types there could be.
    pub fn source(self) -> Result<(&'static str, String), String> {
        Ok(match self {
            Instance::Reduce(how, input, output) => ("reduce", combining(how, input, output)?),
            Instance::Scan(how, input, output) => ("scan", combining(how, input, output)?),
            Instance::Select(ty) => ("select", fill(include_str!("select.wf"), &[("VALUE", &ty)])),
            Instance::Sort(order, ty, values) => {
                let (key, value) = (ty.unsigned(), values.unwrap_or(Scalar::U8));
                let word = [key, value, Scalar::U32].into_iter().max_by_key(|own| own.bytes()).unwrap_or(key);
                let ordered = format!("{}({})", if order == Order::Descending { "!" } else { "" }, ordered(ty)?);
                let words: [(_, &dyn ToString); 6] = [
                    ("KEY", &key),
                    ("VALUE", &value),
                    ("WORD", &word),
                    ("ORDERED", &ordered),
                    ("KEY_BYTES", &ty.bytes()),
                    ("HAS_VALUES", &values.is_some()),
                ];
                ("sort", fill(include_str!("sort.wf"), &words))
            }
        })
    }
}

fn combining(how: Reduction, input: Scalar, output: Scalar) -> Result<String, String> {
    if output == Scalar::Bool {
        return Err("a number's for a result, not `bool`".into());
    }
    // A narrow float would lose most of a long sum.
    let sum = if output.is_float() && output.bits() < 32 { Scalar::F32 } else { output };
    let (op, combination, total) = match how {
        Reduction::Sum => (Op::Add, "a + b", "block_sum"),
        Reduction::Min => (Op::Min, "min(a, b)", "block_min"),
        Reduction::Max => (Op::Max, "max(a, b)", "block_max"),
    };
    let identity = match how {
        Reduction::Sum => Constant::from_bits(sum, 0),
        Reduction::Min if sum.is_float() => Constant::from(f64::INFINITY).cast(sum),
        Reduction::Max if sum.is_float() => Constant::from(f64::NEG_INFINITY).cast(sum),
        _ => eval::identity(op, sum),
    };
    let words: [(_, &dyn ToString); 6] = [
        ("INPUT", &input),
        ("OUTPUT", &output),
        ("SUM", &sum),
        ("IDENTITY", &format!("{identity}{sum}")),
        ("COMBINATION", &combination),
        ("BLOCK_TOTAL", &total),
    ];
    Ok(fill(include_str!("scan.wf"), &words))
}

/// The unsigned number that is ordered as a key is, from its bits.
fn ordered(ty: Scalar) -> Result<String, String> {
    let sign = 1u64 << (8 * ty.bytes() - 1);
    Ok(match ty {
        Scalar::Bool => "min(key, 1)".into(),
        _ if ty.is_storage_only() => return Err(format!("one that can be compared, not `{ty}`")),
        _ if ty.is_float() => {
            let (magnitude, infinity) =
                (format!("(key & {:#x})", sign - 1), Constant::from(f64::INFINITY).cast(ty).bits());
            let number = format!("select(key > {sign:#x}, {sign:#x} - {magnitude}, {sign:#x} + {magnitude})");
            format!("select({magnitude} > {infinity:#x}, {:#x}, {number})", sign | (sign - 1))
        }
        _ if ty.is_signed() => format!("key ^ {sign:#x}"),
        _ => "key".into(),
    })
}
