//! Where NVIDIA's math library may be. The build script looks there too.

use std::env;
use std::path::PathBuf;

/// The variables that [`libdevice`] reads: the file itself, and then roots of a CUDA toolkit.
pub const VARIABLES: [&str; 4] = ["WAVEFIT_LIBDEVICE", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"];
/// The file within a toolkit.
pub const IN_TOOLKIT: &str = "nvvm/libdevice/libdevice.10.bc";

pub fn libdevice() -> Vec<PathBuf> {
    let set = |name: &&str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(file) = set(&VARIABLES[0]) {
        return vec![file];
    }
    let roots = VARIABLES[1..]
        .iter()
        .filter_map(set)
        .chain(["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"].map(PathBuf::from));
    roots.map(|root| root.join(IN_TOOLKIT)).collect()
}
