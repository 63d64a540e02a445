//! Turns each access to a view into one to its array, so that no later pass meets a view.
//!
//! ```text
//! x[i, 2..n][j]          becomes     x[i, 2 + j]
//! select(c, a, b)[j]     becomes     if c { a[j] } else { b[j] }
//! ```
//!
//! A parallel loop is copied for each choice that the host can make before it. Each copy then has plain arrays, with
//! their own facts and mappings.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::views::{Choice, Choices, Part, Piece, Site};
use wavefit_ir::{ErrorKind, Message, Module, Result, Scalar, verify};

use super::aliases::{Aliases, scaled};
use super::bounds::check_indices;
use crate::analysis::{Definitions, Linear, flows, free_values};
use crate::transform::{Cloner, Cursor, inline_calls};

/// The most copies of one parallel loop. Any further choice is made at each access.
const MOST_COPIES: usize = 9;

/// Says whether the kernel had any. Its calls must have been inlined.
pub fn resolve_views(kernel: &mut Function, is_checked: bool) -> Result<bool> {
    if !kernel.all_insts().any(|inst| kernel.kind(inst).is_on_views()) {
        return Ok(false);
    }
    let (definitions, from_memory, body) = (Definitions::of(kernel), follows_from_memory(kernel), kernel.body);
    let (choices, aliases) = Default::default();
    let mut resolver = Resolver { is_checked, definitions, from_memory, choices, aliases };
    resolver.region(kernel, body)?;
    resolver.aliases.settle(kernel)?;
    // Copying folds the branches on constants that are left.
    let module = Module::new();
    *kernel = inline_calls(&module, kernel, &[], None)?;
    // Only now is it known which array each access is to.
    verify::verify(&module, kernel).map(|_| true)
}

/// The values that follow from a load, for which the host would have to wait.
fn follows_from_memory(kernel: &Function) -> HashSet<ValueId> {
    let (flows, mut found, mut known) = (flows(kernel), HashSet::new(), usize::MAX);
    while std::mem::replace(&mut known, found.len()) != found.len() {
        for inst in kernel.all_insts() {
            let (kind, operands) = (kernel.kind(inst), kernel.operands(inst));
            let handed = operands.iter().rev().zip(flows.get(&inst).into_iter().flatten().rev());
            found.extend(Values::from_iter(handed.filter(|(from, _)| found.contains(*from)).map(|(_, &to)| to)));
            if kind.effect().is_some_and(Effect::has_place) || operands.iter().any(|own| found.contains(own)) {
                found.extend(kernel.results(inst));
            }
        }
    }
    found
}

struct Resolver {
    is_checked: bool,
    definitions: Definitions,
    from_memory: HashSet<ValueId>,
    choices: Choices,
    aliases: Aliases,
}

impl Resolver {
    fn region(&mut self, function: &mut Function, region: RegionId) -> Result<()> {
        for inst in std::mem::take(&mut function.regions[region].insts) {
            let at = function.location(inst).cloned();
            self.inst(&mut Site { function, region, at }, inst)?;
        }
        Ok(())
    }

    fn inst(&mut self, site: &mut Site<'_>, inst: InstId) -> Result<()> {
        let [operands, results] = [site.function.operands(inst), site.function.results(inst)].map(Values::from);
        match site.function.kind(inst) {
            InstKind::View(axes) => {
                let parts = axes.parts(site.function.rank(operands[0]), operands[1..].iter().copied());
                let view = self.view(site, operands[0], &parts, self.is_checked && !axes.is_recalled);
                self.choices.0.insert(results[0], view);
            }
            InstKind::SelectArray => self.choices.select(site, inst),
            InstKind::Reinterpret => {
                let view = self.reinterpret(site, operands[0], site.function.ty(results[0]))?;
                self.choices.0.insert(results[0], view);
            }
            InstKind::Length(axis) => {
                let length = self.choices.of(site, operands[0]).lengths(site)[axis as usize];
                cursor(site).push(InstKind::Op(Op::Cast), &[length], &results);
            }
            InstKind::Op(op) if op.effect().has_place() && site.function.space(operands[0]) == Some(Space::View) => {
                self.access(site, inst, op)?
            }
            InstKind::Parallel(_) => {
                let (mut copies, mut arrays) = (1, free_values(site.function, &[inst]));
                arrays.retain(|array| {
                    let pieces = self.choices.0.get(array).map_or(1, |choice| choice.0.len());
                    let is_taken = pieces > 1 && copies * pieces <= MOST_COPIES && !self.from_memory.contains(array);
                    copies *= if is_taken { pieces } else { 1 };
                    is_taken
                });
                match arrays.is_empty() {
                    true => self.keep(site, inst)?,
                    false => self.copy_loop(site, inst, &arrays)?,
                }
            }
            _ => self.keep(site, inst)?,
        }
        Ok(())
    }

    fn keep(&mut self, site: &mut Site<'_>, inst: InstId) -> Result<()> {
        site.function.kind(inst).regions().try_for_each(|nested| self.region(site.function, nested))?;
        site.function.regions[site.region].insts.push(inst);
        Ok(())
    }

    /// Branches on which piece each of these arrays is, and puts a copy of the loop on every path.
    fn copy_loop(&mut self, site: &mut Site<'_>, parallel: InstId, arrays: &[ValueId]) -> Result<()> {
        let Some((&array, others)) = arrays.split_first() else {
            Cloner::default().inst(&mut cursor(site), parallel);
            let copy = site.function.regions[site.region].insts.pop().expect("it has just been added");
            Vec::from_iter(site.function.walk(&[copy]))
                .into_iter()
                .for_each(|own| self.definitions.add(site.function, own));
            return self.keep(site, copy);
        };
        let (choice, yes) = (self.choices.of(site, array), site.function.intern(true));
        for_each_piece(site, &choice.0, &[], &mut |site, piece| {
            self.choices.0.insert(array, Choice(vec![(yes, piece.clone())]));
            self.copy_loop(site, parallel, others).map(|()| Values::new())
        })?;
        self.choices.0.insert(array, choice);
        Ok(())
    }

    fn view(&self, site: &mut Site<'_>, array: ValueId, parts: &[Part<ValueId>], is_checked: bool) -> Choice {
        let whole = self.choices.of(site, array);
        if is_checked {
            for (axis, (&part, dim)) in parts.iter().zip(whole.lengths(site)).enumerate() {
                check_part(&mut cursor(site), (array, axis), part, dim);
            }
        }
        let with_length = |&part: &Part<ValueId>| {
            let Part::Range(start, end) = part else { return part };
            // A constant length needs no test where a function asks for it. That of a constant start folds by itself.
            let difference = Linear::of_sum(site.function, &self.definitions, &[(end, 1), (start, -1)]);
            let is_known = difference.terms.is_empty() && site.function.constant(start).is_none();
            let known = is_known.then(|| site.function.intern(difference.constant.max(0)));
            Part::Range(start, known.unwrap_or_else(|| site.length(start, end)))
        };
        let parts = Vec::from_iter(parts.iter().map(with_length));
        whole.view(site, &parts)
    }

    fn reinterpret(&mut self, site: &mut Site<'_>, array: ValueId, to: Scalar) -> Result<Choice> {
        let (from, name) =
            (site.function.ty(array), site.function.array(array).map(|own| own.name.clone()).unwrap_or_default());
        let mut view = Choice(Vec::new());
        for (holds, Piece { root, mut parts }) in self.choices.of(site, array).0 {
            let (base, cursor) = (self.aliases.base(root), &mut cursor(site));
            match parts.last_mut() {
                None => {}
                Some(Part::All) if base == root => {}
                Some(Part::Index(_)) if from.bytes() == to.bytes() => {}
                Some(Part::Index(_)) => {
                    let why = format!("`{name}` cannot be viewed as `{to}`: its last axis has gaps");
                    return Err(ErrorKind::failed(why).at(cursor.at.as_ref()));
                }
                Some(last) => {
                    // An alias may lack the last bytes of its array's rows.
                    let whole =
                        [cursor.number(Scalar::I64, 0), cursor.function.dims(root)[cursor.function.rank(root) - 1]];
                    let [start, length] = if let Part::Range(start, length) = *last { [start, length] } else { whole };
                    if self.is_checked && from.bytes() < to.bytes() {
                        check_alignment(cursor, &name, (holds, [start, length]), [from, to]);
                    }
                    let [start, length] = [start, length].map(|count| scaled(cursor, count, [from, to]));
                    *last = Part::Range(start, length);
                }
            }
            let root = self.aliases.add(site.function, base, to, site.at.as_ref());
            view.add(site, holds, Piece { root, parts });
        }
        Ok(view)
    }

    fn access(&mut self, site: &mut Site<'_>, inst: InstId, op: Op) -> Result<()> {
        let (array, indices, rest) = site.function.place(inst);
        let [indices, rest, results] = [indices, rest, site.function.results(inst)].map(Values::from);
        let choice = self.choices.of(site, array);
        // A fragment may reach past the ends of the last two axes.
        let bounded = indices.len() - if op.is_on_fragments() { 2 } else { 0 };
        if self.is_checked {
            let lengths = choice.lengths(site);
            check_indices(&mut cursor(site), array, &indices[..bounded], &lengths[..bounded]);
        }
        let wide = indices[..bounded].iter().map(|&index| cursor(site).cast(index, Scalar::I64));
        let parts = Vec::from_iter(wide.chain(indices[bounded..].iter().copied()).map(Part::Index));
        for_each_piece(site, &choice.0, &results, &mut |site, piece| {
            if op.is_on_fragments() && !piece.parts.ends_with(&[Part::All; 2]) {
                let rule = "must lie along the last two axes of its array, whole, so this view cannot have one";
                return Err(ErrorKind::misplaced("a fragment", rule).at(site.at.as_ref()));
            }
            self.aliases.note_access(site.function, piece);
            let element = piece.view(&parts, |start, index| site.op(Op::Add, &[start, index]));
            let place = element.parts.into_iter().flat_map(Part::numbers);
            let (operands, own) =
                (Values::from_iter([piece.root].into_iter().chain(place).chain(rest.clone())), like(site, &results));
            cursor(site).push(InstKind::Op(op), &operands, &own);
            Ok(own)
        })
    }
}

fn cursor<'f>(site: &'f mut Site<'_>) -> Cursor<'f> {
    Cursor { function: site.function, region: site.region, at: site.at.clone() }
}

fn like(site: &mut Site<'_>, values: &[ValueId]) -> Values {
    values.iter().map(|&value| site.function.new_value(site.function.whole_type(value))).collect()
}

type Build<'a> = dyn FnMut(&mut Site<'_>, &Piece) -> Result<Values> + 'a;

/// Builds something for whichever piece holds, and defines `results` as what that gives. Even a lone piece gets a
/// branch, on a constant, through which its values reach the results.
fn for_each_piece(
    site: &mut Site<'_>,
    pieces: &[(ValueId, Piece)],
    results: &[ValueId],
    build: &mut Build<'_>,
) -> Result<()> {
    let ((holds, piece), others) = pieces.split_first().expect("an array is some piece");
    let [then, otherwise] = [(); 2].map(|()| site.function.new_region(&[]));
    let inside = &mut Site { function: site.function, region: then, at: site.at.clone() };
    let values = build(inside, piece)?;
    cursor(inside).push(InstKind::Yield, &values, &[]);
    inside.region = otherwise;
    if others.is_empty() {
        cursor(inside).push(InstKind::Unreachable, &[], &[]);
    } else {
        let values = like(inside, results);
        for_each_piece(inside, others, &values, build)?;
        cursor(inside).push(InstKind::Yield, &values, &[]);
    }
    let holds = if others.is_empty() { site.function.intern(true) } else { *holds };
    cursor(site).push(InstKind::If(then, otherwise), &[holds], results);
    Ok(())
}

/// Asserts that an index or a range, unless that is empty, is within an axis.
fn check_part(cursor: &mut Cursor<'_>, (array, axis): (ValueId, usize), part: Part<ValueId>, dim: ValueId) {
    let (start, ends_within) = match part {
        Part::All => return,
        Part::Index(index) => (index, cursor.lt(index, dim)),
        Part::Range(start, end) => (start, cursor.op(Op::Le, &[end, dim])),
    };
    let starts_within = cursor.binary(Op::Ge, start, 0);
    let mut holds = cursor.and(starts_within, ends_within);
    if let Part::Range(start, end) = part {
        let is_empty = cursor.op(Op::Le, &[end, start]);
        holds = cursor.or(holds, is_empty);
    }
    let message = Message::outside_axis(cursor.function.array(array).map_or("", |own| &own.name), axis, part);
    let message = cursor.function.messages.push(message);
    cursor.push(
        InstKind::Assert(message),
        &Values::from_iter([holds].into_iter().chain(part.numbers()).chain([dim])),
        &[],
    );
}

/// Asserts that a slice which is chosen, and is not empty, starts at a whole element of a wider type.
fn check_alignment(
    cursor: &mut Cursor<'_>,
    name: &str,
    (is_chosen, [start, length]): (ValueId, [ValueId; 2]),
    [from, to]: [Scalar; 2],
) {
    let (rest, is_empty) = (cursor.and(start, (to.bytes() / from.bytes() - 1) as i64), cursor.eq(length, 0));
    let (is_aligned, is_other) = (cursor.eq(rest, 0), cursor.op(Op::Not, &[is_chosen]));
    let holds = [is_empty, is_other].into_iter().fold(is_aligned, |any, own| cursor.or(any, own));
    let message = cursor.function.messages.push(Message::misaligned(name, to));
    cursor.push(InstKind::Assert(message), &[holds, start], &[]);
}
