//! The structures of the ioctls, from Linux's `kfd_ioctl.h`. Each ends with the last field that is used here.

pub const QUEUE_TYPE_AQL: u32 = 2;

pub const MEMORY_VRAM: u32 = 1;
pub const MEMORY_USER_POINTER: u32 = 1 << 2;

pub const EVENT_SIGNAL: u32 = 0;
pub const EVENT_DEBUG: u32 = 5;
pub const EVENT_MEMORY: u32 = 8;
pub const SIGNAL_EVENT_LIMIT: u32 = 4096;

pub const WAIT_COMPLETE: u32 = 0;
pub const WAIT_TIMEOUT: u32 = 1;
pub const WAIT_FOREVER: u32 = u32::MAX;

#[repr(C)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

#[repr(C)]
pub struct CreateQueue {
    pub ring_address: u64,
    pub write_index_address: u64,
    pub read_index_address: u64,
    pub doorbell_offset: u64,
    pub ring_bytes: u32,
    pub gpu_id: u32,
    pub queue_type: u32,
    pub percentage: u32,
    pub priority: u32,
    pub queue_id: u32,
}

#[repr(C)]
pub struct UpdateQueue {
    pub ring_address: u64,
    pub queue_id: u32,
    pub ring_bytes: u32,
    pub percentage: u32,
}

#[repr(C)]
pub struct ClockCounters {
    pub gpu: u64,
    pub cpu: u64,
    pub system: u64,
    pub system_hertz: u64,
}

#[repr(C)]
pub struct GetApertures {
    pub apertures: *mut Apertures,
    pub count: u32,
}

/// Each is a first and a last address.
#[repr(C)]
pub struct Apertures {
    pub lds: [u64; 2],
    pub scratch: [u64; 2],
    pub global: [u64; 2],
    pub gpu_id: u32,
}

#[repr(C)]
pub struct TileConfig {
    pub tables: [u64; 2],
    pub table_lengths: [u32; 2],
}

#[repr(C)]
pub struct Allocate {
    pub address: u64,
    pub bytes: u64,
    pub handle: u64,
    /// For a user pointer, that pointer.
    pub mmap_offset: u64,
    pub gpu_id: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct Map {
    pub handle: u64,
    pub gpu_ids: *const u32,
    pub gpu_count: u32,
    pub done_count: u32,
}

#[repr(C)]
pub struct AvailableMemory {
    pub bytes: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct CreateEvent {
    pub page_offset: u64,
    pub trigger_data: u32,
    pub event_type: u32,
    pub auto_reset: u32,
    pub node_id: u32,
    pub event_id: u32,
    pub slot: u32,
}

#[repr(C)]
pub struct WaitEvents {
    pub events: *mut EventData,
    pub count: u32,
    pub wait_for_all: u32,
    pub timeout_ms: u32,
    pub result: u32,
}

#[repr(C)]
pub struct EventData {
    pub detail: EventDetail,
    pub extension: u64,
    pub event_id: u32,
}

#[repr(C)]
pub union EventDetail {
    /// Of a signal event: the age at which the caller last saw it, or zero if the caller does not keep ages.
    pub age: u64,
    pub fault: MemoryFault,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MemoryFault {
    pub not_present: u32,
    pub read_only: u32,
    pub no_execute: u32,
    pub imprecise: u32,
    pub address: u64,
    pub gpu_id: u32,
    pub error_type: u32,
}
