//! Vector integer arithmetic.

use crate::isa::vector::lane::{Lane, Operation, op};

fn u24(bits: u32) -> u64 {
    (bits & 0xff_ffff).into()
}

fn i24(bits: i32) -> i64 {
    (bits << 8 >> 8).into()
}

fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let (sum, first) = a.overflowing_add(b);
    let (sum, second) = sum.overflowing_add(carry.into());
    (sum, first | second)
}

fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let (difference, first) = a.overflowing_sub(b);
    let (difference, second) = difference.overflowing_sub(borrow.into());
    (difference, first | second)
}

/// The second result is bit 64 of the exact sum.
fn signed_wide_mad(a: i32, b: i32, c: i64) -> (i64, bool) {
    let exact = i128::from(i64::from(a) * i64::from(b)) + i128::from(c);
    (exact as i64, exact < 0)
}

pub fn lookup(name: &str) -> Option<Operation> {
    Some(match name {
        "v_add_u16" | "v_add_i16" => op(u16::wrapping_add),
        "v_sub_u16" | "v_sub_i16" => op(u16::wrapping_sub),
        "v_subrev_u16" => op(|a: u16, b: u16| b.wrapping_sub(a)),
        "v_mul_lo_u16" => op(u16::wrapping_mul),
        "v_mad_u16" | "v_mad_i16" => op(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c)),
        "v_mad_u32_u16" => op(|a: u16, b: u16, c: u32| (u32::from(a) * u32::from(b)).wrapping_add(c)),
        "v_mad_i32_i16" => op(|a: i16, b: i16, c: i32| (i32::from(a) * i32::from(b)).wrapping_add(c)),

        "v_add_u32" | "v_add_i32" => op(u32::wrapping_add),
        "v_sub_u32" | "v_sub_i32" => op(u32::wrapping_sub),
        "v_subrev_u32" => op(|a: u32, b: u32| b.wrapping_sub(a)),
        "v_add_co_u32" => op(u32::overflowing_add),
        "v_sub_co_u32" => op(u32::overflowing_sub),
        "v_subrev_co_u32" => op(|a: u32, b: u32| b.overflowing_sub(a)),
        "v_addc_u32" | "v_addc_co_u32" | "v_add_co_ci_u32" => op(add_with_carry),
        "v_subb_u32" | "v_subb_co_u32" | "v_sub_co_ci_u32" => op(subtract_with_borrow),
        "v_subbrev_u32" | "v_subbrev_co_u32" | "v_subrev_co_ci_u32" => op(|a, b, c| subtract_with_borrow(b, a, c)),
        "v_add3_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "v_xad_u32" => op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "v_lshl_add_u32" => op(|a: u32, count: u32, b: u32| (a << (count % 32)).wrapping_add(b)),
        "v_add_lshl_u32" => op(|a: u32, b: u32, count: u32| a.wrapping_add(b) << (count % 32)),
        "v_sad_u32" => op(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        "v_sad_u16" => op(|a: u32, b: u32, c: u32| sum_of_parts::<16>(a, b, c, u32::abs_diff)),
        "v_sad_u8" => op(|a: u32, b: u32, c: u32| sum_of_parts::<8>(a, b, c, u32::abs_diff)),
        "v_add_min_i32" => op(|a: i32, b: i32, c: i32| a.saturating_add(b).min(c)),
        "v_add_max_i32" => op(|a: i32, b: i32, c: i32| a.saturating_add(b).max(c)),
        "v_add_min_u32" => op(|a: u32, b: u32, c: u32| a.saturating_add(b).min(c)),
        "v_add_max_u32" => op(|a: u32, b: u32, c: u32| a.saturating_add(b).max(c)),
        "v_add_min_i16" => op(|a: i16, b: i16, c: i16| a.saturating_add(b).min(c)),
        "v_add_max_i16" => op(|a: i16, b: i16, c: i16| a.saturating_add(b).max(c)),
        "v_add_min_u16" => op(|a: u16, b: u16, c: u16| a.saturating_add(b).min(c)),
        "v_add_max_u16" => op(|a: u16, b: u16, c: u16| a.saturating_add(b).max(c)),

        "v_mul_lo_u32" => op(u32::wrapping_mul),
        "v_mul_hi_u32" => op(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "v_mul_hi_i32" => op(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "v_mad_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c)),
        "v_mul_u32_u24" => op(|a, b| (u24(a) * u24(b)) as u32),
        "v_mul_i32_i24" => op(|a, b| (i24(a) * i24(b)) as i32),
        "v_mul_hi_u32_u24" => op(|a, b| ((u24(a) * u24(b)) >> 32) as u32),
        "v_mul_hi_i32_i24" => op(|a, b| ((i24(a) * i24(b)) >> 32) as i32),
        "v_mad_u32_u24" => op(|a, b, c: u32| ((u24(a) * u24(b)) as u32).wrapping_add(c)),
        "v_mad_i32_i24" => op(|a, b, c: i32| ((i24(a) * i24(b)) as i32).wrapping_add(c)),

        "v_dot2_u32_u16" => dot::<16>([false; 2]),
        "v_dot4_u32_u8" => dot::<8>([false; 2]),
        "v_dot8_u32_u4" => dot::<4>([false; 2]),
        "v_dot2_i32_i16" | "v_dot2c_i32_i16" => dot::<16>([true; 2]),
        "v_dot4_i32_i8" | "v_dot4c_i32_i8" => dot::<8>([true; 2]),
        "v_dot8_i32_i4" | "v_dot8c_i32_i4" => dot::<4>([true; 2]),

        "v_add_u64" => op(u64::wrapping_add),
        "v_sub_u64" => op(u64::wrapping_sub),
        "v_mul_u64" => op(u64::wrapping_mul),
        // A count above four is unsupported, and acts as zero.
        "v_lshl_add_u64" => {
            op(|a: u64, count: u32, b: u64| (a << if count % 8 > 4 { 0 } else { count % 8 }).wrapping_add(b))
        }
        "v_mad_u64_u32" | "v_mad_co_u64_u32" => {
            op(|a: u32, b: u32, c: u64| (u64::from(a) * u64::from(b)).overflowing_add(c))
        }
        "v_mad_i64_i32" | "v_mad_co_i64_i32" => op(signed_wide_mad),
        "v_mad_nc_u64_u32" => op(|a: u32, b: u32, c: u64| (u64::from(a) * u64::from(b)).wrapping_add(c)),
        "v_mad_nc_i64_i32" => op(|a, b, c| signed_wide_mad(a, b, c).0),
        _ => {
            return match name.rsplit_once('_')? {
                (name, "u16") => ordering::<u16>(name),
                (name, "i16") => ordering::<i16>(name),
                (name, "u32") => ordering::<u32>(name),
                (name, "i32") => ordering::<i32>(name),
                ("v_min", "u64") => Some(op(u64::min)),
                ("v_max", "u64") => Some(op(u64::max)),
                ("v_min", "i64") => Some(op(i64::min)),
                ("v_max", "i64") => Some(op(i64::max)),
                _ => None,
            };
        }
    })
}

fn ordering<T: Lane + Ord>(name: &str) -> Option<Operation> {
    Some(match name {
        "v_min" => op(T::min),
        "v_max" => op(T::max),
        "v_min3" => op(|a: T, b: T, c: T| a.min(b).min(c)),
        "v_max3" => op(|a: T, b: T, c: T| a.max(b).max(c)),
        "v_minmax" => op(|a: T, b: T, c: T| a.min(b).max(c)),
        "v_maxmin" => op(|a: T, b: T, c: T| a.max(b).min(c)),
        "v_med3" => op(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        _ => return None,
    })
}

/// Adds `term` of each pair of `BITS`-bit parts of `a` and `b` to `start`.
fn sum_of_parts<const BITS: u32>(a: u32, b: u32, start: u32, term: impl Fn(u32, u32) -> u32) -> u32 {
    let part = |bits: u32, index: u32| bits >> (index * BITS) & ((1 << BITS) - 1);
    (0..32 / BITS).fold(start, |sum, index| sum.wrapping_add(term(part(a, index), part(b, index))))
}

/// A dot product of the parts of two operands, each of which is `signed` or not, added to a third.
fn dot<const BITS: u32>(signed: [bool; 2]) -> Operation {
    let extend =
        |part: u32, signed: bool| if signed { ((part << (32 - BITS)) as i32 >> (32 - BITS)) as u32 } else { part };
    op(move |a, b, c| sum_of_parts::<BITS>(a, b, c, |a, b| extend(a, signed[0]).wrapping_mul(extend(b, signed[1]))))
}

pub fn mixed_sign_dot(name: &str, signed: [bool; 2]) -> Option<Operation> {
    match name {
        "v_dot4_i32_iu8" => Some(dot::<8>(signed)),
        "v_dot8_i32_iu4" => Some(dot::<4>(signed)),
        _ => None,
    }
}

/// The operations that the `clamp` modifier makes saturate.
pub fn saturating(name: &str) -> Option<Operation> {
    Some(match name {
        "v_add_u16" => op(u16::saturating_add),
        "v_add_i16" => op(i16::saturating_add),
        "v_sub_u16" => op(u16::saturating_sub),
        "v_sub_i16" => op(i16::saturating_sub),
        "v_subrev_u16" => op(|a: u16, b: u16| b.saturating_sub(a)),
        "v_mad_u16" => op(|a: u16, b: u16, c: u16| a.saturating_mul(b).saturating_add(c)),
        "v_mad_i16" => {
            op(|a: i16, b: i16, c: i16| (i32::from(a) * i32::from(b) + i32::from(c)).clamp(-0x8000, 0x7fff) as i16)
        }
        "v_add_u32" => op(u32::saturating_add),
        "v_add_i32" => op(i32::saturating_add),
        "v_sub_u32" => op(u32::saturating_sub),
        "v_sub_i32" => op(i32::saturating_sub),
        "v_subrev_u32" => op(|a: u32, b: u32| b.saturating_sub(a)),
        "v_add_co_u32" => op(|a: u32, b: u32| (a.saturating_add(b), a.overflowing_add(b).1)),
        "v_sub_co_u32" => op(|a: u32, b: u32| (a.saturating_sub(b), a < b)),
        "v_subrev_co_u32" => op(|a: u32, b: u32| (b.saturating_sub(a), b < a)),
        "v_add_u64" => op(u64::saturating_add),
        "v_sub_u64" => op(u64::saturating_sub),
        _ => return None,
    })
}
