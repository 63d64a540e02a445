//! What each version of HIP can do. `docs/hip.md` gives the same table, with how each row is known.

use std::ffi::c_int;
use std::fmt;
use std::ops::Range;

/// Major * 10^7 + minor * 10^5 + a build number, as `hipRuntimeGetVersion` gives it. It holds no patch level of ROCm's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub c_int);

#[derive(Clone, Copy)]
pub(super) enum Feature {
    /// Code object version 5, which all our code is, or newer.
    Kernels,
    ShortBlocks,
    /// Earlier, a replay writes a kernel's arguments with no lock, so threads get each other's.
    Graphs,
    CodeObjectVersion6,
    GenericTargets,
    Spirv,
    /// A captured `hipMemsetAsync` may leave stale bytes.
    ZeroingInGraphs,
    /// Earlier, a graph drops the block. ROCm 7.0.2 keeps it, but cannot be told from 7.0.0.
    ShortBlocksInGraphs,
}

impl Feature {
    /// Its name in an error, and the versions that lack it.
    pub fn row(self) -> (&'static str, Range<Version>) {
        let (what, lacking) = match self {
            Feature::Kernels => ("Wavefit's code", (0, 0)..(5, 6)),
            Feature::ShortBlocks => ("a short last block", (0, 0)..(5, 7)),
            Feature::Graphs => ("a graph's replay in one call", (0, 0)..(6, 3)),
            Feature::CodeObjectVersion6 => ("code object version 6", (0, 0)..(6, 3)),
            Feature::GenericTargets => ("code for a generic target", (0, 0)..(6, 4)),
            Feature::Spirv => ("code for `amdgcnspirv`", (0, 0)..(6, 4)),
            Feature::ZeroingInGraphs => ("zeroing on a stream that HIP is capturing", (7, 0)..(7, 1)),
            Feature::ShortBlocksInGraphs => ("a short last block in a graph", (0, 0)..(7, 1)),
        };
        let version = |(major, minor)| Version(major * 10_000_000 + minor * 100_000);
        (what, version(lacking.start)..version(lacking.end))
    }
}

impl Version {
    pub fn has(self, feature: Feature) -> bool {
        !feature.row().1.contains(&self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "HIP {}.{}", self.0 / 10_000_000, self.0 / 100_000 % 100)
    }
}
