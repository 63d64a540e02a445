//! A fragment on the CPU, and in a derivative: an array for each wave. The first lane does each operation, in loops along rows, which LLVM
//! makes vectors of. Spread over lanes, the same work would be gathers.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::{Representation, Window, apply_map, multiply_add, type_of};
use crate::traits::Traits;
use crate::transform::Cursor;

/// A wave's fragment in an array of the block's.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stored {
    array: ValueId,
    wave: ValueId,
    shape: [u32; 2],
}

impl Stored {
    /// A side of 1 is repeated.
    fn index(self, cursor: &mut Cursor<'_>, place: [ValueId; 2]) -> ValueId {
        let along = |index, axis: usize| {
            let outer = cursor.mul(index, self.shape[axis]);
            if self.shape[axis] == 1 { outer } else { cursor.add(outer, place[axis]) }
        };
        (0..2).fold(self.wave, along)
    }

    fn get(self, cursor: &mut Cursor<'_>, place: [ValueId; 2]) -> ValueId {
        let index = self.index(cursor, place);
        cursor.load(self.array, index)
    }

    fn set(self, cursor: &mut Cursor<'_>, place: [ValueId; 2], value: ValueId) {
        let index = self.index(cursor, place);
        cursor.store(self.array, index, value);
    }

    fn fill(self, cursor: &mut Cursor<'_>, mut element: impl FnMut(&mut Cursor<'_>, [ValueId; 2]) -> ValueId) {
        for_each(cursor, self.shape, |cursor, place| {
            let value = element(cursor, place);
            self.set(cursor, place, value);
        });
    }
}

fn for_range(cursor: &mut Cursor<'_>, bounds: [u32; 2], body: impl FnOnce(&mut Cursor<'_>, ValueId)) {
    let bounds = bounds.map(|bound| cursor.number(Scalar::I64, bound));
    cursor.repeat(bounds, &[], |cursor, index, _| {
        body(cursor, index);
        Values::new()
    });
}

fn for_each(cursor: &mut Cursor<'_>, [rows, columns]: [u32; 2], body: impl FnOnce(&mut Cursor<'_>, [ValueId; 2])) {
    for_range(cursor, [0, rows], |cursor, row| {
        for_range(cursor, [0, columns], |cursor, column| body(cursor, [row, column]))
    });
}

pub struct Arrays {
    space: Space,
    waves: u32,
    wave: ValueId,
    is_first: ValueId,
    stored: HashMap<ValueId, Stored>,
}

impl Arrays {
    /// Declares an array of the block's for each fragment of a parallel loop, whose body has these instructions.
    pub fn shared(
        cursor: &mut Cursor<'_>,
        (parallel, body): (InstId, RegionId),
        insts: &[InstId],
        traits: Traits,
    ) -> Arrays {
        let block = cursor.function.block(cursor.function.parallel(parallel, body));
        let mut thread = cursor.number(Scalar::I64, 0);
        for (axis, &length) in (0i64..).zip(&block) {
            let axis = cursor.function.intern(axis);
            let (outer, id) = (cursor.mul(thread, length), cursor.op(Op::ThreadId, &[axis]));
            thread = cursor.add(outer, id);
        }
        let (waves, lane) =
            (block.iter().product::<u32>().div_ceil(traits.lanes()), cursor.rem(thread, traits.lanes()));
        let (wave, is_first) = (cursor.div(thread, traits.lanes()), cursor.eq(lane, 0));
        Arrays { space: Space::Shared, waves, wave, is_first, stored: HashMap::new() }.declared(cursor, insts)
    }

    /// Likewise, but of each thread's.
    pub fn private(cursor: &mut Cursor<'_>, insts: &[InstId]) -> Arrays {
        let (wave, lane) = (cursor.number(Scalar::I64, 0), cursor.op(Op::LaneId, &[]));
        let is_first = cursor.eq(lane, 0);
        Arrays { space: Space::Private, waves: 1, wave, is_first, stored: HashMap::new() }.declared(cursor, insts)
    }

    /// The private array of an operation's result waits for that, so that no loop around it has to save it.
    fn declared(mut self, cursor: &mut Cursor<'_>, insts: &[InstId]) -> Arrays {
        for inst in Vec::from_iter(cursor.function.walk(insts)) {
            let (kind, results) = (cursor.function.kind(inst), Values::from(cursor.function.results(inst)));
            let params = Values::from_iter(kind.regions().flat_map(|own| cursor.function.regions[own].params.clone()));
            for &value in results.iter().chain(&params) {
                if cursor.function.fragment(value).is_some()
                    && !(self.space == Space::Private && kind.is_on_fragments())
                {
                    let stored = self.declare(cursor, value);
                    self.stored.insert(value, stored);
                }
            }
            if let InstKind::For(_) = kind {
                for (param, &result) in params[1..].iter().zip(&results) {
                    self.stored.extend(self.stored.get(param).map(|&stored| (result, stored)));
                }
            }
        }
        self
    }

    fn declare(&self, cursor: &mut Cursor<'_>, like: ValueId) -> Stored {
        let (ty, shape) = (cursor.ty(like), type_of(cursor.function, like).shape());
        Stored {
            array: cursor.local("fragment", self.space, ty, self.waves * shape[0] * shape[1]),
            wave: self.wave,
            shape,
        }
    }

    fn build(&self, cursor: &mut Cursor<'_>, inst: InstId) {
        let (operands, stored) = (Values::from(cursor.function.operands(inst)), |value: &ValueId| self.stored[value]);
        let Some(result) = cursor.function.results(inst).first().map(stored) else {
            let source = stored(&operands[operands.len() - 1]);
            return access(cursor, inst, source.shape, |cursor, own, place| {
                let element = source.get(cursor, own);
                cursor.effect(Op::Store, &[place, &[element]].concat());
            });
        };
        let ty = cursor.ty(result.array);
        match cursor.function.kind(inst) {
            InstKind::Op(Op::FragmentLoad) => {
                result.fill(cursor, |cursor, _| cursor.function.zero(ty));
                access(cursor, inst, result.shape, |cursor, own, place| {
                    let element = cursor.op(Op::Load, place);
                    result.set(cursor, own, element);
                })
            }
            InstKind::Op(Op::FragmentSplat) => result.fill(cursor, |_, _| operands[0]),
            InstKind::Op(Op::FragmentTranspose) => {
                result.fill(cursor, |cursor, [row, column]| stored(&operands[0]).get(cursor, [column, row]))
            }
            InstKind::Op(Op::FragmentMma) => multiply(cursor, [0, 1, 2].map(|place| stored(&operands[place])), result),
            InstKind::Op(op) => {
                let (combiner, axis) = op.facts().combiner.zip(cursor.known(operands[1])).expect("it is a reduction");
                let (source, identity) = (stored(&operands[0]), cursor.identity(combiner, ty));
                debug_assert_eq!(result.shape[axis as usize], 1);
                result.fill(cursor, |_, _| identity);
                for_each(cursor, source.shape, |cursor, place| {
                    let pair = [result, source].map(|own| own.get(cursor, place));
                    let total = cursor.op(combiner, &pair);
                    result.set(cursor, place, total);
                })
            }
            InstKind::Map(body) => result.fill(cursor, |cursor, place| {
                let elements = Values::from_iter(operands.iter().map(|own| stored(own).get(cursor, place)));
                apply_map(cursor, body, &[&place, &elements[..]].concat(), ty)
            }),
            kind => unreachable!("{kind:?} has no fragments"),
        }
    }
}

/// Visits the elements that are within the array, each with its place in the fragment and in the array.
fn access(
    cursor: &mut Cursor<'_>,
    inst: InstId,
    shape: [u32; 2],
    visit: impl FnOnce(&mut Cursor<'_>, [ValueId; 2], &[ValueId]),
) {
    let window = Window::of(cursor, inst);
    let [rows, columns] = [0, 1].map(|axis| {
        // Clamped, so that the differences do not wrap.
        let corner = cursor.binary(Op::Max, window.corner[axis], -i64::from(shape[axis]));
        let corner = cursor.op(Op::Min, &[corner, window.lengths[axis]]);
        let (before, left) = (cursor.op(Op::Neg, &[corner]), cursor.sub(window.lengths[axis], corner));
        [cursor.binary(Op::Max, before, 0), cursor.binary(Op::Min, left, shape[axis])]
    });
    cursor.repeat(rows, &[], |cursor, row, _| {
        cursor.repeat(columns, &[], |cursor, column, _| {
            let indices = [cursor.add(window.corner[0], row), cursor.add(window.corner[1], column)];
            visit(cursor, [row, column], &window.place(indices));
            Values::new()
        })
    });
}

fn multiply(cursor: &mut Cursor<'_>, [left, right, addend]: [Stored; 3], sum: Stored) {
    sum.fill(cursor, |cursor, place| addend.get(cursor, place));
    for_each(cursor, left.shape, |cursor, [row, term]| {
        let a = left.get(cursor, [row, term]);
        for_range(cursor, [0, sum.shape[1]], |cursor, column| {
            let (b, before) = (right.get(cursor, [term, column]), sum.get(cursor, [row, column]));
            let after = multiply_add(cursor, [a, b], before);
            sum.set(cursor, [row, column], after);
        })
    });
}

impl Representation for Arrays {
    fn operate(&mut self, cursor: &mut Cursor<'_>, inst: InstId) {
        if let Some(&result) = cursor.function.results(inst).first().filter(|_| self.space == Space::Private) {
            let stored = self.declare(cursor, result);
            self.stored.insert(result, stored);
        }
        cursor.when(self.is_first, |cursor| self.build(cursor, inst));
    }

    fn send(&mut self, cursor: &mut Cursor<'_>, pairs: &[[ValueId; 2]]) -> Values {
        let (mut saves, mut copies) = (Vec::new(), Vec::<[Stored; 2]>::new());
        for &[from, to] in pairs.iter().filter(|[from, to]| self.stored[from] != self.stored[to]) {
            let mut source = self.stored[&from];
            // What an earlier copy overwrites is set aside first.
            if copies.iter().any(|&[_, written]| written == source) {
                saves.push([source, self.declare(cursor, from)]);
                source = saves[saves.len() - 1][1];
            }
            copies.push([source, self.stored[&to]]);
        }
        for [from, to] in saves.into_iter().chain(copies) {
            cursor.when(self.is_first, |cursor| to.fill(cursor, |cursor, place| from.get(cursor, place)));
        }
        Values::new()
    }

    fn receive(&mut self, _: &mut Cursor<'_>, _: ValueId) -> Values {
        Values::new()
    }
}
