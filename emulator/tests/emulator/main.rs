//! The emulator's tests. They run code that clang and `llvm-mc` made, never Wavefit's own.

#[path = "../support/mod.rs"]
mod support;

mod assembly;
mod atomics;
mod bad_input;
mod cases;
mod faults;
mod features;
mod floats;
mod hazards;
mod hip_kernels;
mod instructions;
mod integers;
mod launches;
mod linked;
mod math;
mod matrices;
mod matrix_cases;
mod matrix_hazards;
mod matrix_rules;
mod packets;
mod races;
mod short_blocks;
mod traffic;
mod waits;

/// A test for each family, and each wave size that it has, that calls `$check` with the chip.
#[macro_export]
macro_rules! on_every_family {
    ($check:ident) => {
        $crate::on_chips!($check: gfx803 64, gfx900 64, gfx906 64, gfx908 64, gfx90a 64, gfx942 64, gfx950 64,
            gfx1010 32, gfx1030 32, gfx1100 32, gfx1151 32, gfx1201 32, gfx1250 32);
        mod wave64 {
            use super::$check;
            $crate::on_chips!($check: gfx1030 64, gfx1100 64, gfx1201 64);
        }
    };
}

/// A test for each of these chips.
#[macro_export]
macro_rules! on_chips {
    ($check:ident: $($name:ident $lanes:literal),*) => {$(
        #[test]
        fn $name() {
            $check($crate::support::chip(stringify!($name), $lanes));
        }
    )*};
}
