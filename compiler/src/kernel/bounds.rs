//! Checked mode: an `assert` before each access, that every index is within its axis.
//!
//! ```text
//! let v = x[i];     becomes     assert((i as u64) < (n as u64), "index [{}] is out of bounds ...", i, n); let v = x[i];
//! ```

use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::{Message, Scalar};

use crate::transform::Cursor;

pub fn check_bounds(function: &mut Function) {
    let regions: Vec<_> = function.regions.keys().collect();
    for region in regions {
        for inst in std::mem::take(&mut function.regions[region].insts) {
            if function.kind(inst).effect().is_some_and(Effect::has_place) {
                check_access(function, region, inst);
            }
            function.regions[region].insts.push(inst);
        }
    }
}

pub(super) fn check_access(function: &mut Function, region: RegionId, access: InstId) {
    let at = function.location(access).cloned();
    let (array, indices, _) = function.place(access);
    let (indices, dims) = (Values::from(indices), Values::from(function.dims(array)));
    check_indices(&mut Cursor { function, region, at }, array, &indices, &dims);
}

pub(super) fn check_indices(cursor: &mut Cursor<'_>, array: ValueId, indices: &[ValueId], dims: &[ValueId]) {
    let (function, region, at) = (&mut *cursor.function, cursor.region, &cursor.at);
    let mut within = None;
    for (&index, &dim) in indices.iter().zip(dims) {
        // A negative index becomes a huge one, so one comparison covers both ends.
        let unsigned = [index, dim].map(|value| function.compute(region, Op::Cast, &[value], Scalar::U64, at.as_ref()));
        let below = function.compute(region, Op::Lt, &unsigned, Scalar::Bool, at.as_ref());
        within =
            Some(within.map_or(below, |earlier| {
                function.compute(region, Op::And, &[earlier, below], Scalar::Bool, at.as_ref())
            }));
    }
    if let Some(within) = within.filter(|&within| function.constant(within) != Some(true.into())) {
        let message = Message::out_of_bounds(function.array(array).map_or("", |array| &array.name), dims.len());
        let message = function.messages.push(message);
        function.append(region, InstKind::Assert(message), &[&[within], indices, dims].concat(), &[], at.as_ref());
    }
}
