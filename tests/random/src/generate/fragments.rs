//! Kernels of fragments: every operation feeds every other, so that layouts meet, at edges and through control flow.
//!
//! Each wave has its own slab of each array that is written.

use wavefit::Scalar;
use wavefit_ir::matrix::accumulator_of;

use super::matrices::{Arrays, FACTOR_TYPES};
use super::when;
use crate::{Choices, Launch};

/// The most waves of a launch.
const WAVES: usize = 4;

#[derive(Clone, PartialEq)]
struct Held {
    name: String,
    ty: Scalar,
    shape: [usize; 2],
}

struct Fragments<'c> {
    choices: &'c mut Choices,
    arrays: Arrays,
    /// The variables in scope. Their values are below 8.
    held: Vec<Held>,
    functions: String,
    text: String,
    names: usize,
    depth: usize,
}

/// A kernel and its launch. With `names_wave_size`, the loop's head has it, and else a block has a fixed size.
pub(super) fn fragment_kernel(choices: &mut Choices, names_wave_size: bool) -> (String, Launch) {
    let (mut arrays, (held, functions, text)) = (Arrays::default(), Default::default());
    arrays.are_varied = choices.percent(35);
    let mut fragments = Fragments { choices, arrays, held, functions, text, names: 0, depth: 0 };
    fragments.statements(4);
    let head = match names_wave_size {
        true => "parallel for (w, lane) in (0..2, 0..wave_size()) block(2, wave_size()) {\n",
        false => "parallel for t in 0..128 block(128) {\nlet w = t / wave_size();\n",
    };
    let (kernel, launch) = fragments.arrays.into_kernel(&format!("{head}{}}}\n", fragments.text));
    (fragments.functions + &kernel, launch)
}

/// A whole number below 8 that follows from a value.
fn small(value: &str, ty: Scalar) -> String {
    format!("((({value}) as i32 & 7){}) as {ty}", if ty.is_signed() { " - 3" } else { "" })
}

impl Fragments<'_> {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn side(&mut self) -> usize {
        self.choices.weighted(&[(8, 16), (4, 32), (1, 48), (1, 64)])
    }

    /// At least one fragment is made, and every one that is made is stored.
    fn statements(&mut self, most: usize) {
        let outer = self.held.len();
        for place in 0..most {
            let start = self.choices.made().len();
            if !self.choices.percent(if place == 0 { 100 } else { 55 }) {
                break;
            }
            self.statement();
            self.choices.end_span(start);
        }
        self.held.split_off(outer).iter().for_each(|own| self.store(own));
    }

    fn statement(&mut self) {
        let may_nest = when(self.depth < 2 && !self.held.is_empty(), 1);
        match self.choices.weighted(&[(6, "new"), (2 * may_nest, "for"), (2 * may_nest, "if"), (may_nest, "swap")]) {
            "new" => {
                let (ty, shape) = (self.choices.weighted(&FACTOR_TYPES), [self.side(), self.side()]);
                let (value, name) = (self.value(ty, shape, 2), self.name("f"));
                self.text += &format!("var {name} = {value};\n");
                self.held.push(Held { name, ty, shape });
            }
            "swap" => {
                let (own, name) = (self.choices.pick(&self.held), self.name("f"));
                let (other, first) = (self.value(own.ty, own.shape, 1), &own.name);
                self.text += &format!(
                    "var {name} = {other};\nfor turn in 0..w + 1 {{\n({first}, {name}) = ({name}, {first});\n}}\n"
                );
                self.held.push(Held { name, ..own });
            }
            kind => {
                self.text += if kind == "if" { "if w % 2 == 1 {\n" } else { "for turn in 0..2 + w % 2 {\n" };
                let own = self.choices.pick(&self.held);
                self.depth += 1;
                if self.choices.percent(30) {
                    self.statements(2);
                }
                let value = self.value(own.ty, own.shape, 2);
                self.depth -= 1;
                let jump = self.choices.pick(&["", "if w == 1 {\nbreak;\n}\n"][..if kind == "if" { 1 } else { 2 }]);
                self.text += &format!("{} = {value};\n{jump}}}\n", own.name);
            }
        }
    }

    /// A new array about as large as a fragment, at a corner from which that may or may not fit.
    fn place(&mut self, ty: Scalar, shape: [usize; 2], is_written: bool) -> String {
        let (mut axes, mut corner) = (vec![(WAVES.to_string(), WAVES)], vec!["w".to_owned()]);
        for side in shape {
            let (length, first) = self.choices.weighted(&[
                (6, (side, "0")),
                (3, (side + 24, "8 * w")),
                (1, (side + 5, "w")),
                (1, (side + 8, "8 * w")),
                (1, (side - 1, "0")),
                (1, (side, "w - 2")),
                (1, (3, "-20 * w")),
            ]);
            axes.push((if self.choices.percent(30) { length.to_string() } else { self.name("n") }, length));
            corner.push(first.into());
        }
        let skipped = usize::from(!is_written && self.choices.percent(50));
        let axes = Vec::from_iter(axes[skipped..].iter().map(|(text, length)| (text.as_str(), *length)));
        format!("{}[{}]", self.arrays.add(self.choices, ty, &axes, is_written, 7), corner[skipped..].join(", "))
    }

    fn store(&mut self, own: &Held) {
        let (place, [rows, columns]) = (self.place(own.ty, own.shape, true), own.shape);
        self.text += &format!("fragment_store({place}, {});\n", own.name);
        if rows == columns && self.choices.percent(15) {
            self.text +=
                &format!("fragment_store({place}, fragment_transpose(fragment_load({place}, {rows}, {columns})));\n");
        }
    }

    fn value(&mut self, ty: Scalar, shape: [usize; 2], depth: u32) -> String {
        let ([rows, columns], deeper, is_whole) = (shape, when(depth > 0, 1), !shape.contains(&1));
        let alike = Vec::from_iter(self.held.iter().filter(|own| own.shape == shape).cloned());
        let forms = [
            (4, "load"),
            (when(!alike.is_empty(), 6), "held"),
            (1, "splat"),
            (when(is_whole, 14) * deeper, "product"),
            (when(!is_whole, 12) * deeper, "reduction"),
            (3 * deeper, "transpose"),
            (4 * deeper, "map"),
            (when(is_whole && ty.bytes() * rows * columns <= 2048, 3) * deeper, "shared"),
            (deeper, "call"),
        ];
        match self.choices.weighted(&forms) {
            "load" => format!("fragment_load({}, {rows}, {columns})", self.place(ty, shape, false)),
            "held" => small(&self.choices.pick(&alike).name, ty),
            "splat" => format!("fragment_splat((w + 1) as {ty}, {rows}, {columns})"),
            "product" => {
                let is_own = accumulator_of(ty).is_some() && self.choices.percent(60);
                let input = if is_own { ty } else { self.choices.weighted(&FACTOR_TYPES) };
                let (terms, sum) = (self.side(), accumulator_of(input).expect("it is a factor's type"));
                let parts = [(input, [rows, terms]), (input, [terms, columns]), (sum, shape)];
                let parts = parts.map(|(ty, shape)| self.value(ty, shape, depth - 1));
                small(&format!("fragment_mma({})", parts.join(", ")), ty)
            }
            "reduction" => {
                let (axis, mut whole) = (usize::from(columns == 1), shape);
                whole[axis] = self.side();
                let (inner, name) = (
                    self.choices.pick(&[Scalar::F32, Scalar::I32, Scalar::F64]),
                    self.choices.pick(&["sum", "min", "max"]),
                );
                small(&format!("fragment_{name}({} as {inner}, {axis})", self.value(ty, whole, depth)), ty)
            }
            "transpose" => format!("fragment_transpose({})", self.value(ty, [columns, rows], depth - 1)),
            "map" => {
                let other = self.choices.pick(&[[rows, 1], [1, columns], shape, [1, 1]]);
                let (a, b) = (self.value(ty, shape, depth - 1), self.value(Scalar::F32, other, depth - 1));
                let table = self.arrays.add(self.choices, Scalar::I32, &[("64", 64)], false, 7);
                let body = format!("var v = a as i32 + 3 * b as i32;\nif row > column {{\nv += {table}[column];\n}}\n");
                format!(
                    "fragment_map({a}, {b}, |row, column, a, b| {{\n{body}{}\n}})",
                    small("v + (row + 2 * column) as i32", ty)
                )
            }
            "shared" if self.text.matches("shared").count() < 4 => {
                let (value, name, first) =
                    (self.value(ty, shape, depth - 1), self.name("s"), self.choices.pick(&[0, 0, 8, 3]));
                self.text += &format!("shared {name}: [{ty}; {WAVES}, {rows}, {}];\n", columns + 8);
                self.text += &format!("fragment_store({name}[w, 0, {first}], {value});\n");
                format!("fragment_load({name}[w, 0, {first}], {rows}, {columns})")
            }
            _ => {
                let (name, whole) = (self.name("either"), format!("fragment[{ty}; {rows}, {columns}]"));
                self.functions += &format!(
                    "fn {name}(w: i64, a: {whole}, b: {whole}) -> {whole} {{\nif w == 1 {{\nreturn a;\n}}\nreturn b;\n}}\n"
                );
                format!("{name}(w, {}, {})", self.value(ty, shape, depth - 1), self.value(ty, shape, 0))
            }
        }
    }
}
