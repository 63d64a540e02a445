//! Expands the language's wave and block operations into wave scans, shared memory and barriers.
//!
//! A block combines its waves' totals through shared memory. Every thread adds them in the same order, so all get
//! the same bits. Operations use two sets of totals in turn, so one barrier is enough for each: a set is written again
//! only after the next operation's barrier, which no thread reaches while it still reads.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::block::Block;
use super::{Draft, Job};
use crate::transform::{Cursor, rewrite};

/// A value scanned within each wave, and for each wave the total up to its end.
#[derive(Clone)]
struct Scan {
    scanned: ValueId,
    totals: Vec<ValueId>,
}

struct Expander {
    block: Block,
    /// The two sets for each type, in shared memory.
    sets: Vec<(Scalar, ValueId)>,
    /// The thread's note of where the next operation's set starts.
    turn: ValueId,
    /// A sum and a scan of one value share their work.
    scans: HashMap<(RegionId, Op, ValueId), Scan>,
}

pub fn expand_collectives(Draft { function, .. }: &mut Draft, job: &Job<'_>) {
    let is_expanded =
        |op: Op| op.effect().is_cooperative() && !op.is_internal() && !matches!(op, Op::Barrier | Op::WaveBallot);
    let found: Vec<_> = function
        .all_insts()
        .filter(|&inst| matches!(function.kind(inst), InstKind::Op(op) if is_expanded(op)))
        .collect();
    if found.is_empty() {
        return;
    }
    let of_blocks = found.iter().filter(|&&inst| function.kind(inst).effect() == Some(Effect::Block));
    let mut types: Vec<_> = of_blocks.map(|&inst| function.ty(function.operands(inst)[0])).collect();
    types.sort_by_key(|&ty| ty as u32);
    types.dedup();
    let mut expander = Cursor::insert(function, 0, |cursor| {
        let block = Block::new(cursor, job);
        let types = types.into_iter().filter(|_| block.waves() > 1);
        let sets =
            types.map(|ty| (ty, cursor.local("wave_totals", Space::Shared, ty, 2 * set_length(block)))).collect();
        Expander { block, sets, turn: cursor.local("turn", Space::Private, Scalar::U32, 1), scans: HashMap::new() }
    });
    rewrite(function, |cursor, inst| match cursor.function.kind(inst) {
        InstKind::Op(op) if is_expanded(op) => {
            let operands = Values::from(cursor.function.operands(inst));
            Some(Values::from_slice(&[expander.expand(cursor, op, &operands)]))
        }
        _ => None,
    });
}

/// A power of two, so that one bit tells the sets apart.
fn set_length(block: Block) -> u32 {
    block.waves().next_power_of_two()
}

impl Expander {
    fn expand(&mut self, cursor: &mut Cursor<'_>, op: Op, operands: &[ValueId]) -> ValueId {
        let (block, value) = (self.block, operands[0]);
        let Some(combiner) = op.facts().combiner else { return block.shuffle(cursor, value, operands[1]) };
        match op {
            Op::WaveAny => {
                let holding = cursor.op(Op::WaveBallot, &[value]);
                cursor.ne(holding, 0)
            }
            Op::WaveAll => {
                let fails = cursor.op(Op::Not, &[value]);
                let failing = cursor.op(Op::WaveBallot, &[fails]);
                cursor.eq(failing, 0)
            }
            Op::BlockScanAdd if block.waves() == 1 => block.scan(cursor, combiner, value),
            Op::BlockScanAdd => self.scan_block(cursor, combiner, value),
            _ if block.waves() == 1 || op.effect() == Effect::Wave => block.reduce_wave(cursor, combiner, value),
            _ => self.scan_waves(cursor, combiner, value).totals[block.waves() as usize - 1],
        }
    }

    fn scan_waves(&mut self, cursor: &mut Cursor<'_>, combiner: Op, value: ValueId) -> Scan {
        let (block, key) = (self.block, (cursor.region, combiner, value));
        if let Some(scan) = self.scans.get(&key) {
            return scan.clone();
        }
        let &(_, sets) = self.sets.iter().find(|(ty, _)| *ty == cursor.ty(value)).expect("each type has its sets");
        let (scanned, turn) = (block.scan(cursor, combiner, value), cursor.load(self.turn, 0));
        // The mask changes nothing, but shows how the set is aligned.
        let start = cursor.and(turn, set_length(block));
        let other = cursor.binary(Op::Xor, start, set_length(block));
        cursor.store(self.turn, 0, other);
        let ends_wave = block.ends_wave(cursor);
        cursor.when(ends_wave, |cursor| {
            let wave = block.wave(cursor);
            let place = cursor.add_exact(start, wave);
            cursor.store(sets, place, scanned);
        });
        cursor.effect(Op::Barrier, &[]);
        let mut totals = block.load_totals(cursor, sets, start, combiner);
        for wave in 1..totals.len() {
            totals[wave] = cursor.op(combiner, &totals[wave - 1..=wave]);
        }
        self.scans.entry(key).or_insert(Scan { scanned, totals }).clone()
    }

    fn scan_block(&mut self, cursor: &mut Cursor<'_>, combiner: Op, value: ValueId) -> ValueId {
        let (Scan { scanned, mut totals }, wave) = (self.scan_waves(cursor, combiner, value), self.block.wave(cursor));
        totals.pop();
        totals.insert(0, cursor.identity(combiner, cursor.ty(value)));
        // Chosen by the bits of the wave's number, which takes fewer conditions than a comparison for each wave.
        let mut bit = 1u32;
        while totals.len() > 1 {
            let own_bit = cursor.and(wave, bit);
            let is_even = cursor.eq(own_bit, 0);
            let either = |pair: &[ValueId]| pair.get(1).map_or(pair[0], |&odd| cursor.select(is_even, pair[0], odd));
            (totals, bit) = (totals.chunks(2).map(either).collect(), 2 * bit);
        }
        cursor.op(combiner, &[totals[0], scanned])
    }
}
