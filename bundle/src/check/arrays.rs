//! Checks the arrays that a launch provides.

use wavefit_ir::limits;
use wavefit_ir::plan::{Plan, Provider};

use super::{Checked, each, require};

/// What a task may rely on of a parameter or a provided array.
pub(super) struct Known<'a> {
    pub name: &'a str,
    pub rank: usize,
    pub mutable: bool,
}

pub(super) fn check(plan: &Plan) -> Checked {
    each("provided array", (plan.signature.parameters.len()..).zip(&plan.provided), |(place, own)| {
        require!(own.rank <= limits::RANK, "it has too many axes");
        let (Provider::Alias(base) | Provider::Field(base)) = own.provider else { return Ok(()) };
        require!(base < place && at(plan, base)?.rank == own.rank, "it cannot have the bytes of array {base}");
        Ok(())
    })
}

pub(super) fn at(plan: &Plan, place: usize) -> Checked<Known<'_>> {
    let (parameters, missing) = (&plan.signature.parameters, || format!("parameter {place} is no array"));
    match place.checked_sub(parameters.len()) {
        None => {
            let own = Some(&parameters[place]).filter(|own| own.is_array()).ok_or_else(missing)?;
            Ok(Known { name: &own.name, rank: own.dims.len(), mutable: own.mutable })
        }
        Some(number) => {
            let own = plan.provided.get(number).ok_or_else(missing)?;
            let mutable = match own.provider {
                Provider::Pool => true,
                Provider::Table(_) => false,
                Provider::Alias(base) | Provider::Field(base) => {
                    parameters.get(base).map_or_else(|| is_pooled(plan, base), |base| base.mutable)
                }
            };
            Ok(Known { name: &own.name, rank: own.rank, mutable })
        }
    }
}

fn is_pooled(plan: &Plan, place: usize) -> bool {
    plan.provided.get(place - plan.signature.parameters.len()).is_some_and(|own| matches!(own.provider, Provider::Pool))
}
