//! A thread's undo log: the elements that it has overwritten, with their old values, as a stack.
//!
//! Barriers are entries too. Rewinding waits at each again, so that threads which wrote one element in turn put it back in
//! turn. Old values keep their types, so that forward mode can follow them.

use wavefit_ir::function::{InstKind, Space, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{Message, Scalar};

use crate::gradient::arrays::{self, store};
use crate::transform::{Cursor, access_plainly};

/// What stands for a barrier where an entry has its array's number.
const BARRIER: i64 = -1;

/// Room for entries, of one thread or of all.
#[derive(Clone)]
pub struct Entries {
    /// For each, the number of its array and then its indices.
    places: ValueId,
    /// Its old value is in the one of these that has its type.
    values: Values,
}

#[derive(Clone)]
pub struct Log {
    entries: Entries,
    /// A private array with the place of the thread's next entry.
    next: ValueId,
    /// The end of the thread's share of the entries, if that was counted.
    end: Option<ValueId>,
}

impl Entries {
    /// `logged` are the arrays that may be written.
    pub fn declare(cursor: &mut Cursor<'_>, logged: &[ValueId], count: ValueId, space: Space) -> Entries {
        let rank = logged.iter().map(|&array| cursor.function.rank(array)).max().unwrap_or(0);
        let columns = cursor.number(Scalar::I64, 1 + rank as i64);
        let places = arrays::declare(cursor, "log".into(), Scalar::I64, &[count, columns], space);
        let is_used = |ty: &Scalar| logged.iter().any(|&array| cursor.ty(array) == *ty);
        let types = Vec::from_iter(Scalar::ALL.iter().copied().filter(is_used));
        let values =
            types.into_iter().map(|ty| arrays::declare(cursor, format!("log_{ty}"), ty, &[count], space)).collect();
        Entries { places, values }
    }

    fn column(&self, cursor: &mut Cursor<'_>, entry: ValueId, column: usize) -> [ValueId; 3] {
        [self.places, entry, cursor.number(Scalar::I64, column as i64)]
    }

    fn value(&self, cursor: &Cursor<'_>, entry: ValueId, array: ValueId) -> [ValueId; 2] {
        let own = self.values.iter().find(|&&own| cursor.ty(own) == cursor.ty(array));
        [*own.expect("the log was declared for this array"), entry]
    }
}

impl Log {
    /// An empty one, whose entries start at `first`.
    pub fn new(cursor: &mut Cursor<'_>, entries: Entries, first: ValueId, end: Option<ValueId>) -> Log {
        let next = cursor.local("log_length", Space::Private, Scalar::I64, 1);
        cursor.store(next, 0, first);
        Log { entries, next, end }
    }

    pub fn length(&self, cursor: &mut Cursor<'_>) -> ValueId {
        cursor.load(self.next, 0)
    }

    fn push(&self, cursor: &mut Cursor<'_>, number: i64, indices: &[ValueId]) -> ValueId {
        let entry = self.length(cursor);
        if let Some(end) = self.end {
            let fits = cursor.lt(entry, end);
            assert(cursor, fits, "the gradient cannot repeat this code: rounding or a data race changed its path");
        }
        let (next, number) = (cursor.add(entry, 1), cursor.number(Scalar::I64, number));
        cursor.store(self.next, 0, next);
        for (column, &value) in [number].iter().chain(indices).enumerate() {
            let (place, value) = (self.entries.column(cursor, entry, column), cursor.cast(value, Scalar::I64));
            store(cursor, &place, value);
        }
        entry
    }

    pub fn note_barrier(&self, cursor: &mut Cursor<'_>) {
        self.push(cursor, BARRIER, &[]);
    }

    /// Makes a write, and notes what it overwrites. `array` is the original's.
    pub fn write(&self, cursor: &mut Cursor<'_>, array: ValueId, op: Op, operands: &[ValueId]) {
        let entry = self.push(cursor, array.as_u32().into(), &operands[1..=cursor.function.rank(array)]);
        let old = access_plainly(cursor, op, operands);
        store(cursor, &self.entries.value(cursor, entry, array), old);
    }

    /// Undoes the entries from a mark on. Each is of one of `logged`, which are the original's arrays with their copies.
    pub fn rewind(&self, cursor: &mut Cursor<'_>, mark: ValueId, logged: &[(ValueId, ValueId)], has_barrier: bool) {
        if !has_barrier {
            self.rewind_phase(cursor, mark, logged, false);
            return;
        }
        // Threads have different numbers of entries between barriers, so the barrier stands in a loop of its own.
        let mut inside = cursor.nested(&[]);
        let (body, is_done) = (inside.region, self.rewind_phase(&mut inside, mark, logged, true));
        inside.leave_if(is_done, InstKind::Break(body), &[]);
        inside.effect(Op::Barrier, &[]);
        inside.push(InstKind::Continue(body), &[], &[]);
        cursor.push(InstKind::Loop(body), &[], &[]);
    }

    /// Stops at a barrier too, and gives whether it has reached the mark.
    fn rewind_phase(
        &self,
        cursor: &mut Cursor<'_>,
        mark: ValueId,
        logged: &[(ValueId, ValueId)],
        has_barrier: bool,
    ) -> ValueId {
        let [yes, no] = [true, false].map(|truth| cursor.function.intern(truth));
        let inside = &mut cursor.nested(&[]);
        let (body, length) = (inside.region, self.length(inside));
        let is_done = inside.binary(Op::Le, length, mark);
        inside.leave_if(is_done, InstKind::Break(body), &[yes]);
        let entry = inside.sub(length, 1);
        inside.store(self.next, 0, entry);
        let read = |cursor: &mut Cursor<'_>, column| {
            let place = self.entries.column(cursor, entry, column);
            cursor.op(Op::Load, &place)
        };
        let number = read(inside, 0);
        if has_barrier {
            let is_barrier = inside.eq(number, BARRIER);
            inside.leave_if(is_barrier, InstKind::Break(body), &[no]);
        }
        for &(original, array) in logged {
            let is_own = inside.eq(number, original.as_u32());
            inside.when(is_own, |arm| {
                let indices = Values::from_iter((1..=arm.function.rank(array)).map(|column| read(arm, column)));
                let old = arm.op(Op::Load, &self.entries.value(arm, entry, array));
                store(arm, &[&[array], &indices[..]].concat(), old);
            });
        }
        inside.push(InstKind::Continue(body), &[], &[]);
        let result = cursor.function.new_scalar(Scalar::Bool);
        cursor.push(InstKind::Loop(body), &[], &[result]);
        result
    }
}

/// Fails the launch unless a condition holds.
pub fn assert(cursor: &mut Cursor<'_>, holds: ValueId, text: &str) {
    let message = cursor.function.messages.push(Message::parse(text).expect("it has no braces"));
    cursor.push(InstKind::Assert(message), &[holds], &[]);
}
