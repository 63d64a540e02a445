//! Plain loops that multiply matrices, in the ways that people write them.

use wavefit::Scalar;
use wavefit_ir::matrix::accumulator_of;

use super::matrices::{Arrays, FACTOR_TYPES};
use super::when;
use crate::{Choices, Launch};

const SIDES: [usize; 9] = [16, 5, 17, 24, 32, 40, 64, 70, 130];
const DEPTHS: [usize; 9] = [32, 0, 3, 16, 24, 64, 67, 96, 128];
/// The terms of all the sums together.
const MOST_VOLUME: usize = 200_000;

struct Products<'c> {
    choices: &'c mut Choices,
    arrays: Arrays,
    /// The lengths of `m`, `n`, `k` and `batch`.
    lengths: [usize; 4],
    is_batched: bool,
    input: Scalar,
    sum: Scalar,
}

pub(super) fn product_kernel(choices: &mut Choices) -> (String, Launch) {
    let input = choices.weighted(&FACTOR_TYPES);
    let usual = accumulator_of(input).expect("it is a factor's type");
    let sum = choices.weighted(&[(10, usual), (when(input == Scalar::F16, 2), input), (1, Scalar::F64)]);
    let (is_batched, depth, rows) = (choices.percent(25), choices.pick(&DEPTHS), choices.pick(&SIDES));
    let room = MOST_VOLUME / (rows * depth.max(1) * (1 + usize::from(is_batched)));
    let columns = choices.weighted(&SIDES.map(|length| (when(length <= room.max(16), 1), length)));
    let mut arrays = Arrays::default();
    arrays.are_varied = choices.percent(20);
    let mut products = Products { choices, arrays, lengths: [rows, columns, depth, 2], is_batched, input, sum };
    let body = products.task();
    products.arrays.tolerate_rounding();
    products.arrays.into_kernel(&body)
}

impl Products<'_> {
    /// An element of a new array along some of the indices `i`, `j` and `p`.
    fn element(&mut self, ty: Scalar, indices: &[usize], is_written: bool) -> String {
        let mut indices = indices.to_vec();
        if self.choices.percent(if is_written { 15 } else { 40 }) {
            indices.reverse();
        }
        if self.is_batched && (is_written || self.choices.percent(75)) {
            indices.insert(0, 3);
        }
        let axes = Vec::from_iter(indices.iter().map(|&index| (["m", "n", "k", "batch"][index], self.lengths[index])));
        let names = Vec::from_iter(indices.iter().map(|&index| ["i", "j", "p", "b"][index]));
        format!("{}[{}]", self.arrays.add(self.choices, ty, &axes, is_written, 3), names.join(", "))
    }

    fn read(&mut self, ty: Scalar, indices: &[usize]) -> String {
        format!("({} as {})", self.element(ty, indices, false), self.sum)
    }

    fn factor(&mut self, axis: usize) -> String {
        let (input, sum) = (self.input, self.sum);
        match self.choices.weighted(&[(20, "plain"), (2, "cast"), (when(sum.is_float(), 2), "byte"), (1, "clamped")]) {
            "cast" => format!("({} as {input} as {sum})", self.element(sum, &[axis, 2], false)),
            "byte" => self.read(Scalar::U8, &[axis, 2]),
            "clamped" => format!("(min({}, 2) as {input} as {sum})", self.read(input, &[axis, 2])),
            _ => self.read(input, &[axis, 2]),
        }
    }

    fn term(&mut self) -> String {
        let mut factors = vec![self.factor(0), self.factor(1)];
        factors.rotate_left(self.choices.within(0..=1));
        // A sum of `f16` has no room for more.
        if self.sum.bits() > 16 && self.choices.percent(25) {
            let scale = match self.choices.pick::<&[usize]>(&[&[], &[0], &[1], &[2], &[0, 1]]) {
                [] => "2".into(),
                indices => self.read(self.sum, indices),
            };
            factors.insert(self.choices.within(0..=2), scale);
        }
        factors.join(" * ")
    }

    fn task(&mut self) -> String {
        let (sum, first) = (self.sum, self.choices.weighted(&[(8, "0"), (1, "1"), (1, "8")]));
        let [batch, batches] = if self.is_batched { ["b, ", "0..batch, "] } else { ["", ""] };
        let head = format!("parallel for ({batch}i, j) in ({batches}0..m, 0..n) {{\n");
        let (inner, target) = (format!("for p in {first}..k {{\n"), self.element(sum, &[0, 1], true));
        let operator = self.choices.weighted(&[(5, "+"), (1, "-")]);
        let term = self.term();
        match self.choices.weighted(&[(6, "sum"), (2, "element"), (when(sum.bits() > 16, 1), "atomic"), (2, "two")]) {
            "element" => format!("{head}{inner}{target} {operator}= {term};\n}}\n}}\n"),
            "atomic" => format!(
                "parallel for ({batch}i, j, p) in ({batches}0..m, 0..n, {first}..k) {{\natomic_add({target}, {term});\n}}\n"
            ),
            "two" => {
                let (other, second) = (self.term(), self.choices.pick(&["s", "t"]));
                let between = if self.choices.percent(30) { format!("}}\n{inner}") } else { String::new() };
                let sums = format!("s += {term};\n{between}{second} {operator}= {other};\n");
                format!("{head}var s: {sum} = 0;\nvar t: {sum} = 1;\n{inner}{sums}}}\n{target} = s - t;\n}}\n")
            }
            _ => {
                let start = if self.choices.percent(30) { self.read(sum, &[1]) } else { "0".into() };
                let result = match self.choices.within(0..=2) {
                    0 => "s".into(),
                    1 => format!("max(s + {}, 40)", self.read(sum, &[0])),
                    _ => format!("select(i < j, s, {target})"),
                };
                format!("{head}var s: {sum} = {start};\n{inner}s {operator}= {term};\n}}\n{target} = {result};\n}}\n")
            }
        }
    }
}
