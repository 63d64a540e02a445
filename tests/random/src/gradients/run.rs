//! Launches a kernel on plain lists of numbers, on the interpreter or on a device.

use wavefit::{Constant, Device, Dim, Kernel, Module, Options, Scalar, Signature};
use wavefit_ir::interpret::{Argument, Interpreter, View};

/// The numbers of each parameter, and after a run those of each result too.
pub type Numbers = Vec<Vec<f64>>;

/// A kernel, and what a launch needs besides its numbers.
#[derive(Clone)]
pub struct Launch<'m> {
    pub module: &'m Module,
    pub signature: Signature,
    pub size: usize,
    /// For each parameter, the first that is the same array.
    pub homes: Vec<usize>,
}

fn encode(ty: Scalar, numbers: &[f64]) -> Vec<u8> {
    // The bytes of a struct are those of its floats.
    let ty = if ty == Scalar::U8 { Scalar::F64 } else { ty };
    numbers
        .iter()
        .flat_map(|&own| Constant::from(own).cast(ty).bits().to_le_bytes().into_iter().take(ty.bytes()))
        .collect()
}

fn decode(ty: Scalar, bytes: &[u8]) -> Vec<f64> {
    let ty = if ty == Scalar::U8 { Scalar::F64 } else { ty };
    let bits = |element: &[u8]| element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    bytes.chunks(ty.bytes()).map(|element| Constant::from_bits(ty, bits(element)).to_f64()).collect()
}

impl Launch<'_> {
    /// `None` for a scalar.
    pub fn shape(&self, place: usize) -> Option<Vec<usize>> {
        let parameter = &self.signature.parameters[place];
        let length = |dim: &Dim| if let Dim::Constant(length) = *dim { length as usize } else { self.size };
        parameter.is_array().then(|| parameter.dims.iter().map(length).collect())
    }

    pub fn run(&self, device: Option<&Device>, numbers: &[Vec<f64>]) -> Result<Numbers, String> {
        let types = Vec::from_iter(self.signature.parameters.iter().map(|parameter| parameter.ty));
        let mut buffers = Vec::from_iter(types.iter().zip(numbers).map(|(&ty, own)| encode(ty, own)));
        let scalar = |place: usize| Constant::from(numbers[place][0]).cast(types[place]);
        let results = match device {
            None => self.interpret(&scalar, &mut buffers).map_err(|error| error.render())?,
            Some(device) => self.launch(device, &scalar, &mut buffers).map_err(|error| error.render())?,
        };
        let after = self.homes.iter().map(|&home| decode(types[home], &buffers[home]));
        Ok(after.chain(results.iter().map(|result| vec![result.to_f64()])).collect())
    }

    fn interpret(
        &self,
        scalar: &dyn Fn(usize) -> Constant,
        buffers: &mut [Vec<u8>],
    ) -> wavefit::KernelResult<Vec<Constant>> {
        let argument = |place: usize| match self.shape(place) {
            Some(shape) => {
                Argument::Array(View::row_major(self.homes[place], self.signature.parameters[place].ty, &shape))
            }
            None => Argument::Scalar(scalar(place)),
        };
        let arguments = Vec::from_iter((0..buffers.len()).map(argument));
        Interpreter::new(self.module).run(self.module.kernel(&self.signature.kernel)?, &arguments, buffers)
    }

    fn launch(
        &self,
        device: &Device,
        scalar: &dyn Fn(usize) -> Constant,
        buffers: &mut [Vec<u8>],
    ) -> wavefit::Result<Vec<Constant>> {
        let mut options = Options::default();
        options.cache = false;
        let mut arrays = Vec::new();
        for (place, parameter) in self.signature.parameters.iter().enumerate() {
            arrays.push(
                self.shape(place)
                    .map(|shape| device.upload_bytes(parameter.ty, &buffers[place], &shape))
                    .transpose()?,
            );
        }
        let argument = |&home: &usize| arrays[home].as_ref().map_or_else(|| scalar(home).into(), Into::into);
        let arguments: Vec<wavefit::Argument<'_>> = self.homes.iter().map(argument).collect();
        let results = Kernel::new(device, self.module, &self.signature.kernel, &options)?.launch(&arguments)?;
        for (buffer, array) in buffers.iter_mut().zip(&arrays) {
            if let Some(array) = array {
                *buffer = array.to_bytes()?;
            }
        }
        Ok(results)
    }
}
