//! What a kernel takes and returns, and the check of a launch's arguments against that.

use std::fmt;

use crate::function::{Function, ValueId};
use crate::{Constant, ErrorKind, Scalar};

/// What a kernel takes and returns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// The kernel's name.
    pub kernel: String,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// The names of the sizes that a launch takes from the arrays.
    pub sizes: Vec<String>,
    /// The types that it returns.
    pub results: Vec<Scalar>,
}

/// A parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// Its type, or that of its elements.
    pub ty: Scalar,
    /// Its dimensions. A scalar has none, and neither has an array of rank 0.
    pub dims: Vec<Dim>,
    /// Whether it is an array that the kernel may write.
    pub mutable: bool,
    /// Whether it is an array of rank 0.
    #[doc(hidden)]
    pub has_rank_zero: bool,
}

/// A dimension of an array parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// Always this many elements.
    Constant(u64),
    /// The size at this place in [`Signature::sizes`].
    Size(usize),
}

/// The type and shape of an argument. A scalar has no shape.
#[derive(Clone, Copy, Debug)]
pub struct Given<'a> {
    /// Its type, or that of its elements.
    pub ty: Scalar,
    /// An array's shape.
    pub shape: Option<&'a [usize]>,
}

/// Why arguments do not suit a kernel. Match its variants with `{ .. }`: they may gain fields.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum ArgumentError {
    #[error("`{kernel}` takes {expected} arguments, but {found} were given")]
    #[non_exhaustive]
    Count { kernel: String, expected: usize, found: usize },
    #[error("the argument `{name}` must be `{expected}`, not `{found}`")]
    #[non_exhaustive]
    Type { name: String, expected: String, found: String },
    #[error("the size `{size}` is {first} in `{first_array}` but {second} in `{second_array}`; the shapes must agree")]
    #[non_exhaustive]
    Size { size: String, first: u64, first_array: String, second: u64, second_array: String },
}

impl Signature {
    #[doc(hidden)]
    pub fn new(kernel: String, parameters: Vec<Parameter>, sizes: Vec<String>, results: Vec<Scalar>) -> Signature {
        Signature { kernel, parameters, sizes, results }
    }

    #[doc(hidden)]
    pub fn of(kernel: &Function) -> Signature {
        let dim = |&value: &ValueId| match kernel.sizes.iter().position(|size| size.value == value) {
            Some(index) => Dim::Size(index),
            None => Dim::Constant(kernel.constant(value).map_or(0, |constant| constant.bits())),
        };
        let parameters = kernel.params.iter().map(|param| Parameter {
            name: param.name.clone(),
            ty: kernel.ty(param.value),
            dims: kernel.dims(param.value).iter().map(dim).collect(),
            mutable: kernel.array(param.value).is_some_and(|array| array.mutable),
            has_rank_zero: kernel.array(param.value).is_some_and(|array| array.dims.is_empty()),
        });
        Signature {
            kernel: kernel.name.clone(),
            parameters: parameters.collect(),
            sizes: kernel.sizes.iter().map(|size| size.name.clone()).collect(),
            results: kernel.results.iter().map(|ty| ty.element()).collect(),
        }
    }

    /// Checks arguments, and writes the value of each size to `sizes`.
    #[doc(hidden)]
    pub fn bind<'a>(
        &self,
        given: impl ExactSizeIterator<Item = Given<'a>>,
        sizes: &mut [u64],
    ) -> Result<(), ArgumentError> {
        const UNBOUND: u64 = u64::MAX;
        if given.len() != self.parameters.len() {
            let kernel = self.kernel.clone();
            return Err(ArgumentError::Count { kernel, expected: self.parameters.len(), found: given.len() });
        }
        sizes.fill(UNBOUND);
        for (parameter, given) in self.parameters.iter().zip(given) {
            self.check(parameter, given)?;
            for (&dim, &length) in parameter.dims.iter().zip(given.shape.unwrap_or_default()) {
                match dim {
                    Dim::Constant(_) => {}
                    Dim::Size(size) if [UNBOUND, length as u64].contains(&sizes[size]) => sizes[size] = length as u64,
                    Dim::Size(size) => {
                        let first = self.parameters.iter().find(|other| other.dims.contains(&dim)).unwrap_or(parameter);
                        return Err(self.disagreement(
                            size,
                            (sizes[size], &first.name),
                            (length as u64, &parameter.name),
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    /// Checks one argument by itself: its type, its rank and its constant dimensions.
    #[doc(hidden)]
    pub fn check(&self, parameter: &Parameter, given: Given<'_>) -> Result<(), ArgumentError> {
        let shape = given.shape.unwrap_or_default();
        let fits = |(&dim, &length): (&Dim, &usize)| matches!(dim, Dim::Size(_)) || dim == Dim::Constant(length as u64);
        let same_kind = given.ty == parameter.ty && given.shape.is_some() == parameter.is_array();
        if !same_kind || shape.len() != parameter.dims.len() || !parameter.dims.iter().zip(shape).all(fits) {
            return Err(self.wrong_type(parameter, given));
        }
        Ok(())
    }

    /// The place among the parameters and then the sizes of the scalar or the size `name`, if it can have this value.
    #[doc(hidden)]
    pub fn place_of(&self, name: &str, value: Constant) -> crate::Result<usize> {
        let names = self.parameters.iter().map(|parameter| &parameter.name).chain(&self.sizes).map(String::as_str);
        let place = names
            .clone()
            .position(|own| own == name)
            .ok_or_else(|| ErrorKind::unknown("parameter or size", name, names).at(None))?;
        let checked = match self.parameters.get(place) {
            Some(parameter) => {
                self.check(parameter, Given { ty: value.ty(), shape: None }).map_err(ErrorKind::Argument)
            }
            None if value.ty() == Scalar::I64 && value.to_i64() >= 0 => Ok(()),
            None => Err(ErrorKind::bad_value(
                format_args!("the size `{name}`"),
                format_args!("an `i64` of at least 0, not {value:?}"),
            )),
        };
        checked.map(|()| place).map_err(|kind| kind.at(None))
    }

    /// A parameter's type, as the kernel language writes it.
    pub fn type_of(&self, parameter: &Parameter) -> String {
        let dims = parameter.dims.iter().map(|&dim| match dim {
            Dim::Constant(length) => length.to_string(),
            Dim::Size(size) => self.sizes.get(size).cloned().unwrap_or_default(),
        });
        if parameter.is_array() { array_type(parameter.ty, dims) } else { parameter.ty.to_string() }
    }

    #[cold]
    fn wrong_type(&self, parameter: &Parameter, given: Given<'_>) -> ArgumentError {
        let found = given.shape.map_or_else(|| given.ty.to_string(), |shape| array_type(given.ty, shape));
        ArgumentError::Type { name: parameter.name.clone(), expected: self.type_of(parameter), found }
    }

    /// The error for a size that has two values, each with what gave it.
    #[doc(hidden)]
    #[cold]
    pub fn disagreement(&self, size: usize, first: (u64, &str), second: (u64, &str)) -> ArgumentError {
        let (size, first_array, second_array) = (self.sizes[size].clone(), first.1.into(), second.1.into());
        ArgumentError::Size { size, first: first.0, first_array, second: second.0, second_array }
    }
}

impl Parameter {
    #[doc(hidden)]
    pub fn new(name: String, ty: Scalar, dims: Vec<Dim>, mutable: bool, has_rank_zero: bool) -> Parameter {
        Parameter { name, ty, dims, mutable, has_rank_zero }
    }

    /// Whether it is an array.
    pub fn is_array(&self) -> bool {
        !self.dims.is_empty() || self.has_rank_zero
    }
}

/// `[f32; n, 3]`, or `[f32]`.
pub(crate) fn array_type(element: Scalar, dims: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let dims = crate::print::join(dims);
    if dims.is_empty() { format!("[{element}]") } else { format!("[{element}; {dims}]") }
}
