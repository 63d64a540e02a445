//! The `NAME=VALUE` arguments.

use std::path::Path;

use wavefit::{Argument, Array, Constant, Device, Dim, KernelErrorKind, Parameter, Scalar, Signature};
use wavefit_ir::Given;
use wavefit_ir::plan::row_major_strides;

use crate::failure::{Failure, Outcome};
use crate::npy;

/// `random:` integers are below this, so that they fit every type.
const RANDOM_INTEGERS: u64 = 100;

pub struct HostArray {
    pub ty: Scalar,
    pub shape: Vec<usize>,
    pub is_column_major: bool,
    pub bytes: Vec<u8>,
}

/// A kernel's argument, with its array on the host or on a device.
pub enum Input<A> {
    Scalar(Constant),
    Array(A),
}

impl HostArray {
    pub fn strides(&self) -> Vec<isize> {
        if !self.is_column_major {
            return row_major_strides(&self.shape);
        }
        row_major_strides(&self.shape.iter().rev().copied().collect::<Vec<_>>()).into_iter().rev().collect()
    }
}

pub fn upload(device: &Device, inputs: &[Input<HostArray>]) -> Outcome<Vec<Input<Array>>> {
    let upload = |input: &Input<HostArray>| match input {
        Input::Scalar(value) => Ok(Input::Scalar(*value)),
        Input::Array(array) => {
            let uploaded = device.upload_bytes(array.ty, &array.bytes, &array.shape)?;
            Ok(Input::Array(uploaded.view(0, &array.shape, &array.strides())?))
        }
    };
    inputs.iter().map(upload).collect()
}

pub fn arguments(inputs: &[Input<Array>]) -> Vec<Argument<'_>> {
    inputs
        .iter()
        .map(|input| match input {
            Input::Scalar(value) => (*value).into(),
            Input::Array(array) => array.into(),
        })
        .collect()
}

/// The arrays that the kernel may write, each with its place among the parameters and its name.
pub fn outputs<'a, A>(
    signature: &'a Signature,
    inputs: &'a [Input<A>],
) -> impl Iterator<Item = (usize, &'a str, &'a A)> {
    signature.parameters.iter().zip(inputs).enumerate().filter_map(|(place, pair)| match pair {
        (parameter, Input::Array(array)) if parameter.mutable => Some((place, parameter.name.as_str(), array)),
        _ => None,
    })
}

/// Scalars and sizes, by name.
pub type Values = Vec<(String, Constant)>;

/// An argument for every parameter, in order, and the scalars and sizes among and in them.
pub fn for_launch(signature: &Signature, bindings: &[(String, String)]) -> Outcome<(Vec<Input<HostArray>>, Values)> {
    let reader = Reader::new(signature, bindings)?;
    let is_missing = |parameter: &&Parameter| bindings.iter().all(|(name, _)| *name != parameter.name);
    let missing = signature
        .parameters
        .iter()
        .filter(is_missing)
        .map(|parameter| format!("`{}: {}`", parameter.name, signature.type_of(parameter)));
    let missing = missing.collect::<Vec<_>>().join(", ");
    if !missing.is_empty() {
        return Err(Failure::Input(format!(
            "`{}` is missing an argument for {missing}; give each as NAME=VALUE",
            signature.kernel
        )));
    }
    reader.read(bindings, true)
}

/// The sizes and scalars that are given, or that follow from the arrays that are.
pub fn for_compiling(signature: &Signature, bindings: &[(String, String)]) -> Outcome<Values> {
    Ok(Reader::new(signature, bindings)?.read(bindings, false)?.1)
}

fn given<'a>(
    signature: &'a Signature,
    bindings: &'a [(String, String)],
) -> impl Iterator<Item = (&'a Parameter, &'a str)> {
    let text = |parameter: &Parameter| {
        bindings.iter().find(|(name, _)| *name == parameter.name).map(|(_, text)| text.as_str())
    };
    signature.parameters.iter().filter_map(move |parameter| Some((parameter, text(parameter)?)))
}

fn scalar(name: &str, ty: Scalar, text: &str) -> Outcome<Constant> {
    Constant::parse(ty, text)
        .map_err(|error| Failure::Input(format!("`{name}` must be a scalar of type `{ty}`: {error}")))
}

/// Reads arrays, and holds the sizes that they and the call state to one value each.
struct Reader<'a> {
    signature: &'a Signature,
    /// Each size, with what gave it.
    sizes: Vec<Option<(usize, String)>>,
}

impl<'a> Reader<'a> {
    fn new(signature: &'a Signature, bindings: &[(String, String)]) -> Outcome<Self> {
        let mut sizes = vec![None; signature.sizes.len()];
        let names = signature.parameters.iter().map(|parameter| &parameter.name).chain(&signature.sizes);
        for (place, (name, text)) in bindings.iter().enumerate() {
            if bindings[..place].iter().any(|(earlier, _)| earlier == name) {
                return Err(Failure::Input(format!("`{name}` is given twice")));
            }
            if !names.clone().any(|own| own == name) {
                let known = names.map(|own| format!("`{own}`")).collect::<Vec<_>>().join(", ");
                return Err(Failure::Input(format!(
                    "`{}` has no parameter or size `{name}`; it has {known}",
                    signature.kernel
                )));
            }
            if let Some(size) = signature.sizes.iter().position(|own| own == name) {
                let length = usize::try_from(scalar(name, Scalar::I64, text)?.to_i64());
                let length = length
                    .map_err(|_| Failure::Input(format!("the size `{name}` cannot be negative, as {text} is")))?;
                sizes[size] = Some((length, format!("{name}={text}")));
            }
        }
        Ok(Reader { signature, sizes })
    }

    /// Without `needs_values`, a generated array has only its shape.
    fn read(mut self, bindings: &[(String, String)], needs_values: bool) -> Outcome<(Vec<Input<HostArray>>, Values)> {
        let (mut inputs, mut values) = (Vec::new(), Values::new());
        for (parameter, text) in given(self.signature, bindings) {
            if parameter.is_array() {
                inputs.push(Input::Array(self.array(parameter, text, needs_values)?));
            } else {
                let value = scalar(&parameter.name, parameter.ty, text)?;
                inputs.push(Input::Scalar(value));
                values.push((parameter.name.clone(), value));
            }
        }
        let size = |(name, size): (&String, Option<(usize, _)>)| {
            Some((name.clone(), i64::try_from(size?.0).unwrap_or(i64::MAX).into()))
        };
        values.extend(self.signature.sizes.iter().zip(self.sizes).filter_map(size));
        Ok((inputs, values))
    }

    fn array(&mut self, parameter: &Parameter, text: &str, needs_values: bool) -> Outcome<HostArray> {
        let (name, ty) = (&parameter.name, parameter.ty);
        let Some((pattern @ ("zeros" | "ones" | "random"), shape)) = text.split_once(':') else {
            let array = npy::read(Path::new(text), ty).map_err(|error| {
                let hint = if text.ends_with(".npy") {
                    ""
                } else {
                    "; an array is a .npy file, zeros:SHAPE, ones:SHAPE or random:SHAPE"
                };
                Failure::Input(format!("cannot read the array `{name}` from {text}: {error}{hint}"))
            })?;
            return self.bind(parameter, &array.shape).map(|()| array);
        };
        let lengths: Result<Vec<usize>, _> =
            if shape.is_empty() { Ok(Vec::new()) } else { shape.split('x').map(str::parse).collect() };
        let lengths = lengths.map_err(|_| {
            Failure::Input(format!("`{shape}` is no shape for `{name}`; write one such as 1000 or 64x48"))
        })?;
        self.bind(parameter, &lengths)?;
        let bytes = if needs_values { generate(pattern, name, ty, &lengths) } else { Some(Vec::new()) };
        let bytes = bytes.ok_or_else(|| {
            Failure::Input(format!("the array `{name}` of shape {shape} is too large for this machine's memory"))
        })?;
        Ok(HostArray { ty, shape: lengths, is_column_major: false, bytes })
    }

    fn bind(&mut self, parameter: &Parameter, shape: &[usize]) -> Outcome {
        let checked = self.signature.check(parameter, Given { ty: parameter.ty, shape: Some(shape) });
        checked.map_err(|error| KernelErrorKind::Argument(error).at(None))?;
        for (&dim, &length) in parameter.dims.iter().zip(shape) {
            let Dim::Size(size) = dim else { continue };
            let (first, origin) = self.sizes[size].get_or_insert_with(|| (length, parameter.name.clone()));
            if *first != length {
                let error =
                    self.signature.disagreement(size, (*first as u64, origin), (length as u64, &parameter.name));
                return Err(KernelErrorKind::Argument(error).at(None).into());
            }
        }
        Ok(())
    }
}

/// Random floats are in [0, 1). The name is the seed, so a call gives the same arrays each time.
fn generate(pattern: &str, name: &str, ty: Scalar, shape: &[usize]) -> Option<Vec<u8>> {
    let length = shape.iter().try_fold(ty.bytes(), |bytes, &length| bytes.checked_mul(length))?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).ok()?;
    bytes.resize(length, 0);
    let mut random = fastrand::Rng::with_seed(
        name.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(257).wrapping_add(byte.into())),
    );
    let mut next = || match (pattern, ty) {
        ("ones", _) => Constant::from(1).cast(ty),
        (_, Scalar::Bool) => random.bool().into(),
        _ if ty.is_integer() => Constant::from(random.u64(..RANDOM_INTEGERS)).cast(ty),
        _ => Some(Constant::from(random.f64()).cast(ty))
            .filter(|rounded| rounded.to_f64() < 1.0)
            .unwrap_or(Constant::from(0).cast(ty)),
    };
    if pattern != "zeros" {
        bytes
            .chunks_exact_mut(ty.bytes())
            .for_each(|element| element.copy_from_slice(&next().bits().to_le_bytes()[..ty.bytes()]));
    }
    Some(bytes)
}
