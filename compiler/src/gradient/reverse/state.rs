//! Saves and restores the memory that a branch or a loop overwrites when it runs again.
//!
//! Between tasks, and for a thread's own arrays, that is a copy of each whole array. A thread cannot copy an array that
//! others write too, so it notes each element that it overwrites in its [`Log`].

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::Reverser;
use super::log::Log;
use crate::gradient::arrays::{self, TEMPORARY, Workers};
use crate::gradient::slice::Slice;
use crate::transform::Cursor;

/// The memory that some code overwrites.
pub struct State {
    workers: Workers,
    /// Arrays of the derived kernel.
    copied: Values,
    /// Each array of the original with what stands for it.
    logged: Vec<(ValueId, ValueId)>,
    has_barrier: bool,
    log: Option<Log>,
}

/// Room for some copies of a state, which are numbered slots.
pub struct Saved {
    state: State,
    copies: Values,
    /// How long the log was at each.
    marks: Option<ValueId>,
}

impl State {
    pub fn is_empty(&self) -> bool {
        self.copied.is_empty() && self.log.is_none()
    }

    pub fn is_between_tasks(&self) -> bool {
        self.workers == Workers::Task
    }

    /// The bytes of one copy.
    pub fn bytes(&self, cursor: &Cursor<'_>) -> u64 {
        self.copied.iter().fold(0, |bytes, &array| bytes.saturating_add(cursor.function.array_bytes(array)))
    }

    pub fn allocate(self, cursor: &mut Cursor<'_>, slots: ValueId, most_slots: ValueId) -> Saved {
        let space = if self.is_between_tasks() { TEMPORARY } else { Space::Private };
        let declare = |&array: &ValueId| {
            let (name, dims) =
                (arrays::name(cursor.function, array, "saved"), [&[slots], cursor.function.dims(array)].concat());
            arrays::declare(cursor, name, cursor.ty(array), &dims, space)
        };
        let copies = self.copied.iter().map(declare).collect();
        let marks = self
            .log
            .as_ref()
            .map(|_| arrays::declare(cursor, "marks".into(), Scalar::I64, &[most_slots], Space::Private));
        Saved { state: self, copies, marks }
    }
}

impl Saved {
    pub fn save(&self, cursor: &mut Cursor<'_>, slot: ValueId) {
        for (&array, &copy) in self.state.copied.iter().zip(&self.copies) {
            arrays::copy(cursor, self.state.workers, &[array], &[copy, slot]);
        }
        if let Some((log, marks)) = self.state.log.as_ref().zip(self.marks) {
            let length = log.length(cursor);
            arrays::store(cursor, &[marks, slot], length);
        }
    }

    /// Goes back to a slot. Those that were saved after it are lost.
    pub fn restore(&self, cursor: &mut Cursor<'_>, slot: ValueId) {
        for (&array, &copy) in self.state.copied.iter().zip(&self.copies) {
            arrays::copy(cursor, self.state.workers, &[copy, slot], &[array]);
        }
        if let Some((log, marks)) = self.state.log.as_ref().zip(self.marks) {
            let mark = cursor.op(Op::Load, &[marks, slot]);
            log.rewind(cursor, mark, &self.state.logged, self.state.has_barrier);
        }
    }

    /// Goes back to what [`Reverser::save_only`] saved.
    pub fn restore_only(&self, cursor: &mut Cursor<'_>) {
        let first = cursor.number(Scalar::I64, 0);
        self.restore(cursor, first);
    }
}

impl Reverser<'_> {
    /// What the slice of an instruction overwrites.
    pub(super) fn state(&self, inst: InstId, slice: &Slice<'_>) -> State {
        let is_logged =
            |&array: &ValueId| self.task.as_ref().is_some_and(|task| task.logs(self.source, self.tree, array));
        let (logged, copied): (Vec<_>, Vec<_>) = slice.written(inst).into_iter().partition(is_logged);
        let has_barrier = self.task.is_some() && self.tree.has_barrier(inst);
        let log = self.task.as_ref().and_then(|task| task.log.clone()).filter(|_| has_barrier || !logged.is_empty());
        State {
            workers: if self.task.is_some() { Workers::Thread } else { Workers::Task },
            copied: self.replay.values(&copied),
            logged: logged.into_iter().map(|array| (array, self.replay.value(array))).collect(),
            has_barrier,
            log,
        }
    }

    /// Saves that once.
    pub(super) fn save_only(&self, cursor: &mut Cursor<'_>, inst: InstId, slice: &Slice<'_>) -> Saved {
        let [first, one] = [0, 1].map(|number| cursor.number(Scalar::I64, number));
        let saved = self.state(inst, slice).allocate(cursor, one, one);
        saved.save(cursor, first);
        saved
    }

    /// Runs a slice of instructions again, so that it can be undone.
    pub(super) fn run(&mut self, cursor: &mut Cursor<'_>, insts: &[InstId], slice: &Slice<'_>, saved: &Saved) {
        let (source, State { logged, log, .. }, at) = (self.source, &saved.state, cursor.at.clone());
        self.replay.insts(cursor, insts, slice, &mut |cursor, inst, operands| match (log, source.kind(inst)) {
            (Some(log), InstKind::Op(Op::Barrier)) => {
                log.note_barrier(cursor);
                false
            }
            (Some(log), InstKind::Op(op)) if logged.iter().any(|&(array, _)| array == source.operands(inst)[0]) => {
                log.write(cursor, source.operands(inst)[0], op, operands);
                true
            }
            _ => false,
        });
        cursor.at = at;
    }
}
