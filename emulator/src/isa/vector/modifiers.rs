//! What modifiers and the float mode do to the values going into an operation and coming out of it.

use crate::isa::vector::lane::{Denormals, Kind, Lane, Values};
use crate::isa::vector::{Clamp, Destination, Field, Rest, Source};
use crate::number::{Brain, Float, Half};
use crate::state::{Mode, Row};

#[inline(always)]
fn each(row: &mut Row, change: impl Fn(u32) -> u32) {
    row.iter_mut().for_each(|bits| *bits = change(*bits));
}

/// Kept out of line: only a few instructions take this way, and each format would add a copy of the loop.
#[inline(never)]
fn each_float(values: &mut Values, kind: Kind, lanes: usize, change: &dyn Fn(f64) -> f64) {
    fn apply<T: Float + Lane>(values: &mut Values, lanes: usize, change: &dyn Fn(f64) -> f64) {
        (0..lanes).for_each(|lane| values.set(lane, values.get::<T>(lane).map(change)));
    }
    match kind {
        Kind::F16 => apply::<Half>(values, lanes, change),
        Kind::Bf16 => apply::<Brain>(values, lanes, change),
        Kind::F32 => apply::<f32>(values, lanes, change),
        _ => apply::<f64>(values, lanes, change),
    }
}

#[inline(always)]
fn flush(values: &mut Values, kind: Kind) {
    let (exponent, sign) = match kind {
        Kind::F16 => (Half::INFINITY_BITS as u32, Half::SIGN as u32),
        Kind::F32 => (f32::INFINITY_BITS as u32, f32::SIGN as u32),
        Kind::F64 => return (0..64).for_each(|lane| values.set(lane, values.get::<f64>(lane).flushed())),
        _ => return,
    };
    each(&mut values.low, |bits| if bits & exponent == 0 { bits & sign } else { bits });
}

impl Source {
    /// Turns a register's bits into the operand that the operation takes as `wanted`.
    #[inline(always)]
    pub(super) fn modify(&self, values: &mut Values, wanted: Kind, denormals: Denormals, mode: Mode) {
        if self.field != Field::WHOLE {
            let (up, down) = (32 - self.field.shift - self.field.width, 32 - self.field.width);
            match self.sign_extend {
                true => each(&mut values.low, |bits| ((bits << up) as i32 >> down) as u32),
                false => each(&mut values.low, |bits| bits << up >> down),
            }
        }
        if self.abs || self.neg {
            let sign = 1 << ((self.kind.bits() - 1) % 32);
            let (keep, flip) = (if self.abs { !sign } else { u32::MAX }, if self.neg { sign } else { 0 });
            each(if self.kind.bits() == 64 { &mut values.high } else { &mut values.low }, |bits| bits & keep ^ flip);
        }
        if self.kind.is_float() {
            let by_mode = denormals == Denormals::ByMode && mode.flushes_inputs(self.kind == Kind::F32);
            if by_mode || denormals == Denormals::Flush {
                flush(values, self.kind);
            }
            match (self.kind, wanted) {
                (Kind::F16, Kind::F32) => each(&mut values.low, |bits| (Half(bits as u16).wide() as f32).to_bits()),
                (Kind::Bf16, Kind::F32) => each(&mut values.low, |bits| bits << 16),
                _ => {}
            }
        }
    }
}

impl Destination {
    /// Turns an operation's result into the bits for the register.
    #[inline(always)]
    pub(super) fn modify(&self, values: &mut Values, lanes: usize, denormals: Denormals, mode: Mode) {
        if self.kind.is_float() {
            if let Some(factor) = self.factor {
                each_float(values, self.kind, lanes, &|value| value * factor);
                // An output modifier flushes subnormals, and gives +0 for -0.
                flush(values, self.kind);
                each_float(values, self.kind, lanes, &|value| value + 0.0);
            }
            if let Some(clamp) = self.clamp {
                let keeps = |value: f64| value > 0.0 || (value.is_nan() && clamp == Clamp::KeepingNan);
                each_float(values, self.kind, lanes, &|value| if keeps(value) { value.clamp(0.0, 1.0) } else { 0.0 });
            }
            let by_mode = denormals != Denormals::Keep && mode.flushes_results(self.kind == Kind::F32);
            if by_mode || denormals == Denormals::Flush {
                flush(values, self.kind);
            }
        }
        if self.field != Field::WHOLE {
            let (up, down) = (32 - self.field.width, 32 - self.field.width - self.field.shift);
            match self.rest {
                Rest::Sign => each(&mut values.low, |bits| ((bits << up) as i32 >> down) as u32),
                Rest::Zero | Rest::Preserve => each(&mut values.low, |bits| bits << up >> down),
            }
        }
    }
}
