//! Vector float arithmetic, written once for all formats.
//!
//! The hardware's reciprocals, roots and transcendentals are approximations whose bits AMD does not publish. Here they
//! are computed in double precision and rounded, which is within the same bounds.

use crate::isa::Context;
use crate::isa::vector::lane::{Denormals, Lane, Operation, op};
use crate::number::{Brain, Float, Half, NanRule, division, scale, trigonometry};
use crate::state::Mode;

pub fn lookup(name: &str, context: &Context) -> Option<Operation> {
    Some(match name {
        // These round the product, and are for code that flushes denormals.
        "v_mad_f32" | "v_mac_f32" | "v_madak_f32" | "v_madmk_f32" => {
            op(|a: f32, b: f32, c: f32| (a * b).flushed() + c).denormals(Denormals::Flush)
        }
        "v_mad_f16" | "v_mac_f16" | "v_madak_f16" | "v_madmk_f16" => {
            op(|a: Half, b: Half, c: Half| a.map(|a| a * b.wide()).flushed().map(|product| product + c.wide()))
                .denormals(Denormals::Flush)
        }
        "v_mul_legacy_f32" | "v_mul_dx9_zero_f32" => {
            op(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b })
        }
        "v_ldexp_f16" => op(|a: Half, exponent: i16| a.map(|a| scale(a, exponent.into()))),
        "v_ldexp_f32" => op(|a: f32, exponent: i32| a.map(|a| scale(a, exponent))),
        "v_ldexp_f64" => op(scale),
        "v_frexp_exp_i16_f16" => op(|a: Half| a.frexp().1 as i16),
        "v_frexp_exp_i32_f32" => op(|a: f32| a.frexp().1),
        "v_frexp_exp_i32_f64" => op(|a: f64| a.frexp().1),
        "v_div_scale_f32" => op(division::prescale::<f32>),
        "v_div_scale_f64" => op(division::prescale::<f64>),
        "v_div_fmas_f32" => op(division::fma_and_postscale::<f32>).denormals(Denormals::KeepInputs),
        "v_div_fmas_f64" => op(division::fma_and_postscale::<f64>).denormals(Denormals::KeepInputs),
        "v_trig_preop_f64" => op(trigonometry::two_over_pi_segment),
        "v_dot2_f32_f16" | "v_dot2c_f32_f16" | "v_dot2acc_f32_f16" => op(|a: u32, b: u32, c: f32| {
            let product = |shift: u32| Half((a >> shift) as u16).wide() * Half((b >> shift) as u16).wide();
            (product(0) + product(16) + c.wide()) as f32
        })
        .denormals(Denormals::Flush),
        _ => {
            return match name.rsplit_once('_')? {
                (name, "f16") => of_format::<Half>(name, context),
                (name, "bf16") => of_format::<Brain>(name, context),
                (name, "f32") => of_format::<f32>(name, context),
                (name, "f64") => of_format::<f64>(name, context),
                _ => None,
            };
        }
    })
}

fn of_format<T: Float + Lane>(name: &str, context: &Context) -> Option<Operation> {
    Some(match name {
        "v_add" => op(|a: T, b: T| T::narrow(a.wide() + b.wide())),
        "v_sub" => op(|a: T, b: T| T::narrow(a.wide() - b.wide())),
        "v_subrev" => op(|a: T, b: T| T::narrow(b.wide() - a.wide())),
        "v_mul" => op(|a: T, b: T| T::narrow(a.wide() * b.wide())),
        "v_fma" | "v_fmac" | "v_fmaak" | "v_fmamk" => op(T::fma),
        "v_floor" => op(|a: T| a.map(f64::floor)),
        "v_ceil" => op(|a: T| a.map(f64::ceil)),
        "v_trunc" => op(|a: T| a.map(f64::trunc)),
        "v_rndne" => op(|a: T| a.map(f64::round_ties_even)),
        "v_fract" => op(T::fraction),
        "v_frexp_mant" => op(|a: T| a.frexp().0),
        "v_div_fixup" => op(division::fix_up::<T>),
        _ => return approximation::<T>(name).or_else(|| ordering::<T>(name, context)),
    })
}

fn approximation<T: Float + Lane>(name: &str) -> Option<Operation> {
    let single = if T::BITS == 32 { Denormals::Flush } else { Denormals::ByMode };
    let (function, denormals): (fn(f64) -> f64, _) = match name {
        "v_rcp" | "v_rcp_iflag" => return Some(op(|a: T| a.map(f64::recip)).denormals(single)),
        "v_sqrt" => return Some(op(|a: T| a.map(f64::sqrt)).denormals(single)),
        "v_rsq" => return Some(op(|a: T| a.map(|a| a.sqrt().recip())).denormals(single)),
        "v_exp" => (f64::exp2, single),
        "v_log" => (f64::log2, single),
        "v_sin" => (trigonometry::sine, Denormals::ByMode),
        "v_cos" => (trigonometry::cosine, Denormals::ByMode),
        "v_tanh" => (f64::tanh, Denormals::ByMode),
        _ => return None,
    };
    Some(op(move |a: T| a.map(function)).denormals(denormals))
}

fn ordering<T: Float + Lane>(name: &str, context: &Context) -> Option<Operation> {
    let rule = match name.contains("imum") {
        true => NanRule::Propagate,
        false if context.mode.0 & Mode::IEEE != 0 => NanRule::IgnoreQuiet,
        false => NanRule::Ignore,
    };
    let two = |larger: bool| op(move |a: T, b: T| a.extreme(b, larger, rule));
    let three = |first: bool, then: bool| op(move |a: T, b: T, c: T| a.extreme(b, first, rule).extreme(c, then, rule));
    let operation = match name.replace("imum", "").trim_end_matches("_num") {
        "v_min" => two(false),
        "v_max" => two(true),
        "v_min3" => three(false, false),
        "v_max3" => three(true, true),
        "v_minmax" => three(false, true),
        "v_maxmin" => three(true, false),
        "v_med3" => op(move |a: T, b: T, c: T| {
            let (min, max) = (|a: T, b| a.extreme(b, false, rule), |a: T, b| a.extreme(b, true, rule));
            if a.nan() || b.nan() || c.nan() { min(min(a, b), c) } else { max(min(a, b), min(max(a, b), c)) }
        }),
        _ => return None,
    };
    Some(if context.generation() == 8 { operation.denormals(Denormals::Keep) } else { operation })
}

/// The mixed-precision multiply-adds, whose operands arrive widened to single precision.
pub fn mixed(name: &str) -> Option<Operation> {
    let mad = |a: f32, b: f32, c: f32| ((a.flushed() * b.flushed()).flushed() + c.flushed()).flushed();
    Some(match name {
        "v_fma_mix_f32" | "v_fma_mix_f32_bf16" => op(f32::mul_add),
        "v_fma_mixlo_f16" | "v_fma_mixhi_f16" => op(|a: f32, b: f32, c: f32| Half::narrow(a.mul_add(b, c).into())),
        "v_fma_mixlo_bf16" | "v_fma_mixhi_bf16" => op(|a: f32, b: f32, c: f32| Brain::narrow(a.mul_add(b, c).into())),
        "v_mad_mix_f32" => op(mad),
        "v_mad_mixlo_f16" | "v_mad_mixhi_f16" => op(move |a, b, c| Half::narrow(mad(a, b, c).into())),
        _ => return None,
    })
}
