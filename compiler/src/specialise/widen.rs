//! Interleaves a thread's own iterations, instruction by instruction: unroll and jam.
//!
//! ```text
//! parallel for k in 0..2 {              if on {
//!     if on { y[i + k] = x[i + k]; }        let a = x[i]; let b = x[i + 1]; y[i] = a; y[i + 1] = b;
//! }                                     }
//! ```
//!
//! Their accesses then stand side by side, for [`super::combine`]. What is the same in all of them is done once, and so
//! is a branch on such a condition. Any other branch is copied for each. If it holds consecutive accesses, it also gets
//! an interleaved form, for the waves in which every iteration takes it.

use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Values};
use wavefit_ir::op::{Effect, Op};

use super::{Draft, Job};
use crate::analysis::{Variance, escapes};
use crate::transform::{Cloner, Cursor, Iteration, Jam, Rules, both_yield, rewrite};

struct Widener {
    variance: Variance,
    votes: bool,
}

pub fn widen(Draft { function, .. }: &mut Draft, job: &Job<'_>) {
    let widener = Widener { variance: Variance::of(function), votes: job.traits.votes };
    rewrite(function, |cursor, inst| {
        let InstKind::Parallel(body) = cursor.function.kind(inst) else { return None };
        let region = cursor.function.regions[body].clone();
        let copy = |step: u32| {
            let mut values = Cloner::default();
            values.bind(&region.params, &[cursor.function.intern(i64::from(step))]);
            Iteration { values, is_active: cursor.function.intern(true) }
        };
        let mut jam = Jam { copies: (0..job.variant.width).map(copy).collect() };
        let ends =
            |&inst: &InstId| cursor.function.kind(inst).is_terminator() || !escapes(cursor.function, inst).is_empty();
        let first_end = region.insts.iter().position(ends)?;
        jam.insts(cursor, &widener, &region.insts[..first_end]);
        jam.copies.iter_mut().for_each(|copy| _ = copy.values.iteration(cursor, body, first_end, &[]));
        Some(Values::new())
    });
}

impl Rules for Widener {
    fn special(&self, jam: &mut Jam, cursor: &mut Cursor<'_>, inst: InstId) -> Option<Values> {
        match (cursor.function.kind(inst), cursor.function.results(inst)) {
            (InstKind::If(then, otherwise), _) if both_yield(cursor.function, [then, otherwise]) => {
                Some(self.branch(jam, cursor, inst, [then, otherwise]))
            }
            (InstKind::Op(op), &[result])
                if matches!(op.effect(), Effect::Pure | Effect::Read) && !self.variance.varies(result) =>
            {
                jam.copies[0].values.inst(cursor, inst);
                Some(Values::from_elem(jam.copies[0].values.value(result), jam.copies.len()))
            }
            _ => None,
        }
    }
}

impl Widener {
    fn branch(&self, jam: &mut Jam, cursor: &mut Cursor<'_>, inst: InstId, arms: [RegionId; 2]) -> Values {
        let condition = cursor.function.operands(inst)[0];
        if !self.variance.varies(condition) {
            let condition = jam.copies[0].values.value(condition);
            return cursor.branch(condition, |cursor, holds| jam.region(cursor, self, arms[usize::from(!holds)]));
        }
        let [first, second] = arms.map(|arm| self.consecutive_accesses(cursor.function, arm));
        if first + second == 0 {
            return jam.one_by_one(cursor, self, inst);
        }
        let (wanted, mut any_other) = (first >= second, cursor.function.intern(false));
        for own in jam.in_each(&[condition]) {
            let is_other = if wanted { cursor.op(Op::Not, &[own]) } else { own };
            any_other = cursor.or(any_other, is_other);
        }
        if self.votes {
            // A wave whose threads disagreed would run both forms.
            let lanes = cursor.op(Op::ActiveLanes, &[]);
            let others = cursor.op(Op::Vote, &[lanes, any_other]);
            any_other = cursor.ne(others, 0);
        }
        cursor.branch(any_other, |cursor, any_other| {
            if any_other {
                jam.one_by_one(cursor, self, inst)
            } else {
                jam.region(cursor, self, arms[usize::from(!wanted)])
            }
        })
    }

    fn consecutive_accesses(&self, function: &Function, region: RegionId) -> usize {
        let is_consecutive = |&inst: &InstId| self.variance.wide_iterations(function, inst).is_some();
        function.walk(&function.regions[region].insts).filter(is_consecutive).count()
    }
}
