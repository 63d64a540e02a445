//! Forward mode: each active value gets a tangent beside it, and each active array an array of tangents.
//!
//! ```text
//! y[i] = a * x[i];        becomes        y[i] = a * x[i]; y_tangent[i] = a_tangent * x[i] + x_tangent[i] * a;
//! ```

use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::Op;

use super::activity::Activity;
use super::rules::{Applied, chain};
use super::tree::Tree;
use super::{Mode, add_parameter, arrays, parameter_name};
use crate::transform::Cursor;

pub fn forward(source: &Function, tree: &Tree, activity: &Activity, inputs: &[ValueId]) -> Function {
    let (mut derived, mut tangents) = (source.clone(), HashMap::new());
    derived.name += "_forward";
    for &input in inputs {
        let tangent = match source.array(input) {
            Some(array) => derived.new_array(array.clone()),
            None => derived.new_scalar(source.ty(input)),
        };
        add_parameter(&mut derived, format!("{}_tangent", parameter_name(source, input)), tangent);
        tangents.insert(input, tangent);
    }
    derived.results.extend(source.results.iter().filter(|ty| ty.element().is_float()));
    Forward { source, tree, activity, tangents }.region(&mut derived, source.body);
    derived
}

struct Forward<'a> {
    source: &'a Function,
    tree: &'a Tree,
    activity: &'a Activity,
    tangents: HashMap<ValueId, ValueId>,
}

impl Forward<'_> {
    fn tangent(&self, cursor: &mut Cursor<'_>, value: ValueId) -> ValueId {
        self.tangents.get(&value).copied().unwrap_or_else(|| cursor.function.zero(cursor.ty(value)))
    }

    /// New tangents for those values that are active by `like`.
    fn define(&mut self, function: &mut Function, values: &[ValueId], like: &[ValueId]) -> Values {
        let active = values.iter().zip(like).filter(|&(_, &own)| self.activity.is_active(own));
        let new = Vec::from_iter(active.map(|(&value, _)| (value, function.new_scalar(function.ty(value)))));
        self.tangents.extend(new.iter().copied());
        new.into_iter().map(|(_, tangent)| tangent).collect()
    }

    fn region(&mut self, function: &mut Function, region: RegionId) {
        for inst in std::mem::take(&mut function.regions[region].insts) {
            function.regions[region].insts.push(inst);
            let cursor = &mut Cursor { function, region, at: self.source.location(inst).cloned() };
            match self.source.kind(inst) {
                InstKind::Op(op) if self.activity.concerns(self.source, inst) => self.operation(cursor, inst, op),
                InstKind::Op(_) | InstKind::Print(_) | InstKind::Assert(_) => {}
                InstKind::Local => {
                    let array = self.source.results(inst)[0];
                    if self.activity.is_active(array) {
                        let base = self.tangents.get(&self.tree.base(array)).copied();
                        self.tangents.insert(array, arrays::declare_beside(cursor, array, "tangent", base));
                    }
                }
                kind => self.control(cursor, inst, kind),
            }
        }
    }

    /// Hands tangents on beside their values.
    fn control(&mut self, cursor: &mut Cursor<'_>, inst: InstId, kind: InstKind) {
        let (operands, results) = (self.source.operands(inst), self.source.results(inst));
        let receivers = self.tree.receivers(self.source, inst);
        let mut handed = Values::from(operands);
        if kind == InstKind::Return {
            let floats = operands.iter().filter(|&&value| self.source.ty(value).is_float());
            handed.extend(floats.map(|&value| self.tangent(cursor, value)));
        }
        let flows = operands[operands.len() - receivers.len()..].iter().zip(receivers);
        let is_active = |value| self.activity.is_active(value);
        handed.extend(flows.filter(|&(_, &to)| is_active(to)).map(|(&from, _)| self.tangent(cursor, from)));
        cursor.function.rewrite(inst, kind, &handed);

        if let InstKind::For(body) | InstKind::Loop(body) = kind {
            let params = self.define(cursor.function, receivers, receivers);
            cursor.function.regions[body].params.extend(params);
        }
        kind.regions().for_each(|region| self.region(cursor.function, region));
        let tangents =
            self.define(cursor.function, results, if let InstKind::For(_) = kind { receivers } else { results });
        cursor.function.set_results(inst, &[results, &tangents].concat());
    }

    fn operation(&mut self, cursor: &mut Cursor<'_>, inst: InstId, op: Op) {
        let (operands, result) = (self.source.operands(inst), self.source.results(inst).first().copied());
        let tangent = if op.effect().has_place() {
            let (array, indices, written) = self.source.place(inst);
            let mut operands = Values::from_iter([self.tangents[&array]].into_iter().chain(indices.iter().copied()));
            if op.effect().is_atomic() && !self.tangents.contains_key(&written[0]) {
                return;
            }
            operands.extend(written.iter().map(|&value| self.tangent(cursor, value)));
            if op == Op::Store {
                return cursor.effect(op, &operands);
            }
            Some(cursor.op(op, &operands)).filter(|_| op == Op::Load)
        } else {
            let Some(result) = result else { return };
            let may_meet_pole = self.activity.may_meet_pole(result);
            let applied = Applied { op, operands: operands.into(), result, may_be_discarded: false, may_meet_pole };
            let mut sum = None;
            for (place, operand) in operands.iter().enumerate() {
                let part =
                    self.tangents.get(operand).and_then(|&seed| chain(cursor, Mode::Forward, &applied, place, seed));
                sum = sum.zip(part).map(|(sum, part)| cursor.add(sum, part)).or(sum).or(part);
            }
            sum
        };
        self.tangents.extend(result.zip(tangent));
    }
}
