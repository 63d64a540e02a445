//! Turns LLVM's ways of ending the process into errors.
//!
//! An error diagnostic exits unless the context has a handler. A fatal error exits once its handler returns, and
//! cannot unwind. So LLVM runs on a thread of its own, which after a fatal error reports it and never goes on.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Once, PoisonError, RwLock, mpsc};

use inkwell::context::Context;
use llvm_sys::LLVMDiagnosticSeverity;
use llvm_sys::core::{
    LLVMContextSetDiagnosticHandler, LLVMDisposeMessage, LLVMGetDiagInfoDescription, LLVMGetDiagInfoSeverity,
};
use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;
use llvm_sys::prelude::LLVMDiagnosticInfoRef;

use crate::CompileError;

/// LLVM recurses along chains of values, which in generated kernels are long. Untouched pages cost nothing.
const STACK_BYTES: usize = 256 << 20;

/// Shared by the jobs that are running.
static RUNNING: RwLock<()> = RwLock::new(());

type Report = Box<dyn FnOnce(String)>;

thread_local! {
    static ON_FATAL_ERROR: RefCell<Option<Report>> = const { RefCell::new(None) };
}

/// Sets who hears of a fatal error on this thread.
pub(super) fn on_fatal_error(report: impl FnOnce(String) + 'static) {
    ON_FATAL_ERROR.set(Some(Box::new(report)));
}

extern "C" fn handle_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a string that ends in NUL.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    match ON_FATAL_ERROR.take() {
        Some(report) => {
            report(reason);
            loop {
                std::thread::park();
            }
        }
        // Another user of the same LLVM: it gets what it would without us.
        None => eprintln!("LLVM ERROR: {reason}"),
    }
}

/// Jobs that use LLVM, each on its own thread. A fatal error or a panic in one is an error; after the former, its
/// memory is lost.
pub struct Isolated<T> {
    sender: mpsc::Sender<(usize, Result<T, CompileError>)>,
    receiver: mpsc::Receiver<(usize, Result<T, CompileError>)>,
}

impl<T: Send + 'static> Isolated<T> {
    /// Runs jobs, as many at once as there are processors, and gives their outcomes in order.
    pub fn run(jobs: Vec<impl FnOnce() -> Result<T, CompileError> + Send + 'static>) -> Vec<Result<T, CompileError>> {
        let _shared = RUNNING.read().unwrap_or_else(PoisonError::into_inner);
        Self::run_now(jobs)
    }

    /// Runs a job while no other does, so that none of LLVM's locks is held when it forks.
    pub fn run_alone(job: impl FnOnce() -> Result<T, CompileError> + Send + 'static) -> Result<T, CompileError> {
        let _sole = RUNNING.write().unwrap_or_else(PoisonError::into_inner);
        Self::run_now(vec![job]).remove(0)
    }

    fn run_now(jobs: Vec<impl FnOnce() -> Result<T, CompileError> + Send + 'static>) -> Vec<Result<T, CompileError>> {
        static INSTALL: Once = Once::new();
        let (sender, receiver) = mpsc::channel();
        let (pool, count) = (Isolated { sender, receiver }, jobs.len());
        let at_once = if count > 1 { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 };
        let mut outcomes = Vec::new();
        for (number, job) in jobs.into_iter().enumerate() {
            // SAFETY: the handler is a plain function, valid for the life of the process.
            INSTALL.call_once(|| unsafe { LLVMInstallFatalErrorHandler(Some(handle_fatal_error)) });
            outcomes.extend(pool.receiver.iter().take((number >= at_once).into()));
            pool.start(number, job);
        }
        outcomes.extend(pool.receiver.iter().take(count - outcomes.len()));
        outcomes.sort_by_key(|&(number, _)| number);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// Sends exactly one outcome, whatever happens.
    fn start(&self, number: usize, job: impl FnOnce() -> Result<T, CompileError> + Send + 'static) {
        let (sender, fatal) = (self.sender.clone(), self.sender.clone());
        let work = move || {
            on_fatal_error(move |reason| drop(fatal.send((number, Err(CompileError::llvm(reason))))));
            let outcome = catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                Err(CompileError::internal(text.unwrap_or("a panic")))
            });
            drop(sender.send((number, outcome)));
        };
        if let Err(error) = std::thread::Builder::new().name("wavefit-llvm".into()).stack_size(STACK_BYTES).spawn(work)
        {
            drop(
                self.sender
                    .send((number, Err(CompileError::llvm(format_args!("no thread can be started for it: {error}"))))),
            );
        }
    }
}

/// Collects the error diagnostics of a context.
pub struct Diagnostics<'c> {
    context: &'c Context,
    /// Boxed, because LLVM holds its address.
    errors: Box<RefCell<Vec<String>>>,
}

extern "C" fn handle_diagnostic(info: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: `info` is valid during the call, and `errors` is the cell of a `Diagnostics` that is still alive.
    unsafe {
        if LLVMGetDiagInfoSeverity(info) == LLVMDiagnosticSeverity::LLVMDSError {
            let text = LLVMGetDiagInfoDescription(info);
            let message = CStr::from_ptr(text).to_string_lossy();
            let message = message.trim().trim_start_matches("<unknown>:0:0: ").to_owned();
            (*errors.cast::<RefCell<Vec<String>>>()).borrow_mut().push(message);
            LLVMDisposeMessage(text);
        }
    }
}

impl<'c> Diagnostics<'c> {
    pub fn capture(context: &'c Context) -> Self {
        let errors = Box::<RefCell<Vec<String>>>::default();
        let address = std::ptr::from_ref(&*errors).cast_mut().cast();
        // SAFETY: the cell does not move, and `drop` removes the handler before the cell goes.
        unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(handle_diagnostic), address) };
        Diagnostics { context, errors }
    }

    pub fn check(&self) -> Result<(), CompileError> {
        self.errors.borrow().first().map_or(Ok(()), |first| Err(CompileError::llvm(first)))
    }
}

impl Drop for Diagnostics<'_> {
    fn drop(&mut self) {
        // SAFETY: the context outlives this borrow of it.
        unsafe { LLVMContextSetDiagnosticHandler(self.context.raw(), None, std::ptr::null_mut()) };
    }
}

#[cfg(test)]
mod tests {
    use inkwell::memory_buffer::MemoryBuffer;

    use super::*;
    use crate::Options;
    use crate::amdgpu::Amdgpu;
    use crate::toolchain::Toolchain;

    fn generate(ir: &'static str) -> Result<usize, CompileError> {
        Isolated::run(vec![move || {
            let backend = Amdgpu::new("gfx900".parse().unwrap(), 64, &Options::default());
            let machine = backend.lease_machine()?;
            let context = Context::create();
            let diagnostics = Diagnostics::capture(&context);
            let text = format!("target triple = \"amdgcn-amd-amdhsa\"\n{ir}\0");
            let module = context
                .create_module_from_ir(MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "ir"))
                .unwrap();
            let object = backend.generate(&machine, &module);
            diagnostics.check().and(object).map(|object| object.len())
        }])
        .remove(0)
    }

    #[test]
    fn a_fatal_error_is_returned_and_llvm_stays_usable() {
        let unselectable = "define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %a) {
            %v = call i32 @llvm.amdgcn.permlane64.i32(i32 %a)
            %w = call i32 @llvm.amdgcn.sdot4(i32 %v, i32 %a, i32 %a, i1 false)
            store i32 %w, ptr addrspace(1) %p
            ret void
        }";
        let message = generate(unselectable).unwrap_err().to_string();
        assert!(message.contains("Cannot select"), "{message}");
        assert!(generate("define amdgpu_kernel void @k() { ret void }").unwrap() > 0);
    }

    #[test]
    fn an_error_diagnostic_is_returned() {
        let too_much_lds = "@tile = addrspace(3) global [100000 x i32] poison
            define amdgpu_kernel void @k(i32 %i) {
                %p = getelementptr i32, ptr addrspace(3) @tile, i32 %i
                store volatile i32 1, ptr addrspace(3) %p
                ret void
            }";
        let message = generate(too_much_lds).unwrap_err().to_string();
        assert!(message.contains("local memory (400000) exceeds limit"), "{message}");
    }
}
