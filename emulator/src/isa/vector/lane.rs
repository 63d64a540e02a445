//! Turns a function of one lane's values, such as `|a: f32, b: f32| a + b`, into an [`Operation`] on a wave.
//!
//! The function's types say how its operands are fetched and its results written. A `bool` is a bit of a lane mask.

use std::sync::Arc;

use crate::number::{Brain, Float, Half};
use crate::simd::accelerated;
use crate::state::Row;

/// The type of an operand, as far as constants and modifiers depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bits16,
    Bits32,
    Bits64,
    /// Differs from `Bits64` in that a 32-bit literal keeps its sign.
    Signed64,
    F16,
    Bf16,
    F32,
    F64,
    Mask,
}

impl Kind {
    #[inline(always)]
    pub fn bits(self) -> u32 {
        match self {
            Kind::Mask => 1,
            Kind::Bits16 | Kind::F16 | Kind::Bf16 => 16,
            Kind::Bits32 | Kind::F32 => 32,
            Kind::Bits64 | Kind::Signed64 | Kind::F64 => 64,
        }
    }

    #[inline(always)]
    pub fn is_float(self) -> bool {
        matches!(self, Kind::F16 | Kind::Bf16 | Kind::F32 | Kind::F64)
    }
}

/// A value for each lane. Only 64-bit values use `high`.
#[derive(Clone)]
#[repr(align(32))]
pub struct Values {
    pub low: Row,
    pub high: Row,
}

impl Values {
    pub const ZERO: Values = Values { low: [0; 64], high: [0; 64] };

    #[inline(always)]
    pub fn get<T: Lane>(&self, lane: usize) -> T {
        T::from_words(self.low[lane], self.high[lane])
    }

    #[inline(always)]
    pub fn set<T: Lane>(&mut self, lane: usize, value: T) {
        self.low[lane] = value.to_words() as u32;
        if T::KIND.bits() == 64 {
            self.high[lane] = (value.to_words() >> 32) as u32;
        }
    }
}

pub type Inputs = [Values; 4];

#[derive(Clone)]
pub struct Outputs {
    pub values: Values,
    /// One or zero.
    pub flags: Row,
}

pub trait Lane: Copy + Send + Sync + 'static {
    const KIND: Kind;
    fn from_words(low: u32, high: u32) -> Self;
    /// With zeros above the type's width.
    fn to_words(self) -> u64;
}

macro_rules! lanes {
    ($($type:ty: $kind:ident, |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Lane for $type {
            const KIND: Kind = Kind::$kind;
            #[inline(always)]
            fn from_words(low: u32, high: u32) -> Self {
                let $bits = u64::from(low) | u64::from(high) << 32;
                $from
            }
            #[inline(always)]
            fn to_words(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

lanes! {
    bool: Mask, |bits| bits & 1 != 0, |value| value.into();
    u16: Bits16, |bits| bits as u16, |value| value.into();
    i16: Bits16, |bits| bits as i16, |value| (value as u16).into();
    u32: Bits32, |bits| bits as u32, |value| value.into();
    i32: Bits32, |bits| bits as i32, |value| (value as u32).into();
    u64: Bits64, |bits| bits, |value| value;
    i64: Signed64, |bits| bits as i64, |value| value as u64;
    Half: F16, |bits| Half::with_bits(bits), |value| value.bits();
    Brain: Bf16, |bits| Brain::with_bits(bits), |value| value.bits();
    f32: F32, |bits| f32::with_bits(bits), |value| value.bits();
    f64: F64, |bits| f64::with_bits(bits), |value| value.bits();
}

/// What a lane function returns: a value, a bit of a mask, or both.
pub trait Outcome {
    const VALUE: Option<Kind>;
    const FLAG: bool;
    fn store(self, outputs: &mut Outputs, lane: usize);
}

impl<T: Lane> Outcome for T {
    const VALUE: Option<Kind> = if Self::FLAG { None } else { Some(T::KIND) };
    const FLAG: bool = matches!(T::KIND, Kind::Mask);

    #[inline(always)]
    fn store(self, outputs: &mut Outputs, lane: usize) {
        if Self::FLAG { outputs.flags[lane] = self.to_words() as u32 } else { outputs.values.set(lane, self) }
    }
}

impl<T: Lane> Outcome for (T, bool) {
    const VALUE: Option<Kind> = Some(T::KIND);
    const FLAG: bool = true;

    #[inline(always)]
    fn store(self, outputs: &mut Outputs, lane: usize) {
        self.0.store(outputs, lane);
        self.1.store(outputs, lane);
    }
}

/// What an operation does with subnormal floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denormals {
    /// What the wave's mode says.
    ByMode,
    Keep,
    /// Keeps them in its inputs, and follows the mode in its result.
    KeepInputs,
    Flush,
}

/// Computes the given number of lanes, from the first.
type Function = dyn Fn(&Inputs, &mut Outputs, usize) + Send + Sync;

#[derive(Clone)]
pub struct Operation {
    pub function: Arc<Function>,
    pub sources: &'static [Kind],
    pub value: Option<Kind>,
    pub flag: bool,
    pub denormals: Denormals,
}

impl Operation {
    pub fn denormals(self, denormals: Denormals) -> Self {
        Operation { denormals, ..self }
    }
}

pub trait LaneFunction<Arguments>: Send + Sync + 'static {
    type Outcome: Outcome;
    const SOURCES: &'static [Kind];
    fn call(&self, inputs: &Inputs, lane: usize) -> Self::Outcome;
}

macro_rules! lane_function {
    ($($argument:ident $index:literal),*) => {
        impl<F, R: Outcome, $($argument: Lane),*> LaneFunction<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R + Send + Sync + 'static,
        {
            type Outcome = R;
            const SOURCES: &'static [Kind] = &[$($argument::KIND),*];
            #[inline(always)]
            fn call(&self, inputs: &Inputs, lane: usize) -> R {
                self($(inputs[$index].get(lane)),*)
            }
        }
    };
}

lane_function!(A 0);
lane_function!(A 0, B 1);
lane_function!(A 0, B 1, C 2);
lane_function!(A 0, B 1, C 2, D 3);

pub fn op<Arguments, F: LaneFunction<Arguments>>(function: F) -> Operation {
    /// A function of its own, whose reference parameters tell the optimiser that the rows do not overlap.
    #[inline(always)]
    fn each_lane<A>(function: &impl LaneFunction<A>, inputs: &Inputs, outputs: &mut Outputs, lanes: usize) {
        for lane in 0..lanes.min(64) {
            function.call(inputs, lane).store(outputs, lane);
        }
    }
    Operation {
        function: Arc::new(move |inputs, outputs, lanes| {
            accelerated(
                #[inline(always)]
                || each_lane(&function, inputs, outputs, lanes),
            )
        }),
        sources: F::SOURCES,
        value: F::Outcome::VALUE,
        flag: F::Outcome::FLAG,
        denormals: Denormals::ByMode,
    }
}
