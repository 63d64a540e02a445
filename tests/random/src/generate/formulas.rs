//! A kernel of one plain loop, whose body is a few idioms that feed each other, run on many values.

use fastrand::Rng;
use wavefit::{Constant, Scalar};
use wavefit_ir::interpret::{Argument, View};
use wavefit_ir::op::Class;

use super::scope::{Binding, Leaves};
use super::values::random_value;
use super::{Generator, when};
use crate::{Buffer, Feature, KERNEL, Kind, Launch};

const MOST_INPUTS: usize = 8;

impl Generator<'_> {
    pub(super) fn formula_kernel(&mut self) -> (String, Launch) {
        (self.scope.leaves, self.scope.depth_left) = (Leaves::Streams, 1);
        // Without a block, a thread may take several iterations. In a block of one thread every value is uniform.
        let (length, threads) =
            self.choices.weighted(&[(4, (256, None)), (2, (259, None)), (2, (512, Some(64))), (2, (64, Some(1)))]);
        self.note_if(threads.is_some(), Feature::UniformOperands);
        self.scope.block.extend(threads);
        let block = threads.map_or(String::new(), |threads| format!(" block({threads})"));
        let mut body = self.part(Self::formula_statement);
        body += &self.several(70, 5, Self::formula_statement).concat();

        // A value with a second use matches other patterns, so some that are used already are stored too.
        let mut outputs = Vec::new();
        for variable in self.scope.variables_that(|variable| variable.binding != Binding::Index) {
            let uses =
                body.split(|letter: char| !letter.is_alphanumeric()).filter(|&word| word == variable.name).count();
            if self.choices.percent(if uses == 1 || variable.binding == Binding::Var { 100 } else { 15 }) {
                body += &format!("y{}[i] = {};\n", outputs.len(), variable.name);
                outputs.push(variable.ty);
            }
        }

        let inputs = &self.inputs;
        let mut buffers: Vec<_> = inputs.iter().map(|&(ty, seed)| self.formula_input(ty, seed, length)).collect();
        buffers.extend(outputs.iter().map(|&ty| Buffer { ty, bytes: vec![0; length * ty.bytes()] }));
        let mut parameters: Vec<_> =
            inputs.iter().enumerate().map(|(place, (ty, _))| format!("x{place}: [{ty}; n]")).collect();
        parameters.extend(outputs.iter().enumerate().map(|(place, ty)| format!("y{place}: mut [{ty}; n]")));
        parameters.extend(self.scalars.iter().map(|(name, value)| format!("{name}: {}", value.ty())));
        let arrays = buffers
            .iter()
            .enumerate()
            .map(|(place, buffer)| Argument::Array(View::row_major(place, buffer.ty, &[length])));
        let arguments = arrays.chain(self.scalars.iter().map(|&(_, value)| Argument::Scalar(value))).collect();
        let kernel =
            format!("kernel {KERNEL}({}) {{\nparallel for i in 0..n{block} {{\n{body}}}\n}}\n", parameters.join(", "));
        (kernel, Launch { arguments, buffers, ..Launch::default() })
    }

    /// How likely an operand is to be an element of a new array, whose every bit is its own.
    pub(super) fn new_input_weight(&self) -> u32 {
        when(self.choices.kind() == Kind::Formula && self.inputs.len() < MOST_INPUTS, 10)
    }

    pub(super) fn new_input(&mut self, ty: Scalar) -> String {
        let shared = when(self.scope.block == [64], 8);
        let element = format!(
            "x{}[{}]",
            self.inputs.len(),
            self.choices.weighted(&[(16, "i"), (1, "3"), (shared, "block_id(0)")])
        );
        self.inputs.push((ty, self.choices.seed()));
        self.scope.bind(&element, ty, Binding::Index);
        element
    }

    fn formula_statement(&mut self) -> String {
        let ty = self.ty(Class::Number);
        match self.choices.weighted(&[(16, "let"), (2, "nested"), (2, "branch"), (1, "table"), (1, "loop")]) {
            "let" => {
                let value = self.formula(ty);
                self.bind(ty, &value)
            }
            "nested" => {
                self.scope.depth_left = 2;
                let value = self.expression(ty);
                self.scope.depth_left = 1;
                self.bind(ty, &value)
            }
            "table" => {
                let (name, length) = (self.name("w"), self.choices.pick(&[4, 2, 3, 8, 16]));
                let (first, step, index) = (self.leaf(ty), self.leaf(ty), self.leaf(Scalar::U32));
                let fill = format!(
                    "for j in 0..{length} {{\n{name}[j] = select(j % 2 == 0, {first}, {step}) + j as {ty};\n}}\n"
                );
                format!(
                    "var {name}: [{ty}; {length}];\n{fill}{}",
                    self.bind(ty, &format!("{name}[{index} % {length}]"))
                )
            }
            // What LLVM knows of a value from another block differs from what it sees in its own.
            form => {
                let (name, first) = (self.name("v"), self.formula(ty));
                let head = match form {
                    "branch" => format!("if {}", self.expression(Scalar::Bool)),
                    _ => format!("for j in 0..{} % 3", self.leaf(Scalar::U32)),
                };
                self.scope.bind(&name, ty, Binding::Var);
                format!("var {name} = {first};\n{head} {{\n{name} = {};\n}}\n", self.formula(ty))
            }
        }
    }

    /// An idiom of variables and constants, where the arithmetic allows one.
    fn formula(&mut self, ty: Scalar) -> String {
        if !self.has_idioms(ty) {
            return self.expression(ty);
        }
        self.scope.depth_left = 0;
        let text = self.part(|this| this.idiom(ty));
        self.scope.depth_left = 1;
        text
    }

    fn leaf(&mut self, ty: Scalar) -> String {
        self.limited(ty, 0, Leaves::Streams)
    }

    /// Mostly edges and random bits, with the kernel's own constants and their neighbours among them.
    fn formula_input(&self, ty: Scalar, seed: u64, length: usize) -> Buffer {
        let mut random = Rng::with_seed(seed);
        let value = |_| match random.choice(&self.landmarks).filter(|_| random.u32(..8) == 0) {
            Some(landmark) => {
                let near = random.choice([0, 0, 1, -1]).unwrap_or(0);
                Constant::from_bits(ty, landmark.cast(ty).bits().wrapping_add_signed(near))
            }
            None => random_value(&mut random, ty, 75),
        };
        Buffer::new(ty, (0..length).map(value).map(|value| self.arithmetic.admit(value)))
    }
}
