//! An integer as a sum of multiples of other values, modulo two to the power of its width.
//!
//! Two indices whose forms differ by a small constant, and which are both in bounds, are that far apart.

use smallvec::SmallVec;
use wavefit_ir::function::{Function, ValueId};
use wavefit_ir::op::Op;

use super::Definitions;

/// The most operations that are looked through for one value.
const MOST_STEPS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    /// Sorted by value. No factor is zero.
    pub terms: SmallVec<[(ValueId, i64); 4]>,
    pub constant: i64,
}

impl Linear {
    pub fn of(function: &Function, definitions: &Definitions, value: ValueId) -> Linear {
        Linear::of_sum(function, definitions, &[(value, 1)])
    }

    /// The form of a sum of multiples, at the width of the first.
    pub fn of_sum(function: &Function, definitions: &Definitions, sum: &[(ValueId, i64)]) -> Linear {
        let bits = function.ty(sum[0].0).bits();
        let is_wide_enough = |value: ValueId| function.ty(value).is_integer() && function.ty(value).bits() >= bits;
        let number = |value: ValueId| function.constant(value).map(|constant| constant.integer() as i64);
        let (mut form, mut pending) = (Linear::default(), SmallVec::<[_; 8]>::from_slice(sum));
        for step in 0.. {
            let Some((value, factor)) = pending.pop() else { break };
            if let Some(number) = number(value) {
                form.constant = form.constant.wrapping_add(number.wrapping_mul(factor));
                continue;
            }
            match definitions.op(function, value).filter(|_| step < MOST_STEPS && is_wide_enough(value)) {
                Some((Op::Add | Op::AddExact, &[a, b])) => pending.extend([(a, factor), (b, factor)]),
                Some((Op::Sub | Op::SubExact, &[a, b])) => pending.extend([(a, factor), (b, factor.wrapping_neg())]),
                Some((Op::Neg, &[a])) => pending.push((a, factor.wrapping_neg())),
                Some((Op::Mul | Op::MulExact, &[a, b])) if let Some(number) = number(b) => {
                    pending.push((a, factor.wrapping_mul(number)));
                }
                Some((Op::Mul, &[a, b])) if let Some(number) = number(a) => {
                    pending.push((b, factor.wrapping_mul(number)))
                }
                Some((Op::Shl, &[a, b]))
                    if let Some(count @ 0..32) = number(b).filter(|&count| count < bits.into()) =>
                {
                    pending.push((a, factor << count));
                }
                Some((Op::Cast, &[a])) if is_wide_enough(a) => pending.push((a, factor)),
                _ => match form.terms.binary_search_by_key(&value, |&(own, _)| own) {
                    Ok(place) => form.terms[place].1 = form.terms[place].1.wrapping_add(factor),
                    Err(place) => form.terms.insert(place, (value, factor)),
                },
            }
        }
        let wrap = |number: i64| number << (64 - bits) >> (64 - bits);
        form.constant = wrap(form.constant);
        form.terms.iter_mut().for_each(|(_, factor)| *factor = wrap(*factor));
        form.terms.retain(|&mut (_, factor)| factor != 0);
        form
    }
}

/// How many of an integer's low bits are surely zero.
pub fn trailing_zeros(function: &Function, definitions: &Definitions, value: ValueId) -> u32 {
    fn within(function: &Function, definitions: &Definitions, value: ValueId, depth: u32) -> u32 {
        let of = |operand: ValueId| within(function, definitions, operand, depth - 1);
        let zeros = match (function.constant(value), definitions.op(function, value)) {
            (Some(constant), _) => constant.bits().trailing_zeros(),
            _ if depth == 0 => 0,
            (_, Some((Op::Mul | Op::MulExact, &[a, b]))) => of(a) + of(b),
            (_, Some((Op::And, &[a, b]))) => of(a).max(of(b)),
            (_, Some((Op::Add | Op::AddExact | Op::Sub | Op::SubExact, &[a, b]))) => of(a).min(of(b)),
            (_, Some((Op::Cast, &[a]))) if function.ty(a).is_integer() => of(a),
            _ => 0,
        };
        zeros.min(function.ty(value).bits())
    }
    within(function, definitions, value, 6)
}
