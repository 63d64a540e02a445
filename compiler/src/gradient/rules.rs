//! The derivative of each operation. The match in [`rule`] has no wildcard, so a new operation needs an arm here.
//!
//! A partial derivative of one scalar by another is a factor. So [`chain`] serves both modes: it takes an operand's
//! tangent to the result, or the result's adjoint to an operand. Only operations between threads differ by direction.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use wavefit_ir::function::{ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{Constant, Scalar};

use super::Mode;
use crate::transform::Cursor;

/// Builds something of an operation's operands and its result.
type Formula = fn(&mut Cursor<'_>, &[ValueId], ValueId) -> ValueId;

/// How a result changes with one operand.
#[derive(Clone, Copy)]
pub enum Partial {
    Zero,
    One,
    MinusOne,
    /// One where a condition holds, and else zero.
    Where(Formula),
    /// A factor that is finite wherever the result is.
    Times(Formula),
    /// A factor that may be infinite or NaN where the operands are finite.
    Singular(Formula),
    /// That of an operation between threads. It takes the tangent or the adjoint last.
    Across(fn(&mut Cursor<'_>, Mode, &[ValueId], ValueId, ValueId) -> ValueId),
}

#[derive(Clone, Copy)]
pub enum Rule {
    /// One for each operand. Those past the end are zero.
    Partials(&'static [Partial]),
    /// It moves a float, with its derivative, to or from an element.
    Access,
    /// It has none, for this reason.
    Refused(&'static str),
}

impl Rule {
    /// Whether the result changes with an operand.
    pub fn follows(self, operand: usize) -> bool {
        match self {
            Rule::Partials(partials) => !matches!(partials.get(operand), None | Some(Partial::Zero)),
            Rule::Access | Rule::Refused(_) => true,
        }
    }
}

/// A formula in prefix form, of the operands `a`, `b` and `c` and the result `r`. Numbers have the result's type.
macro_rules! formula {
    (@$cursor:ident $all:ident $r:ident a) => { $all[0] };
    (@$cursor:ident $all:ident $r:ident b) => { $all[1] };
    (@$cursor:ident $all:ident $r:ident c) => { $all[2] };
    (@$cursor:ident $all:ident $r:ident r) => { $r };
    (@$cursor:ident $all:ident $r:ident ($op:ident $($operand:tt)+)) => {{
        let operands = [$(formula!(@$cursor $all $r $operand)),+];
        $cursor.op(Op::$op, &operands)
    }};
    (@$cursor:ident $all:ident $r:ident $number:tt) => { float($cursor, $r, $number) };
    ($($body:tt)+) => { |_cursor, _all, _r| formula!(@_cursor _all _r $($body)+) };
}

pub fn rule(op: Op) -> Rule {
    use Partial::{Across, MinusOne, One, Singular, Times, Where, Zero};
    Rule::Partials(match op {
        Op::Add => &[One, One],
        Op::Sub => &[One, MinusOne],
        Op::Neg => &[MinusOne],
        Op::Cast => &[One],
        Op::Mul => &[Times(formula!(b)), Times(formula!(a))],
        Op::Fma => &[Times(formula!(b)), Times(formula!(a)), One],
        Op::Div => &[Singular(formula!((Div 1.0 b))), Singular(formula!((Neg (Mul r (Div 1.0 b)))))],
        Op::Rem => &[One, Singular(formula!((Round (Div (Sub r a) b))))],
        Op::Select => &[Zero, Where(formula!(a)), Where(formula!((Not a)))],
        Op::Abs => &[Times(formula!((Select (Eq a 0.0) 0.0 (Copysign 1.0 a))))],
        Op::Copysign => &[Times(formula!((Select (Eq a 0.0) 0.0 (Mul (Copysign 1.0 a) (Copysign 1.0 b)))))],
        Op::Min | Op::Max => &[Where(formula!((Eq r a))), Where(formula!((Ne r a)))],
        Op::Clamp => &[
            Where(formula!((Eq r a))),
            Where(formula!((And (Ne r a) (Eq r (Max a b))))),
            Where(formula!((And (Ne r a) (Ne r (Max a b))))),
        ],
        Op::Sqrt => &[Singular(formula!((Div 0.5 r)))],
        Op::Rsqrt => &[Singular(formula!((Mul (Mul r {-0.5}) (Mul r r))))],
        Op::Cbrt => &[Singular(formula!((Div {1.0 / 3.0} (Mul r r))))],
        Op::Exp => &[Times(formula!(r))],
        Op::Exp2 => &[Times(formula!((Mul r LN_2)))],
        Op::Expm1 => &[Times(formula!((Exp a)))],
        Op::Log => &[Singular(formula!((Div 1.0 a)))],
        Op::Log2 => &[Singular(formula!((Div {1.0 / LN_2} a)))],
        Op::Log10 => &[Singular(formula!((Div {1.0 / LN_10} a)))],
        Op::Log1p => &[Singular(formula!((Div 1.0 (Add a 1.0))))],
        // The choices keep zero times infinity out of `pow(0, 0)` and `pow(0, b)`.
        Op::Pow => &[
            Singular(formula!((Mul b (Pow a (Select (And (Eq a 0.0) (Eq b 0.0)) 1.0 (Sub b 1.0)))))),
            Singular(formula!((Mul r (Log (Select (Eq a 0.0) 1.0 a))))),
        ],
        Op::Sin => &[Times(formula!((Cos a)))],
        Op::Cos => &[Times(formula!((Neg (Sin a))))],
        Op::Tan => &[Times(formula!((Add (Mul r r) 1.0)))],
        Op::Asin => &[Singular(formula!((Rsqrt (Mul (Sub 1.0 a) (Add 1.0 a)))))],
        Op::Acos => &[Singular(formula!((Neg (Rsqrt (Mul (Sub 1.0 a) (Add 1.0 a))))))],
        Op::Atan => &[Times(formula!((Div 1.0 (Add (Mul a a) 1.0))))],
        Op::Atan2 => &[
            Singular(formula!((Div (Div b (Hypot a b)) (Hypot a b)))),
            Singular(formula!((Div (Div (Neg a) (Hypot a b)) (Hypot a b)))),
        ],
        Op::Sinh => &[Times(formula!((Cosh a)))],
        Op::Cosh => &[Times(formula!((Sinh a)))],
        Op::Tanh => &[Times(formula!((Sub 1.0 (Mul r r))))],
        Op::Erf => &[Times(formula!((Mul (Exp (Neg (Mul a a))) FRAC_2_SQRT_PI)))],
        Op::Hypot => {
            &[Times(formula!((Div a (Select (Eq r 0.0) 1.0 r)))), Times(formula!((Div b (Select (Eq r 0.0) 1.0 r))))]
        }
        Op::WithSlope => &[One, Singular(formula!(c))],
        Op::StopGradient | Op::Floor | Op::Ceil | Op::Trunc | Op::Round => &[],

        Op::BlockSum => &[Across(|cursor, _, _, _, seed| cursor.op(Op::BlockSum, &[seed]))],
        Op::WaveSum => &[Across(|cursor, _, _, _, seed| cursor.op(Op::WaveSum, &[seed]))],
        Op::BlockMin | Op::BlockMax => &[Across(block_extreme)],
        Op::WaveMin | Op::WaveMax => &[Across(wave_extreme)],
        Op::BlockScanAdd => &[Across(scan)],
        Op::WaveShuffle => &[Across(shuffle)],

        Op::Load | Op::Store | Op::AtomicAdd | Op::AtomicSub => return Rule::Access,
        // Those that no other thread contends for are plain accesses by now, and so are most minima and maxima.
        Op::AtomicLoad | Op::AtomicStore | Op::AtomicExchange | Op::AtomicCas | Op::AtomicMin | Op::AtomicMax => {
            return Rule::Refused("which thread's value it meets or leaves depends on their order");
        }
        Op::CallPure | Op::CallExternal | Op::Lend | Op::LendMut => {
            return Rule::Refused("its code is unknown; give it a derivative with `stop_gradient` and `with_slope`");
        }
        // These are plain loops by now.
        Op::FragmentSplat | Op::FragmentLoad | Op::FragmentStore | Op::FragmentMma => return INTERNAL,
        Op::FragmentTranspose | Op::FragmentSum | Op::FragmentMin | Op::FragmentMax => return INTERNAL,

        // These take no float, or give none. Activity follows a float's bits through them, to refuse it there.
        Op::ToBits | Op::FromBits | Op::IsNan | Op::IsInf | Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge => &[],
        Op::Shl | Op::Shr | Op::And | Op::Xor | Op::Or | Op::Not => &[],
        Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros | Op::AtomicAnd | Op::AtomicOr | Op::AtomicXor => &[],
        Op::BlockFence | Op::DeviceFence | Op::Barrier | Op::WaveBallot | Op::WaveAny | Op::WaveAll => &[],
        Op::ThreadId | Op::BlockId | Op::WaveSize | Op::LaneId => &[],

        Op::AddExact | Op::SubExact | Op::MulExact | Op::Pack | Op::LoadWide | Op::StoreWide => return INTERNAL,
        Op::LocalId | Op::GroupId | Op::PerLane | Op::Settle | Op::ThreadMemory | Op::Stop => return INTERNAL,
        Op::WaveScanAdd | Op::WaveScanMin | Op::WaveScanMax | Op::WaveScanAnd | Op::WaveScanOr => return INTERNAL,
        Op::WaveScanXor | Op::WaveBroadcast | Op::WavePermute | Op::WaveShiftUp | Op::WaveBarrier => return INTERNAL,
        Op::MatrixMultiply | Op::LoadMatrices | Op::ActiveLanes | Op::Vote | Op::FirstLane => return INTERNAL,
        Op::LanesBelow | Op::AtomicAddWide => return INTERNAL,
    })
}

const INTERNAL: Rule = Rule::Refused("it should not stand here: a fault in Wavefit");

/// An operation as it stands in the derived kernel.
pub struct Applied {
    pub op: Op,
    pub operands: Values,
    pub result: ValueId,
    /// Whether its result may be worked out and then not chosen, and so be a harmless infinity or NaN.
    pub may_be_discarded: bool,
    pub may_meet_pole: bool,
}

/// Multiplies a tangent or an adjoint by the partial derivative for one operand. `None` stands for zero.
pub fn chain(cursor: &mut Cursor<'_>, mode: Mode, applied: &Applied, operand: usize, seed: ValueId) -> Option<ValueId> {
    let (Rule::Partials(partials), Applied { operands, result, .. }) = (rule(applied.op), applied) else { return None };
    let partial = *partials.get(operand)?;
    Some(match partial {
        Partial::Zero => return None,
        Partial::One => cursor.cast(seed, cursor.ty(if mode == Mode::Forward { *result } else { operands[operand] })),
        Partial::MinusOne => cursor.op(Op::Neg, &[seed]),
        Partial::Where(condition) => {
            let holds = condition(cursor, operands, *result);
            cursor.select(holds, seed, 0)
        }
        Partial::Times(factor) | Partial::Singular(factor) => {
            let mut factor = factor(cursor, operands, *result);
            let is_exposed = (matches!(partial, Partial::Singular(_)) && applied.may_meet_pole)
                || (applied.may_be_discarded && mode == Mode::Reverse);
            if is_exposed && !cursor.function.constant(factor).is_some_and(|own| own.to_f64().is_finite()) {
                factor = tamed(cursor, factor, seed);
            }
            cursor.mul(seed, factor)
        }
        Partial::Across(across) => across(cursor, mode, operands, *result, seed),
    })
}

/// Makes zero times an infinity or a NaN zero. A finite factor is left alone, so that second derivatives stay right.
fn tamed(cursor: &mut Cursor<'_>, factor: ValueId, seed: ValueId) -> ValueId {
    let (size, infinity) = (cursor.op(Op::Abs, &[factor]), float(cursor, factor, f64::INFINITY));
    let (is_finite, matters) = (cursor.lt(size, infinity), cursor.ne(seed, 0));
    let stays = cursor.or(is_finite, matters);
    cursor.select(stays, factor, 0)
}

fn float(cursor: &mut Cursor<'_>, like: ValueId, number: f64) -> ValueId {
    cursor.function.intern(Constant::from(number).cast(cursor.ty(like)))
}

/// That of a minimum or a maximum, which one thread has won.
fn by_winner(cursor: &mut Cursor<'_>, mode: Mode, sum: Op, has_won: ValueId, seed: ValueId) -> ValueId {
    if mode == Mode::Forward {
        let own = cursor.select(has_won, seed, 0);
        return cursor.op(sum, &[own]);
    }
    let total = cursor.op(sum, &[seed]);
    cursor.select(has_won, total, 0)
}

fn block_extreme(cursor: &mut Cursor<'_>, mode: Mode, operands: &[ValueId], result: ValueId, seed: ValueId) -> ValueId {
    let ties = cursor.eq(operands[0], result);
    let count = cursor.cast(ties, Scalar::U32);
    let so_far = cursor.op(Op::BlockScanAdd, &[count]);
    let is_first = cursor.eq(so_far, 1);
    let has_won = cursor.and(ties, is_first);
    by_winner(cursor, mode, Op::BlockSum, has_won, seed)
}

fn wave_extreme(cursor: &mut Cursor<'_>, mode: Mode, operands: &[ValueId], result: ValueId, seed: ValueId) -> ValueId {
    let (ties, lane) = (cursor.eq(operands[0], result), cursor.op(Op::LaneId, &[]));
    let tied = cursor.op(Op::WaveBallot, &[ties]);
    let first = cursor.op(Op::TrailingZeros, &[tied]);
    let first = cursor.cast(first, Scalar::I64);
    let has_won = cursor.eq(lane, first);
    by_winner(cursor, mode, Op::WaveSum, has_won, seed)
}

fn scan(cursor: &mut Cursor<'_>, mode: Mode, _: &[ValueId], _: ValueId, seed: ValueId) -> ValueId {
    let so_far = cursor.op(Op::BlockScanAdd, &[seed]);
    if mode == Mode::Forward {
        return so_far;
    }
    let total = cursor.op(Op::BlockSum, &[seed]);
    let after = cursor.sub(total, so_far);
    cursor.add(after, seed)
}

/// Several lanes may read one, so backwards each lane in turn gets the sum of its readers' adjoints.
fn shuffle(cursor: &mut Cursor<'_>, mode: Mode, operands: &[ValueId], _: ValueId, seed: ValueId) -> ValueId {
    if mode == Mode::Forward {
        return cursor.op(Op::WaveShuffle, &[seed, operands[1]]);
    }
    let (own, lanes) = (cursor.op(Op::LaneId, &[]), cursor.op(Op::WaveSize, &[]));
    let read = cursor.op(Op::WaveShuffle, &[own, operands[1]]);
    let (first, zero) = (cursor.number(Scalar::I64, 0), cursor.function.zero(cursor.ty(seed)));
    cursor.repeat([first, lanes], &[zero], |cursor, lane, found| {
        let (reads_it, is_own) = (cursor.eq(read, lane), cursor.eq(own, lane));
        let part = cursor.select(reads_it, seed, 0);
        let sum = cursor.op(Op::WaveSum, &[part]);
        Values::from_slice(&[cursor.select(is_own, sum, found[0])])
    })[0]
}
