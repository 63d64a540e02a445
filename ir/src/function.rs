//! Functions, in structured SSA form.
//!
//! A function is a tree of regions. A region is a list of instructions that ends with its only terminator. A value
//! is defined once, and is visible from its definition to the end of that region, nested regions included. Constants,
//! parameters and sizes are visible everywhere. Values leave a region only as the operands of a terminator.
//!
//! An array is a value too. It is a parameter, the result of [`InstKind::Local`] or a [view](crate::views), and never flows
//! through a terminator. The compiler resolves views first of all, and from then on each access names its array.

use std::sync::Arc;

use cranelift_entity::{EntityList, ListPool, PrimaryMap, SecondaryMap, entity_impl};
use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::op::{Effect, Op};
use crate::views::Axes;
use crate::{Constant, Fragment, Location, Message, Scalar, Type, eval};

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
    /// A matrix that a wave holds.
    Fragment(Fragment),
    /// An array.
    Array(ArrayId),
}

impl From<Type> for ValueData {
    fn from(ty: Type) -> ValueData {
        match ty {
            Type::Scalar(ty) => ValueData::Scalar(ty),
            Type::Fragment(fragment) => ValueData::Fragment(fragment),
            Type::Vector(_) | Type::Struct(_) => unreachable!("the builder takes a `{ty}` apart"),
        }
    }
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
    /// In global memory, where the launch provides it and no caller does.
    Provided(Provision),
    /// Wherever the arrays live that it is a view of.
    View,
    /// In thread IR, global memory from an address on. It has no shape, and its one index counts elements.
    Global,
    /// As that, but memory that no other thread sees.
    Owned,
}

/// What a launch provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provision {
    /// Memory of its own, with unspecified contents.
    Temporary,
    /// The array's constant contents.
    Table,
    /// The bytes of the array that is its declaration's first operand.
    Alias,
    /// As that, but no byte is accessed both through it and through that array or its other fields.
    Field,
}

/// An array's name and type. Its strides are no part of it: they come with each launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// Its name in the source.
    pub name: String,
    /// The type of its elements.
    pub element: Scalar,
    /// Its dimensions: `i64` constants, sizes of the function, or operands of its declaration. A view has `false` for
    /// each, and [`InstKind::Length`] gives them.
    pub dims: Values,
    /// Where it lives.
    pub space: Space,
    /// Whether it may be written.
    pub mutable: bool,
    /// The bits of a constant table's elements, in row-major order.
    pub contents: Option<Arc<[u64]>>,
}

impl Array {
    /// One that may be written.
    pub fn new(name: impl Into<String>, element: Scalar, dims: &[ValueId], space: Space) -> Array {
        Array { name: name.into(), element, dims: dims.into(), space, mutable: true, contents: None }
    }
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InstKind {
    /// An operation of the table.
    Op(Op),
    /// Declares the array that is its result. A private one is zeroed here. An owned one takes its address, and an alias
    /// its array. The other operands are the dimensions that are no constants.
    Local,
    /// Makes a view of the array that is its first operand. The others are the numbers of the view's parts, as `i64`.
    View(Axes),
    /// Gives its second operand if the first holds, and else its third. Those are arrays.
    SelectArray,
    /// Makes a view of its operand's bytes, with the result's type. The last axis is as long as those bytes allow.
    Reinterpret,
    /// The length of an axis of the view that is its operand.
    Length(u32),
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
    /// Makes a fragment from those that are its operands. The region takes an element's row, its column and that
    /// element of each, and yields the result's.
    Map(RegionId),
    /// Ends a region of an `If` or a `Map` with its results.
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
            InstKind::For(body) | InstKind::Loop(body) | InstKind::Parallel(body) | InstKind::Map(body) => {
                (Some(body), None)
            }
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// Whether it ends a region.
    pub fn is_terminator(self) -> bool {
        use InstKind::{Break, Continue, Return, Unreachable, Yield};
        matches!(self, Yield | Break(_) | Continue(_) | Return | Unreachable)
    }

    /// Its effect, if it is an operation of the table or a map.
    pub fn effect(self) -> Option<Effect> {
        match self {
            InstKind::Op(op) => Some(op.effect()),
            InstKind::Map(_) => Some(Effect::Wave),
            _ => None,
        }
    }

    /// Whether it makes a view, or asks for the length of one.
    pub fn is_on_views(self) -> bool {
        matches!(self, InstKind::View(_) | InstKind::SelectArray | InstKind::Reinterpret | InstKind::Length(_))
    }

    /// Whether it is an operation on fragments, or a map.
    pub fn is_on_fragments(self) -> bool {
        matches!(self, InstKind::Map(_)) || matches!(self, InstKind::Op(op) if op.is_on_fragments())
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
    /// The numbers of `block(...)`, for the last axes. None if the compiler chooses. In a task they are constants.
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

/// The tangents or adjoints that a derived kernel takes after its original's parameters.
#[derive(Clone, Debug)]
pub struct Shadows {
    /// How many parameters the original has.
    pub originals: usize,
    /// The places of those that have one, in order.
    pub parameters: Vec<usize>,
    /// Whether no array that is written may overlap another.
    pub are_apart: bool,
    /// Whether none may overlap itself.
    pub are_distinct: bool,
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
    /// One for each time that it has been differentiated.
    pub shadows: Vec<Shadows>,
    /// What a caller passes.
    pub params: Vec<Input>,
    /// The `i64` sizes that are taken from the arrays passed.
    pub sizes: Vec<Input>,
    /// The types that it returns.
    pub results: Vec<Type>,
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
            shadows: Vec::new(),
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

    /// A scalar's type, or that of the elements of an array or a fragment.
    pub fn ty(&self, value: ValueId) -> Scalar {
        match self.values[value] {
            ValueData::Constant(constant) => constant.ty(),
            ValueData::Scalar(ty) => ty,
            ValueData::Fragment(fragment) => fragment.element(),
            ValueData::Array(array) => self.arrays[array].element,
        }
    }

    /// The type of a value that is no array. For an array it is that of the elements.
    pub fn whole_type(&self, value: ValueId) -> Type {
        self.fragment(value).map_or_else(|| self.ty(value).into(), Type::Fragment)
    }

    /// The value's type, if it is a fragment.
    pub fn fragment(&self, value: ValueId) -> Option<Fragment> {
        if let ValueData::Fragment(fragment) = self.values[value] { Some(fragment) } else { None }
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

    /// Where an array lives, or `None` for a scalar.
    pub fn space(&self, value: ValueId) -> Option<Space> {
        self.array(value).map(|array| array.space)
    }

    /// How many indices an array takes.
    pub fn rank(&self, array: ValueId) -> usize {
        if matches!(self.space(array), Some(Space::Global | Space::Owned)) { 1 } else { self.dims(array).len() }
    }

    /// An array, to be changed.
    pub fn array_mut(&mut self, value: ValueId) -> Option<&mut Array> {
        if let ValueData::Array(array) = self.values[value] { Some(&mut self.arrays[array]) } else { None }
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
        let (indices, rest) = operands[1..].split_at(self.rank(operands[0]));
        (operands[0], indices, rest)
    }

    /// The parallel loop that stands in the outermost region, with its body. A task has at most one.
    pub fn parallel_loop(&self) -> Option<(InstId, RegionId)> {
        self.regions[self.body].insts.iter().find_map(|&inst| match self.kind(inst) {
            InstKind::Parallel(body) => Some((inst, body)),
            _ => None,
        })
    }

    /// How many instructions of the outermost region come before this one, which stands in it.
    pub fn position(&self, inst: InstId) -> usize {
        self.regions[self.body].insts.iter().take_while(|&&other| other != inst).count()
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

    /// Every live region.
    pub fn all_regions(&self) -> impl Iterator<Item = RegionId> + use<'_> {
        [self.body].into_iter().chain(self.all_insts().flat_map(|inst| self.kind(inst).regions()))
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

    /// A scalar or a fragment that nothing defines yet.
    pub fn new_value(&mut self, ty: impl Into<Type>) -> ValueId {
        self.values.push(ty.into().into())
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
            (Op::Load, &[table, ref indices @ ..]) => return Some(self.intern(self.entry(table, indices)?)),
            _ if op.effect() != Effect::Pure => return None,
            (Op::Select, &[condition, a, b]) => return Some(if self.constant(condition)?.bits() != 0 { a } else { b }),
            _ => {}
        }
        let constants: Option<SmallVec<[Constant; 3]>> = operands.iter().map(|&value| self.constant(value)).collect();
        Some(self.intern(eval::evaluate(op, &constants?, ty)?))
    }

    /// The element of a constant table at constant indices that are within it.
    fn entry(&self, table: ValueId, indices: &[ValueId]) -> Option<Constant> {
        let (contents, dims) = (self.array(table)?.contents.as_ref()?, self.dims(table));
        let mut position = 0;
        for (axis, &index) in indices.iter().enumerate() {
            // In thread IR it has no shape.
            let length =
                dims.get(axis).map_or(Some(contents.len() as u64), |&dim| self.constant(dim).map(Constant::bits))?;
            position =
                position * length + u64::try_from(self.constant(index)?.integer()).ok().filter(|&own| own < length)?;
        }
        Some(Constant::from_bits(self.ty(table), *contents.get(position as usize)?))
    }

    /// Declares an array at the end of a region. An alias comes with the array whose bytes it has.
    pub fn declare(&mut self, region: RegionId, array: ValueId, base: Option<ValueId>, at: Option<&Location>) {
        let varying = self.dims(array).iter().copied().filter(|&dim| self.constant(dim).is_none());
        self.append(region, InstKind::Local, &Values::from_iter(base.into_iter().chain(varying)), &[array], at);
    }

    /// Changes what an instruction does and takes. A declared array's dimensions follow their operands.
    pub fn rewrite(&mut self, inst: InstId, kind: InstKind, operands: &[ValueId]) {
        let mut operands = Values::from(operands);
        if kind == InstKind::Local {
            let old = Values::from(self.operands(inst));
            let array = self.results(inst).first().copied().and_then(|array| self.array_mut(array));
            for dim in array.into_iter().flat_map(|array| &mut array.dims) {
                *dim = old.iter().zip(&operands).find(|(own, _)| *own == dim).map_or(*dim, |(_, &new)| new);
            }
            operands.retain(|own| self.constant(*own).is_none());
        }
        let data = &mut self.insts[inst];
        data.kind = kind;
        data.operands.clear(&mut self.lists);
        data.operands = EntityList::from_slice(&operands, &mut self.lists);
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
