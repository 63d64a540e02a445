//! The table of processors. Every fact about a target is here, or follows from a row.

/// An instruction set, in the order of its gfx number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// gfx803.
    Gcn3,
    /// gfx900 to gfx906, gfx909 and gfx90c (Vega).
    Gcn5,
    /// gfx908.
    Cdna1,
    /// gfx90a.
    Cdna2,
    /// gfx942.
    Cdna3,
    /// gfx950.
    Cdna4,
    /// gfx101x.
    Rdna1,
    /// gfx103x.
    Rdna2,
    /// gfx110x.
    Rdna3,
    /// gfx115x.
    Rdna35,
    /// gfx120x.
    Rdna4,
    /// gfx125x.
    Cdna5,
}

/// The encoding that a processor's 8-bit float conversions use. The opcodes are the same for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fp8 {
    /// No infinity and no negative zero; 0x80 is NaN.
    Fnuz,
    /// The Open Compute Project's.
    Ocp,
}

/// One processor, or one generic target.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Processor {
    /// The name that LLVM and HIP use.
    pub name: &'static str,
    /// Its instruction set.
    pub family: Family,
    /// `EF_AMDGPU_MACH` in a code object's header.
    pub elf_machine: u8,
    /// Whether a target ID may state `xnack`.
    pub has_xnack: bool,
    /// Whether a target ID may state `sramecc`.
    pub has_sramecc: bool,
    /// The encoding of its 8-bit float conversions, if it has them.
    pub fp8: Option<Fp8>,
    /// The vector registers of a SIMD, at the native wave size.
    pub vgpr_file: u32,
    /// The generic target whose code it runs.
    pub generic: Option<&'static str>,
}

macro_rules! processors {
    ($($name:literal $family:ident $machine:literal $xnack:literal $sramecc:literal $fp8:expr, $vgprs:literal $generic:expr;)*) => {
        &[$(Processor {
            name: $name,
            family: Family::$family,
            elf_machine: $machine,
            has_xnack: $xnack,
            has_sramecc: $sramecc,
            fp8: $fp8,
            vgpr_file: $vgprs,
            generic: $generic,
        }),*]
    };
}

const FNUZ: Option<Fp8> = Some(Fp8::Fnuz);
const OCP: Option<Fp8> = Some(Fp8::Ocp);

static PROCESSORS: &[Processor] = processors! {
    // name           family  ELF   xnack  sramecc fp8    VGPRs generic
    "gfx803"          Gcn3    0x2a  false  false   None,  256   None;
    "gfx900"          Gcn5    0x2c  true   false   None,  256   Some("gfx9-generic");
    "gfx902"          Gcn5    0x2d  true   false   None,  256   Some("gfx9-generic");
    "gfx904"          Gcn5    0x2e  true   false   None,  256   Some("gfx9-generic");
    "gfx906"          Gcn5    0x2f  true   true    None,  256   Some("gfx9-generic");
    "gfx908"          Cdna1   0x30  true   true    None,  256   None;
    "gfx909"          Gcn5    0x31  true   false   None,  256   Some("gfx9-generic");
    "gfx90a"          Cdna2   0x3f  true   true    None,  512   None;
    "gfx90c"          Gcn5    0x32  true   false   None,  256   Some("gfx9-generic");
    "gfx942"          Cdna3   0x4c  true   true    FNUZ,  512   Some("gfx9-4-generic");
    "gfx950"          Cdna4   0x4f  true   true    OCP,   512   Some("gfx9-4-generic");
    "gfx1010"         Rdna1   0x33  true   false   None,  1024  Some("gfx10-1-generic");
    "gfx1011"         Rdna1   0x34  true   false   None,  1024  Some("gfx10-1-generic");
    "gfx1012"         Rdna1   0x35  true   false   None,  1024  Some("gfx10-1-generic");
    "gfx1013"         Rdna1   0x42  true   false   None,  1024  Some("gfx10-1-generic");
    "gfx1030"         Rdna2   0x36  false  false   None,  1024  Some("gfx10-3-generic");
    "gfx1031"         Rdna2   0x37  false  false   None,  1024  Some("gfx10-3-generic");
    "gfx1032"         Rdna2   0x38  false  false   None,  1024  Some("gfx10-3-generic");
    "gfx1033"         Rdna2   0x39  false  false   None,  1024  Some("gfx10-3-generic");
    "gfx1034"         Rdna2   0x3e  false  false   None,  1024  Some("gfx10-3-generic");
    "gfx1035"         Rdna2   0x3d  false  false   None,  1024  Some("gfx10-3-generic");
    "gfx1036"         Rdna2   0x45  false  false   None,  1024  Some("gfx10-3-generic");
    "gfx1100"         Rdna3   0x41  false  false   None,  1536  Some("gfx11-generic");
    "gfx1101"         Rdna3   0x46  false  false   None,  1536  Some("gfx11-generic");
    "gfx1102"         Rdna3   0x47  false  false   None,  1024  Some("gfx11-generic");
    "gfx1103"         Rdna3   0x44  false  false   None,  1024  Some("gfx11-generic");
    "gfx1150"         Rdna35  0x43  false  false   None,  1024  Some("gfx11-generic");
    "gfx1151"         Rdna35  0x4a  false  false   None,  1536  Some("gfx11-generic");
    "gfx1152"         Rdna35  0x55  false  false   None,  1024  Some("gfx11-generic");
    "gfx1153"         Rdna35  0x58  false  false   None,  1024  Some("gfx11-generic");
    "gfx1200"         Rdna4   0x48  false  false   OCP,   1536  Some("gfx12-generic");
    "gfx1201"         Rdna4   0x4e  false  false   OCP,   1536  Some("gfx12-generic");
    "gfx1250"         Cdna5   0x49  true   true    OCP,   1024  None;
    "gfx1251"         Cdna5   0x5a  true   true    OCP,   1024  None;
    "gfx9-generic"    Gcn5    0x51  true   false   None,  256   None;
    "gfx9-4-generic"  Cdna3   0x5f  true   true    None,  512   None;
    "gfx10-1-generic" Rdna1   0x52  true   false   None,  1024  None;
    "gfx10-3-generic" Rdna2   0x53  false  false   None,  1024  None;
    "gfx11-generic"   Rdna3   0x54  false  false   None,  1024  None;
    "gfx12-generic"   Rdna4   0x59  false  false   OCP,   1536  None;
};

impl Processor {
    /// Every processor and generic target.
    pub fn all() -> &'static [Processor] {
        PROCESSORS
    }

    /// The row with exactly this name.
    pub fn named(name: &str) -> Option<&'static Processor> {
        PROCESSORS.iter().find(|processor| processor.name == name)
    }

    /// Whether this is a generic target, whose code runs on several processors.
    pub fn is_generic(&self) -> bool {
        self.name.ends_with("-generic")
    }

    /// The code object version to emit: 5, which the most ROCm releases load, unless the target needs 6.
    pub fn code_object_version(&self) -> u32 {
        if self.is_generic() { 6 } else { 5 }
    }

    /// The gfx major version: 8 to 12.
    pub fn generation(&self) -> u32 {
        match self.family {
            Family::Gcn3 => 8,
            Family::Gcn5 | Family::Cdna1 | Family::Cdna2 | Family::Cdna3 | Family::Cdna4 => 9,
            Family::Rdna1 | Family::Rdna2 => 10,
            Family::Rdna3 | Family::Rdna35 => 11,
            Family::Rdna4 | Family::Cdna5 => 12,
        }
    }

    /// The lanes of a wave, unless another size is asked for.
    pub fn native_wave_size(&self) -> u32 {
        if self.generation() >= 10 { 32 } else { 64 }
    }

    /// Whether it can run waves of this many lanes.
    pub fn supports_wave_size(&self, lanes: u32) -> bool {
        lanes == self.native_wave_size() || (lanes == 64 && self.family != Family::Cdna5)
    }

    /// The most LDS that one block may use, in bytes.
    pub fn lds_bytes(&self) -> u32 {
        match self.family {
            Family::Cdna4 => 160 << 10,
            Family::Cdna5 => 320 << 10,
            _ => 64 << 10,
        }
    }

    /// The bytes that all the banks of LDS hold side by side.
    pub fn lds_bank_bytes(&self) -> u32 {
        if matches!(self.family, Family::Cdna4 | Family::Cdna5) { 256 } else { 128 }
    }

    /// Whether its matrix instructions take `f16` and `bf16` subnormals for zeros.
    pub fn flushes_matrix_factors(&self) -> bool {
        self.family == Family::Cdna2
    }

    /// The most scratch memory that one thread may use, in bytes. It follows from the field that sizes a wave's.
    pub fn scratch_bytes(&self, wave_size: u32) -> u32 {
        let (granule, bits) = match self.generation() {
            ..=10 => (1024, 13),
            11 => (256, 15),
            _ => (256, 18),
        };
        granule * ((1 << bits) - 1) / wave_size
    }

    /// Whether HIP launches a short last block on it. Its packet for a chip with clusters counts only whole blocks.
    pub fn launches_short_blocks(&self) -> bool {
        !self.has_clusters()
    }

    /// The most waves that a SIMD holds at once.
    pub fn max_waves_per_simd(&self) -> u32 {
        match self.family {
            Family::Gcn3 | Family::Gcn5 | Family::Cdna1 => 10,
            Family::Cdna2 | Family::Cdna3 | Family::Cdna4 => 8,
            Family::Rdna1 => 20,
            Family::Rdna2 | Family::Rdna3 | Family::Rdna35 | Family::Rdna4 | Family::Cdna5 => 16,
        }
    }

    /// The SIMDs of a typical part of this family, for planning launches where no device says.
    pub fn typical_simds(&self) -> u32 {
        let (compute_units, simds_in_each) = match self.family {
            Family::Gcn3 => (36, 4),   // Radeon RX 580
            Family::Gcn5 => (60, 4),   // Instinct MI50
            Family::Cdna1 => (120, 4), // Instinct MI100
            Family::Cdna2 => (104, 4), // Instinct MI210
            Family::Cdna3 => (304, 4), // Instinct MI300X
            Family::Cdna4 => (256, 4), // Instinct MI355X
            Family::Rdna1 => (40, 2),  // Radeon RX 5700 XT
            Family::Rdna2 => (80, 2),  // Radeon RX 6900 XT
            Family::Rdna3 => (96, 2),  // Radeon RX 7900 XTX
            Family::Rdna35 => (40, 2), // Radeon 8060S
            Family::Rdna4 => (64, 2),  // Radeon RX 9070 XT
            Family::Cdna5 => (256, 4), // Assumed to be as large as its predecessor.
        };
        compute_units * simds_in_each
    }

    /// Whether its compute units, of two SIMDs each, are paired in work-group processors (WGPs).
    pub fn has_wgps(&self) -> bool {
        self.generation() >= 10 && self.family != Family::Cdna5
    }

    /// The step in which vector registers are given to a wave of the native size.
    pub fn vgpr_granule(&self) -> u32 {
        if self.family == Family::Rdna1 { 8 } else { self.vgpr_file / 64 }
    }

    /// Whether blocks can be launched in clusters, which changes how a block finds its id.
    pub fn has_clusters(&self) -> bool {
        self.family == Family::Cdna5
    }

    /// Whether the dispatch can load a kernel's first arguments into user SGPRs.
    pub fn preloads_arguments(&self) -> bool {
        matches!(self.family, Family::Cdna2 | Family::Cdna3 | Family::Cdna4 | Family::Cdna5)
    }

    /// Whether DPP can broadcast a row's last lane to later rows. Newer processors have `v_permlanex16` for that.
    pub fn has_dpp_broadcast(&self) -> bool {
        self.generation() < 10
    }

    /// Whether `v_permlane64` exists, to swap the halves of a 64-lane wave.
    pub fn has_permlane64(&self) -> bool {
        self.generation() >= 11
    }

    /// Whether `ds_bpermute` reaches across the halves of a 64-lane wave.
    pub fn permutes_across_halves(&self) -> bool {
        !matches!(self.generation(), 10 | 11)
    }
}
