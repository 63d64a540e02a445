//! AQL queues, and the thread that plays every GPU's packet processor.
//!
//! That one thread takes a packet from each queue in turn, so a kernel's atomics meet no other kernel's. It polls the
//! write indices. A doorbell is only memory here, and with several writers its value can go backwards.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use wavefit_emulator::EmulatorOptions;
use wavefit_emulator::packet::PacketProcessor;

use crate::driver::Driver;
use crate::gpu::Gpu;
use crate::memory::DOORBELLS;
use crate::packets::{self, Action, Packet};
use crate::{Errno, INVALID, abi, lock, report, signals};

/// A page of doorbells has this many, of 8 bytes.
const MOST_QUEUES: u32 = 1024;
/// Of `read_dispatch_id` in `amd_queue_t`. The hardware too finds the queue from that field's address.
const READ_INDEX_OFFSET: u64 = 128;
/// An idle thread sleeps for an eighth of the time for which it has been idle, within these bounds.
const NAPS: [Duration; 2] = [Duration::from_micros(10), Duration::from_millis(2)];

pub struct Queues {
    /// A queue is taken out of its place when it is destroyed, which so waits for its running kernel.
    by_id: Mutex<BTreeMap<u32, Arc<Mutex<Option<Queue>>>>>,
    processors: Mutex<Vec<PacketProcessor>>,
    thread: OnceLock<Option<Thread>>,
}

struct Queue {
    gpu: &'static Gpu,
    ring: u64,
    slots: u64,
    write_index: u64,
    read_index: u64,
    is_active: bool,
    /// When the kernel at its head was first seen.
    delayed_since: Option<Instant>,
}

impl Queues {
    pub fn new(gpus: &[Gpu]) -> Result<Queues, String> {
        let processors: Result<_, _> = gpus.iter().map(|gpu| PacketProcessor::new(gpu.target)).collect();
        let processors = Mutex::new(processors.map_err(|error| error.to_string())?);
        Ok(Queues { by_id: Mutex::default(), processors, thread: OnceLock::new() })
    }

    /// With no queue of a copy engine, ROCr copies with kernels.
    pub fn create(&self, driver: &'static Driver, request: &mut abi::CreateQueue) -> crate::Result {
        let slots = u64::from(request.ring_bytes) / packets::BYTES;
        if request.queue_type != abi::QUEUE_TYPE_AQL || slots == 0 {
            return Err(INVALID);
        }
        let queue = Queue {
            gpu: driver.gpu(request.gpu_id)?,
            ring: request.ring_address,
            slots,
            write_index: request.write_index_address,
            read_index: request.read_index_address,
            is_active: request.percentage > 0,
            delayed_since: None,
        };
        let start = || thread::Builder::new().name("packet processor".into()).spawn(|| driver.queues.serve(driver));
        self.thread.get_or_init(|| Some(start().ok()?.thread().clone())).as_ref().ok_or(Errno(libc::EAGAIN))?;

        let mut queues = lock(&self.by_id);
        request.queue_id = (0..MOST_QUEUES).find(|id| !queues.contains_key(id)).ok_or(Errno(libc::ENOMEM))?;
        request.doorbell_offset = DOORBELLS + (u64::from(queue.gpu.index) << 32) + 8 * u64::from(request.queue_id);
        queues.insert(request.queue_id, Arc::new(Mutex::new(Some(queue))));
        Ok(())
    }

    /// ROCr suspends a queue by giving it no share of the GPU.
    pub fn update(&self, request: &abi::UpdateQueue) -> crate::Result {
        let place = lock(&self.by_id).get(&request.queue_id).cloned().ok_or(INVALID)?;
        lock(&place).as_mut().ok_or(INVALID)?.is_active = request.percentage > 0;
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> crate::Result {
        let place = lock(&self.by_id).remove(&id).ok_or(INVALID)?;
        lock(&place).take();
        Ok(())
    }

    /// Ends the thread's nap, because the host is about to wait for it.
    pub fn wake(&self) {
        if let Some(Some(thread)) = self.thread.get() {
            thread.unpark();
        }
    }

    /// It returns after a fault, upon which the driver stops all the queues of a process.
    fn serve(&self, driver: &Driver) {
        let (mut processors, mut last_busy) = (lock(&self.processors), Instant::now());
        loop {
            let (places, mut was_busy) = (Vec::from_iter(lock(&self.by_id).values().cloned()), false);
            for place in places {
                let mut place = lock(&place);
                let Some(queue) = place.as_mut().filter(|queue| queue.is_active) else { continue };
                let processor = &mut processors[queue.gpu.index as usize];
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| queue.step(driver, processor)));
                match outcome.unwrap_or_else(|_| Err("the emulator panicked".into())) {
                    Ok(has_advanced) => was_busy |= has_advanced,
                    Err(reason) => {
                        report(format_args!("GPU {} ({}): {reason}", queue.gpu.index, queue.gpu.target));
                        return driver.events.raise_fault(queue.gpu.id());
                    }
                }
            }
            if was_busy {
                last_busy = Instant::now();
            } else {
                thread::park_timeout((last_busy.elapsed() / 8).clamp(NAPS[0], NAPS[1]));
            }
        }
    }
}

impl Queue {
    /// Processes the packet at its head, if there is one and it is ready.
    fn step(&mut self, driver: &Driver, processor: &mut PacketProcessor) -> Result<bool, String> {
        let memory = driver.memory.view(self.gpu);
        // SAFETY: the indices are atomic integers.
        let (read, write) =
            unsafe { (memory.at::<AtomicU64>(self.read_index)?, memory.at::<AtomicU64>(self.write_index)?) };
        let index = read.load(Relaxed);
        if write.load(Acquire) <= index {
            return Ok(false);
        }
        let address = self.ring + index % self.slots * packets::BYTES;
        // SAFETY: so are the words of a slot.
        let slot: &[AtomicU64; 8] = unsafe { memory.at(address) }?;
        // A writer claims the slot first, and gives it a type last.
        if slot[0].load(Acquire) as u8 == packets::INVALID {
            return Ok(false);
        }
        let (packet, start) = (Packet(slot.each_ref().map(|word| word.load(Relaxed))), signals::now());
        match packet.action(&memory)? {
            Action::Wait => return Ok(false),
            Action::Pass => {}
            Action::FlushCaches => processor.forget_code(),
            Action::Dispatch => {
                if self.delayed_since.get_or_insert_with(Instant::now).elapsed() < driver.settings.delay {
                    return Ok(false);
                }
                self.delayed_since = None;
                let (queue, mut options) =
                    (self.read_index.wrapping_sub(READ_INDEX_OFFSET), EmulatorOptions::default());
                options.checks_hazards = driver.settings.checks_hazards && !packet.is_rocrs(&memory);
                processor
                    .dispatch(&packet.bytes(), address, queue, &memory, &options)
                    .map_err(|error| error.to_string())?;
            }
        }
        slot[0].store(packet.0[0] & !0xffff | u64::from(packets::INVALID), Relaxed);
        read.store(index + 1, Release);
        if packet.completion_signal() != 0 {
            signals::complete(&memory, &driver.events, packet.completion_signal(), start)?;
        }
        Ok(true)
    }
}
