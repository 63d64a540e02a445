//! Runs one block: takes turns among its waves, and lets them pass barriers together.

use smallvec::SmallVec;
use wavefit_runtime::driver::{DeviceError, FaultKind};
use wavefit_runtime::interruption;

use crate::fault::{Cause, Fault};
use crate::isa::{Flow, Machine};
use crate::launch::initial_state::InitialState;
use crate::launch::program::Code;
use crate::pipeline::Pipeline;
use crate::state::Wave;

/// A wave gives way after this many instructions, so that one which waits for another does not starve it.
const TURN: u64 = 1 << 14;
/// The longest turn when waves are interleaved at random.
const SHUFFLED_TURN: u64 = 24;

pub struct BlockRunner<'a> {
    pub symbol: &'a str,
    pub initial: InitialState,
    pub waves: Vec<Wave>,
    /// One for each wave, or none if hazards are not checked.
    pub pipelines: Vec<Pipeline>,
    pub code: Code<'a>,
    pub machine: Machine<'a>,
    pub shuffle: Option<fastrand::Rng>,
    /// Whether the block runs on both compute units of a WGP, whose caches do not keep its stores in order.
    pub spans_two_caches: bool,
    pub instruction_limit: u64,
}

/// Where a wave is: what its last instruction told it to do, and that instruction's address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Position {
    flow: Flow,
    address: u64,
}

struct Stop {
    wave: usize,
    address: u64,
    fault: Fault,
}

impl BlockRunner<'_> {
    pub fn run(&mut self, block: [u32; 3]) -> Result<(), DeviceError> {
        self.machine.lds.forget();
        self.machine.races.iter_mut().for_each(|races| races.start_block(block));
        self.pipelines.iter_mut().for_each(Pipeline::clear);
        let count = self.initial.start_block(&mut self.waves, block);
        self.run_waves(count).map_err(|stop| self.report(block, stop))
    }

    fn run_waves(&mut self, count: usize) -> Result<(), Stop> {
        let mut positions: SmallVec<[_; 32]> =
            smallvec::smallvec![Position { flow: Flow::Continue, address: 0 }; count];
        let mut budget = self.instruction_limit;
        loop {
            let (mut running, mut wave) = (count, 0);
            while running > 0 {
                let mut turn = TURN;
                if let Some(random) = &mut self.shuffle {
                    (wave, turn) = (random.usize(..count), random.u64(1..=SHUFFLED_TURN));
                }
                if positions[wave].flow == Flow::Continue {
                    positions[wave] = self.take_turn(wave, turn, &mut budget)?;
                    running -= usize::from(positions[wave].flow != Flow::Continue);
                }
                wave = (wave + 1) % count;
            }

            let Some(waiting) = positions.iter().position(|position| position.flow == Flow::Barrier) else {
                return Ok(());
            };
            if let Some(absent) = positions.iter().position(|position| *position != positions[waiting]) {
                return Err(self.divergent_barrier(&positions, waiting, absent));
            }
            self.machine.lds.pass_barrier();
            if let Some(races) = &mut self.machine.races {
                let is_storing = |wave: usize| self.pipelines.get(wave).is_some_and(Pipeline::has_outstanding_stores);
                races.pass_barrier(|wave: usize| !(self.spans_two_caches && is_storing(wave)));
            }
            positions.iter_mut().for_each(|position| position.flow = Flow::Continue);
        }
    }

    fn take_turn(&mut self, index: usize, turn: u64, budget: &mut u64) -> Result<Position, Stop> {
        let (wave, mut pipeline) = (&mut self.waves[index], self.pipelines.get_mut(index));
        if interruption::is_requested() {
            return Err(Stop { wave: index, address: wave.pc, fault: DeviceError::Interrupted.into() });
        }
        if *budget == 0 {
            let problem = format!(
                "the block has executed {} instructions and not ended; if it is meant to run for longer, raise \
                 `--instruction-limit`",
                self.instruction_limit
            );
            return Err(Stop { wave: index, address: wave.pc, fault: Fault::new(FaultKind::Runaway, None, problem) });
        }
        let (mut position, turn) = (Position { flow: Flow::Continue, address: wave.pc }, turn.min(*budget));
        let mut executed = 0;
        while executed < turn && position.flow == Flow::Continue {
            let address = wave.pc;
            let stop = |fault| Stop { wave: index, address, fault };
            let (decoded, issue) = self.code.fetch(address, wave.vgpr_msb, self.machine.memory).map_err(stop)?;
            if let Some(pipeline) = &mut pipeline {
                pipeline.check(&issue).map_err(stop)?;
            }
            (self.machine.instruction, wave.pc) = (address, address + u64::from(decoded.size));
            position = Position { flow: decoded.instruction.execute(wave, &mut self.machine).map_err(stop)?, address };
            if let Some(pipeline) = &mut pipeline {
                pipeline.count(&issue, self.machine.reach);
            }
            executed += 1;
        }
        *budget -= executed;
        let absent = self.initial.lanes(index) & !wave.exec();
        if position.flow == Flow::Barrier && absent != 0 {
            let (lane, count) = (Some(absent.trailing_zeros() as usize), absent.count_ones());
            let problem = format!("the wave reaches this barrier without {count} of its threads");
            let fault = Fault::new(FaultKind::DivergentBarrier, lane, problem);
            return Err(Stop { wave: index, address: position.address, fault });
        }
        Ok(position)
    }

    #[cold]
    fn divergent_barrier(&mut self, positions: &[Position], waiting: usize, absent: usize) -> Stop {
        let place = self.code.describe(positions[absent].address, self.machine.memory).unwrap_or_default();
        let problem = match positions[absent].flow {
            Flow::End => format!("wave {absent} never reaches this barrier: it has ended, with {place}"),
            _ => format!("wave {absent} waits at another barrier, {place}"),
        };
        Stop {
            wave: waiting,
            address: positions[waiting].address,
            fault: Fault::new(FaultKind::DivergentBarrier, None, problem),
        }
    }

    #[cold]
    fn report(&mut self, [x, y, z]: [u32; 3], Stop { wave, address, fault }: Stop) -> DeviceError {
        match *fault.0 {
            Cause::Host(error) => error,
            Cause::Kernel { kind, lane, problem, earlier } => {
                let lane = lane.map(|lane| format!(", lane {lane}")).unwrap_or_default();
                let mut describe = |lead: &str, address: Option<u64>| {
                    let text = address.and_then(|address| self.code.describe(address, self.machine.memory));
                    text.map(|text| format!(", {lead} {text}")).unwrap_or_default()
                };
                let (instruction, earlier) = (describe("in", Some(address)), describe("after", earlier));
                let detail = format!("{problem} (block ({x}, {y}, {z}), wave {wave}{lane}{instruction}{earlier})");
                DeviceError::Fault { symbol: self.symbol.into(), kind, detail }
            }
        }
    }
}
