//! Functions, in structured SSA form.
//!
//! A function is a tree of regions. A region is a list of instructions that ends with its only terminator. A value
//! is defined once, and is visible from its definition to the end of that region, nested regions included. Constants,
//! parameters and sizes are visible everywhere. Values leave a region only as the operands of a terminator.
//!
//! An array is a value too. It is a parameter or the result of [`InstKind::Local`], and never flows through a
//! terminator, so each access names its array.

use cranelift_entity::{EntityList, ListPool, PrimaryMap, SecondaryMap, entity_impl};
use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::op::{Effect, Op};
use crate::{Constant, Location, Message, Scalar, eval};

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(u32);
        entity_impl!($id, $prefix);
    )*};
}

ids! {
    /// A function of a module.
    FuncId "fn";
    /// A value of a function.
    ValueId "v";
    /// An instruction of a function.
    InstId "inst";
    /// A region of a function.
    RegionId "region";
    /// An array of a function.
    ArrayId "array";
    /// A message of a function.
    MessageId "message";
}

/// A short list of values, copied out of a function so that the function can change.
pub type Values = SmallVec<[ValueId; 4]>;

/// The cap of a parallel loop that has no `grid(n)`.
pub const NO_GRID_CAP: i64 = i64::MAX;

/// What a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueData {
    /// A scalar known now.
    Constant(Constant),
    /// A scalar known when the function runs.
    Scalar(Scalar),
    /// An array.
    Array(ArrayId),
}

/// Where an array lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// With the caller: in global memory for a kernel, anywhere for a device function.
    Parameter,
    /// One for each block.
    Shared,
    /// One for each thread.
    Private,
}

/// An array's name and type. Its strides are no part of it: they come with each launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// Its name in the source.
    pub name: String,
    /// The type of its elements.
    pub element: Scalar,
    /// Its dimensions: `i64` constants, or sizes of the function.
    pub dims: Values,
    /// Where it lives.
    pub space: Space,
    /// Whether it may be written.
    pub mutable: bool,
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstKind {
    /// An operation of the table.
    Op(Op),
    /// Declares the array that is its result. A private one is zeroed here.
    Local,
    /// Calls an earlier device function.
    Call(FuncId),
    /// Prints its operands in a message.
    Print(MessageId),
    /// Fails unless its first operand holds. The others fill the message.
    Assert(MessageId),
    /// Runs the first region if its operand holds, else the second. Its results are what that yields.
    If(RegionId, RegionId),
    /// Operands: start, end, then the first carried values. The body takes the index and the carried values.
    /// The results are the last carried values, or those of a `Break`.
    For(RegionId),
    /// Operands: the first carried values, which the body takes. It runs until a `Break`, which gives the results.
    Loop(RegionId),
    /// The operands are a [`ParallelOperands`], and the body takes the indices.
    Parallel(RegionId),
    /// Ends a region of an `If` with its results.
    Yield,
    /// Leaves the `For` or `Loop` that has this body, with its results.
    Break(RegionId),
    /// Ends an iteration of the loop that has this body, with the next carried values.
    Continue(RegionId),
    /// Leaves the function with its results.
    Return,
    /// Stands after an instruction that control never leaves by its end.
    Unreachable,
}

impl InstKind {
    /// The regions that it owns.
    pub fn regions(self) -> impl DoubleEndedIterator<Item = RegionId> {
        let (first, second) = match self {
            InstKind::If(then, otherwise) => (Some(then), Some(otherwise)),
            InstKind::For(body) | InstKind::Loop(body) | InstKind::Parallel(body) => (Some(body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// Whether it ends a region.
    pub fn is_terminator(self) -> bool {
        use InstKind::{Break, Continue, Return, Unreachable, Yield};
        matches!(self, Yield | Break(_) | Continue(_) | Return | Unreachable)
    }

    /// Its effect, if it is an operation of the table.
    pub fn effect(self) -> Option<Effect> {
        if let InstKind::Op(op) = self { Some(op.effect()) } else { None }
    }
}

#[derive(Clone, Copy, Debug)]
struct InstData {
    kind: InstKind,
    operands: EntityList<ValueId>,
    results: EntityList<ValueId>,
}

/// A list of instructions.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// The values that it is entered with.
    pub params: Values,
    /// Its instructions, in order.
    pub insts: Vec<InstId>,
}

/// The operands of an [`InstKind::Parallel`], in order. All are `i64`.
#[derive(Clone, Copy, Debug)]
pub struct ParallelOperands<'a> {
    /// The start and the end of each axis.
    pub bounds: &'a [[ValueId; 2]],
    /// The most blocks to launch, or [`NO_GRID_CAP`].
    pub cap: ValueId,
    /// The constants of `block(...)`, for the last axes. None if the compiler chooses.
    pub block: &'a [ValueId],
}

/// A parameter or a size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Its name in the source.
    pub name: String,
    /// Its value.
    pub value: ValueId,
}

/// A kernel or a device function.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// Whether the host launches it, rather than device code calling it.
    pub is_kernel: bool,
    /// Where it is declared.
    pub location: Option<Location>,
    /// What a caller passes.
    pub params: Vec<Input>,
    /// The `i64` sizes that are taken from the arrays passed.
    pub sizes: Vec<Input>,
    /// The types that it returns.
    pub results: Vec<Scalar>,
    /// Its outermost region.
    pub body: RegionId,
    /// Its regions. One that no instruction owns is dead.
    pub regions: PrimaryMap<RegionId, Region>,
    /// Its arrays.
    pub arrays: PrimaryMap<ArrayId, Array>,
    /// The texts of its prints and asserts.
    pub messages: PrimaryMap<MessageId, Message>,
    values: PrimaryMap<ValueId, ValueData>,
    insts: PrimaryMap<InstId, InstData>,
    lists: ListPool<ValueId>,
    locations: SecondaryMap<InstId, Option<Location>>,
    constants: HashMap<Constant, ValueId>,
}

impl Function {
    /// A function with no parameters and an empty body.
    pub fn new(name: String, is_kernel: bool) -> Function {
        let mut regions = PrimaryMap::new();
        Function {
            name,
            is_kernel,
            location: None,
            params: Vec::new(),
            sizes: Vec::new(),
            results: Vec::new(),
            body: regions.push(Region::default()),
            regions,
            arrays: PrimaryMap::new(),
            messages: PrimaryMap::new(),
            values: PrimaryMap::new(),
            insts: PrimaryMap::new(),
            lists: ListPool::new(),
            locations: SecondaryMap::new(),
            constants: HashMap::new(),
        }
    }

    /// Every value, in the order of their ids.
    pub fn values(&self) -> impl ExactSizeIterator<Item = (ValueId, ValueData)> {
        self.values.iter().map(|(id, &data)| (id, data))
    }

    /// How many instructions were ever made.
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    /// What a value is.
    pub fn value(&self, value: ValueId) -> ValueData {
        self.values[value]
    }

    /// A scalar's type, or that of an array's elements.
    pub fn ty(&self, value: ValueId) -> Scalar {
        match self.values[value] {
            ValueData::Constant(constant) => constant.ty(),
            ValueData::Scalar(ty) => ty,
            ValueData::Array(array) => self.arrays[array].element,
        }
    }

    /// The value, if it is a constant.
    pub fn constant(&self, value: ValueId) -> Option<Constant> {
        if let ValueData::Constant(constant) = self.values[value] { Some(constant) } else { None }
    }

    /// The value, if it is an array.
    pub fn array(&self, value: ValueId) -> Option<&Array> {
        if let ValueData::Array(array) = self.values[value] { Some(&self.arrays[array]) } else { None }
    }

    /// An array's dimensions, or none for a scalar.
    pub fn dims(&self, value: ValueId) -> &[ValueId] {
        self.array(value).map_or(&[], |array| &array.dims)
    }

    /// The bytes of an array of constant shape, saturating. Other dimensions count as one.
    pub fn array_bytes(&self, array: ValueId) -> u64 {
        let dims = self.dims(array).iter().filter_map(|&dim| self.constant(dim));
        dims.fold(self.ty(array).bytes() as u64, |bytes, dim| bytes.saturating_mul(dim.bits()))
    }

    /// The parameters, then the sizes.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.params.iter().chain(&self.sizes)
    }

    /// What an instruction does.
    pub fn kind(&self, inst: InstId) -> InstKind {
        self.insts[inst].kind
    }

    /// What an instruction takes.
    pub fn operands(&self, inst: InstId) -> &[ValueId] {
        self.insts[inst].operands.as_slice(&self.lists)
    }

    /// What an instruction defines.
    pub fn results(&self, inst: InstId) -> &[ValueId] {
        self.insts[inst].results.as_slice(&self.lists)
    }

    /// Where an instruction comes from in the source.
    pub fn location(&self, inst: InstId) -> Option<&Location> {
        self.locations[inst].as_ref()
    }

    /// The array, the indices and the other operands of an operation on an element.
    pub fn place(&self, inst: InstId) -> (ValueId, &[ValueId], &[ValueId]) {
        let operands = self.operands(inst);
        let (indices, rest) = operands[1..].split_at(self.dims(operands[0]).len());
        (operands[0], indices, rest)
    }

    /// The operands of the parallel loop `inst`, which owns `body`.
    pub fn parallel(&self, inst: InstId, body: RegionId) -> ParallelOperands<'_> {
        let (bounds, rest) = self.operands(inst).split_at(2 * self.regions[body].params.len());
        ParallelOperands { bounds: bounds.as_chunks().0, cap: rest[0], block: &rest[1..] }
    }

    /// The numbers of a parallel loop's `block(...)`.
    pub fn block(&self, operands: ParallelOperands<'_>) -> Vec<u32> {
        operands.block.iter().filter_map(|&threads| self.constant(threads)).map(|c| c.bits() as u32).collect()
    }

    /// How many iterations an axis has, if its bounds are constants.
    pub fn constant_extent(&self, [start, end]: [ValueId; 2]) -> Option<u64> {
        Some(eval::extent(self.constant(start)?.to_i64(), self.constant(end)?.to_i64()))
    }

    /// These instructions and all that are nested in them, each before its regions.
    pub fn walk(&self, insts: &[InstId]) -> impl Iterator<Item = InstId> + use<'_> {
        let mut pending: Vec<_> = insts.iter().rev().copied().collect();
        std::iter::from_fn(move || {
            let inst = pending.pop()?;
            pending.extend(self.kind(inst).regions().rev().flat_map(|region| self.regions[region].insts.iter().rev()));
            Some(inst)
        })
    }

    /// Every live instruction.
    pub fn all_insts(&self) -> impl Iterator<Item = InstId> + use<'_> {
        self.walk(&self.regions[self.body].insts)
    }

    /// The value of a constant.
    pub fn intern(&mut self, constant: impl Into<Constant>) -> ValueId {
        let constant = constant.into();
        *self.constants.entry(constant).or_insert_with(|| self.values.push(ValueData::Constant(constant)))
    }

    /// The zero of a type.
    pub fn zero(&mut self, ty: Scalar) -> ValueId {
        self.intern(Constant::from_bits(ty, 0))
    }

    /// A scalar that nothing defines yet.
    pub fn new_scalar(&mut self, ty: Scalar) -> ValueId {
        self.values.push(ValueData::Scalar(ty))
    }

    /// An array that nothing defines yet.
    pub fn new_array(&mut self, array: Array) -> ValueId {
        self.values.push(ValueData::Array(self.arrays.push(array)))
    }

    /// An empty region that nothing owns yet.
    pub fn new_region(&mut self, params: &[ValueId]) -> RegionId {
        self.regions.push(Region { params: params.into(), insts: Vec::new() })
    }

    /// An instruction that is in no region yet.
    pub fn new_inst(
        &mut self,
        kind: InstKind,
        operands: &[ValueId],
        results: &[ValueId],
        at: Option<&Location>,
    ) -> InstId {
        let operands = EntityList::from_slice(operands, &mut self.lists);
        let inst =
            self.insts.push(InstData { kind, operands, results: EntityList::from_slice(results, &mut self.lists) });
        self.locations[inst] = at.cloned();
        inst
    }

    /// Adds an instruction at the end of a region.
    pub fn append(
        &mut self,
        region: RegionId,
        kind: InstKind,
        operands: &[ValueId],
        results: &[ValueId],
        at: Option<&Location>,
    ) {
        let inst = self.new_inst(kind, operands, results, at);
        self.regions[region].insts.push(inst);
    }

    /// Adds an operation with one result at the end of a region, unless it folds.
    pub fn compute(
        &mut self,
        region: RegionId,
        op: Op,
        operands: &[ValueId],
        ty: Scalar,
        at: Option<&Location>,
    ) -> ValueId {
        self.fold(op, operands, ty).unwrap_or_else(|| {
            let result = self.new_scalar(ty);
            self.append(region, InstKind::Op(op), operands, &[result], at);
            result
        })
    }

    /// The value that a well-typed operation gives, if that is known without running it.
    pub fn fold(&mut self, op: Op, operands: &[ValueId], ty: Scalar) -> Option<ValueId> {
        match (op, operands) {
            (Op::Cast, &[value]) if self.ty(value) == ty => return Some(value),
            (Op::Select, &[condition, a, b]) => return Some(if self.constant(condition)?.bits() != 0 { a } else { b }),
            _ => {}
        }
        let constants: Option<SmallVec<[Constant; 3]>> = operands.iter().map(|&value| self.constant(value)).collect();
        Some(self.intern(eval::evaluate(op, &constants?, ty)?))
    }

    /// Changes what an instruction does and takes.
    pub fn rewrite(&mut self, inst: InstId, kind: InstKind, operands: &[ValueId]) {
        let data = &mut self.insts[inst];
        data.kind = kind;
        data.operands.clear(&mut self.lists);
        data.operands = EntityList::from_slice(operands, &mut self.lists);
    }

    /// Changes what an instruction defines.
    pub fn set_results(&mut self, inst: InstId, results: &[ValueId]) {
        self.insts[inst].results.clear(&mut self.lists);
        self.insts[inst].results = EntityList::from_slice(results, &mut self.lists);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_instruction_stays_small() {
        assert_eq!(size_of::<super::InstData>(), 20);
    }
}
