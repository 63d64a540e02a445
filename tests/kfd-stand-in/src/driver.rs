//! The driver's state in this process, and the files through which it is reached.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::process;
use std::sync::OnceLock;

use crate::events::Events;
use crate::gpu::Gpu;
use crate::memory::{Memory, anonymous_file};
use crate::queues::Queues;
use crate::settings::Settings;
use crate::{Errno, INVALID, Result, report, topology};

static DRIVER: OnceLock<Option<Driver>> = OnceLock::new();

pub struct Driver {
    pub settings: Settings,
    pub memory: Memory,
    pub events: Events,
    pub queues: Queues,
    topology: BTreeMap<String, String>,
    process: u32,
}

impl Driver {
    /// The real driver refuses a forked child too, which would otherwise free its parent's memory as it exits.
    pub fn get() -> Result<&'static Driver> {
        let driver = DRIVER.get_or_init(|| Driver::start().inspect_err(|reason| report(reason)).ok());
        let driver = driver.as_ref().ok_or(Errno(libc::ENODEV))?;
        if driver.process == process::id() { Ok(driver) } else { Err(Errno(libc::EBADF)) }
    }

    pub fn if_started() -> Option<&'static Driver> {
        DRIVER.get()?.as_ref()
    }

    fn start() -> std::result::Result<Driver, String> {
        let settings = Settings::from_environment()?;
        let memory = Memory::new(settings.gpus.len()).map_err(|error| format!("no memory for the GPUs: {error}"))?;
        let (queues, topology) = (Queues::new(&settings.gpus)?, topology::files(&settings.gpus));
        Ok(Driver { settings, memory, events: Events::default(), queues, topology, process: process::id() })
    }

    pub fn gpu(&self, id: u32) -> Result<&Gpu> {
        self.settings.gpus.iter().find(|gpu| gpu.id() == id).ok_or(INVALID)
    }

    /// All the device files are the one file that holds the GPUs' memory, so that `mmap` works on them as it is. A
    /// render node's position, which nothing else uses, is its minor number.
    pub fn open(&self, path: &str) -> Result<File> {
        if let Some(part) = path.strip_prefix(topology::ROOT) {
            return self.open_topology(part.trim_end_matches('/'));
        }
        let mut file = self.memory.reopen()?;
        if let Some(minor) = path.strip_prefix("/dev/dri/renderD") {
            let gpu = self.settings.gpus.iter().find(|gpu| minor.parse() == Ok(gpu.render_minor()));
            file.seek(SeekFrom::Start(gpu.ok_or(Errno(libc::ENOENT))?.render_minor().into()))?;
        }
        Ok(file)
    }

    pub fn gpu_behind(&self, descriptor: c_int) -> Option<&Gpu> {
        // SAFETY: this only asks for the position.
        let position =
            self.memory.is_backing(descriptor).then(|| unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) })?;
        self.settings.gpus.iter().find(|gpu| position == gpu.render_minor().into())
    }

    fn open_topology(&self, path: &str) -> Result<File> {
        if let Some(text) = self.topology.get(path) {
            let mut file = anonymous_file(c"topology")?;
            file.write_all(text.as_bytes())?;
            file.rewind()?;
            return Ok(file);
        }
        // A directory is only ever listed, so one with the same entries will do.
        let below = self.topology.keys().filter_map(|file| file.strip_prefix(path)?.strip_prefix('/'));
        let entries = Vec::from_iter(BTreeSet::from_iter(below.filter_map(|rest| rest.split('/').next())));
        if entries.is_empty() {
            return Err(Errno(libc::ENOENT));
        }
        let listing = self.settings.folder.join(entries.join("-"));
        let made = entries.iter().try_for_each(|entry| fs::create_dir_all(listing.join(entry)));
        made.inspect_err(|error| report(format_args!("{}: {error}", listing.display())))?;
        Ok(File::open(listing)?)
    }
}
