//! Decides how many copies of a counted loop's body to make, for a back end whose LLVM makes too few.
//!
//! A short constant loop is written out, so that the private arrays that it indexes become registers. A loop with a
//! barrier is unrolled, and the first loads and wave scans of all its copies start together. LLVM never does that,
//! since it does not know that the whole block takes the same path.

use wavefit_ir::function::{Function, InstKind, RegionId, ValueId};
use wavefit_ir::op::Effect;

/// The operations that a loop may have once it is unrolled.
const MOST_OPERATIONS: u64 = 800;
const MOST_TRIPS: u64 = 32;
const MOST_COPIES: u64 = 4;
/// What a block operation or a math function counts for.
const LONG_OPERATION: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unrolling {
    /// Every iteration is a copy.
    Whole(u64),
    /// A loop of this many copies, and then a plain one for the rest.
    By(u64),
}

impl Unrolling {
    pub fn of(function: &Function, bounds: [ValueId; 2], body: RegionId) -> Option<Unrolling> {
        let size = operations(function, body);
        let waits = || {
            function.walk(&function.regions[body].insts).any(|inst| function.kind(inst).effect() == Some(Effect::Block))
        };
        whole(function, bounds, size).map(Unrolling::Whole).or_else(|| {
            let copies = MOST_COPIES.min(MOST_OPERATIONS / size);
            (copies > 1 && waits()).then_some(Unrolling::By(copies))
        })
    }
}

/// How many of a body's first instructions can be done for later iterations ahead of time: they only compute from the
/// index and read arrays that never change, and nothing can end the loop before its count.
pub fn early_instructions(function: &Function, body: RegionId, never_changes: impl Fn(ValueId) -> bool) -> usize {
    let region = &function.regions[body];
    let may_end = |inst| match function.kind(inst) {
        InstKind::Continue(own) => own != body,
        kind => matches!(kind, InstKind::Break(_) | InstKind::Return | InstKind::Assert(_)),
    };
    let is_early = |inst| {
        let (kind, operands) = (function.kind(inst), function.operands(inst));
        let is_harmless = match kind.effect() {
            Some(Effect::Read) => never_changes(operands[0]),
            effect => effect == Some(Effect::Pure) || matches!(kind, InstKind::If(..) | InstKind::Yield),
        };
        is_harmless && !operands.iter().any(|operand| region.params[1..].contains(operand))
    };
    if function.walk(&region.insts).any(may_end) {
        return 0;
    }
    region.insts.iter().take_while(|&&inst| function.walk(&[inst]).all(is_early)).count()
}

fn whole(function: &Function, bounds: [ValueId; 2], size: u64) -> Option<u64> {
    let [start, end] = bounds.map(|bound| function.constant(bound).map(|bound| bound.integer()));
    let trips = u64::try_from(end? - start?).ok()?;
    (trips <= MOST_TRIPS && trips * size <= MOST_OPERATIONS).then_some(trips)
}

/// At least one. It is too many to copy wherever a copy would be another array or another unrolled loop.
fn operations(function: &Function, region: RegionId) -> u64 {
    let mut count = 0;
    for &inst in &function.regions[region].insts {
        let (kind, operands) = (function.kind(inst), function.operands(inst));
        let nested = || kind.regions().map(|region| operations(function, region)).sum::<u64>();
        count += match kind {
            InstKind::Local => MOST_OPERATIONS,
            InstKind::For(_) => {
                let size = nested();
                whole(function, [operands[0], operands[1]], size).map_or(MOST_OPERATIONS, |trips| trips * size)
            }
            InstKind::Op(op) if op.is_library_function() || op.effect() == Effect::Block => LONG_OPERATION,
            _ => 1 + nested(),
        };
        if count > MOST_OPERATIONS {
            break;
        }
    }
    count.max(1)
}
