//! Operations, and what is known of each. `op/table.rs` has their rows.

mod table;

use crate::{Scalar, op_table};

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

macro_rules! define_ops {
    ($($part:ident {$(
        $op:ident $method:ident $syntax:ident $(($symbol:literal))? $class:ident $effect:ident $([$combiner:ident])?
        ($($_name:ident: $operand:ident),*) -> $result:ident $(per $level:ident)? $doc:literal;
    )*})*) => {
        /// An operation that is no control flow.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($(#[doc = $doc] $op,)*)*
        }

        /// The operations of each part of the table.
        const PARTS: [&[Op]; 2] = [$(&[$(Op::$op),*]),*];

        impl Op {
            /// Its row of the table.
            pub fn facts(self) -> &'static Facts {
                static FACTS: &[Facts] = &[$($(Facts {
                    name: stringify!($method),
                    syntax: Syntax::$syntax $(($symbol))?,
                    class: Class::$class,
                    effect: Effect::$effect,
                    combiner: optional!($(Op::$combiner)?),
                    operands: &[$(Operand::$operand),*],
                    result: Outcome::$result,
                    uniformity: optional!($(Level::$level)?),
                },)*)*];
                &FACTS[self as usize]
            }

            fn named(name: &str) -> Option<Op> {
                match name {
                    $($(stringify!($method) => Some(Op::$op),)*)*
                    _ => None,
                }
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
    /// The pure operation by which it combines a value with an element, or with other threads' values.
    pub combiner: Option<Op>,
    /// Its operands, after the array and the indices if it has those.
    pub operands: &'static [Operand],
    /// Its result.
    pub result: Outcome,
    /// The threads that get the same result, unless that follows from the operands.
    pub uniformity: Option<Level>,
}

/// The threads among which a value is the same, from the most to the fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// All of a launch.
    Launch,
    /// Those of a block.
    Block,
    /// Those of a wave.
    Wave,
    /// Each has its own.
    Lane,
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
    Atomic,
    IntegerWord,
}

/// What an operation touches, which decides where it may stand and whether it may move or go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing: its result follows from its operands.
    Pure,
    /// As that, but only a device can work it out.
    Opaque,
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
    /// As that, and it reads from an element on.
    WaveRead,
    /// As that, and it writes from an element on.
    WaveWrite,
    /// As that, and it orders memory.
    WaveBarrier,
    /// Every thread of the block must reach it.
    Block,
    /// The lanes of a wave that reach it together take part, and need not be all.
    Vote,
    /// It asks something of what runs the thread.
    Runtime,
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
    /// An integer constant.
    Immediate,
    /// A fragment.
    Fragment,
    /// All further operands, of the operation's own type.
    Several,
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
    /// `u32`.
    U32,
    /// A fragment, whose type follows from the operands.
    Fragment,
    /// Any number of values of the operation's own type.
    Several,
}

impl Op {
    /// Every operation of the language.
    pub const ALL: &[Op] = PARTS[0];
    /// Those that stand only in thread IR.
    pub const INTERNAL: &[Op] = PARTS[1];

    /// Whether it stands only in thread IR.
    pub fn is_internal(self) -> bool {
        self as usize >= Op::ALL.len()
    }

    /// Whether it is part of a call of an external function.
    pub fn is_external(self) -> bool {
        matches!(self, Op::Lend | Op::LendMut | Op::CallPure | Op::CallExternal)
    }

    /// Whether it takes or gives a fragment.
    pub fn is_on_fragments(self) -> bool {
        self.facts().result == Outcome::Fragment || self.facts().operands.contains(&Operand::Fragment)
    }

    /// The built-in function with this name.
    pub fn builtin(name: &str) -> Option<Op> {
        Op::named(name).filter(|op| op.facts().syntax == Syntax::Call && !op.is_internal())
    }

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

    /// The pure operation of its kind, among which the order of updates does not matter. A subtraction is a sum.
    pub fn commuting(self) -> Option<Op> {
        self.facts().combiner.map(|combiner| if combiner == Op::Sub { Op::Add } else { combiner })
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
            Class::Atomic => ty.bits() >= if ty.is_float() { 16 } else { 32 },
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
            Class::Atomic => "an integer of 32 or 64 bits, or a float of 16 or more",
            Class::IntegerWord => "an integer of 32 or 64 bits",
        }
    }
}

impl Effect {
    /// Whether the operands start with an array and its indices.
    pub fn has_place(self) -> bool {
        matches!(self, Effect::Read | Effect::Write | Effect::WaveRead | Effect::WaveWrite) || self.is_atomic()
    }

    /// Whether it is an atomic access.
    pub fn is_atomic(self) -> bool {
        matches!(self, Effect::AtomicRead | Effect::Atomic)
    }

    /// Whether it may change its array.
    pub fn writes(self) -> bool {
        matches!(self, Effect::Write | Effect::WaveWrite | Effect::Atomic)
    }

    /// Whether threads must reach it together.
    pub fn is_cooperative(self) -> bool {
        self.is_of_wave() || self == Effect::Block
    }

    /// Whether those of a wave must, and no others.
    pub fn is_of_wave(self) -> bool {
        matches!(self, Effect::Wave | Effect::WaveRead | Effect::WaveWrite | Effect::WaveBarrier)
    }

    /// Whether another thread's writes may become visible at it, so that no access may move across.
    pub fn orders_memory(self) -> bool {
        matches!(self, Effect::Fence | Effect::WaveBarrier | Effect::Block)
    }

    /// Whether it may only stand in a loop with `block(...)`.
    pub fn needs_block(self) -> bool {
        self == Effect::Id || self.is_cooperative()
    }

    /// Whether it may go when its result is unused.
    pub fn is_removable(self) -> bool {
        matches!(self, Effect::Pure | Effect::Opaque | Effect::Read | Effect::Id | Effect::Vote)
    }
}

impl Outcome {
    /// The result's type where it does not depend on the operands.
    pub fn fixed(self) -> Option<Scalar> {
        match self {
            Outcome::Bool => Some(Scalar::Bool),
            Outcome::I64 => Some(Scalar::I64),
            Outcome::U64 => Some(Scalar::U64),
            Outcome::U32 => Some(Scalar::U32),
            Outcome::Nothing | Outcome::T | Outcome::Bits | Outcome::Given | Outcome::Fragment | Outcome::Several => {
                None
            }
        }
    }
}
