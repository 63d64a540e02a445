//! Reads `hipDeviceProp_t`, whose layout changed in HIP 6.
//!
//! HIP 6 and 7 export the query under a new name with the new layout. The plain name keeps the old layout in every
//! version, so the name that is found decides the offsets.

use std::ffi::{c_int, c_void};

use libloading::Library;

use super::raw::Status;

/// Of the name, which starts the structure, and of `gcnArchName`.
const TEXT_BYTES: usize = 256;

#[derive(Clone, Copy)]
struct Layout {
    symbol: &'static str,
    total_global_mem: usize,
    gcn_arch_name: usize,
}

const NEW: Layout = Layout { symbol: "hipGetDevicePropertiesR0600", total_global_mem: 288, gcn_arch_name: 1160 };
const OLD: Layout = Layout { symbol: "hipGetDeviceProperties", total_global_mem: 256, gcn_arch_name: 396 };

/// Room for either layout (1472 and 792 bytes), and for one that has grown.
#[repr(C, align(8))]
struct Buffer([u8; 4096]);

/// What the loader needs to know of a device.
pub(super) struct Properties {
    pub name: String,
    /// Such as `gfx90a:sramecc+:xnack-`.
    pub target_id: String,
    pub memory_bytes: u64,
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
        (status, Properties { name: text(0), target_id: text(self.layout.gcn_arch_name), memory_bytes })
    }
}
