//! Branches, loops, maps, calls and messages.

use wavefit::{ParallelRange, Value};

use super::{BuilderHandle, Id, hand_back, make, step};
use crate::pointers::{List, Text};
use crate::status::{Failure, Status};

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_if(builder: Option<&mut BuilderHandle>, condition: Id) -> Status {
    step(builder, |open, items| Ok(open.begin_if(items.get(condition, "condition")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_else(builder: Option<&mut BuilderHandle>) -> Status {
    step(builder, |open, _| Ok(open.begin_else()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_for(builder: Option<&mut BuilderHandle>, start: Id, end: Id) -> Id {
    make(builder, |open, items| {
        Ok(open.begin_for(items.get::<Value>(start, "start")?, items.get::<Value>(end, "end")?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_loop(builder: Option<&mut BuilderHandle>) -> Id {
    make(builder, |open, _| Ok(open.begin_loop()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_parallel(
    builder: Option<&mut BuilderHandle>,
    starts: List<Id>,
    ends: List<Id>,
    rank: usize,
    block: List<Id>,
    block_count: usize,
    grid: Id,
    indices: List<Id>,
) -> Status {
    hand_back(builder, indices, rank, |own| {
        let (open, items) = own.parts()?;
        let mut axes = items.values(&starts, rank, "starts")?.into_iter().zip(items.values(&ends, rank, "ends")?);
        let (start, end) = axes.next().ok_or_else(|| Failure::call("a parallel loop needs at least one axis"))?;
        let range = axes.fold(ParallelRange::new(start, end), |range, (start, end)| range.by(start, end));
        let range = range.block(items.values(&block, block_count, "block")?);
        let range = if grid == Id::default() { range } else { range.grid(items.get::<Value>(grid, "grid")?) };
        Ok(open.begin_parallel(range)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_end(builder: Option<&mut BuilderHandle>) -> Status {
    step(builder, |open, _| Ok(open.end()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_innermost_loop(builder: Option<&mut BuilderHandle>) -> Id {
    make(builder, |open, _| Ok(open.innermost_loop()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_break(builder: Option<&mut BuilderHandle>, target: Id) -> Status {
    step(builder, |open, items| Ok(open.break_loop(items.get(target, "loop")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_continue(builder: Option<&mut BuilderHandle>, target: Id) -> Status {
    step(builder, |open, items| Ok(open.continue_loop(items.get(target, "loop")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_return(builder: Option<&mut BuilderHandle>, values: List<Id>, count: usize) -> Status {
    step(builder, |open, items| Ok(open.return_values(&items.values(&values, count, "values")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_map(
    builder: Option<&mut BuilderHandle>,
    fragments: List<Id>,
    count: usize,
    arguments: List<Id>,
) -> Status {
    hand_back(builder, arguments, count.saturating_add(2), |own| {
        own.parts().and_then(|(open, items)| Ok(open.begin_map(&items.values(&fragments, count, "fragments")?)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_end_map(builder: Option<&mut BuilderHandle>, element: Id) -> Id {
    make(builder, |open, items| Ok(open.end_map(items.get::<Value>(element, "element")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_call(
    builder: Option<&mut BuilderHandle>,
    function: Id,
    arguments: List<Id>,
    count: usize,
    results: List<Id>,
    result_count: usize,
) -> Status {
    hand_back(builder, results, result_count, |own| {
        let (open, items) = own.parts()?;
        Ok(open.call(items.get(function, "function")?, &items.values(&arguments, count, "arguments")?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_print(
    builder: Option<&mut BuilderHandle>,
    text: Text,
    values: List<Id>,
    count: usize,
) -> Status {
    step(builder, |open, items| Ok(open.print(text.get("text")?, &items.values(&values, count, "values")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_assert(
    builder: Option<&mut BuilderHandle>,
    condition: Id,
    text: Text,
    values: List<Id>,
    count: usize,
) -> Status {
    step(builder, |open, items| {
        let (condition, values) =
            (items.get::<Value>(condition, "condition")?, items.values(&values, count, "values")?);
        Ok(open.assert(condition, text.get("text")?, &values)?)
    })
}
