//! The pointers that C passes. Rust never makes one, so each is NULL or what the header says that it is.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::path::Path;

use crate::status::{Failure, Outcome, Status, guard};

/// A parameter that must not be NULL.
pub fn given<T>(pointer: Option<T>, name: &str) -> Outcome<T> {
    pointer.ok_or_else(|| Failure::call(format_args!("`{name}` is NULL")))
}

/// A text for C, in which a NUL would be the end.
pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// `const char *`.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    fn bytes(&self, name: &str) -> Outcome<&[u8]> {
        let start = given((!self.0.is_null()).then_some(self.0), name)?;
        // SAFETY: a text that is not NULL ends in a NUL, and lasts for the call.
        Ok(unsafe { CStr::from_ptr(start) }.to_bytes())
    }

    pub fn get(&self, name: &str) -> Outcome<&str> {
        str::from_utf8(self.bytes(name)?).map_err(|error| Failure::call(format_args!("`{name}` is not UTF-8: {error}")))
    }

    /// On Unix a path is any bytes.
    pub fn path(&self, name: &str) -> Outcome<&Path> {
        #[cfg(unix)]
        let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(self.bytes(name)?);
        #[cfg(not(unix))]
        let path = self.get(name)?;
        Ok(Path::new(path))
    }
}

/// A pointer to as many items as another parameter says.
#[repr(transparent)]
pub struct List<T>(*mut T);

impl<T> List<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    fn start(&self, count: usize, name: &str) -> Outcome<*mut T> {
        if count == 0 {
            return Ok(std::ptr::dangling_mut());
        }
        if count > isize::MAX as usize / size_of::<T>() {
            return Err(Failure::call(format_args!("`{name}` cannot have {count} items")));
        }
        given((!self.is_null()).then_some(self.0), name)
    }

    /// `count` is the caller's own.
    pub fn get(&self, count: usize, name: &str) -> Outcome<&[T]> {
        // SAFETY: the caller has this many items there, for the length of the call.
        Ok(unsafe { std::slice::from_raw_parts(self.start(count, name)?, count) })
    }

    /// As [`List::get`], for a list that is written.
    pub fn room(&mut self, count: usize, name: &str) -> Outcome<&mut [MaybeUninit<T>]> {
        // SAFETY: the caller has room for this many items there, which nothing else uses during the call.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start(count, name)?.cast(), count) })
    }
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

/// Where a new handle goes.
pub type NewHandle<'a, T> = Out<'a, Option<Box<T>>>;

impl<T: Default> Out<'_, T> {
    /// Runs a call's body, and stores what it gives, or else 0 or NULL.
    pub fn set(self, body: impl FnOnce() -> Outcome<T>) -> Status {
        guard(|| {
            let place = self.0.ok_or_else(|| Failure::call("the last parameter, for the result, is NULL"))?;
            let result = place.write(T::default());
            *result = body()?;
            Ok(())
        })
    }
}

impl<T> NewHandle<'_, T> {
    pub fn make(self, body: impl FnOnce() -> Outcome<T>) -> Status {
        self.set(|| Ok(Some(Box::new(body()?))))
    }
}
