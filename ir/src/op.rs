//! The table of operations. The parser, the printer, the builder, the verifier and the passes all ask it.
//!
//! An operation is generic in one type, `T`, which its [`Class`] limits. For an operation on an array's element, `T`
//! is the element's type, and the array and its indices come before the operands that the row lists.

use crate::Scalar;

/// Hands the table to a macro, so that the enum and the builder's methods are made from the same rows.
macro_rules! op_table {
    ($receiver:ident) => {
        $receiver! {
            // op         method          syntax      class     effect  operands -> result, description
            Add           add             Infix("+")  Number    Pure    (a: T, b: T) -> T "`a + b`. Integers wrap.";
            Sub           sub             Infix("-")  Number    Pure    (a: T, b: T) -> T "`a - b`. Integers wrap.";
            Mul           mul             Infix("*")  Number    Pure    (a: T, b: T) -> T "`a * b`. Integers wrap.";
            Div           div             Infix("/")  Number    Pure    (a: T, b: T) -> T "`a / b`. Integers round toward zero, and `a / 0` is 0.";
            Rem           rem             Infix("%")  Number    Pure    (a: T, b: T) -> T "`a % b`, with the sign of `a`. For integers, `a % 0` is `a`.";
            Shl           shl             Infix("<<") Integer   Pure    (a: T, count: Count) -> T "`a << count`, the count taken modulo the width.";
            Shr           shr             Infix(">>") Integer   Pure    (a: T, count: Count) -> T "`a >> count`, the count taken modulo the width. A signed `a` keeps its sign.";
            And           and             Infix("&")  Logical   Pure    (a: T, b: T) -> T "`a & b`.";
            Xor           xor             Infix("^")  Logical   Pure    (a: T, b: T) -> T "`a ^ b`.";
            Or            or              Infix("|")  Logical   Pure    (a: T, b: T) -> T "`a | b`.";
            Eq            eq              Infix("==") Ordered   Pure    (a: T, b: T) -> Bool "`a == b`.";
            Ne            ne              Infix("!=") Ordered   Pure    (a: T, b: T) -> Bool "`a != b`.";
            Lt            lt              Infix("<")  Ordered   Pure    (a: T, b: T) -> Bool "`a < b`.";
            Le            le              Infix("<=") Ordered   Pure    (a: T, b: T) -> Bool "`a <= b`.";
            Gt            gt              Infix(">")  Ordered   Pure    (a: T, b: T) -> Bool "`a > b`.";
            Ge            ge              Infix(">=") Ordered   Pure    (a: T, b: T) -> Bool "`a >= b`.";
            Neg           neg             Prefix("-") Number    Pure    (a: T) -> T "`-a`. Integers wrap.";
            Not           not             Prefix("!") Logical   Pure    (a: T) -> T "`!a`.";
            Cast          cast            Own         Any       Pure    (a: T) -> Given "`a as ty`.";
            Select        select          Call        Any       Pure    (condition: Bool, a: T, b: T) -> T "`a` if the condition holds, else `b`.";
            Abs           abs             Call        Number    Pure    (a: T) -> T "The magnitude. Integers wrap.";
            Min           min             Call        Number    Pure    (a: T, b: T) -> T "The lesser, ignoring a NaN.";
            Max           max             Call        Number    Pure    (a: T, b: T) -> T "The greater, ignoring a NaN.";
            Clamp         clamp           Call        Number    Pure    (a: T, low: T, high: T) -> T "`min(max(a, low), high)`.";
            Fma           fma             Call        Float     Pure    (a: T, b: T, c: T) -> T "`a * b + c`, rounded once.";
            Sqrt          sqrt            Call        Float     Pure    (a: T) -> T "The square root.";
            Rsqrt         rsqrt           Call        Float     Pure    (a: T) -> T "One over the square root.";
            Cbrt          cbrt            Call        Float     Pure    (a: T) -> T "The cube root.";
            Floor         floor           Call        Float     Pure    (a: T) -> T "Rounds down.";
            Ceil          ceil            Call        Float     Pure    (a: T) -> T "Rounds up.";
            Trunc         trunc           Call        Float     Pure    (a: T) -> T "Rounds toward zero.";
            Round         round           Call        Float     Pure    (a: T) -> T "Rounds to nearest, ties to even.";
            Exp           exp             Call        Float     Pure    (a: T) -> T "e to the power of `a`.";
            Exp2          exp2            Call        Float     Pure    (a: T) -> T "2 to the power of `a`.";
            Expm1         expm1           Call        Float     Pure    (a: T) -> T "`exp(a) - 1`, accurate near zero.";
            Log           log             Call        Float     Pure    (a: T) -> T "The natural logarithm.";
            Log2          log2            Call        Float     Pure    (a: T) -> T "The logarithm to base 2.";
            Log10         log10           Call        Float     Pure    (a: T) -> T "The logarithm to base 10.";
            Log1p         log1p           Call        Float     Pure    (a: T) -> T "`log(1 + a)`, accurate near zero.";
            Pow           pow             Call        Float     Pure    (a: T, b: T) -> T "`a` to the power of `b`.";
            Sin           sin             Call        Float     Pure    (a: T) -> T "The sine.";
            Cos           cos             Call        Float     Pure    (a: T) -> T "The cosine.";
            Tan           tan             Call        Float     Pure    (a: T) -> T "The tangent.";
            Asin          asin            Call        Float     Pure    (a: T) -> T "The inverse sine.";
            Acos          acos            Call        Float     Pure    (a: T) -> T "The inverse cosine.";
            Atan          atan            Call        Float     Pure    (a: T) -> T "The inverse tangent.";
            Atan2         atan2           Call        Float     Pure    (y: T, x: T) -> T "The angle of the point (x, y).";
            Sinh          sinh            Call        Float     Pure    (a: T) -> T "The hyperbolic sine.";
            Cosh          cosh            Call        Float     Pure    (a: T) -> T "The hyperbolic cosine.";
            Tanh          tanh            Call        Float     Pure    (a: T) -> T "The hyperbolic tangent.";
            Erf           erf             Call        Float     Pure    (a: T) -> T "The error function.";
            Hypot         hypot           Call        Float     Pure    (a: T, b: T) -> T "`sqrt(a * a + b * b)`, without undue overflow.";
            Copysign      copysign        Call        Float     Pure    (a: T, b: T) -> T "The magnitude of `a` with the sign of `b`.";
            IsNan         is_nan          Call        Float     Pure    (a: T) -> Bool "Whether `a` is NaN.";
            IsInf         is_inf          Call        Float     Pure    (a: T) -> Bool "Whether `a` is infinite.";
            CountOnes     count_ones      Call        Integer   Pure    (a: T) -> T "The bits that are set.";
            LeadingZeros  leading_zeros   Call        Integer   Pure    (a: T) -> T "The clear bits above the highest set one.";
            TrailingZeros trailing_zeros  Call        Integer   Pure    (a: T) -> T "The clear bits below the lowest set one.";
            ToBits        to_bits         Call        AnyFloat  Pure    (a: T) -> Bits "A float's encoding, as the unsigned integer of its width.";
            FromBits      float_from_bits Own         Unsigned  Pure    (bits: T) -> Given "The float of type `ty` with this encoding.";
            Load          load            Own         Any       Read    () -> T "Reads an element.";
            Store         store           Own         Any       Write   (value: T) -> Nothing "Writes an element.";
            AtomicLoad    atomic_load     Call        Word      AtomicRead () -> T "Reads an element atomically.";
            AtomicStore   atomic_store    Call        Word      Atomic  (value: T) -> Nothing "Writes an element atomically.";
            AtomicAdd     atomic_add      Call        Word      Atomic  (value: T) -> T "Adds to an element, and gives its old value.";
            AtomicSub     atomic_sub      Call        Word      Atomic  (value: T) -> T "Subtracts from an element, and gives its old value.";
            AtomicMin     atomic_min      Call        Word      Atomic  (value: T) -> T "Keeps the lesser, ignoring a NaN, and gives the old value.";
            AtomicMax     atomic_max      Call        Word      Atomic  (value: T) -> T "Keeps the greater, ignoring a NaN, and gives the old value.";
            AtomicAnd     atomic_and      Call        IntegerWord Atomic (value: T) -> T "`&=` on an element; gives its old value.";
            AtomicOr      atomic_or       Call        IntegerWord Atomic (value: T) -> T "`|=` on an element; gives its old value.";
            AtomicXor     atomic_xor      Call        IntegerWord Atomic (value: T) -> T "`^=` on an element; gives its old value.";
            AtomicExchange atomic_exchange Call       Word      Atomic  (value: T) -> T "Replaces an element, and gives its old value.";
            AtomicCas     atomic_cas      Call        Word      Atomic  (expected: T, value: T) -> T "Replaces an element that has the bits of `expected`; gives its old value.";
            BlockFence    block_fence     Call        Any       Fence   () -> Nothing "An acquire-release fence within the block.";
            DeviceFence   device_fence    Call        Any       Fence   () -> Nothing "An acquire-release fence across the device.";
            ThreadId      thread_id       Call        Any       Id      (axis: Count) -> I64 "The thread's place in its block, along one of the block's axes.";
            BlockId       block_id        Call        Any       Id      (axis: Count) -> I64 "The block's place in the range, along one of the block's axes.";
            WaveSize      wave_size       Call        Any       Id      () -> I64 "The lanes of a wave.";
            LaneId        lane_id         Call        Any       Id      () -> I64 "The thread's place in its wave.";
            Barrier       barrier         Call        Any       Block   () -> Nothing "Waits for the block, and orders memory within it.";
            BlockSum      block_sum       Call        Number    Block   (a: T) -> T "The sum over the block.";
            BlockMin      block_min       Call        Number    Block   (a: T) -> T "The least in the block, ignoring NaNs.";
            BlockMax      block_max       Call        Number    Block   (a: T) -> T "The greatest in the block, ignoring NaNs.";
            BlockScanAdd  block_scan_add  Call        Number    Block   (a: T) -> T "The sum over the block's threads up to and with this one.";
            WaveSum       wave_sum        Call        Number    Wave    (a: T) -> T "The sum over the wave.";
            WaveMin       wave_min        Call        Number    Wave    (a: T) -> T "The least in the wave, ignoring NaNs.";
            WaveMax       wave_max        Call        Number    Wave    (a: T) -> T "The greatest in the wave, ignoring NaNs.";
            WaveShuffle   wave_shuffle    Call        Any       Wave    (a: T, lane: Count) -> T "The `a` of another lane. The lane's number wraps.";
            WaveBallot    wave_ballot     Call        Any       Wave    (condition: Bool) -> U64 "A bit for each lane in which the condition holds.";
            WaveAny       wave_any        Call        Any       Wave    (condition: Bool) -> Bool "Whether the condition holds in some lane.";
            WaveAll       wave_all        Call        Any       Wave    (condition: Bool) -> Bool "Whether the condition holds in every lane.";
        }
    };
}
pub(crate) use op_table;

macro_rules! define_ops {
    ($($op:ident $method:ident $syntax:ident $(($symbol:literal))? $class:ident $effect:ident
       ($($_name:ident: $operand:ident),*) -> $result:ident $doc:literal;)*) => {
        /// An operation that is no control flow.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $(#[doc = $doc] $op),*
        }

        impl Op {
            /// Every operation.
            pub const ALL: &[Op] = &[$(Op::$op),*];

            /// Its row of the table.
            pub fn facts(self) -> &'static Facts {
                static FACTS: &[Facts] = &[$(Facts {
                    name: stringify!($method),
                    syntax: Syntax::$syntax $(($symbol))?,
                    class: Class::$class,
                    effect: Effect::$effect,
                    operands: &[$(Operand::$operand),*],
                    result: Outcome::$result,
                }),*];
                &FACTS[self as usize]
            }

            /// The built-in function with this name.
            pub fn builtin(name: &str) -> Option<Op> {
                let op = match name {
                    $(stringify!($method) => Op::$op,)*
                    _ => return None,
                };
                (op.facts().syntax == Syntax::Call).then_some(op)
            }
        }
    };
}
op_table!(define_ops);

/// All that is known of an operation, apart from its arithmetic.
#[derive(Debug)]
pub struct Facts {
    /// The name of its builder method, and of its built-in function if it is one.
    pub name: &'static str,
    /// How it is written.
    pub syntax: Syntax,
    /// What `T` may be.
    pub class: Class,
    /// What it touches.
    pub effect: Effect,
    /// Its operands, after the array and the indices if it has those.
    pub operands: &'static [Operand],
    /// Its result.
    pub result: Outcome,
}

/// How an operation is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Between its operands.
    Infix(&'static str),
    /// Before its operand.
    Prefix(&'static str),
    /// As a call of its name.
    Call,
    /// In a form of its own.
    Own,
}

/// A set of types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`describe` says what each is")]
pub enum Class {
    Any,
    Ordered,
    Number,
    Integer,
    Unsigned,
    Logical,
    Float,
    AnyFloat,
    Word,
    IntegerWord,
}

/// What an operation touches, which decides where it may stand and whether it may move or go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing: its result follows from its operands.
    Pure,
    /// It reads an element.
    Read,
    /// It writes an element.
    Write,
    /// It reads an element atomically.
    AtomicRead,
    /// It writes an element atomically, and may read it.
    Atomic,
    /// It orders memory.
    Fence,
    /// It tells where the thread stands in its block.
    Id,
    /// Every thread of the wave must reach it.
    Wave,
    /// Every thread of the block must reach it.
    Block,
}

/// The type of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The operation's own type.
    T,
    /// `bool`.
    Bool,
    /// Any integer type.
    Count,
}

/// The type of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There is none.
    Nothing,
    /// The operation's own type.
    T,
    /// The unsigned integer as wide as `T`.
    Bits,
    /// The type that the instruction states.
    Given,
    /// `bool`.
    Bool,
    /// `i64`.
    I64,
    /// `u64`.
    U64,
}

impl Op {
    /// What messages call it: its symbol, or else its name.
    pub fn spelling(self) -> &'static str {
        match self.facts().syntax {
            Syntax::Infix(symbol) | Syntax::Prefix(symbol) => symbol,
            Syntax::Call | Syntax::Own => self.facts().name,
        }
    }

    /// The names of the built-in functions.
    pub fn builtins<'a>() -> impl Iterator<Item = &'a str> {
        Op::ALL.iter().map(|op| op.facts()).filter(|facts| facts.syntax == Syntax::Call).map(|facts| facts.name)
    }

    /// Whether it is a math function that no few instructions give exactly.
    pub fn is_library_function(self) -> bool {
        use Op::{Ceil, Copysign, Floor, Fma, IsInf, IsNan, Round, Sqrt, Trunc};
        self.facts().class == Class::Float
            && !matches!(self, Fma | Sqrt | Floor | Ceil | Trunc | Round | Copysign | IsNan | IsInf)
    }

    /// What it touches.
    pub fn effect(self) -> Effect {
        self.facts().effect
    }
}

impl Class {
    /// Whether `ty` is in the set.
    pub fn admits(self, ty: Scalar) -> bool {
        match self {
            Class::Any => true,
            Class::Ordered => !ty.is_storage_only(),
            Class::Number => !ty.is_storage_only() && ty != Scalar::Bool,
            Class::Integer => ty.is_integer(),
            Class::Unsigned => ty.is_integer() && !ty.is_signed(),
            Class::Logical => !ty.is_float(),
            Class::Float => ty.is_float() && !ty.is_storage_only(),
            Class::AnyFloat => ty.is_float(),
            Class::Word => ty.bits() >= 32,
            Class::IntegerWord => ty.is_integer() && ty.bits() >= 32,
        }
    }

    /// The set in words.
    pub fn describe(self) -> &'static str {
        match self {
            Class::Any => "a scalar",
            Class::Ordered => "an integer, a `bool` or a float of 16 bits or more",
            Class::Number => "an integer or a float of 16 bits or more",
            Class::Integer => "an integer",
            Class::Unsigned => "an unsigned integer",
            Class::Logical => "an integer or a `bool`",
            Class::Float => "a float of 16 bits or more",
            Class::AnyFloat => "a float",
            Class::Word => "a number of 32 or 64 bits",
            Class::IntegerWord => "an integer of 32 or 64 bits",
        }
    }
}

impl Effect {
    /// Whether the operands start with an array and its indices.
    pub fn has_place(self) -> bool {
        self == Effect::Read || self == Effect::Write || self.is_atomic()
    }

    /// Whether it is an atomic access.
    pub fn is_atomic(self) -> bool {
        matches!(self, Effect::AtomicRead | Effect::Atomic)
    }

    /// Whether it may change its array.
    pub fn writes(self) -> bool {
        matches!(self, Effect::Write | Effect::Atomic)
    }

    /// Whether threads must reach it together.
    pub fn is_cooperative(self) -> bool {
        matches!(self, Effect::Wave | Effect::Block)
    }

    /// Whether it may only stand in a loop with `block(...)`.
    pub fn needs_block(self) -> bool {
        self == Effect::Id || self.is_cooperative()
    }

    /// Whether it may go when its result is unused.
    pub fn is_removable(self) -> bool {
        matches!(self, Effect::Pure | Effect::Read | Effect::Id)
    }
}

impl Outcome {
    /// The result's type where it does not depend on the operands.
    pub fn fixed(self) -> Option<Scalar> {
        match self {
            Outcome::Bool => Some(Scalar::Bool),
            Outcome::I64 => Some(Scalar::I64),
            Outcome::U64 => Some(Scalar::U64),
            Outcome::Nothing | Outcome::T | Outcome::Bits | Outcome::Given => None,
        }
    }
}
