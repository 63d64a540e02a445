//! A set of kernels and the device functions that they call.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use cranelift_entity::PrimaryMap;
use hashbrown::{HashMap, HashSet};

use crate::builder::Interface;
use crate::external::Externals;
use crate::function::{FuncId, Function, InstKind};
use crate::verify::{self, Summary};
use crate::{Builder, ErrorKind, Result, Signature, Source, parse, print};

/// A number that no other module or builder has, by which a stranger's handle is told. It reaches no output.
pub(crate) fn new_owner() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Kernels and the device functions that they call, all verified. It is displayed in the kernel language, and
/// with `{:#}` each statement has its place in the source.
#[derive(Debug)]
pub struct Module {
    pub(crate) owner: u64,
    functions: PrimaryMap<FuncId, (Function, Summary, Interface)>,
    names: HashMap<String, FuncId>,
    pub(crate) externals: Externals,
}

/// A finished function of a [`Module`], for [`Builder::call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Callee {
    pub(crate) owner: u64,
    pub(crate) id: FuncId,
}

impl Module {
    /// A module with nothing in it.
    pub fn new() -> Module {
        Module {
            owner: new_owner(),
            functions: PrimaryMap::new(),
            names: HashMap::new(),
            externals: Externals::default(),
        }
    }

    /// Reads a text in the kernel language. Messages call the file `name`.
    pub fn parse(name: &str, text: &str) -> Result<Module> {
        if text.len() > crate::limits::SOURCE_BYTES {
            return Err(ErrorKind::limit(format!("the size of {name} in bytes"), crate::limits::SOURCE_BYTES).at(None));
        }
        parse::parse(&Source::new(name, text))
    }

    /// Starts a kernel. It joins the module at [`Builder::finish`].
    pub fn build_kernel(&mut self, name: &str) -> Builder<'_> {
        Builder::new(self, Function::new(name.into(), true))
    }

    /// Starts a device function. It joins the module at [`Builder::finish`].
    pub fn build_function(&mut self, name: &str) -> Builder<'_> {
        Builder::new(self, Function::new(name.into(), false))
    }

    /// Adds LLVM bitcode in which to find [external functions](Builder::finish_external). Messages call it `name`.
    ///
    /// Kernels take only the bitcode that is for their kind of target, so a module may have some for each.
    pub fn link(&mut self, name: &str, bitcode: &[u8]) {
        self.externals.libraries.push((name.into(), bitcode.into()));
    }

    #[doc(hidden)]
    pub fn externals(&self) -> &Externals {
        &self.externals
    }

    /// The names of the kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.functions().filter(|(_, function)| function.is_kernel).map(|(_, function)| function.name.as_str())
    }

    /// What a kernel takes and returns.
    pub fn signature(&self, kernel: &str) -> Result<Signature> {
        Ok(Signature::of(self.kernel(kernel)?))
    }

    #[doc(hidden)]
    pub fn kernel(&self, name: &str) -> Result<&Function> {
        let kernel = self.named(name).map(|callee| self.function(callee.id)).filter(|function| function.is_kernel);
        kernel.ok_or_else(|| ErrorKind::unknown("kernel", name, self.kernels()).at(None))
    }

    #[doc(hidden)]
    pub fn function(&self, id: FuncId) -> &Function {
        &self.functions[id].0
    }

    /// Whether what a kernel writes may depend on the order of its threads by more than rounding.
    #[doc(hidden)]
    pub fn depends_on_order(&self, kernel: &str) -> Result<bool> {
        let (mut pending, mut seen) = (vec![self.kernel(kernel)?], HashSet::new());
        while let Some(function) = pending.pop() {
            let used = HashSet::<_>::from_iter(function.all_insts().flat_map(|inst| function.operands(inst)));
            let is_used = |inst| function.results(inst).iter().any(|result| used.contains(result));
            for inst in function.all_insts() {
                match function.kind(inst) {
                    InstKind::Call(callee) if seen.insert(callee) => pending.push(self.function(callee)),
                    InstKind::Op(op) if op.effect().is_atomic() && (op.commuting().is_none() || is_used(inst)) => {
                        return Ok(true);
                    }
                    _ => {}
                }
            }
        }
        Ok(false)
    }

    /// A copy with one more kernel, whose name gets underscores until no other function has it. Gives that name too.
    #[doc(hidden)]
    pub fn with_kernel(&self, mut kernel: Function) -> Result<(Module, String)> {
        let (functions, names, externals) = (self.functions.clone(), self.names.clone(), self.externals.clone());
        let mut module = Module { owner: new_owner(), functions, names, externals };
        while module.names.contains_key(&kernel.name) {
            kernel.name.push('_');
        }
        let name = kernel.name.clone();
        // Only a call needs the interface, and nothing calls a kernel.
        module.add(kernel, Interface::default())?;
        Ok((module, name))
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = (FuncId, &Function)> {
        self.functions.iter().map(|(id, (function, ..))| (id, function))
    }

    pub(crate) fn summary(&self, id: FuncId) -> Option<&Summary> {
        self.functions.get(id).map(|(_, summary, _)| summary)
    }

    pub(crate) fn interface(&self, id: FuncId) -> &Interface {
        &self.functions[id].2
    }

    pub(crate) fn next_id(&self) -> FuncId {
        self.functions.next_key()
    }

    pub(crate) fn named(&self, name: &str) -> Option<Callee> {
        self.names.get(name).map(|&id| Callee { owner: self.owner, id })
    }

    pub(crate) fn add(&mut self, function: Function, interface: Interface) -> Result<Callee> {
        if self.names.contains_key(&function.name) {
            return Err(ErrorKind::Duplicate { name: function.name }.at(function.location.as_ref()));
        }
        let summary = verify::verify(self, &function)?;
        summary.check_limits(&function)?;
        self.names.insert(function.name.clone(), self.functions.next_key());
        Ok(Callee { owner: self.owner, id: self.functions.push((function, summary, interface)) })
    }
}

impl Default for Module {
    fn default() -> Module {
        Module::new()
    }
}

impl fmt::Display for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::print_module(self, out)
    }
}
