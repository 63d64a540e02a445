//! A library for `LD_PRELOAD` that sends ROCr's calls of the C library and of libdrm to the driver's stand-in.
//!
//! Every program under `scripts/with-rocm` loads this, shells and compilers included. So it holds no LLVM: the stand-in,
//! which does, is opened only when a program reaches for the driver, and then with `RTLD_LOCAL`.

#![cfg(target_os = "linux")]

mod drm;
mod files;
mod stand_in;
