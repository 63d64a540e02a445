//! Delays a store of a constant to an array that the thread has just read, as when it takes a sum and resets it.
//!
//! ```text
//! let f = force[i]; force[i] = 0.0; v[i] += f;        becomes        let f = force[i]; v[i] += f; force[i] = 0.0;
//! ```
//!
//! Such a store waits for nothing, and so follows the load while that is under way. An H200 then takes several times as long.

use std::ops::Range;

use wavefit_ir::function::{Function, InstId, InstKind, Space, ValueId};
use wavefit_ir::op::{Effect, Op};

use super::{Draft, Job};
use crate::analysis::{Aliasing, Definitions, Linear, escapes};

/// The elements of a plain access: these constants plus `form`.
#[derive(PartialEq)]
struct Elements {
    array: ValueId,
    form: Linear,
    constants: Range<i64>,
}

pub fn delay_resets(Draft { function, aliasing, .. }: &mut Draft, _: &Job<'_>) {
    let definitions = Definitions::of(function);
    for region in Vec::from_iter(function.all_regions()) {
        let (mut insts, mut delayed, mut read) = (Vec::new(), Vec::<(InstId, Elements)>::new(), Vec::new());
        for &inst in &function.regions[region].insts {
            let own = elements(function, &definitions, inst);
            let is_store = function.kind(inst).effect() == Some(Effect::Write);
            delayed.retain(|(_, earlier)| !(is_store && own.as_ref() == Some(earlier)));
            let is_due = |(_, earlier): &mut (_, Elements)| match &own {
                Some(own) if (own.array, &own.form) == (earlier.array, &earlier.form) => {
                    own.constants.start < earlier.constants.end && earlier.constants.start < own.constants.end
                }
                _ => is_in_the_way(function, aliasing, inst, earlier.array),
            };
            insts.extend(delayed.extract_if(.., is_due).map(|(earlier, _)| earlier));
            let is_constant = || function.place(inst).2.iter().all(|&value| function.constant(value).is_some());
            match own {
                Some(own) if is_store && read.contains(&own.array) && is_constant() => delayed.push((inst, own)),
                own => {
                    read.extend(own.map(|own| own.array).filter(|array| !is_store && !read.contains(array)));
                    insts.push(inst);
                }
            }
        }
        function.regions[region].insts = insts;
    }
}

fn elements(function: &Function, definitions: &Definitions, inst: InstId) -> Option<Elements> {
    let count = match function.kind(inst) {
        InstKind::Op(Op::Load | Op::LoadWide) => function.results(inst).len(),
        InstKind::Op(Op::Store) => 1,
        InstKind::Op(Op::StoreWide) => function.place(inst).2.len() - 1,
        _ => return None,
    };
    let &[array, index, ..] = function.operands(inst) else { return None };
    (function.space(array) == Some(Space::Global)).then_some(())?;
    let mut form = Linear::of(function, definitions, index);
    let first = std::mem::take(&mut form.constant);
    Some(Elements { array, form, constants: first..first.checked_add(count as i64)? })
}

/// Whether a store to an array must come before an instruction.
fn is_in_the_way(function: &Function, aliasing: &Aliasing, inst: InstId, array: ValueId) -> bool {
    let conflicts = |nested: InstId| match function.kind(nested).effect() {
        Some(effect) if effect.has_place() => aliasing.may_overlap(function, array, function.operands(nested)[0]),
        // It may wait for another thread, which waits for the store.
        None if matches!(function.kind(nested), InstKind::Loop(_)) => true,
        effect => effect.is_some_and(|effect| !matches!(effect, Effect::Pure | Effect::Id)),
    };
    function.kind(inst).is_terminator() || !escapes(function, inst).is_empty() || function.walk(&[inst]).any(conflicts)
}
