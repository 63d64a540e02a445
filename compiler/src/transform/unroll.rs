//! Writes out short loops with constant bounds, so that later passes see straight code.
//!
//! ```text
//! for c in 0..2 { y[i] += x[i + c]; }        becomes        y[i] += x[i + 0]; y[i] += x[i + 1];
//! ```

use hashbrown::HashSet;
use wavefit_ir::Constant;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Values};
use wavefit_ir::op::{Effect, Op};

use super::{Cloner, Cursor, rewrite};

/// What all the unrolled loops of a task may come to.
const BUDGET: u64 = 8000;
/// What one loop may become if much of it will then fold away.
const MOST_WITH_CHOICES: u64 = 2400;
/// What a block operation or a math function counts for.
const LONG_OPERATION: u64 = 30;

/// `most` are the operations that one loop may become.
pub fn unroll_short_loops(function: &mut Function, most_trips: u64, most: u64) {
    let mut budget = BUDGET;
    rewrite(function, |cursor, inst| {
        let function = &*cursor.function;
        let InstKind::For(body) = function.kind(inst) else { return None };
        let [start, end] = [0, 1].map(|place| function.constant(function.operands(inst)[place]));
        let trips = u64::try_from(end?.integer() - start?.integer()).ok().filter(|&trips| trips <= most_trips)?;
        // One iteration takes no more room than its loop did.
        let size = if trips <= 1 { 0 } else { trips * operations(function, body)? };
        let most = if chooses_by_index(function, body) { most.max(MOST_WITH_CHOICES) } else { most };
        budget = budget.checked_sub(size).filter(|_| size <= most)?;
        Some(write_out(cursor, inst, body, start?, trips))
    });
}

/// About how large a loop's body is, if it may be copied: it declares no array and has no loop of its own.
pub fn operations(function: &Function, body: RegionId) -> Option<u64> {
    let weight = |inst| match function.kind(inst) {
        InstKind::Local | InstKind::For(_) => None,
        InstKind::Op(op) if op.is_library_function() || op.effect() == Effect::Block => Some(LONG_OPERATION),
        _ => Some(1),
    };
    function.walk(&function.regions[body].insts).map(weight).sum()
}

/// Whether the body picks values by its index, and a fifth of it is known once that is. A front end makes such loops
/// of `weights[i]` on a vector in registers.
fn chooses_by_index(function: &Function, body: RegionId) -> bool {
    let mut known: HashSet<_> = [function.regions[body].params[0]].into();
    let (mut all, mut choices) = (0, 0);
    for inst in function.walk(&function.regions[body].insts) {
        let (kind, operands) = (function.kind(inst), function.operands(inst));
        let is_known = |value| known.contains(value) || function.constant(*value).is_some();
        all += 1;
        if kind.effect() == Some(Effect::Pure) && operands.iter().all(is_known) {
            known.extend(function.results(inst));
        } else if kind == InstKind::Op(Op::Select) && is_known(&operands[0]) {
            choices += 1;
        }
    }
    choices > 1 && 5 * (choices + known.len() - 1) >= all
}

/// The copies stand in a loop that runs once, which a `break` leaves.
fn write_out(cursor: &mut Cursor<'_>, inst: InstId, body: RegionId, start: Constant, trips: u64) -> Values {
    let (params, mut carried) =
        (cursor.function.regions[body].params.clone(), Values::from(&cursor.function.operands(inst)[2..]));
    let (mut once, mut cloner) = (cursor.nested(&[]), Cloner::default());
    let region = once.region;
    cloner.redirect(InstKind::Break(body), InstKind::Break(region));
    for trip in 0..trips {
        cloner.bind(&params, &[once.number(start.ty(), start.bits().wrapping_add(trip))]);
        cloner.bind(&params[1..], &carried);
        carried = cloner.iteration(&mut once, body, 0, &carried);
    }
    once.push(InstKind::Break(region), &carried, &[]);
    let results = cursor.new_values(&carried);
    cursor.push(InstKind::Loop(region), &[], &results);
    results
}
