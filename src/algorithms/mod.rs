//! Reductions, scans, selection and sorting. Each is a kernel of this folder, whose types are filled in.

mod templates;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Argument, Array, Device, Kernel, KernelErrorKind, Module, Options, Result, Scalar, Stream};
use templates::Instance;

/// How values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum. Integers wrap, and floats are added in an order that follows from their number and the wave's size.
    Sum,
    /// The least, ignoring NaNs. That of none is the type's greatest value, or infinity.
    Min,
    /// The greatest, likewise.
    Max,
}

/// How [`Algorithms::sort`] orders keys. A NaN counts as greater than any number, and the two zeros as equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// The least first.
    Ascending,
    /// The greatest first.
    Descending,
}

/// Algorithms on whole arrays of one device, which have one axis and any stride.
///
/// Each call compiles what it needs once, and makes the host wait for nothing, so a [graph](Stream::capture) can hold it.
pub struct Algorithms {
    device: Device,
    kernels: Mutex<HashMap<Instance, Arc<Kernel>>>,
}

fn refusal(what: impl ToString, expected: impl ToString) -> crate::Error {
    KernelErrorKind::bad_value(what, expected).at(None).into()
}

/// Values that are only moved need one kernel for each width.
fn bits(array: &Array) -> Result<Array> {
    array.reinterpret(array.ty().unsigned())
}

fn single(array: &Array, name: &str) -> Result<Array> {
    match array.shape().iter().all(|&length| length == 1) {
        true => array.view(0, &[], &[]),
        false => {
            Err(refusal(format_args!("`{name}`"), format_args!("one element, not of the shape {:?}", array.shape())))
        }
    }
}

impl Algorithms {
    /// Those of a device. Nothing is compiled yet.
    pub fn new(device: &Device) -> Algorithms {
        Algorithms { device: device.clone(), kernels: Mutex::default() }
    }

    /// The device that they run on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Combines all of `x` into the one element of `result`. Each value is first converted to that one's type.
    pub fn reduce(&self, stream: &Stream, how: Reduction, x: &Array, result: &Array) -> Result<()> {
        self.launch(
            stream,
            Instance::Reduce(how, x.ty(), result.ty()),
            &[x.into(), (&single(result, "result")?).into()],
        )
    }

    /// Sets each `y[i]` to the combination of `x[0]` to `x[i]`, in the type of `y`, which may be `x` itself.
    pub fn scan(&self, stream: &Stream, how: Reduction, x: &Array, y: &Array) -> Result<()> {
        self.launch(stream, Instance::Scan(how, x.ty(), y.ty()), &[x.into(), y.into(), false.into()])
    }

    /// As [`Algorithms::scan`], but without `x[i]` itself.
    pub fn exclusive_scan(&self, stream: &Stream, how: Reduction, x: &Array, y: &Array) -> Result<()> {
        self.launch(stream, Instance::Scan(how, x.ty(), y.ty()), &[x.into(), y.into(), true.into()])
    }

    /// Copies the values whose `bool` flags are set to the start of `y`, in their order, as far as that has room. The one
    /// `i64` of `count` gets how many are set. `y` must overlap neither input.
    pub fn select(&self, stream: &Stream, x: &Array, flags: &Array, y: &Array, count: &Array) -> Result<()> {
        if x.ty() != y.ty() {
            return Err(refusal("the type of `y`", format_args!("`{}`, as that of `x` is, not `{}`", x.ty(), y.ty())));
        }
        let (x, y, count) = (bits(x)?, bits(y)?, single(count, "count")?);
        self.launch(stream, Instance::Select(x.ty()), &[(&x).into(), flags.into(), (&y).into(), (&count).into()])
    }

    /// Sorts fewer than 2^32 keys in place, and moves each value with its key. Equal keys keep their order.
    pub fn sort(&self, stream: &Stream, order: Order, keys: &Array, values: Option<&Array>) -> Result<()> {
        if let Some(values) = values.filter(|values| values.shape() != keys.shape()) {
            let expected = format_args!("{:?}, as that of `keys` is, not {:?}", keys.shape(), values.shape());
            return Err(refusal("the shape of `values`", expected));
        }
        if keys.shape().iter().any(|&length| u32::try_from(length).is_err()) {
            return Err(KernelErrorKind::limit("the number of keys", u32::MAX as usize).at(None).into());
        }
        let moved = values.map_or_else(|| self.device.allocate(Scalar::U8, &[0]), bits)?;
        let instance = Instance::Sort(order, keys.ty(), values.map(|_| moved.ty()));
        self.launch(stream, instance, &[(&bits(keys)?).into(), (&moved).into()])
    }

    fn launch(&self, stream: &Stream, instance: Instance, arguments: &[Argument<'_>]) -> Result<()> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let kernel = match kernels.get(&instance) {
            Some(kernel) => Arc::clone(kernel),
            None => {
                let (name, text) =
                    instance.source().map_err(|expected| refusal("the type of the elements", expected))?;
                let kernel =
                    Kernel::new(&self.device, &Module::parse("algorithms", &text)?, name, &Options::default())?;
                Arc::clone(kernels.entry(instance).or_insert(Arc::new(kernel)))
            }
        };
        drop(kernels);
        kernel.launch_on(stream, arguments).map(drop)
    }
}

impl fmt::Debug for Algorithms {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Algorithms({})", self.device.info().id)
    }
}
