//! Runs a job on a thread that can be abandoned, so that LLVM's fatal errors and crashes end only that thread.
//!
//! Neither can unwind. So the thread leaves by the system call, where it stands, and what the job had allocated is lost.
//! The signal handlers are in place only while jobs run, and pass other threads' signals on to the host's.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;

use crate::CompileError;

/// LLVM recurses along chains of values, which in generated kernels are long. Untouched pages cost nothing.
const STACK_BYTES: usize = 256 << 20;
/// For the handler, which must run when the stack has overflowed too.
const SIGNAL_STACK_BYTES: usize = 64 << 10;

const SIGNALS: [(c_int, &str); 6] = [
    (libc::SIGSEGV, "a segmentation fault"),
    (libc::SIGBUS, "a bus error"),
    (libc::SIGILL, "an illegal instruction"),
    (libc::SIGFPE, "an arithmetic fault"),
    (libc::SIGABRT, "an abort"),
    (libc::SIGTRAP, "a trap"),
];

/// On a job's thread, where to note a signal. A handler cannot use Rust's thread locals, which may allocate.
static JOB_SIGNAL: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// The host's handler of each signal, and its flags.
static HOST_HANDLERS: [(AtomicUsize, AtomicI32); SIGNALS.len()] =
    [const { (AtomicUsize::new(libc::SIG_DFL), AtomicI32::new(0)) }; SIGNALS.len()];

/// The number of jobs that run, and the actions to put back after the last.
static HANDLING: Mutex<(usize, Vec<libc::sigaction>)> = Mutex::new((0, Vec::new()));

type Report = Box<dyn FnOnce(String)>;

thread_local! {
    static ON_FATAL_ERROR: Cell<Option<Report>> = const { Cell::new(None) };
}

/// What a thread shares with the one that waits for it, which looks only once it has ended.
struct Shared<'j> {
    work: RefCell<Option<Box<dyn FnOnce() + 'j>>>,
    signal_stack: *mut c_void,
    signal: AtomicI32,
    fatal_error: Cell<Option<String>>,
}

/// Runs a job, and waits for it. A panic, a fatal error and a crash in it are errors.
pub fn contain<T: Send>(job: impl FnOnce() -> Result<T, CompileError> + Send) -> Result<T, CompileError> {
    let mut outcome = None;
    let mut signal_stack = Box::<[u8]>::new_uninit_slice(SIGNAL_STACK_BYTES);
    let shared = Shared {
        work: RefCell::new(Some(Box::new(|| outcome = Some(catch_unwind(AssertUnwindSafe(job)))))),
        signal_stack: signal_stack.as_mut_ptr().cast(),
        signal: AtomicI32::new(0),
        fatal_error: Cell::new(None),
    };
    begin_handling();
    let status = run_thread(&shared);
    end_handling();
    let (signal, fatal_error) = (shared.signal.load(Ordering::Relaxed), shared.fatal_error.take());
    drop(shared);

    if let Some((_, name)) = SIGNALS.iter().find(|&&(number, _)| number == signal) {
        return Err(CompileError::llvm(format_args!("it crashed, with {name}")));
    }
    match (outcome, fatal_error) {
        (Some(Ok(result)), _) => result,
        (Some(Err(panic)), _) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(CompileError::internal(text.unwrap_or("a panic")))
        }
        (None, Some(reason)) => Err(CompileError::llvm(reason)),
        (None, None) => {
            let error = std::io::Error::from_raw_os_error(status);
            Err(CompileError::llvm(format_args!("no thread can be started for it: {error}")))
        }
    }
}

/// Whether this thread is a job's.
pub(super) fn is_contained() -> bool {
    !job_signal().is_null()
}

/// Sets who hears of a fatal error on this thread.
pub(super) fn on_fatal_error(report: impl FnOnce(String) + 'static) {
    ON_FATAL_ERROR.set(Some(Box::new(report)));
}

/// Rust's own threads cannot be joined once they have left by the system call. It gives `pthread_create`'s status.
fn run_thread(shared: &Shared<'_>) -> c_int {
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each value is initialised by the call before its use, and the thread is joined while `shared` lives.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
        let argument = ptr::from_ref(shared).cast_mut().cast();
        let status = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), thread_main, argument);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if status == 0 {
            libc::pthread_join(thread.assume_init(), ptr::null_mut());
        }
        status
    }
}

extern "C" fn thread_main(shared: *mut c_void) -> *mut c_void {
    // SAFETY: `run_thread` keeps it alive, and leaves it alone, for as long as this thread is.
    let shared = unsafe { &*shared.cast::<Shared<'static>>() };
    let stack = libc::stack_t { ss_sp: shared.signal_stack, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
    let mut crashes = MaybeUninit::uninit();
    // SAFETY: the stack and the number outlive the thread, and the set is emptied before it is used.
    unsafe {
        libc::pthread_setname_np(libc::pthread_self(), c"wavefit-llvm".as_ptr());
        libc::sigaltstack(&stack, ptr::null_mut());
        libc::pthread_setspecific(*JOB_SIGNAL.wait(), ptr::from_ref(&shared.signal).cast());
        // The host's thread may block them, and a blocked fault ends the process.
        libc::sigemptyset(crashes.as_mut_ptr());
        for (signal, _) in SIGNALS {
            libc::sigaddset(crashes.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, crashes.as_ptr(), ptr::null_mut());
    }
    on_fatal_error(|reason| shared.fatal_error.set(Some(reason)));
    if let Some(work) = shared.work.take() {
        work();
    }
    ptr::null_mut()
}

fn abandon_thread() -> ! {
    loop {
        // SAFETY: the thread that waits touches nothing that this one had in hand.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}

fn job_signal() -> *const AtomicI32 {
    // SAFETY: the key is never deleted.
    JOB_SIGNAL.get().map_or(ptr::null(), |&key| unsafe { libc::pthread_getspecific(key) }.cast_const().cast())
}

/// LLVM exits once this returns.
extern "C" fn handle_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a string that ends in NUL.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    match ON_FATAL_ERROR.take() {
        Some(report) => {
            report(reason);
            abandon_thread()
        }
        // Another user of the same LLVM: it gets what it would without us.
        None => eprintln!("LLVM ERROR: {reason}"),
    }
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

extern "C" fn handle_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, a job's number outlives its thread, and the host's handler is called as
    // its flags say. Each call is safe in a handler.
    unsafe {
        // One that `kill` sent is meant for the process, whichever thread takes it.
        if let Some(noted) = job_signal().as_ref().filter(|_| (*info).si_code != libc::SI_USER) {
            noted.store(signal, Ordering::Relaxed);
            abandon_thread();
        }
        let Some(place) = SIGNALS.iter().position(|&(number, _)| number == signal) else { return };
        let (handler, flags) = &HOST_HANDLERS[place];
        match (handler.load(Ordering::Relaxed), flags.load(Ordering::Relaxed)) {
            (action @ (libc::SIG_DFL | libc::SIG_IGN), _) => {
                libc::signal(signal, action);
                libc::raise(signal);
            }
            (handler, flags) => {
                if flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                match flags & libc::SA_SIGINFO {
                    0 => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
                    _ => mem::transmute::<usize, Handler>(handler)(signal, info, context),
                }
            }
        }
    }
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the call only writes it.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn set_action(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the handler is ours or was the host's.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

fn begin_handling() {
    JOB_SIGNAL.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the handler is a plain function, valid for the life of the process, and the key is only written.
        unsafe {
            LLVMInstallFatalErrorHandler(Some(handle_fatal_error));
            libc::pthread_key_create(&mut key, None);
        }
        key
    });
    let (jobs, host_actions) = &mut *HANDLING.lock().unwrap_or_else(PoisonError::into_inner);
    *jobs += 1;
    if *jobs > 1 {
        return;
    }
    for ((signal, _), (handler, flags)) in SIGNALS.into_iter().zip(&HOST_HANDLERS) {
        let (host, ours) = (action_of(signal), handle_signal as Handler as usize);
        // It is ours already if the host put back what it found during an earlier job.
        if host.sa_sigaction != ours {
            handler.store(host.sa_sigaction, Ordering::Relaxed);
            flags.store(host.sa_flags, Ordering::Relaxed);
        }
        // With the host's mask and flags, since its handler may be called from ours.
        let sa_flags = host.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK;
        set_action(signal, &libc::sigaction { sa_sigaction: ours, sa_flags, ..host });
        host_actions.push(host);
    }
}

fn end_handling() {
    let (jobs, host_actions) = &mut *HANDLING.lock().unwrap_or_else(PoisonError::into_inner);
    *jobs -= 1;
    if *jobs > 0 {
        return;
    }
    for ((signal, _), host) in SIGNALS.into_iter().zip(host_actions.drain(..)) {
        // One that the host has set since then stays.
        if action_of(signal).sa_sigaction == handle_signal as Handler as usize {
            set_action(signal, &host);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    fn message(job: impl FnOnce() + Send) -> String {
        let job = || {
            job();
            Ok(())
        };
        contain(job).unwrap_err().to_string()
    }

    #[test]
    fn each_way_of_crashing_is_an_error() {
        fn recurse(depth: u64) -> u64 {
            let frame = black_box([depth; 1 << 16]);
            if black_box(true) { recurse(depth + 1) + frame[1] } else { 0 }
        }
        // SAFETY: nothing is mapped there, so the read only faults.
        let wild_read = || _ = unsafe { ptr::without_provenance::<u8>(black_box(8)).read_volatile() };
        assert!(message(wild_read).ends_with("it crashed, with a segmentation fault"));
        assert!(message(|| _ = recurse(0)).ends_with("it crashed, with a segmentation fault"));
        assert!(message(|| std::process::abort()).ends_with("it crashed, with an abort"));
        assert!(message(|| panic!("too {}", black_box(7))).ends_with("too 7"));
        assert_eq!(contain(|| Ok(5)), Ok(5));
    }
}
