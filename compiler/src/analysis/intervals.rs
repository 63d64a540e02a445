//! Bounds on integer values.
//!
//! One walk in order is enough, since a value that a loop carries is taken to be anything.

use cranelift_entity::SecondaryMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, ValueId};
use wavefit_ir::limits::BLOCK_THREADS;
use wavefit_ir::op::Op;
use wavefit_ir::plan::SMALL_LENGTH;

/// The least and the greatest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval(pub i128, pub i128);

impl Interval {
    /// Any size.
    pub const LENGTH: Interval = Interval(0, i64::MAX as i128);
    /// A size, in a variant whose arrays are small.
    pub const SIZE: Interval = Interval(0, SMALL_LENGTH as i128 - 1);
    /// A bound of the range, in such a variant.
    pub const BOUND: Interval = Interval(-Interval::SIZE.1, Interval::SIZE.1);

    pub fn of_type(ty: Scalar) -> Interval {
        let (least, greatest) = ty.integer_range();
        Interval(least, greatest)
    }

    pub fn is_within(self, other: Interval) -> bool {
        other.0 <= self.0 && self.1 <= other.1
    }

    /// Whether it fits an `i32`, negated too.
    pub fn is_narrow(self) -> bool {
        self.magnitude() <= i32::MAX.into()
    }

    pub fn magnitude(self) -> i128 {
        self.0.abs().max(self.1.abs())
    }

    fn hull(values: [i128; 4]) -> Interval {
        Interval(values.into_iter().fold(i128::MAX, i128::min), values.into_iter().fold(i128::MIN, i128::max))
    }
}

/// They stay true of a value while a pass changes the function around it.
pub struct Intervals(SecondaryMap<ValueId, Option<Interval>>);

impl Intervals {
    /// `given` are bounds that the caller vouches for.
    pub fn of(function: &Function, given: &[(ValueId, Interval)]) -> Self {
        let mut intervals = Intervals(SecondaryMap::new());
        for &(value, interval) in given.iter().filter(|&&(value, _)| function.constant(value).is_none()) {
            intervals.limit(function, value, interval);
        }
        let mut block: &[ValueId] = &[];
        for inst in function.all_insts() {
            match (function.kind(inst), function.results(inst)) {
                (InstKind::Op(Op::ThreadId), &[id])
                    if let Some(axis) = function.constant(function.operands(inst)[0])
                        && let Some(&threads) = block.get(axis.bits() as usize) =>
                {
                    let threads = intervals.get(function, threads).1.min(BLOCK_THREADS as i128);
                    intervals.limit(function, id, Interval(0, threads - 1))
                }
                (InstKind::Op(op), &[result]) if function.ty(result).is_integer() => {
                    let whole = Interval::of_type(function.ty(result));
                    // A result that may not fit its type may wrap to anything.
                    let exact = intervals.unbounded(function, op, inst).filter(|exact| exact.is_within(whole));
                    intervals.limit(function, result, exact.unwrap_or(whole));
                }
                (InstKind::For(body), _) => {
                    intervals.index(function, function.regions[body].params[0], &function.operands(inst)[..2])
                }
                (InstKind::Parallel(body), _) => {
                    let axes = function.regions[body].params.iter().zip(function.parallel(inst, body).bounds);
                    axes.for_each(|(&index, bounds)| intervals.index(function, index, bounds));
                    block = function.parallel(inst, body).block;
                }
                _ => {}
            }
        }
        intervals
    }

    /// The bounds of an integer or a `bool`.
    pub fn get(&self, function: &Function, value: ValueId) -> Interval {
        let constant = function.constant(value).map(|constant| Interval(constant.integer(), constant.integer()));
        constant.or(self.0[value]).unwrap_or_else(|| Interval::of_type(function.ty(value)))
    }

    /// The 32-bit type that holds all of these 64-bit integers, if one does.
    pub fn narrow_type(&self, function: &Function, values: impl IntoIterator<Item = ValueId>) -> Option<Scalar> {
        let mut narrow = Scalar::U32;
        for value in values {
            let (ty, interval) = (function.ty(value), self.get(function, value));
            if !ty.is_integer() || ty.bits() != 64 || !interval.is_narrow() {
                return None;
            }
            if interval.0 < 0 {
                narrow = Scalar::I32;
            }
        }
        Some(narrow)
    }

    fn limit(&mut self, function: &Function, value: ValueId, Interval(least, greatest): Interval) {
        let earlier = self.get(function, value);
        // The two can only miss each other in code that never runs.
        let least = least.clamp(earlier.0, earlier.1);
        self.0[value] = Some(Interval(least, greatest.clamp(least, earlier.1)));
    }

    fn index(&mut self, function: &Function, index: ValueId, bounds: &[ValueId]) {
        self.limit(function, index, Interval(self.get(function, bounds[0]).0, self.get(function, bounds[1]).1 - 1));
    }

    /// The bounds of a result, were its type endless.
    fn unbounded(&self, function: &Function, op: Op, inst: InstId) -> Option<Interval> {
        let operands = function.operands(inst);
        let operand = |place: usize| {
            operands.get(place).filter(|&&value| !function.ty(value).is_float()).map(|&value| self.get(function, value))
        };
        let (a, b) = (operand(0), operand(1));
        Some(match (op, a, b) {
            (Op::ThreadId | Op::LocalId | Op::LaneId | Op::WaveSize, ..) => Interval(0, BLOCK_THREADS as i128),
            (Op::AddExact | Op::SubExact | Op::MulExact, ..) => {
                let ty = function.ty(operands[0]);
                Interval(ty.integer_range().0, (1 << (ty.bits() - 1)) - 1)
            }
            (Op::Cast, Some(a), _) => a,
            (Op::Neg, Some(a), _) => Interval(-a.1, -a.0),
            (Op::Abs, Some(a), _) => Interval(0, a.magnitude()),
            (Op::Add, Some(a), Some(b)) => Interval(a.0 + b.0, a.1 + b.1),
            (Op::Sub, Some(a), Some(b)) => Interval(a.0 - b.1, a.1 - b.0),
            (Op::Mul, Some(a), Some(b)) => Interval::hull([
                a.0.checked_mul(b.0)?,
                a.0.checked_mul(b.1)?,
                a.1.checked_mul(b.0)?,
                a.1.checked_mul(b.1)?,
            ]),
            (Op::Div, Some(a), Some(b)) if b.0 >= 0 => Interval(a.0.min(0) / b.0.max(1), a.1.max(0) / b.0.max(1)),
            (Op::Div, Some(a), _) => Interval(-a.magnitude(), a.magnitude()),
            (Op::Rem, Some(a), Some(b)) if b.0 > 0 => Interval(a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1)),
            (Op::Rem | Op::Shr, Some(a), _) => Interval(a.0.min(0), a.1.max(0)),
            (Op::And, Some(a), Some(b)) => {
                Interval(0, [a, b].into_iter().filter(|mask| mask.0 >= 0).map(|mask| mask.1).min()?)
            }
            (Op::Min, Some(a), Some(b)) => Interval(a.0.min(b.0), a.1.min(b.1)),
            (Op::Max, Some(a), Some(b)) => Interval(a.0.max(b.0), a.1.max(b.1)),
            (Op::Clamp, Some(a), Some(low)) => {
                operand(2).map(|high| Interval(a.0.max(low.0).min(high.0), a.1.max(low.1).min(high.1)))?
            }
            (Op::Select, _, Some(a)) => operand(2).map(|b| Interval::hull([a.0, a.1, b.0, b.1]))?,
            _ => return None,
        })
    }
}
