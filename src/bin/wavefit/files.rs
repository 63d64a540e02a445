//! Reading a kernel's file, and writing results so that nothing is lost.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use wavefit::{Module, Signature};

use crate::cli::{KernelChoice, Libraries};
use crate::failure::{Failure, Outcome};

/// A parsed file, and the kernel of it that was asked for.
pub struct Parsed {
    pub module: Module,
    pub signature: Signature,
    pub time: Duration,
}

pub fn parse(choice: &KernelChoice) -> Outcome<Parsed> {
    let text = read_text(&choice.file).map_err(Failure::file("read", &choice.file))?;
    let (name, start) = (choice.file.display().to_string(), Instant::now());
    let module = link(Module::parse(&name, &text)?, &choice.libraries)?;
    let time = start.elapsed();
    let signature = module.signature(choose(choice, &module.kernels().collect::<Vec<_>>())?)?;
    Ok(Parsed { signature, module, time })
}

pub fn link(mut module: Module, libraries: &Libraries) -> Outcome<Module> {
    for path in &libraries.link {
        module.link(&path.display().to_string(), &fs::read(path).map_err(Failure::file("read", path))?);
    }
    Ok(module)
}

/// The one of a file's kernels that the call asks for.
pub fn choose<'a>(choice: &'a KernelChoice, kernels: &[&'a str]) -> Outcome<&'a str> {
    let name = choice.file.display();
    let listed = kernels.iter().map(|kernel| format!("`{kernel}`")).collect::<Vec<_>>().join(", ");
    Ok(match (choice.kernel.as_deref(), kernels) {
        (_, []) => return Err(Failure::Input(format!("{name} has no kernel"))),
        (None, [only]) => only,
        (None, _) => {
            return Err(Failure::Usage(format!("{name} has several kernels; choose one of {listed} with `--kernel`")));
        }
        (Some(wanted), _) if kernels.contains(&wanted) => wanted,
        (Some(wanted), _) => return Err(Failure::Input(format!("{name} has no kernel `{wanted}`; it has {listed}"))),
    })
}

/// UTF-8, or UTF-16 with its mark. Bytes of another encoding do no harm in comments, and are refused in code.
pub fn read_text(path: &Path) -> io::Result<String> {
    let (mut bytes, limit) = (Vec::new(), wavefit_ir::limits::SOURCE_BYTES);
    if File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!("its size exceeds the limit of {limit} bytes")));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    Ok(match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    })
}

/// Fails if writing `output` would replace one of the files that the call reads.
pub fn refuse_to_replace_input(output: &Path, choice: &KernelChoice) -> Outcome {
    let Ok(real) = output.canonicalize() else { return Ok(()) };
    let mut inputs = choice
        .bindings
        .iter()
        .map(|(_, value)| Path::new(value))
        .chain([choice.file.as_path()])
        .chain(choice.libraries.link.iter().map(|path| path.as_path()));
    if inputs.any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
        return Err(Failure::Input(format!(
            "{} is an input, and would be overwritten; write to another place",
            output.display()
        )));
    }
    Ok(())
}

/// Writes a file whole or not at all.
pub fn write(path: &Path, bytes: &[u8]) -> Outcome {
    let replace = || {
        // A pipe or a device cannot be replaced, and a link should keep pointing at the file.
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return fs::write(path, bytes);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let create = |temporary: &Path| File::create_new(temporary);
        let mut temporary = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create)?;
        temporary.write_all(bytes)?;
        temporary.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(Failure::file("write", path))
}
