//! A bundle that kernels can be taken from.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use wavefit_amdgpu::{OffloadEntry, write_offload_bundle};
use wavefit_bundle::{Archive, BundleError, KernelCode};

use super::parts::{self, Part};
use super::stored::Stored;
use crate::{Device, Kernel, Result, Signature, Target, TaskCode};

/// Kernels that were compiled ahead of time for a list of targets. Using one needs no LLVM. Cloning it is cheap.
///
/// A bundle holds machine code. Its checksum finds accidents, so trust one only as far as you would a shared library.
#[derive(Clone)]
pub struct Bundle(Arc<[Part]>);

impl Bundle {
    /// Opens a bundle's file, or the folder of a split bundle, of which only the file that a device needs is ever read.
    pub fn open(path: impl AsRef<Path>) -> Result<Bundle> {
        Ok(Bundle(Part::all_at(path.as_ref())?.into()))
    }

    /// Takes the bytes of a bundle's file: a `Vec<u8>`, or the slice that `include_bytes!` gives.
    pub fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Bundle> {
        Ok(Bundle(Arc::new([Part::of(Archive::read(bytes.into())?, None)])))
    }

    /// The IDs of its targets. A newer Wavefit may have written some that this one cannot parse, and so never picks.
    pub fn target_ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|part| &part.target_ids).map(String::as_str)
    }

    /// What its kernels take and return. Of a split bundle, this reads the first file unless one has been read.
    pub fn signatures(&self) -> Result<&[Signature]> {
        Ok(self.any_archive()?.signatures())
    }

    /// The target whose code a GPU of this target ID gets: its own processor with the most features stated, else its
    /// generic target, else `amdgcnspirv`. An NVIDIA GPU gets the newest PTX that it runs.
    pub fn target_for(&self, device: Target) -> Result<Target> {
        self.select(self.targets(), device)
    }

    /// Prepares one of its kernels on a device, with the code that suits that best.
    pub fn kernel(&self, device: &Device, name: &str) -> Result<Kernel> {
        let info = device.info();
        // Only ROCm can finish SPIR-V.
        let usable = self.targets().filter(|&target| target != Target::SPIRV || !info.emulated);
        let target = self.select(usable, info.target)?;
        Kernel::with_source(device, Box::new(Stored { code: self.kernel_code(target, name)?, target }))
    }

    /// Every variant of every task of a kernel, for exactly this target.
    pub fn code(&self, target: Target, kernel: &str) -> Result<Vec<TaskCode>> {
        let code = self.kernel_code(target, kernel)?;
        let variants = (0..code.entries.len()).flat_map(|task| code.variants(task).map(move |own| (task, own)));
        Ok(variants
            .map(|(task, (variant, entry))| {
                TaskCode::new(&code.image, target, entry.symbol.clone(), &code.plan, (task, variant))
            })
            .collect())
    }

    /// For each target, a file name and a bundle with that target alone. A folder with any of them can be opened.
    pub fn split(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let archives = self.0.iter().map(Part::archive).collect::<Result<Vec<_>>>()?;
        Ok(archives.into_iter().flat_map(Archive::split).map(|(id, file)| (parts::file_name(id), file)).collect())
    }

    /// A clang offload bundle with a kernel's code for AMD GPUs, the most specific first. It has no launch plan.
    pub fn offload_bundle(&self, kernel: &str) -> Result<Vec<u8>> {
        let mut targets: Vec<_> =
            self.targets().filter(|&target| target.amd().is_some() || target == Target::SPIRV).collect();
        targets.sort_by_key(|&target| wavefit_bundle::preference(target));
        if targets.is_empty() {
            return Err(BundleError::BadRequest { reason: "there is no code for AMD GPUs to export".into() }.into());
        }
        let code = targets.iter().map(|&target| self.kernel_code(target, kernel)).collect::<Result<Vec<_>>>()?;
        let entries = targets.iter().zip(&code).map(|(target, code)| match target.amd() {
            Some(amd) => OffloadEntry::code_object(amd, &code.image),
            None => OffloadEntry::spirv(&code.image),
        });
        Ok(write_offload_bundle(&entries.collect::<Vec<_>>()).map_err(BundleError::from)?)
    }

    /// The name and version of what wrote it, such as `wavefit 0.1.0`.
    pub fn producer(&self) -> Result<&str> {
        Ok(self.any_archive()?.producer())
    }

    fn any_archive(&self) -> Result<&Archive> {
        self.0.iter().find_map(Part::loaded).map_or_else(|| self.0[0].archive(), Ok)
    }

    fn targets(&self) -> impl Iterator<Item = Target> {
        self.target_ids().filter_map(|id| id.parse().ok())
    }

    fn select(&self, targets: impl Iterator<Item = Target>, device: Target) -> Result<Target> {
        wavefit_bundle::select(targets, device).ok_or_else(|| self.lacks(device).into())
    }

    fn lacks(&self, device: Target) -> BundleError {
        BundleError::NoCode { device, targets: self.target_ids().map(String::from).collect() }
    }

    fn kernel_code(&self, target: Target, name: &str) -> Result<KernelCode> {
        let part = self.0.iter().find(|part| part.target_ids.iter().any(|id| id.parse() == Ok(target)));
        let part = part.ok_or_else(|| self.lacks(target))?;
        part.archive()?.code(target, name).map_err(|error| part.blame(error))
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Bundle({})", self.target_ids().collect::<Vec<_>>().join(", "))
    }
}
