//! Allocations, and each GPU's page table.
//!
//! An allocation is either the caller's own pages, or a part of one sparse file, which the caller maps by its offset.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::{io, mem, ptr};

use wavefit_emulator::packet::{AddressSpace, HostAllocation};

use crate::gpu::{Gpu, VRAM_BYTES};
use crate::{Errno, INVALID, Result, abi, lock};

/// No offset is used twice, so the file is far longer than all that a process can allocate.
const FILE_BYTES: u64 = 1 << 60;
/// Doorbells lie above this offset, and allocations above theirs. HIP 5.2 needs its low 32 bits to be zero.
pub const DOORBELLS: u64 = 1 << 39;
const FIRST_OFFSET: u64 = 1 << 40;
/// A multiple of every page size.
const ALIGNMENT: u64 = 1 << 16;

pub fn anonymous_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string, and a descriptor that is returned is ours.
    unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

pub struct Memory {
    file: File,
    /// The file's device and inode.
    identity: (u64, u64),
    tables: Mutex<Tables>,
}

struct Tables {
    by_handle: HashMap<u64, Arc<Allocation>>,
    /// For each GPU, what it can reach, by address.
    mapped: Vec<BTreeMap<u64, Arc<Allocation>>>,
    vram_used: Vec<u64>,
    next_offset: u64,
}

struct Allocation {
    address: u64,
    bytes: u64,
    /// Exposed.
    host: usize,
    /// Whether `host` is our own mapping of the file.
    is_in_file: bool,
    vram_of: Option<usize>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.is_in_file {
            let (host, bytes) = (ptr::with_exposed_provenance_mut(self.host), self.bytes as usize);
            // SAFETY: the mapping is ours, and nothing holds the allocation any more.
            unsafe {
                libc::madvise(host, bytes, libc::MADV_REMOVE);
                libc::munmap(host, bytes);
            }
        }
    }
}

impl Memory {
    pub fn new(gpus: usize) -> io::Result<Memory> {
        let file = anonymous_file(c"kfd")?;
        file.set_len(FILE_BYTES)?;
        let metadata = file.metadata()?;
        let (mapped, vram_used) = (vec![BTreeMap::new(); gpus], vec![0; gpus]);
        let tables = Mutex::new(Tables { by_handle: HashMap::new(), mapped, vram_used, next_offset: FIRST_OFFSET });
        Ok(Memory { file, identity: (metadata.dev(), metadata.ino()), tables })
    }

    /// The file, with a position of its own.
    pub fn reopen(&self) -> io::Result<File> {
        File::options().read(true).write(true).open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))
    }

    pub fn is_backing(&self, descriptor: c_int) -> bool {
        // SAFETY: the status is ours to write, and the call checks the descriptor.
        unsafe {
            let mut status: libc::stat = mem::zeroed();
            libc::fstat(descriptor, &mut status) == 0 && (status.st_dev, status.st_ino) == self.identity
        }
    }

    pub fn available(&self, gpu: &Gpu) -> u64 {
        VRAM_BYTES - lock(&self.tables).vram_used[gpu.index as usize]
    }

    pub fn allocate(&self, gpu: &Gpu, request: &mut abi::Allocate) -> Result {
        let abi::Allocate { address, bytes, flags, .. } = *request;
        if bytes == 0 || address.checked_add(bytes).is_none_or(|end| end > 1 << 47) {
            return Err(INVALID);
        }
        let (mut tables, vram_of) = (lock(&self.tables), (flags & abi::MEMORY_VRAM != 0).then_some(gpu.index as usize));
        if vram_of.is_some_and(|gpu| tables.vram_used[gpu] + bytes > VRAM_BYTES) {
            return Err(Errno(libc::ENOMEM));
        }
        let (offset, is_in_file) = (tables.next_offset, flags & abi::MEMORY_USER_POINTER == 0);
        let host = if is_in_file { self.map(offset, bytes)? } else { request.mmap_offset as usize };
        tables.next_offset += bytes.next_multiple_of(ALIGNMENT);
        if let Some(gpu) = vram_of {
            tables.vram_used[gpu] += bytes;
        }
        tables.by_handle.insert(offset, Arc::new(Allocation { address, bytes, host, is_in_file, vram_of }));
        (request.handle, request.mmap_offset) = (offset, offset);
        Ok(())
    }

    /// The caller may never map the pages, or forbid itself to touch them.
    fn map(&self, offset: u64, bytes: u64) -> Result<usize> {
        let (access, file) = (libc::PROT_READ | libc::PROT_WRITE, self.file.as_raw_fd());
        // SAFETY: the system picks a free address.
        match unsafe { libc::mmap(ptr::null_mut(), bytes as usize, access, libc::MAP_SHARED, file, offset as i64) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error().into()),
            host => Ok(host.expose_provenance()),
        }
    }

    pub fn free(&self, handle: u64) -> Result {
        let mut tables = lock(&self.tables);
        let allocation = tables.by_handle.remove(&handle).ok_or(INVALID)?;
        tables.mapped.iter_mut().for_each(|table| unmap(table, &allocation));
        if let Some(gpu) = allocation.vram_of {
            tables.vram_used[gpu] -= allocation.bytes;
        }
        Ok(())
    }

    pub fn set_mapped(&self, handle: u64, gpu: &Gpu, is_mapped: bool) -> Result {
        let mut tables = lock(&self.tables);
        let allocation = Arc::clone(tables.by_handle.get(&handle).ok_or(INVALID)?);
        let table = &mut tables.mapped[gpu.index as usize];
        if is_mapped {
            table.insert(allocation.address, allocation);
        } else {
            unmap(table, &allocation);
        }
        Ok(())
    }

    pub fn view(&self, gpu: &Gpu) -> View<'_> {
        View { memory: self, gpu: gpu.index as usize, held: RefCell::default() }
    }
}

fn unmap(table: &mut BTreeMap<u64, Arc<Allocation>>, allocation: &Arc<Allocation>) {
    if table.get(&allocation.address).is_some_and(|mapped| Arc::ptr_eq(mapped, allocation)) {
        table.remove(&allocation.address);
    }
}

/// What one GPU can reach. It keeps each allocation that it has found, so that freeing one cannot crash the emulator.
pub struct View<'a> {
    memory: &'a Memory,
    gpu: usize,
    held: RefCell<Vec<Arc<Allocation>>>,
}

impl View<'_> {
    /// The `T` at a GPU's address.
    ///
    /// # Safety
    /// `T` is made of atomic integers.
    pub unsafe fn at<T>(&self, address: u64) -> std::result::Result<&T, String> {
        let found = self.find(address).filter(|found| address - found.address + size_of::<T>() as u64 <= found.bytes);
        let host = found.map(|found| found.host.wrapping_add((address - found.address) as usize).cast::<T>());
        let host = host.filter(|host| host.is_aligned());
        // SAFETY: the bytes are within an allocation that this view keeps, and any bits are a `T`.
        host.map(|host| unsafe { &*host })
            .ok_or_else(|| format!("{address:#x} is misaligned, or not mapped on this GPU"))
    }
}

// SAFETY: the view keeps our own mappings. The caller of the driver keeps its pages while a GPU uses them.
unsafe impl AddressSpace for View<'_> {
    fn find(&self, address: u64) -> Option<HostAllocation> {
        let tables = lock(&self.memory.tables);
        let (_, found) = tables.mapped[self.gpu].range(..=address).next_back()?;
        if address - found.address >= found.bytes {
            return None;
        }
        let mut held = self.held.borrow_mut();
        if !held.iter().any(|own| Arc::ptr_eq(own, found)) {
            held.push(Arc::clone(found));
        }
        let host = ptr::with_exposed_provenance_mut(found.host);
        Some(HostAllocation { address: found.address, bytes: found.bytes, host })
    }
}
