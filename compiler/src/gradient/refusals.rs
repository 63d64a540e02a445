//! Finds what has a derivative that neither mode can give.

use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, Provision, Space};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::{Error, ErrorKind, Result};

use super::activity::Activity;
use super::rules::{Rule, rule};
use super::tree::Tree;

pub fn refuse(function: &Function, inst: InstId, reason: &'static str) -> Error {
    let what = match function.kind(inst) {
        InstKind::Op(Op::CallPure) => "this external function".into(),
        InstKind::Op(Op::Load | Op::Store) => "this access".into(),
        InstKind::Op(Op::Cast | Op::FromBits) => "this conversion".into(),
        InstKind::Op(op) => format!("this `{}`", op.spelling()),
        _ => "this statement".into(),
    };
    ErrorKind::not_differentiable(what, reason).at(function.location(inst).or(function.location.as_ref()))
}

pub const DEPENDS_ON_ORDER: &str =
    "the derivative needs what it gives or leaves, which depends on the order of threads";

pub fn check(function: &Function, tree: &Tree, activity: &Activity) -> Result<()> {
    if let Some(inst) = activity.from_bits {
        let reason = "it makes a float of another's bits; pass that one through `stop_gradient`, and see `with_slope`";
        return Err(refuse(function, inst, reason));
    }
    if let Some(inst) = punned_access(function, tree, activity) {
        return Err(refuse(
            function,
            inst,
            "its array's bytes hold floats with derivatives, and have another type too",
        ));
    }
    for &inst in &tree.order {
        let InstKind::Op(op) = function.kind(inst) else { continue };
        let is_active = |values: &[_]| values.iter().any(|&value| activity.is_active(value));
        let reason = match rule(op) {
            _ if !activity.concerns(function, inst) => continue,
            Rule::Refused(reason) => reason,
            _ if op.effect() == Effect::Atomic && is_active(function.results(inst)) => DEPENDS_ON_ORDER,
            _ if function.results(inst).iter().any(|&result| function.ty(result).is_storage_only()) => {
                "an 8-bit float has no arithmetic, and so no derivative"
            }
            _ => continue,
        };
        return Err(refuse(function, inst, reason));
    }
    Ok(())
}

/// An access through an alias to bytes that have derivatives at another type. The fields of a struct share no bytes.
fn punned_access(function: &Function, tree: &Tree, activity: &Activity) -> Option<InstId> {
    let mut types = HashMap::new();
    tree.order.iter().copied().filter(|&inst| function.kind(inst).effect().is_some_and(Effect::has_place)).find(
        |&inst| {
            let array = function.operands(inst)[0];
            let (base, ty) = (tree.base(array), function.ty(array));
            let is_field = function.space(array) == Some(Space::Provided(Provision::Field));
            let differs = match function.ty(base) {
                own if own.is_float() => ty != own,
                _ => !is_field && *types.entry(base).or_insert(ty) != ty,
            };
            differs && activity.is_active(base)
        },
    )
}
