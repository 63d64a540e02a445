//! AQL packets on the host's memory, as a driver hands them over.

use std::cell::Cell;

use wavefit_amdgpu::CodeObject;
use wavefit_emulator::EmulatorOptions;
use wavefit_emulator::packet::{AddressSpace, HostAllocation, PacketProcessor};
use wavefit_runtime::driver::{DeviceError, Executed};

use crate::support::{Chip, GFX942, compile_hip};
use crate::{arguments, on_chips};

const BYTES: u64 = 1 << 16;
const CODE: u64 = 0x7f00_0000_0000;
const ARGUMENTS: u64 = CODE + BYTES;
const PACKET: u64 = ARGUMENTS + 0x1000;
const QUEUE: u64 = ARGUMENTS + 0x2000;
const DATA: u64 = CODE + 2 * BYTES;

/// Three allocations that are neighbours for the GPU only.
struct Mapped([Vec<Cell<u8>>; 3]);

// SAFETY: the vectors live as long as the address space, and cells may be written through a shared reference.
unsafe impl AddressSpace for Mapped {
    fn find(&self, address: u64) -> Option<HostAllocation> {
        let cells = self.0.get((address.checked_sub(CODE)? / BYTES) as usize)?;
        Some(HostAllocation { address: address - address % BYTES, bytes: BYTES, host: cells.as_ptr() as *mut u8 })
    }
}

impl Mapped {
    fn byte(&self, address: u64) -> &Cell<u8> {
        &self.0[((address - CODE) / BYTES) as usize][(address % BYTES) as usize]
    }

    fn write(&self, address: u64, bytes: &[u8]) {
        (address..).zip(bytes).for_each(|(at, &byte)| self.byte(at).set(byte));
    }

    fn word(&self, address: u64) -> u32 {
        u32::from_le_bytes([0, 1, 2, 3].map(|index| self.byte(address + index).get()))
    }
}

struct Gpu {
    chip: Chip,
    memory: Mapped,
    processor: PacketProcessor,
    packet: [u8; 64],
}

impl Gpu {
    fn new(chip: Chip, source: &str) -> Gpu {
        let memory = Mapped([(); 3].map(|()| vec![Cell::new(0); BYTES as usize]));
        let mut gpu = Gpu { chip, memory, processor: PacketProcessor::new(chip.target()).unwrap(), packet: [0; 64] };
        gpu.load(source);
        gpu
    }

    fn load(&mut self, source: &str) {
        let image = compile_hip(self.chip, &format!("#include \"device.h\"\n{source}"), &[]);
        let object = CodeObject::parse(&image).unwrap();
        object.segments.iter().for_each(|segment| self.memory.write(CODE + segment.address, &segment.bytes));
        let (descriptor, entry) = (object.kernels[0].descriptor, CODE + object.kernels[0].code.start);
        let kernel = entry.wrapping_add_signed(-descriptor.entry_offset);
        self.packet[..4].copy_from_slice(&arguments![2u16, 3u16]);
        let sizes = [descriptor.private_segment_size, descriptor.group_segment_size];
        self.packet[24..48].copy_from_slice(&arguments![sizes[0], sizes[1], kernel, ARGUMENTS]);
    }

    fn run(&mut self, items: [u32; 3], [x, y, z]: [u16; 3], arguments: &[u8]) -> Result<Executed, DeviceError> {
        self.packet[4..24].copy_from_slice(&arguments![x, y, z, items[0], items[1], items[2]]);
        self.memory.write(PACKET, &self.packet);
        self.memory.write(ARGUMENTS, arguments);
        self.processor.dispatch(&self.packet, PACKET, QUEUE, &self.memory, &EmulatorOptions::default())
    }
}

fn check(chip: Chip) {
    let source = "KERNEL(256) mark(int *out, int picked) {
        extern SHARED int present[];
        auto packet = (__attribute__((address_space(4))) short *)__builtin_amdgcn_dispatch_ptr();
        int x = block_x() * packet[2] + thread_x(), y = block_y() * packet[3] + thread_y();
        int thread_z = __builtin_amdgcn_workitem_id_z(), z = __builtin_amdgcn_workgroup_id_z() * packet[4] + thread_z;
        volatile int own[4] = {1, 2, packet[3], 4};
        if ((thread_x() | thread_y() | thread_z) == 0) *present = 0;
        barrier();
        shared_add(present, 1);
        barrier();
        out[(z * 3 + y) * 11 + x] = *present * 10 + own[picked];
    }";
    let mut gpu = Gpu::new(chip, source);
    let message = gpu.run([11, 3, 5], [8, 4, 4], &arguments![DATA, 2]).unwrap_err().to_string();
    assert!(message.contains("outside the block's 0 bytes"), "{message}");
    gpu.packet[28] = 4;
    gpu.run([11, 3, 5], [8, 4, 4], &arguments![DATA, 2]).unwrap();
    for thread in 0..11 * 3 * 5 {
        let present = if thread % 11 < 8 { 8 } else { 3 } * 3 * if thread / 33 < 4 { 4 } else { 1 };
        // The block is higher than the launch, and has not shrunk.
        assert_eq!(gpu.memory.word(DATA + 4 * thread), present * 10 + 4);
    }
    assert_eq!(gpu.memory.word(DATA + 4 * 165), 0);
}

on_chips!(check: gfx90a 64, gfx942 64, gfx1100 32, gfx1201 32);

#[test]
fn code_that_was_replaced_is_decoded_again() {
    let mut gpu = Gpu::new(GFX942, "KERNEL(1) set(int *x) { *x = 1000; }");
    gpu.run([1; 3], [1; 3], &arguments![DATA]).unwrap();
    assert_eq!(gpu.memory.word(DATA), 1000);
    gpu.load("KERNEL(1) set(int *x) { *x = 2000; }");
    gpu.run([1; 3], [1; 3], &arguments![DATA]).unwrap();
    assert_eq!(gpu.memory.word(DATA), 2000);
    gpu.processor.forget_code();
    gpu.run([1; 3], [1; 3], &arguments![DATA - 2]).unwrap();
    assert_eq!(gpu.memory.word(DATA - 2), 2000, "a store across two allocations");
}

#[test]
fn faults_and_bad_packets_are_errors() {
    let mut gpu = Gpu::new(GFX942, "KERNEL(1) set(int *x) { *x = 1; }");
    let good = gpu.packet;
    for (byte, value, items, block, pointer, phrase) in [
        (0, 2, [1; 3], [1; 3], DATA + BYTES, "where nothing is mapped"),
        (0, 2, [1; 3], [1; 3], DATA + BYTES - 1, "reaching past the end"),
        (0, 2, [1, 0, 1], [1; 3], DATA, "empty"),
        (0, 2, [1; 3], [1, 1, 0], DATA, "empty"),
        (0, 2, [1; 3], [u16::MAX; 3], DATA, "more than the hardware's 1024"),
        (0, 3, [1; 3], [1; 3], DATA, "type 3"),
        (31, 1, [1; 3], [1; 3], DATA, "bytes of LDS"),
        (39, 1, [1; 3], [1; 3], DATA, "descriptor is not in mapped memory"),
        (47, 1, [1; 3], [1; 3], DATA, "where nothing is mapped"),
    ] {
        gpu.packet = good;
        gpu.packet[byte] = value;
        let message = gpu.run(items, block, &arguments![pointer]).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

#[test]
fn only_code_behind_the_old_header_is_spared_the_hazard_checks() {
    let mut gpu = Gpu::new(
        GFX942,
        r#"KERNEL(1) carry() {
        asm volatile("v_add_co_u32 v0, vcc, v0, v0; \n v_addc_co_u32 v0, vcc, v0, v0, vcc" ::: "v0", "vcc");
    }"#,
    );
    let message = gpu.run([1; 3], [1; 3], &[]).unwrap_err().to_string();
    assert!(message.contains("wait states"), "{message}");

    let kernel = u64::from_le_bytes(gpu.packet[32..40].try_into().unwrap());
    let entry = kernel + u64::from(gpu.memory.word(kernel + 16));
    let bytes = |start: u64| Vec::from_iter((start..start + 64).map(|at| gpu.memory.byte(at).get()));
    gpu.memory.write(DATA, &bytes(kernel));
    gpu.memory.write(DATA + 16, &arguments![256u64]);
    gpu.memory.write(DATA + 256, &bytes(entry));
    gpu.packet[32..40].copy_from_slice(&DATA.to_le_bytes());
    gpu.run([1; 3], [1; 3], &[]).unwrap();
}
