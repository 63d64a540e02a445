//! Loops that may run for any time ask now and then whether to stop, where a thread of the host's runs them.

use inkwell::attributes::{Attribute, AttributeLoc};

use super::Translator;
use crate::llvm::Val;

const POLL: &str = "wavefit_poll";
/// The iterations between two questions.
const PERIOD: u64 = 1024;
/// LLVM's encoding of `memory(inaccessiblemem: readwrite)`, which lets loads and stores move past a call.
const ONLY_OWN_MEMORY: u64 = 0b1100;

impl<'c> Translator<'_, 'c> {
    /// A counter for [`Translator::poll`], to be made before the loop. A GPU has none.
    pub fn poll_counter(&self) -> Option<Val<'c>> {
        let counter = self.isa.polls().then(|| self.emit.stack_array(self.emit.int_type(32), 1))?;
        self.emit.store(counter, self.emit.int(32, PERIOD));
        Some(counter)
    }

    /// Counts an iteration. After some, the kernel returns if it has been interrupted.
    pub fn poll(&self, counter: Option<Val<'c>>) {
        let (emit, Some(counter)) = (self.emit, counter) else { return };
        let [ask, stop, go_on] = [(); 3].map(|()| emit.new_block());
        let left = emit.sub(emit.load(emit.int_type(32), counter), emit.int(32, 1));
        emit.store(counter, left);
        emit.branch(emit.equals(left, 0), ask, go_on);
        emit.enter(ask);
        emit.store(counter, emit.int(32, PERIOD));
        emit.branch(emit.equals(emit.call(POLL, emit.int_type(32), &[]), 0), go_on, stop);
        let function = emit.module.get_function(POLL).expect("the call has declared it");
        for (name, value) in [("cold", 0), ("nounwind", 0), ("memory", ONLY_OWN_MEMORY)] {
            let attribute = emit.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), value);
            function.add_attribute(AttributeLoc::Function, attribute);
        }
        emit.enter(stop);
        emit.return_void();
        emit.enter(go_on);
    }
}
