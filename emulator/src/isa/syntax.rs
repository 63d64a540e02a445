//! Parses one line of LLVM's disassembly, such as `v_add_f32_e64 v0, -|v1|, 0.5 clamp`.

use smallvec::SmallVec;

use crate::fault::Fault;
use crate::isa::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::state::sgprs;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// `count` registers from `first` on. `high` is set by `.h`.
    Vgpr {
        first: u16,
        count: u16,
        accumulator: bool,
        high: bool,
    },
    Sgpr {
        first: u8,
        count: u8,
    },
    Null,
    Off,
    /// An inline constant, which LLVM prints in decimal.
    Integer(i64),
    /// An inline constant, whose bits depend on the operand's type.
    Float(f64),
    /// 32 bits from the instruction stream, which LLVM prints in hexadecimal.
    Literal(u32),
    /// All 64 bits of an operand.
    Wide(u64),
    /// Anything else, such as `hwreg(HW_REG_MODE, 4, 2)`.
    Symbol(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub value: Value<'a>,
    pub neg: bool,
    pub abs: bool,
    pub sext: bool,
    pub text: &'a str,
}

impl<'a> Operand<'a> {
    pub fn parse(text: &'a str) -> Self {
        let call = |text: &'a str, name: &str| text.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')');
        let sext = call(text, "sext");
        let rest = sext.unwrap_or(text);
        let minus = rest.strip_prefix('-').filter(|rest| !rest.starts_with(|first: char| first.is_ascii_digit()));
        let neg = minus.or_else(|| call(rest, "neg"));
        let rest = neg.unwrap_or(rest);
        let abs = rest.strip_prefix('|').and_then(|rest| rest.strip_suffix('|'));
        let rest = abs.unwrap_or(rest);

        let wide = call(rest, "lit64").and_then(integer).map(|bits| Value::Wide(bits as u64));
        let rest = call(rest, "lit").unwrap_or(rest);
        let value = wide.or_else(|| register(rest)).or_else(|| number(rest)).unwrap_or_else(|| named(rest));
        Operand { value, neg: neg.is_some(), abs: abs.is_some(), sext: sext.is_some(), text }
    }

    /// The value of an operand of an instruction that has no input modifiers.
    pub fn plain(&self) -> Result<Value<'a>, Fault> {
        if self.neg || self.abs || self.sext { Err(self.unknown()) } else { Ok(self.value) }
    }

    /// An immediate field of the instruction.
    pub fn immediate(&self) -> Result<i64, Fault> {
        integer(self.text).ok_or_else(|| self.unknown())
    }

    pub fn unknown(&self) -> Fault {
        Fault::unknown(format_args!("the operand `{}` in this place", self.text))
    }
}

pub fn integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()? as i64,
        None => digits.parse().ok()?,
    };
    Some(if digits.len() < text.len() { magnitude.wrapping_neg() } else { magnitude })
}

fn number(text: &str) -> Option<Value<'_>> {
    match integer(text) {
        Some(bits) if text.starts_with("0x") => {
            Some(u32::try_from(bits).map_or(Value::Wide(bits as u64), Value::Literal))
        }
        Some(value) => Some(Value::Integer(value)),
        // The hardware's 1/(2π), of which LLVM prints only as many digits as the type needs.
        None if text.starts_with("0.159") => Some(Value::Float(f64::from_bits(0x3fc4_5f30_6dc9_c882))),
        None => text.parse().ok().map(Value::Float),
    }
}

fn register(text: &str) -> Option<Value<'_>> {
    let high = text.ends_with(".h");
    let text = text.strip_suffix(if high { ".h" } else { ".l" }).unwrap_or(text);
    let (file, numbers) = text.split_at(text.find(|letter: char| !letter.is_ascii_lowercase())?);
    let range = numbers.strip_prefix('[').and_then(|range| range.strip_suffix(']')?.split_once(':'));
    let (first, last) = range.unwrap_or((numbers, numbers));
    let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
    let count = last.checked_sub(first).filter(|&span| span < 32)? + 1;
    let scalar = |start: u8, end: u8| {
        (last < u16::from(end - start)).then(|| Value::Sgpr { first: start + first as u8, count: count as u8 })
    };
    match file {
        "v" | "a" if first < 256 => Some(Value::Vgpr { first, count, accumulator: file == "a", high }),
        "s" => scalar(0, sgprs::TTMP),
        "ttmp" => scalar(sgprs::TTMP, sgprs::M0),
        _ => None,
    }
}

fn named(text: &str) -> Value<'_> {
    for (name, first) in [("vcc", sgprs::VCC), ("exec", sgprs::EXEC), ("flat_scratch", sgprs::FLAT_SCRATCH)] {
        match text.strip_prefix(name) {
            Some("") => return Value::Sgpr { first, count: 2 },
            Some("_lo") => return Value::Sgpr { first, count: 1 },
            Some("_hi") => return Value::Sgpr { first: first + 1, count: 1 },
            _ => {}
        }
    }
    match text {
        "m0" => Value::Sgpr { first: sgprs::M0, count: 1 },
        "src_scc" => Value::Sgpr { first: sgprs::SCC, count: 1 },
        "null" => Value::Null,
        "off" => Value::Off,
        "src_shared_base" => Value::Wide(SHARED_APERTURE),
        "src_private_base" | "src_flat_scratch_base_lo" => Value::Wide(PRIVATE_APERTURE),
        "src_flat_scratch_base_hi" => Value::Literal((PRIVATE_APERTURE >> 32) as u32),
        _ => Value::Symbol(text),
    }
}

/// The words after the operands. A decoder takes those that it honours, and any left over make the instruction unknown.
#[derive(Clone, Debug)]
pub struct Modifiers<'a>(SmallVec<[(&'a str, &'a str); 4]>);

impl<'a> Modifiers<'a> {
    /// What follows the colon, or nothing for a flag.
    pub fn take(&mut self, name: &str) -> Option<&'a str> {
        let index = self.0.iter().position(|modifier| modifier.0 == name)?;
        Some(self.0.remove(index).1)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take(name).is_some()
    }

    pub fn integer(&mut self, name: &str) -> Result<Option<i64>, Fault> {
        self.take(name).map(|text| integer(text).ok_or_else(|| unknown_modifier(name, text))).transpose()
    }

    /// A list such as `[0,1,1]`.
    pub fn list(&mut self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        let parse = |text: &str| {
            text.strip_prefix('[')?.strip_suffix(']')?.split(',').map(|item| item.parse().ok()).collect::<Option<_>>()
        };
        self.take(name).map(|text| parse(text).ok_or_else(|| unknown_modifier(name, text))).transpose()
    }

    /// A list of zeros and ones, with its first item as bit 0.
    pub fn bits(&mut self, name: &str) -> Result<Option<u32>, Fault> {
        Ok(self.list(name)?.map(|list| list.iter().rev().fold(0, |bits, &item| bits << 1 | u32::from(item != 0))))
    }

    pub fn finish(&self) -> Result<(), Fault> {
        self.0.first().map_or(Ok(()), |(name, value)| Err(unknown_modifier(name, value)))
    }
}

pub fn unknown_modifier(name: &str, value: &str) -> Fault {
    Fault::unknown(format_args!("the modifier `{name}{}{value}` here", if value.is_empty() { "" } else { ":" }))
}

#[derive(Clone, Debug)]
pub struct Statement<'a> {
    /// The mnemonic, without the suffix that names its encoding.
    pub name: &'a str,
    pub operands: SmallVec<[Operand<'a>; 5]>,
    pub modifiers: Modifiers<'a>,
}

impl<'a> Statement<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut depth = 0;
        let mut words = text.split(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ' ' && depth == 0
        });
        let mut name = words.next().unwrap_or_default();
        for encoding in ["_dpp", "_sdwa", "_e32", "_e64"] {
            name = name.strip_suffix(encoding).unwrap_or(name);
        }
        let mut words = words.filter(|word| !word.is_empty());
        let mut operands = SmallVec::new();
        for word in words.by_ref() {
            operands.push(Operand::parse(word.trim_end_matches(',')));
            if !word.ends_with(',') {
                break;
            }
        }
        let modifiers = Modifiers(words.map(|word| word.split_once(':').unwrap_or((word, ""))).collect());
        Statement { name, operands, modifiers }
    }

    /// The operands, if there are exactly `N`.
    pub fn exactly<const N: usize>(&self) -> Result<[Operand<'a>; N], Fault> {
        self.operands.as_slice().try_into().map_err(|_| self.unknown_form())
    }

    pub fn unknown(&self) -> Fault {
        Fault::unknown(format_args!("the instruction `{}`", self.name))
    }

    pub fn unknown_form(&self) -> Fault {
        Fault::unknown(format_args!("`{}` with these operands", self.name))
    }
}
