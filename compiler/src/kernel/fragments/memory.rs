//! A fragment's loads and stores on a GPU. Each has a plain form for a fragment that is wholly within its array, and
//! one that tests every element. Simplification drops the second where the indices show that it is never needed.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::Window;
use super::lanes::{Lanes, Part, first_element};
use super::products::Product;
use crate::analysis::trailing_zeros;
use crate::transform::{Cursor, Factor, StoredFactor};

/// The 16-bit elements of one row of `load_matrices`.
const MATRIX_ROW: u32 = 8;

impl Lanes<'_> {
    /// The row and the column in the array of each of the lane's elements.
    fn indices(&self, cursor: &mut Cursor<'_>, window: &Window, part: &Part, is_whole: bool) -> Vec<[ValueId; 2]> {
        // No pass hoists a shuffle. Without one, a loop would keep a register for each address that an edge needs.
        let lane = if is_whole { self.lane } else { cursor.op(Op::WaveShuffle, &[self.lane; 2]) };
        let first = first_element(cursor, lane, part.layout);
        let first = [0, 1].map(|axis| cursor.add(window.corner[axis], first[axis]));
        let offsets = part.layout.offsets(part.shape).into_iter();
        offsets.map(|offsets| [0, 1].map(|axis| cursor.add(first[axis], offsets[axis]))).collect()
    }

    pub(super) fn load(&mut self, cursor: &mut Cursor<'_>, inst: InstId, result: ValueId) {
        let (window, part) = (Window::of(cursor, inst), self.planned(cursor, result));
        let (stored, is_whole) = (self.stored_factor(cursor, inst, &part), window.is_whole(cursor, part.shape));
        let words = cursor.branch(is_whole, |cursor, is_whole| match &stored {
            _ if !is_whole => self.load_at_edge(cursor, &window, &part),
            Some(stored) => {
                let first = first_element(cursor, self.lane, stored.named_rows());
                let first = [0, 1].map(|axis| cursor.add(window.corner[axis], first[axis]));
                let place = |cursor: &mut Cursor<'_>, tile: [u32; 2]| {
                    window.place([0, 1].map(|axis| cursor.add(first[axis], tile[axis])))
                };
                stored.load(cursor, place).into_iter().flatten().collect()
            }
            None => {
                let indices = self.indices(cursor, &window, &part, true).into_iter();
                let elements = Values::from_iter(indices.map(|own| cursor.op(Op::Load, &window.place(own))));
                self.pack(cursor, &elements)
            }
        });
        self.define_packed(cursor, result, &words);
    }

    /// What a load reads, if `load_matrices` can.
    fn stored_factor(&self, cursor: &Cursor<'_>, inst: InstId, part: &Part) -> Option<StoredFactor> {
        let (function, (array, indices, _)) = (&*cursor.function, cursor.function.place(inst));
        let is_aligned =
            |own: &[ValueId]| trailing_zeros(function, self.definitions, own[own.len() - 1]) >= MATRIX_ROW.ilog2();
        let (left, minor) = (Product::of(Scalar::F16, self.traits).layout(Some(Factor::Left)), part.layout.minor);
        let can = self.traits.loads_matrices
            && function.space(array) == Some(Space::Shared)
            && function.ty(array).bits() == 16
            && [left, left.transposed()].contains(&part.layout)
            && is_aligned(indices)
            && is_aligned(function.dims(array));
        let factor = self.forms[&function.results(inst)[0]].factor.unwrap_or(Factor::Left);
        can.then_some(StoredFactor {
            factor,
            shape: [part.shape[1 - minor], part.shape[minor]],
            is_transposed: minor == 0,
        })
    }

    /// An element that is outside reads one of the fragment's that is inside, which is cheaper than a branch for each.
    fn load_at_edge(&self, cursor: &mut Cursor<'_>, window: &Window, part: &Part) -> Values {
        let zero = cursor.function.zero(cursor.ty(window.outer[0]));
        let inside = window.corner.map(|corner| cursor.binary(Op::Max, corner, 0));
        let [rows, columns] = [0, 1].map(|axis| {
            let reaches = cursor.binary(Op::Gt, window.corner[axis], -i64::from(part.shape[axis]));
            let starts = cursor.lt(inside[axis], window.lengths[axis]);
            cursor.and(reaches, starts)
        });
        let overlaps = cursor.and(rows, columns);
        cursor.branch(overlaps, |cursor, overlaps| {
            let indices = self.indices(cursor, window, part, false);
            let element = |own: [ValueId; 2]| {
                if !overlaps {
                    return zero;
                }
                let is_within = [0, 1].map(|axis| window.has(cursor, axis, own[axis], 1));
                let read = [0, 1].map(|axis| cursor.select(is_within[axis], own[axis], inside[axis]));
                let (value, is_within) = (cursor.op(Op::Load, &window.place(read)), cursor.op(Op::And, &is_within));
                cursor.select(is_within, value, zero)
            };
            let elements = Values::from_iter(indices.into_iter().map(element));
            self.pack(cursor, &elements)
        })
    }

    pub(super) fn store(&self, cursor: &mut Cursor<'_>, inst: InstId) {
        let (window, part) = (Window::of(cursor, inst), &self.parts[&cursor.function.place(inst).2[0]]);
        // Of the lanes that have the same elements, the first writes them.
        let telling = part.layout.sides.iter().map(|side| side.thread_mask()).sum::<u32>();
        let copy = cursor.and(self.lane, (self.traits.wave_size.unwrap_or(64) - 1) & !telling);
        let (is_first, is_whole) = (cursor.eq(copy, 0), window.is_whole(cursor, part.shape));
        let store = |cursor: &mut Cursor<'_>, is_whole: bool| {
            let indices = self.indices(cursor, &window, part, is_whole);
            cursor.when(is_first, |cursor| {
                for (&own, &element) in indices.iter().zip(&part.elements) {
                    let is_within = [0, 1].map(|axis| window.has(cursor, axis, own[axis], 1));
                    let is_within =
                        if is_whole { cursor.function.intern(true) } else { cursor.op(Op::And, &is_within) };
                    let operands = [&window.place(own)[..], &[element]].concat();
                    cursor.when(is_within, |cursor| cursor.effect(Op::Store, &operands));
                }
            });
            Values::new()
        };
        // Other lanes may read these elements, before and after, in another layout.
        cursor.effect(Op::WaveBarrier, &[]);
        cursor.branch(is_whole, store);
        cursor.effect(Op::WaveBarrier, &[]);
    }
}
