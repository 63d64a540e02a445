//! Launches any code object on the emulator, and prints what it executed as JSON.
//!
//! Standard input describes the job. An argument is a number or a place in `buffers`, whose files hold raw bytes and
//! are overwritten with the results.
//!
//! ```json
//! {"target": "gfx942", "code_object": "saxpy.hsaco", "buffers": ["x.bin", "y.bin"],
//!  "launches": [{"entry": "saxpy", "grid": [4, 1, 1], "block": [256, 1, 1],
//!                "arguments": [{"f32": 2.5}, {"buffer": 0}, {"buffer": 1}, {"i32": 1024}]}]}
//! ```

use std::error::Error;
use std::path::PathBuf;
use std::{fs, io};

use serde::Deserialize;
use serde_json::json;
use wavefit_amdgpu::{CodeObject, Kernel};
use wavefit_emulator::{Emulator, EmulatorOptions};
use wavefit_runtime::driver::{Dispatch, Driver, Executed};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Job {
    target: String,
    code_object: PathBuf,
    buffers: Vec<PathBuf>,
    launches: Vec<Launch>,
}

#[derive(Deserialize)]
struct Launch {
    entry: String,
    grid: [u32; 3],
    block: [u32; 3],
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Argument {
    F32(f32),
    I32(i32),
    Buffer(usize),
}

/// The kernarg segment, laid out as the kernel's metadata says.
fn lay_out(kernel: &Kernel, arguments: &[Argument], addresses: &[u64]) -> Result<Vec<u8>> {
    let slots: Vec<_> = kernel.arguments.iter().filter(|slot| !slot.is_hidden()).collect();
    if slots.len() != arguments.len() {
        return Err(format!("{} takes {} arguments, not {}", kernel.name, slots.len(), arguments.len()).into());
    }
    let mut segment = vec![0; kernel.kernarg_bytes as usize];
    for (place, (slot, argument)) in slots.iter().zip(arguments).enumerate() {
        let bytes = match *argument {
            Argument::F32(value) => value.to_le_bytes().to_vec(),
            Argument::I32(value) => value.to_le_bytes().to_vec(),
            Argument::Buffer(buffer) => addresses.get(buffer).ok_or("no such buffer")?.to_le_bytes().to_vec(),
        };
        if bytes.len() != slot.size as usize {
            return Err(format!("argument {place} of {} has {} bytes", kernel.name, slot.size).into());
        }
        segment[slot.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(segment)
}

fn main() -> Result<()> {
    let job: Job = serde_json::from_reader(io::stdin().lock())?;
    // The peers' code is counted as their compilers made it, hazards and all.
    let mut options = EmulatorOptions::default();
    options.checks_hazards = false;
    let emulator = Emulator::new(job.target.parse()?, options)?;
    let image = fs::read(&job.code_object)?;
    let (object, module) = (CodeObject::parse(&image)?, emulator.load(&image)?);

    let mut buffers = job.buffers.iter().map(fs::read).collect::<io::Result<Vec<_>>>()?;
    let mut addresses = Vec::new();
    for bytes in &buffers {
        let address = emulator.allocate(bytes.len() as u64)?;
        // SAFETY: the emulator checks every address.
        unsafe { emulator.write(address, bytes) }?;
        addresses.push(address);
    }

    let mut executed = Executed::default();
    for Launch { entry, grid, block, arguments } in job.launches {
        let kernel = object.kernel(&entry).ok_or_else(|| format!("the code object has no kernel {entry}"))?;
        let arguments = &lay_out(kernel, &arguments, &addresses)?;
        let function = module.clone().function(&entry)?;
        // SAFETY: the emulator checks every access.
        let counts =
            unsafe { function.launch(&Dispatch { grid, block, items: None, dynamic_lds_bytes: 0, arguments }) }?;
        executed += counts.ok_or("the emulator gave no counts")?;
    }

    for ((path, bytes), address) in job.buffers.iter().zip(&mut buffers).zip(addresses) {
        // SAFETY: the emulator checks every address.
        unsafe { emulator.read(address, bytes) }?;
        fs::write(path, bytes)?;
    }
    let Executed { instructions, scalar, vector, memory, atomics, segments, bank_conflicts, .. } = executed;
    let counts = json!({
        "instructions": instructions, "scalar": scalar, "vector": vector, "memory": memory, "atomics": atomics,
        "segments": segments, "bank_conflicts": bank_conflicts,
    });
    println!("{counts}");
    Ok(())
}
