//! A fragment on a GPU: each lane has some of its elements, as scalars.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::matrix::{Layout, packed_elements};
use wavefit_ir::op::Op;

use super::exchange::Exchange;
use super::layouts::Form;
use super::{Representation, apply_map, type_of};
use crate::analysis::Definitions;
use crate::traits::Traits;
use crate::transform::{Cursor, move_bits, pack, unpack};

/// A lane's part of a fragment.
#[derive(Clone)]
pub struct Part {
    pub layout: Layout,
    pub shape: [u32; 2],
    /// In the order of the layout's offsets.
    pub elements: Values,
}

pub struct Lanes<'a> {
    pub forms: &'a HashMap<ValueId, Form>,
    pub definitions: &'a Definitions,
    pub traits: Traits,
    /// The lane's number, as a `u32`.
    pub lane: ValueId,
    pub parts: HashMap<ValueId, Part>,
    /// The words that elements were taken from, so that they need not be packed again.
    words: HashMap<Values, ValueId>,
}

impl<'a> Lanes<'a> {
    pub fn new(
        cursor: &mut Cursor<'_>,
        forms: &'a HashMap<ValueId, Form>,
        definitions: &'a Definitions,
        traits: Traits,
    ) -> Self {
        let lane = cursor.op(Op::LaneId, &[]);
        let lane = cursor.cast(lane, Scalar::U32);
        Lanes { forms, definitions, traits, lane, parts: HashMap::new(), words: HashMap::new() }
    }

    /// The part that a fragment will have, with no elements yet.
    pub fn planned(&self, cursor: &Cursor<'_>, fragment: ValueId) -> Part {
        let shape = type_of(cursor.function, fragment).shape();
        Part { layout: self.forms[&fragment].layout.of_shape(shape), shape, elements: Values::new() }
    }

    /// A fragment's elements as a part of another layout or a larger shape has them.
    pub fn read(&self, cursor: &mut Cursor<'_>, fragment: ValueId, layout: Layout, shape: [u32; 2]) -> Values {
        Exchange::new(self.lane).convert(cursor, &self.parts[&fragment], layout, shape)
    }

    /// Small elements cross branches and loops as whole words, or each would take a register.
    pub fn pack(&self, cursor: &mut Cursor<'_>, elements: &[ValueId]) -> Values {
        let together = together(cursor.ty(elements[0]), elements.len());
        elements.chunks(together).map(|own| self.words.get(own).copied().unwrap_or_else(|| pack(cursor, own))).collect()
    }

    /// Gives a fragment its elements from what [`Lanes::pack`] made.
    pub fn define_packed(&mut self, cursor: &mut Cursor<'_>, fragment: ValueId, words: &[ValueId]) {
        let (mut part, ty) = (self.planned(cursor, fragment), cursor.ty(fragment));
        for &word in words {
            let elements = if cursor.ty(word) == ty { Values::from_slice(&[word]) } else { unpack(cursor, word, ty) };
            part.elements.extend_from_slice(&elements);
            self.words.insert(elements, word);
        }
        self.parts.insert(fragment, part);
    }

    fn map(&self, cursor: &mut Cursor<'_>, inst: InstId, body: RegionId, result: &Part) -> Values {
        let (operands, ty) =
            (Values::from(cursor.function.operands(inst)), cursor.ty(cursor.function.results(inst)[0]));
        let given = Vec::from_iter(operands.iter().map(|&own| self.read(cursor, own, result.layout, result.shape)));
        let first = first_element(cursor, self.lane, result.layout);
        let element = |(place, offsets): (usize, [u32; 2])| {
            let mut arguments = Values::from_iter([0, 1].map(|axis| cursor.add(first[axis], offsets[axis])));
            arguments.extend(given.iter().map(|elements| elements[place]));
            apply_map(cursor, body, &arguments, ty)
        };
        result.layout.offsets(result.shape).into_iter().enumerate().map(element).collect()
    }

    /// A lane combines its own elements of each line, and then the lanes of the line theirs, by a butterfly.
    fn reduce(&self, cursor: &mut Cursor<'_>, combiner: Op, part: &Part, axis: usize) -> Values {
        let offsets = part.layout.offsets(part.shape);
        let total = |line: u32| {
            let own = offsets.iter().zip(&part.elements).filter(|(place, _)| place[1 - axis] == line);
            let own = own.map(|(_, &element)| element).reduce(|total, next| cursor.op(combiner, &[total, next]));
            part.layout.sides[axis].bits().fold(own.expect("a line has an element"), |total, (_, bit)| {
                let partner = cursor.binary(Op::Xor, self.lane, 1u32 << bit);
                let other = cursor.op(Op::WaveShuffle, &[total, partner]);
                cursor.op(combiner, &[total, other])
            })
        };
        part.layout.sides[1 - axis].offsets(part.shape[1 - axis]).into_iter().map(total).collect()
    }
}

/// How many of so many elements make a word.
fn together(ty: Scalar, elements: usize) -> usize {
    Some(packed_elements(ty)).filter(|&count| elements.is_multiple_of(count)).unwrap_or(1)
}

impl Representation for Lanes<'_> {
    fn operate(&mut self, cursor: &mut Cursor<'_>, inst: InstId) {
        let operands = Values::from(cursor.function.operands(inst));
        let &[result] = cursor.function.results(inst) else { return self.store(cursor, inst) };
        let mut part = self.planned(cursor, result);
        part.elements = match cursor.function.kind(inst) {
            InstKind::Op(Op::FragmentLoad) => return self.load(cursor, inst, result),
            InstKind::Op(Op::FragmentSplat) => Values::from_elem(operands[0], part.layout.offsets(part.shape).len()),
            InstKind::Op(Op::FragmentMma) => self.multiply(cursor, &operands, &part),
            InstKind::Op(Op::FragmentTranspose) => {
                self.read(cursor, operands[0], part.layout.transposed(), [part.shape[1], part.shape[0]])
            }
            InstKind::Op(op) => {
                let (combiner, axis) = op.facts().combiner.zip(cursor.known(operands[1])).expect("it is a reduction");
                self.reduce(cursor, combiner, &self.parts[&operands[0]], axis as usize)
            }
            InstKind::Map(body) => self.map(cursor, inst, body, &part),
            kind => unreachable!("{kind:?} has no fragments"),
        };
        self.parts.insert(result, part);
    }

    /// Fragments that flow into each other have one layout.
    fn send(&mut self, cursor: &mut Cursor<'_>, pairs: &[[ValueId; 2]]) -> Values {
        pairs.iter().flat_map(|[from, _]| self.pack(cursor, &self.parts[from].elements)).collect()
    }

    fn receive(&mut self, cursor: &mut Cursor<'_>, fragment: ValueId) -> Values {
        let (part, ty) = (self.planned(cursor, fragment), cursor.ty(fragment));
        let elements = part.layout.offsets(part.shape).len();
        let word = if together(ty, elements) > 1 { Scalar::U32 } else { ty };
        let words = Values::from_iter((0..elements / together(ty, elements)).map(|_| cursor.function.new_scalar(word)));
        self.define_packed(cursor, fragment, &words);
        words
    }
}

/// The row and the column of a lane's first element, as `i64`.
pub fn first_element(cursor: &mut Cursor<'_>, lane: ValueId, layout: Layout) -> [ValueId; 2] {
    layout.sides.map(|side| {
        let first = move_bits(cursor, lane, side.bits());
        cursor.cast(first, Scalar::I64)
    })
}
