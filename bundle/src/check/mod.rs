//! Checks what was decoded. The launcher trusts a plan as the compiler's, so all that it indexes or divides by is
//! checked here. What the machine code does cannot be.

mod arrays;
mod image;
mod steps;
mod tasks;

use std::collections::HashSet;

use wavefit_ir::plan::{Plan, Register};
use wavefit_ir::{Dim, Parameter, Signature, limits};
use wavefit_targets::Target;

use crate::KernelCode;

/// An error is the problem, in words.
type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($holds:expr, $($problem:tt)*) => {
        if !$holds {
            return Err(format!($($problem)*));
        }
    };
}
use require;

/// Checks each item, and says which one is wrong.
fn each<T>(what: &str, items: impl IntoIterator<Item = T>, mut check: impl FnMut(T) -> Checked) -> Checked {
    let mut items = items.into_iter().enumerate();
    items.try_for_each(|(place, item)| check(item).map_err(|problem| format!("{what} {place}: {problem}")))
}

pub(crate) fn index<'a>(kernels: &[Signature], mut targets: impl ExactSizeIterator<Item = &'a str>) -> Checked {
    require!(!kernels.is_empty() && targets.len() > 0, "it has no kernel, or no target");
    // IDs become file names, and both they and the names go into generated source.
    let mut seen = HashSet::new();
    targets.try_for_each(|id| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-+:".contains(&byte);
        require!(!id.is_empty() && id.bytes().all(is_plain), "`{}` is no target ID", id.escape_debug());
        require!(seen.insert(id), "{id} is there twice");
        Ok(())
    })?;
    names(kernels.iter().map(|signature| &signature.kernel))?;
    each("kernel", kernels, signature)
}

fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> Checked {
    let mut seen = HashSet::new();
    for name in names {
        let is_word = name.chars().all(|character| character.is_alphanumeric() || character == '_');
        let starts_well = name.starts_with(|first: char| first.is_alphabetic() || first == '_');
        require!(is_word && starts_well, "`{}` is no name", name.escape_debug());
        require!(seen.insert(name), "`{name}` is there twice");
    }
    Ok(())
}

fn signature(Signature { parameters, sizes, .. }: &Signature) -> Checked {
    require!(parameters.len() + sizes.len() <= limits::PARAMETERS, "it has too many parameters");
    names(parameters.iter().map(|parameter| &parameter.name).chain(sizes))?;
    let mut is_bound = vec![false; sizes.len()];
    for parameter @ Parameter { name, dims, mutable, has_rank_zero, .. } in parameters {
        require!(!has_rank_zero || dims.is_empty(), "`{name}` has axes, and rank 0");
        require!(dims.len() <= limits::RANK, "`{name}` has too many axes");
        require!(!mutable || parameter.is_array(), "the scalar `{name}` is mutable");
        for &dim in dims {
            if let Dim::Size(size) = dim {
                *is_bound.get_mut(size).ok_or_else(|| format!("`{name}` has a size that is not listed"))? = true;
            }
        }
    }
    require!(!is_bound.contains(&false), "a size belongs to no array");
    Ok(())
}

/// `signature` is the index's, which has been checked.
pub(crate) fn kernel(code: &KernelCode, signature: &Signature, target: Target) -> Checked {
    let plan = &code.plan;
    require!(plan.signature == *signature, "its signature is not the index's");
    require!(plan.registers.len() >= signature.parameters.len() + signature.sizes.len(), "an input has no register");
    for &(place, value) in &plan.pinned {
        let fits = |parameter: &Parameter| !parameter.is_array() && parameter.ty == value.ty();
        require!(signature.parameters.get(place).is_some_and(fits), "no scalar parameter {place} can be {value:?}");
    }
    let are_slots_inside = plan.state_slots <= limits::OPERATIONS && 8 * plan.state_slots as u64 <= plan.state_bytes;
    require!(are_slots_inside, "the state buffer has no room for {} slots", plan.state_slots);
    arrays::check(plan)?;
    steps::check(plan)?;
    require!(code.entries.len() == plan.tasks.len(), "its entry points are for another number of tasks");
    each("task", plan.tasks.iter().zip(&code.entries), |(task, entries)| tasks::check(plan, task, entries))?;
    image::check(code, target)
}

fn readable(plan: &Plan, register: Register) -> Checked {
    require!((register as usize) < plan.registers.len(), "there is no register {register}");
    Ok(())
}
