//! Removes jumps, so that every region runs to its end and can be walked backwards.
//!
//! ```text
//! for i in 0..n {                        for i in 0..n {
//!     if a { break; }                        var exit = 0;
//!     rest                                   if a { exit = 1; }
//! }                                          if exit == 0 { rest }
//!                                            if exit != 0 { break; }
//!                                        }
//! ```
//!
//! The only jump left is such a test at the end of a loop's body, which [`Trip`] finds. All that flows through terminators
//! is put in variables on the way, and the builder's pass makes values of those again.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Array, Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{ErrorKind, Result, Scalar, limits, ssa, sweep};

use crate::analysis::repeats;
use crate::transform::Cursor;

/// The parts of a serial loop, once jumps are removed.
pub struct Trip<'f> {
    /// The index of a `for`, with its start and its end.
    pub range: Option<[ValueId; 3]>,
    /// The carried values.
    pub params: &'f [ValueId],
    /// What they start as.
    pub firsts: &'f [ValueId],
    /// What they become.
    pub nexts: &'f [ValueId],
    /// The body, without its test and its terminator.
    pub insts: &'f [InstId],
    /// The condition under which it is left, and the results that it then has.
    pub exit: Option<(ValueId, &'f [ValueId])>,
}

impl<'f> Trip<'f> {
    pub fn of(function: &'f Function, inst: InstId, body: RegionId) -> Trip<'f> {
        let (operands, region) = (function.operands(inst), &function.regions[body]);
        let is_counted = function.kind(inst) == InstKind::For(body);
        let (&end, insts) = region.insts.split_last().expect("a region has a terminator");
        let exit = insts.last().and_then(|&test| {
            let InstKind::If(then, _) = function.kind(test) else { return None };
            let &jump = function.regions[then].insts.last()?;
            (function.kind(jump) == InstKind::Break(body))
                .then(|| (function.operands(test)[0], function.operands(jump)))
        });
        Trip {
            range: is_counted.then(|| [region.params[0], operands[0], operands[1]]),
            params: &region.params[usize::from(is_counted)..],
            firsts: &operands[2 * usize::from(is_counted)..],
            nexts: function.operands(end),
            insts: &insts[..insts.len() - usize::from(exit.is_some())],
            exit,
        }
    }
}

pub fn remove_jumps(kernel: &mut Function) -> Result<()> {
    let is_single = |&value: &ValueId| kernel.space(value) == Some(Space::Private) && kernel.dims(value).is_empty();
    let single_elements: HashSet<_> = kernel.values().map(|(value, _)| value).filter(is_single).collect();
    let (body, at) = (kernel.body, kernel.location.clone());
    let insts = std::mem::take(&mut kernel.regions[body].insts);
    let results = Values::from_iter(kernel.results.clone().into_iter().map(|ty| kernel.new_value(ty)));

    let cursor = &mut Cursor { function: kernel, region: body, at };
    let mut remover = Remover { exit: new_exit(cursor), jumps: HashMap::new(), depth: 0 };
    let cells = remover.receive(cursor, InstKind::Return, &results, &[]);
    remover.insts(cursor, &insts, Some(InstKind::Return), &[])?;
    read(cursor, &cells, &results);
    cursor.push(InstKind::Return, &results, &[]);
    ssa::promote_variables(kernel, &single_elements);
    sweep::drop_dead_code(kernel);
    Ok(())
}

struct Remover {
    /// The variable with the number of the jump that is under way, or zero.
    exit: ValueId,
    /// Each jump's number, and the variables that take its operands.
    jumps: HashMap<InstKind, (u32, Values)>,
    depth: usize,
}

/// The jumps that may be under way.
type Pending = Vec<InstKind>;

fn variable(cursor: &mut Cursor<'_>, initial: ValueId) -> ValueId {
    let cell = cursor.function.new_array(Array::new("variable", cursor.ty(initial), &[], Space::Private));
    cursor.push(InstKind::Local, &[], &[cell]);
    cursor.effect(Op::Store, &[cell, initial]);
    cell
}

fn new_exit(cursor: &mut Cursor<'_>) -> ValueId {
    let none = cursor.number(Scalar::U32, 0);
    variable(cursor, none)
}

/// Variables for values. Those past the end of `initial` start as zero.
fn variables(cursor: &mut Cursor<'_>, values: &[ValueId], initial: &[ValueId]) -> Values {
    let declare = |(place, &value): (usize, &ValueId)| {
        let initial = initial.get(place).copied().unwrap_or_else(|| cursor.function.zero(cursor.ty(value)));
        variable(cursor, initial)
    };
    values.iter().enumerate().map(declare).collect()
}

/// Defines values as what variables hold.
fn read(cursor: &mut Cursor<'_>, cells: &[ValueId], values: &[ValueId]) {
    cells.iter().zip(values).for_each(|(&cell, &value)| cursor.push(InstKind::Op(Op::Load), &[cell], &[value]));
}

fn write(cursor: &mut Cursor<'_>, cells: &[ValueId], values: &[ValueId]) {
    cells.iter().zip(values).for_each(|(&cell, &value)| cursor.effect(Op::Store, &[cell, value]));
}

impl Remover {
    fn receive(&mut self, cursor: &mut Cursor<'_>, jump: InstKind, values: &[ValueId], initial: &[ValueId]) -> Values {
        let cells = variables(cursor, values, initial);
        self.number(jump, cells.clone());
        cells
    }

    fn number(&mut self, jump: InstKind, cells: Values) {
        let number = self.jumps.len() as u32 + 1;
        self.jumps.insert(jump, (number, cells));
    }

    fn set_exit(&self, cursor: &mut Cursor<'_>, number: u32) {
        let number = cursor.number(Scalar::U32, number);
        cursor.effect(Op::Store, &[self.exit, number]);
    }

    /// Moves instructions to the cursor, without their terminator. `natural` is the jump that does what reaching their end
    /// does, and `yielded` are the variables of a `Yield`.
    fn insts(
        &mut self,
        cursor: &mut Cursor<'_>,
        insts: &[InstId],
        natural: Option<InstKind>,
        yielded: &[ValueId],
    ) -> Result<Pending> {
        self.depth += 1;
        if self.depth > limits::NESTING {
            let what = "the nesting of a derivative, in which each early exit counts as a level,";
            return Err(ErrorKind::limit(what, limits::NESTING).at(cursor.at.as_ref()));
        }
        let mut pending = Pending::new();
        for (place, &inst) in insts.iter().enumerate() {
            cursor.at = cursor.function.location(inst).cloned();
            pending = self.inst(cursor, inst, natural, yielded)?;
            let rest = &insts[place + 1..];
            if pending.is_empty() || rest.is_empty() {
                continue;
            }
            let exit = cursor.op(Op::Load, &[self.exit]);
            let goes_on = cursor.eq(exit, 0);
            let mut later = Ok(Pending::new());
            cursor.when(goes_on, |arm| later = self.insts(arm, rest, natural, yielded));
            pending.extend(later?);
            break;
        }
        self.depth -= 1;
        Ok(pending)
    }

    fn inst(
        &mut self,
        cursor: &mut Cursor<'_>,
        inst: InstId,
        natural: Option<InstKind>,
        yielded: &[ValueId],
    ) -> Result<Pending> {
        let function = &*cursor.function;
        let (kind, [operands, results]) =
            (function.kind(inst), [function.operands(inst), function.results(inst)].map(Values::from));
        let mut pending = Pending::new();
        match kind {
            InstKind::Yield => write(cursor, yielded, &operands),
            InstKind::Unreachable => {}
            InstKind::Break(_) | InstKind::Continue(_) | InstKind::Return => {
                let (number, cells) = &self.jumps[&kind];
                write(cursor, cells, &operands);
                if natural != Some(kind) {
                    self.set_exit(cursor, *number);
                    pending.push(kind);
                }
            }
            InstKind::If(then, otherwise) => {
                let cells = variables(cursor, &results, &[]);
                for arm in [then, otherwise] {
                    let (inside, insts) = &mut enter(cursor, arm);
                    pending.extend(self.insts(inside, insts, None, &cells)?);
                    inside.push(InstKind::Yield, &[], &[]);
                }
                cursor.push(kind, &operands, &[]);
                read(cursor, &cells, &results);
            }
            InstKind::Parallel(body) => {
                let (inside, insts) = &mut enter(cursor, body);
                let outer = std::mem::replace(&mut self.exit, new_exit(inside));
                self.number(InstKind::Continue(body), Values::new());
                self.insts(inside, insts, Some(InstKind::Continue(body)), &[])?;
                inside.push(InstKind::Continue(body), &[], &[]);
                self.exit = outer;
                cursor.push(kind, &operands, &[]);
            }
            InstKind::For(body) | InstKind::Loop(body) => {
                return self.serial_loop(cursor, kind, body, &operands, &results);
            }
            _ => cursor.function.regions[cursor.region].insts.push(inst),
        }
        Ok(pending)
    }

    fn serial_loop(
        &mut self,
        cursor: &mut Cursor<'_>,
        kind: InstKind,
        body: RegionId,
        operands: &[ValueId],
        results: &[ValueId],
    ) -> Result<Pending> {
        let (leave, next) = (InstKind::Break(body), InstKind::Continue(body));
        let indices = usize::from(kind == InstKind::For(body));
        let (bounds, firsts) = operands.split_at(2 * indices);
        let params = Values::from_iter(cursor.function.regions[body].params.drain(indices..));
        let carried = self.receive(cursor, next, &params, firsts);
        let cells = if indices == 1 { carried.clone() } else { variables(cursor, results, &[]) };
        self.number(leave, cells.clone());

        let mut pending = if indices == 0 && !repeats(cursor.function, body) {
            let insts = std::mem::take(&mut cursor.function.regions[body].insts);
            read(cursor, &carried, &params);
            self.insts(cursor, &insts, Some(leave), &[])?
        } else {
            let (inside, insts) = &mut enter(cursor, body);
            self.set_exit(inside, 0);
            read(inside, &carried, &params);
            let pending = self.insts(inside, &insts[..], Some(next), &[])?;
            if indices == 0 || pending.iter().any(|&jump| jump != next) {
                let exit = inside.op(Op::Load, &[self.exit]);
                let [has_jumped, is_other] = [0, self.jumps[&next].0].map(|number| inside.ne(exit, number));
                let leaves = if pending.contains(&next) { inside.and(has_jumped, is_other) } else { has_jumped };
                inside.leave_if(leaves, leave, &[]);
            }
            inside.push(next, &[], &[]);
            cursor.push(kind, bounds, &[]);
            pending
        };
        pending.retain(|&jump| jump != leave && jump != next);
        if pending.is_empty() {
            self.set_exit(cursor, 0);
        } else {
            let exit = cursor.op(Op::Load, &[self.exit]);
            let [is_not_break, is_not_next] = [leave, next].map(|jump| cursor.ne(exit, self.jumps[&jump].0));
            let goes_further = cursor.and(is_not_break, is_not_next);
            let exit = cursor.select(goes_further, exit, 0);
            cursor.effect(Op::Store, &[self.exit, exit]);
        }
        read(cursor, &cells, results);
        Ok(pending)
    }
}

/// Empties a region, and gives a cursor in it with what it had.
fn enter<'c>(cursor: &'c mut Cursor<'_>, region: RegionId) -> (Cursor<'c>, Vec<InstId>) {
    let insts = std::mem::take(&mut cursor.function.regions[region].insts);
    (Cursor { function: cursor.function, region, at: cursor.at.clone() }, insts)
}
