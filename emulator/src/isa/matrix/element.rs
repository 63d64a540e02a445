//! The types of a matrix's elements. A double holds any value of each.

use wavefit_amdgpu::Fp8;

use crate::number::minifloat::{BF16, E4M3, E4M3_FNUZ, E5M2, E5M2_FNUZ, F16, Format};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    F64,
    F32,
    /// A single whose low 13 bits are ignored.
    Xf32,
    F16,
    Bf16,
    F8(Format),
    I32,
    I8,
    U8,
}

impl Element {
    /// From a part of a mnemonic. An `iu8` is unsigned until a modifier says otherwise.
    pub fn named(name: &str, encoding: Option<Fp8>) -> Option<Element> {
        Some(match (name, encoding) {
            ("f64", _) => Element::F64,
            ("f32", _) => Element::F32,
            ("xf32", _) => Element::Xf32,
            ("f16", _) => Element::F16,
            ("bf16", _) => Element::Bf16,
            ("fp8", Some(Fp8::Ocp)) => Element::F8(E4M3),
            ("bf8", Some(Fp8::Ocp)) => Element::F8(E5M2),
            ("fp8", Some(Fp8::Fnuz)) => Element::F8(E4M3_FNUZ),
            ("bf8", Some(Fp8::Fnuz)) => Element::F8(E5M2_FNUZ),
            ("i32", _) => Element::I32,
            ("i8", _) => Element::I8,
            ("iu8", _) => Element::U8,
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn bits(self) -> usize {
        match self {
            Element::F64 => 64,
            Element::F32 | Element::Xf32 | Element::I32 => 32,
            Element::F16 | Element::Bf16 => 16,
            Element::F8(_) | Element::I8 | Element::U8 => 8,
        }
    }

    /// The least magnitude that is not subnormal.
    pub fn least_normal(self) -> f64 {
        match self {
            Element::F64 => f64::MIN_POSITIVE,
            Element::F32 | Element::Xf32 | Element::Bf16 => f32::MIN_POSITIVE.into(),
            Element::F16 => F16.least_normal(),
            Element::F8(format) => format.least_normal(),
            Element::I32 | Element::I8 | Element::U8 => 1.0,
        }
    }

    #[inline(always)]
    pub fn widen(self, code: u64) -> f64 {
        match self {
            Element::F64 => f64::from_bits(code),
            Element::F32 => f32::from_bits(code as u32).into(),
            Element::Xf32 => f32::from_bits(code as u32 & !0x1fff).into(),
            Element::F16 => F16.widen(code as u32),
            Element::Bf16 => BF16.widen(code as u32),
            Element::F8(format) => format.widen(code as u32),
            Element::I32 => (code as i32).into(),
            Element::I8 => (code as i8).into(),
            Element::U8 => (code as u8).into(),
        }
    }

    /// A float is rounded to nearest, and an integer wraps.
    #[inline(always)]
    pub fn narrow(self, value: f64) -> u64 {
        match self {
            Element::F64 => value.to_bits(),
            Element::F32 | Element::Xf32 => (value as f32).to_bits().into(),
            Element::F16 => F16.narrow(value).into(),
            Element::Bf16 => BF16.narrow(value).into(),
            Element::F8(format) => format.narrow(value).into(),
            Element::I32 | Element::I8 | Element::U8 => (value as i64 as u32).into(),
        }
    }
}
