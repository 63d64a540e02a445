//! Checks a task: its range, its variants and their arguments.

use wavefit_ir::limits;
use wavefit_ir::plan::{ArgumentSource, KernelArgument, Plan, Range, Shape, Task, Variant};

use super::{Checked, arrays, each, readable, require};
use crate::Entry;

/// Far more iterations than a thread ever takes together, and few enough that those of a block fit 32 bits.
const MOST_WIDTH: u32 = 1 << 16;
/// The kernarg bytes that every driver takes.
const KERNARG_BYTES: u32 = 4096;

pub(super) fn check(plan: &Plan, task: &Task, entries: &[Entry]) -> Checked {
    for usage in &task.arrays {
        let array = arrays::at(plan, usage.parameter)?;
        require!(array.mutable || !usage.written, "it writes `{}`, which is not mutable", array.name);
    }
    require!(!task.is_gated || plan.guesses.is_some(), "it is gated, but the host makes no guess");
    each("report", &task.reports, |report| {
        let values = report.types.len();
        require!(
            values == report.message.holes() && values <= limits::MESSAGE_VALUES,
            "it cannot take {values} values"
        );
        Ok(())
    })?;
    task.range.iter().try_for_each(|own| range(plan, own))?;

    let variants = task.variants.as_deref().unwrap_or_default();
    require!(!variants.is_empty() && variants.len() == entries.len(), "it needs variants, and an entry point for each");
    each("variant", variants.iter().zip(entries), |(own, entry)| {
        variant(task, own)?;
        let mut end = 0;
        each("argument", &entry.arguments, |&KernelArgument { source, offset, size }| {
            require!([1, 2, 4, 8].contains(&size), "it cannot have {size} bytes");
            require!((end..=KERNARG_BYTES - size).contains(&offset), "it cannot be at offset {offset}");
            end = offset + size;
            argument(plan, task, source)
        })
    })
}

fn block(threads: &[u32]) -> Checked {
    let all = threads.iter().fold(1, |all: usize, &threads| all.saturating_mul(threads as usize));
    require!((1..=limits::BLOCK_THREADS).contains(&all), "no block can have {threads:?} threads");
    Ok(())
}

fn range(plan: &Plan, range: &Range) -> Checked {
    require!(range.axes.len() <= limits::RANK, "its range has too many axes");
    let registers = range.axes.iter().flat_map(|axis| [axis.start, axis.end]).chain([range.cap]);
    registers.chain(range.conditions.iter().copied()).try_for_each(|register| readable(plan, register))?;
    require!(range.conditions.len() < u32::BITS as usize, "its range has too many conditions");
    let has_tile = range.tile.len() == range.axes.len() && !range.tile.contains(&0) && range.block.len() == 1;
    require!(range.tile.is_empty() || has_tile, "no block can cover the tile {:?}", range.tile);
    require!([0, 1, range.axes.len()].contains(&range.block.len()), "its block has another rank than its range");
    require!(range.width.is_power_of_two() && range.width <= MOST_WIDTH, "its width cannot be {}", range.width);
    range.tables.iter().try_for_each(|&place| arrays::at(plan, place).map(drop))?;
    block(&range.block)
}

fn variant(task: &Task, variant: &Variant) -> Checked {
    block(&variant.block)?;
    let Some(range) = &task.range else {
        let is_serial = variant.shapes == [Shape::Serial; 3] && variant.threads() == 1 && variant.width == 1;
        require!(is_serial, "it is parallel, but its task is serial");
        return Ok(());
    };
    require!(!variant.shapes.contains(&Shape::Serial), "it is serial, but its task is parallel");
    require!(
        !range.axes.is_empty() || variant.shapes[0] == Shape::Loop,
        "it has no loop for bounds that are not known"
    );
    require!(variant.width.is_power_of_two() && variant.width <= range.width, "its width cannot be {}", variant.width);
    let mut stated = [1; 3];
    range.block.iter().rev().enumerate().for_each(|(axis, &threads)| stated[axis.min(2)] *= threads);
    require!(range.block.is_empty() || variant.block == stated, "its block is not the one that its range states");
    let beyond_range = variant.block.iter().skip(range.axes.len().max(1));
    require!(beyond_range.copied().all(|threads| threads == 1), "its block has more axes than its range");
    Ok(())
}

fn argument(plan: &Plan, task: &Task, source: ArgumentSource) -> Checked {
    let rank = task.range.as_ref().map_or(0, |range| range.axes.len());
    let exists = match source {
        ArgumentSource::Register(register) => return readable(plan, register),
        ArgumentSource::Multiplier(register, ty) | ArgumentSource::Shift(register, ty) => {
            readable(plan, register).is_ok() && ty.is_integer()
        }
        // Of an array that the task does not list, the launcher checks no facts and notes no use.
        ArgumentSource::Address(place) => task.arrays.iter().any(|usage| usage.parameter == place),
        ArgumentSource::Stride(place, axis) => axis < arrays::at(plan, place)?.rank.max(1),
        ArgumentSource::State(offset) => offset < plan.state_bytes,
        ArgumentSource::Reports => !task.reports.is_empty(),
        ArgumentSource::Extent(axis) | ArgumentSource::Blocks(axis) => axis < rank,
        ArgumentSource::Grid(axis) => axis < 3,
    };
    require!(exists, "its task has no {source:?}");
    Ok(())
}
