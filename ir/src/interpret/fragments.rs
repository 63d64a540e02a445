//! The language's operations on fragments. A wave meets at each, and it is carried out once, on whole matrices.

use hashbrown::HashSet;

use super::Machine;
use super::bounds::{Bound, Bounded};
use super::group::combine;
use super::thread::{Slot, Thread};
use crate::function::{Function, InstId, InstKind, RegionId, ValueId};
use crate::op::Op;
use crate::rules::Checked;
use crate::{Constant, ErrorKind, Result};

/// A fragment's elements, row by row.
#[derive(Clone)]
pub(super) struct Matrix {
    shape: [u32; 2],
    elements: Vec<Bounded>,
    unknown_twin: Option<usize>,
}

impl Matrix {
    /// A side of 1 is repeated.
    fn at(&self, [row, column]: [u32; 2]) -> Bounded {
        self.elements[(row % self.shape[0] * self.shape[1] + column % self.shape[1]) as usize]
    }
}

impl Machine<'_> {
    /// A fragment like one that was made, of which nothing is known. Every lane that asks gets the same.
    pub(super) fn unknown_fragment(&mut self, known: usize) -> usize {
        if let Some(twin) = self.fragments[known].unknown_twin {
            return twin;
        }
        let (mut twin, number) = (self.fragments[known].clone(), self.fragments.len());
        twin.elements.iter_mut().for_each(|(_, bound)| *bound = Bound::UNKNOWN);
        self.fragments.push(twin);
        *self.fragments[known].unknown_twin.insert(number)
    }
}

fn places([rows, columns]: [u32; 2]) -> impl Iterator<Item = [u32; 2]> {
    (0..rows).flat_map(move |row| (0..columns).map(move |column| [row, column]))
}

/// Carries out the instruction that a whole wave waits at.
pub(super) fn operate<'a>(machine: &mut Machine<'a>, wave: &mut [Thread<'a>]) -> Result<()> {
    let (function, inst) = wave[0].instruction();
    let located = |kind: ErrorKind| kind.at(function.location(inst));
    check_agreement(function, inst, wave).map_err(located)?;
    let (operands, result) = (wave[0].operands(), function.results(inst).first());
    let Some(shape) = result.and_then(|&result| function.fragment(result)).map(|own| own.shape()) else {
        return store(machine, &wave[0], &operands).map_err(located);
    };
    machine.charge(places(shape).count()).map_err(located)?;
    let elements = match function.kind(inst) {
        InstKind::Map(body) => map(machine, &mut wave[0], body, shape, &operands)?,
        InstKind::Op(Op::FragmentLoad) => load(machine, &wave[0], shape, &operands).map_err(located)?,
        InstKind::Op(op) => places(shape).map(|place| element(machine, op, &operands, place)).collect(),
        kind => unreachable!("no wave waits at {kind:?}"),
    };
    machine.fragments.push(Matrix { shape, elements, unknown_twin: None });
    wave.iter_mut().for_each(|thread| thread.finish(&[Slot::Fragment(machine.fragments.len() - 1)]));
    Ok(())
}

/// On a GPU each lane uses its own scalars for its own elements, so all must have the same.
fn check_agreement(function: &Function, inst: InstId, wave: &[Thread<'_>]) -> Checked {
    let mut inner = HashSet::<ValueId>::new();
    for own in function.walk(&[inst]) {
        inner.extend(function.kind(own).regions().flat_map(|region| &function.regions[region].params));
        inner.extend(function.results(own));
        for &value in function.operands(own).iter().filter(|&value| !inner.contains(value)) {
            let differs = |thread: &Thread<'_>| match (wave[0].slot(value), thread.slot(value)) {
                (Slot::Scalar((first, _)), Slot::Scalar((own, _))) => first != own,
                (Slot::Fragment(first), Slot::Fragment(own)) => first != own,
                _ => false,
            };
            if wave.iter().any(differs) {
                let message = "an operation on fragments uses a value that differs between the lanes of its wave";
                return Err(ErrorKind::failed(message.into()));
            }
        }
    }
    Ok(())
}

fn matrix<'m>(machine: &'m Machine<'_>, slot: Slot) -> &'m Matrix {
    let Slot::Fragment(number) = slot else { unreachable!("the verifier has seen to it that it is a fragment") };
    &machine.fragments[number]
}

fn element(machine: &Machine<'_>, op: Op, operands: &[Slot], [row, column]: [u32; 2]) -> Bounded {
    let operand = |place: usize| matrix(machine, operands[place]);
    match op {
        Op::FragmentSplat => operands[0].bounded(),
        Op::FragmentTranspose => operand(0).at([column, row]),
        Op::FragmentMma => {
            let [left, right, addend] = [0, 1, 2].map(operand);
            let pairs = (0..left.shape[1]).map(|term| [left.at([row, term]), right.at([term, column])]);
            machine.dot(addend.at([row, column]), pairs)
        }
        _ => {
            let (axis, combiner) = (operands[1].scalar().bits() as usize, op.facts().combiner);
            let term = |term: u32| operand(0).at(if axis == 0 { [term, column] } else { [row, term] });
            let combiner = combiner.expect("all else is a reduction");
            (1..operand(0).shape[axis]).fold(term(0), |total, next| combine(machine, combiner, [total, term(next)]))
        }
    }
}

fn map<'a>(
    machine: &mut Machine<'a>,
    thread: &mut Thread<'a>,
    body: RegionId,
    shape: [u32; 2],
    operands: &[Slot],
) -> Result<Vec<Bounded>> {
    let element = |place: [u32; 2]| {
        let numbers = place.map(|number| Slot::exact(i64::from(number).into()));
        let elements = operands.iter().map(|&operand| Slot::Scalar(matrix(machine, operand).at(place)));
        let arguments = Vec::from_iter(numbers.into_iter().chain(elements));
        thread.run_map(machine, body, &arguments)
    };
    places(shape).map(element).collect()
}

/// The operands of an access to one element: the array and its indices. `None` past the array's edge.
fn place_of(machine: &Machine<'_>, corner: &[Slot], offsets: [u32; 2]) -> Option<Vec<Slot>> {
    let (mut place, Slot::Array(view)) = (corner.to_vec(), corner[0]) else { unreachable!("an access has a place") };
    let axes = place.iter_mut().rev().zip(machine.memory.shape(view).iter().rev()).zip(offsets.into_iter().rev());
    for ((index, &length), offset) in axes {
        let (first, bound) = index.bounded();
        let own = Some(first.integer() + i128::from(offset)).filter(|own| (0..length as i128).contains(own))?;
        *index = Slot::Scalar(((own as i64).into(), bound));
    }
    Some(place)
}

fn load(machine: &mut Machine<'_>, thread: &Thread<'_>, shape: [u32; 2], operands: &[Slot]) -> Checked<Vec<Bounded>> {
    let corner = &operands[..operands.len() - 2];
    let zero = (Constant::from_bits(thread.array().1, 0), Bound::unless(corner.iter().all(|own| own.is_exact())));
    let element = |offsets| match place_of(machine, corner, offsets) {
        Some(place) => thread.access(machine, Op::Load, &place),
        None => Ok(zero),
    };
    places(shape).map(element).collect()
}

fn store(machine: &mut Machine<'_>, thread: &Thread<'_>, operands: &[Slot]) -> Checked {
    let (&stored, corner) = operands.split_last().expect("a store has a value");
    let stored = matrix(machine, stored).clone();
    if let (Some(doubts), Slot::Array(view)) = (&mut machine.doubts, corner[0])
        && !corner.iter().all(|own| own.is_exact())
    {
        doubts.spoil(machine.memory.buffer(view));
    }
    for offsets in places(stored.shape) {
        if let Some(mut place) = place_of(machine, corner, offsets) {
            place.push(Slot::Scalar(stored.at(offsets)));
            thread.access(machine, Op::Store, &place)?;
        }
    }
    Ok(())
}
