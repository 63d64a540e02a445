//! Turns `print` and `assert` into records in the buffer that [`wavefit_ir::plan::reports`] lays out. The host formats them.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, MessageId, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::plan::ArgumentSource;
use wavefit_ir::plan::reports::{CAPACITY, DROPPED, FAILURE, PRINTS, REQUESTED};

use super::{Draft, Job};
use crate::transform::{Cursor, rewrite};

/// The buffer's words.
#[derive(Clone, Copy)]
struct Buffer(ValueId);

pub fn write_reports(Draft { function, inputs, aliasing, .. }: &mut Draft, _: &Job<'_>) {
    let buffer = Buffer(inputs.memory(function, "reports", ArgumentSource::Reports, Scalar::U64));
    aliasing.distinct.insert(buffer.0);
    rewrite(function, |cursor, inst| {
        let operands = Values::from(cursor.function.operands(inst));
        match cursor.function.kind(inst) {
            InstKind::Print(message) => buffer.print(cursor, message, &operands),
            InstKind::Assert(message) => buffer.assert(cursor, message, operands[0], &operands[1..]),
            _ => return None,
        }
        Some(Values::new())
    });
}

fn word(cursor: &mut Cursor<'_>, number: u64) -> ValueId {
    cursor.number(Scalar::U64, number)
}

fn tag(cursor: &mut Cursor<'_>, message: MessageId) -> ValueId {
    word(cursor, u64::from(message.as_u32()) + 1)
}

impl Buffer {
    fn count(self, cursor: &mut Cursor<'_>, counter: u64, amount: u64) -> ValueId {
        let [counter, amount] = [counter, amount].map(|number| word(cursor, number));
        cursor.op(Op::AtomicAdd, &[self.0, counter, amount])
    }

    /// Atomic, since a back end may not know that a failed assert ends the wave, and could put a plain store off.
    fn write(self, cursor: &mut Cursor<'_>, record: ValueId, place: u64, value: ValueId) {
        let (index, bits) = (cursor.add(record, place), cursor.bits(value));
        let bits = cursor.cast(bits, Scalar::U64);
        cursor.effect(Op::AtomicStore, &[self.0, index, bits]);
    }

    fn write_values(self, cursor: &mut Cursor<'_>, record: ValueId, values: &[ValueId]) {
        (1..).zip(values).for_each(|(place, &value)| self.write(cursor, record, place, value));
    }

    fn print(self, cursor: &mut Cursor<'_>, message: MessageId, values: &[ValueId]) {
        let length = 1 + values.len() as u64;
        let (capacity, start) = (cursor.load(self.0, CAPACITY), self.count(cursor, REQUESTED, length));
        let (record, end) = (cursor.add(start, PRINTS), cursor.add(start, length));
        let (fits, begins, tag) =
            (cursor.binary(Op::Le, end, capacity), cursor.lt(start, capacity), tag(cursor, message));
        // The first record that does not fit leaves a zero tag, which ends the list.
        let tag = cursor.select(fits, tag, 0);
        cursor.when(begins, |cursor| self.write(cursor, record, 0, tag));
        cursor.branch(fits, |cursor, fits| {
            match fits {
                true => self.write_values(cursor, record, values),
                false => _ = self.count(cursor, DROPPED, 1),
            }
            Values::new()
        });
    }

    fn assert(self, cursor: &mut Cursor<'_>, message: MessageId, condition: ValueId, values: &[ValueId]) {
        let fails = cursor.op(Op::Not, &[condition]);
        cursor.when(fails, |cursor| {
            let [record, none, tag] = [word(cursor, FAILURE), word(cursor, 0), tag(cursor, message)];
            let earlier = cursor.op(Op::AtomicCas, &[self.0, record, none, tag]);
            let is_first = cursor.eq(earlier, none);
            cursor.when(is_first, |cursor| self.write_values(cursor, record, values));
            cursor.effect(Op::Stop, &[]);
        });
    }
}
