//! Runs a part of LLVM in a copy of the process, so that neither its leftovers nor its crash reach this one.

use std::io::{self, PipeWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use super::crash::on_fatal_error;
use crate::CompileError;

/// What ends a whole answer: bytes, or the text of an error.
const DONE: &[u8] = b"\0the copy is done";
const FAILED: &[u8] = b"\0the copy failed";

fn answer_and_exit(mut pipe: &PipeWriter, bytes: &[u8], ending: &[u8]) -> ! {
    // If the answer is cut short, its reader says so.
    let _ = pipe.write_all(bytes).and_then(|()| pipe.write_all(ending));
    // SAFETY: it ends the copy at once, with none of the host's exit handlers.
    unsafe { libc::_exit(0) }
}

/// It is for a job of [`super::run_alone`].
pub fn in_forked_copy(work: impl FnOnce() -> Result<Vec<u8>, CompileError>) -> Result<Vec<u8>, CompileError> {
    let broken = |error: io::Error| CompileError::llvm(format_args!("no process can be forked for it: {error}"));
    let (mut reader, writer) = io::pipe().map_err(broken)?;
    // SAFETY: the copy only allocates, which the C library allows after a fork, and runs LLVM, whose locks are free.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(broken(io::Error::last_os_error()));
    }
    if child == 0 {
        let writer = Rc::new(writer);
        let on_error = Rc::clone(&writer);
        on_fatal_error(move |reason| answer_and_exit(&on_error, reason.as_bytes(), FAILED));
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(bytes)) => answer_and_exit(&writer, &bytes, DONE),
            Ok(Err(CompileError::Llvm { message })) => answer_and_exit(&writer, message.as_bytes(), FAILED),
            _ => answer_and_exit(&writer, &[], &[]),
        }
    }
    drop(writer);
    let mut answer = Vec::new();
    let read = reader.read_to_end(&mut answer);
    // SAFETY: the child is ours, and no status is asked for.
    while unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    read.map_err(broken)?;
    let failure = || answer.strip_suffix(FAILED).map_or("its back end crashed".into(), String::from_utf8_lossy);
    answer.strip_suffix(DONE).map(<[u8]>::to_vec).ok_or_else(|| CompileError::llvm(failure()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_errors_and_crashes_come_back() {
        assert_eq!(in_forked_copy(|| Ok(vec![7; 200_000])), Ok(vec![7; 200_000]));
        assert_eq!(in_forked_copy(|| Err(CompileError::llvm("no"))), Err(CompileError::llvm("no")));
        // SAFETY: the signal goes to the copy alone.
        let killed = in_forked_copy(|| Ok(vec![unsafe { libc::raise(libc::SIGKILL) } as u8]));
        assert_eq!(killed, Err(CompileError::llvm("its back end crashed")));
    }
}
