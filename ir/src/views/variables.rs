//! Turns the builder's variables that hold arrays into variables of scalars, so that no array flows through a terminator.
//!
//! ```text
//! var v = a; ... v = b[i]; ... use(v)     becomes     var (is_a, is_b, row) = ...; ... use(select(is_a, a, b[row]))
//! ```

use hashbrown::{HashMap, HashSet};

use super::{Axes, Choice, Choices, Part, Piece, Site};
use crate::function::{Array, Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use crate::op::Op;
use crate::{ErrorKind, Result, Scalar};

/// The forms that each view and each variable may have.
type Forms = HashMap<ValueId, Vec<Piece<()>>>;

pub(crate) fn lower(function: &mut Function, variables: HashSet<ValueId>) -> Result<()> {
    if variables.is_empty() {
        return Ok(());
    }
    let roots = views_that_are_roots(function);
    let (forms, body) = (forms(function, &variables, &roots)?, function.body);
    Lowering { variables, roots, forms, cells: HashMap::new(), choices: Choices::default() }.region(function, body);
    Ok(())
}

/// Those that have another type than their array, and the fields that are cut from them. A variable names them whole,
/// so that a field's place in its struct stays a constant.
fn views_that_are_roots(function: &Function) -> HashSet<ValueId> {
    let (mut retyped, mut fields) = (HashSet::new(), HashSet::new());
    for inst in function.all_insts() {
        match (function.kind(inst), function.operands(inst)) {
            (InstKind::Reinterpret, _) => retyped.extend(function.results(inst)),
            (InstKind::View(_), [whole, numbers @ ..])
                if retyped.contains(whole) && numbers.iter().all(|&own| function.constant(own).is_some()) =>
            {
                fields.extend(function.results(inst).iter().copied())
            }
            _ => {}
        }
    }
    &retyped | &fields
}

fn forms(function: &Function, variables: &HashSet<ValueId>, roots: &HashSet<ValueId>) -> Result<Forms> {
    let (mut forms, mut has_grown) = (Forms::new(), true);
    while std::mem::take(&mut has_grown) {
        for inst in function.all_insts() {
            let (operands, results) = (function.operands(inst), function.results(inst));
            let is_derived = |array: &ValueId| function.space(*array) == Some(Space::View) && !roots.contains(array);
            let of = |array: &ValueId| match is_derived(array) || variables.contains(array) {
                true => forms.get(array).cloned().unwrap_or_default(),
                false => vec![Piece::whole(function, *array)],
            };
            let (receiver, found) = match function.kind(inst) {
                InstKind::View(axes) => {
                    let parts = axes.parts(function.rank(operands[0]), std::iter::repeat(()));
                    (results[0], of(&operands[0]).iter().map(|piece| piece.view(&parts, |(), ()| ())).collect())
                }
                InstKind::SelectArray => (results[0], operands[1..].iter().flat_map(of).collect()),
                InstKind::Op(Op::Load) if variables.contains(&operands[0]) => (results[0], of(&operands[0])),
                InstKind::Op(Op::Store) if variables.contains(&operands[0]) => (operands[0], of(&operands[1])),
                _ => continue,
            };
            let known = forms.entry(receiver).or_default();
            for form in found {
                // Values are numbered as they are made.
                if form.root > receiver
                    && variables.contains(&receiver)
                    && function.space(form.root) != Some(Space::Parameter)
                {
                    let [root, variable] =
                        [form.root, receiver].map(|own| &function.array(own).expect("it is an array").name);
                    let what = format_args!("the array `{root}`, which `{variable}` may hold,");
                    return Err(ErrorKind::bad_value(what, "declared before that variable").at(function.location(inst)));
                }
                if !known.contains(&form) {
                    known.push(form);
                    has_grown = true;
                }
            }
        }
    }
    Ok(forms)
}

struct Lowering {
    variables: HashSet<ValueId>,
    roots: HashSet<ValueId>,
    forms: Forms,
    /// For each form of a variable, the variables of whether it has that form, and of that form's numbers.
    cells: HashMap<ValueId, Vec<Values>>,
    choices: Choices,
}

impl Lowering {
    fn region(&mut self, function: &mut Function, region: RegionId) {
        for inst in std::mem::take(&mut function.regions[region].insts) {
            function.kind(inst).regions().for_each(|nested| self.region(function, nested));
            let at = function.location(inst).cloned();
            if self.is_kept(&mut Site { function, region, at }, inst) {
                function.regions[region].insts.push(inst);
            }
        }
    }

    fn is_kept(&mut self, site: &mut Site<'_>, inst: InstId) -> bool {
        let [operands, results] = [site.function.operands(inst), site.function.results(inst)].map(Values::from);
        let is_variable = |values: &Values| self.variables.contains(&values[0]);
        match site.function.kind(inst) {
            InstKind::View(axes) if !self.roots.contains(&results[0]) => {
                let parts = axes.parts(site.function.rank(operands[0]), operands[1..].iter().copied());
                let with_length = |part| match part {
                    Part::Range(start, end) => Part::Range(start, site.length(start, end)),
                    other => other,
                };
                let parts = Vec::from_iter(parts.into_iter().map(with_length));
                let choice = self.choices.of(site, operands[0]).view(site, &parts);
                self.choices.0.insert(results[0], choice);
            }
            InstKind::SelectArray => self.choices.select(site, inst),
            InstKind::Local if is_variable(&results) => {
                self.declare(site, results[0]);
                return false;
            }
            InstKind::Op(Op::Store) if is_variable(&operands) => {
                self.assign(site, operands[0], operands[1]);
                return false;
            }
            InstKind::Op(Op::Load) if is_variable(&operands) => {
                self.read(site, operands[0], results[0]);
                return false;
            }
            _ => {}
        }
        true
    }

    fn declare(&mut self, site: &mut Site<'_>, variable: ValueId) {
        let name = site.function.array(variable).map(|own| own.name.clone()).unwrap_or_default();
        let mut cell = |element: Scalar| {
            let cell = Array::new(&name, element, &[], Space::Private);
            let (cell, zero) = (site.function.new_array(cell), site.function.zero(element));
            push(site, InstKind::Local, &[], &[cell]);
            push(site, InstKind::Op(Op::Store), &[cell, zero], &[]);
            cell
        };
        let of_form = |form: &Piece<()>| {
            [Scalar::Bool].into_iter().chain(form.numbers().map(|()| Scalar::I64)).map(&mut cell).collect()
        };
        self.cells.insert(variable, self.forms[&variable].iter().map(of_form).collect());
    }

    fn assign(&mut self, site: &mut Site<'_>, variable: ValueId, array: ValueId) {
        let (choice, no) = (self.choices.of(site, array), site.function.intern(false));
        for (form, cells) in self.forms[&variable].iter().zip(&self.cells[&variable]) {
            let given = choice.0.iter().find(|(_, piece)| piece.form() == *form);
            let values = given.map_or(vec![no], |(holds, piece)| [*holds].into_iter().chain(piece.numbers()).collect());
            cells
                .iter()
                .zip(values)
                .for_each(|(&cell, value)| push(site, InstKind::Op(Op::Store), &[cell, value], &[]));
        }
    }

    fn read(&mut self, site: &mut Site<'_>, variable: ValueId, result: ValueId) {
        let mut choice = Choice(Vec::new());
        for (form, cells) in self.forms[&variable].iter().zip(&self.cells[&variable]) {
            let values = Values::from_iter(cells.iter().map(|&cell| site.function.new_scalar(site.function.ty(cell))));
            cells.iter().zip(&values).for_each(|(&cell, &value)| push(site, InstKind::Op(Op::Load), &[cell], &[value]));
            let parts = Axes::of(&form.parts).parts(form.parts.len(), values[1..].iter().copied());
            choice.0.push((values[0], Piece { root: form.root, parts }));
        }
        // The last of the instructions gives the result.
        let (like, mut left) = (site.function.array(result).expect("it is a view").clone(), 2 * choice.0.len() - 1);
        let mut define = |site: &mut Site<'_>, kind, operands: &[ValueId]| {
            left -= 1;
            let own = if left == 0 { result } else { site.function.new_array(like.clone()) };
            push(site, kind, operands, &[own]);
            own
        };
        let mut earlier = None;
        for (holds, piece) in &choice.0 {
            // The numbers of a piece that does not hold may be any, and printed text would check them.
            let (is_alone, zero) = (choice.0.len() == 1, site.function.zero(Scalar::I64));
            let with_end = |&part: &Part<ValueId>| match part
                .map(|number| if is_alone { number } else { site.select(*holds, number, zero) })
            {
                Part::Range(start, length) => Part::Range(start, site.op(Op::Add, &[start, length])),
                other => other,
            };
            let numbers = Vec::from_iter(piece.parts.iter().map(with_end).flat_map(Part::numbers));
            let axes = Axes { is_recalled: true, ..Axes::of(&piece.parts) };
            let view = define(site, InstKind::View(axes), &[&[piece.root], &numbers[..]].concat());
            earlier = Some(earlier.map_or(view, |other| define(site, InstKind::SelectArray, &[*holds, view, other])));
        }
        self.choices.0.insert(result, choice);
    }
}

fn push(site: &mut Site<'_>, kind: InstKind, operands: &[ValueId], results: &[ValueId]) {
    site.function.append(site.region, kind, operands, results, site.at.as_ref());
}
