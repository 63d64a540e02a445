//! Reads the entry points of code that the emulator cannot run, so that its launches can at least be checked.

use std::collections::HashMap;

use crate::launch::{Limits, Passing};
use crate::status::{Result, Status};

pub(crate) type Signatures = HashMap<String, Limits>;

/// Each `.entry name(.param .u64 a, ...)`. The error's reason is the log of the driver's compiler.
pub(crate) fn of_ptx(text: &str) -> Result<Signatures> {
    let entry = |text: &str| {
        let (name, rest) = text.split_once('(')?;
        let bits = |parameter: &str| parameter.split_whitespace().nth(1)?.get(2..)?.parse::<usize>().ok();
        let parameters = rest.split_once(')')?.0.split(',').filter(|parameter| !parameter.trim().is_empty());
        let sizes = parameters.map(|parameter| Some(bits(parameter)? / 8)).collect::<Option<Vec<_>>>()?;
        Some((name.trim().to_owned(), Limits::of_foreign(&sizes, Passing::Cuda)))
    };
    let entries: Option<Signatures> = text.split(".entry ").skip(1).map(entry).collect();
    entries
        .filter(|_| text.contains(".target sm_"))
        .ok_or_else(|| Status::InvalidPtx.because("line 1; fatal: parsing error"))
}

pub(crate) fn of_spirv(module: &[u8]) -> Result<Signatures> {
    const ENTRY_POINT: u32 = 15;
    const TYPE_INT: u32 = 21;
    const TYPE_FLOAT: u32 = 22;
    const TYPE_POINTER: u32 = 32;
    const FUNCTION: u32 = 54;
    const FUNCTION_PARAMETER: u32 = 55;

    let words = Vec::from_iter(module.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    let (mut names, mut type_bytes, mut functions) = (HashMap::new(), HashMap::new(), Vec::<(u32, Vec<usize>)>::new());
    let mut rest = words.get(5..).unwrap_or_default();
    while let Some(&first) = rest.first() {
        let instruction = rest.split_off(..(first as usize >> 16).max(1));
        let instruction = instruction.ok_or_else(|| Status::InvalidImage.because("the SPIR-V is cut short"))?;
        match (first & 0xffff, &instruction[1..]) {
            (ENTRY_POINT, &[_, function, ref name @ ..]) => {
                let name = name.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
                names.insert(function, String::from_iter(name.map(char::from)));
            }
            (TYPE_INT | TYPE_FLOAT, &[ty, bits, ..]) => drop(type_bytes.insert(ty, bits as usize / 8)),
            (TYPE_POINTER, &[ty, ..]) => drop(type_bytes.insert(ty, 8)),
            (FUNCTION, &[_, function, ..]) => functions.push((function, Vec::new())),
            (FUNCTION_PARAMETER, &[ty, ..]) => {
                functions.last_mut().into_iter().for_each(|(_, sizes)| sizes.push(*type_bytes.get(&ty).unwrap_or(&1)));
            }
            _ => {}
        }
    }
    let kernels = functions.iter().filter_map(|(function, sizes)| Some((names.remove(function)?, sizes)));
    Ok(kernels.map(|(name, sizes)| (name, Limits::of_foreign(sizes, Passing::Separately))).collect())
}
