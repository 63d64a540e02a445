//! Names the shared library as it is installed.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        // Its threads and thread-local destructors outlive a `dlclose`, so its code must too.
        println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libwavefit.so.0,-z,nodelete");
    }
}
