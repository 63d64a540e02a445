//! Kernels that were compiled ahead of time.

#[cfg(feature = "jit")]
mod builder;
mod opened;
mod parts;
mod stored;

#[cfg(feature = "jit")]
pub use builder::BundleBuilder;
pub use opened::Bundle;
pub use wavefit_bundle::BundleError;

#[cfg(doctest)]
#[doc = include_str!("../../docs/bundles.md")]
struct Manual;
