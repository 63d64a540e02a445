//! What `bench` and `profile` launch: the kernel of a file, or the sixteen that are built in.

use std::path::PathBuf;

use wavefit::{Constant, Device, Kernel, Observer};

use super::workloads::{Owned, Share, WORKLOADS, Workload};
use crate::cli::{CodeChoice, DeviceChoice, KernelChoice, binding};
use crate::failure::{Failure, Outcome};
use crate::files;
use crate::inputs::{self, Input};

#[derive(clap::Args)]
pub struct Calls {
    /// A file in the kernel language.
    file: Option<PathBuf>,
    /// A parameter: a number, a .npy file, or zeros:SHAPE, ones:SHAPE or random:SHAPE with a shape such as 64x48.
    #[arg(value_name = "NAME=VALUE", value_parser = binding)]
    bindings: Vec<(String, String)>,
    /// Which kernel of the file, or which of the sixteen, with commas between.
    #[arg(long)]
    kernel: Option<String>,
    #[command(flatten)]
    libraries: crate::cli::Libraries,
    /// Give each of the sixteen about 1/N of its full work [default: 1 on a GPU, 16 on the CPU].
    #[arg(long, value_name = "N", conflicts_with = "file", value_parser = clap::value_parser!(u32).range(1..))]
    shrink: Option<u32>,
    #[command(flatten)]
    pub device: DeviceChoice,
    #[command(flatten)]
    code: CodeChoice,
}

/// A kernel with its arguments.
pub struct Call {
    pub kernel: Kernel,
    pub arguments: Vec<Owned>,
    /// Its scalars and sizes.
    pub numbers: Vec<(String, Constant)>,
    /// The arrays that it is known both to read and to write.
    pub updated: &'static [&'static str],
}

impl Calls {
    pub fn file(&self) -> Option<KernelChoice> {
        let file = self.file.clone()?;
        Some(KernelChoice {
            file,
            bindings: self.bindings.clone(),
            kernel: self.kernel.clone(),
            libraries: self.libraries.clone(),
        })
    }

    /// Each call's arrays are freed before the next one's are made.
    pub fn for_each(&self, device: &Device, mut visit: impl FnMut(&Call) -> Outcome) -> Outcome {
        if let Some(choice) = self.file() {
            return visit(&self.of_file(device, &choice)?);
        }
        let find = |name: &str| {
            let known = || Vec::from_iter(WORKLOADS.iter().map(|workload| workload.name)).join(", ");
            let unknown = || Failure::Usage(format!("`{name}` is none of the kernels that are built in: {}", known()));
            WORKLOADS.iter().find(|workload| workload.name == name).ok_or_else(unknown)
        };
        let chosen: Vec<_> = match &self.kernel {
            Some(names) => names.split(',').map(find).collect::<Outcome<_>>()?,
            None => WORKLOADS.iter().collect(),
        };
        chosen.into_iter().try_for_each(|workload| visit(&self.of_workload(device, workload)?))
    }

    fn of_file(&self, device: &Device, choice: &KernelChoice) -> Outcome<Call> {
        let files::Parsed { module, signature, .. } = files::parse(choice)?;
        let (given, numbers) = inputs::for_launch(&signature, &choice.bindings)?;
        let kernel = Kernel::new(device, &module, &signature.kernel, &self.code.options(&numbers)?)?;
        let arguments = inputs::upload(device, &given)?.into_iter().map(|input| match input {
            Input::Scalar(value) => Owned::Scalar(value),
            Input::Array(array) => Owned::Array(array),
        });
        Ok(Call { kernel, arguments: arguments.collect(), numbers, updated: &[] })
    }

    fn of_workload(&self, device: &Device, workload: &Workload) -> Outcome<Call> {
        let (module, share) = (workload.module()?, self.shrink.map_or_else(|| Share::for_device(device), Share));
        let numbers = workload.numbers(&module, share)?;
        let kernel = Kernel::new(device, &module, workload.name, &self.code.options(&numbers)?)?;
        Ok(Call { kernel, arguments: workload.arguments(device, &module, share)?, numbers, updated: workload.updated })
    }
}

impl Call {
    /// What launches it on the default stream. Its prints are dropped: they would come once for each launch.
    pub fn launcher(&self) -> impl Fn() -> wavefit::Result<()> {
        struct Silent;

        impl Observer for Silent {
            fn printed(&mut self, _line: &str) {}
            fn dropped_prints(&mut self, _count: u64) {}
        }

        let arguments = Vec::from_iter(self.arguments.iter().map(Owned::argument));
        move || self.kernel.launch_observed(&arguments, &mut Silent).map(drop)
    }
}
