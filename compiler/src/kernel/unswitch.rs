//! Lets the host take a short parallel loop's branch, where the condition follows from the arguments.
//!
//! ```text
//! parallel for i in 0..n { if on { a } else { b } }    becomes    if on { parallel for i in 0..n { a } } else { parallel for i in 0..n { b } }
//! ```
//!
//! Each copy is a task, which is compiled only if it is launched. In a long body the branch costs too little to matter.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, ValueId, Values};

use super::placement::{host_values, only_computes};
use crate::analysis::{free_values, with_sources};
use crate::transform::{Cloner, rewrite};

const MOST_INSTRUCTIONS: usize = 64;

pub fn unswitch(kernel: &mut Function) {
    let on_host = host_values(kernel);
    rewrite(kernel, |cursor, parallel| {
        let InstKind::Parallel(_) = cursor.function.kind(parallel) else { return None };
        let (condition, computing) = find(cursor.function, parallel, &on_host)?;
        let function = &mut *cursor.function;
        for region in Vec::from_iter(function.walk(&[parallel]).flat_map(|inst| function.kind(inst).regions())) {
            function.regions[region].insts.retain(|inst| !computing.contains(inst));
        }
        function.regions[cursor.region].insts.extend(computing);
        Some(cursor.branch(condition, |cursor, holds| {
            let mut cloner = Cloner::default();
            cloner.bind(&[condition], &[cursor.function.intern(holds)]);
            cloner.inst(cursor, parallel);
            Values::new()
        }))
    });
}

/// The first such condition, and the loop's instructions that compute it.
fn find(kernel: &Function, parallel: InstId, on_host: &HashSet<ValueId>) -> Option<(ValueId, Vec<InstId>)> {
    let insts: Vec<_> = kernel.walk(&[parallel]).skip(1).take(MOST_INSTRUCTIONS + 1).collect();
    if insts.len() > MOST_INSTRUCTIONS {
        return None;
    }
    // Loads before the loop could no longer be merged into it.
    let mut known: HashSet<_> =
        free_values(kernel, &[parallel]).into_iter().filter(|&value| kernel.array(value).is_none()).collect();
    if !known.is_subset(on_host) {
        return None;
    }
    let (mut computing, mut nested) = (Vec::new(), HashSet::new());
    for inst in insts {
        if nested.contains(&inst) || kernel.kind(inst).is_terminator() {
            continue;
        }
        if !only_computes(kernel, inst) {
            if let (InstKind::If(..), &[condition]) = (kernel.kind(inst), kernel.operands(inst))
                && known.contains(&condition)
            {
                let wanted = computing.iter().copied().filter(|&inst| kernel.results(inst).contains(&condition));
                let needed = with_sources(kernel, &computing, wanted);
                computing.retain(|inst| needed.contains(inst));
                return Some((condition, computing));
            }
        } else if free_values(kernel, &[inst]).iter().all(|value| known.contains(value)) {
            known.extend(kernel.results(inst));
            nested.extend(kernel.walk(&[inst]));
            computing.push(inst);
        }
    }
    None
}
