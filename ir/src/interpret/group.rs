//! Runs the threads of a block in turns, and works out the operations at which they meet.

use super::bounds::{Bound, Bounded};
use super::thread::{Slot, Stop, Thread};
use super::{Machine, fragments, products};
use crate::function::InstKind;
use crate::op::{Effect, Level, Op};
use crate::{ErrorKind, Result};

/// Says whether the block ran to its end, which it does unless thread IR stops it.
pub(super) fn run_block<'a>(machine: &mut Machine<'a>, threads: &mut [Thread<'a>]) -> Result<bool> {
    let wave_size = machine.wave_size as usize;
    let mut waiting = vec![None; threads.len()];
    loop {
        for (thread, waiting) in threads.iter_mut().zip(&mut waiting).filter(|(_, waiting)| waiting.is_none()) {
            match thread.run(machine)? {
                Stop::Waiting(kind) => *waiting = Some(kind),
                Stop::Failed => return Ok(false),
                Stop::Returned(_) | Stop::Ended => {}
                Stop::Parallel(..) | Stop::Mapped(_) => {
                    return Err(ErrorKind::Malformed { problem: "a thread has a range" }.at(None));
                }
            }
        }
        let Some(first) = waiting.iter().position(Option::is_some) else { return Ok(true) };
        let mut met = meet(machine, threads, &mut waiting, |effect| effect == Effect::Block)?;
        for (wave, waiting) in threads.chunks_mut(wave_size).zip(waiting.chunks_mut(wave_size)) {
            met |= meet(machine, wave, waiting, Effect::is_of_wave)? | vote(wave, waiting);
        }
        if !met {
            let message = "only some threads of the block or wave reached this operation".into();
            return Err(ErrorKind::failed(message).at(threads[first].location()));
        }
    }
}

/// Carries out each vote of a wave whose lanes have all arrived, and says whether there was any.
fn vote(wave: &mut [Thread<'_>], waiting: &mut [Option<InstKind>]) -> bool {
    let mut has_voted = false;
    for first in 0..wave.len() {
        let Some(InstKind::Op(op)) = waiting[first].filter(|kind| kind.effect() == Some(Effect::Vote)) else {
            continue;
        };
        let operand = |lane: usize, place: usize| wave[lane].operand(place).0;
        let named = |lane: usize| (op != Op::ActiveLanes).then(|| operand(lane, 0).bits());
        let path = wave[first].path();
        let is_here =
            |&lane: &usize| waiting[lane].is_some() && wave[lane].path() == path && named(lane) == named(first);
        let lanes: Vec<_> = (first..wave.len()).filter(is_here).collect();
        let bits =
            |holds: &dyn Fn(usize) -> bool| lanes.iter().map(|&lane| u64::from(holds(lane)) << lane).sum::<u64>();
        if named(first).is_some_and(|named| named != bits(&|_| true)) {
            continue;
        }
        let result = match op {
            Op::FirstLane => operand(first, 1),
            _ => bits(&|lane| op == Op::ActiveLanes || operand(lane, 1) == true.into()).into(),
        };
        for lane in lanes {
            wave[lane].finish(&[Slot::exact(result)]);
            waiting[lane] = None;
        }
        has_voted = true;
    }
    has_voted
}

/// If all of the threads wait at one instruction with such an effect, carries it out and lets them go on.
fn meet<'a>(
    machine: &mut Machine<'a>,
    threads: &mut [Thread<'a>],
    waiting: &mut [Option<InstKind>],
    is_theirs: fn(Effect) -> bool,
) -> Result<bool> {
    let Some(kind) = waiting[0].filter(|kind| kind.effect().is_some_and(is_theirs)) else { return Ok(false) };
    let path = threads[0].path();
    if waiting.contains(&None) || threads.iter().any(|thread| thread.path() != path) {
        return Ok(false);
    }
    match kind {
        InstKind::Op(Op::Barrier | Op::WaveBarrier) => {}
        InstKind::Op(Op::MatrixMultiply) => products::multiply(machine, threads),
        InstKind::Op(Op::LoadMatrices) => {
            products::load_matrices(machine, threads).map_err(|kind| kind.at(threads[0].location()))?
        }
        InstKind::Op(op) if !op.is_on_fragments() => {
            let results = results(machine, op, threads);
            for (thread, (value, bound)) in threads.iter_mut().zip(results) {
                let bound = if op.effect() == Effect::Wave { machine.by_wave_size(bound) } else { bound };
                thread.finish(&[Slot::Scalar((value, bound))]);
            }
        }
        _ => fragments::operate(machine, threads)?,
    }
    waiting.fill(None);
    Ok(true)
}

/// One step of a reduction whose order is free.
pub(super) fn combine(machine: &Machine<'_>, combiner: Op, pair: [Bounded; 2]) -> Bounded {
    let (value, bound) = machine.evaluate(combiner, &pair, pair[0].0.ty()).unwrap_or(pair[1]);
    let doubts = machine.doubts.as_ref().filter(|_| combiner == Op::Add);
    (value, doubts.map_or(bound, |doubts| doubts.liberties.sum(pair, value)))
}

fn results(machine: &Machine<'_>, op: Op, threads: &[Thread<'_>]) -> Vec<Bounded> {
    let values: Vec<_> = threads.iter().map(|thread| thread.operand(0)).collect();
    let scan = |combiner: Op| {
        let mut running = values.clone();
        for index in 1..running.len() {
            running[index] = combine(machine, combiner, [running[index - 1], values[index]]);
        }
        running
    };
    if let Some(combiner) = op.facts().combiner {
        let scanned = scan(combiner);
        let is_scan = op.facts().uniformity == Some(Level::Lane);
        return if is_scan { scanned } else { vec![scanned[values.len() - 1]; values.len()] };
    }
    match op {
        Op::WaveShiftUp => {
            let distance = threads[0].operand(1).0.bits() as usize;
            (0..values.len()).map(|lane| values[lane.checked_sub(distance).unwrap_or(lane)]).collect()
        }
        Op::WaveShuffle | Op::WaveBroadcast | Op::WavePermute => {
            let from = |(lane, doubt): Bounded| {
                let (value, bound) = values[lane.bits() as usize % machine.wave_size as usize % values.len()];
                (value, if doubt.is_exact() { bound } else { Bound::UNKNOWN })
            };
            threads.iter().map(|thread| from(thread.operand(1))).collect()
        }
        Op::WaveBallot => {
            let mask = values.iter().rev().fold(0, |mask, (value, _)| mask << 1 | value.bits());
            vec![(mask.into(), Bound::unless(values.iter().all(|(_, bound)| bound.is_exact()))); values.len()]
        }
        _ => unreachable!("`{}` is no block or wave operation with a result", op.spelling()),
    }
}
