//! Vector moves, selects, shifts and bitwise operations.

use crate::isa::vector::lane::{Operation, op};

/// A count of bits up to the first that was looked for, or -1 if none of the `width` was.
pub fn position(count: u32, width: u32) -> u32 {
    if count >= width { u32::MAX } else { count }
}

/// How many of the top bits of a `width`-bit number are the same, or -1 if all are.
pub fn leading_sign_bits(value: i64, width: u32) -> u32 {
    position((value ^ value >> 63).leading_zeros() - (64 - width), width)
}

fn mask(width: u32) -> u32 {
    (1 << (width % 32)) - 1
}

fn funnel(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = funnel(high, low).to_le_bytes();
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match usize::from(selector) {
        byte @ 0..8 => bytes[byte],
        sign @ 8..12 => (bytes[(sign - 8) * 2 + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    }))
}

/// `v_bitop3`: bit `4a + 2b + c` of `table` is the result for the bits `a`, `b` and `c`.
pub fn truth_table(name: &str, table: u8) -> Option<Operation> {
    let apply = move |a: u32, b: u32, c: u32| {
        let matching = |bits: u32, set: u8| if set != 0 { bits } else { !bits };
        let row = |row: u8| matching(a, row & 4) & matching(b, row & 2) & matching(c, row & 1);
        (0..8).fold(0, |result, index| result | row(index) & u32::from(table >> index & 1).wrapping_neg())
    };
    Some(match name {
        "v_bitop2_b32" => op(move |a, b| apply(a, b, 0)),
        "v_bitop3_b32" => op(apply),
        "v_bitop3_b16" => op(move |a: u16, b: u16, c: u16| apply(a.into(), b.into(), c.into()) as u16),
        _ => return None,
    })
}

pub fn lookup(name: &str) -> Option<Operation> {
    Some(match name {
        "v_mov_b16" => op(|a: u16| a),
        "v_mov_b32" | "v_movrels_b32" | "v_movreld_b32" | "v_movrelsd_b32" => op(|a: u32| a),
        "v_accvgpr_read_b32" | "v_accvgpr_write_b32" | "v_accvgpr_mov_b32" => op(|a: u32| a),
        "v_mov_b64" => op(|a: u64| a),
        "v_cndmask_b16" => op(|a: u16, b: u16, second: bool| if second { b } else { a }),
        "v_cndmask_b32" => op(|a: u32, b: u32, second: bool| if second { b } else { a }),

        "v_not_b16" => op(|a: u16| !a),
        "v_and_b16" => op(|a: u16, b: u16| a & b),
        "v_or_b16" => op(|a: u16, b: u16| a | b),
        "v_xor_b16" => op(|a: u16, b: u16| a ^ b),
        "v_not_b32" => op(|a: u32| !a),
        "v_and_b32" => op(|a: u32, b: u32| a & b),
        "v_or_b32" => op(|a: u32, b: u32| a | b),
        "v_xor_b32" => op(|a: u32, b: u32| a ^ b),
        "v_xnor_b32" => op(|a: u32, b: u32| !(a ^ b)),
        "v_or3_b32" => op(|a: u32, b: u32, c: u32| a | b | c),
        "v_xor3_b32" => op(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "v_and_or_b32" => op(|a: u32, b: u32, c: u32| a & b | c),
        "v_bfi_b32" => op(|mask: u32, a: u32, b: u32| a & mask | b & !mask),

        "v_lshlrev_b16" => op(|count: u16, a: u16| a << (count % 16)),
        "v_lshrrev_b16" => op(|count: u16, a: u16| a >> (count % 16)),
        "v_ashrrev_i16" => op(|count: u16, a: i16| a >> (count % 16)),
        "v_lshlrev_b32" => op(|count: u32, a: u32| a << (count % 32)),
        "v_lshrrev_b32" => op(|count: u32, a: u32| a >> (count % 32)),
        "v_ashrrev_i32" => op(|count: u32, a: i32| a >> (count % 32)),
        "v_lshlrev_b64" => op(|count: u32, a: u64| a << (count % 64)),
        "v_lshrrev_b64" => op(|count: u32, a: u64| a >> (count % 64)),
        "v_ashrrev_i64" => op(|count: u32, a: i64| a >> (count % 64)),
        "v_lshl_or_b32" => op(|a: u32, count: u32, b: u32| a << (count % 32) | b),
        "v_alignbit_b32" => op(|high: u32, low: u32, bits: u16| (funnel(high, low) >> (bits % 32)) as u32),
        "v_alignbyte_b32" => op(|high: u32, low: u32, bytes: u16| (funnel(high, low) >> (bytes % 4 * 8)) as u32),
        "v_perm_b32" => op(permute_bytes),

        "v_bfm_b32" => op(|width: u32, offset: u32| mask(width) << (offset % 32)),
        "v_bfe_u32" => op(|a: u32, offset: u32, width: u32| a >> (offset % 32) & mask(width)),
        "v_bfe_i32" => op(|a: i32, offset: u32, width: u32| match width % 32 {
            0 => 0,
            width => a >> (offset % 32) << (32 - width) >> (32 - width),
        }),
        "v_bfrev_b32" => op(u32::reverse_bits),
        "v_bcnt_u32_b32" => op(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "v_ffbh_u32" | "v_clz_i32_u32" => op(|a: u32| position(a.leading_zeros(), 32)),
        "v_ffbl_b32" | "v_ctz_i32_b32" => op(|a: u32| position(a.trailing_zeros(), 32)),
        "v_ffbh_i32" | "v_cls_i32" => op(|a: i32| leading_sign_bits(a.into(), 32)),
        "v_mbcnt_lo_u32_b32" => op(|a: u32, b: u32, lane: u32| below(a.into(), lane).wrapping_add(b)),
        "v_mbcnt_hi_u32_b32" => op(|a: u32, b: u32, lane: u32| below(funnel(a, 0), lane).wrapping_add(b)),
        _ => return None,
    })
}

/// How many lanes of `mask` come before `lane`.
fn below(mask: u64, lane: u32) -> u32 {
    (mask & ((1 << (lane % 64)) - 1)).count_ones()
}
