//! Plain loop nests: reductions, recurrences, contractions, transpositions, stencils and atomics along axes, in several
//! tasks, at sizes that fill tiles and cut them.
//!
//! Results are exact. Floats are positive, and wherever their order is free they are small whole numbers.

mod arrays;
mod loops;

use wavefit::Scalar;

use super::when;
use crate::{Choices, KERNEL, Launch};
use arrays::{Array, Use};

/// The iterations of a whole nest.
const MOST_VOLUME: usize = 24_000;
const LENGTHS: [usize; 26] =
    [4, 1, 2, 3, 5, 8, 12, 16, 17, 31, 32, 33, 36, 64, 65, 68, 100, 128, 130, 256, 260, 512, 1030, 1100, 9000, 20_000];

#[derive(Clone)]
struct Size {
    /// A name, or a constant.
    text: String,
    length: usize,
}

#[derive(Clone)]
struct Index {
    name: String,
    size: usize,
    /// Whether it leaves out the first place and the last, so that its neighbours exist.
    is_inner: bool,
}

struct Nests<'c> {
    choices: &'c mut Choices,
    /// That of all arithmetic.
    ty: Scalar,
    reorders: bool,
    sizes: Vec<Size>,
    arrays: Vec<Array>,
    /// The parallel loop's, and then those of the open loops.
    indices: Vec<Index>,
    rank: usize,
    /// The variables in scope.
    values: Vec<String>,
    names: usize,
}

/// Makes one statement.
type Rule<'c> = fn(&mut Nests<'c>) -> String;

/// The text of a kernel, and a launch of it.
pub(super) fn nest_kernel(choices: &mut Choices, reorders: bool) -> (String, Launch) {
    let ty = choices.weighted(&[(4, Scalar::I32), (6, Scalar::F32), (2, Scalar::F64), (1, Scalar::I64)]);
    let (sizes, arrays, indices, values) = Default::default();
    let mut nests = Nests { choices, ty, reorders, sizes, arrays, indices, rank: 0, values, names: 0 };
    let mut body = nests.task();
    while nests.choices.percent(if nests.names < 30 { 25 } else { 0 }) {
        body += &nests.part(Nests::task);
    }
    let (parameters, launch) = nests.launch();
    (format!("kernel {KERNEL}({}) {{\n{body}}}\n", parameters.join(", ")), launch)
}

impl<'c> Nests<'c> {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn part(&mut self, make: impl FnOnce(&mut Self) -> String) -> String {
        let start = self.choices.made().len();
        let made = make(self);
        self.choices.end_span(start);
        made
    }

    fn is_whole(&self) -> bool {
        self.reorders || self.ty.is_integer()
    }

    /// Opens an index, over an old size or a new one that the nest has room for.
    fn open(&mut self, prefix: &str) -> (String, String) {
        let room = MOST_VOLUME / self.indices.iter().map(|index| self.sizes[index.size].length).product::<usize>();
        let old = Vec::from_iter((0..self.sizes.len()).filter(|&size| self.sizes[size].length <= room));
        let is_new = self.choices.percent(if self.indices.len() < self.rank { 75 } else { 35 });
        let fresh = old.iter().copied().filter(|&size| self.indices.iter().all(|index| index.size != size));
        let old = if self.choices.percent(75) { fresh.collect() } else { old.clone() };
        let size = self.choices.pick_any(&old).filter(|_| !is_new).unwrap_or_else(|| {
            let length = self
                .choices
                .weighted(&LENGTHS.map(|length| (when(length <= room, if length < 16 { 1 } else { 2 }), length)));
            let text = if self.choices.percent(15) { length.to_string() } else { self.name("n") };
            self.sizes.push(Size { text, length });
            self.sizes.len() - 1
        });
        let (name, is_inner) = (self.name(prefix), self.choices.percent(20));
        self.indices.push(Index { name: name.clone(), size, is_inner });
        (name, self.range(self.indices.len() - 1))
    }

    fn range(&self, index: usize) -> String {
        let (Index { size, is_inner, .. }, sizes) = (&self.indices[index], &self.sizes);
        if *is_inner { format!("1..{} - 1", sizes[*size].text) } else { format!("0..{}", sizes[*size].text) }
    }

    fn task(&mut self) -> String {
        // Some mappings take only the simplest loops, which chance alone seldom makes.
        let kind = self.choices.weighted(&[(16, "any"), (2, "row"), (1, "scatter")]);
        if self.indices.is_empty() || self.choices.percent(20) {
            self.indices.clear();
            self.rank = if kind == "row" { 1 } else { self.choices.weighted(&[(5, 1), (6, 2), (3, 3), (1, 4)]) };
            (0..self.rank).for_each(|_| _ = self.open("i"));
        }
        self.arrays.iter_mut().for_each(|array| array.in_task = None);
        let names = Vec::from_iter(self.indices.iter().map(|index| index.name.clone())).join(", ");
        let ranges = Vec::from_iter((0..self.rank).map(|index| self.range(index))).join(", ");
        let head = if self.rank == 1 { format!("{names} in {ranges}") } else { format!("({names}) in ({ranges})") };
        let body = match kind {
            "row" => self.recurrence() + &self.store(),
            "scatter" => self.atomic_at(Self::keyed_place),
            _ => self.statements(3),
        };
        self.values.clear();
        format!("parallel for {head} {{\n{}}}\n", self.perhaps_conditional(body))
    }

    /// At least one has an effect.
    fn statements(&mut self, most: usize) -> String {
        let (outer, mut text) = (self.values.len(), String::new());
        let may_nest = when(self.indices.len() < self.rank + 2, 1);
        for place in 0..most {
            if !self.choices.percent(if place == 0 && self.indices.len() == self.rank { 70 } else { 30 }) {
                break;
            }
            let rules: [(u32, Rule<'c>); 5] = [
                (1, Self::store),
                (9 * may_nest, Self::recurrence),
                (3 * may_nest, Self::independent_loop),
                (1, Self::binding),
                (1, Self::atomic),
            ];
            text += &self.part(|this| this.choices.weighted(&rules)(this));
        }
        let last: [(u32, Rule<'c>); 3] = [(6, Self::store), (3 * may_nest, Self::independent_loop), (3, Self::atomic)];
        text += &self.choices.weighted(&last)(self);
        self.values.truncate(outer);
        text
    }

    /// It is small, so that sums of products of two stay exact.
    fn small(&self, value: &str) -> String {
        if self.reorders && self.ty.is_float() { format!("({value}) % 13") } else { value.into() }
    }

    fn bind(&mut self, value: &str) -> String {
        let name = self.name("v");
        self.values.push(name.clone());
        format!("let {name}: {} = {};\n", self.ty, self.small(value))
    }

    fn binding(&mut self) -> String {
        let value = self.term();
        self.bind(&value)
    }

    fn leaf(&mut self) -> String {
        let (value, index) = (self.choices.pick_any(&self.values), self.choices.pick(&self.indices).name);
        match (self.choices.weighted(&[(12, "load"), (4, "value"), (1, "index"), (2, "stencil")]), value) {
            ("value", Some(value)) => value,
            ("index", _) => format!("(({index} % 5) as {})", self.ty),
            ("stencil", _) => self.stencil(),
            _ => self.load(),
        }
    }

    fn term(&mut self) -> String {
        let (a, b) = (self.leaf(), self.leaf());
        match self.choices.pick(&["*", "leaf", "+", "min"]) {
            "leaf" => a,
            "min" => format!("min({a}, {b})"),
            operator => format!("({a} {operator} {b})"),
        }
    }

    /// All the variables in scope go into it, so that none is dead.
    fn result(&mut self) -> String {
        let term = self.term();
        self.values.iter().fold(term, |sum, value| format!("{sum} + {value}"))
    }

    fn perhaps_conditional(&mut self, statement: String) -> String {
        if self.choices.percent(15) { format!("if {} > 2 {{\n{statement}}}\n", self.leaf()) } else { statement }
    }

    fn store(&mut self) -> String {
        let ((place, ty), value) = (self.owned_place(), self.result());
        let value = if self.choices.percent(25) { format!("{place} as {} + {value}", self.ty) } else { value };
        let statement = format!("{place} = ({}) as {ty};\n", self.small(&value));
        self.perhaps_conditional(statement)
    }

    fn atomic(&mut self) -> String {
        self.atomic_at(Self::atomic_place)
    }

    fn atomic_at(&mut self, place: fn(&mut Self, Use) -> String) -> String {
        let operation =
            self.choices.weighted(&[(4, "add"), (1, "max"), (1, "min"), (when(self.ty.is_integer(), 1), "sub")]);
        let (place, value) = (place(self, Use::Atomic(operation)), self.result());
        let value = if self.ty.is_integer() { value } else { format!("floor(min({value}, 300.0)) % 13 + 1") };
        self.perhaps_conditional(format!("atomic_{operation}({place}, {value});\n"))
    }
}
