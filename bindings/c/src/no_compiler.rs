//! What stands for the compiler in a build without it, so that one program links against either library.

use std::ffi::c_void;

use wavefit::Module;

use crate::pointers::{NewHandle, Out};
use crate::status::{Status, guard, left_out};

/// There never is one.
pub type Options = ();

type Unread = *const c_void;

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_parse(_: Unread, _: Unread, module: NewHandle<'_, Module>) -> Status {
    module.make(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_text(_: Unread, _: Unread, _: usize, length: Out<'_, usize>) -> Status {
    length.set(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_kernel(_: Unread, _: Unread, _: Unread, _: Unread, kernel: NewHandle<'_, ()>) -> Status {
    kernel.make(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_create(options: NewHandle<'_, Options>) -> Status {
    options.make(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_set(_: Unread, _: Unread, _: i64) -> Status {
    guard(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_set_text(_: Unread, _: Unread, _: Unread) -> Status {
    guard(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_pin(_: Unread, _: Unread, _: Unread) -> Status {
    guard(left_out)
}
