//! Wavefit's side of `benches/cpu/run`.
//!
//! It takes a kernel's file and its arguments: a number, or `FILE:SHAPE` for an array's raw bytes. It launches once,
//! writes each array to `FILE.after`, and prints the seconds that compiling took. Then each line of input is a round,
//! of the seconds that the line gives, from fresh arrays; it prints the seconds of the round's fastest launch.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use wavefit::{Argument, Array, Constant, Device, Kernel, Module, Options, Parameter};

type Outcome<T> = Result<T, Box<dyn Error>>;

enum Input {
    Scalar(Constant),
    Array { array: Array, path: String, bytes: Vec<u8> },
}

impl Input {
    fn read(device: &Device, parameter: &Parameter, text: &str) -> Outcome<Input> {
        let Some((path, shape)) = text.rsplit_once(':') else {
            return Ok(Input::Scalar(Constant::parse(parameter.ty, text)?));
        };
        let (shape, bytes) = (shape.split('x').map(str::parse).collect::<Result<Vec<_>, _>>()?, fs::read(path)?);
        Ok(Input::Array { array: device.upload_bytes(parameter.ty, &bytes, &shape)?, path: path.into(), bytes })
    }

    fn argument(&self) -> Argument<'_> {
        match self {
            Input::Scalar(value) => (*value).into(),
            Input::Array { array, .. } => array.into(),
        }
    }
}

fn main() -> Outcome<()> {
    let words: Vec<_> = env::args().skip(1).collect();
    let (file, words) = words.split_first().ok_or("give a kernel's file and its arguments")?;
    let (device, module) = (Device::open("cpu")?, Module::parse(file, &fs::read_to_string(file)?)?);
    let mut options = Options::default();
    options.cache = false;
    let kernel = Kernel::new(&device, &module, module.kernels().next().ok_or("the file has no kernel")?, &options)?;
    let parameters = kernel.signature().parameters.iter().zip(words);
    let inputs =
        parameters.map(|(parameter, text)| Input::read(&device, parameter, text)).collect::<Outcome<Vec<_>>>()?;
    let arguments: Vec<_> = inputs.iter().map(Input::argument).collect();

    kernel.launch(&arguments)?;
    for input in &inputs {
        if let Input::Array { array, path, .. } = input {
            fs::write(format!("{path}.after"), array.to_bytes()?)?;
        }
    }
    println!("{}", kernel.stages().elapsed.as_secs_f64());

    for line in io::stdin().lines() {
        for input in &inputs {
            if let Input::Array { array, bytes, .. } = input {
                array.copy_from_bytes(bytes)?;
            }
        }
        let (end, mut fastest) = (Instant::now() + Duration::try_from_secs_f64(line?.parse()?)?, Duration::MAX);
        loop {
            let start = Instant::now();
            kernel.launch(&arguments)?;
            fastest = fastest.min(start.elapsed());
            if start > end {
                break;
            }
        }
        println!("{}", fastest.as_secs_f64());
    }
    Ok(())
}
