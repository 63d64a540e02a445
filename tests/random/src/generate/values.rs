//! Types, values, and the literals that spell them.

use fastrand::Rng;
use wavefit::{Constant, Scalar};
use wavefit_ir::op::Class;

use super::{Generator, when};
use crate::Choices;

pub(super) fn any_type(choices: &mut Choices, class: Class) -> Scalar {
    let weight = |ty: Scalar| match ty {
        Scalar::I32 | Scalar::F32 => 12,
        Scalar::U32 | Scalar::I64 => 8,
        _ if ty.is_storage_only() => 1,
        _ => 4,
    };
    let mut types: Vec<_> = Scalar::ALL.iter().map(|&ty| (when(class.admits(ty), weight(ty)), ty)).collect();
    types.sort_by_key(|&(_, ty)| (ty != Scalar::I32, ty != Scalar::F32));
    choices.weighted(&types)
}

pub(super) fn whole_number(ty: Scalar, number: i64) -> Constant {
    if ty == Scalar::Bool { (number % 2 != 0).into() } else { Constant::from(number).cast(ty) }
}

/// A value that is ordinary, or else, with this chance in a hundred, at an edge of its type or just any bits.
pub(super) fn random_value(random: &mut Rng, ty: Scalar, odd_chance: u32) -> Constant {
    if random.u32(..100) >= odd_chance {
        return match ty.is_float() {
            true if random.bool() => Constant::from(random.f64() * 200.0 - 100.0).cast(ty),
            true => Constant::from(f64::from(random.i32(-40..=40)) / 4.0).cast(ty),
            false => whole_number(ty, random.i64(if ty.is_signed() { -20..=40 } else { 0..=60 })),
        };
    }
    let (power, near) = (1u64 << random.u32(..ty.bits()), random.i64(-1..=1));
    let sign = 1u64 << (ty.bits() - 1);
    let bits = match random.u32(..5) {
        0 | 1 => random.u64(..),
        2 => [0, sign][random.usize(..2)].wrapping_add_signed(near),
        3 if ty.is_float() => {
            let edges = [f64::INFINITY, f64::NAN, 0.5, 1.0, 2.5, 255.5, 65504.0, 2f64.powi(31), 2f64.powi(63)];
            let edge = Constant::from(edges[random.usize(..edges.len())]).cast(ty).bits();
            edge.wrapping_add_signed(near) ^ (sign * random.u64(..2))
        }
        3 => power.wrapping_neg().wrapping_add_signed(near),
        _ => power.wrapping_add_signed(near),
    };
    Constant::from_bits(ty, bits)
}

pub(super) fn literal(value: Constant) -> String {
    match value.to_string() {
        text if value.ty() == Scalar::Bool => text,
        text if text.starts_with('-') => format!("({text}{})", value.ty()),
        text => format!("{text}{}", value.ty()),
    }
}

impl Generator<'_> {
    pub(super) fn ty(&mut self, class: Class) -> Scalar {
        let (favourite, other) = (self.choices.pick(&self.favourite_types), any_type(self.choices, class));
        if self.choices.percent(35) || !class.admits(favourite) { other } else { favourite }
    }

    pub(super) fn value(&mut self, ty: Scalar) -> Constant {
        match self.choices.seed() {
            small @ 0..4 => whole_number(ty, small as i64 + 1),
            seed => self.arithmetic.admit(random_value(&mut Rng::with_seed(seed), ty, 30)),
        }
    }

    /// The name of a new scalar parameter that is given this value.
    pub(super) fn argument(&mut self, value: Constant) -> String {
        let name = self.name("a");
        self.scalars.push((name.clone(), value));
        name
    }
}
