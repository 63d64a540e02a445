//! Kernels that reach their arrays through rows, slices, choices and variables.
//!
//! No view is empty, and an index is taken modulo its axis, so all are in bounds. A round reads `from` and constant
//! arrays, and an iteration writes only its own row of `to`, so none races.

use super::matrices::Arrays;
use crate::{Choices, Launch};
use wavefit::Scalar;

const FUNCTIONS: &str = "fn fold(v: [i32; count]) -> i32 {\nvar sum: i32 = 0;\nfor k in 0..count {\nsum = sum * 3 + v[k];\n}\n\
                         return sum;\n}\n\
                         fn bump(v: mut [i32; count], by: i32) {\nv[count - 1] = v[count - 1] + by;\n}\n";

/// A view in scope.
#[derive(Clone)]
struct Named {
    name: String,
    rank: usize,
    can_be_assigned: bool,
}

struct Maker<'c> {
    choices: &'c mut Choices,
    views: Vec<Named>,
    /// The names of `i64` values that are not negative.
    numbers: Vec<String>,
    names: usize,
    is_in_task: bool,
}

pub(super) fn view_kernel(choices: &mut Choices) -> (String, Launch) {
    let mut arrays = Arrays::default();
    arrays.are_varied = choices.percent(50);
    let axes = [("n", choices.within(1..=70)), ("m", choices.within(1..=6)), ("p", choices.within(1..=4))];
    let [from, to] = [(); 2].map(|()| arrays.add(choices, Scalar::I32, &axes[..2], true, 9));
    let mut views = vec![Named { name: "from".into(), rank: 2, can_be_assigned: false }];
    for axes in [&axes[..], &axes[1..], &axes[..1]] {
        let name = arrays.add(choices, Scalar::I32, axes, false, 9);
        views.push(Named { name, rank: axes.len(), can_be_assigned: false });
    }
    let rounds = choices.within(1..=3);
    let numbers = ["n", "m", "round"].map(String::from).into();
    let mut maker = Maker { choices, views, numbers, names: 0, is_in_task: false };
    let on_host = maker.statements(0);
    maker.views.iter_mut().for_each(|view| view.can_be_assigned = false);
    maker.numbers.push("i".into());
    maker.is_in_task = true;
    let (in_task, last) = (maker.statements(0), maker.write());
    let body = format!(
        "var from = {from};\nvar to = {to};\nfor round in 0..{rounds} {{\n{on_host}\
         parallel for i in 0..n {{\nlet own = to[i];\n{in_task}{last}}}\n\
         let spare = from;\nfrom = to;\nto = spare;\n}}\n"
    );
    let (kernel, launch) = arrays.into_kernel(&body);
    (kernel + FUNCTIONS, launch)
}

impl Maker<'_> {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.choices.within(0..=among.len() - 1)].clone()
    }

    fn number(&mut self) -> String {
        let name = self.pick(&self.numbers.clone());
        match self.choices.within(0..=3) {
            0 => self.choices.within(0..=5).to_string(),
            1 => format!("({name} * 7 + 1)"),
            _ => name,
        }
    }

    fn condition(&mut self) -> String {
        match self.choices.percent(20) {
            true => format!("{} > 0", self.element()),
            false => format!("({} + {}) % 2 == 0", self.pick(&self.numbers.clone()), self.number()),
        }
    }

    fn index(&mut self, array: &str, axis: usize) -> String {
        format!("{} % len({array}, {axis})", self.number())
    }

    fn element(&mut self) -> String {
        let Named { name, rank, .. } = self.pick(&self.views.clone());
        let indices = Vec::from_iter((0..rank).map(|axis| self.index(&name, axis)));
        format!("{name}[{}]", indices.join(if self.choices.percent(30) { "][" } else { ", " }))
    }

    /// An array of this rank. It is never writable, so that any variable can take it.
    fn view(&mut self, rank: usize, depth: usize) -> String {
        if depth < 2 && self.choices.percent(25) {
            let (condition, [a, b]) = (self.condition(), [(); 2].map(|()| self.view(rank, depth + 1)));
            return format!("select({condition}, {a}, {b})");
        }
        let whole = self.pick(&Vec::from_iter(self.views.iter().filter(|view| view.rank >= rank).cloned()));
        let (mut parts, mut to_drop) = (Vec::new(), whole.rank - rank);
        for axis in 0..whole.rank {
            let index = self.index(&whole.name, axis);
            let is_dropped = to_drop == whole.rank - axis || to_drop > 0 && self.choices.percent(50);
            to_drop -= usize::from(is_dropped);
            parts.push(match self.choices.within(0..=4) {
                _ if is_dropped => index,
                0 | 1 => "..".into(),
                2 => format!("{index}.."),
                3 => format!("..{index} + 1"),
                _ => format!("{index}..min({index} + 2, len({}, {axis}))", whole.name),
            });
        }
        format!("{}[{}]", whole.name, parts.join(", "))
    }

    fn statements(&mut self, depth: usize) -> String {
        (0..self.choices.within(0..=4 - depth)).map(|_| self.statement(depth)).collect()
    }

    fn block(&mut self, depth: usize, counter: Option<String>) -> String {
        let (views, numbers) = (self.views.len(), self.numbers.len());
        self.numbers.extend(counter);
        let text = self.statements(depth + 1);
        self.views.truncate(views);
        self.numbers.truncate(numbers);
        text
    }

    fn statement(&mut self, depth: usize) -> String {
        let variables = Vec::from_iter(self.views.iter().filter(|view| view.can_be_assigned).cloned());
        match self.choices.within(0..=7) {
            2 | 3 if !variables.is_empty() => {
                let Named { name, rank, .. } = self.pick(&variables);
                format!("{name} = {};\n", self.view(rank, 0))
            }
            4 if depth < 2 => {
                let (condition, [then, otherwise]) = (self.condition(), [(); 2].map(|()| self.block(depth, None)));
                format!("if {condition} {{\n{then}}} else {{\n{otherwise}}}\n")
            }
            5 if depth < 2 => {
                let (counter, end) = (self.name(), self.number());
                format!("for {counter} in 0..{end} % 4 {{\n{}}}\n", self.block(depth, Some(counter.clone())))
            }
            6 | 7 if self.is_in_task => self.write(),
            _ => {
                let (rank, can_be_assigned) = (self.choices.within(1..=2), self.choices.percent(60));
                let (view, name) = (self.view(rank, 0), self.name());
                self.views.push(Named { name: name.clone(), rank, can_be_assigned });
                // A variable that starts as a writable array takes only such.
                let read_only = if rank == 1 { "x4" } else { "x3" };
                match can_be_assigned {
                    true => format!("var {name} = {read_only};\n{name} = {view};\n"),
                    false => format!("let {name} = {view};\n"),
                }
            }
        }
    }

    fn write(&mut self) -> String {
        let value = if self.choices.percent(50) { format!("fold({})", self.view(1, 0)) } else { self.element() };
        let index = self.index("own", 0);
        match self.choices.within(0..=2) {
            0 => format!("own[{index}] = own[0] * 5 + {value};\n"),
            1 => format!("own[{index}] += {value};\n"),
            _ => format!("bump(own[..{index} + 1], {value});\n"),
        }
    }
}
