//! The Rust types that an array can be copied to and from.

use wavefit_ir::{Constant, Scalar};

mod sealed {
    pub trait Sealed {
        fn from_bytes(bytes: &[u8]) -> Self;
    }
}

/// A Rust type that is also one of the kernel language. Arrays of the other types are copied as bytes.
pub trait Element: sealed::Sealed + Copy + Into<Constant> {
    /// The kernel language's type.
    const TYPE: Scalar;
}

macro_rules! numbers {
    ($($rust:ty => $ty:ident),*) => {$(
        impl sealed::Sealed for $rust {
            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            }
        }

        impl Element for $rust {
            const TYPE: Scalar = Scalar::$ty;
        }
    )*};
}

numbers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64, f32 => F32, f64 => F64);

impl sealed::Sealed for bool {
    fn from_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

impl Element for bool {
    const TYPE: Scalar = Scalar::Bool;
}

/// Every device, and every host that Wavefit runs on, is little-endian.
pub(crate) fn as_bytes<T: Element>(values: &[T]) -> &[u8] {
    const { assert!(cfg!(target_endian = "little")) };
    // SAFETY: an element has no padding, so all its bytes are initialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub(crate) fn from_bytes<T: Element>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(T::from_bytes).collect()
}
