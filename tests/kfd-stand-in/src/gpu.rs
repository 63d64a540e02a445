//! One emulated GPU, and the numbers by which the driver knows it.

use std::ffi::CString;

use wavefit_amdgpu::{Family, Target};

pub const VRAM_BYTES: u64 = 16 << 30;
const FIRST_RENDER_MINOR: u32 = 128;

pub struct Gpu {
    pub index: u32,
    /// With every feature stated, as HIP will report it.
    pub target: Target,
    pub name: CString,
}

impl Gpu {
    /// A feature that the target ID leaves open is as on a card's usual setting: `sramecc+` and `xnack-`.
    pub fn new(index: u32, id: &str) -> Result<Gpu, String> {
        let given = id.parse::<Target>().map_err(|error| error.to_string())?;
        let processor = given.processor();
        if processor.is_generic() {
            return Err(format!("`{id}` is a generic target, and no GPU"));
        }
        // gfx803's queues hold bare PM4 packets, and gfx125x's an extended dispatch packet.
        if processor.generation() < 9 || processor.has_clusters() {
            return Err(format!("the queues of `{id}` are not emulated; gfx900 to gfx1201 are"));
        }
        let mut full = processor.name.to_owned();
        for (name, exists, usual) in [("sramecc", processor.has_sramecc, true), ("xnack", processor.has_xnack, false)] {
            let stated = given.features().find(|(own, _)| *own == name);
            if exists {
                full += &format!(":{name}{}", if stated.map_or(usual, |(_, is_on)| is_on) { '+' } else { '-' });
            }
        }
        let name = CString::new(format!("Emulated {}", processor.name)).map_err(|error| error.to_string())?;
        Ok(Gpu { index, target: full.parse::<Target>().map_err(|error| error.to_string())?, name })
    }

    pub fn has(&self, feature: &str) -> bool {
        self.target.features().any(|own| own == (feature, true))
    }

    /// Its `gpu_id`. The driver's are hashes, so this is kept unlike any index.
    pub fn id(&self) -> u32 {
        0x1000 + self.index
    }

    /// Its place in the topology, after the CPU.
    pub fn node(&self) -> u32 {
        self.index + 1
    }

    pub fn render_minor(&self) -> u32 {
        FIRST_RENDER_MINOR + self.index
    }

    /// Such as 90010 for gfx90a, and 110501 for gfx1151.
    pub fn target_version(&self) -> u32 {
        let processor = self.target.processor();
        let mut digits = processor.name.chars().rev().map(|digit| digit.to_digit(16).unwrap_or(0));
        let (stepping, minor) = (digits.next().unwrap_or(0), digits.next().unwrap_or(0));
        processor.generation() * 10_000 + minor * 100 + stepping
    }

    /// `AMDGPU_FAMILY_*` of `amdgpu_drm.h`.
    pub fn drm_family(&self) -> u32 {
        match self.target.processor().family {
            Family::Gcn3 => 130,
            Family::Gcn5 | Family::Cdna1 | Family::Cdna2 | Family::Cdna3 | Family::Cdna4 => 141,
            Family::Rdna1 | Family::Rdna2 => 143,
            Family::Rdna3 => 145,
            Family::Rdna35 => 150,
            Family::Rdna4 | Family::Cdna5 => 152,
        }
    }
}
