//! Loaded PTX and its entry points. A function keeps its module loaded.

use std::ffi::{CString, c_uint, c_void};
use std::ptr;
use std::sync::Arc;

use super::device::{Nvidia, text};
use super::raw;
use crate::driver::{DeviceError, Dispatch, Executed, LoadedFunction, LoadedModule, MAX_GRID};
use crate::gpu::{Context, Module, Parameters};
use crate::queues::Handle;

const LOG_BYTES: usize = 16 << 10;
/// The most threads of a block along x, y and z.
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];

pub(super) struct Loaded(Module<Nvidia>);

impl Loaded {
    pub fn new(context: &Arc<Context<Nvidia>>, ptx: &[u8]) -> Result<Loaded, DeviceError> {
        // The driver would take a binary image for a cubin, and trust the sizes in its headers.
        let ptx = CString::new(ptx).ok().filter(|ptx| ptx.to_str().is_ok_and(|ptx| ptx.contains(".version")));
        let ptx =
            ptx.ok_or(DeviceError::Unloadable { reason: "an NVIDIA GPU takes PTX text, and this is none".into() })?;
        let mut log = vec![0u8; LOG_BYTES];
        let mut options = [raw::JIT_ERROR_LOG_BUFFER, raw::JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        // SAFETY: the image is a C string, there is a value for each option, and the log is as long as they say.
        let loaded = unsafe {
            Module::load(context, ptx.into_bytes_with_nul(), |ptx, module| {
                let (load, count) = (context.vendor.own.cuModuleLoadDataEx, options.len() as c_uint);
                context.check("cuModuleLoadDataEx", load(module, ptx, count, options.as_mut_ptr(), values.as_mut_ptr()))
            })
        };
        loaded.map(Loaded).map_err(|error| match error {
            DeviceError::Cuda { call, code, name, .. } => DeviceError::Cuda { call, code, name, log: text(&log) },
            error => error,
        })
    }
}

impl LoadedModule for Loaded {
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        Ok(Box::new(Function { handle: self.0.function(symbol)?, loaded: self, symbol: symbol.into() }))
    }
}

struct Function {
    loaded: Arc<Loaded>,
    handle: Handle,
    symbol: String,
}

/// CUDA checks these too, but calls each only an invalid value.
#[inline]
fn admit(dispatch: &Dispatch<'_>) -> Result<(), String> {
    let Dispatch { grid, block, .. } = *dispatch;
    let is_within = |sizes: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&sizes[axis]));
    if !is_within(grid, MAX_GRID) {
        Err(format!("a grid of {grid:?} blocks is empty, or more than CUDA's {MAX_GRID:?}"))
    } else if !is_within(block, MAX_BLOCK) {
        Err(format!("a block of {block:?} threads is empty, or more than CUDA's {MAX_BLOCK:?}"))
    } else if dispatch.short_items(false)?.is_some() {
        Err("CUDA has no short last blocks".into())
    } else {
        Ok(())
    }
}

impl LoadedFunction for Function {
    fn resident_blocks(&self, threads: u32) -> u64 {
        let context = &self.loaded.0.context;
        // SAFETY: we hold the module.
        unsafe { context.resident_blocks(self.handle, threads, context.vendor.multiprocessors) }
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        // SAFETY: the default stream is always live.
        unsafe { self.launch_on(0, dispatch) }
    }

    unsafe fn launch_on(&self, stream: Handle, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        let dispatch = &Dispatch { block: wavefit_targets::nvidia_block(dispatch.block), ..*dispatch };
        admit(dispatch).map_err(|reason| DeviceError::BadLaunch { symbol: self.symbol.clone(), reason })?;
        // SAFETY: we hold the module, and the caller vouches for the rest.
        unsafe { self.loaded.0.context.launch(self.handle, stream, dispatch, Parameters::Packed) }.map(|()| None)
    }
}
