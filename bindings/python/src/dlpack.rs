//! DLPack capsules, of version 1 and of the form before it. Python orders the streams.

use std::ffi::{CStr, c_void};
use std::{ptr, slice};

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use wavefit::{Array, Device, Grain, Scalar};

use crate::errors::OrRaise;

const READ_ONLY: u64 = 1;
const CUDA: i32 = 2;
const ROCM: i32 = 10;
const CPU: i32 = 1;

/// The type codes, each with the types that have it.
const TYPES: [(u8, &[Scalar]); 9] = {
    use Scalar::*;
    [
        (0, &[I8, I16, I32, I64]),
        (1, &[U8, U16, U32, U64]),
        (2, &[F16, F32, F64]),
        (4, &[BF16]),
        (6, &[Bool]),
        (10, &[F8E4M3]),
        (11, &[F8E4M3Fnuz]),
        (12, &[F8E5M2]),
        (13, &[F8E5M2Fnuz]),
    ]
};

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const usize,
    strides: *const isize,
    byte_offset: u64,
}

type Deleter<T> = Option<unsafe extern "C" fn(*mut T)>;

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Deleter<Legacy>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Versioned>,
    flags: u64,
    tensor: Tensor,
}

/// What a capsule holds.
trait Managed: Sized + 'static {
    const NAME: &'static CStr;
    const USED: &'static CStr;
    fn new(tensor: Tensor, deleter: Deleter<Self>, flags: u64) -> Self;
    fn deleter(&self) -> Deleter<Self>;
    /// The tensor and its flags, unless it is of a later major version.
    fn contents(&self) -> Option<(&Tensor, u64)>;
}

impl Managed for Legacy {
    const NAME: &'static CStr = c"dltensor";
    const USED: &'static CStr = c"used_dltensor";

    fn new(tensor: Tensor, deleter: Deleter<Self>, _: u64) -> Self {
        Legacy { tensor, context: ptr::null_mut(), deleter }
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        Some((&self.tensor, 0))
    }
}

impl Managed for Versioned {
    const NAME: &'static CStr = c"dltensor_versioned";
    const USED: &'static CStr = c"used_dltensor_versioned";

    fn new(tensor: Tensor, deleter: Deleter<Self>, flags: u64) -> Self {
        Versioned { version: [1, 1], context: ptr::null_mut(), deleter, flags, tensor }
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        (self.version[0] == 1).then_some((&self.tensor, self.flags))
    }
}

/// The tensor of a capsule that nobody has consumed.
fn peek<M: Managed>(capsule: *mut ffi::PyObject) -> Option<*mut M> {
    // SAFETY: the object is alive and the thread attached. The first call accepts any object, and guards the second.
    unsafe {
        (ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast())
    }
}

unsafe extern "C" fn delete_unless_consumed<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: an unconsumed capsule owns its tensor, and is being destroyed.
    peek::<M>(capsule)
        .inspect(|&managed| unsafe { (*managed).deleter().into_iter().for_each(|delete| delete(managed)) });
}

/// A capsule that owns `managed`.
fn wrap<M: Managed>(py: Python<'_>, managed: *mut M) -> PyResult<Bound<'_, PyAny>> {
    // SAFETY: the name is static, and the call gives a new reference or sets an exception.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(managed.cast(), M::NAME.as_ptr(), Some(delete_unless_consumed::<M>)),
        )
    }
}

/// The array in a capsule, and whether it may be written.
pub fn import(device: &Device, capsule: &Bound<'_, PyAny>) -> PyResult<(Array, bool)> {
    (peek::<Versioned>(capsule.as_ptr()).map(|managed| consume(device, capsule, managed)))
        .or_else(|| peek::<Legacy>(capsule.as_ptr()).map(|managed| consume(device, capsule, managed)))
        .unwrap_or_else(|| Err(PyBufferError::new_err("this is no DLPack capsule, or it has been used already")))
}

fn consume<M: Managed>(device: &Device, capsule: &Bound<'_, PyAny>, managed: *mut M) -> PyResult<(Array, bool)> {
    // SAFETY: the capsule's name says that it holds this structure, which lives until its deleter is called.
    let (tensor, flags) =
        unsafe { &*managed }.contents().ok_or_else(|| PyBufferError::new_err("this DLPack version is not 1"))?;
    let Tensor { code, bits, lanes, rank, .. } = *tensor;
    let mut types = TYPES.iter().filter(|row| row.0 == code && lanes == 1).flat_map(|row| row.1);
    let Some(&ty) = types.find(|ty| 8 * ty.bytes() == usize::from(bits)) else {
        return Err(PyBufferError::new_err(format!(
            "a kernel has no DLPack type of code {code}, {bits} bits and {lanes} lanes"
        )));
    };
    if rank < 1 {
        return Err(PyBufferError::new_err("an array needs at least one axis"));
    }
    // SAFETY: there is a length for each axis, and a stride unless that pointer is null.
    let (shape, strides) = unsafe {
        let strides =
            (!tensor.strides.is_null()).then(|| slice::from_raw_parts(tensor.strides, rank as usize).to_vec());
        (slice::from_raw_parts(tensor.shape, rank as usize).to_vec(), strides)
    };
    let row_major =
        |axis: usize| shape[axis + 1..].iter().fold(1isize, |step, &length| step.saturating_mul(length as isize));
    let mut strides = strides.unwrap_or_else(|| (0..shape.len()).map(row_major).collect());
    // CuPy divides a negative stride in bytes as if it were unsigned. This undoes that, and changes no true stride.
    let size = ty.bytes() as isize;
    strides.iter_mut().for_each(|stride| *stride = stride.wrapping_mul(size) / size);
    let address = (tensor.data as u64).wrapping_add(tensor.byte_offset);
    // ROCm has no kind of its own for managed memory, so the kind does not say.
    let grain = if [CPU, CUDA, ROCM].contains(&tensor.device[0]) { device.grain_of(address) } else { Grain::Fine };

    // A capsule of our own takes the tensor over, so that its deleter always runs on an attached thread.
    let owner = wrap(capsule.py(), managed)?.unbind();
    // SAFETY: it is a valid capsule, and the name is static.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED.as_ptr()) };
    // SAFETY: Python has picked the device by the tensor's own word, and the memory lives until the deleter runs.
    let array = unsafe { device.borrow_owned(address, ty, &shape, &strides, grain, owner) };
    Ok((array.or_raise()?, flags & READ_ONLY == 0))
}

#[repr(C)]
struct Exported<M> {
    managed: M,
    /// What the tensor points to.
    kept: (Array, Vec<usize>, Vec<isize>),
}

unsafe extern "C" fn release<M>(managed: *mut M) {
    // SAFETY: this is the first field of the box that `lend` made, and a deleter is called once.
    drop(unsafe { Box::from_raw(managed.cast::<Exported<M>>()) });
}

pub fn export<'py>(
    py: Python<'py>,
    array: &Array,
    device: (i32, i32),
    versioned: bool,
    writable: bool,
) -> PyResult<Bound<'py, PyAny>> {
    match (versioned, writable) {
        (true, _) => lend::<Versioned>(py, array, device, if writable { 0 } else { READ_ONLY }),
        (false, true) => lend::<Legacy>(py, array, device, 0),
        (false, false) => Err(PyBufferError::new_err("a read-only array needs DLPack 1.0 or later")),
    }
}

fn lend<'py, M: Managed>(
    py: Python<'py>,
    array: &Array,
    device: (i32, i32),
    flags: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let ty = array.ty();
    let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
    let row = TYPES.iter().find(|row| row.1.contains(&ty));
    let tensor = Tensor {
        data: array.address() as *mut c_void,
        device: [device.0, device.1],
        rank: array.shape().len() as i32,
        code: row.ok_or_else(|| PyBufferError::new_err(format!("DLPack has no {ty}")))?.0,
        bits: 8 * ty.bytes() as u8,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let managed = M::new(tensor, Some(release::<M>), flags);
    wrap(py, Box::into_raw(Box::new(Exported { managed, kept: (array.clone(), shape, strides) })).cast::<M>())
}
