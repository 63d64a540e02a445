//! NumPy's arrays, through `__array_struct__`. Python 3.10's stable ABI lacks the buffer protocol.

use std::ffi::{c_char, c_int, c_void};
use std::slice;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use pyo3::{ffi, intern};
use smallvec::SmallVec;
use wavefit::Scalar;

const C_CONTIGUOUS: c_int = 0x1;
const ALIGNED: c_int = 0x100;
const NOT_SWAPPED: c_int = 0x200;
const WRITEABLE: c_int = 0x400;

/// NumPy's `PyArrayInterface`.
#[repr(C)]
struct Interface {
    two: c_int,
    rank: c_int,
    kind: c_char,
    item_bytes: c_int,
    flags: c_int,
    shape: *const usize,
    strides: *const isize,
    data: *mut c_void,
}

/// A NumPy array whose type a kernel can have.
pub struct NdArray<'py> {
    pub object: Bound<'py, PyAny>,
    pub ty: Scalar,
    pub address: u64,
    pub shape: SmallVec<[usize; 4]>,
    pub byte_strides: SmallVec<[isize; 4]>,
    flags: c_int,
}

impl<'py> NdArray<'py> {
    pub fn of(object: &Bound<'py, PyAny>) -> Option<NdArray<'py>> {
        static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = object.py();
        object.get_type().is_subclass(CLASS.import(py, "numpy", "ndarray").ok()?).ok()?.then_some(())?;
        let capsule = object.getattr(intern!(py, "__array_struct__")).ok()?;
        // SAFETY: NumPy documents this nameless capsule as holding such a structure, which lives as long as it does.
        let interface =
            unsafe { ffi::PyCapsule_GetPointer(capsule.as_ptr(), std::ptr::null()).cast::<Interface>().as_ref() };
        let Some(interface) = interface.filter(|interface| interface.two == 2) else {
            PyErr::take(py);
            return None;
        };
        let (shape, strides) = match interface.rank as usize {
            0 => (&[][..], &[][..]),
            // SAFETY: an array with axes has a length and a stride for each.
            rank => unsafe {
                (slice::from_raw_parts(interface.shape, rank), slice::from_raw_parts(interface.strides, rank))
            },
        };
        Some(NdArray {
            object: object.clone(),
            ty: element_type(interface.kind as u8, interface.item_bytes).or_else(|| extension_type(object))?,
            address: interface.data as u64,
            shape: shape.into(),
            byte_strides: strides.into(),
            flags: interface.flags,
        })
    }

    pub fn is_writable(&self) -> bool {
        self.flags & WRITEABLE != 0
    }

    /// Its strides in elements, if a kernel can use its memory as it is.
    pub fn strides(&self) -> Option<SmallVec<[isize; 4]>> {
        let size = self.ty.bytes() as isize;
        let is_usable = self.flags & (ALIGNED | NOT_SWAPPED) == ALIGNED | NOT_SWAPPED;
        self.byte_strides.iter().map(|stride| (is_usable && stride % size == 0).then(|| stride / size)).collect()
    }

    /// How many bytes it has, if they are row-major without gaps.
    pub fn dense_bytes(&self) -> Option<usize> {
        (self.flags & C_CONTIGUOUS != 0).then(|| self.shape.iter().product::<usize>() * self.ty.bytes())
    }
}

fn element_type(kind: u8, bytes: c_int) -> Option<Scalar> {
    use Scalar::*;
    let by_size = match kind {
        b'b' => [Some(Bool), None, None, None],
        b'i' => [I8, I16, I32, I64].map(Some),
        b'u' => [U8, U16, U32, U64].map(Some),
        b'f' => [None, Some(F16), Some(F32), Some(F64)],
        _ => return None,
    };
    by_size.into_iter().flatten().find(|ty| ty.bytes() == bytes as usize)
}

/// The floats of the `ml_dtypes` package, which only their names tell.
fn extension_type(array: &Bound<'_, PyAny>) -> Option<Scalar> {
    let name: PyBackedStr =
        array.getattr("dtype").and_then(|ty| ty.getattr("type")?.getattr("__name__")?.extract()).ok()?;
    match &*name {
        "bfloat16" => Some(Scalar::BF16),
        "float8_e4m3fn" => Some(Scalar::F8E4M3),
        "float8_e5m2" => Some(Scalar::F8E5M2),
        "float8_e4m3fnuz" => Some(Scalar::F8E4M3Fnuz),
        "float8_e5m2fnuz" => Some(Scalar::F8E5M2Fnuz),
        _ => None,
    }
}
