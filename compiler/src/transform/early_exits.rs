//! Turns an early `continue`, or an inlined function's early `return`, into a branch around the rest.
//!
//! ```text
//! if a { continue; } rest        becomes        if a {} else { rest }
//! ```
//!
//! Later passes then meet one form. A jump stays if the rest would have to be copied.

use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::Op;

use crate::analysis::repeats;

/// Each jump that goes nests the rest one deeper, and passes recurse.
const MOST_DEPTH: usize = 16;

pub fn remove_early_exits(function: &mut Function) {
    visit(function, function.body, 0);
}

fn visit(function: &mut Function, region: RegionId, depth: usize) {
    for inst in function.regions[region].insts.clone() {
        match function.kind(inst) {
            InstKind::Loop(body) if !repeats(function, body) => sink(function, body, InstKind::Break(body), depth),
            InstKind::For(body) | InstKind::Loop(body) | InstKind::Parallel(body) => {
                sink(function, body, InstKind::Continue(body), depth)
            }
            _ => {}
        }
        function.kind(inst).regions().for_each(|nested| visit(function, nested, depth + 1));
    }
}

fn terminator(function: &Function, region: RegionId) -> InstId {
    *function.regions[region].insts.last().expect("a region has a terminator")
}

/// `end` is the jump that does what reaching the region's end does.
fn sink(function: &mut Function, region: RegionId, end: InstKind, depth: usize) {
    let insts = &function.regions[region].insts;
    let has_end = |&inst: &InstId| function.walk(&[inst]).any(|nested| function.kind(nested) == end);
    let Some(place) = insts.iter().position(has_end).filter(|_| depth < MOST_DEPTH) else { return };
    let (branch, last) = (insts[place], terminator(function, region));
    let InstKind::If(then, otherwise) = function.kind(branch) else { return };
    let yields = |&arm: &RegionId| function.kind(terminator(function, arm)) == InstKind::Yield;
    let going_on: Vec<_> = [then, otherwise].into_iter().filter(yields).collect();
    let is_last = place + 2 == insts.len();
    if ![end, InstKind::Unreachable].contains(&function.kind(last)) || (going_on.len() == 2 && !is_last) {
        return;
    }

    let (mut rest, results) =
        (function.regions[region].insts.split_off(place + 1), Values::from(function.results(branch)));
    rest.pop();
    for arm in going_on {
        let yielded = Values::from(function.operands(terminator(function, arm)));
        function.regions[arm].insts.pop();
        if !is_last {
            for (&result, &value) in results.iter().zip(&yielded) {
                function.append(arm, InstKind::Op(Op::Cast), &[value], &[result], None);
            }
            function.regions[arm].insts.append(&mut rest);
        }
        let own = |&value: &ValueId| results.iter().position(|&result| result == value).map_or(value, |at| yielded[at]);
        let handed: Values = function.operands(last).iter().map(own).collect();
        function.append(arm, function.kind(last), &handed, &[], None);
    }

    let mut handed = None;
    for arm in [then, otherwise] {
        sink(function, arm, end, depth + 1);
        let jump = terminator(function, arm);
        if function.kind(jump) == end {
            let operands = handed.insert(Values::from(function.operands(jump)));
            function.rewrite(jump, InstKind::Yield, operands);
        }
    }
    let results: Values = handed.iter().flatten().map(|&value| function.new_scalar(function.ty(value))).collect();
    function.set_results(branch, &results);
    function.append(region, if handed.is_some() { end } else { InstKind::Unreachable }, &results, &[], None);
}
