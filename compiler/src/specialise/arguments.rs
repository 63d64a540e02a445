//! Settles a variant's arguments: those that its code uses, each as narrow as it can be. Each travels in the kernarg
//! segment by itself, with no structure to chase, and the widest come first so that there is no padding.

use std::cmp::Reverse;
use std::sync::Arc;

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstKind, ValueId};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{ArgumentSource, Facts, KernelArgument};
use wavefit_ir::sweep;

use super::{Draft, Job};
use crate::analysis::{Intervals, has_effect, written_arrays};
use crate::schedule::Schedule;
use crate::thread::{Argument, Thread};
use crate::transform::Cursor;

pub fn narrow_arguments(Draft { function, inputs, given, .. }: &mut Draft, _: &Job<'_>) {
    let intervals = Intervals::of(function, given);
    Cursor::insert(function, 0, |cursor| {
        for place in 0..cursor.function.params.len() {
            let wide = cursor.function.params[place].value;
            let narrow =
                intervals.narrow_type(cursor.function, [wide]).filter(|_| cursor.function.array(wide).is_none());
            let Some(ty) = narrow else { continue };
            let low = cursor.function.new_scalar(ty);
            cursor.function.params[place].value = low;
            cursor.push(InstKind::Op(Op::Cast), &[low], &[wide]);
            inputs.sources.insert(low, inputs.sources[&wide]);
            given.push((low, intervals.get(cursor.function, wide)));
        }
    });
}

pub fn drop_unused(Draft { function, .. }: &mut Draft, _: &Job<'_>) {
    sweep::drop_dead_code(function);
    let used: HashSet<_> = function.all_insts().flat_map(|inst| function.operands(inst)).copied().collect();
    let mut params = std::mem::take(&mut function.params);
    params.retain(|param| used.contains(&param.value));
    params.sort_by_key(|param| Reverse(bytes(function, param.value)));
    let written = written_arrays(function);
    for param in &params {
        function.array_mut(param.value).into_iter().for_each(|array| array.mutable = written.contains(&param.value));
    }
    function.params = params;
}

fn bytes(function: &Function, param: ValueId) -> u32 {
    if function.array(param).is_some() { 8 } else { function.ty(param).bytes() as u32 }
}

pub fn lay_out(Draft { function, inputs, aliasing, pinned_loads, .. }: Draft, job: &Job<'_>) -> Thread {
    let task = &job.task.function;
    // Across a barrier or a fence of the task's own, other threads change what it writes.
    let orders_memory = has_effect(task, &task.regions[task.body].insts, Effect::orders_memory);
    let is_shared = |source: ArgumentSource| {
        let usage = job.planned.arrays.iter().find(|usage| source == ArgumentSource::Address(usage.parameter));
        usage.is_some_and(|usage| usage.atomic || (usage.written && orders_memory))
    };
    let (mut arguments, mut offset) = (Vec::new(), 0);
    for value in function.params.iter().map(|param| param.value) {
        let (source, size) = (inputs.sources[&value], bytes(&function, value));
        let is_restricted = aliasing.distinct.contains(&value) && !pinned_loads.contains(&value) && !is_shared(source);
        arguments.push(Argument { passed: KernelArgument { source, offset, size }, is_restricted });
        offset += size;
    }
    let variant = job.variant;
    let calls = function.all_insts().any(|inst| matches!(function.kind(inst), InstKind::Op(op) if op.is_external()));
    Thread {
        externals: calls.then(|| Arc::clone(job.externals)),
        function,
        arguments,
        block: variant.block,
        may_be_short: variant.short,
        is_coarse: variant.has(Facts::COARSE),
        has_no_aliases: variant.has(Facts::NO_ALIAS),
        copies_async: job.traits.copies_async && job.task.schedule.as_ref().is_some_and(Schedule::has_matrices),
        least_waves: job.options.waves.or(job.task.schedule.as_ref().and_then(|own| own.least_waves(job.traits))),
    }
}
