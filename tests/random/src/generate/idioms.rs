//! The idioms that instruction selection matches, which a tree built at random almost never spells.
//!
//! In a template, `{x;y}` is a choice, `@name` one of that group's templates, and `$name` a part that is the same
//! wherever the name stands. A digit after a part's name tells it from others of its kind, and `$?name` is new each time.

use std::collections::HashMap;

use wavefit::{Constant, Scalar};
use wavefit_ir::op::Class;

use super::Generator;
use super::values::{literal, whole_number};
use crate::Feature;

type Group = (Feature, &'static [&'static str]);

const INTEGERS: &[Group] = &[
    (
        Feature::Packing,
        &[
            "@field {|;|;|;+;^} @field",
            "@field | @field | @field",
            "@byte | (@byte << 8) | (@byte << 16) | (@byte << 24)",
            "(@byte << 16) | (@byte << 8) | @byte",
            "@byte | (@byte << 8)",
            "@half | (@half << 16)",
            "($a << 32) | ($b as u32 as $T)",
            "(($a {+;-;*} $b) as u32 as $T << 32) | ($c as u32 as $T)",
            "($a << 24) | (($a & ($ff << 8)) << 8) | (($a >> 8) & ($ff << 8)) | (($a as $U >> 24) as $T)",
        ],
    ),
    (
        Feature::Extracting,
        &[
            "@byte",
            "@half",
            "($a >> $shift) & $mask",
            "$a << $shift1 >> $shift2",
            "($a >> $bytes) as $N as $T",
            "($other >> $bytes) as $N1 as $N2 as $T",
            "($a >> $b) & (($one << $c) - $one)",
            "$a << ($bits - $b) >> ($bits - $b)",
        ],
    ),
    (
        Feature::Rotate,
        &[
            "($a << $shift) | (({$a;$b} as $U >> ($bits - $shift)) as $T)",
            "($a << $bytes) | (({$a;$b} as $U >> ($bits - $bytes)) as $T)",
            "($a << $c) | (($a as $U >> ($bits - $c)) as $T)",
            "(($a as u64 << 32 | $b as u32 as u64) >> {$shift;$bytes;($c & 31);(($c & 3) * 8)}) as $T",
        ],
    ),
    (
        Feature::Masks,
        &[
            "($a & $c) | ($b & !$c)",
            "$a ^ (($a ^ $b) & {$c;$mask;$k})",
            "($a & $k) | ($b & !$k)",
            "(($one << $a) - $one) << $b",
            "$a & {($a - $one);($zero - $a);!$b;($one << $b)}",
            "(@logic {&;|;^} @logic) {&;|;^} @logic",
            "({$a;$b} << $shift) {|;+;&;^} {$c;$k}",
            "($a {+;^;|;&} $b) {<<;>>;+} {$shift as $T;$c}",
        ],
    ),
    (
        Feature::Widened,
        &[
            "@narrow {+;-;*;*;/;%} @narrow",
            "@narrow * @narrow {+;-} {$c;@narrow}",
            "(($a as $W * $b as $W) >> {$bits;$shift;$bytes}) as $T",
            "((@narrow as $W * @narrow as $W + $c as $W) >> {$bits;$shift;0}) as $T",
            "(($a as $W + $b as $W {;+ 1}) >> 1) as $T",
            "($a as $N {+;-;*;/;%;<<;>>} $b as $N) as $T",
            "{max($a, $b) - min($a, $b);select($a > $b, $a - $b, $b - $a);abs(@narrow - @narrow)} {;+ $c}",
        ],
    ),
    (
        Feature::Saturation,
        &[
            "select($a + $b < {$a;$b}, {$greatest;$ones}, $a + $b)",
            "select({$a < $b;$a - $b > $a}, $zero, $a - $b)",
            "{max($a, $b) - $b;min($a, !$b) + $b;$a - min($a, $b)}",
            "clamp($a as $W {+;-;*} $b as $W, $least as $W, $greatest as $W) as $T",
            "clamp({$a;$a >> $shift;$a + $b}, {$zero;$zero - $mask - $one}, $mask)",
            "clamp($other as i64, {0, 255;-128, 127;0, 65535;-32768, 32767;0, 0xffffffff}) as $T",
        ],
    ),
    (
        Feature::Carry,
        &[
            "{$c;$c + $d;$c - $d} {+;-} (@carry as $T)",
            "($a {+;-} $b {+;-} (@test as $T)) {;+ (@carry as $T)}",
            "select(@carry, {$c;$a + $b;$a - $b}, {$d;$zero;$ones})",
            "(($a as u32 as u64 {+;-} $b as u32 as u64 {;+ @test as u64}) >> 32) as $T",
        ],
    ),
    (
        Feature::SmallDivision,
        &[
            "@narrow {/;%} {$small;$k;@narrow}",
            "($a >> $shift) {/;%} {$small;@narrow}",
            "(($a % $b) + $b) % $b",
            "({$a;@narrow} + $small - $one) / $small",
            "select($a % $small == $zero, $b, $a / $small)",
            "{$a;@narrow} {/;%} ($one << {$b;$shift})",
        ],
    ),
    (
        Feature::BitCount,
        &[
            "select($a == $zero, {$ones;$zero;$bits as $T}, @count)",
            "select($a != $zero, @count, {$ones;$zero;$bits as $T})",
            "$bits as $T - $one - @count",
            "{count_ones($a);@count} + $b",
            "{leading_zeros;trailing_zeros;count_ones}({$a | $one;$a ^ ($a >> ($bits - 1));!$a;@narrow;@field})",
            "{leading_zeros;trailing_zeros;count_ones}($other as $N) as $T",
        ],
    ),
    (
        Feature::Median,
        &[
            "max(min($a, $b), min(max($a, $b), $c))",
            "min(max($a, $b), max(min($a, $b), $c))",
            "{min;max}({min;max}({$a;@narrow}, {$b;$k1}), {$c;$k2})",
        ],
    ),
    (
        Feature::DotProduct,
        &[
            "@byte * @byte + @byte * @byte {;+ $c}",
            "@byte * @byte + @byte * @byte + @byte * @byte + @byte * @byte + $c",
            "@half * @half + @half * @half + $c",
            "abs(@byte - @byte) + abs(@byte - @byte) {;+ $c}",
        ],
    ),
    (
        Feature::Choice,
        &[
            "select(@test, {$a;$k;$ones;$zero - $a;$one;$a + $one}, {$b;$k;$zero;$a})",
            "($a > $zero) as $T - ($a < $zero) as $T",
            "($a ^ ($a >> ($bits - 1))) - ($a >> ($bits - 1))",
            "$c {&;|;*;^} ({;$zero -} ((@test {&;|;^;!=} @test) as $T))",
        ],
    ),
];

/// Either zero may win a tie, so each minimum or maximum that could have one is followed by a sum with zero.
const FLOATS: &[Group] = &[
    (
        Feature::Median,
        &[
            "max(min($fa, $fb), min(max($fa, $fb), $fc)) + 0.0",
            "min(max($fa, $fb), max(min($fa, $fb), $fc)) + 0.0",
            "{min;max}({min;max}($fa, {$fb;$k1;-$fa;abs($fa)}), {$fc;$k2}) + 0.0",
            "-{min;max}($fa, {$fb;$k;0.0}) + 0.0",
        ],
    ),
    (
        Feature::Saturation,
        &[
            "clamp({$fa;$fa * $fb;$fa + $fb;fma($fa, $fb, $fc);max($fa, -$fa);floor($fa)}, {0.0, 1.0;-1.0, 1.0;$k1, $k2}) + 0.0",
            "max(min($fa {;* $fb;* 2.0}, 1.0), 0.0) + 0.0",
            "(clamp($fa, 0.0, 1.0) * 255.0 {;+ 0.5}) as u8 as $T",
        ],
    ),
    (
        Feature::Choice,
        &[
            "select($fa @order $fb, {$fa, $fb;$fb, $fa})",
            "select($fa @order $edge, {$fa, $edge;$edge, $fa;-$fa, $fa;$fb, $edge;$fa, -$edge})",
            "select({$fa < $k || $fa > $k;!($fa < $k || $fa > $k);!($fa @order $k)}, {$fb, $k;$k, $fb;$fa, $k})",
            "select(@class, {$fa;$fb;$edge}, {-$fb;abs($fb);$fa;$edge})",
            "select($fa > 0.0, 1.0$T, select($fa < 0.0, -1.0, $fa))",
            "{-;abs}(select($fc @order $edge, {$fa;-$fa;$k}, {$fb;-$fb;$edge})) {;* $fc}",
        ],
    ),
    (
        Feature::Fraction,
        &[
            "$fa - {floor;trunc;round}($fa)",
            "min($fa - floor($fa), $below_one)",
            "select({is_nan;is_inf}($fa), {$fa;0.0}, min($fa - floor($fa), $below_one))",
            "{floor($fa + 0.5);floor($fa);round($fa);ceil($fa);$fa} as $N as $T",
            "trunc($fa + copysign(0.5, max($fa, -inf)))",
        ],
    ),
    (
        Feature::DotProduct,
        &[
            "@promoted * @promoted + (@promoted * @promoted + $fc)",
            "fma(@promoted, @promoted, {$fc;@promoted;fma(@promoted, @promoted, $fc)})",
            "(@promoted {*;+;-} {@promoted;$fb}) as {f16;bf16} as $T",
        ],
    ),
    (
        Feature::Scaling,
        &[
            "($fa {+;*} $fb) {*;/} {2.0;4.0;0.5;-2.0;-1.0;1024.0}",
            "$fa * select($fb @order $fc, {2.0;8.0;1.0;-4.0}, {0.5;0.25;-1.0;1.0})",
            "{1.0;-1.0} / {$fa;sqrt($fa)}",
            "{-;abs}({$fa * $fb;$fa + $fb;$fa - $fb;fma($fa, $fb, $fc);$fa / $fb;floor($fa)}) {;+ $fc;* $fc}",
            "({0.0;-0.0} {+;-} $fa) {*;+} $fb",
            "fma({$fa;1.0;-1.0}, $fb, {0.0;-0.0;$fc})",
        ],
    ),
    (
        Feature::Extracting,
        &[
            "(($other >> $bytes) {as u8;as i8;as u16;as i16;& 15}) as $T {;* $k;/ 255.0}",
            "$T_from_bits(to_bits(max($fa, -inf)) {& !$sign;| $sign;^ $sign;^ ($other as $U & $sign)})",
            "$T_from_bits(($other >> $bytes) as $U) {*;+} $fb",
            "copysign({$fa;$k}, max($b as {f16;f32;f64} as $T, -inf))",
        ],
    ),
];

/// What `@name` stands for.
fn group(name: &str) -> &'static [&'static str] {
    match name {
        "byte" => &[
            "(({$a;$b} >> $?bytes) & $ff)",
            "(({$a;$b;$other} >> $?bytes) as {u8;u8;i8} as $T)",
            "({$a;$b;$c;$other} as {u8;i8} as $T)",
            "(({$a;$b} >> 24) {;& $ff})",
            "clamp({$a;$b;$c} >> $shift, $zero, $ff)",
        ],
        "half" => &["(({$a;$b;$other} >> {0;8;16;24}) as {u16;i16} as $T)", "({$a;$b} >> 16)", "({$a;$b} & $ffff)"],
        "field" => &[
            "({@byte;@half} << $?bytes)",
            "({$a;$b} {<<;>>} $?bytes)",
            "({$a;$b} & ({$ff;$ffff} << $?bytes))",
            "@byte",
        ],
        "narrow" => &[
            "($?a as $?N as $T)",
            "($?a & $?mask)",
            "($?a << $shift >> $shift)",
            "($?a >> $?shift)",
            "($?other as $T)",
        ],
        "logic" => &["{;!}{$a;$b;$c}", "({$a;$b} {&;|;^} {$b;$c;$mask})", "(!($a {&;|;^} $c))"],
        "carry" => &["($a + $b < {$a;$b})", "($a - $b > $a)", "($a < $b)", "($a + $one == $zero)", "($a > !$b)"],
        "count" => &["leading_zeros($a)", "trailing_zeros($a)"],
        "test" => &[
            "({$a;$c} @order {$b;$k;$zero;$ones})",
            "({$a;$c} & ($one << $?shift) {==;!=} $zero)",
            "($a - $k < $mask)",
        ],
        "order" => &["<", ">", "<=", ">=", "==", "!="],
        "class" => {
            &["is_nan($fa)", "is_inf($fa)", "(!is_nan($fa) && !is_inf($fa))", "(abs($fa) @order {inf;0.0;$edge})"]
        }
        "promoted" => {
            &["({;-}($?fa as f16 as $T))", "($?a as bf16 as $T)", "(f16_from_bits(($other >> {0;16}) as u16) as $T)"]
        }
        _ => unreachable!("no group is called {name}"),
    }
}

/// The parts of one idiom, by name.
struct Parts {
    ty: Scalar,
    known: HashMap<String, String>,
}

/// Splits the text after a `{` into its choices and what follows the `}`.
fn choices_of(text: &str) -> (Vec<&str>, &str) {
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0);
    for (place, letter) in text.char_indices() {
        match (letter, depth) {
            (';' | '}', 0) => choices.push(&text[std::mem::replace(&mut start, place + 1)..place]),
            ('{', _) => depth += 1,
            ('}', _) => depth -= 1,
            _ => {}
        }
        if letter == '}' && start == place + 1 {
            break;
        }
    }
    (choices, &text[start..])
}

impl Generator<'_> {
    pub(super) fn idiom(&mut self, ty: Scalar) -> String {
        let (feature, templates) = self.choices.pick(if ty.is_float() { FLOATS } else { INTEGERS });
        self.note(feature);
        let template = self.choices.pick(templates);
        format!("({})", self.expand(template, &mut Parts { ty, known: HashMap::new() }))
    }

    fn expand(&mut self, template: &str, parts: &mut Parts) -> String {
        let Some(place) = template.find(['{', '@', '$']) else { return template.into() };
        let (before, marker, rest) = (&template[..place], &template[place..=place], &template[place + 1..]);
        let (middle, after) = if marker == "{" {
            let (choices, after) = choices_of(rest);
            let chosen = self.choices.pick(&choices);
            (self.expand(chosen, parts), after)
        } else {
            let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '?' || letter == '_';
            let length =
                if rest.starts_with("T_") { 1 } else { rest.find(|letter| !is_in_name(letter)).unwrap_or(rest.len()) };
            let (name, after) = rest.split_at(length);
            let middle = match marker {
                "@" => {
                    let chosen = self.choices.pick(group(name));
                    self.expand(chosen, parts)
                }
                _ => self.named_part(name, parts),
            };
            (middle, after)
        };
        format!("{before}{middle}{}", self.expand(after, parts))
    }

    fn named_part(&mut self, name: &str, parts: &mut Parts) -> String {
        if let Some(known) = parts.known.get(name) {
            return known.clone();
        }
        let text = self.new_part(name.trim_matches(|letter: char| letter == '?' || letter.is_ascii_digit()), parts);
        if !name.starts_with('?') {
            parts.known.insert(name.into(), text.clone());
        }
        text
    }

    fn new_part(&mut self, kind: &str, parts: &mut Parts) -> String {
        let ty = parts.ty;
        let (bits, sign) = (ty.bits(), 1u64 << (ty.bits() - 1));
        let encoded = |encoding: u64| literal(Constant::from_bits(ty, encoding));
        match kind {
            "a" | "b" | "c" | "d" => self.expression(ty),
            "fa" | "fb" | "fc" => {
                // LLVM matches more where it knows that an operand is no NaN, or no signalling one.
                let form = self.choices.weighted(&[(8, "$?a"), (1, "(-($?a))"), (1, "abs($?a)"), (1, "max($?a, 0.5)")]);
                let form = self.choices.weighted(&[(6, form), (1, "($?other as $T)"), (1, "($?a - $?b)")]);
                self.expand(form, parts)
            }
            "other" => {
                let other = self.ty(Class::Integer);
                self.expression(other)
            }
            "T" => ty.to_string(),
            "U" => ty.unsigned().to_string(),
            "N" => self.choices.pick(&["u8", "i8", "u16", "i16", "u32", "i32"]).into(),
            "W" => format!("{}{}", if ty.is_signed() { 'i' } else { 'u' }, (2 * bits).min(64)),
            "bits" => bits.to_string(),
            "shift" => self.choices.within(1..=bits as usize - 1).to_string(),
            "bytes" => (8 * self.choices.within(0..=ty.bytes().max(2) - 1)).to_string(),
            "mask" => {
                let widths =
                    [8, 1, 4, 7, 12, 15, 16, 22, 23, 24, 24, 31, 32, 33, 48].into_iter().filter(|&width| width < bits);
                encoded((1 << self.choices.pick(&widths.collect::<Vec<_>>())) - 1)
            }
            "small" => literal(whole_number(ty, self.choices.pick(&[3, 2, 5, 7, 10, 16, 100, 255, 256, 1000, -1, -3]))),
            "k" => {
                let value = self.value(ty);
                self.landmarks.push(value);
                literal(value)
            }
            "edge" => literal(Constant::from(self.choices.pick(&[0.0, -0.0, 1.0, -1.0, 3.25, f64::INFINITY])).cast(ty)),
            "below_one" => encoded(whole_number(ty, 1).bits() - 1),
            "sign" => literal(Constant::from_bits(ty.unsigned(), sign)),
            "zero" => encoded(0),
            "one" => encoded(1),
            "ones" => encoded(u64::MAX),
            "ff" => encoded(0xff),
            "ffff" => encoded(0xffff),
            "least" => encoded(if ty.is_signed() { sign } else { 0 }),
            "greatest" => encoded(if ty.is_signed() { sign - 1 } else { u64::MAX }),
            _ => unreachable!("no part is called {kind}"),
        }
    }
}
