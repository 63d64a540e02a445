//! Which of a bundle's targets a device takes.

use wavefit_targets::{Kind, Target};

/// Sorts targets from the most specific to the most portable.
pub fn preference(target: Target) -> impl Ord {
    match target.kind() {
        Kind::Amd(amd) => (u8::from(amd.processor().is_generic()), -(amd.features().count() as i64)),
        Kind::Nvidia(capability) => (2, -i64::from(capability)),
        Kind::Spirv | Kind::Cpu => (3, 0),
    }
}

/// The device's own processor with the most features stated, else its generic target, else SPIR-V. For NVIDIA, the
/// newest PTX that runs.
pub fn select(targets: impl IntoIterator<Item = Target>, device: Target) -> Option<Target> {
    targets.into_iter().filter(|target| target.runs_on(&device)).min_by_key(|&target| preference(target))
}
