//! The functions of `include/wavefit.h`, which documents them. They only translate.
//!
//! A handle is a `Box`, and a parameter that takes one is an `Option` of it or of a reference, so that NULL is checked.
//! Every other pointer has a type of [`pointers`].

#[cfg(feature = "jit")]
mod algorithms;
mod arrays;
mod builder;
mod bundles;
#[cfg_attr(not(feature = "jit"), path = "no_compiler.rs")]
mod compiler;
mod devices;
mod kernels;
mod pointers;
mod profiles;
mod status;
mod streams;
mod values;

use std::ffi::{c_char, c_int};

use pointers::Text;

#[unsafe(no_mangle)]
extern "C" fn wavefit_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_has_feature(name: Text) -> c_int {
    let features = [
        ("jit", cfg!(feature = "jit")),
        ("emulator", cfg!(feature = "emulator")),
        ("cpu", cfg!(feature = "cpu")),
        ("cuda", cfg!(feature = "cuda")),
    ];
    name.get("name").is_ok_and(|name| features.contains(&(name, true))).into()
}

/// Defines the functions that free handles.
macro_rules! frees {
    ($($name:ident $type:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(handle: Option<Box<$type>>) {
            status::guard(move || {
                drop(handle);
                Ok(())
            });
        }
    )*};
}

frees! {
    wavefit_device_free devices::DeviceHandle;
    wavefit_array_free wavefit::Array;
    wavefit_pinned_free wavefit::PinnedArray;
    wavefit_stream_free wavefit::Stream;
    wavefit_event_free wavefit::Event;
    wavefit_graph_free wavefit::Graph;
    wavefit_builder_free builder::BuilderHandle;
    wavefit_module_free wavefit::Module;
    wavefit_options_free compiler::Options;
    wavefit_algorithms_free compiler::Algorithms;
    wavefit_bundle_free bundles::BundleHandle;
    wavefit_kernel_free kernels::KernelHandle;
    wavefit_profile_free profiles::ProfileHandle;
}
