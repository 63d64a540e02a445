//! Asserts for two errors that machine code does not show: an index past a private array, which may be in registers,
//! and a wave or block operation that only some threads of a wave reach. The emulator runs them beside the real code.
//!
//! Only what cannot be ruled out here gets one, so most kernels need none.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId};
use wavefit_ir::op::{Effect, Level, Op};
use wavefit_ir::{Message, Scalar};

use super::bounds::check_access;
use crate::analysis::{Interval, Intervals, Variance, escapes};

/// What a guard says of an operation that some threads miss, in the interpreter's words.
pub const PARTLY_REACHED: &str = "only some threads of the block or wave reached this operation";

/// Says whether the kernel needed any. Its calls must have been inlined.
pub fn add_guards(kernel: &mut Function, guards_indices: bool) -> bool {
    let intervals = Intervals::of(kernel, &[]);
    let may_overrun = |inst: InstId| {
        let (array, indices, _) = kernel.place(inst);
        let is_within = |(&index, &dim)| {
            let Interval(least, greatest) = intervals.get(kernel, index);
            least >= 0 && greatest < intervals.get(kernel, dim).0
        };
        kernel.space(array) == Some(Space::Private) && !indices.iter().zip(kernel.dims(array)).all(is_within)
    };
    let accesses = kernel.all_insts().filter(|&inst| kernel.kind(inst).effect().is_some_and(Effect::has_place));
    let mut doubtful: HashSet<_> = accesses.filter(|&inst| guards_indices && may_overrun(inst)).collect();
    if kernel.all_insts().any(|inst| is_cooperative(kernel, inst)) {
        partly_reached(kernel, &Variance::of(kernel), kernel.body, false, &mut doubtful);
    }
    guard_region(kernel, kernel.body, &doubtful, None);
    !doubtful.is_empty()
}

fn is_cooperative(kernel: &Function, inst: InstId) -> bool {
    kernel.kind(inst).effect().is_some_and(Effect::is_cooperative)
}

/// `started` are the lanes that began the parallel loop's iteration.
fn guard_region(kernel: &mut Function, region: RegionId, doubtful: &HashSet<InstId>, started: Option<ValueId>) {
    let present = |kernel: &mut Function, region| {
        let all = kernel.intern(true);
        kernel.compute(region, Op::WaveBallot, &[all], Scalar::U64, None)
    };
    for inst in std::mem::take(&mut kernel.regions[region].insts) {
        match (kernel.kind(inst), started) {
            (InstKind::Parallel(body), _) => {
                let counts = kernel.walk(&[inst]).any(|inst| doubtful.contains(&inst) && is_cooperative(kernel, inst));
                let started = counts.then(|| present(kernel, body));
                kernel.regions[body].insts.rotate_right(usize::from(counts));
                guard_region(kernel, body, doubtful, started);
            }
            (kind, _) if !doubtful.contains(&inst) => {
                kind.regions().for_each(|inner| guard_region(kernel, inner, doubtful, started));
            }
            (_, Some(started)) if is_cooperative(kernel, inst) => {
                let (at, here) = (kernel.location(inst).cloned(), present(kernel, region));
                let is_whole = kernel.compute(region, Op::Eq, &[here, started], Scalar::Bool, at.as_ref());
                let message = kernel.messages.push(Message::parse(PARTLY_REACHED).expect("it has no braces"));
                kernel.append(region, InstKind::Assert(message), &[is_whole], &[], at.as_ref());
            }
            _ => check_access(kernel, region, inst),
        }
        kernel.regions[region].insts.push(inst);
    }
}

/// Finds the cooperative operations that the lanes of a wave may come to apart. `are_parted` says that they may have.
fn partly_reached(
    kernel: &Function,
    variance: &Variance,
    region: RegionId,
    mut are_parted: bool,
    found: &mut HashSet<InstId>,
) {
    // A parallel loop's `continue` parts lanes only from there on.
    let parts = |inst| variance.control(inst) == Level::Lane && !matches!(kernel.kind(inst), InstKind::Parallel(_));
    for &inst in &kernel.regions[region].insts {
        found.extend((are_parted && is_cooperative(kernel, inst)).then_some(inst));
        for nested in kernel.kind(inst).regions() {
            partly_reached(kernel, variance, nested, are_parted || parts(inst), found);
        }
        are_parted = are_parted || (!escapes(kernel, inst).is_empty() && kernel.walk(&[inst]).any(parts));
    }
}
