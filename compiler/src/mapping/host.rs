//! Builds the host's arithmetic for one choice. What follows from constants is folded.

use hashbrown::HashMap;
use wavefit_ir::function::ValueId;
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{ArgumentSource, Register, Step};
use wavefit_ir::{Constant, Scalar, eval};

use crate::analysis::Definitions;
use crate::kernel::TaskIr;

/// A value that the host has at a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    Constant(Constant),
    Register(Register, Scalar),
}

impl<T: Into<Constant>> From<T> for Number {
    fn from(value: T) -> Number {
        Number::Constant(value.into())
    }
}

impl Number {
    fn ty(self) -> Scalar {
        match self {
            Number::Constant(constant) => constant.ty(),
            Number::Register(_, ty) => ty,
        }
    }

    pub fn is_false(self) -> bool {
        self == false.into()
    }
}

pub struct Host {
    /// The number of the first of its own registers, and how those start.
    first: Register,
    pub registers: Vec<u64>,
    /// The plan's registers that it reads.
    pub inputs: Vec<Register>,
    pub steps: Vec<Step>,
    constants: HashMap<u64, Register>,
    computed: HashMap<(Op, Vec<Number>, Scalar), Number>,
}

macro_rules! binary_methods {
    ($($name:ident $op:ident),*) => {$(
        pub fn $name(&mut self, a: Number, b: impl Into<Number>) -> Number {
            let b = self.cast(b.into(), a.ty());
            self.compute(Op::$op, &[a, b], Op::$op.facts().result.fixed().unwrap_or(a.ty()))
        }
    )*};
}

impl Host {
    /// `taken` are the registers that the plan has so far.
    pub fn new(taken: usize) -> Host {
        let (registers, inputs, steps) = Default::default();
        Host { first: taken as Register, registers, inputs, steps, constants: HashMap::new(), computed: HashMap::new() }
    }

    fn new_register(&mut self, bits: u64) -> Register {
        self.registers.push(bits);
        self.first + self.registers.len() as Register - 1
    }

    pub fn register(&mut self, number: Number) -> Register {
        match number {
            Number::Register(register, _) => {
                if register < self.first && !self.inputs.contains(&register) {
                    self.inputs.push(register);
                }
                register
            }
            Number::Constant(constant) => {
                let known = self.constants.get(&constant.bits()).copied();
                let register = known.unwrap_or_else(|| self.new_register(constant.bits()));
                *self.constants.entry(constant.bits()).or_insert(register)
            }
        }
    }

    fn compute(&mut self, op: Op, operands: &[Number], ty: Scalar) -> Number {
        let constant = |&number: &Number| if let Number::Constant(constant) = number { Some(constant) } else { None };
        let constants: Option<Vec<_>> = operands.iter().map(constant).collect();
        if let Some(folded) = constants.and_then(|constants| eval::evaluate(op, &constants, ty)) {
            return folded.into();
        }
        let key = (op, operands.to_vec(), ty);
        if let Some(&known) = self.computed.get(&key) {
            return known;
        }
        let operands = operands.iter().map(|&number| (self.register(number), number.ty())).collect();
        let result = self.new_register(0);
        self.steps.push(Step::Compute { op, operands, result: (result, ty) });
        *self.computed.entry(key).or_insert(Number::Register(result, ty))
    }

    fn cast(&mut self, number: Number, ty: Scalar) -> Number {
        if number.ty() == ty { number } else { self.compute(Op::Cast, &[number], ty) }
    }

    binary_methods!(add Add, mul Mul, div Div, rem Rem, min Min, max Max, at_least Ge, at_most Le);

    pub fn sub(&mut self, a: Number, b: Number) -> Number {
        if b == 0i64.into() { a } else { self.compute(Op::Sub, &[a, b], a.ty()) }
    }

    pub fn equal(&mut self, a: Number, b: Number) -> Number {
        if a == b { true.into() } else { self.compute(Op::Eq, &[a, b], Scalar::Bool) }
    }

    pub fn not(&mut self, holds: Number) -> Number {
        self.compute(Op::Not, &[holds], Scalar::Bool)
    }

    pub fn div_ceil(&mut self, a: Number, b: impl Into<Number>) -> Number {
        let b = self.cast(b.into(), a.ty());
        let sum = self.add(a, b);
        let sum = self.add(sum, -1);
        self.div(sum, b)
    }

    pub fn all(&mut self, conditions: &[Number]) -> Number {
        self.join(Op::And, conditions, true)
    }

    pub fn any(&mut self, conditions: &[Number]) -> Number {
        self.join(Op::Or, conditions, false)
    }

    fn join(&mut self, op: Op, conditions: &[Number], identity: bool) -> Number {
        if conditions.contains(&(!identity).into()) {
            return (!identity).into();
        }
        let others = conditions.iter().copied().filter(|&own| own != identity.into());
        others.reduce(|all, own| self.compute(op, &[all, own], Scalar::Bool)).unwrap_or(identity.into())
    }

    /// Whether all of these are multiples of a power of two.
    pub fn are_multiples(&mut self, lengths: &[Number], of: u32) -> Number {
        let is_multiple = |&length: &Number| {
            let rest = self.rem(length, of);
            self.equal(rest, 0i64.into())
        };
        let each: Vec<_> = lengths.iter().filter(|_| of > 1).map(is_multiple).collect();
        self.all(&each)
    }

    /// A product of counts, which stays far from wrapping.
    pub fn product(&mut self, counts: &[Number]) -> Number {
        let times = |product, count| {
            let product = self.min(product, 1i64 << 32);
            self.mul(product, count)
        };
        counts.iter().copied().reduce(times).unwrap_or(1i64.into())
    }

    /// An integer of a task as an `i64`, if it follows from what the host has.
    pub fn of(&mut self, task: &TaskIr, definitions: &Definitions, value: ValueId) -> Option<Number> {
        let number = self.translate(task, definitions, value, 8).filter(|number| number.ty() != Scalar::U64)?;
        Some(self.cast(number, Scalar::I64))
    }

    fn translate(&mut self, task: &TaskIr, definitions: &Definitions, value: ValueId, depth: u32) -> Option<Number> {
        let (function, ty) = (&task.function, task.function.ty(value));
        if let Some(&ArgumentSource::Register(register)) = task.sources.get(&value) {
            return Some(Number::Register(register, ty));
        }
        function.constant(value).map(Number::from).or_else(|| {
            let (op, operands) = definitions.op(function, value).filter(|(op, _)| op.effect() == Effect::Pure)?;
            let translate = |&operand: &ValueId| self.translate(task, definitions, operand, depth.checked_sub(1)?);
            let operands: Vec<_> = operands.iter().map(translate).collect::<Option<_>>()?;
            Some(self.compute(op, &operands, ty))
        })
    }
}
