//! Checks that an image is of its target's kind, and has the entry points that the plan names.

use wavefit_amdgpu::{CodeObject, spirv_entry_points};
use wavefit_targets::{Kind, Target};

use super::{Checked, require};
use crate::KernelCode;

pub(super) fn check(code: &KernelCode, target: Target) -> Checked {
    let mut variants = (0..code.entries.len()).flat_map(|task| code.variants(task));
    let symbols: Vec<&str> = match target.kind() {
        Kind::Amd(amd) => {
            let object = CodeObject::parse(&code.image).map_err(|error| error.to_string())?;
            require!(object.target == amd, "its code object is for {}", object.target);
            return variants.try_for_each(|(variant, entry)| {
                let symbol = entry.symbol.escape_debug();
                let kernel = object.kernel(&entry.symbol).ok_or_else(|| format!("its image has no `{symbol}`"))?;
                let explicit = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
                let planned = entry.arguments.iter().map(|argument| (argument.offset, argument.size));
                require!(explicit.map(|own| (own.offset, own.size)).eq(planned), "`{symbol}` takes other arguments");
                require!(variant.threads() <= kernel.max_block_threads, "`{symbol}` is for smaller blocks");
                Ok(())
            });
        }
        Kind::Spirv => spirv_entry_points(&code.image).ok_or("its image is no SPIR-V module")?,
        Kind::Nvidia(_) => {
            let text = str::from_utf8(&code.image).ok().filter(|text| text.contains(".target") && !text.contains('\0'));
            let entries = text.ok_or("its image is not PTX")?.split(".entry ").skip(1);
            entries.filter_map(|rest| rest.split(|next: char| next == '(' || next.is_whitespace()).next()).collect()
        }
        Kind::Cpu => return Err("no bundle holds code for a CPU".into()),
    };
    match variants.find(|(_, entry)| !symbols.contains(&entry.symbol.as_str())) {
        Some((_, entry)) => Err(format!("its image has no `{}`", entry.symbol.escape_debug())),
        None => Ok(()),
    }
}
