//! Tells the carried values of a `for` that are only added to.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, ValueId};
use wavefit_ir::op::Op;

use crate::gradient::structure::Trip;
use crate::gradient::tree::Tree;

/// Whether, on every path through the body, `param` becomes itself plus what does not follow from it, and nothing else
/// follows from it.
pub fn is_sum(function: &Function, tree: &Tree, inst: InstId, param: ValueId) -> bool {
    let InstKind::For(body) = function.kind(inst) else { return false };
    let (trip, mut partial) = (Trip::of(function, inst, body), HashSet::<ValueId>::from_iter([param]));
    for &own in &tree.order[tree.span_of(trip.insts)] {
        let (operands, results) = (function.operands(own), function.results(own));
        let taken = Vec::from_iter((0..operands.len()).filter(|&place| partial.contains(&operands[place])));
        match (function.kind(own), &taken[..]) {
            (InstKind::Yield, _) => {
                // The second arm must yield it wherever the first does.
                let Some(branch) = tree.parent(own) else { return false };
                let InstKind::If(then, otherwise) = function.kind(branch) else { return false };
                if function.regions[otherwise].insts.last() == Some(&own) {
                    let first = function.regions[then].insts.last().map_or(&[][..], |&end| function.operands(end));
                    if !(0..first.len()).filter(|&place| partial.contains(&first[place])).eq(taken.iter().copied()) {
                        return false;
                    }
                    partial.extend(taken.iter().map(|&place| function.results(branch)[place]));
                }
            }
            (_, []) => {}
            (InstKind::Op(Op::Add), [_]) | (InstKind::Op(Op::Sub), [0]) => partial.extend(results),
            (InstKind::For(inner), &[place])
                if is_sum(function, tree, own, function.regions[inner].params[place - 1]) =>
            {
                partial.insert(results[place - 2]);
            }
            _ => return false,
        }
    }
    trip.params.iter().zip(trip.nexts).all(|(&own, next)| partial.contains(next) == (own == param))
}
