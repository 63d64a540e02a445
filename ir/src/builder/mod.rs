//! Makes a function without text. Every call checks what it is given, so misuse is an error and never a panic.

mod control;
mod fragments;
mod operations;
mod views;

pub use control::{Loop, ParallelRange};
pub use views::Slice;

use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;

use crate::function::{Array, Function, Input, InstKind, RegionId, Space, ValueId, Values};
use crate::op::Op;
use crate::rules::views::ViewType;
use crate::rules::{self, Checked};
use crate::{
    Callee, Constant, ErrorKind, Fragment, Location, Module, Result, Scalar, Type, limits, module, parse, ssa,
};
use control::{Construct, Scope};

/// A scalar, an array or a fragment in the function that is being built. A Rust number converts to one, as a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(Handle);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Handle {
    Constant(Constant),
    Defined { owner: u64, id: ValueId, ty: Type },
}

impl Value {
    /// Its type, or that of the elements of an array or a fragment.
    pub fn ty(self) -> Scalar {
        self.whole_type().element()
    }

    /// Its type, if it is a fragment.
    pub fn fragment(self) -> Option<Fragment> {
        if let Type::Fragment(fragment) = self.whole_type() { Some(fragment) } else { None }
    }

    fn whole_type(self) -> Type {
        match self.0 {
            Handle::Constant(constant) => constant.ty().into(),
            Handle::Defined { ty, .. } => ty,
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

/// A scalar, a fragment or an array that can be assigned, from [`Builder::variable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(Value);

impl Variable {
    /// Its type, or that of its elements.
    pub fn ty(self) -> Scalar {
        self.0.ty()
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
}

impl<'m> Builder<'m> {
    pub(crate) fn new(module: &'m mut Module, function: Function) -> Self {
        let scopes = vec![Scope::new(function.body, Construct::Function, true)];
        let (homes, array_variables) = Default::default();
        Builder { module, function, owner: module::new_owner(), location: None, scopes, homes, array_variables }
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
    pub fn typed_parameter(&mut self, name: &str, ty: Type) -> Result<Value> {
        self.checked(|this| {
            this.check_input_name(name)?;
            if let Type::Fragment(fragment) = ty {
                rules::fragments::shape(fragment)?;
            }
            let value = this.function.new_value(ty);
            this.function.params.push(Input { name: name.into(), value });
            Ok(this.handle(value))
        })
    }

    /// The `i64` size of this name, which must be a dimension of an array parameter by the end.
    pub fn size(&mut self, name: &str) -> Result<Value> {
        if let Some(size) = self.function.sizes.iter().find(|size| size.name == name) {
            return Ok(self.handle(size.value));
        }
        self.checked(|this| {
            this.check_input_name(name)?;
            let value = this.function.new_scalar(Scalar::I64);
            this.function.sizes.push(Input { name: name.into(), value });
            Ok(this.handle(value))
        })
    }

    /// Adds a read-only array parameter. Each dimension is a constant or a [`Builder::size`].
    pub fn array_parameter(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.checked(|this| this.add_array(name, element, dims, Space::Parameter, false))
    }

    /// Adds an array parameter that may be written.
    pub fn mut_array_parameter(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.checked(|this| this.add_array(name, element, dims, Space::Parameter, true))
    }

    /// Declares a zeroed array of constant shape, of which each thread has its own.
    pub fn private_array(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.checked(|this| this.add_array(name, element, dims, Space::Private, true))
    }

    /// Declares an array of constant shape that the threads of a block share. It starts undefined.
    pub fn shared_array(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.checked(|this| this.add_array(name, element, dims, Space::Shared, true))
    }

    /// Sets the types that the function returns.
    pub fn returns(&mut self, types: &[Scalar]) {
        self.function.results = types.iter().map(|&ty| ty.into()).collect();
    }

    /// Adds one of any type to those. Only a device function can return a fragment.
    pub fn add_result(&mut self, ty: Type) {
        self.function.results.push(ty);
    }

    /// Declares a variable, of the type of its first value. The name is for messages.
    ///
    /// One that starts as an array can take any of that rank and element type, which is writable if the first is.
    pub fn variable(&mut self, name: &str, initial: impl Into<Value>) -> Result<Variable> {
        self.checked(|this| {
            let initial = this.resolve(initial.into())?;
            let ty = this.function.whole_type(initial);
            let (element, array) = (ty.element(), this.function.array(initial).map(ViewType::of));
            let cell = Array { name: name.into(), element, dims: Values::new(), space: Space::Private, mutable: true };
            let cell = this.function.new_array(cell);
            this.array_variables.extend(array.map(|array| (cell, array)));
            this.emit(InstKind::Local, &[], &[cell])?;
            this.emit(InstKind::Op(Op::Store), &[cell, initial], &[])?;
            Ok(Variable(Value(Handle::Defined { owner: this.owner, id: cell, ty })))
        })
    }

    /// The value that a variable has here.
    pub fn get(&mut self, variable: Variable) -> Result<Value> {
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
        self.checked(|this| {
            let (cell, value) = (this.resolve(variable.0)?, this.resolve(value.into())?);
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
    pub fn finish(self) -> Result<Callee> {
        let (module, function) = self.into_function()?;
        if !parse::is_name(&function.name) {
            return Err(ErrorKind::BadName { name: function.name }.at(function.location.as_ref()));
        }
        module.add(function)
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
        ssa::promote_variables(&mut self.function);
        Ok((self.module, self.function))
    }

    pub(crate) fn module(&self) -> &Module {
        self.module
    }

    pub(crate) fn result_types(&self) -> &[Type] {
        &self.function.results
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
        self.checked(|this| this.resolve(value).and_then(|value| rules::typed(&this.function, value, ty, what)))
    }

    /// Runs a step, and puts the current place on its error.
    fn checked<T>(&mut self, step: impl FnOnce(&mut Self) -> Checked<T>) -> Result<T> {
        step(self).map_err(|kind| kind.at(self.location.as_ref()))
    }

    fn check_input_name(&self, name: &str) -> Checked {
        if self.function.inputs().any(|input| input.name == name) {
            return Err(ErrorKind::Duplicate { name: name.into() });
        }
        rules::within("the number of parameters and sizes", self.function.inputs().count() + 1, limits::PARAMETERS)?;
        if parse::is_name(name) { Ok(()) } else { Err(ErrorKind::BadName { name: name.into() }) }
    }

    fn add_array(
        &mut self,
        name: &str,
        element: Scalar,
        dims: &[Value],
        space: Space,
        mutable: bool,
    ) -> Checked<Value> {
        match space {
            Space::Parameter => self.check_input_name(name)?,
            _ if !parse::is_name(name) => return Err(ErrorKind::BadName { name: name.into() }),
            _ => {}
        }
        let rank = format_args!("the number of dimensions of `{name}`");
        rules::within(rank, dims.len(), limits::RANK)?;
        if dims.is_empty() {
            return Err(ErrorKind::bad_value(rank, "at least 1"));
        }
        let mut dims = self.resolve_all(dims)?;
        for dim in &mut dims {
            if space != Space::Parameter || self.function.sizes.iter().all(|size| size.value != *dim) {
                let length = rules::constant_from(&self.function, *dim, 0, format_args!("a dimension of `{name}`"))?;
                *dim = self.function.intern(length);
            }
        }
        let value = self.function.new_array(Array { name: name.into(), element, dims, space, mutable });
        if space == Space::Parameter {
            self.function.params.push(Input { name: name.into(), value });
        } else {
            let bytes = usize::try_from(self.function.array_bytes(value)).unwrap_or(usize::MAX);
            rules::within(format_args!("the size of `{name}` in bytes"), bytes, limits::LOCAL_ARRAY_BYTES)?;
            self.emit(InstKind::Local, &[], &[value])?;
        }
        Ok(self.handle(value))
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
