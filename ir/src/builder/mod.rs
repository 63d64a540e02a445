//! Makes a function without text. Every call checks what it is given, so misuse is an error and never a panic.

mod aggregates;
mod arrays;
mod control;
mod fragments;
mod operations;
mod views;

pub(crate) use aggregates::{Formal, Interface};
pub use arrays::ArrayKind;
pub use control::{Loop, ParallelRange};
pub use views::Slice;

use cranelift_entity::SecondaryMap;
use hashbrown::{HashMap, HashSet};

use crate::function::{Array, Function, Input, InstKind, RegionId, Space, ValueId, Values};
use crate::op::Op;
use crate::rules::views::ViewType;
use crate::rules::{self, Checked};
use crate::{
    Callee, Constant, Effects, ErrorKind, Fragment, Location, Module, Result, Scalar, Type, external, limits, module,
    parse, ssa,
};
use aggregates::Aggregate;
use control::{Construct, Scope};

/// A value or an array in the function that is being built. A Rust number converts to one, as a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(Handle);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Handle {
    Constant(Constant),
    Defined { owner: u64, id: ValueId, ty: Type },
    Aggregate { owner: u64, index: usize, ty: Type },
}

impl Value {
    /// Its type, or that of the scalars of an array, a vector or a fragment. A struct counts as bytes.
    pub fn ty(self) -> Scalar {
        self.whole_type().element()
    }

    /// Its type, if it is a fragment.
    pub fn fragment(self) -> Option<Fragment> {
        if let Type::Fragment(fragment) = self.whole_type() { Some(fragment) } else { None }
    }

    /// Its type, or for an array that of the elements.
    pub fn whole_type(self) -> Type {
        match self.0 {
            Handle::Constant(constant) => constant.ty().into(),
            Handle::Defined { ty, .. } | Handle::Aggregate { ty, .. } => ty,
        }
    }

    /// The value, if it is known now. Operations on constants give constants.
    pub fn constant(self) -> Option<Constant> {
        if let Handle::Constant(constant) = self.0 { Some(constant) } else { None }
    }
}

impl<T: Into<Constant>> From<T> for Value {
    fn from(constant: T) -> Value {
        Value(Handle::Constant(constant.into()))
    }
}

/// A value or an array that can be assigned, from [`Builder::variable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(Value);

impl Variable {
    /// Its type, or that of its elements.
    pub fn ty(self) -> Scalar {
        self.0.ty()
    }

    /// As [`Value::whole_type`].
    pub fn whole_type(self) -> Type {
        self.0.whole_type()
    }
}

/// Builds one kernel or device function of a [`Module`], statement by statement.
///
/// It has a method for each operator and built-in function of the kernel language, with the same rules. Control flow
/// takes closures, or `begin_` calls that [`Builder::end`] closes. After an error the builder can go on.
#[derive(Debug)]
pub struct Builder<'m> {
    module: &'m mut Module,
    function: Function,
    owner: u64,
    location: Option<Location>,
    /// The open regions, outermost first. There is always the function's own.
    scopes: Vec<Scope>,
    /// The depth and the region of each value's definition. Those without one are visible everywhere.
    homes: SecondaryMap<ValueId, Option<(usize, RegionId)>>,
    /// The variables that hold arrays.
    array_variables: HashMap<ValueId, ViewType>,
    /// The private arrays of rank 0, which look like variables.
    single_elements: HashSet<ValueId>,
    /// The integers that are known not to be negative, and so can be lengths as they are.
    lengths: HashSet<ValueId>,
    aggregates: Vec<Aggregate>,
    interface: Interface,
}

impl<'m> Builder<'m> {
    pub(crate) fn new(module: &'m mut Module, function: Function) -> Self {
        let scopes = vec![Scope::new(function.body, Construct::Function, true)];
        let (location, homes, array_variables, single_elements, lengths, aggregates, interface) = Default::default();
        let owner = module::new_owner();
        Builder {
            module,
            function,
            owner,
            location,
            scopes,
            homes,
            array_variables,
            single_elements,
            lengths,
            aggregates,
            interface,
        }
    }

    /// Says where in the DSL's source the next calls come from. Every message about them names that place, when
    /// building, compiling or running. The first place given is also the function's own.
    ///
    /// A DSL in Rust can pass `std::panic::Location::caller()`.
    pub fn at(&mut self, location: impl Into<Location>) -> &mut Self {
        let location = location.into();
        self.function.location.get_or_insert_with(|| location.clone());
        self.location = Some(location);
        self
    }

    /// Makes the calls of `build` come from a place, and then goes back to the place before.
    pub fn within<T>(&mut self, location: impl Into<Location>, build: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.location.clone();
        let built = build(self.at(location));
        self.location = before;
        built
    }

    /// Adds a scalar parameter.
    pub fn parameter(&mut self, name: &str, ty: Scalar) -> Result<Value> {
        self.typed_parameter(name, ty.into())
    }

    /// Adds a parameter of any type but an array's. Only a device function can take a fragment.
    ///
    /// A launch passes a struct or a vector as its scalars, in order. They are named as `p_mass` and `p_position_0` are.
    pub fn typed_parameter(&mut self, name: &str, ty: Type) -> Result<Value> {
        self.checked(|this| {
            let flattened = ty.flattened(name);
            this.check_input_names(name, flattened.iter().map(|(name, _)| name))?;
            if let Type::Fragment(fragment) = ty {
                rules::fragments::shape(fragment)?;
            }
            let mut parts = Vec::new();
            for (name, ty) in flattened {
                let value = this.function.new_value(ty);
                this.function.params.push(Input { name, value });
                parts.push(this.handle(value));
            }
            this.interface.params.push(Formal { name: name.into(), ty, is_array: false });
            Ok(this.assemble(ty, false, parts))
        })
    }

    /// The `i64` size of this name, which must be a dimension of an array parameter by the end.
    pub fn size(&mut self, name: &str) -> Result<Value> {
        if let Some(size) = self.function.sizes.iter().find(|size| size.name == name) {
            return Ok(self.handle(size.value));
        }
        self.checked(|this| {
            this.check_input_names(name, [&name.to_owned()].into_iter())?;
            let value = this.function.new_scalar(Scalar::I64);
            this.lengths.insert(value);
            this.function.sizes.push(Input { name: name.into(), value });
            Ok(this.handle(value))
        })
    }

    /// Sets the types that the function returns.
    pub fn returns(&mut self, types: &[Scalar]) {
        (self.function.results, self.interface.results) = Default::default();
        types.iter().for_each(|&ty| self.add_result(ty.into()));
    }

    /// Adds one of any type to those. Only a device function can return a fragment. A launch gives a struct or a vector
    /// as its scalars, in order.
    pub fn add_result(&mut self, ty: Type) {
        self.function.results.extend(ty.flattened("").into_iter().map(|(_, ty)| ty));
        self.interface.results.push(ty);
    }

    /// Declares a variable, of the type of its first value. The name is for messages.
    ///
    /// One that starts as an array can take any of that rank and element type, which is writable if the first is.
    pub fn variable(&mut self, name: &str, initial: impl Into<Value>) -> Result<Variable> {
        let initial = initial.into();
        if initial.is_aggregate() {
            return self.map_parts(initial, |this, part| Ok(this.variable(name, part)?.0)).map(Variable);
        }
        self.checked(|this| {
            let initial = this.resolve(initial)?;
            let ty = this.function.whole_type(initial);
            let (element, array) = (ty.element(), this.function.array(initial).map(ViewType::of));
            let cell = this.function.new_array(Array::new(name, element, &[], Space::Private));
            this.array_variables.extend(array.map(|array| (cell, array)));
            this.emit(InstKind::Local, &[], &[cell])?;
            this.emit(InstKind::Op(Op::Store), &[cell, initial], &[])?;
            Ok(Variable(Value(Handle::Defined { owner: this.owner, id: cell, ty })))
        })
    }

    /// The value that a variable has here.
    pub fn get(&mut self, variable: Variable) -> Result<Value> {
        if variable.0.is_aggregate() {
            return self.map_parts(variable.0, |this, part| this.get(Variable(part)));
        }
        self.checked(|this| {
            let cell = this.resolve(variable.0)?;
            let value = match this.array_variables.get(&cell).zip(this.function.array(cell)) {
                Some((&ty, own)) => this.new_view(own.name.clone(), ty),
                None => this.function.new_value(variable.0.whole_type()),
            };
            this.emit(InstKind::Op(Op::Load), &[cell], &[value])?;
            Ok(this.handle(value))
        })
    }

    /// Assigns a variable.
    pub fn set(&mut self, variable: Variable, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        if variable.0.is_aggregate() {
            let (cells, parts) = self.checked(|this| {
                let is_array = this.aggregate(variable.0)?.is_array;
                let parts = this.parts_as(value, variable.whole_type(), is_array, "what is assigned")?;
                Ok((this.parts(variable.0)?, parts))
            })?;
            return cells.into_iter().zip(parts).try_for_each(|(cell, part)| self.set(Variable(cell), part));
        }
        self.checked(|this| {
            let (cell, value) = (this.resolve(variable.0)?, this.resolve(value)?);
            let name = this.function.array(cell).map_or("", |cell| &cell.name);
            let what = format_args!("a value for `{name}`");
            match this.array_variables.get(&cell) {
                Some(&ty) => _ = rules::views::suits(&this.function, value, ty, what)?,
                None => rules::typed(&this.function, value, variable.0.whole_type(), what)?,
            }
            let depth = this.homes[cell].map_or(0, |(depth, _)| depth);
            let bars = |scope: &Scope| match scope.construct {
                Construct::Parallel => Some("it is declared outside the parallel loop"),
                Construct::Map { .. } => Some("it is declared outside the map"),
                _ => None,
            };
            if let Some(reason) = this.scopes[depth + 1..].iter().find_map(bars) {
                return Err(ErrorKind::NotWritable { name: name.into(), reason });
            }
            this.emit(InstKind::Op(Op::Store), &[cell, value], &[])
        })
    }

    /// Verifies the function and adds it to the module.
    pub fn finish(mut self) -> Result<Callee> {
        let interface = std::mem::take(&mut self.interface);
        let (module, function) = self.into_function()?;
        if !parse::is_name(&function.name) {
            return Err(ErrorKind::BadName { name: function.name }.at(function.location.as_ref()));
        }
        module.add(function, interface)
    }

    /// Adds a device function that has only its signature so far, as the function `symbol` of the bitcode that
    /// [`Module::link`] adds. It takes scalars, and arrays of rank 0 as pointers, and returns at most one scalar.
    pub fn finish_external(mut self, symbol: &str, effects: Effects) -> Result<Callee> {
        self.location = self.function.location.clone();
        let external = self.checked(|this| {
            let Interface { params, results } = &this.interface;
            if params.iter().map(|param| &param.ty).chain(results).any(|ty| ty.is_aggregate()) {
                return Err(ErrorKind::misplaced(
                    "a struct or a vector",
                    "cannot pass to or from an external function",
                ));
            }
            external::define(&mut this.function, this.module.next_id(), symbol, effects)
        })?;
        if !parse::is_name(&self.function.name) {
            return Err(ErrorKind::BadName { name: self.function.name }.at(self.location.as_ref()));
        }
        self.module.add(self.function, self.interface).inspect(|_| self.module.externals.functions.push(external))
    }

    pub(crate) fn into_function(mut self) -> Result<(&'m mut Module, Function)> {
        self.location = self.function.location.clone();
        self.checked(|this| match (this.scopes.len(), this.scope().ended) {
            (1, true) => Ok(()),
            (1, false) if this.function.results.is_empty() => this.emit(InstKind::Return, &[], &[]),
            (1, false) => Err(ErrorKind::MissingReturn { name: this.function.name.clone() }),
            _ => Err(ErrorKind::misplaced("a branch or a loop", "is still open; close it with `end`")),
        })?;
        crate::views::variables::lower(&mut self.function, self.array_variables.into_keys().collect())?;
        ssa::promote_variables(&mut self.function, &self.single_elements);
        Ok((self.module, self.function))
    }

    pub(crate) fn module(&self) -> &Module {
        self.module
    }

    pub(crate) fn result_types(&self) -> &[Type] {
        &self.interface.results
    }

    /// The type of a fragment with these constants for its sides.
    pub(crate) fn fragment_type(&mut self, element: Scalar, sides: &[Value]) -> Result<Fragment> {
        self.checked(|this| {
            this.resolve_all(sides).and_then(|sides| rules::fragments::stated(&this.function, element, &sides))
        })
    }

    /// The number of an integer constant that is at least `least`.
    pub(crate) fn constant_from(&mut self, value: Value, least: i64, what: &str) -> Result<i64> {
        self.checked(|this| {
            this.resolve(value).and_then(|value| rules::constant_from(&this.function, value, least, what))
        })
    }

    /// Fails unless the value has this type.
    pub(crate) fn expect_type(&mut self, value: Value, ty: Type, what: impl std::fmt::Display) -> Result<()> {
        self.checked(|this| match ty.is_aggregate() || value.is_aggregate() {
            true => this.parts_as(value, ty, false, what).map(drop),
            false => this.resolve(value).and_then(|value| rules::typed(&this.function, value, ty, what)),
        })
    }

    /// Runs a step, and puts the current place on its error.
    fn checked<T>(&mut self, step: impl FnOnce(&mut Self) -> Checked<T>) -> Result<T> {
        step(self).map_err(|kind| kind.at(self.location.as_ref()))
    }

    /// `parts` are the names of the inputs that stand for one called `name`.
    fn check_input_names<'n>(&self, name: &str, parts: impl Iterator<Item = &'n String>) -> Checked {
        if self.interface.params.iter().any(|param| param.name == name) {
            return Err(ErrorKind::Duplicate { name: name.into() });
        }
        let mut new = HashSet::new();
        for part in parts {
            if !new.insert(part) || self.function.inputs().any(|input| input.name == *part) {
                return Err(ErrorKind::Duplicate { name: part.clone() });
            }
        }
        let count = self.function.inputs().count() + new.len();
        rules::within("the number of parameters and sizes", count, limits::PARAMETERS)?;
        if parse::is_name(name) { Ok(()) } else { Err(ErrorKind::BadName { name: name.into() }) }
    }

    fn handle(&self, id: ValueId) -> Value {
        let defined = Handle::Defined { owner: self.owner, id, ty: self.function.whole_type(id) };
        Value(self.function.constant(id).map_or(defined, Handle::Constant))
    }

    fn resolve(&mut self, value: Value) -> Checked<ValueId> {
        let is_open =
            |(depth, region): (usize, RegionId)| self.scopes.get(depth).is_some_and(|scope| scope.region == region);
        match value.0 {
            Handle::Constant(constant) => Ok(self.function.intern(constant)),
            Handle::Defined { owner, id, .. } if owner == self.owner && self.homes[id].is_none_or(is_open) => Ok(id),
            Handle::Aggregate { ty, .. } => Err(ErrorKind::misplaced(
                format_args!("`{ty}`"),
                "cannot stand here; take a field or a component of it",
            )),
            Handle::Defined { .. } => Err(ErrorKind::OutOfScope { what: "value" }),
        }
    }

    fn resolve_all(&mut self, values: &[Value]) -> Checked<Values> {
        values.iter().map(|&value| self.resolve(value)).collect()
    }

    fn scope(&mut self) -> &mut Scope {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    /// Makes values visible until the innermost region ends.
    fn settle(&mut self, values: &[ValueId]) {
        let home = (self.scopes.len() - 1, self.scope().region);
        values.iter().for_each(|&value| self.homes[value] = Some(home));
    }

    /// Adds an instruction. One that follows a terminator was checked like any other, but is dropped.
    fn emit(&mut self, kind: InstKind, operands: &[ValueId], results: &[ValueId]) -> Checked {
        rules::within("the number of operations in a function", self.function.inst_count(), limits::OPERATIONS)?;
        self.settle(results);
        let scope = self.scope();
        let (region, ended) = (scope.region, scope.ended);
        scope.ended |= kind.is_terminator();
        if !ended {
            self.function.append(region, kind, operands, results, self.location.as_ref());
        }
        Ok(())
    }
}
