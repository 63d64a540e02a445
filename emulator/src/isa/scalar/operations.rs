//! What each scalar integer instruction computes.
//!
//! Operands arrive as 64 bits, of which a 32-bit operation must use only the low half: an inline constant has its sign
//! in the rest. A result is cut to the width of its register.

use crate::isa::vector::bits::{leading_sign_bits, position};
use crate::state::low_bits;

/// A function of the two operands, by what it does with SCC.
#[derive(Clone, Copy)]
pub enum Function {
    /// Leaves it alone.
    Plain(fn(u64, u64) -> u64),
    /// Sets it if the result is not zero.
    Nonzero(fn(u64, u64) -> u64),
    /// Gives it beside the result.
    Flag(fn(u64, u64) -> (u64, bool)),
    /// Gives it alone.
    Test(fn(u64, u64) -> bool),
    /// Takes it and gives it.
    Carry(fn(u64, u64, bool) -> (u64, bool)),
    /// Gives the first operand if it is set, else the second.
    Select,
}

/// Whether the old value of the destination is the second operand.
pub fn updates_destination(name: &str) -> bool {
    ["s_addk", "s_mulk", "s_bitset", "s_cmov"].iter().any(|prefix| name.starts_with(prefix))
}

fn low(bits: u64) -> u64 {
    bits & 0xffff_ffff
}

fn signed(bits: u64) -> i64 {
    (bits as i32).into()
}

/// An exact unsigned result, and whether it carried or borrowed.
fn carried(exact: u64) -> (u64, bool) {
    (exact, exact >> 32 != 0)
}

/// An exact signed result, and whether it overflowed.
fn overflowed(exact: i64) -> (u64, bool) {
    (exact as u64, i32::try_from(exact).is_err())
}

fn pick(first: bool, a: u64, b: u64) -> (u64, bool) {
    (if first { a } else { b }, first)
}

/// The width of a bit field, from the operand that has its offset too.
fn field_width(field: u64) -> u32 {
    (field >> 16 & 0x7f) as u32
}

fn signed_field(shifted: i64, width: u32) -> u64 {
    match width {
        0 => 0,
        1..64 => (shifted << (64 - width) >> (64 - width)) as u64,
        _ => shifted as u64,
    }
}

pub fn lookup(name: &str) -> Option<Function> {
    use Function::*;
    // The bitwise operations are the same at both widths.
    let bitwise = name.strip_suffix("_b32").or(name.strip_suffix("_b64"));
    Some(match (name, bitwise.unwrap_or_default()) {
        ("s_movk_i32", _) | (_, "s_mov") => Plain(|a, _| a),
        ("s_cmovk_i32", _) | (_, "s_cselect" | "s_cmov") => Select,
        (_, "s_not") => Nonzero(|a, _| !a),
        (_, "s_and") => Nonzero(|a, b| a & b),
        (_, "s_or") => Nonzero(|a, b| a | b),
        (_, "s_xor") => Nonzero(|a, b| a ^ b),
        (_, "s_nand") => Nonzero(|a, b| !(a & b)),
        (_, "s_nor") => Nonzero(|a, b| !(a | b)),
        (_, "s_xnor") => Nonzero(|a, b| !(a ^ b)),
        (_, "s_andn1" | "s_and_not0") => Nonzero(|a, b| !a & b),
        (_, "s_orn1" | "s_or_not0") => Nonzero(|a, b| !a | b),
        (_, "s_andn2" | "s_and_not1") => Nonzero(|a, b| a & !b),
        (_, "s_orn2" | "s_or_not1") => Nonzero(|a, b| a | !b),
        _ => return arithmetic(name).or_else(|| bit_manipulation(name)).or_else(|| comparison(name)),
    })
}

fn arithmetic(name: &str) -> Option<Function> {
    use Function::*;
    Some(match name {
        "s_add_u32" | "s_add_co_u32" => Flag(|a, b| carried(low(a) + low(b))),
        "s_sub_u32" | "s_sub_co_u32" => Flag(|a, b| carried(low(a).wrapping_sub(low(b)))),
        "s_add_i32" | "s_add_co_i32" | "s_addk_i32" | "s_addk_co_i32" => Flag(|a, b| overflowed(signed(a) + signed(b))),
        "s_sub_i32" | "s_sub_co_i32" => Flag(|a, b| overflowed(signed(a) - signed(b))),
        "s_addc_u32" | "s_add_co_ci_u32" => Carry(|a, b, carry| carried(low(a) + low(b) + u64::from(carry))),
        "s_subb_u32" | "s_sub_co_ci_u32" => {
            Carry(|a, b, borrow| carried(low(a).wrapping_sub(low(b) + u64::from(borrow))))
        }
        "s_add_nc_u64" => Plain(u64::wrapping_add),
        "s_sub_nc_u64" => Plain(u64::wrapping_sub),
        "s_mul_i32" | "s_mulk_i32" | "s_mul_u64" => Plain(u64::wrapping_mul),
        "s_mul_hi_u32" => Plain(|a, b| (low(a) * low(b)) >> 32),
        "s_mul_hi_i32" => Plain(|a, b| ((signed(a) * signed(b)) >> 32) as u64),
        "s_lshl1_add_u32" => Flag(|a, b| carried((low(a) << 1) + low(b))),
        "s_lshl2_add_u32" => Flag(|a, b| carried((low(a) << 2) + low(b))),
        "s_lshl3_add_u32" => Flag(|a, b| carried((low(a) << 3) + low(b))),
        "s_lshl4_add_u32" => Flag(|a, b| carried((low(a) << 4) + low(b))),
        "s_min_i32" => Flag(|a, b| pick(signed(a) < signed(b), a, b)),
        "s_min_u32" => Flag(|a, b| pick(low(a) < low(b), a, b)),
        "s_max_i32" => Flag(|a, b| pick(signed(a) >= signed(b), a, b)),
        "s_max_u32" => Flag(|a, b| pick(low(a) >= low(b), a, b)),
        "s_abs_i32" => Nonzero(|a, _| signed(a).unsigned_abs()),
        "s_absdiff_i32" => Nonzero(|a, b| signed(a.wrapping_sub(b)).unsigned_abs()),
        "s_sext_i32_i8" => Plain(|a, _| a as i8 as u64),
        "s_sext_i32_i16" => Plain(|a, _| a as i16 as u64),
        _ => return None,
    })
}

fn bit_manipulation(name: &str) -> Option<Function> {
    use Function::*;
    Some(match name {
        "s_lshl_b32" => Nonzero(|a, b| a << (b % 32)),
        "s_lshl_b64" => Nonzero(|a, b| a << (b % 64)),
        "s_lshr_b32" => Nonzero(|a, b| low(a) >> (b % 32)),
        "s_lshr_b64" => Nonzero(|a, b| a >> (b % 64)),
        "s_ashr_i32" => Nonzero(|a, b| (signed(a) >> (b % 32)) as u64),
        "s_ashr_i64" => Nonzero(|a, b| (a as i64 >> (b % 64)) as u64),
        "s_bfm_b32" => Plain(|a, b| low_bits(a as u32 % 32) << (b % 32)),
        "s_bfm_b64" => Plain(|a, b| low_bits(a as u32 % 64) << (b % 64)),
        "s_bfe_u32" => Nonzero(|a, b| low(a) >> (b % 32) & low_bits(field_width(b))),
        "s_bfe_u64" => Nonzero(|a, b| a >> (b % 64) & low_bits(field_width(b))),
        "s_bfe_i32" => Nonzero(|a, b| signed_field(signed(a) >> (b % 32), field_width(b))),
        "s_bfe_i64" => Nonzero(|a, b| signed_field(a as i64 >> (b % 64), field_width(b))),
        "s_brev_b32" => Plain(|a, _| a.reverse_bits() >> 32),
        "s_brev_b64" => Plain(|a, _| a.reverse_bits()),
        "s_bcnt0_i32_b32" => Nonzero(|a, _| low(!a).count_ones().into()),
        "s_bcnt0_i32_b64" => Nonzero(|a, _| a.count_zeros().into()),
        "s_bcnt1_i32_b32" => Nonzero(|a, _| low(a).count_ones().into()),
        "s_bcnt1_i32_b64" => Nonzero(|a, _| a.count_ones().into()),
        "s_ff0_i32_b32" => Plain(|a, _| position((a as u32).trailing_ones(), 32).into()),
        "s_ff0_i32_b64" => Plain(|a, _| position(a.trailing_ones(), 64).into()),
        "s_ff1_i32_b32" | "s_ctz_i32_b32" => Plain(|a, _| position((a as u32).trailing_zeros(), 32).into()),
        "s_ff1_i32_b64" | "s_ctz_i32_b64" => Plain(|a, _| position(a.trailing_zeros(), 64).into()),
        "s_flbit_i32_b32" | "s_clz_i32_u32" => Plain(|a, _| position((a as u32).leading_zeros(), 32).into()),
        "s_flbit_i32_b64" | "s_clz_i32_u64" => Plain(|a, _| position(a.leading_zeros(), 64).into()),
        "s_flbit_i32" | "s_cls_i32" => Plain(|a, _| leading_sign_bits(signed(a), 32).into()),
        "s_flbit_i32_i64" | "s_cls_i32_i64" => Plain(|a, _| leading_sign_bits(a as i64, 64).into()),
        "s_bitset0_b32" => Plain(|bit, old| old & !(1 << (bit % 32))),
        "s_bitset0_b64" => Plain(|bit, old| old & !(1 << (bit % 64))),
        "s_bitset1_b32" => Plain(|bit, old| old | 1 << (bit % 32)),
        "s_bitset1_b64" => Plain(|bit, old| old | 1 << (bit % 64)),
        "s_pack_ll_b32_b16" => Plain(|a, b| a & 0xffff | b << 16),
        "s_pack_lh_b32_b16" => Plain(|a, b| a & 0xffff | b & 0xffff_0000),
        "s_pack_hl_b32_b16" => Plain(|a, b| low(a) >> 16 | b << 16),
        "s_pack_hh_b32_b16" => Plain(|a, b| low(a) >> 16 | b & 0xffff_0000),
        _ => return None,
    })
}

fn comparison(name: &str) -> Option<Function> {
    Some(Function::Test(match name.replace("cmpk", "cmp").as_str() {
        "s_cmp_eq_i32" | "s_cmp_eq_u32" => |a, b| low(a) == low(b),
        "s_cmp_lg_i32" | "s_cmp_lg_u32" => |a, b| low(a) != low(b),
        "s_cmp_lt_i32" => |a, b| signed(a) < signed(b),
        "s_cmp_le_i32" => |a, b| signed(a) <= signed(b),
        "s_cmp_gt_i32" => |a, b| signed(a) > signed(b),
        "s_cmp_ge_i32" => |a, b| signed(a) >= signed(b),
        "s_cmp_lt_u32" => |a, b| low(a) < low(b),
        "s_cmp_le_u32" => |a, b| low(a) <= low(b),
        "s_cmp_gt_u32" => |a, b| low(a) > low(b),
        "s_cmp_ge_u32" => |a, b| low(a) >= low(b),
        "s_cmp_eq_u64" => |a, b| a == b,
        "s_cmp_lg_u64" => |a, b| a != b,
        "s_bitcmp0_b32" => |a, b| a >> (b % 32) & 1 == 0,
        "s_bitcmp0_b64" => |a, b| a >> (b % 64) & 1 == 0,
        "s_bitcmp1_b32" => |a, b| a >> (b % 32) & 1 == 1,
        "s_bitcmp1_b64" => |a, b| a >> (b % 64) & 1 == 1,
        _ => return None,
    }))
}
