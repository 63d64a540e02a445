//! Runs one block: takes turns among its waves, and lets them pass barriers together.

use smallvec::SmallVec;
use wavefit_runtime::driver::{DeviceError, FaultKind};

use crate::fault::{Cause, Fault};
use crate::isa::{Flow, Machine};
use crate::launch::initial_state::InitialState;
use crate::launch::program::Code;
use crate::state::Wave;

/// A wave gives way after this many instructions, so that one which waits for another does not starve it.
const TURN: u64 = 1 << 14;
/// The longest turn when waves are interleaved at random.
const SHUFFLED_TURN: u64 = 24;

pub struct BlockRunner<'a> {
    pub symbol: &'a str,
    pub initial: InitialState,
    pub waves: Vec<Wave>,
    pub code: Code<'a>,
    pub machine: Machine<'a>,
    pub shuffle: Option<fastrand::Rng>,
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
            positions.iter_mut().for_each(|position| position.flow = Flow::Continue);
        }
    }

    fn take_turn(&mut self, index: usize, turn: u64, budget: &mut u64) -> Result<Position, Stop> {
        let wave = &mut self.waves[index];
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
            let decoded = self.code.fetch(address, wave.vgpr_msb).map_err(stop)?;
            wave.pc = address + u64::from(decoded.size);
            position = Position { flow: decoded.instruction.execute(wave, &mut self.machine).map_err(stop)?, address };
            executed += 1;
        }
        *budget -= executed;
        Ok(position)
    }

    #[cold]
    fn divergent_barrier(&self, positions: &[Position], waiting: usize, absent: usize) -> Stop {
        let place = self.code.describe(positions[absent].address).unwrap_or_default();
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
    fn report(&self, [x, y, z]: [u32; 3], Stop { wave, address, fault }: Stop) -> DeviceError {
        match *fault.0 {
            Cause::Host(error) => error,
            Cause::Kernel { kind, lane, problem } => {
                let lane = lane.map(|lane| format!(", lane {lane}")).unwrap_or_default();
                let instruction = self.code.describe(address).map(|text| format!(", in {text}")).unwrap_or_default();
                let detail = format!("{problem} (block ({x}, {y}, {z}), wave {wave}{lane}{instruction})");
                DeviceError::Fault { symbol: self.symbol.into(), kind, detail }
            }
        }
    }
}
