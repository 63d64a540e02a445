//! Declares arrays: parameters, private and shared arrays, temporaries and constant tables.

use super::control::{Construct, Scope};
use super::{Builder, Formal, Value};
use crate::function::{Array, Input, InstKind, Provision, Space, ValueId, Values};
use crate::op::Op;
use crate::rules::{self, Checked};
use crate::{ErrorKind, Field, Result, Scalar, Type, limits, parse};

/// What [`Builder::array`] declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArrayKind {
    /// As [`Builder::array_parameter`].
    Parameter,
    /// As [`Builder::mut_array_parameter`].
    MutParameter,
    /// As [`Builder::private_array`].
    Private,
    /// As [`Builder::shared_array`].
    Shared,
    /// A kernel's temporary of any shape, which starts undefined.
    Temporary,
}

impl Builder<'_> {
    /// Adds a read-only array parameter. Each dimension is a constant or a [`Builder::size`].
    pub fn array_parameter(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.array(name, element.into(), dims, ArrayKind::Parameter)
    }

    /// Adds an array parameter that may be written.
    pub fn mut_array_parameter(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.array(name, element.into(), dims, ArrayKind::MutParameter)
    }

    /// Declares a zeroed array. In a parallel loop each thread has its own, whose shape is constant or follows from
    /// pinned arguments. Outside one it is a temporary: it has any shape, and parallel loops may write it.
    pub fn private_array(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.array(name, element.into(), dims, ArrayKind::Private)
    }

    /// Declares an array that the threads of a block share. It starts undefined. Its shape is constant, or follows from
    /// pinned arguments.
    pub fn shared_array(&mut self, name: &str, element: Scalar, dims: &[Value]) -> Result<Value> {
        self.array(name, element.into(), dims, ArrayKind::Shared)
    }

    /// Declares an array whose elements may be vectors or structs too.
    ///
    /// A launch passes it with one more axis: that of a vector's components, or that of a struct's bytes, as `u8`.
    pub fn array(&mut self, name: &str, element: Type, dims: &[Value], kind: ArrayKind) -> Result<Value> {
        let is_parameter = matches!(kind, ArrayKind::Parameter | ArrayKind::MutParameter);
        let (space, mutable) = match kind {
            ArrayKind::Private => (Space::Private, true),
            ArrayKind::Shared => (Space::Shared, true),
            ArrayKind::Temporary => (Space::Provided(Provision::Temporary), true),
            _ => (Space::Parameter, kind == ArrayKind::MutParameter),
        };
        // The host's structs lie as C has them. All others get an array for each field.
        let packed = if let (Type::Struct(own), true) = (element, is_parameter && self.function.is_kernel) {
            Some(own)
        } else {
            None
        };
        let parts = self.checked(|this| {
            let dims = this.dimensions(name, element, dims, space)?;
            let whole = |bytes: usize| (name.to_owned(), Scalar::U8, Some(bytes));
            let arrays = packed.map_or_else(|| plain_arrays(name, element), |own| vec![whole(own.bytes())]);
            if is_parameter {
                this.check_input_names(name, arrays.iter().map(|(name, ..)| name))?;
                this.interface.params.push(Formal { name: name.into(), ty: element, is_array: true });
            }
            let add = |(name, element, last): (String, Scalar, Option<usize>)| {
                let dims = this.with_axis(&dims, last);
                this.add_array(Array { mutable, ..Array::new(name, element, &dims, space) })
            };
            arrays.into_iter().map(add).collect::<Checked<Vec<_>>>()
        })?;
        match packed {
            Some(_) => self.at_entry(|this| this.reinterpret(parts[0], element)),
            None => Ok(self.assemble(element, true, parts)),
        }
    }

    /// Declares a read-only array of constant shape. `elements` are its constants, in row-major order.
    pub fn table(&mut self, name: &str, element: Type, dims: &[Value], elements: &[Value]) -> Result<Value> {
        self.checked(|this| {
            let space = Space::Provided(Provision::Table);
            let dims = this.dimensions(name, element, dims, space)?;
            let lengths = dims.iter().filter_map(|&dim| this.function.constant(dim));
            let count = lengths.fold(1, |count: usize, length| count.saturating_mul(length.bits() as usize));
            let scalars = count.saturating_mul(element.scalars());
            rules::within(format_args!("the number of scalars in `{name}`"), scalars, limits::TABLE_ELEMENTS)?;
            rules::count(format_args!("elements for `{name}`"), count, elements.len())?;
            let mut bits = Vec::new();
            for &own in elements {
                for part in this.parts_as(own, element, false, format_args!("an element of `{name}`"))? {
                    let unknown = || ErrorKind::bad_value(format_args!("an element of `{name}`"), "a constant");
                    bits.push(part.constant().ok_or_else(unknown)?.bits());
                }
            }
            let (mut parts, mut first) = (Vec::new(), 0);
            for (name, scalar, last) in plain_arrays(name, element) {
                let (own, dims) = (first..first + last.unwrap_or(1), this.with_axis(&dims, last));
                let contents = bits.chunks(element.scalars()).flat_map(|row| &row[own.clone()]).copied().collect();
                first = own.end;
                let table =
                    Array { mutable: false, contents: Some(contents), ..Array::new(name, scalar, &dims, space) };
                parts.push(this.add_array(table)?);
            }
            Ok(this.assemble(element, true, parts))
        })
    }

    fn dimensions(&mut self, name: &str, element: Type, dims: &[Value], space: Space) -> Checked<Values> {
        if !parse::is_name(name) {
            return Err(ErrorKind::BadName { name: name.into() });
        }
        if let Type::Fragment(_) = element {
            return Err(ErrorKind::misplaced("a fragment", "cannot be an array's element"));
        }
        let rank = dims.len() + usize::from(element.is_aggregate());
        rules::within(format_args!("the number of dimensions of `{name}`"), rank, limits::RANK)?;
        let what = format!("a dimension of `{name}`");
        let dimension = |&dim: &Value| {
            let own = self.resolve(dim)?;
            let is_size = space == Space::Parameter && self.function.sizes.iter().any(|size| size.value == own);
            if is_size {
                return Ok(own);
            }
            if dim.constant().is_some() || matches!(space, Space::Parameter | Space::Provided(Provision::Table)) {
                let length = rules::constant_from(&self.function, own, 0, &what)?;
                return Ok(self.function.intern(length));
            }
            let (length, zero) = (self.widen(dim, &what)?, self.function.zero(Scalar::I64));
            if self.lengths.contains(&length) {
                Ok(length)
            } else {
                Ok(self.apply(Op::Max, &[length, zero], None)?.unwrap_or(length))
            }
        };
        dims.iter().map(dimension).collect()
    }

    fn with_axis(&mut self, dims: &[ValueId], last: Option<usize>) -> Values {
        dims.iter().copied().chain(last.map(|length| self.function.intern(length as i64))).collect()
    }

    fn add_array(&mut self, array: Array) -> Checked<Value> {
        let (name, space, rank) = (array.name.clone(), array.space, array.dims.len());
        let value = self.function.new_array(array);
        if space == Space::Parameter {
            self.function.params.push(Input { name, value });
            return Ok(self.handle(value));
        }
        // A kernel's own, outside its parallel loops, is in global memory.
        if !self.function.is_kernel || self.scopes.iter().any(|scope| scope.construct == Construct::Parallel) {
            if space == Space::Provided(Provision::Temporary) {
                return Err(ErrorKind::misplaced(
                    "a `temporary`",
                    "must stand in a kernel, outside its parallel loops",
                ));
            }
            rules::local_size(&self.function, value)?;
        }
        self.single_elements.extend((rank == 0).then_some(value));
        let varying = self.function.dims(value).iter().copied().filter(|&dim| self.function.constant(dim).is_none());
        self.emit(InstKind::Local, &Values::from_iter(varying), &[value])?;
        Ok(self.handle(value))
    }

    /// Builds at the start of the function, so that what it gives is visible everywhere.
    fn at_entry<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let body = self.function.body;
        let scopes = std::mem::replace(&mut self.scopes, vec![Scope::new(body, Construct::Function, true)]);
        let rest = std::mem::take(&mut self.function.regions[body].insts);
        let built = build(self);
        self.function.regions[body].insts.extend(rest);
        self.scopes = scopes;
        built
    }
}

/// The arrays of scalars that stand for one of this type, each with the length of the axis that it has more.
fn plain_arrays(name: &str, element: Type) -> Vec<(String, Scalar, Option<usize>)> {
    let plain = |Field { name, ty, .. }| (name, ty.element(), ty.is_aggregate().then(|| ty.scalars()));
    element.leaves(name).into_iter().map(plain).collect()
}
