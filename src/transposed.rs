//! Launches with transposed views. Each pattern of them gets the kernel compiled again, for arrays whose axes are in the
//! order of memory, so that its loops are mapped for the real strides.

use std::sync::{Arc, Mutex, PoisonError};

use wavefit_compiler::{AxisOrder, Inlined, Program};
use wavefit_ir::plan::Provider;
use wavefit_ir::{ErrorKind, Given};

use crate::{Argument, Array, Constant, Kernel, Module, Observer, Options, Result, Stages, Stream};

/// Further patterns take the kernel's own code for any strides.
const MOST_PATTERNS: usize = 8;
/// Below this, an array's layout makes no difference that is worth compiling for.
const LEAST_ELEMENTS: usize = 4096;

pub(crate) struct Transposed {
    kernel: Inlined,
    options: Options,
    kernels: Mutex<Vec<(Vec<AxisOrder>, Arc<Kernel>)>>,
}

impl Transposed {
    /// `None` if the kernel could gain nothing.
    pub fn new(program: &Program, module: &Module, options: &Options) -> Option<Box<Transposed>> {
        let plan = program.plan();
        let has_axes = plan.signature.parameters.iter().any(|parameter| parameter.dims.len() > 1);
        // A loop that reports is not mapped, and the room for its prints is set on one kernel.
        let is_quiet = plan.tasks.iter().all(|task| task.reports.is_empty());
        // Bytes are viewed as another type along the last axis as the caller has it.
        let has_aliases =
            plan.provided.iter().any(|own| matches!(own.provider, Provider::Alias(_) | Provider::Field(_)));
        let may_gain = has_axes && is_quiet && !has_aliases && !options.without.contains(&crate::Pass::Map);
        let kernel = may_gain.then(|| Inlined::new(module, &plan.signature.kernel))?.ok()?;
        Some(Box::new(Transposed { kernel, options: options.clone(), kernels: Mutex::default() }))
    }

    pub fn stages(&self) -> impl Iterator<Item = Stages> {
        let kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner).clone();
        kernels.into_iter().map(|(_, kernel)| kernel.stages())
    }

    /// Runs the launch, unless `kernel` had better do so itself.
    #[inline]
    pub fn launch(
        &self,
        kernel: &Kernel,
        stream: &Stream,
        arguments: &[Argument<'_>],
        observer: &mut dyn Observer,
    ) -> Option<Result<Vec<Constant>>> {
        let matters = |array: &wavefit_runtime::Array| {
            array.is_transposed() && array.shape().iter().product::<usize>() >= LEAST_ELEMENTS
        };
        if !arguments.iter().filter_map(|&argument| argument.array()).any(matters) {
            return None;
        }
        let order = |(place, argument): (usize, &Argument<'_>)| {
            Some((place, argument.array().filter(|own| own.is_transposed())?.memory_order()))
        };
        let orders = Vec::from_iter(arguments.iter().enumerate().filter_map(order));
        let own = self.kernel_for(kernel, arguments, &orders).transpose()?;
        let views = Vec::from_iter(
            orders.iter().filter_map(|(place, _)| Some(Array(arguments[*place].array()?.in_memory_order()))),
        );
        let mut arguments = arguments.to_vec();
        orders.iter().zip(&views).for_each(|((place, _), view)| arguments[*place] = view.into());
        Some(own.and_then(|own| own.launch_observed_on(stream, &arguments, observer)))
    }

    fn kernel_for(
        &self,
        kernel: &Kernel,
        arguments: &[Argument<'_>],
        orders: &[AxisOrder],
    ) -> Result<Option<Arc<Kernel>>> {
        // An error must show the shapes as the caller has them.
        let (signature, device) = (kernel.signature(), kernel.device());
        let given = arguments.iter().map(|&argument| match argument.into() {
            wavefit_runtime::Argument::Scalar(value) => Given { ty: value.ty(), shape: None },
            wavefit_runtime::Argument::Array(array) => Given { ty: array.ty(), shape: Some(array.shape()) },
        });
        signature
            .bind(given, &mut vec![0; signature.sizes.len()])
            .map_err(|error| ErrorKind::Argument(error).at(None))?;

        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if kernels.iter().all(|(own, _)| own != orders) && kernels.len() < MOST_PATTERNS {
            let program = || self.kernel.transposed(device.info().target, &self.options, orders);
            kernels.push((orders.to_vec(), Arc::new(Kernel::of_program(device, &self.options, program)?.0)));
        }
        Ok(kernels.iter().find(|(own, _)| own == orders).map(|(_, kernel)| Arc::clone(kernel)))
    }
}
