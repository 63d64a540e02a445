//! A stack of a fixed number of checkpoints, from which any iteration of a loop can be reached again.
//!
//! They are placed as in Griewank's binomial checkpointing. With `s` free slots, `C(s + t, s)` iterations can be reversed
//! while none runs more than `t` times, and the next checkpoint goes `t / (s + t)` of the way to the target. So a loop of
//! any length is right, and one that fits the slots runs only once more.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::pairs;
use super::state::{Saved, State};
use crate::gradient::arrays::{self, store};
use crate::transform::Cursor;

/// The slots of a loop around tasks, each of which holds whole arrays.
const SLOTS_BETWEEN_TASKS: u64 = 16;
/// A thread has as many as fit in these bytes, within limits.
const THREAD_BYTES: u64 = 2048;
const THREAD_SLOTS: [u64; 2] = [4, 32];

pub struct Checkpoints {
    slots: ValueId,
    /// The number of the iteration that each slot is the start of.
    trips: ValueId,
    /// An array for each carried value.
    carried: Values,
    pub memory: Saved,
}

/// Runs the iteration of a number on carried values, and gives the next of those.
pub type Advance<'a> = &'a mut dyn FnMut(&mut Cursor<'_>, ValueId, &[ValueId]) -> Values;

impl Checkpoints {
    /// Makes the first, of the start of a loop that has at most `most` iterations, if that is known.
    pub fn new(cursor: &mut Cursor<'_>, state: State, firsts: &[ValueId], most: Option<ValueId>) -> Checkpoints {
        let bytes = state
            .bytes(cursor)
            .saturating_add(8 + firsts.iter().map(|&own| cursor.ty(own).bytes() as u64).sum::<u64>());
        let slots = match state.is_between_tasks() {
            true => SLOTS_BETWEEN_TASKS,
            false => (THREAD_BYTES / bytes).clamp(THREAD_SLOTS[0], THREAD_SLOTS[1]),
        };
        let slots = slots.min(most.and_then(|most| cursor.known(most)).unwrap_or(slots)).max(1);
        let [zero, one, slots] = [0, 1, slots].map(|number| cursor.number(Scalar::I64, number));
        let used =
            most.filter(|_| state.is_between_tasks()).map_or(slots, |most| cursor.op(Op::Clamp, &[most, one, slots]));
        let mut declare = |name: &str, ty| arrays::declare(cursor, name.into(), ty, &[slots], Space::Private);
        let trips = declare("checkpoint_trips", Scalar::I64);
        let types = Vec::from_iter(firsts.iter().map(|&first| cursor.ty(first)));
        let carried = types
            .into_iter()
            .map(|ty| arrays::declare(cursor, "checkpoints".into(), ty, &[slots], Space::Private))
            .collect();
        let checkpoints = Checkpoints { slots, trips, carried, memory: state.allocate(cursor, used, slots) };
        checkpoints.save(cursor, zero, zero, firsts);
        checkpoints
    }

    fn save(&self, cursor: &mut Cursor<'_>, slot: ValueId, trip: ValueId, values: &[ValueId]) {
        store(cursor, &[self.trips, slot], trip);
        pairs(&self.carried, values).for_each(|(array, value)| store(cursor, &[array, slot], value));
        self.memory.save(cursor, slot);
    }

    /// Goes to the start of the iteration `target`, which is the one before the last target. `top` is the last slot in
    /// use. Gives the new one, and then the carried values.
    pub fn seek(&self, cursor: &mut Cursor<'_>, top: ValueId, target: ValueId, advance: Advance<'_>) -> Values {
        let latest = cursor.op(Op::Load, &[self.trips, top]);
        let is_spent = cursor.lt(target, latest);
        let spent = cursor.cast(is_spent, Scalar::I64);
        let top = cursor.sub(top, spent);
        self.memory.restore(cursor, top);
        let mut firsts = Values::from_slice(&[top]);
        firsts.extend([self.trips].iter().chain(&self.carried).map(|&array| cursor.op(Op::Load, &[array, top])));

        let params = cursor.new_values(&firsts);
        let inside = &mut cursor.nested(&params);
        let (body, top, trip, values) = (inside.region, params[0], params[1], &params[2..]);
        let has_arrived = inside.binary(Op::Ge, trip, target);
        inside.leave_if(has_arrived, InstKind::Break(body), &[&[top], values].concat());
        let slot = inside.add(top, 1);
        let (free, distance) = (inside.sub(self.slots, slot), inside.sub(target, trip));
        let step = step(inside, free, distance);
        let next = inside.add(trip, step);
        let values = inside.repeat([trip, next], values, advance);
        let is_short = inside.lt(next, target);
        inside.when(is_short, |arm| self.save(arm, slot, next, &values));
        let top = inside.select(is_short, slot, top);
        inside.push(InstKind::Continue(body), &[&[top, next], &values[..]].concat(), &[]);
        let results = cursor.new_values(&[&[top], &values[..]].concat());
        cursor.push(InstKind::Loop(body), &firsts, &results);
        results
    }
}

/// How far to go before the next checkpoint. With no slot free it is all the way.
fn step(cursor: &mut Cursor<'_>, free: ValueId, distance: ValueId) -> ValueId {
    let (one, has_room) = (cursor.number(Scalar::I64, 1), cursor.binary(Op::Gt, free, 0));
    let fits = cursor.binary(Op::Le, distance, free);
    let divide = |cursor: &mut Cursor<'_>| {
        let params = cursor.new_values(&[one, one]);
        let inside = &mut cursor.nested(&params);
        let (body, runs, reach) = (inside.region, params[0], params[1]);
        let sum = inside.add(free, runs);
        let product = inside.mul(reach, sum);
        let reach = inside.div(product, runs);
        let suffices = inside.lt(distance, reach);
        inside.leave_if(suffices, InstKind::Break(body), &[runs]);
        let more = inside.add(runs, 1);
        inside.push(InstKind::Continue(body), &[more, reach], &[]);
        let runs = cursor.function.new_scalar(Scalar::I64);
        cursor.push(InstKind::Loop(body), &[one, one], &[runs]);
        let (product, sum) = (cursor.mul(distance, runs), cursor.add(free, runs));
        let step = cursor.div(product, sum);
        cursor.op(Op::Max, &[step, one])
    };
    let is_far = cursor.op(Op::Not, &[fits]);
    cursor.choose(is_far, |cursor| cursor.choose(has_room, divide, distance), one)
}
