//! A device that interprets thread IR, under the real launcher. It executes what the passes make for any GPU, also for
//! those that the emulator lacks, and with no LLVM between.

#![allow(unsafe_code, reason = "a driver has unsafe methods, but these only index vectors")]

use std::sync::{Arc, Mutex};

use wavefit::{Constant, DeviceError, DeviceInfo, Executed, Module, Options, Target};
use wavefit_compiler::{Program, Thread};
use wavefit_ir::interpret::{Argument, Grid, Interpreter, View};
use wavefit_ir::plan::Variant;
use wavefit_runtime::driver::{Dispatch, Driver, LoadedFunction, LoadedModule};
use wavefit_runtime::{Array, Code, Entry, Launched, Launcher, Session, Stream};

use crate::{Buffer, KERNEL, Launch};

/// An address is a buffer's number above this many bits of offset. The first has nothing, as an empty array's is zero.
const OFFSET_BITS: u32 = 40;
/// Few, so that blocks that loop do so.
const RESIDENT_BLOCKS: u64 = 3;

struct Machine {
    info: DeviceInfo,
    wave_size: u32,
    step_limit: u64,
    buffers: Mutex<Vec<Vec<u8>>>,
    /// An entry point's symbol is its place here.
    threads: Mutex<Vec<Thread>>,
}

#[derive(Clone)]
struct Device(Arc<Machine>);

struct Function(Device, Thread);

/// The buffer and the offset of an address.
fn locate(address: u64) -> (usize, usize) {
    ((address >> OFFSET_BITS) as usize, (address & ((1 << OFFSET_BITS) - 1)) as usize)
}

impl Driver for Device {
    fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    fn allocate(&self, bytes: u64) -> Result<u64, DeviceError> {
        let mut buffers = self.0.buffers.lock().unwrap();
        buffers.push(vec![0xcd; bytes as usize]);
        Ok((buffers.len() as u64 - 1) << OFFSET_BITS)
    }

    unsafe fn free(&self, _: u64) -> Result<(), DeviceError> {
        Ok(())
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        let (buffer, offset) = locate(address);
        self.0.buffers.lock().unwrap()[buffer][offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        let (buffer, offset) = locate(address);
        bytes.copy_from_slice(&self.0.buffers.lock().unwrap()[buffer][offset..][..bytes.len()]);
        Ok(())
    }

    fn load(&self, _: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        Ok(Arc::new(self.clone()))
    }

    fn synchronize(&self) -> Result<(), DeviceError> {
        Ok(())
    }
}

impl LoadedModule for Device {
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        let thread = self.0.threads.lock().unwrap()[symbol.parse::<usize>().unwrap()].clone();
        Ok(Box::new(Function(Device::clone(&self), thread)))
    }
}

impl LoadedFunction for Function {
    fn resident_blocks(&self, _: u32) -> u64 {
        RESIDENT_BLOCKS
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        let Function(Device(machine), Thread { function, arguments, .. }) = self;
        let unpack = |place: usize| {
            let (passed, value, mut bytes) = (arguments[place].passed, function.params[place].value, [0; 8]);
            bytes[..passed.size as usize]
                .copy_from_slice(&dispatch.arguments[passed.offset as usize..][..passed.size as usize]);
            let (bits, element) = (u64::from_le_bytes(bytes), function.ty(value));
            if function.array(value).is_none() {
                return Argument::Scalar(Constant::from_bits(element, bits));
            }
            let (buffer, offset) = locate(bits);
            Argument::Array(View {
                buffer,
                element,
                offset: offset / element.bytes(),
                shape: Vec::new(),
                strides: Vec::new(),
            })
        };
        let (module, unpacked) = (Module::new(), Vec::from_iter((0..arguments.len()).map(unpack)));
        let mut interpreter = Interpreter::new(&module);
        (interpreter.wave_size, interpreter.step_limit) = (machine.wave_size, machine.step_limit);
        let grid = Grid { blocks: dispatch.grid, block: dispatch.block, items: dispatch.items };
        let outcome = interpreter.launch(function, &unpacked, &mut machine.buffers.lock().unwrap(), grid);
        outcome
            .map(|()| None)
            .map_err(|error| DeviceError::BadLaunch { symbol: function.name.clone(), reason: error.to_string() })
    }
}

struct Run<'a> {
    program: &'a Program,
    machine: &'a Machine,
    printed: Vec<String>,
}

impl Session<()> for Run<'_> {
    type Error = wavefit::Error;

    fn code(&mut self, variants: &[(usize, Variant)]) -> wavefit::Result<Code<()>> {
        let (mut threads, mut entries) = (self.machine.threads.lock().unwrap(), Vec::new());
        for thread in self.program.specialise(variants, |_, _| {})? {
            let arguments = thread.arguments.iter().map(|argument| argument.passed).collect();
            entries.push(Entry { symbol: threads.len().to_string(), arguments, tag: () });
            threads.push(thread);
        }
        Ok(Code { image: Arc::new([]), entries })
    }

    fn launched(&mut self, _: Launched<'_, ()>) {}

    fn printed(&mut self, lines: &[String], _: u64) {
        self.printed.extend_from_slice(lines);
    }
}

/// The results, the buffers and the printed lines of a launch.
pub fn interpret_threads(
    module: &Module,
    launch: &Launch,
    (target, wave_size): (Target, u32),
    options: &Options,
    step_limit: u64,
) -> wavefit::Result<(Vec<Constant>, Vec<Buffer>, Vec<String>)> {
    let mut info = DeviceInfo::new("threads".into(), "the interpreter".into(), target, u64::MAX, true);
    info.short_blocks = target.amd().is_some();
    let machine =
        Arc::new(Machine { info, wave_size, step_limit, buffers: vec![Vec::new()].into(), threads: Mutex::default() });
    let driver: Arc<dyn Driver> = Arc::new(Device(Arc::clone(&machine)));

    let mut memory = Vec::new();
    for Buffer { ty, bytes } in &launch.buffers {
        memory.push(Array::allocate(&driver, *ty, &[bytes.len() / ty.bytes()])?);
        memory[memory.len() - 1].write_bytes(bytes)?;
    }
    let view = |argument: &Argument| match argument {
        Argument::Scalar(_) => Ok(None),
        Argument::Array(view) => memory[view.buffer].view(view.offset as isize, &view.shape, &view.strides).map(Some),
    };
    let views = launch.arguments.iter().map(view).collect::<Result<Vec<_>, _>>()?;
    let arguments = launch.arguments.iter().zip(&views).filter_map(|(argument, view)| match argument {
        Argument::Scalar(value) => Some(wavefit_runtime::Argument::Scalar(*value)),
        Argument::Array(_) => view.as_ref().map(wavefit_runtime::Argument::Array),
    });

    let program = Program::new(module, KERNEL, target, options)?;
    let (mut launcher, mut run) =
        (Launcher::new(&driver, program.plan())?, Run { program: &program, machine: &machine, printed: Vec::new() });
    launcher.set_print_bytes(1 << 20);
    let results = launcher.run(program.plan(), &Vec::from_iter(arguments), &Stream::default_of(&driver), &mut run)?;
    let download = |array: &Array| Ok(Buffer { ty: array.ty(), bytes: array.read_bytes()? });
    Ok((results, memory.iter().map(download).collect::<wavefit::Result<_>>()?, run.printed))
}
