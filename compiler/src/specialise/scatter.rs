//! Makes one operation of a thread's atomic additions to neighbouring elements, as in a particle's transfer to a grid.
//!
//! ```text
//! atomic_add(x[i + 1], a); atomic_add(x[i], b);        becomes        atomic_add_wide(x[i], b, a);
//! ```
//!
//! Such a loop waits for its requests to memory, and each of those can carry several values.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::{Draft, Job};
use crate::analysis::{Definitions, Linear};
use crate::transform::rewrite;

/// The values of a run are all in registers at once.
const MOST_ELEMENTS: usize = 16;

/// An addition whose result is not used. Its index is `form` plus `constant`.
struct Addition {
    inst: InstId,
    array: ValueId,
    form: Linear,
    constant: i64,
}

pub fn join_additions(Draft { function, aliasing, .. }: &mut Draft, _: &Job<'_>) {
    let definitions = Definitions::of(function);
    let used = HashSet::<_>::from_iter(function.all_insts().flat_map(|inst| function.operands(inst)).copied());
    let addition = |inst: InstId| {
        let (InstKind::Op(Op::AtomicAdd), &[array, index, _]) = (function.kind(inst), function.operands(inst)) else {
            return None;
        };
        let is_global_float = function.space(array) == Some(Space::Global) && function.ty(array) == Scalar::F32;
        (is_global_float && !used.contains(&function.results(inst)[0])).then(|| {
            let mut form = Linear::of(function, &definitions, index);
            Addition { inst, array, constant: std::mem::take(&mut form.constant), form }
        })
    };
    let mut runs = HashMap::new();
    for region in function.all_regions() {
        // These may come in any order, and move down past all that cannot see them.
        let mut open = Vec::<Addition>::new();
        for &inst in &function.regions[region].insts {
            let cannot_see = |own: &Addition| match function.kind(inst).effect() {
                Some(Effect::Pure) => true,
                Some(Effect::Read | Effect::Write) => {
                    !aliasing.may_overlap(function, own.array, function.operands(inst)[0])
                }
                _ => false,
            };
            match addition(inst) {
                Some(own) => open.push(own),
                None if open.iter().all(cannot_see) => {}
                None => find_runs(function, std::mem::take(&mut open), &mut runs),
            }
        }
    }
    rewrite(function, |cursor, inst| {
        if let Some(run) = runs.get(&inst)? {
            let place = &cursor.function.operands(run[0])[..2];
            let values = run.iter().map(|&own| cursor.function.operands(own)[2]);
            cursor.effect(Op::AtomicAddWide, &Values::from_iter(place.iter().copied().chain(values)));
        }
        Some(Values::new())
    });
}

/// Notes each run, in the order of its elements, at its last member in the code. The other members get `None`.
fn find_runs(function: &Function, additions: Vec<Addition>, runs: &mut HashMap<InstId, Option<Vec<InstId>>>) {
    let mut sorted = Vec::from_iter(additions.iter().enumerate());
    sorted.sort_by_key(|&(_, own)| (own.array, &own.form.terms, own.constant));
    let index_type = |own: &Addition| function.ty(function.operands(own.inst)[1]);
    let follows = |(_, a): &(usize, &Addition), (_, b): &(usize, &Addition)| {
        (a.array, &a.form, index_type(a)) == (b.array, &b.form, index_type(b))
            && a.constant.checked_add(1) == Some(b.constant)
    };
    for run in sorted.chunk_by(follows).flat_map(|run| run.chunks(MOST_ELEMENTS)).filter(|run| run.len() > 1) {
        let members = Vec::from_iter(run.iter().map(|(_, own)| own.inst));
        runs.extend(members.iter().map(|&inst| (inst, None)));
        runs.extend(run.iter().max_by_key(|(place, _)| place).map(|(_, last)| (last.inst, Some(members))));
    }
}
