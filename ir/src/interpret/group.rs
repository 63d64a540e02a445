//! Runs the threads of a block in turns, and works out the operations at which they meet.

use super::Machine;
use super::thread::{Slot, Stop, Thread};
use crate::eval::evaluate;
use crate::op::{Effect, Op};
use crate::{Constant, ErrorKind, Result};

pub(super) fn run_block<'a>(machine: &mut Machine<'a>, threads: &mut [Thread<'a>]) -> Result<()> {
    let wave_size = machine.wave_size as usize;
    let mut waiting = vec![None; threads.len()];
    loop {
        for (thread, waiting) in threads.iter_mut().zip(&mut waiting).filter(|(_, waiting)| waiting.is_none()) {
            if let Stop::Waiting(op) = thread.run(machine)? {
                *waiting = Some(op);
            }
        }
        let Some(first) = waiting.iter().position(Option::is_some) else { return Ok(()) };
        let mut met = meet(threads, &mut waiting, Effect::Block);
        for (wave, waiting) in threads.chunks_mut(wave_size).zip(waiting.chunks_mut(wave_size)) {
            met |= meet(wave, waiting, Effect::Wave);
        }
        if !met {
            let message = "only some threads of the block or wave reached this operation".into();
            return Err(ErrorKind::failed(message).at(threads[first].location()));
        }
    }
}

/// If all of the threads wait at one operation with this effect, carries it out and lets them go on.
fn meet(threads: &mut [Thread<'_>], waiting: &mut [Option<Op>], effect: Effect) -> bool {
    let Some(op) = waiting[0].filter(|op| op.effect() == effect) else { return false };
    let path = threads[0].path();
    if waiting.contains(&None) || threads.iter().any(|thread| thread.path() != path) {
        return false;
    }
    if op != Op::Barrier {
        let results = results(op, threads);
        threads.iter_mut().zip(results).for_each(|(thread, result)| thread.finish(&[Slot::Scalar(result)]));
    }
    waiting.fill(None);
    true
}

fn results(op: Op, threads: &[Thread<'_>]) -> Vec<Constant> {
    let values: Vec<_> = threads.iter().map(|thread| thread.operand(0)).collect();
    let scan = |combine: Op| {
        let mut running = values.clone();
        for index in 1..running.len() {
            running[index] = evaluate(combine, &running[index - 1..=index], values[0].ty()).unwrap_or(values[index]);
        }
        running
    };
    let reduce = |combine: Op| vec![scan(combine)[values.len() - 1]; values.len()];
    match op {
        Op::BlockScanAdd => scan(Op::Add),
        Op::BlockSum | Op::WaveSum => reduce(Op::Add),
        Op::BlockMin | Op::WaveMin => reduce(Op::Min),
        Op::BlockMax | Op::WaveMax => reduce(Op::Max),
        Op::WaveAny => reduce(Op::Or),
        Op::WaveAll => reduce(Op::And),
        Op::WaveShuffle => {
            threads.iter().map(|thread| values[thread.operand(1).bits() as usize % values.len()]).collect()
        }
        Op::WaveBallot => {
            vec![values.iter().rev().fold(0, |mask, value| mask << 1 | value.bits()).into(); values.len()]
        }
        _ => unreachable!("`{}` is no block or wave operation with a result", op.spelling()),
    }
}
