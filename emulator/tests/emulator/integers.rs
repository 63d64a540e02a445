//! Integer arithmetic at every width.

use crate::cases::Cases;
use crate::on_every_family;
use crate::support::Chip;

/// What depends on the sign.
macro_rules! of_each_type {
    ($cases:ident: $($type:ident)*) => {$({
        type T = $type;
        let last = T::BITS - 1;
        let divisor = "(b == 0 || b == T(-1) ? T(3) : b)";
        let safe = |b: T| if b == 0 || b == !0 { 3 } else { b };
        $cases.exact(&format!("a / {divisor} ^ c % {divisor}"), move |a: T, b, c| (a / safe(b)) ^ (c % safe(b)));
        $cases.exact("a / 7 + b % 10 + c / 16", |a: T, b, c| (a / 7).wrapping_add(b % 10).wrapping_add(c / 16));
        $cases.exact(&format!("a >> (b & {last}) ^ T(c << 2) >> 5"), |a: T, b, c| {
            a.wrapping_shr(b as u32) ^ c << 2 >> 5
        });
        $cases.exact("E(min)(a, E(max)(b, c)) ^ E(max)(a, E(max)(c, T(5)))", |a: T, b, c| {
            a.min(b.max(c)) ^ a.max(c).max(5)
        });
        $cases.exact("E(min)(E(max)(a, T(3)), T(90)) ^ E(min)(a, E(min)(b, c))", |a: T, b, c| {
            a.clamp(3, 90) ^ a.min(b).min(c)
        });
        $cases.exact("(a < b) + 2 * (a >= c) + 4 * (b == c) + 8 * (a > T(100))", |a: T, b, c| {
            T::from(a < b) + 2 * T::from(a >= c) + 4 * T::from(b == c) + 8 * T::from(a > 100)
        });
        $cases.exact("E(add_sat)(a, b) ^ E(sub_sat)(a, c)", |a: T, b, c| a.saturating_add(b) ^ a.saturating_sub(c));
        $cases.exact("(a > b ? a - b : b - a) + (c < 0 ? -c : c)", |a: T, b, c| {
            (a.abs_diff(b) as T).wrapping_add(c.abs_diff(0) as T)
        });
        $cases.exact("long(a) * long(b) + long(c)", |a: T, b, c| {
            (a as i64).wrapping_mul(b as i64).wrapping_add(c as i64)
        });
    })*};
}

/// What does not.
macro_rules! of_each_width {
    ($cases:ident: $($type:ident)*) => {$({
        type T = $type;
        let (bits, last) = (T::BITS, T::BITS - 1);
        $cases.exact("a * b + c", |a: T, b, c| a.wrapping_mul(b).wrapping_add(c));
        $cases.exact("(a + b + c) ^ (a - b) ^ (9 - c)", |a: T, b, c| {
            a.wrapping_add(b).wrapping_add(c) ^ a.wrapping_sub(b) ^ (9 as T).wrapping_sub(c)
        });
        $cases.exact("(a & b | ~a & c) + (a ^ b ^ c) + (a | ~b) + ~(b ^ c)", |a: T, b, c| {
            (a & b | !a & c).wrapping_add(a ^ b ^ c).wrapping_add(a | !b).wrapping_add(!(b ^ c))
        });
        $cases.exact(&format!("(a << (b & {last}) | c) + (c << 3) + (b >> 2 & 7)"), |a: T, b, c| {
            (a.wrapping_shl(b as u32) | c).wrapping_add(c << 3).wrapping_add(b >> 2 & 7)
        });
        $cases.exact("E(fshl)(a, a, b) ^ E(bitreverse)(c)", |a: T, b, c| a.rotate_left(b as u32) ^ c.reverse_bits());
        $cases.exact("__builtin_bswapg(a) ^ (b & 0xf0)", |a: T, b, _| a.swap_bytes() ^ b & 0xf0);
        let counts =
            format!("__builtin_popcountg(a) + 100 * __builtin_clzg(b, {bits}) + 10000 * __builtin_ctzg(c, {bits})");
        $cases.exact(&counts, |a: T, b, c| a.count_ones() + 100 * b.leading_zeros() + 10000 * c.trailing_zeros());
    })*};
}

fn check(chip: Chip) {
    let mut cases = Cases::new("");
    of_each_type!(cases: i8 u8 i16 u16 i32 u32 i64 u64);
    of_each_width!(cases: u8 u16 u32 u64);
    cases.exact("(a & 0xffffff) * (b >> 8) + c", |a: u32, b, c| (a & 0xff_ffff).wrapping_mul(b >> 8).wrapping_add(c));
    cases.exact("long(a >> 8) * long(b >> 8)", |a: i32, b, _| i64::from(a >> 8) * i64::from(b >> 8));
    cases.exact(
        "(a & 255) * (b & 255) + (a >> 8 & 255) * (b >> 8 & 255) + (a >> 24) * (b >> 24) + c",
        |a: u32, b, c| {
            [0, 8, 24].iter().fold(c, |sum, shift| sum.wrapping_add((a >> shift & 255) * (b >> shift & 255)))
        },
    );
    let signed_bytes = "char(a) * char(b) + char(a >> 8) * char(b >> 8) + (a >> 24) * (b >> 24) + c";
    cases.exact(signed_bytes, |a: i32, b, c| {
        [0, 8, 24]
            .iter()
            .fold(c, |sum, shift| sum.wrapping_add(i32::from((a >> shift) as i8) * i32::from((b >> shift) as i8)))
    });
    cases.exact("(unsigned __int128)a * b >> 64", |a: u64, b, _| ((u128::from(a) * u128::from(b)) >> 64) as u64);
    cases.check(chip, &[]);
}

on_every_family!(check);
