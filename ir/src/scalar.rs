//! The scalar types.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    StorageFloat,
}

macro_rules! scalars {
    ($($variant:ident $name:literal $bits:literal $kind:ident;)*) => {
        /// The type of a value, or of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Scalar {
            $(#[doc = concat!("`", $name, "`")] $variant),*
        }

        impl Scalar {
            /// Every scalar type.
            pub const ALL: &[Scalar] = &[$(Scalar::$variant),*];

            fn row(self) -> (&'static str, u32, Kind) {
                match self {
                    $(Scalar::$variant => ($name, $bits, Kind::$kind)),*
                }
            }
        }
    };
}

scalars! {
    Bool       "bool"       1  Bool;
    I8         "i8"         8  Signed;
    I16        "i16"        16 Signed;
    I32        "i32"        32 Signed;
    I64        "i64"        64 Signed;
    U8         "u8"         8  Unsigned;
    U16        "u16"        16 Unsigned;
    U32        "u32"        32 Unsigned;
    U64        "u64"        64 Unsigned;
    F16        "f16"        16 Float;
    BF16       "bf16"       16 Float;
    F32        "f32"        32 Float;
    F64        "f64"        64 Float;
    F8E4M3     "f8e4m3"     8  StorageFloat;
    F8E5M2     "f8e5m2"     8  StorageFloat;
    F8E4M3Fnuz "f8e4m3fnuz" 8  StorageFloat;
    F8E5M2Fnuz "f8e5m2fnuz" 8  StorageFloat;
}

impl Scalar {
    /// The type with this name in the kernel language.
    pub fn named(name: &str) -> Option<Scalar> {
        Scalar::ALL.iter().copied().find(|ty| ty.name() == name)
    }

    /// Its name in the kernel language.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// The bits of a value: 1 for `bool`.
    pub fn bits(self) -> u32 {
        self.row().1
    }

    /// The bytes that an element takes in memory.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether it is a signed or an unsigned integer.
    pub fn is_integer(self) -> bool {
        matches!(self.row().2, Kind::Signed | Kind::Unsigned)
    }

    /// Whether it is a signed integer.
    pub fn is_signed(self) -> bool {
        self.row().2 == Kind::Signed
    }

    /// Whether it is a float, of 8 bits too.
    pub fn is_float(self) -> bool {
        matches!(self.row().2, Kind::Float | Kind::StorageFloat)
    }

    /// Whether it is an 8-bit float, which can be stored and converted but has no arithmetic.
    pub fn is_storage_only(self) -> bool {
        self.row().2 == Kind::StorageFloat
    }

    /// The unsigned integer of the same size in memory.
    pub fn unsigned(self) -> Scalar {
        match self.bytes() {
            1 => Scalar::U8,
            2 => Scalar::U16,
            4 => Scalar::U32,
            _ => Scalar::U64,
        }
    }

    /// Whether every value of `other` converts to it exactly.
    #[doc(hidden)]
    pub fn holds(self, other: Scalar) -> bool {
        match (self.row().2, other.row().2) {
            _ if self == other => true,
            (Kind::Signed | Kind::Unsigned | Kind::Float, Kind::Bool) => true,
            (Kind::Float, _) | (Kind::Signed, Kind::Signed | Kind::Unsigned) | (Kind::Unsigned, Kind::Unsigned) => {
                self.bits() > other.bits()
            }
            _ => false,
        }
    }

    pub(crate) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The least and the greatest value of an integer type.
    #[doc(hidden)]
    pub fn integer_range(self) -> (i128, i128) {
        let count = 1i128 << self.bits();
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
