//! What tests use to find the shared library, and to look inside it.
//!
//! A program that links this crate holds the `hip*` functions too, but exports none, so they shadow nothing.

use std::env::{self, consts};
use std::ffi::{CString, c_char};
use std::fs;
use std::path::{Path, PathBuf};

use libloading::Library;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};
use tempfile::TempDir;

/// The shared library that cargo built for the running test, whose package must depend on this one.
///
/// # Panics
/// If it is not there.
pub fn library_path() -> PathBuf {
    let name = format!("{}wavefit_hip_stand_in{}", consts::DLL_PREFIX, consts::DLL_SUFFIX);
    let program = env::current_exe().expect("the running program has a path");
    // Tests and benchmarks are in `deps` with it, examples in a directory beside that, and commands one level up.
    let mut candidates = program.ancestors().skip(1).take(2).map(|directory| directory.join("deps").join(&name));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| {
        panic!("{name} is not near {}; make wavefit-hip-stand-in a dev-dependency", program.display())
    })
}

/// A private copy of the library, whose devices, counts and faults no other test shares.
///
/// ```text
/// let stand_in = wavefit_hip_stand_in::StandIn::new("gfx942,gfx1100");
/// let second = Hip::open_library(stand_in.path(), 1).unwrap();
/// assert_eq!(stand_in.calls("hipMalloc"), 0);
/// ```
pub struct StandIn {
    /// Never closed, like HIP, since threads keep its thread-local values.
    library: &'static Library,
    path: PathBuf,
    _directory: TempDir,
}

impl StandIn {
    /// A library with a device for each of these target IDs, which have commas between.
    ///
    /// # Panics
    /// If the library cannot be copied or opened.
    pub fn new(targets: &str) -> StandIn {
        StandIn::without(targets, &[])
    }

    /// Like [`StandIn::new`], but a launch is only counted: nothing is checked or run, and no lock is taken.
    pub fn idle(targets: &str) -> StandIn {
        let stand_in = StandIn::new(targets);
        // SAFETY: this is the function's type.
        unsafe { stand_in.function::<extern "C" fn()>("wavefitStandInIdle")() };
        stand_in
    }

    /// Like [`StandIn::new`], but with no `hipExtModuleLaunchKernel` under either of its names.
    pub fn without_short_blocks(targets: &str) -> StandIn {
        StandIn::without(targets, &["hipExtModuleLaunchKernel", "_Z24hipExtModuleLaunchKernel"])
    }

    /// Like [`StandIn::new`], but without the entry points whose names start with one of `prefixes`.
    ///
    /// # Panics
    /// Also if no name starts with one of them.
    pub fn without(targets: &str, prefixes: &[&str]) -> StandIn {
        // The copies share LLVM but not the lock around its first use, so that must be over before they start.
        wavefit_amdgpu::llvm::initialize();
        let original = library_path();
        // Beside the original, since the system's temporary directory may forbid running code.
        let directory = original.parent().map_or_else(TempDir::new, TempDir::new_in).expect("a temporary directory");
        // Not HIP's name, or the search would take the copy for the process's own HIP in other tests.
        let path = directory.path().join("stand-in.so");
        fs::copy(original, &path).expect("the library can be copied");
        prefixes.iter().for_each(|prefix| hide_exports(&path, prefix));
        // SAFETY: it is this crate's library, which has no initialisers of its own.
        let library = Box::leak(Box::new(unsafe { Library::new(&path) }.expect("the library can be opened")));
        let stand_in = StandIn { library, path, _directory: directory };

        let targets = CString::new(targets).expect("target IDs hold no NUL");
        // SAFETY: this is the function's type, and it is given a C string.
        unsafe {
            stand_in.function::<unsafe extern "C" fn(*const c_char)>("wavefitStandInSetTargets")(targets.as_ptr())
        };
        stand_in
    }

    /// Makes it this version of HIP, for the devices that are opened later.
    pub fn version(self, major: i32, minor: i32) -> StandIn {
        // SAFETY: this is the function's type.
        unsafe {
            self.function::<extern "C" fn(i32)>("wavefitStandInSetVersion")(major * 10_000_000 + minor * 100_000)
        };
        self
    }

    /// What to open as the HIP library.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How often an entry point, such as `hipMalloc`, has been called.
    ///
    /// # Panics
    /// If there is no such entry point, so that a misspelt name does not count as never called.
    pub fn calls(&self, name: &str) -> usize {
        let text = CString::new(name).expect("a name holds no NUL");
        // SAFETY: the first function is not called. The second has this type, and is given a C string.
        unsafe {
            self.function::<*const ()>(name);
            self.function::<unsafe extern "C" fn(*const c_char) -> usize>("wavefitStandInCalls")(text.as_ptr())
        }
    }

    /// The allocations that have not been freed, on all devices.
    pub fn live_allocations(&self) -> usize {
        self.count("wavefitStandInLiveAllocations")
    }

    /// The modules that have not been unloaded, on all devices.
    pub fn live_modules(&self) -> usize {
        self.count("wavefitStandInLiveModules")
    }

    /// The calls of all entry points, but those that name and clear errors.
    pub fn all_calls(&self) -> usize {
        // SAFETY: this is the function's type, and it is given a C string.
        unsafe { self.function::<unsafe extern "C" fn(*const c_char) -> usize>("wavefitStandInCalls")(c"".as_ptr()) }
    }

    /// All that has not been given back: memory, modules, streams, events and graphs.
    pub fn live_objects(&self) -> usize {
        self.live_allocations() + self.live_modules() + self.count("wavefitStandInLiveOthers")
    }

    /// The launches, copies and events that have not run, since nothing has waited for them.
    pub fn pending(&self) -> usize {
        self.count("wavefitStandInPending")
    }

    /// The last launch, as `symbol [grid] [block] on stream: arguments`, with the stream and the arguments in hex.
    pub fn last_launch(&self) -> String {
        self.text("wavefitStandInLastLaunch")
    }

    /// Lets this many calls pass, and has the next fail with the unknown error, 999, and no effect.
    pub fn fail_after(&self, passing: usize) {
        // SAFETY: this is the function's type.
        unsafe { self.function::<extern "C" fn(usize)>("wavefitStandInFailAfter")(passing) };
    }

    /// Undoes [`StandIn::fail_after`], and names the call that failed, if it came to that.
    pub fn stop_failing(&self) -> Option<String> {
        Some(self.text("wavefitStandInStopFailing")).filter(|name| !name.is_empty())
    }

    fn count(&self, name: &str) -> usize {
        // SAFETY: only functions of this type are named.
        unsafe { self.function::<extern "C" fn() -> usize>(name)() }
    }

    fn text(&self, name: &str) -> String {
        let mut text = [0; 8192];
        // SAFETY: only functions of this type are named, and the buffer has the room that they are told of.
        let length = unsafe {
            self.function::<unsafe extern "C" fn(*mut u8, usize) -> usize>(name)(text.as_mut_ptr(), text.len())
        };
        String::from_utf8_lossy(&text[..length]).into_owned()
    }

    /// An entry point, for a test that plays a host with HIP calls of its own.
    ///
    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        *unsafe { self.library.get(name) }.unwrap_or_else(|_| panic!("the HIP stand-in has no `{name}`"))
    }
}

/// Spoils names in the library's table of exports, so that looking them up fails as it does in a HIP that lacks them.
fn hide_exports(library: &Path, prefix: &str) {
    let mut bytes = fs::read(library).expect("the library can be read");
    let file = ElfFile64::<Endianness>::parse(&*bytes).expect("the library is an ELF file");
    let (start, size) = file.section_by_name(".dynstr").and_then(|names| names.file_range()).expect("it has exports");
    let names = bytes[start as usize..][..size as usize].split_mut(|&byte| byte == 0);
    let mut hidden = names.filter(|name| name.starts_with(prefix.as_bytes())).peekable();
    assert!(hidden.peek().is_some(), "the HIP stand-in has no `{prefix}`");
    hidden.for_each(|name| name[0] = b'-');
    fs::write(library, bytes).expect("the library can be written");
}
