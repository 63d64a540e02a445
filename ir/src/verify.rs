//! The verifier: it proves that a function has the form that [`crate::function`] describes, that every instruction
//! is well typed, and that each stands where the language allows it.
//!
//! The builder runs it on every function, and the compiler after every pass in debug builds.

use cranelift_entity::EntitySet;
use hashbrown::HashSet;

use crate::function::{FuncId, Function, InstId, InstKind, Provision, RegionId, Space, ValueData, ValueId};
use crate::op::{Effect, Op, Outcome};
use crate::rules::views::ViewType;
use crate::rules::{self, Checked};
use crate::{ErrorKind, Fragment, Module, Result, Scalar, Type, limits};

pub use crate::rules::local_size;

/// What the callers of a function must know of it.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Something in it that needs a loop with `block(...)` around the call.
    needs_block: Option<&'static str>,
    /// How many numbers that `block(...)` must have.
    block_axes: usize,
    /// Which threads must go through it together.
    pub(crate) cooperation: Cooperation,
    /// Something in it that the body of a map may not do.
    effect: Option<&'static str>,
    /// Whether it asks for the size of a wave.
    pub(crate) needs_target: bool,
    /// The parameters that it accesses atomically.
    atomic_arrays: HashSet<ValueId>,
    /// How deep its regions nest, and how many instructions it has, with its callees in place of the calls.
    depth: usize,
    size: usize,
}

/// Which threads must go through some code together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cooperation {
    /// Those of each wave, or of the block.
    pub any: bool,
    /// Those of each wave, which must have all its lanes.
    pub whole_waves: bool,
}

impl Module {
    /// Which threads must go through a region of a function together, its calls included.
    #[doc(hidden)]
    pub fn cooperation(&self, function: &Function, region: RegionId) -> Cooperation {
        let mut all = Cooperation::default();
        for kind in function.walk(&function.regions[region].insts).map(|inst| function.kind(inst)) {
            let called = if let InstKind::Call(callee) = kind { self.summary(callee) } else { None };
            let called = called.map(|called| called.cooperation).unwrap_or_default();
            all.any |= kind.effect().is_some_and(Effect::is_cooperative) || called.any;
            all.whole_waves |= kind.is_on_fragments() || called.whole_waves;
        }
        all
    }
}

impl Summary {
    pub(crate) fn check_limits(&self, function: &Function) -> Result<()> {
        let name = &function.name;
        rules::within(format_args!("the nesting of `{name}`, with its calls,"), self.depth, limits::NESTING)
            .and_then(|()| {
                rules::within(
                    format_args!("the number of operations in `{name}`, with its calls,"),
                    self.size,
                    limits::OPERATIONS,
                )
            })
            .map_err(|kind| kind.at(function.location.as_ref()))
    }
}

/// Checks a function whose callees are in `module`.
pub fn verify(module: &Module, function: &Function) -> Result<Summary> {
    check(module, function, false)
}

/// Checks thread IR, or a task on its way there. That may have internal operations, and the language's rules on where
/// things stand no longer apply.
pub fn verify_thread(function: &Function) -> Result<()> {
    check(&Module::new(), function, true).map(drop)
}

fn check(module: &Module, function: &Function, is_thread: bool) -> Result<Summary> {
    let mut verifier = Verifier {
        module,
        function,
        is_thread,
        defined: EntitySet::new(),
        visible: EntitySet::new(),
        owned: EntitySet::new(),
        outer_arrays: EntitySet::new(),
        open: Vec::new(),
        task: None,
        map_arrays: None,
        summary: Summary::default(),
    };
    verifier.signature().map_err(|kind| kind.at(function.location.as_ref()))?;
    verifier.region(function.body, None)?;
    Ok(Summary { cooperation: module.cooperation(function, function.body), ..verifier.summary })
}

fn well_formed(holds: bool, problem: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(ErrorKind::Malformed { problem }) }
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    is_thread: bool,
    defined: EntitySet<ValueId>,
    visible: EntitySet<ValueId>,
    owned: EntitySet<RegionId>,
    /// The arrays that a kernel declares outside its parallel loops. All threads see them.
    outer_arrays: EntitySet<ValueId>,
    /// The instructions around the one that is being checked, outermost first.
    open: Vec<InstId>,
    /// Inside a parallel loop, the count of numbers in its `block(...)`.
    task: Option<usize>,
    /// Inside a map, the arrays that were declared there.
    map_arrays: Option<Vec<ValueId>>,
    summary: Summary,
}

impl Verifier<'_> {
    fn signature(&mut self) -> Checked {
        let function = self.function;
        function.inputs().try_for_each(|input| self.define(input.value))?;
        if self.is_thread {
            return Ok(());
        }
        let types =
            function.params.iter().map(|param| function.whole_type(param.value)).chain(function.results.clone());
        for ty in types {
            let Type::Fragment(fragment) = ty else { continue };
            rules::fragments::shape(fragment)?;
            if function.is_kernel {
                return Err(ErrorKind::misplaced("a fragment", "cannot pass between a kernel and the host"));
            }
        }
        let dims: HashSet<_> = function.params.iter().flat_map(|param| function.dims(param.value)).collect();
        let sizes: HashSet<_> = function.sizes.iter().map(|size| size.value).collect();
        for size in &function.sizes {
            rules::typed(function, size.value, Scalar::I64, "a size")?;
            if !dims.contains(&size.value) {
                return Err(ErrorKind::bad_value(
                    format_args!("the size `{}`", size.name),
                    "a dimension of an array parameter",
                ));
            }
        }
        for array in function.params.iter().filter_map(|param| function.array(param.value)) {
            let known = array.dims.iter().all(|&dim| sizes.contains(&dim) || function.constant(dim).is_some());
            well_formed(known && array.space == Space::Parameter, "an array parameter has a wrong type")?;
        }
        Ok(())
    }

    fn define(&mut self, value: ValueId) -> Checked {
        self.visible.insert(value);
        well_formed(self.function.constant(value).is_none() && self.defined.insert(value), "a value is defined twice")
    }

    fn region(&mut self, id: RegionId, owner: Option<InstId>) -> Result<()> {
        let function = self.function;
        let region = &function.regions[id];
        let at_owner = |kind: ErrorKind| kind.at(owner.and_then(|owner| function.location(owner)));
        well_formed(self.owned.insert(id), "a region has two owners").map_err(at_owner)?;
        let ends = region.insts.iter().position(|&inst| function.kind(inst).is_terminator());
        well_formed(ends.is_some_and(|end| end + 1 == region.insts.len()), "a region does not end at its terminator")
            .map_err(at_owner)?;
        region.params.iter().try_for_each(|&param| self.define(param)).map_err(at_owner)?;

        self.open.extend(owner);
        self.summary.depth = self.summary.depth.max(self.open.len());
        self.summary.size = self.summary.size.saturating_add(region.insts.len());
        for &inst in &region.insts {
            let at_inst = |kind: ErrorKind| kind.at(function.location(inst));
            self.inst(inst).map_err(at_inst)?;
            function.kind(inst).regions().try_for_each(|nested| self.region(nested, Some(inst)))?;
            match function.kind(inst) {
                InstKind::Parallel(body) => self.leave_task(inst, body).map_err(at_inst)?,
                InstKind::Map(_) => self.map_arrays = None,
                _ => {}
            }
            function.results(inst).iter().try_for_each(|&result| self.define(result)).map_err(at_inst)?;
        }
        self.open.pop();
        for &value in region.params.iter().chain(region.insts.iter().flat_map(|&inst| function.results(inst))) {
            self.visible.remove(value);
        }
        Ok(())
    }

    fn inst(&mut self, inst: InstId) -> Checked {
        let function = self.function;
        let (operands, results) = (function.operands(inst), function.results(inst));
        if !operands.iter().all(|&value| self.visible.contains(value) || function.constant(value).is_some()) {
            return Err(ErrorKind::OutOfScope { what: "value" });
        }
        let params = |region: RegionId| &function.regions[region].params[..];
        let condition = |what: &str| match operands.first() {
            Some(&condition) => rules::typed(function, condition, Scalar::Bool, what),
            None => well_formed(false, "a condition is missing"),
        };
        match function.kind(inst) {
            InstKind::Op(op) => return self.op(op, operands, results),
            InstKind::Local => return self.local(operands, results),
            kind @ (InstKind::View(_) | InstKind::SelectArray | InstKind::Reinterpret | InstKind::Length(_)) => {
                return self.view(kind, operands, results);
            }
            InstKind::Call(callee) => return self.call(callee, operands, results),
            InstKind::If(then, otherwise) => {
                well_formed(params(then).is_empty() && params(otherwise).is_empty(), "a branch has parameters")?;
                return condition("the condition of `if`");
            }
            InstKind::For(body) => {
                well_formed(operands.len() >= 2, "a range lacks a bound")?;
                rules::serial_bounds(function, operands[0], operands[1])?;
                return self.flows(&operands[1..], params(body)).and(self.flows(&operands[2..], results));
            }
            InstKind::Loop(body) => return self.flows(operands, params(body)),
            InstKind::Parallel(body) => self.enter_task(inst, body)?,
            InstKind::Map(body) => return self.enter_map(operands, params(body), results),
            InstKind::Print(message) => {
                self.has_effect("`print`")?;
                rules::message(function, &function.messages[message], operands)?
            }
            InstKind::Assert(message) => {
                condition("the condition of `assert`")?;
                rules::message(function, &function.messages[message], &operands[1..])?;
            }
            InstKind::Yield => match self.open.last() {
                Some(&owner) if matches!(function.kind(owner), InstKind::If(..)) => {
                    self.flows(operands, function.results(owner))?
                }
                Some(&owner) if matches!(function.kind(owner), InstKind::Map(_)) && operands.len() == 1 => {
                    rules::typed(function, operands[0], function.ty(function.results(owner)[0]), "what a map gives")?
                }
                _ => well_formed(false, "a yield ends no branch")?,
            },
            InstKind::Break(body) => {
                let target = self.jump_target(body, "`break`")?;
                self.stays_in_task(&self.open[target..], "`break`")?;
                self.flows(operands, function.results(self.open[target]))?;
            }
            InstKind::Continue(body) => {
                let target = self.jump_target(body, "`continue`")?;
                self.stays_in_task(&self.open[target + 1..], "`continue`")?;
                let carried = match function.kind(self.open[target]) {
                    InstKind::For(_) => &params(body)[1..],
                    InstKind::Loop(_) => params(body),
                    _ => &[],
                };
                self.flows(operands, carried)?;
            }
            InstKind::Return => {
                self.stays_in_task(&self.open, "`return`")?;
                rules::returned(function, operands)?;
            }
            InstKind::Unreachable => {}
        }
        well_formed(results.is_empty(), "a statement has results")
    }

    /// Checks that values can be handed to others of the same types.
    fn flows(&self, from: &[ValueId], to: &[ValueId]) -> Checked {
        let function = self.function;
        let fits = |(&from, &to): (&ValueId, &ValueId)| {
            function.array(from).is_none() && function.value(to) == function.whole_type(from).into()
        };
        well_formed(from.len() == to.len() && from.iter().zip(to).all(fits), "values do not match where they flow")
    }

    fn jump_target(&self, body: RegionId, what: &str) -> Checked<usize> {
        let is_target = |&inst: &InstId| matches!(self.function.kind(inst), InstKind::For(id) | InstKind::Loop(id) | InstKind::Parallel(id) if id == body);
        self.open.iter().rposition(is_target).ok_or_else(|| ErrorKind::misplaced(what, "is outside its loop"))
    }

    fn stays_in_task(&self, left: &[InstId], what: &str) -> Checked {
        if left.iter().any(|&inst| matches!(self.function.kind(inst), InstKind::Map(_))) {
            return Err(ErrorKind::misplaced(what, "cannot leave a map, whose value is its last expression"));
        }
        if left.iter().any(|&inst| matches!(self.function.kind(inst), InstKind::Parallel(_))) {
            return Err(ErrorKind::misplaced(what, "cannot leave a parallel loop; `continue` ends an iteration"));
        }
        Ok(())
    }

    fn enter_task(&mut self, inst: InstId, body: RegionId) -> Checked {
        let function = self.function;
        if self.task.is_some() || !function.is_kernel {
            return Err(ErrorKind::misplaced("a parallel loop", "cannot stand inside another one, or in a `fn`"));
        }
        let indices = &function.regions[body].params;
        well_formed(function.operands(inst).len() > 2 * indices.len(), "a parallel loop lacks operands")?;
        let operands = function.parallel(inst, body);
        self.task = Some(operands.block.len());
        if self.is_thread {
            let mut axes = operands.bounds.iter().zip(indices);
            return axes.try_for_each(|(bounds, &index)| self.flows(bounds, &[index, index]));
        }
        let mut values = function.operands(inst).iter().chain(indices);
        values.try_for_each(|&value| rules::typed(function, value, Scalar::I64, "a bound or an index"))?;
        rules::launch_hints(function, indices.len(), operands.cap, operands.block)
    }

    fn leave_task(&mut self, inst: InstId, body: RegionId) -> Checked {
        let operands = self.function.parallel(inst, body);
        let known: Vec<_> = operands.bounds.iter().map(|&bounds| self.function.constant_extent(bounds)).collect();
        self.task = None;
        let block = self.function.block(operands);
        let is_known = block.len() == operands.block.len() && !known.contains(&Some(0));
        if !self.is_thread && is_known && self.module.cooperation(self.function, body).any {
            let extents: Vec<_> = known.iter().map(|extent| extent.unwrap_or(0)).collect();
            ErrorKind::check_whole_blocks(&extents, &block)?;
        }
        Ok(())
    }

    fn enter_map(&mut self, operands: &[ValueId], params: &[ValueId], results: &[ValueId]) -> Checked {
        let function = self.function;
        let shape = rules::fragments::broadcast(function, operands)?;
        let types = [Scalar::I64; 2].into_iter().chain(operands.iter().map(|&operand| function.ty(operand)));
        let takes_elements = params.iter().map(|&param| function.value(param)).eq(types.map(ValueData::Scalar));
        let gives_shape = matches!(results, &[result] if function.fragment(result).map(Fragment::shape) == Some(shape));
        well_formed(takes_elements && gives_shape, "a map has the wrong types")?;
        self.has_effect("an operation on fragments")?;
        self.map_arrays = Some(Vec::new());
        self.needs_block("fragment_map", 0)
    }

    /// Notes what a map may not do, since any lanes may work an element out, and more than once.
    fn has_effect(&mut self, what: &'static str) -> Checked {
        self.summary.effect.get_or_insert(what);
        match self.map_arrays {
            Some(_) => Err(ErrorKind::misplaced(what, "cannot stand in a map, or in what that calls")),
            None => Ok(()),
        }
    }

    fn op(&mut self, op: Op, operands: &[ValueId], results: &[ValueId]) -> Checked {
        let function = self.function;
        let ty = rules::op(function, op, operands, results.first().map(|&result| function.ty(result)))?;
        let count = if op.facts().result == Outcome::Several { results.len() } else { ty.iter().count() };
        let is_typed = |&result: &ValueId| Some(function.value(result)) == ty.map(ValueData::from);
        well_formed(results.len() == count && results.iter().all(is_typed), "a result has the wrong type")?;
        if self.is_thread {
            return Ok(());
        }
        well_formed(!op.is_internal() || op.is_external(), "an internal operation stands outside thread IR")?;

        let effect = op.effect();
        if effect.has_place() {
            if op.is_on_fragments() && self.is_private(operands[0]) {
                return Err(rules::fragments::unfit_array(function, op, operands[0]));
            }
            self.access(operands[0], effect.writes(), effect.is_atomic())?;
        }
        match effect {
            _ if op.is_on_fragments() => self.has_effect("an operation on fragments")?,
            Effect::Pure | Effect::Opaque | Effect::Read | Effect::Write => {}
            _ if op.is_external() => self.has_effect("an external function that is not `pure`")?,
            _ if op == Op::WaveSize => self.summary.needs_target = true,
            _ => self.has_effect("an atomic, a fence, an id, or a block or wave operation")?,
        }
        if effect.needs_block() && op != Op::WaveSize {
            let axis = operands.first().filter(|&&axis| effect == Effect::Id && function.constant(axis).is_some());
            let axis = axis.map_or(Ok(0), |&axis| rules::constant_from(function, axis, 0, "an axis"))?;
            self.needs_block(op.spelling(), axis as usize + 1)?;
        }
        Ok(())
    }

    fn is_private(&self, array: ValueId) -> bool {
        self.function.space(array) == Some(Space::Private) && !self.outer_arrays.contains(array)
    }

    fn access(&mut self, value: ValueId, writes: bool, atomic: bool) -> Checked {
        let Some(array) = self.function.array(value) else { return Ok(()) };
        let is_private = self.is_private(value);
        match &self.map_arrays {
            Some(own) if writes && !own.contains(&value) => {
                return Err(ErrorKind::NotWritable {
                    name: array.name.clone(),
                    reason: "it is declared outside the map",
                });
            }
            Some(own) if is_private && !own.contains(&value) => {
                let name = format_args!("`{}`", array.name);
                return Err(ErrorKind::misplaced(
                    name,
                    "is private to a lane, so a map, which is the wave's, cannot read it",
                ));
            }
            _ => {}
        }
        if atomic && is_private {
            return Err(ErrorKind::misplaced(
                format_args!("`{}`", array.name),
                "is private, and atomics and external functions need a global or shared array",
            ));
        }
        if atomic {
            self.summary.atomic_arrays.insert(value);
        }
        Ok(())
    }

    fn needs_block(&mut self, what: &'static str, axes: usize) -> Checked {
        match self.task {
            None if !self.function.is_kernel => {
                self.summary.needs_block.get_or_insert(what);
                self.summary.block_axes = self.summary.block_axes.max(axes);
            }
            None | Some(0) => {
                return Err(ErrorKind::misplaced(
                    format_args!("`{what}`"),
                    "needs a parallel loop with `block(...)` around it",
                ));
            }
            Some(stated) if axes > stated => {
                let expected = format_args!("less than {stated}, the count of numbers in `block(...)`");
                return Err(ErrorKind::bad_value(format_args!("the axis {}", axes - 1), expected));
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// What may be done with a view's array is checked once the compiler has resolved it.
    fn view(&self, kind: InstKind, operands: &[ValueId], results: &[ValueId]) -> Checked {
        let function = self.function;
        let ty = match (kind, operands, results) {
            (InstKind::View(axes), &[whole, ref numbers @ ..], [_]) => {
                rules::views::view(function, whole, axes, numbers)?
            }
            (InstKind::SelectArray, &[condition, a, b], [_]) => rules::views::select(function, [condition, a, b])?,
            (InstKind::Reinterpret, &[whole], &[view]) => {
                rules::views::reinterpret(function, whole, function.ty(view))?
            }
            (InstKind::Length(axis), &[array], &[length]) if (axis as usize) < function.rank(array) => {
                return rules::typed(function, length, Scalar::I64, "a length");
            }
            _ => return well_formed(false, "a view has the wrong operands"),
        };
        let view = function.array(results[0]).filter(|view| view.space == Space::View).map(ViewType::of);
        let is_typed = view.is_some_and(|view| view == ViewType { mutable: view.mutable && ty.mutable, ..ty });
        well_formed(is_typed && !self.is_thread, "a view has the wrong type")
    }

    fn local(&mut self, operands: &[ValueId], results: &[ValueId]) -> Checked {
        let function = self.function;
        let array = results.first().and_then(|&result| function.array(result));
        if let (true, &[address], Some(Space::Owned)) = (self.is_thread, operands, array.map(|array| array.space)) {
            return rules::typed(function, address, Scalar::U64, "an address");
        }
        let is_known = |dim: &ValueId| function.constant(*dim).is_some() || operands.contains(dim);
        let has_shape = array.is_some_and(|array| array.dims.iter().all(is_known));
        well_formed(results.len() == 1 && has_shape, "a local array lacks a dimension")?;
        match array.map(|array| array.space) {
            Some(Space::Provided(provision)) => {
                well_formed(provision == Provision::Table || self.task.is_none(), "a task declares global memory")
            }
            Some(Space::Shared) if self.is_thread => Ok(()),
            Some(Space::Shared) => self.has_effect("`shared`").and_then(|()| self.needs_block("shared", 0)),
            Some(Space::Private) => {
                self.map_arrays.iter_mut().for_each(|own| own.push(results[0]));
                if function.is_kernel && self.task.is_none() {
                    self.outer_arrays.insert(results[0]);
                }
                Ok(())
            }
            _ => well_formed(false, "a parameter is declared as a local array"),
        }
    }

    fn call(&mut self, id: FuncId, arguments: &[ValueId], results: &[ValueId]) -> Checked {
        let summary = self.module.summary(id).ok_or(ErrorKind::Malformed { problem: "a callee is missing" })?;
        let callee = self.module.function(id);
        rules::call(self.function, callee, arguments)?;
        let types = results.iter().map(|&result| self.function.value(result));
        well_formed(types.eq(callee.results.iter().map(|&ty| ty.into())), "a call has the wrong results")?;

        for (param, &argument) in callee.params.iter().zip(arguments) {
            if let Some(array) = callee.array(param.value) {
                self.access(argument, array.mutable, summary.atomic_arrays.contains(&param.value))?;
            }
        }
        summary.effect.map_or(Ok(()), |what| self.has_effect(what))?;
        self.summary.needs_target |= summary.needs_target;
        self.summary.depth = self.summary.depth.max(self.open.len() + 1 + summary.depth);
        self.summary.size = self.summary.size.saturating_add(summary.size);
        summary.needs_block.map_or(Ok(()), |what| self.needs_block(what, summary.block_axes))
    }
}
