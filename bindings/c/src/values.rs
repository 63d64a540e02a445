//! Types, arguments and results.

use wavefit::{Argument, Array, Constant, Scalar};

use crate::pointers::given;
use crate::status::{Failure, Outcome};

/// `wavefit_type`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Type(pub i32);

const ARRAY: Type = Type(256);

/// In the order of their numbers, from 1.
const SCALARS: [Scalar; Scalar::ALL.len()] = {
    use Scalar::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz]
};

impl Type {
    pub fn of(ty: Scalar) -> Type {
        Type(SCALARS.iter().position(|&own| own == ty).map_or(0, |place| place as i32 + 1))
    }

    pub fn scalar(self) -> Outcome<Scalar> {
        let scalar = (self.0 as usize).checked_sub(1).and_then(|place| SCALARS.get(place));
        scalar.copied().ok_or_else(|| Failure::call(format_args!("{} is no scalar's `wavefit_type`", self.0)))
    }
}

/// `wavefit_value`.
#[repr(C)]
pub struct Value<'a> {
    ty: Type,
    content: Content<'a>,
}

#[repr(C)]
union Content<'a> {
    u8: u8,
    u16: u16,
    u32: u32,
    u64: u64,
    array: Option<&'a Array>,
}

impl<'a> Value<'a> {
    pub fn of(constant: Constant) -> Value<'a> {
        let (mut content, bits) = (Content { u64: 0 }, constant.bits());
        match constant.ty().bytes() {
            1 => content.u8 = bits as u8,
            2 => content.u16 = bits as u16,
            4 => content.u32 = bits as u32,
            _ => content.u64 = bits,
        }
        Value { ty: Type::of(constant.ty()), content }
    }

    pub fn constant(&self) -> Outcome<Constant> {
        let ty = self.ty.scalar()?;
        // SAFETY: the caller has set the member of this type, and no more bytes than it has are read.
        let bits = unsafe {
            match ty.bytes() {
                1 => self.content.u8.into(),
                2 => self.content.u16.into(),
                4 => self.content.u32.into(),
                _ => self.content.u64,
            }
        };
        Ok(if ty == Scalar::Bool { (bits != 0).into() } else { Constant::from_bits(ty, bits) })
    }

    pub fn argument(&self) -> Outcome<Argument<'a>> {
        match self.ty {
            // SAFETY: the caller has set this member, to NULL or to a handle.
            ARRAY => Ok(given(unsafe { self.content.array }, "as.array")?.into()),
            _ => Ok(self.constant()?.into()),
        }
    }
}
