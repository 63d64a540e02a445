//! The files under `/sys/devices/virtual/kfd/kfd/topology`, as libhsakmt's `topology.c` reads them.
//!
//! Node 0 is the CPU, and has a PCIe link to each GPU.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::thread;

use crate::gpu::{Gpu, VRAM_BYTES};

pub const ROOT: &str = "/sys/devices/virtual/kfd/kfd/topology";

const AMD: u64 = 0x1002;
/// It is in no table of products, so the target's version decides what the GPU is.
const DEVICE_ID: u64 = 0x7fff;
/// Watch points, and doorbells that take a packet's 64-bit index.
const CAPABILITIES: u64 = 0x2280;
const CAPABILITY_SRAM_ECC: u64 = 0x400_0000;
const HEAP_SYSTEM: u64 = 0;
/// The host can map all of it, as with a large BAR.
const HEAP_PUBLIC_VRAM: u64 = 1;
const LINK_PCIE: u64 = 2;
const SHADER_ARRAYS: u64 = 4;

/// The text of each file, by its path under the root.
pub fn files(gpus: &[Gpu]) -> BTreeMap<String, String> {
    let mut files = BTreeMap::from([
        ("/generation_id".into(), "1\n".into()),
        ("/system_properties".into(), table(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)])),
    ]);
    let mut add = |node: u32, name: &str, text: String| files.insert(format!("/nodes/{node}/{name}"), text);
    add(0, "gpu_id", "0\n".into());
    add(0, "properties", cpu_properties(gpus.len()));
    add(0, "mem_banks/0/properties", memory_bank(HEAP_SYSTEM, host_memory_bytes()));
    for gpu in gpus {
        add(0, &format!("io_links/{}/properties", gpu.index), link(0, gpu.node()));
        add(gpu.node(), "gpu_id", format!("{}\n", gpu.id()));
        add(gpu.node(), "properties", gpu_properties(gpu));
        add(gpu.node(), "mem_banks/0/properties", memory_bank(HEAP_PUBLIC_VRAM, VRAM_BYTES));
        add(gpu.node(), "io_links/0/properties", link(gpu.node(), 0));
        add(gpu.node(), "caches/0/properties", cache(gpu));
    }
    files
}

fn table(rows: &[(&str, u64)]) -> String {
    rows.iter().map(|(key, value)| format!("{key} {value}\n")).collect()
}

fn host_memory_bytes() -> u64 {
    // SAFETY: the calls take no pointer.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

fn cpu_properties(gpus: usize) -> String {
    table(&[
        ("cpu_cores_count", thread::available_parallelism().map_or(1, NonZero::get) as u64),
        ("simd_count", 0),
        ("mem_banks_count", 1),
        ("caches_count", 0),
        ("io_links_count", gpus as u64),
        ("cpu_core_id_base", 0),
        ("max_engine_clk_ccompute", 2000),
    ])
}

fn first_simd_id(gpu: &Gpu) -> u64 {
    0x8000_0000 + 0x1000 * u64::from(gpu.node())
}

/// As large as the part that `emu:TARGET` plans for, so that both get the same launches.
fn gpu_properties(gpu: &Gpu) -> String {
    let processor = gpu.target.processor();
    let simds = u64::from(processor.typical_simds());
    let (simds_per_cu, arrays_per_engine) = if processor.has_wgps() { (2, 2) } else { (4, 1) };
    table(&[
        ("cpu_cores_count", 0),
        ("simd_count", simds),
        ("mem_banks_count", 1),
        ("caches_count", 1),
        ("io_links_count", 1),
        ("simd_id_base", first_simd_id(gpu)),
        ("max_waves_per_simd", processor.max_waves_per_simd().into()),
        ("lds_size_in_kb", (processor.lds_bytes() >> 10).into()),
        ("wave_front_size", processor.native_wave_size().into()),
        ("array_count", SHADER_ARRAYS),
        ("simd_arrays_per_engine", arrays_per_engine),
        ("cu_per_simd_array", simds / simds_per_cu / SHADER_ARRAYS),
        ("simd_per_cu", simds_per_cu),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", gpu.target_version().into()),
        ("vendor_id", AMD),
        ("device_id", DEVICE_ID),
        ("location_id", u64::from(gpu.node()) << 8),
        ("drm_render_minor", gpu.render_minor().into()),
        // ROCr divides by this. It copies with kernels when the engines' queues are refused.
        ("num_sdma_engines", 2),
        ("num_sdma_queues_per_engine", 2),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", 2000),
        ("capability", CAPABILITIES | if gpu.has("sramecc") { CAPABILITY_SRAM_ECC } else { 0 }),
        ("unique_id", gpu.id().into()),
        ("num_xcc", 1),
    ])
}

fn memory_bank(heap: u64, bytes: u64) -> String {
    table(&[("heap_type", heap), ("size_in_bytes", bytes), ("flags", 0), ("width", 64), ("mem_clk_max", 1000)])
}

fn link(from: u32, to: u32) -> String {
    table(&[("type", LINK_PCIE), ("node_from", from.into()), ("node_to", to.into()), ("weight", 20), ("flags", 1)])
}

fn cache(gpu: &Gpu) -> String {
    const DATA_OF_A_CU: u64 = 0b1001;
    table(&[
        ("processor_id_low", first_simd_id(gpu)),
        ("level", 1),
        ("size", 16),
        ("cache_line_size", 64),
        ("type", DATA_OF_A_CU),
    ])
}
