//! Reads `hipDeviceProp_t`, whose layout changed in HIP 6.
//!
//! HIP 6 and 7 export the query under a new name with the new layout. The plain name keeps the old layout in every
//! version, so the name that is found decides the offsets.

use std::env;
use std::ffi::{c_int, c_void};

use libloading::Library;
use wavefit_amdgpu::Processor;

use crate::gpu::Status;

/// Of the name, which starts the structure, and of `gcnArchName`.
const TEXT_BYTES: usize = 256;

#[derive(Clone, Copy)]
struct Layout {
    symbol: &'static str,
    total_global_mem: usize,
    multi_processor_count: usize,
    gcn_arch_name: usize,
}

const NEW: Layout = Layout {
    symbol: "hipGetDevicePropertiesR0600",
    total_global_mem: 288,
    multi_processor_count: 388,
    gcn_arch_name: 1160,
};
const OLD: Layout =
    Layout { symbol: "hipGetDeviceProperties", total_global_mem: 256, multi_processor_count: 336, gcn_arch_name: 396 };

/// Room for either layout (1472 and 792 bytes), and for one that has grown.
#[repr(C, align(8))]
struct Buffer([u8; 4096]);

/// What the loader needs to know of a device.
pub(super) struct Properties {
    pub name: String,
    /// Such as `gfx90a:sramecc+:xnack-`.
    pub target_id: String,
    pub memory_bytes: u64,
    pub multiprocessors: i32,
}

impl Properties {
    /// HIP's multiprocessor has four SIMDs: it is a WGP where there are WGPs, and a compute unit elsewhere. If HIP is
    /// told not to use WGPs, it counts their halves.
    pub fn simds(&self, processor: &Processor) -> u32 {
        let uses_wgps = |value: String| value == "true" || value.trim().parse().is_ok_and(|number: i32| number != 0);
        let counts_halves = processor.has_wgps() && !env::var("GPU_ENABLE_WGP_MODE").map_or(true, uses_wgps);
        match self.multiprocessors {
            ..=0 => processor.typical_simds(),
            count => (count as u32).saturating_mul(if counts_halves { 2 } else { 4 }),
        }
    }
}

/// A library's newest query, and the layout that it writes.
pub(super) struct Query {
    function: unsafe extern "C" fn(*mut c_void, c_int) -> Status,
    layout: Layout,
}

impl Query {
    /// The error is the name that every version should have.
    pub fn resolve(library: &'static Library) -> Result<Query, &'static str> {
        // SAFETY: both functions have this type, and the library stays loaded.
        let find = |layout: Layout| Some(Query { function: *unsafe { library.get(layout.symbol) }.ok()?, layout });
        find(NEW).or_else(|| find(OLD)).ok_or(OLD.symbol)
    }

    pub fn symbol(&self) -> &'static str {
        self.layout.symbol
    }

    /// The properties are meaningful only if the status is success.
    pub fn run(&self, device: c_int) -> (Status, Properties) {
        let mut buffer = Buffer([0; _]);
        // SAFETY: the buffer is larger than the structure, and as aligned.
        let status = unsafe { (self.function)((&raw mut buffer).cast(), device) };
        let text = |offset: usize| {
            let bytes = buffer.0[offset..offset + TEXT_BYTES].split(|&byte| byte == 0).next();
            String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
        };
        let memory_bytes = u64::from_ne_bytes(std::array::from_fn(|at| buffer.0[self.layout.total_global_mem + at]));
        let multiprocessors =
            i32::from_ne_bytes(std::array::from_fn(|at| buffer.0[self.layout.multi_processor_count + at]));
        (
            status,
            Properties { name: text(0), target_id: text(self.layout.gcn_arch_name), memory_bytes, multiprocessors },
        )
    }
}
