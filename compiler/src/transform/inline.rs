//! Copies code from one function to another. On the way, calls are inlined, constants folded, and a branch on a
//! constant is replaced by the side that is taken.
//!
//! A callee that returns early becomes a loop that runs once, and each `return` a `break` from it.

use hashbrown::HashMap;
use wavefit_ir::function::{Array, Function, Input, InstId, InstKind, RegionId, Space, ValueData, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{Constant, Location, Message, Module, Result, Scalar, Signature};

/// The kernel with every call replaced by its callee's body, and each pinned input by its value, as is the size of a
/// wave if that is given. A pinned size is one no more: the dimensions that had it are constants.
pub fn inline_calls(
    module: &Module,
    kernel: &Function,
    pinned: &[(String, Constant)],
    wave_size: Option<u32>,
) -> Result<Function> {
    for (name, value) in pinned {
        Signature::of(kernel).place_of(name, *value)?;
    }
    let mut flat = Function::new(kernel.name.clone(), true);
    (flat.location, flat.results) = (kernel.location.clone(), kernel.results.clone());
    let mut copier = Copier { wave_size, ..Copier::new(module, kernel) };
    for (input, is_size) in
        kernel.sizes.iter().map(|size| (size, true)).chain(kernel.params.iter().map(|param| (param, false)))
    {
        let copy = Input { name: input.name.clone(), value: copier.define(&mut flat, input.value) };
        let pin = pinned.iter().rfind(|(name, _)| *name == input.name);
        pin.inspect(|(_, value)| copier.bind(input.value, flat.intern(*value)));
        if is_size { flat.sizes.extend(pin.is_none().then_some(copy)) } else { flat.params.push(copy) }
    }
    let body = flat.body;
    copier.insts(&mut flat, body, &kernel.regions[kernel.body].insts);
    Ok(flat)
}

pub struct Copier<'a> {
    module: &'a Module,
    from: &'a Function,
    values: HashMap<ValueId, ValueId>,
    loops: HashMap<RegionId, RegionId>,
    /// The loop that a `return` leaves, when a callee is being copied.
    returns_by: Option<RegionId>,
    wave_size: Option<u32>,
}

impl<'a> Copier<'a> {
    pub fn new(module: &'a Module, from: &'a Function) -> Self {
        Copier { module, from, values: HashMap::new(), loops: HashMap::new(), returns_by: None, wave_size: None }
    }

    /// Says what stands for a value that the copied code uses and does not define.
    pub fn bind(&mut self, old: ValueId, new: ValueId) {
        self.values.insert(old, new);
    }

    /// What stands for a value.
    pub fn value(&self, to: &mut Function, old: ValueId) -> ValueId {
        self.from.constant(old).map_or_else(|| self.values[&old], |constant| to.intern(constant))
    }

    /// A new value of the same type, which stands for `old` from now on.
    pub fn define(&mut self, to: &mut Function, old: ValueId) -> ValueId {
        let new = match self.from.value(old) {
            ValueData::Array(array) => {
                let array = &self.from.arrays[array];
                let dims = self.all(to, &array.dims);
                to.new_array(Array { dims, ..array.clone() })
            }
            _ => to.new_value(self.from.whole_type(old)),
        };
        self.bind(old, new);
        new
    }

    /// Copies instructions to the end of a region, and says whether that is still without a terminator.
    pub fn insts(&mut self, to: &mut Function, region: RegionId, insts: &[InstId]) -> bool {
        insts.iter().all(|&inst| self.inst(to, region, inst))
    }

    fn all(&self, to: &mut Function, values: &[ValueId]) -> Values {
        values.iter().map(|&value| self.value(to, value)).collect()
    }

    fn define_all(&mut self, to: &mut Function, values: &[ValueId]) -> Values {
        values.iter().map(|&value| self.define(to, value)).collect()
    }

    fn inst(&mut self, to: &mut Function, region: RegionId, inst: InstId) -> bool {
        let from = self.from;
        let (mut operands, results) = (self.all(to, from.operands(inst)), from.results(inst));
        let kind = match from.kind(inst) {
            InstKind::Op(Op::WaveSize) if let Some(lanes) = self.wave_size => {
                return self.bind_results(inst, Some([to.intern(i64::from(lanes))].into_iter().collect()));
            }
            // Such as two lengths that a call needs to agree.
            InstKind::Op(Op::Eq) if operands[0] == operands[1] && to.ty(operands[0]) == Scalar::I64 => {
                return self.bind_results(inst, Some([to.intern(true)].into_iter().collect()));
            }
            InstKind::Op(op) => match results.first().and_then(|&result| to.fold(op, &operands, from.ty(result))) {
                Some(folded) => return self.bind_results(inst, Some([folded].into_iter().collect())),
                None => InstKind::Op(op),
            },
            InstKind::Call(callee) => {
                let callee =
                    Copier { wave_size: self.wave_size, ..Copier::new(self.module, self.module.function(callee)) };
                return self.bind_results(inst, callee.inline(to, region, &operands, from.location(inst)));
            }
            InstKind::If(then, otherwise) => match to.constant(operands[0]) {
                Some(condition) => {
                    let yielded = self.splice(
                        to,
                        region,
                        if condition == true.into() { then } else { otherwise },
                        InstKind::Yield,
                    );
                    return self.bind_results(inst, yielded);
                }
                None => InstKind::If(self.region(to, then), self.region(to, otherwise)),
            },
            InstKind::For(body) => InstKind::For(self.region(to, body)),
            InstKind::Loop(body) => InstKind::Loop(self.region(to, body)),
            InstKind::Parallel(body) => InstKind::Parallel(self.region(to, body)),
            InstKind::Map(body) => InstKind::Map(self.region(to, body)),
            InstKind::Print(message) => InstKind::Print(to.messages.push(from.messages[message].clone())),
            InstKind::Assert(_) if to.constant(operands[0]) == Some(true.into()) => return true,
            InstKind::Assert(message) => InstKind::Assert(to.messages.push(from.messages[message].clone())),
            InstKind::Break(body) => InstKind::Break(self.loops[&body]),
            InstKind::Continue(body) => InstKind::Continue(self.loops[&body]),
            InstKind::Return => self.returns_by.map_or(InstKind::Return, InstKind::Break),
            InstKind::Local => {
                operands.retain(|own| to.constant(*own).is_none());
                InstKind::Local
            }
            kind @ (InstKind::Yield | InstKind::Unreachable) => kind,
            kind @ (InstKind::View(_) | InstKind::SelectArray | InstKind::Reinterpret | InstKind::Length(_)) => kind,
        };
        let results = self.define_all(to, results);
        to.append(region, kind, &operands, &results, from.location(inst));
        !kind.is_terminator()
    }

    /// Says whether there are results: there are none where control left by another way.
    fn bind_results(&mut self, inst: InstId, results: Option<Values>) -> bool {
        self.values.extend(self.from.results(inst).iter().copied().zip(results.iter().flatten().copied()));
        results.is_some()
    }

    fn region(&mut self, to: &mut Function, old: RegionId) -> RegionId {
        let params = self.define_all(to, &self.from.regions[old].params);
        let new = to.new_region(&params);
        self.loops.insert(old, new);
        self.insts(to, new, &self.from.regions[old].insts);
        new
    }

    /// Copies a region's instructions in line. If it ends with `end`, that is left out and its operands are given.
    fn splice(&mut self, to: &mut Function, region: RegionId, old: RegionId, end: InstKind) -> Option<Values> {
        let (&last, others) = self.from.regions[old].insts.split_last()?;
        if self.from.kind(last) != end {
            self.insts(to, region, &self.from.regions[old].insts);
            return None;
        }
        self.insts(to, region, others).then(|| self.all(to, self.from.operands(last)))
    }

    fn inline(
        mut self,
        to: &mut Function,
        region: RegionId,
        arguments: &[ValueId],
        at: Option<&Location>,
    ) -> Option<Values> {
        let callee = self.from;
        for (param, &argument) in callee.params.iter().zip(arguments) {
            self.bind(param.value, argument);
            for (axis, &dim) in callee.dims(param.value).iter().enumerate() {
                let mut length = to.dims(argument)[axis];
                if to.space(argument) == Some(Space::View) {
                    length = to.new_scalar(Scalar::I64);
                    to.append(region, InstKind::Length(axis as u32), &[argument], &[length], at);
                }
                self.values.entry(dim).or_insert(length);
                let needed = self.value(to, dim);
                if needed != length {
                    let agree = to.compute(region, Op::Eq, &[length, needed], Scalar::Bool, at);
                    let message = to.messages.push(Message::size_mismatch(&callee.name, &param.name, axis));
                    to.append(region, InstKind::Assert(message), &[agree, length, needed], &[], at);
                }
            }
        }
        let insts = &callee.regions[callee.body].insts;
        let first_return = callee.all_insts().find(|&inst| callee.kind(inst) == InstKind::Return);
        if first_return.is_none() || first_return == insts.last().copied() {
            return self.splice(to, region, callee.body, InstKind::Return);
        }
        let once = to.new_region(&[]);
        self.returns_by = Some(once);
        self.insts(to, once, insts);
        let results: Values = callee.results.iter().map(|&ty| to.new_value(ty)).collect();
        to.append(region, InstKind::Loop(once), &[], &results, at);
        Some(results)
    }
}
