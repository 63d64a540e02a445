//! Orders the range's axes so that a wave's lanes follow the one along which accesses are closest.
//!
//! ```text
//! parallel for (j, i) in (0..w, 0..h) { y[i, j] = 0; }    becomes    parallel for (i, j) in (0..h, 0..w) { y[i, j] = 0; }
//! ```

use std::cmp::Reverse;

use wavefit_ir::function::{InstKind, Values};
use wavefit_ir::plan::{Facts, Layout};

use super::LEAST_WORK;
use super::version::{Search, Version};
use crate::analysis::Nest;

pub fn interchange(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let (function, rank) = (version.function(), nest.indices.len());
    let traffic = Vec::from_iter(nest.indices.iter().map(|&index| nest.traffic(function, nest.insts(function), index)));
    let mut order = Vec::from_iter(0..rank);
    // An axis that moves nothing is no place for lanes either: they would all do the same accesses.
    order.sort_by_key(|&axis| (traffic[axis] > 0, Reverse(traffic[axis])));
    let best = order[rank - 1];
    if best == rank - 1 || traffic[best].saturating_mul(5) > traffic[rank - 1].saturating_mul(4) {
        return None;
    }

    let mut better = version.step(format!("lanes follow axis {best} of the range"), Facts::NONE, Layout::Rows);
    let extents = better.extents(&mut search.host, nest);
    let iterations = search.host.product(&extents);
    let is_large = search.host.at_least(iterations, LEAST_WORK / 4);
    better.want(&mut search.host, &[is_large]);

    let (bounds, function) = (nest.bounds(function), &mut better.code.function);
    let cap = function.parallel(nest.parallel, nest.body).cap;
    let operands: Values = order.iter().flat_map(|&axis| bounds[axis]).chain([cap]).collect();
    function.rewrite(nest.parallel, InstKind::Parallel(nest.body), &operands);
    function.regions[nest.body].params = order.iter().map(|&axis| nest.indices[axis]).collect();
    Some(better)
}
