//! Runs a loop over lanes with the host's widest common instructions.

/// Calls `work`, compiled for AVX2 and FMA if the host has them. Only code that is inlined into it gains.
///
/// Without this, each lane of a fused multiply-add is a library call on x86-64.
#[inline(always)]
pub fn accelerated<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the host has just been found to have both features.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
