//! All that compiled code may call. It is named here, since a host may not have loaded it where LLVM would look.

use std::ffi::CStr;

use half::f16;

use crate::launch;

type Symbol = (&'static CStr, *const ());

macro_rules! name {
    ($($part:expr),*) => {
        const { match CStr::from_bytes_with_nul(concat!($($part,)* "\0").as_bytes()) { Ok(name) => name, Err(_) => panic!() } }
    };
}

/// Functions of the C library, each under its own name or another. Only their addresses are taken.
macro_rules! from_c {
    ($($function:ident $(as $name:literal)?),*) => {{
        #[allow(clashing_extern_declarations)]
        #[link(name = "m")]
        unsafe extern "C" { $(fn $function();)* }
        [$(([$($name,)? name!(stringify!($function))][0], $function as *const ())),*]
    }};
}

pub fn all() -> Vec<Symbol> {
    let own: [Symbol; 20] = [
        (c"wavefit_poll", launch::poll as _),
        (c"wavefit_claim", launch::claim as _),
        (c"wavefit_scratch", launch::scratch as _),
        (c"wavefit_table", launch::table as _),
        (c"wavefit_cbrt_f32", cbrt_f32 as _),
        (c"wavefit_cbrt_f64", cbrt_f64 as _),
        (c"memcpy", libc::memcpy as _),
        (c"memmove", libc::memmove as _),
        (c"memset", libc::memset as _),
        // Under fast math, LLVM makes these of a power whose exponent was an integer.
        (c"__powisf2", whole_power_f32 as _),
        (c"__powidf2", whole_power_f64 as _),
        // The rest stand for instructions that older processors lack.
        (c"__extendhfsf2", widen_f16 as _),
        (c"__truncsfhf2", f32_to_f16 as _),
        (c"__truncdfhf2", f64_to_f16 as _),
        (c"roundevenf", round_f32 as _),
        (c"roundeven", round_f64 as _),
        (c"fminimum_numf", min_f32 as _),
        (c"fminimum_num", min_f64 as _),
        (c"fmaximum_numf", max_f32 as _),
        (c"fmaximum_num", max_f64 as _),
    ];
    let library = from_c!(
        sinf, sin, cosf, cos, tanf, tan, asinf, asin, acosf, acos, atanf, atan, atan2f, atan2, sinhf, sinh, coshf, cosh,
        tanhf, tanh, log10f, log10, powf, pow, fmodf, fmod, fmaf, fma, floorf, floor, ceilf, ceil, truncf, trunc,
        fminf, fmin, fmaxf, fmax, exp2f, exp2, ldexpf, ldexp,
        expm1f as c"wavefit_expm1_f32", expm1 as c"wavefit_expm1_f64",
        log1pf as c"wavefit_log1p_f32", log1p as c"wavefit_log1p_f64",
        erff as c"wavefit_erf_f32", erf as c"wavefit_erf_f64",
        hypotf as c"wavefit_hypot_f32", hypot as c"wavefit_hypot_f64"
    );
    // LLVM makes these of a sine beside a cosine, and of a power of ten.
    #[cfg(target_os = "linux")]
    let library = [&library[..], &from_c!(sincosf, sincos, exp10f, exp10)].concat();
    own.into_iter().chain(library).collect()
}

macro_rules! functions {
    ($($name:ident($($argument:ident),*): $ty:ty = $body:expr;)*) => {$(
        extern "C" fn $name($($argument: $ty),*) -> $ty {
            $body
        }
    )*};
}

// The C library's cube root is less accurate than the language promises.
functions! {
    cbrt_f32(x): f32 = libm::cbrtf(x);
    cbrt_f64(x): f64 = libm::cbrt(x);
    round_f32(x): f32 = x.round_ties_even();
    round_f64(x): f64 = x.round_ties_even();
    min_f32(a, b): f32 = libm::fminimum_numf(a, b);
    min_f64(a, b): f64 = libm::fminimum_num(a, b);
    max_f32(a, b): f32 = libm::fmaximum_numf(a, b);
    max_f64(a, b): f64 = libm::fmaximum_num(a, b);
}

// An `f16` travels in the low bits of the register that an `f32` would take.
functions! {
    widen_f16(x): f32 = f16::from_bits(x.to_bits() as u16).to_f32();
    f32_to_f16(x): f32 = f32::from_bits(f16::from_f32(x).to_bits().into());
}

extern "C" fn whole_power_f32(x: f32, n: i32) -> f32 {
    x.powi(n)
}

extern "C" fn whole_power_f64(x: f64, n: i32) -> f64 {
    x.powi(n)
}

/// By way of an `f32` that is rounded to odd, so that the second rounding does no harm.
extern "C" fn f64_to_f16(x: f64) -> f32 {
    let near = x as f32;
    let is_exact = f64::from(near) == x || x.is_nan();
    let truncated = near.to_bits() - u32::from(f64::from(near).abs() > x.abs());
    f32_to_f16(if is_exact { near } else { f32::from_bits(truncated | 1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_is_rounded_to_half_only_once() {
        let tie = 1.0 + 2f64.powi(-11);
        let rounded = [tie - 1e-12, tie, tie + 1e-12, -tie - 1e-12, 1e300, -1e-300].map(|x| f64_to_f16(x).to_bits());
        assert_eq!(rounded, [0x3c00, 0x3c00, 0x3c01, 0xbc01, 0x7c00, 0x8000]);
        assert_eq!(widen_f16(f32::from_bits(0xdead_3c00)), 1.0);
    }
}
