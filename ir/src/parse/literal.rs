//! Numbers as they are written, and their values once their type is known.

use crate::float::Format;
use crate::rules::Checked;
use crate::{Constant, ErrorKind, Result, Scalar};

/// A number whose form has been checked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Literal<'s> {
    /// What stands between the radix's prefix and the suffix.
    digits: &'s str,
    radix: u32,
    pub negative: bool,
    pub is_float: bool,
    pub suffix: Option<Scalar>,
}

/// Whether a word is `inf` or `nan`, perhaps with a suffix.
pub(super) fn is_special(word: &str) -> bool {
    let suffix = word.strip_prefix("inf").or(word.strip_prefix("nan"));
    suffix.is_some_and(|suffix| suffix.is_empty() || Scalar::named(suffix).is_some_and(Scalar::is_float))
}

/// A literal that stands alone, as on a command line.
pub(crate) fn parse_alone(ty: Scalar, text: &str) -> Result<Constant> {
    let read = || match text {
        "true" | "1" if ty == Scalar::Bool => Ok(true.into()),
        "false" | "0" if ty == Scalar::Bool => Ok(false.into()),
        _ if ty == Scalar::Bool => {
            Err(ErrorKind::bad_value("a `bool`", format_args!("`true` or `false`, not `{text}`")))
        }
        _ => {
            let literal = Literal::parse(text.strip_prefix(['+', '-']).unwrap_or(text))?;
            Literal { negative: text.starts_with('-'), ..literal }.value(ty)
        }
    };
    read().map_err(|kind| kind.at(None))
}

impl<'s> Literal<'s> {
    pub fn parse(text: &'s str) -> Checked<Self> {
        let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
            .into_iter()
            .find_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)));
        let (body, radix) = prefixed.filter(|_| text != "0bf16").unwrap_or((text, 10));
        // The longest suffix wins, or `bf16` would read as `f16`. After `0x`, `f32` is three digits.
        let suffixes = Scalar::ALL.iter().copied().filter(|ty| ty.is_integer() || (ty.is_float() && radix == 10));
        let suffix = suffixes.filter(|ty| body.ends_with(ty.name())).max_by_key(|ty| ty.name().len());
        let digits = &body[..body.len() - suffix.map_or(0, |ty| ty.name().len())];

        let is_integer = digits.contains(|c| c != '_') && digits.chars().all(|c| c.is_digit(radix) || c == '_');
        let is_decimal =
            digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') || matches!(digits, "inf" | "nan");
        let literal = Literal { digits, radix, negative: false, is_float: !is_integer, suffix };
        if is_integer || (radix == 10 && is_decimal && literal.plain().parse::<f64>().is_ok()) {
            Ok(literal)
        } else {
            Err(ErrorKind::BadLiteral { text: text.into() })
        }
    }

    pub fn negated(self) -> Self {
        Literal { negative: !self.negative, ..self }
    }

    fn plain(&self) -> String {
        self.digits.replace('_', "")
    }

    pub fn value(&self, ty: Scalar) -> Checked<Constant> {
        let value = match ty {
            _ if self.suffix.is_some_and(|suffix| suffix != ty) => None,
            _ if ty.is_float() => self.float(ty),
            _ if ty.is_integer() && !self.is_float => {
                let (least, greatest) = ty.integer_range();
                let signed = self.magnitude().map(|magnitude| if self.negative { -magnitude } else { magnitude });
                signed
                    .filter(|value| (least..=greatest).contains(value))
                    .map(|value| Constant::from_bits(ty, value as u64))
            }
            _ => None,
        };
        value.ok_or_else(|| {
            let prefix = [(16, "0x"), (8, "0o"), (2, "0b")]
                .into_iter()
                .find(|&(radix, _)| radix == self.radix)
                .unwrap_or_default()
                .1;
            let (sign, suffix) = (if self.negative { "-" } else { "" }, self.suffix.map_or("", Scalar::name));
            ErrorKind::LiteralDoesNotFit { text: format!("{sign}{prefix}{}{suffix}", self.digits), ty }
        })
    }

    fn magnitude(&self) -> Option<i128> {
        i128::from_str_radix(&self.plain(), self.radix).ok()
    }

    /// `None` if the number would become infinite or zero without being so.
    fn float(&self, ty: Scalar) -> Option<Constant> {
        let decimal = if self.radix == 10 { self.plain() } else { self.magnitude()?.to_string() };
        let magnitude: f64 =
            if ty == Scalar::F32 { decimal.parse::<f32>().ok()?.into() } else { decimal.parse().ok()? };
        let signed = if self.negative { -magnitude } else { magnitude };
        let (value, format) = (Constant::round(ty, signed), Format::of(ty));
        match (self.digits, format) {
            ("nan", _) => Some(value),
            ("inf", None) => Some(value),
            ("inf", Some(format)) => {
                let sign = if self.negative { format.sign() } else { 0 };
                format.has_infinity.then(|| Constant::from_bits(ty, sign | (format.greatest + 1)))
            }
            _ => {
                let overflows =
                    magnitude.is_infinite() || format.is_some_and(|format| format.round(magnitude) > format.greatest);
                let is_zero = decimal.split(['e', 'E']).next()?.chars().all(|c| c == '0' || c == '.');
                (!overflows && (is_zero || value.to_f64() != 0.0)).then_some(value)
            }
        }
    }
}
