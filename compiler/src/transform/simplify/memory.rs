//! Tells when two loads of one element must give the same value: when its array's epoch is the same at both.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, Space, ValueId};

use crate::analysis::{Aliasing, written_arrays};

pub struct Epochs<'a> {
    aliasing: &'a Aliasing,
    /// The alias classes that the function writes anywhere.
    written: HashSet<Option<ValueId>>,
    clock: u32,
    last_write: HashMap<Option<ValueId>, u32>,
    last_barrier: u32,
}

impl<'a> Epochs<'a> {
    pub fn new(function: &Function, aliasing: &'a Aliasing) -> Self {
        let written = written_arrays(function).into_iter().map(|array| aliasing.class(function, array)).collect();
        Epochs { aliasing, written, clock: 0, last_write: HashMap::new(), last_barrier: 0 }
    }

    pub fn of(&self, function: &Function, array: ValueId) -> u32 {
        let class = self.aliasing.class(function, array);
        let others_write = function.space(array) != Some(Space::Private) && self.written.contains(&class);
        self.last_write.get(&class).copied().unwrap_or(0).max(if others_write { self.last_barrier } else { 0 })
    }

    /// Starts a new epoch for whatever an instruction may change.
    pub fn note(&mut self, function: &Function, inst: InstId) {
        let Some(effect) = function.kind(inst).effect() else { return };
        self.clock += 1;
        if effect.is_atomic() || effect.writes() {
            self.last_write.insert(self.aliasing.class(function, function.operands(inst)[0]), self.clock);
        } else if effect.orders_memory() || effect.is_cooperative() {
            self.last_barrier = self.clock;
        }
    }
}
