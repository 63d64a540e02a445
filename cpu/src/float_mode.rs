//! Kernels run with IEEE's default arithmetic, even if the host has its thread flush subnormals or round otherwise.

use std::arch::asm;

/// Sets the default mode for as long as it lives, and then the one that it found.
pub struct DefaultMode(Option<u64>);

impl DefaultMode {
    pub fn enter() -> DefaultMode {
        let found = Some(read()).filter(|found| found & CONTROLS != DEFAULT);
        found.inspect(|found| write(found & !CONTROLS | DEFAULT));
        DefaultMode(found)
    }
}

impl Drop for DefaultMode {
    fn drop(&mut self) {
        self.0.inspect(|&found| write(found));
    }
}

/// All of MXCSR but the flags that record exceptions. By default each exception is masked.
#[cfg(target_arch = "x86_64")]
const CONTROLS: u64 = 0xffc0;
#[cfg(target_arch = "x86_64")]
const DEFAULT: u64 = 0x1f80;

#[cfg(target_arch = "x86_64")]
fn read() -> u64 {
    let mut mode = 0u32;
    // SAFETY: it writes four bytes to `mode`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
    mode.into()
}

#[cfg(target_arch = "x86_64")]
fn write(mode: u64) {
    // SAFETY: the mode is the default one, or one that this thread had.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack, readonly)) };
}

/// FPCR holds only controls, which by default are all zero.
#[cfg(target_arch = "aarch64")]
const CONTROLS: u64 = u64::MAX;
#[cfg(target_arch = "aarch64")]
const DEFAULT: u64 = 0;

#[cfg(target_arch = "aarch64")]
fn read() -> u64 {
    let mode;
    // SAFETY: it only reads a register.
    unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nomem, nostack, preserves_flags)) };
    mode
}

#[cfg(target_arch = "aarch64")]
fn write(mode: u64) {
    // SAFETY: the mode is the default one, or one that this thread had.
    unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nomem, nostack)) };
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn a_host_that_flushes_subnormals_gets_its_mode_back() {
        let flushing = DEFAULT | if cfg!(target_arch = "x86_64") { 1 << 15 } else { 1 << 24 };
        let is_flushed = || black_box(black_box(f32::MIN_POSITIVE) * black_box(0.5)).to_bits() == 0;
        write(flushing);
        let (before, mode) = (is_flushed(), DefaultMode::enter());
        let within = is_flushed();
        drop(mode);
        let after = is_flushed();
        write(DEFAULT);
        assert_eq!((before, within, after), (true, false, true));
    }
}
