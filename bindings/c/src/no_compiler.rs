//! What stands for the compiler in a build without it, so that one program links against either library.

use std::ffi::c_void;

use wavefit::Module;

use crate::pointers::{NewHandle, Out};
use crate::status::{Status, guard, left_out};

/// There never is one.
pub type Options = ();
pub type Algorithms = ();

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
extern "C" fn wavefit_module_differentiate(
    _: Unread,
    _: Unread,
    _: u32,
    _: Unread,
    _: usize,
    derived: NewHandle<'_, Module>,
) -> Status {
    derived.make(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_create(options: NewHandle<'_, Options>) -> Status {
    options.make(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_text_with_places(_: Unread, _: Unread, _: usize, length: Out<'_, usize>) -> Status {
    length.set(left_out)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_algorithms_create(_: Unread, algorithms: NewHandle<'_, Algorithms>) -> Status {
    algorithms.make(left_out)
}

/// Defines the functions that give only a status.
macro_rules! left_out {
    ($($name:ident($($parameter:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($(_: $parameter),*) -> Status {
            guard(left_out)
        }
    )*};
}

left_out! {
    wavefit_module_link(Unread, Unread, Unread, usize);
    wavefit_options_set(Unread, Unread, i64);
    wavefit_options_set_text(Unread, Unread, Unread);
    wavefit_options_pin(Unread, Unread, Unread);
    wavefit_algorithms_reduce(Unread, Unread, i32, Unread, Unread);
    wavefit_algorithms_scan(Unread, Unread, i32, Unread, Unread);
    wavefit_algorithms_exclusive_scan(Unread, Unread, i32, Unread, Unread);
    wavefit_algorithms_select(Unread, Unread, Unread, Unread, Unread, Unread);
    wavefit_algorithms_sort(Unread, Unread, i32, Unread, Unread);
}
