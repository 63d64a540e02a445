//! Kernels like a solver's: rounds that the device ends, over structs, vectors, temporaries, tables and views of bytes.
//!
//! A task writes its own elements of one array and reads any of the others, so that nothing races.

use wavefit::{Scalar, Struct, Type, Vector};

use super::matrices::Arrays;
use super::when;
use crate::{Choices, Launch};

const INTEGERS: [Scalar; 6] = [Scalar::U32, Scalar::U8, Scalar::I16, Scalar::I32, Scalar::U64, Scalar::I8];
const LENGTHS: [usize; 6] = [4, 1, 12, 48, 96, 300];

/// An array of `n` elements, which may have other names too.
#[derive(Clone)]
struct Store {
    /// The ways to see it, each as an array's text and the type of its elements.
    views: Vec<(String, Type)>,
}

struct Solver<'c> {
    choices: &'c mut Choices,
    length: usize,
    record: Struct,
    stores: Vec<Store>,
    /// The `u32` values that are in scope, apart from the arrays of rank 0.
    numbers: Vec<String>,
    names: usize,
}

pub(super) fn solver_kernel(choices: &mut Choices) -> (String, Launch) {
    let fields = Vec::from_iter((0..choices.within(1..=4)).map(|_| plain_type(choices)));
    let fields = Vec::from_iter(["a", "b", "c", "d"].into_iter().zip(fields));
    let (record, length) = (Struct::new("Record", &fields).expect("it has fields"), choices.pick(&LENGTHS));
    let mut arrays = Arrays::default();
    let bytes =
        arrays.add(choices, Scalar::U8, &[("n", length), (&record.bytes().to_string(), record.bytes())], true, 255);
    let words = arrays.add(choices, Scalar::U32, &[("n", length), ("2", 2)], true, 1000);
    arrays.are_varied = choices.percent(30);
    let [first, second] = [(); 2].map(|()| arrays.add(choices, Scalar::U32, &[("n", length)], true, 1000));
    let counters = arrays.add(choices, Scalar::U32, &[("2", 2)], true, 9);

    let vector = |ty, components| Vector::new(ty, components).expect("it has components").into();
    let views = [
        vec![(format!("({bytes} as [Record])"), record.into())],
        vec![
            (format!("({words} as [u32x2])"), vector(Scalar::U32, 2)),
            (format!("({words} as [u8x8])"), vector(Scalar::U8, 8)),
        ],
        vec![("from".into(), Scalar::U32.into())],
        vec![("to".into(), Scalar::U32.into())],
    ];
    let table = Vec::from_iter((0..6).map(|_| choices.within(0..=255).to_string())).join(", ");
    let stores = views.map(|views| Store { views }).into();
    let mut solver = Solver { choices, length, record, stores, numbers: Vec::new(), names: 0 };
    let head = format!(
        "const TABLE: [u8; 2, 3] = [{table}];\nvar (from, to) = ({first}, {second});\nlet total = &{counters}[0];\n\
         var peak: [u32];\nvar carried: u32 = 1;\n"
    );
    solver.numbers.push("carried".into());
    let body = solver.statements(0);
    let (kernel, launch) = arrays.into_kernel(&format!("{head}{body}{counters}[1] = carried ^ peak[];\n"));
    let fields = Vec::from_iter(fields.iter().map(|(name, ty)| format!("{name}: {ty}"))).join(", ");
    (format!("struct Record {{ {fields} }}\n{kernel}"), launch)
}

fn plain_type(choices: &mut Choices) -> Type {
    let element = choices.pick(&INTEGERS);
    Vector::new(element, choices.pick(&[0, 0, 2, 3])).map_or(element.into(), Type::from)
}

impl Solver<'_> {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// A part of a value or a place, and its type. With `to_the_end`, that is a scalar's.
    fn member(&mut self, mut text: String, mut ty: Type, to_the_end: bool) -> (String, Type) {
        while to_the_end || self.choices.percent(50) {
            (text, ty) = match ty {
                Type::Struct(own) => {
                    let field = self.choices.pick(own.fields());
                    (format!("{text}.{}", field.name), field.ty)
                }
                Type::Vector(own) if self.choices.percent(30) => {
                    (format!("{text}[carried % {}]", own.components()), own.element().into())
                }
                Type::Vector(own) => {
                    (format!("{text}[{}]", self.choices.within(0..=own.components() - 1)), own.element().into())
                }
                _ => break,
            };
        }
        (text, ty)
    }

    /// `written` is the store that the open parallel loop writes, if one is open.
    fn element(&mut self, written: Option<usize>) -> (String, Type) {
        let store = self.choices.within(0..=self.stores.len() - 1);
        let (array, ty) = self.choices.pick(&self.stores[store].views);
        let index = match written {
            Some(own) if own == store => "i",
            Some(_) => self.choices.pick(&["i", "n - 1 - i", "(i + 1) % n", "0", "(carried % 7) as i64 % n"]),
            None => self.choices.pick(&["0", "n - 1"]),
        };
        (format!("{array}[{index}]"), ty)
    }

    /// A `u32`.
    fn number(&mut self, written: Option<usize>, depth: usize) -> String {
        let (deeper, is_serial) = (depth < 2, written.is_none());
        let kinds = [
            (6, "element"),
            (2, "name"),
            (when(is_serial, 3), "cell"),
            (when(deeper, 2), "table"),
            (when(deeper, 6), "pair"),
        ];
        match self.choices.weighted(&kinds) {
            "element" => {
                let (text, ty) = self.element(written);
                format!("({} as u32)", self.member(text, ty, true).0)
            }
            "name" => self.choices.pick(&self.numbers),
            "cell" => self.choices.pick(&["total[]", "peak[]"]).into(),
            "table" => {
                format!("(TABLE[{}, {} % 3] as u32)", self.choices.within(0..=1), self.number(written, depth + 1))
            }
            _ => {
                let operator = self.choices.pick(&["+", "^", "*", "-"]);
                format!("({} {operator} {})", self.number(written, depth + 1), self.number(written, depth + 1))
            }
        }
    }

    fn value(&mut self, ty: Type, written: Option<usize>) -> String {
        let (other, other_type) = self.element(written);
        match ty {
            _ if other_type == ty && self.choices.percent(50) => {
                format!("select({} % 2 == 0, {other}, {})", self.number(written, 1), self.value(ty, written))
            }
            Type::Struct(own) => {
                let fields = Vec::from_iter(own.fields().iter().map(|field| self.value(field.ty, written)));
                format!("Record({})", fields.join(", "))
            }
            Type::Vector(own) => {
                let components =
                    (0..own.components()).map(|_| format!("{} as {}", self.number(written, 2), own.element()));
                let (listed, addend) = (Vec::from_iter(components).join(", "), self.number(written, 2));
                format!("({ty}({listed}) + {addend} as {})", own.element())
            }
            _ => format!("({} as {ty})", self.number(written, 0)),
        }
    }

    fn assignment(&mut self, store: usize, written: Option<usize>) -> String {
        let (array, ty) = self.choices.pick(&self.stores[store].views);
        let (place, ty) = self.member(format!("{array}[{}]", if written.is_some() { "i" } else { "0" }), ty, false);
        format!("{place} = {};\n", self.value(ty, written))
    }

    fn task(&mut self) -> String {
        let (store, outer) = (self.choices.within(0..=self.stores.len() - 1), self.numbers.clone());
        let blocks = [4, 12, 24, 48, 96, 100, 150].map(|block| (when(self.length.is_multiple_of(block), 1), block));
        let block = self.choices.weighted(&[&[(5, 0)], &blocks[..]].concat());
        let mut text = format!(
            "parallel for i in 0..n {}{{\n",
            if block > 0 { format!("block({block}) ") } else { String::new() }
        );
        self.numbers.push("(i as u32)".into());
        if block > 0 {
            let (name, value) = (self.name("w"), self.number(Some(store), 1));
            let call =
                self.choices.pick(&["wave_sum({})", "wave_max({})", "wave_shuffle({}, i * 5)", "block_scan_add({})"]);
            text += &format!("let {name} = {};\n", call.replace("{}", &value));
            self.numbers.extend([name.clone(), name]);
        }
        for _ in 0..self.choices.within(1..=3) {
            text += &match self.choices.weighted(&[(5, ""), (1, "atomic_add(total[], "), (1, "atomic_max(peak[], ")]) {
                "" => self.assignment(store, Some(store)),
                call => format!("{call}{});\n", self.number(Some(store), 1)),
            };
        }
        self.numbers = outer;
        text + "}\n"
    }

    fn temporary(&mut self) -> String {
        let ty = if self.choices.percent(30) { self.record.into() } else { plain_type(self.choices) };
        let (name, length) = (self.name("t"), self.choices.pick(&["n", "n + 3", "n + (carried % 3) as i64"]));
        self.stores.push(Store { views: vec![(name.clone(), ty)] });
        format!("var {name}: [{ty}; {length}];\n")
    }

    fn rounds(&mut self, depth: usize) -> String {
        let (round, most) = (self.name("round"), self.choices.pick(&[3, 1, 9, 20]));
        let goes_on = format!("{} % {} != 0", self.number(None, 1), self.choices.pick(&[7, 2, 19]));
        let (first, second) = (self.statements(depth + 1), self.statements(depth + 1));
        match self.choices.within(0..=2) {
            0 => format!("var {round} = 0;\nwhile {round} < {most} && {goes_on} {{\n{round} += 1;\n{first}}}\n"),
            1 => format!("for {round} in 0..{most} {{\n{first}if !({goes_on}) {{\nbreak;\n}}\n{second}}}\n"),
            _ => format!(
                "for {round} in 0..{most} {{\n{first}carried += {round} as u32;\nif {goes_on} {{\n{second}}}\n}}\n"
            ),
        }
    }

    fn statements(&mut self, depth: usize) -> String {
        let (mut text, outer) = (String::new(), self.stores.len());
        for _ in 0..self.choices.within(1..=4 - depth) {
            let nests = [5, 1, 0][depth];
            text += &match self.choices.weighted(&[
                (6, "task"),
                (nests, "rounds"),
                (2, "temporary"),
                (2, "carry"),
                (1, "store"),
                (1, "swap"),
            ]) {
                "task" => self.task(),
                "rounds" => self.rounds(depth),
                "temporary" => self.temporary() + &self.task(),
                "carry" => format!("carried = carried * 3 + {};\n", self.number(None, 1)),
                "store" => {
                    let store = self.choices.within(0..=self.stores.len() - 1);
                    self.assignment(store, None)
                }
                _ => "(from, to) = (to, from);\n".into(),
            };
        }
        // What is in a temporary would otherwise never be seen.
        for store in self.stores.split_off(outer) {
            let (array, ty) = store.views[0].clone();
            let last = self.member(format!("{array}[n - 1]"), ty, true).0;
            text += &format!("total[] += {last} as u32;\n");
        }
        text
    }
}
