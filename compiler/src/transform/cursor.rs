//! Builds instructions at the end of a region, and replaces instructions by what is built.

use cranelift_entity::SecondaryMap;
use wavefit_ir::function::{Array, Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Op, Operand, Outcome};
use wavefit_ir::{Constant, Location, Scalar, eval};

pub struct Cursor<'f> {
    pub function: &'f mut Function,
    pub region: RegionId,
    /// The place in the source that new instructions get.
    pub at: Option<Location>,
}

/// A value, or a number that takes the type of the operand before it.
pub trait IntoValue: Copy {
    fn into_value(self, function: &mut Function, ty: Scalar) -> ValueId;
}

impl IntoValue for ValueId {
    fn into_value(self, _: &mut Function, _: Scalar) -> ValueId {
        self
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl IntoValue for $number {
            fn into_value(self, function: &mut Function, ty: Scalar) -> ValueId {
                function.intern(Constant::from_bits(ty, self as u64))
            }
        }
    )*};
}
numbers!(i32 u32 i64 u64);

macro_rules! binary_methods {
    ($($name:ident $op:ident),*) => {$(
        pub fn $name(&mut self, a: ValueId, b: impl IntoValue) -> ValueId {
            self.binary(Op::$op, a, b)
        }
    )*};
}

/// Visits each instruction, after those nested in it, with a cursor before it. `visit` gives `None` to keep the
/// instruction, or the values that stand for its results.
pub fn rewrite(function: &mut Function, mut visit: impl FnMut(&mut Cursor<'_>, InstId) -> Option<Values>) {
    type Visit<'v> = &'v mut dyn FnMut(&mut Cursor<'_>, InstId) -> Option<Values>;
    type Replaced = SecondaryMap<ValueId, Option<ValueId>>;

    fn within(function: &mut Function, region: RegionId, replaced: &mut Replaced, visit: Visit<'_>) {
        for inst in std::mem::take(&mut function.regions[region].insts) {
            let kind = function.kind(inst);
            if function.operands(inst).iter().any(|&value| replaced[value].is_some()) {
                let operands: Values =
                    function.operands(inst).iter().map(|&value| replaced[value].unwrap_or(value)).collect();
                function.rewrite(inst, kind, &operands);
            }
            kind.regions().for_each(|nested| within(function, nested, replaced, visit));
            let at = function.location(inst).cloned();
            match visit(&mut Cursor { function, region, at }, inst) {
                Some(values) => {
                    function.results(inst).iter().zip(values).for_each(|(&old, new)| replaced[old] = Some(new))
                }
                None => function.regions[region].insts.push(inst),
            }
        }
    }
    within(function, function.body, &mut Replaced::new(), &mut visit);
}

impl<'f> Cursor<'f> {
    /// Builds instructions at a place in the function's outermost region.
    pub fn insert<T>(function: &mut Function, place: usize, build: impl FnOnce(&mut Cursor<'_>) -> T) -> T {
        let (region, at) = (function.body, function.location.clone());
        let rest = function.regions[region].insts.split_off(place);
        let built = build(&mut Cursor { function, region, at });
        function.regions[region].insts.extend(rest);
        built
    }

    pub fn ty(&self, value: ValueId) -> Scalar {
        self.function.ty(value)
    }

    pub fn number(&mut self, ty: Scalar, number: impl IntoValue) -> ValueId {
        number.into_value(self.function, ty)
    }

    pub fn identity(&mut self, combiner: Op, ty: Scalar) -> ValueId {
        self.function.intern(eval::identity(combiner, ty))
    }

    /// The value of an integer constant.
    pub fn known(&self, value: ValueId) -> Option<u64> {
        self.function.constant(value).map(Constant::bits)
    }

    pub fn push(&mut self, kind: InstKind, operands: &[ValueId], results: &[ValueId]) {
        self.function.append(self.region, kind, operands, results, self.at.as_ref());
    }

    pub fn new_values(&mut self, like: &[ValueId]) -> Values {
        like.iter().map(|&value| self.function.new_scalar(self.ty(value))).collect()
    }

    /// An operation whose operands settle the type of its one result.
    pub fn op(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        let facts = op.facts();
        let first = facts.operands.iter().position(|&rule| rule == Operand::T).filter(|_| !facts.effect.has_place());
        let ty = facts.result.fixed().unwrap_or_else(|| self.ty(operands[first.unwrap_or(0)]));
        let ty = if facts.result == Outcome::Bits { ty.unsigned() } else { ty };
        self.function.compute(self.region, op, operands, ty, self.at.as_ref())
    }

    /// An operation with no result.
    pub fn effect(&mut self, op: Op, operands: &[ValueId]) {
        self.push(InstKind::Op(op), operands, &[]);
    }

    pub fn binary(&mut self, op: Op, a: ValueId, b: impl IntoValue) -> ValueId {
        let b = self.number(self.ty(a), b);
        self.op(op, &[a, b])
    }

    binary_methods!(add Add, sub Sub, mul Mul, div Div, rem Rem, and And, or Or, eq Eq, ne Ne, lt Lt, add_exact AddExact, mul_exact MulExact);

    pub fn cast(&mut self, value: ValueId, ty: Scalar) -> ValueId {
        self.function.compute(self.region, Op::Cast, &[value], ty, self.at.as_ref())
    }

    pub fn select(&mut self, condition: ValueId, a: ValueId, b: impl IntoValue) -> ValueId {
        let b = self.number(self.ty(a), b);
        self.op(Op::Select, &[condition, a, b])
    }

    /// A scalar's encoding, as an integer.
    pub fn bits(&mut self, value: ValueId) -> ValueId {
        if self.ty(value).is_float() { self.op(Op::ToBits, &[value]) } else { value }
    }

    /// A scalar's encoding in an unsigned type that is at least as wide.
    pub fn encode(&mut self, value: ValueId, ty: Scalar) -> ValueId {
        let bits = self.bits(value);
        let own = self.cast(bits, self.ty(value).unsigned());
        self.cast(own, ty)
    }

    /// The scalar whose encoding is in the low bits of an unsigned integer.
    pub fn decode(&mut self, bits: ValueId, ty: Scalar) -> ValueId {
        let own = self.cast(bits, ty.unsigned());
        match ty {
            Scalar::Bool => self.ne(own, 0),
            _ if ty.is_float() => self.function.compute(self.region, Op::FromBits, &[own], ty, self.at.as_ref()),
            _ => self.cast(own, ty),
        }
    }

    /// A region that has only a terminator.
    fn ending(&mut self, kind: InstKind, operands: &[ValueId]) -> RegionId {
        let mut arm = self.nested(&[]);
        arm.push(kind, operands, &[]);
        arm.region
    }

    /// Jumps if a condition holds.
    pub fn leave_if(&mut self, condition: ValueId, jump: InstKind, operands: &[ValueId]) {
        let (leave, stay) = (self.ending(jump, operands), self.ending(InstKind::Yield, &[]));
        self.push(InstKind::If(leave, stay), &[condition], &[]);
    }

    pub fn load(&mut self, array: ValueId, index: impl IntoValue) -> ValueId {
        let index = self.number(Scalar::U32, index);
        self.op(Op::Load, &[array, index])
    }

    pub fn store(&mut self, array: ValueId, index: impl IntoValue, value: ValueId) {
        let index = self.number(Scalar::U32, index);
        self.effect(Op::Store, &[array, index, value]);
    }

    /// Declares an array of one axis.
    pub fn local(&mut self, name: &str, space: Space, element: Scalar, length: u32) -> ValueId {
        let length = self.function.intern(i64::from(length));
        let array = self.function.new_array(Array::new(name, element, &[length], space));
        self.push(InstKind::Local, &[], &[array]);
        array
    }

    /// A cursor in a new region, which nothing owns yet.
    pub fn nested(&mut self, params: &[ValueId]) -> Cursor<'_> {
        Cursor { region: self.function.new_region(params), function: self.function, at: self.at.clone() }
    }

    /// An `if`. `arm` fills each side in turn, and gives what it yields.
    pub fn branch(&mut self, condition: ValueId, mut arm: impl FnMut(&mut Cursor<'_>, bool) -> Values) -> Values {
        let [(then, yielded), (otherwise, _)] = [true, false].map(|holds| {
            let mut inside = self.nested(&[]);
            let yielded = arm(&mut inside, holds);
            inside.push(InstKind::Yield, &yielded, &[]);
            (inside.region, yielded)
        });
        let results = self.new_values(&yielded);
        self.push(InstKind::If(then, otherwise), &[condition], &results);
        results
    }

    /// `if condition { then } else { otherwise }`, as a value.
    pub fn choose(
        &mut self,
        condition: ValueId,
        mut then: impl FnMut(&mut Cursor<'_>) -> ValueId,
        otherwise: ValueId,
    ) -> ValueId {
        self.branch(condition, |arm, holds| Values::from_slice(&[if holds { then(arm) } else { otherwise }]))[0]
    }

    pub fn when(&mut self, condition: ValueId, mut then: impl FnMut(&mut Cursor<'_>)) {
        self.branch(condition, |arm, holds| {
            if holds {
                then(arm);
            }
            Values::new()
        });
    }

    /// What `build` gives if the condition holds, and else zeros, of the types of `like`.
    pub fn guarded(
        &mut self,
        condition: ValueId,
        like: &[ValueId],
        mut build: impl FnMut(&mut Cursor<'_>) -> Values,
    ) -> Values {
        if self.known(condition) == Some(1) {
            return build(self);
        }
        self.branch(condition, |arm, holds| {
            if holds { build(arm) } else { like.iter().map(|&own| arm.function.zero(arm.ty(own))).collect() }
        })
    }

    /// A `for`. `body` takes the index and the carried values, and gives the next of those.
    pub fn repeat(
        &mut self,
        bounds: [ValueId; 2],
        carried: &[ValueId],
        body: impl FnOnce(&mut Cursor<'_>, ValueId, &[ValueId]) -> Values,
    ) -> Values {
        let params = self.new_values(&[&bounds[..1], carried].concat());
        let mut inside = self.nested(&params);
        let (region, next) = (inside.region, body(&mut inside, params[0], &params[1..]));
        inside.push(InstKind::Continue(region), &next, &[]);
        let results = self.new_values(carried);
        self.push(InstKind::For(region), &[&bounds, carried].concat(), &results);
        results
    }

    /// A loop from `first` to below `end`, in steps that do not wrap.
    pub fn stride(
        &mut self,
        [first, end]: [ValueId; 2],
        step: impl IntoValue,
        body: impl FnOnce(&mut Cursor<'_>, ValueId),
    ) {
        let index = self.new_values(&[first])[0];
        let mut inside = self.nested(&[index]);
        let region = inside.region;
        let is_done = inside.binary(Op::Ge, index, end);
        inside.leave_if(is_done, InstKind::Break(region), &[]);
        body(&mut inside, index);
        let next = inside.add(index, step);
        inside.push(InstKind::Continue(region), &[next], &[]);
        self.push(InstKind::Loop(region), &[first], &[]);
    }
}
