//! Runs the jobs that use LLVM, and keeps a fork from copying its locks while they are held.

use std::cell::RefCell;
use std::sync::{Mutex, Once, PoisonError, RwLock, RwLockWriteGuard};
use std::thread;

use super::crash;
use crate::CompileError;

/// Shared by the jobs that are running.
static RUNNING: RwLock<()> = RwLock::new(());

thread_local! {
    static FORKING: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// Runs jobs, as many at once as there are processors, and gives their outcomes in order.
pub fn run_jobs<T: Send>(jobs: Vec<impl FnOnce() -> Result<T, CompileError> + Send>) -> Vec<Result<T, CompileError>> {
    if jobs.is_empty() {
        return Vec::new();
    }
    watch_forks();
    keep_freed_memory();
    let _shared = RUNNING.read().unwrap_or_else(PoisonError::into_inner);
    let at_once =
        if jobs.len() > 1 { thread::available_parallelism().map_or(1, usize::from).min(jobs.len()) } else { 1 };
    let (waiting, finished) = (Mutex::new(jobs.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        while let Some((number, job)) = next() {
            let outcome = crash::contain(job);
            finished.lock().unwrap_or_else(PoisonError::into_inner).push((number, outcome));
        }
    };
    thread::scope(|scope| {
        for _ in 1..at_once {
            // If a thread cannot be started, the others do its share.
            drop(thread::Builder::new().spawn_scoped(scope, work));
        }
        work();
    });
    let mut outcomes = finished.into_inner().unwrap_or_else(PoisonError::into_inner);
    outcomes.sort_by_key(|&(number, _)| number);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Runs a job while no other does, so that none of LLVM's locks is held when it forks.
pub fn run_alone<T: Send>(job: impl FnOnce() -> Result<T, CompileError> + Send) -> Result<T, CompileError> {
    watch_forks();
    let _sole = RUNNING.write().unwrap_or_else(PoisonError::into_inner);
    crash::contain(job)
}

/// LLVM frees megabytes after each module, and glibc would return them to the system only to fault them in again, which
/// is a sixth of a small kernel's time. It keeps twice the largest block that it has seen freed, unless the host has set
/// its thresholds; see `M_MMAP_THRESHOLD` in mallopt(3).
fn keep_freed_memory() {
    static ONCE: Once = Once::new();
    // SAFETY: the block is freed at once, and never touched.
    ONCE.call_once(|| unsafe { libc::free(std::hint::black_box(libc::malloc(8 << 20))) });
}

/// Makes a fork by the host wait until no job runs, so that the child can compile too.
fn watch_forks() {
    extern "C" fn before() {
        if !crash::is_contained() {
            _ = FORKING.try_with(|held| held.replace(Some(RUNNING.write().unwrap_or_else(PoisonError::into_inner))));
        }
    }
    extern "C" fn after() {
        _ = FORKING.try_with(RefCell::take);
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handlers are plain functions, and the C library drops them if this library is unloaded.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) });
}

#[cfg(test)]
mod tests {
    use inkwell::context::Context;
    use inkwell::memory_buffer::MemoryBuffer;

    use super::*;
    use crate::Options;
    use crate::llvm::Diagnostics;
    use crate::llvm::amdgpu::Amdgpu;
    use crate::llvm::target::Target;

    fn generate(ir: &str) -> Result<usize, CompileError> {
        run_jobs(vec![move || {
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

    #[test]
    fn outcomes_come_in_the_order_of_their_jobs() {
        let job = |number: u32| move || if number == 3 { std::process::abort() } else { Ok(number) };
        let outcomes: Vec<_> = run_jobs((0..6).map(job).collect()).into_iter().map(Result::ok).collect();
        assert_eq!(outcomes, [Some(0), Some(1), Some(2), None, Some(4), Some(5)]);
    }

    /// Runs the calling test again in a process of its own, and there does `test`.
    fn alone(test: impl FnOnce()) {
        const MARK: &str = "WAVEFIT_TEST_IS_ALONE";
        if std::env::var_os(MARK).is_some() {
            return test();
        }
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output = command.args(["--exact", thread::current().name().unwrap()]).env(MARK, "1").output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains("1 passed"), "{text}");
    }

    #[test]
    fn crashes_leave_no_thread_no_stack_and_no_handler() {
        let handler = || {
            // SAFETY: zeros are a valid action, and the call only writes it.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(libc::SIGSEGV, std::ptr::null(), &mut action);
                action.sa_sigaction
            }
        };
        let threads_and_kibibytes_after = |crashes: usize| {
            for _ in 0..crashes {
                assert!(run_jobs(vec![|| -> Result<(), _> { std::process::abort() }])[0].is_err());
            }
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            let field = |name| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
            ["Threads:", "VmRSS:"].map(field)
        };
        alone(|| {
            let hosts = handler();
            let (before, after): ([u64; 2], _) = (threads_and_kibibytes_after(10), threads_and_kibibytes_after(500));
            // The last thread may still be on its way out. A stack that stayed would take at least a page.
            assert!(after[0] <= before[0] + 1 && after[1] < before[1] + 4 * 500, "from {before:?} to {after:?}");
            assert_eq!(handler(), hosts);
        });
    }

    #[test]
    fn a_fork_waits_for_the_jobs_and_its_child_can_compile() {
        use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
        alone(|| {
            let ((started, has_started), is_done) = (std::sync::mpsc::channel(), AtomicBool::new(false));
            let job = || {
                started.send(()).unwrap();
                thread::sleep(std::time::Duration::from_millis(50));
                is_done.store(true, SeqCst);
                Ok(())
            };
            thread::scope(|scope| {
                scope.spawn(|| run_jobs(vec![job]));
                has_started.recv().unwrap();
                let goes_on =
                    || is_done.load(SeqCst) && generate("define amdgpu_kernel void @k() { ret void }").is_ok();
                let mut status = -1;
                // SAFETY: the child ends without returning.
                unsafe {
                    match libc::fork() {
                        0 => libc::_exit((!goes_on()).into()),
                        child => libc::waitpid(child, &mut status, 0),
                    }
                };
                assert_eq!(status, 0);
            });
        });
    }
}
