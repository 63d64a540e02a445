//! What code can be compiled for: an AMD GPU, any AMD GPU through SPIR-V, an NVIDIA GPU, or this machine's processor.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

#![forbid(unsafe_code)]

use std::fmt;
use std::str::FromStr;

pub use wavefit_amdgpu::TargetError;

/// The NVIDIA architectures, oldest first, each with its compute capability. Older ones lack scoped memory orders.
const NVIDIA: [(&str, u32); 12] = [
    ("sm_70", 70),
    ("sm_72", 72),
    ("sm_75", 75),
    ("sm_80", 80),
    ("sm_86", 86),
    ("sm_87", 87),
    ("sm_89", 89),
    ("sm_90", 90),
    ("sm_100", 100),
    ("sm_103", 103),
    ("sm_120", 120),
    ("sm_121", 121),
];

/// The block that an NVIDIA GPU is launched with. It takes at most 64 threads along z, so a deeper block is folded into y.
pub fn nvidia_block(block @ [x, y, z]: [u32; 3]) -> [u32; 3] {
    if z > 64 { [x, y.saturating_mul(z), 1] } else { block }
}

/// What to compile for. It is parsed from a target ID: an AMD one such as `gfx90a:sramecc+:xnack-`, `amdgcnspirv`, an
/// NVIDIA one such as `sm_90`, or `cpu`.
///
/// A feature that an AMD ID leaves out matches a device that has it on or off.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target(Kind);

/// A target, by its back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An AMD GPU, or a generic target.
    Amd(wavefit_amdgpu::Target),
    /// SPIR-V that ROCm finishes for the GPU at hand.
    Spirv,
    /// PTX for a compute capability, such as 90.
    Nvidia(u32),
    /// The processor that compiles.
    Cpu,
}

impl Target {
    /// Any AMD GPU, through SPIR-V.
    pub const SPIRV: Target = Target(Kind::Spirv);
    /// The processor that compiles.
    pub const CPU: Target = Target(Kind::Cpu);

    /// Every AMD processor and generic target, with no feature stated.
    pub fn amd_gpus() -> impl Iterator<Item = Target> {
        wavefit_amdgpu::Target::all().map(Target::from)
    }

    /// Every NVIDIA architecture, oldest first.
    pub fn nvidia_gpus() -> impl Iterator<Item = Target> {
        NVIDIA.into_iter().map(|(_, capability)| Target(Kind::Nvidia(capability)))
    }

    /// The newest target whose PTX runs on a GPU of this compute capability.
    #[doc(hidden)]
    pub fn for_compute_capability(capability: u32) -> Option<Target> {
        NVIDIA.into_iter().rfind(|&(_, own)| own <= capability).map(|(_, own)| Target(Kind::Nvidia(own)))
    }

    /// Its ID, without features.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Kind::Amd(target) => target.name(),
            Kind::Spirv => "amdgcnspirv",
            Kind::Nvidia(capability) => NVIDIA.iter().find(|row| row.1 == capability).map_or("sm", |row| row.0),
            Kind::Cpu => "cpu",
        }
    }

    /// The lanes of a wave, unless another size is asked for. SPIR-V leaves that to the GPU.
    pub fn wave_size(&self) -> Option<u32> {
        match self.0 {
            Kind::Amd(target) => Some(target.wave_size()),
            Kind::Spirv => None,
            Kind::Nvidia(_) | Kind::Cpu => Some(32),
        }
    }

    /// Whether code compiled for this target runs on `device`.
    pub fn runs_on(&self, device: &Target) -> bool {
        match (self.0, device.0) {
            (Kind::Amd(code), Kind::Amd(device)) => code.runs_on(&device),
            (Kind::Nvidia(code), Kind::Nvidia(device)) => code <= device,
            (Kind::Spirv, Kind::Amd(_)) => true,
            (code, device) => code == device,
        }
    }

    #[doc(hidden)]
    pub fn kind(&self) -> Kind {
        self.0
    }

    #[doc(hidden)]
    pub fn amd(&self) -> Option<wavefit_amdgpu::Target> {
        if let Kind::Amd(target) = self.0 { Some(target) } else { None }
    }
}

#[doc(hidden)]
impl From<wavefit_amdgpu::Target> for Target {
    fn from(target: wavefit_amdgpu::Target) -> Target {
        Target(Kind::Amd(target))
    }
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(id: &str) -> Result<Target, TargetError> {
        if let Some(known) = Target::nvidia_gpus().chain([Target::SPIRV, Target::CPU]).find(|own| own.name() == id) {
            return Ok(known);
        }
        let Some(number) = id.strip_prefix("sm_") else {
            return id.parse::<wavefit_amdgpu::Target>().map(Target::from);
        };
        let wanted = number.trim_end_matches(char::is_alphabetic).parse().unwrap_or(90u32);
        let mut nearest = NVIDIA;
        nearest.sort_by_key(|&(_, capability)| capability.abs_diff(wanted));
        Err(TargetError::Unknown { name: id.into(), nearest: nearest[..3].iter().map(|row| row.0).collect() })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Amd(target) => target.fmt(out),
            _ => out.write_str(self.name()),
        }
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(id: &str) -> Target {
        id.parse().unwrap()
    }

    #[test]
    fn every_kind_of_id_reads_back() {
        for id in ["gfx90a:sramecc+:xnack-", "amdgcnspirv", "sm_90", "sm_120", "cpu"] {
            assert_eq!(target(id).to_string(), id);
        }
        let error = "sm_90a".parse::<Target>().unwrap_err().to_string();
        assert_eq!(error, "unknown target `sm_90a`; the nearest are sm_90, sm_89, sm_87");
        assert_eq!(
            "MI300X".parse::<Target>().unwrap_err().to_string(),
            "unknown target `MI300X`; the nearest is gfx942"
        );
    }

    #[test]
    fn code_runs_only_within_its_vendor() {
        let runs = |code, device| target(code).runs_on(&target(device));
        assert!(runs("sm_80", "sm_90") && runs("amdgcnspirv", "gfx1100") && runs("gfx11-generic", "gfx1100"));
        assert!(!runs("sm_90", "sm_80") && !runs("amdgcnspirv", "sm_90") && !runs("gfx942", "cpu"));
    }

    #[test]
    fn an_unlisted_gpu_gets_the_newest_ptx_that_it_runs() {
        assert_eq!(Target::for_compute_capability(110), Some(target("sm_103")));
        assert_eq!(Target::for_compute_capability(61), None);
    }
}
