//! Holds a task to what its target has room for, and names the place in the source that asks for too much.

use wavefit_ir::function::{Function, InstKind, Space};
use wavefit_ir::plan::Task;
use wavefit_ir::{ErrorKind, Result};
use wavefit_targets::Target;

use crate::thread::Thread;
use crate::traits::Traits;

/// The kernarg bytes that every ROCm release is known to take.
const KERNARG_BYTES: usize = 4096;

/// Checks what is known before any variant is compiled.
pub fn check_task(task: &Task, code: &Function, target: Target, traits: Traits) -> Result<()> {
    let at_task = |kind: ErrorKind| kind.at(task.location.as_ref());
    let is_shared = |&value: &_| code.array(value).is_some_and(|array| array.space == Space::Shared);
    let shared = code.values().map(|(value, _)| value).filter(is_shared);
    let (bytes, limit) = (shared.map(|array| code.array_bytes(array)).sum::<u64>(), traits.shared_bytes);
    if bytes > limit.into() {
        let what = format!("the block's shared memory, {bytes} bytes on {target},");
        return Err(at_task(ErrorKind::limit(what, limit as usize)));
    }
    Ok(())
}

pub fn check_arguments(thread: &Thread) -> Result<()> {
    let bytes = thread.arguments.last().map_or(0, |last| last.passed.offset + last.passed.size);
    if bytes as usize > KERNARG_BYTES {
        let what = format!("the size of the task's arguments, {bytes} bytes,");
        return Err(ErrorKind::limit(what, KERNARG_BYTES).at(thread.function.location.as_ref()));
    }
    Ok(())
}

/// It blames the largest array of that space, or else the task.
pub fn too_much_memory(code: &Function, space: Space, bytes: u64, limit: u64) -> wavefit_ir::Error {
    let declares = |&inst: &_| {
        code.kind(inst) == InstKind::Local && code.array(code.results(inst)[0]).is_some_and(|own| own.space == space)
    };
    let largest = code.all_insts().filter(declares).max_by_key(|&inst| code.array_bytes(code.results(inst)[0]));
    let what = match space {
        Space::Shared => format!("the block's shared memory, {bytes} bytes with padding and what its waves exchange,"),
        _ => format!("a thread's private memory, {bytes} bytes,"),
    };
    ErrorKind::limit(what, limit as usize).at(largest.and_then(|inst| code.location(inst)).or(code.location.as_ref()))
}
