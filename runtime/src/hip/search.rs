//! Finds the HIP library.
//!
//! A copy that the process has loaded comes first, since a second one can abort it. Then come the roots that the
//! environment names, pip's and conda's layouts, AMD's own roots, and the system's paths. In each place the newest wins.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::gpu::library::{self, Found};

/// How a system names and keeps the library.
#[derive(Clone, Copy)]
struct Platform {
    /// What the name of any copy starts with. Python's wheels add a hash to it.
    stem: &'static str,
    /// Newest first. The bare `.so` is not among them: it may be a HIP that we do not know.
    names: &'static [&'static str],
    /// The name of the copy that PyTorch brings, if it is none of those.
    in_torch: &'static [&'static str],
    /// Under a root.
    directories: &'static [&'static str],
    /// Under a Python prefix. A `*` at the end of a part of a pattern matches anything.
    site_packages: &'static [&'static str],
    /// Under a conda prefix.
    in_conda: &'static str,
    /// Under the root of the file system.
    roots: &'static [&'static str],
    system_directories: &'static [&'static str],
}

const LINUX: Platform = Platform {
    stem: "libamdhip64",
    names: &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"],
    in_torch: &["libamdhip64.so"],
    directories: &["lib", "lib64"],
    site_packages: &["lib/python3*/site-packages", "lib/python3*/dist-packages"],
    in_conda: "lib",
    roots: &["opt/rocm", "opt/rocm/core", "opt/rocm/core-*", "opt/rocm-*"],
    system_directories: &["usr/local/lib64", "usr/lib64"],
};

const WINDOWS: Platform = Platform {
    stem: "amdhip64",
    names: &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"],
    in_torch: &[],
    directories: &["bin"],
    site_packages: &["Lib/site-packages"],
    in_conda: "Library/bin",
    // The driver puts its copy in System32, where the system's loader looks.
    roots: &[],
    system_directories: &[],
};

/// What the places follow from.
struct Machine<'a> {
    platform: Platform,
    variable: &'a dyn Fn(&str) -> Option<OsString>,
    root: &'a Path,
    /// The running program, and the file that holds this code, which is in `site-packages` for Python's module.
    own_files: Vec<PathBuf>,
}

/// Directories of one kind, under the name that people are given, and the copies of the library in them.
struct Place {
    name: String,
    files: Vec<PathBuf>,
}

/// The error says where it looked, and what it found there.
pub(super) fn search() -> Result<Found, Vec<String>> {
    let platform = if cfg!(windows) { WINDOWS } else { LINUX };
    let own_files = env::current_exe().into_iter().chain(library::file_of(search as *const ())).collect();
    let machine = Machine { platform, variable: &library::variable, root: Path::new("/"), own_files };
    let in_process = library::loaded(platform.stem, platform.names);
    search_in(&machine, in_process)
}

fn search_in(machine: &Machine<'_>, in_process: Vec<PathBuf>) -> Result<Found, Vec<String>> {
    let platform = machine.platform;
    let first = Place { name: "the libraries of this process".into(), files: in_process };

    let (mut empty, mut passed_over) = (Vec::new(), Vec::new());
    for Place { name, files } in [first].into_iter().chain(std::iter::once_with(|| machine.places()).flatten()) {
        if files.is_empty() {
            empty.push(format!("{name}: not there"));
        }
        if let Some(found) = library::open_first(files, &mut passed_over) {
            return Ok(Found { passed_over, ..found });
        }
    }
    let found = library::open_first(platform.names.iter().map(PathBuf::from), &mut passed_over);
    // The system's loader names the file that it misses, which is another if it has found HIP.
    let is_absence =
        |reason: &String, name: &&str| reason.starts_with(&format!("{name}: cannot open shared object file"));
    passed_over.retain(|reason| !platform.names.iter().any(|name| is_absence(reason, name)));
    match found {
        Some(found) => Ok(Found { passed_over, ..found }),
        None => {
            Err([passed_over, empty, vec![format!("the system's search for {}", platform.names.join(", "))]].concat())
        }
    }
}

impl Machine<'_> {
    fn places(&self) -> Vec<Place> {
        let Platform { names, in_torch, directories, site_packages, in_conda, roots, system_directories, .. } =
            self.platform;
        let variable = |name| (self.variable)(name).map(PathBuf::from);
        let mut places: Vec<Place> = Vec::new();
        let mut look = |place: &str, base: &Path, pattern: &str, more_names: &[&str]| {
            let files = expand(base, pattern).into_iter().flat_map(|directory| {
                names.iter().chain(more_names).map(move |name| directory.join(name)).filter(|file| file.is_file())
            });
            let files = Vec::from_iter(files.filter(|file| !places.iter().any(|place| place.files.contains(file))));
            match places.last_mut().filter(|last| last.name == place) {
                Some(last) => last.files.extend(files),
                None => places.push(Place { name: place.into(), files }),
            }
        };

        let mut seen = Vec::new();
        for name in ["ROCM_PATH", "ROCM_HOME", "HIP_PATH"] {
            if let Some(root) = variable(name).filter(|root| !seen.contains(root)) {
                let place = format!("{} (${name})", root.display());
                directories.iter().for_each(|directory| look(&place, &root, directory, &[]));
                seen.push(root);
            }
        }

        let is_site = |path: &&Path| path.ends_with("site-packages") || path.ends_with("dist-packages");
        let mut sites: Vec<_> =
            self.own_files.iter().filter_map(|file| file.ancestors().find(is_site)).map(PathBuf::from).collect();
        let own_prefixes = self.own_files.iter().filter_map(|file| Some(file.parent()?.parent()?.to_owned()));
        let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).chain(own_prefixes);
        for prefix in prefixes.chain(variable("HOME").map(|home| home.join(".local"))) {
            sites.extend(site_packages.iter().flat_map(|pattern| expand(&prefix, pattern)));
        }
        for site in sites {
            let place = "pip's rocm-sdk-core and torch";
            look(place, &site, &format!("_rocm_sdk_core*/{}", directories[0]), &[]);
            look(place, &site, "torch/lib", in_torch);
        }
        if let Some(prefix) = variable("CONDA_PREFIX").filter(|prefix| !seen.contains(prefix)) {
            look(&format!("{} ($CONDA_PREFIX)", prefix.display()), &prefix, in_conda, &[]);
        }

        for root in roots {
            directories.iter().for_each(|directory| look("/opt/rocm*", self.root, &format!("{root}/{directory}"), &[]));
        }
        let place = format!("/{}", system_directories.join(", /"));
        system_directories.iter().for_each(|directory| look(&place, self.root, directory, &[]));
        places
    }
}

/// The directories under `base` that a pattern matches, those with the highest numbers in their names first.
fn expand(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let numbers = |name: &str| Vec::from_iter(name.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u64>));
    let children = |directory: PathBuf, part: &str| {
        let Some(start) = part.strip_suffix('*') else { return vec![directory.join(part)] };
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.flat_map(|entry| entry.file_name().into_string()));
        names.retain(|name| name.starts_with(start));
        names.sort_by_cached_key(|name| (Reverse(numbers(name)), name.clone()));
        names.iter().map(|name| directory.join(name)).collect()
    };
    pattern.split('/').fold(vec![base.to_owned()], |directories, part| {
        directories.into_iter().flat_map(|directory| children(directory, part)).filter(|path| path.is_dir()).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes these files and the decoys under a new root, and expects the search to offer just the files, in this order.
    fn assert_order(platform: Platform, variables: &[(&str, &str)], own_file: &str, files: &[&str], decoys: &[&str]) {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        for file in files.iter().chain(decoys).map(|file| root.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let variable = |name: &str| Some(root.join(variables.iter().find(|(own, _)| *own == name)?.1).into());
        let machine = Machine { platform, variable: &variable, root, own_files: vec![root.join(own_file)] };
        let found = machine.places().into_iter().flat_map(|place| place.files);
        assert_eq!(Vec::from_iter(found), Vec::from_iter(files.iter().map(|file| root.join(file))));
    }

    #[test]
    fn linux_layouts_come_in_the_documented_order() {
        let variables = [
            ("HIP_PATH", "hip"),
            ("ROCM_HOME", "home-of-rocm"),
            ("ROCM_PATH", "rocm"),
            ("VIRTUAL_ENV", "venv"),
            ("CONDA_PREFIX", "conda"),
            ("HOME", "user"),
        ];
        let files = [
            "rocm/lib/libamdhip64.so.7",
            "rocm/lib/libamdhip64.so.5",
            "rocm/lib64/libamdhip64.so.6",
            "home-of-rocm/lib/libamdhip64.so.6",
            "hip/lib/libamdhip64.so.5",
            "own/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7",
            "venv/lib/python3.12/site-packages/_rocm_sdk_core_linux_x86_64/lib/libamdhip64.so.7",
            "venv/lib/python3.12/site-packages/torch/lib/libamdhip64.so",
            "conda/lib/python3.9/site-packages/torch/lib/libamdhip64.so",
            "user/.local/lib/python3.11/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7",
            "conda/lib/libamdhip64.so.6",
            "opt/rocm/lib/libamdhip64.so.6",
            "opt/rocm/core/lib/libamdhip64.so.7",
            "opt/rocm/core-7.14/lib/libamdhip64.so.7",
            "opt/rocm/core-7.9/lib/libamdhip64.so.7",
            "opt/rocm-10.0.0/lib/libamdhip64.so.7",
            "opt/rocm-6.4.1/lib/libamdhip64.so.6",
            "opt/rocm-5.7.1/lib/libamdhip64.so.5",
            "usr/lib64/libamdhip64.so.6",
        ];
        let decoys = ["rocm/lib/libamdhip64.so", "opt/rocm/lib/libamdhip64.so.4", "opt/other/lib/libamdhip64.so.6"];
        assert_order(LINUX, &variables, "own/site-packages/wavefit/module.so", &files, &decoys);
    }

    #[test]
    fn a_missing_library_is_a_short_list() {
        let root = tempfile::tempdir().unwrap();
        for directory in ["opt/rocm-6.4.1/lib", "opt/rocm-7.0.0/lib", "venv/lib/python3.12/site-packages"] {
            fs::create_dir_all(root.path().join(directory)).unwrap();
        }
        let variable = |name: &str| match name {
            "ROCM_PATH" | "HIP_PATH" => Some("/nowhere".into()),
            "VIRTUAL_ENV" => Some(root.path().join("venv").into()),
            _ => None,
        };
        let platform = Platform { names: &["libabsent.so.7", "libabsent.so.6"], ..LINUX };
        let machine = Machine { platform, variable: &variable, root: root.path(), own_files: Vec::new() };
        let tried = search_in(&machine, Vec::new()).err().unwrap();
        assert_eq!(
            crate::driver::DeviceError::LibraryNotFound { api: "HIP", tried }.to_string(),
            "the HIP library was not found; tried
  the libraries of this process: not there
  /nowhere ($ROCM_PATH): not there
  pip's rocm-sdk-core and torch: not there
  /opt/rocm*: not there
  /usr/local/lib64, /usr/lib64: not there
  the system's search for libabsent.so.7, libabsent.so.6"
        );
    }

    /// Opening a device passes without the optional ones, so a misspelt name would show only on a GPU.
    #[test]
    fn the_real_library_has_every_entry_point() {
        let found = search().expect("this test needs AMD's HIP library; `scripts/setup --tests` installs it");
        assert_eq!(crate::gpu::Api::resolve(found.library, true).unwrap().missing(), [""; 0]);
    }

    #[test]
    fn windows_has_its_own_names_and_directories() {
        let files = [
            "sdk/bin/amdhip64_7.dll",
            "sdk/bin/amdhip64_6.dll",
            "sdk/bin/amdhip64.dll",
            "venv/Lib/site-packages/_rocm_sdk_core/bin/amdhip64_7.dll",
            "conda/Library/bin/amdhip64_6.dll",
        ];
        let variables = [("HIP_PATH", "sdk"), ("CONDA_PREFIX", "conda")];
        assert_order(WINDOWS, &variables, "venv/Scripts/python.exe", &files, &["sdk/lib/libamdhip64.so.6"]);
    }
}
