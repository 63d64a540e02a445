//! Kernels and their launches.

use std::ffi::{CString, c_char, c_void};

use smallvec::SmallVec;
use wavefit::{Kernel, Observer, Stream};

use crate::pointers::{List, c_text, given};
use crate::status::{Failure, Outcome, Status, guard};
use crate::values::{Type, Value};

/// `wavefit_parameter`.
#[repr(C)]
struct Parameter {
    name: *const c_char,
    ty: Type,
    writable: i32,
    rank: usize,
    is_array: i32,
}

type Print = extern "C" fn(context: *mut c_void, line: *const c_char, length: usize);

#[derive(Clone, Copy)]
struct Printer(Print, *mut c_void);

impl Observer for Printer {
    fn printed(&mut self, line: &str) {
        let ended = [line.as_bytes(), b"\0"].concat();
        self.0(self.1, ended.as_ptr().cast(), line.len());
    }
}

pub struct KernelHandle {
    kernel: Kernel,
    /// Each with the text that its name points to.
    parameters: Vec<(Parameter, CString)>,
    warnings: Vec<CString>,
    printer: Option<Printer>,
}

impl From<Kernel> for KernelHandle {
    fn from(kernel: Kernel) -> KernelHandle {
        let parameters = kernel.signature().parameters.iter().map(|own| {
            let (name, ty) = (c_text(&own.name), Type::of(own.ty));
            (
                Parameter {
                    name: name.as_ptr(),
                    ty,
                    writable: own.mutable.into(),
                    rank: own.dims.len(),
                    is_array: own.is_array().into(),
                },
                name,
            )
        });
        let warnings = kernel.warnings().iter().map(|warning| c_text(&warning.render())).collect();
        KernelHandle { parameters: parameters.collect(), warnings, kernel, printer: None }
    }
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_kernel_parameter(handle: Option<&KernelHandle>, index: usize) -> Option<&Parameter> {
    Some(&handle?.parameters.get(index)?.0)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_kernel_warning(handle: Option<&KernelHandle>, index: usize) -> *const c_char {
    handle.and_then(|handle| handle.warnings.get(index)).map_or(std::ptr::null(), |warning| warning.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_kernel_result_type(handle: Option<&KernelHandle>, index: usize) -> Type {
    handle
        .and_then(|handle| handle.kernel.signature().results.get(index))
        .map_or_else(Type::default, |&ty| Type::of(ty))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_kernel_set_printer(
    handle: Option<&mut KernelHandle>,
    print: Option<Print>,
    context: *mut c_void,
) -> Status {
    guard(|| given(handle, "kernel").map(|handle| handle.printer = print.map(|print| Printer(print, context))))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_kernel_launch(
    handle: Option<&KernelHandle>,
    stream: Option<&Stream>,
    arguments: List<Value<'_>>,
    argument_count: usize,
    mut results: List<Value<'_>>,
    result_count: usize,
) -> Status {
    guard(|| {
        let &KernelHandle { ref kernel, printer, .. } = given(handle, "kernel")?;
        let (name, own_count) = (&kernel.signature().kernel, kernel.signature().results.len());
        if ![0, own_count].contains(&result_count) {
            return Err(Failure(Status::Arguments, format!("`{name}` has {own_count} results, not {result_count}")));
        }
        let convert = |(place, value): (usize, &_)| {
            Value::argument(value)
                .map_err(|Failure(status, cause)| Failure(status, format!("arguments[{place}]: {cause}")))
        };
        let arguments = arguments.get(argument_count, "arguments")?.iter().enumerate().map(convert);
        let arguments = arguments.collect::<Outcome<SmallVec<[_; 16]>>>()?;
        let room = results.room(result_count, "results")?;
        let values = match (stream, printer) {
            (None, None) => kernel.launch(&arguments),
            (None, Some(mut printer)) => kernel.launch_observed(&arguments, &mut printer),
            (Some(stream), None) => kernel.launch_on(stream, &arguments),
            (Some(stream), Some(mut printer)) => kernel.launch_observed_on(stream, &arguments, &mut printer),
        }?;
        if values.len() < room.len() {
            return Err(Failure(Status::KernelFailed, format!("`{name}` ended without its results")));
        }
        room.iter_mut().zip(values).for_each(|(place, value)| _ = place.write(Value::of(value)));
        Ok(())
    })
}
