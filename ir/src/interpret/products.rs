//! Sums of products as a matrix unit makes them, and thread IR's operations that are laid out as a chip's are.

use super::Machine;
use super::bounds::{Bound, Bounded};
use super::memory::decode;
use super::thread::{Slot, Thread};
use crate::eval::evaluate;
use crate::matrix::{self, INSTRUCTIONS};
use crate::op::Op;
use crate::rules::Checked;
use crate::{Constant, ErrorKind, Scalar};

/// The elements in a row of the matrices that `load_matrices` reads.
const ROW: usize = 8;

impl Machine<'_> {
    /// The addend plus the products of pairs, in order. Floats narrower than `f64` are rounded only at the end.
    pub(super) fn dot(&self, addend: Bounded, pairs: impl Iterator<Item = [Bounded; 2]> + Clone) -> Bounded {
        let ty = addend.0.ty();
        let wide = if ty.is_float() { Scalar::F64 } else { ty };
        let add = |sum: Constant, [(a, _), (b, _)]: [Bounded; 2]| match ty.is_float() {
            true => libm::fma(a.to_f64(), b.to_f64(), sum.to_f64()).into(),
            false => Constant::from_bits(ty, (sum.integer() + a.integer() * b.integer()) as u64),
        };
        let sum = pairs.clone().fold(addend.0.cast(wide), add).cast(ty);
        (sum, self.doubts.as_ref().map_or_else(Bound::default, |doubts| doubts.liberties.dot(addend, pairs)))
    }
}

/// `matrix_multiply`: each lane's part of the sum.
pub(super) fn multiply(machine: &Machine<'_>, wave: &mut [Thread<'_>]) {
    let operands = Vec::from_iter(wave.iter().map(Thread::operands));
    let instruction = &INSTRUCTIONS[operands[0][0].scalar().bits() as usize];
    let (rows, words, [row_side, column_side]) = (instruction.rows(), instruction.words(), instruction.sum.sides);
    let factor_lanes = row_side.thread_mask() | instruction.terms.thread_mask();
    let terms = |factor: usize, line: u32| {
        let (own, step) = if factor == 0 { ((line / row_side.threads()) as usize, rows) } else { (0, 1) };
        let has_line = |&lane: &u32| lane & !factor_lanes == 0 && row_side.first(lane) == line % row_side.threads();
        let of_lane = |lane: u32| {
            let given = instruction.split(&operands[lane as usize][1..])[factor];
            given[own..].iter().step_by(step).take(words).flat_map(|word| unpack(word.bounded(), instruction.input))
        };
        Vec::from_iter((0..wave.len() as u32).filter(has_line).flat_map(of_lane))
    };
    let [left, right] =
        [0, 1].map(|factor| Vec::from_iter((0..instruction.shape[factor]).map(|own| terms(factor, own))));
    for ((lane, thread), operands) in (0..).zip(wave).zip(&operands) {
        let sum = |([row, column], addend): ([u32; 2], &Slot)| {
            let (row, column) = (row + row_side.first(lane), column + column_side.first(lane));
            let pairs = left[row as usize].iter().zip(&right[column as usize]).map(|(&a, &b)| [a, b]);
            Slot::Scalar(machine.dot(addend.bounded(), pairs))
        };
        let places = instruction.sum.offsets(instruction.shape).into_iter();
        thread.finish(&Vec::from_iter(places.zip(instruction.split(&operands[1..])[2]).map(sum)));
    }
}

fn unpack((word, bound): Bounded, ty: Scalar) -> impl Iterator<Item = Bounded> {
    let element = move |place: usize| (Constant::from_bits(ty, word.bits() >> (place as u32 * ty.bits())), bound);
    (0..matrix::packed_elements(ty)).map(element)
}

/// `load_matrices`: each lane names a row of 16 bytes, and gets a word of each eight rows.
pub(super) fn load_matrices(machine: &mut Machine<'_>, wave: &mut [Thread<'_>]) -> Checked {
    let mut rows = Vec::new();
    for thread in wave.iter() {
        let (operands, (name, ty)) = (thread.operands(), thread.array());
        let &[Slot::Array(view), ref indices @ .., _] = &operands[..] else { unreachable!("an access has a place") };
        let (mut indices, mut bytes) = (Vec::from_iter(indices.iter().map(|own| own.bounded())), Vec::new());
        let mut is_exact = true;
        while bytes.len() < 2 * ROW {
            let (cell, element) = machine.memory.element(view, &indices, name)?;
            if bytes.is_empty() && !(cell.1 * ty.bytes()).is_multiple_of(2 * ROW) {
                return Err(ErrorKind::failed(format!("a row of a matrix in `{name}` is not aligned")));
            }
            bytes.extend_from_slice(element);
            is_exact &= machine.doubts.as_ref().is_none_or(|doubts| doubts.get(cell).is_exact());
            let last = indices.len() - 1;
            indices[last].0 = (indices[last].0.to_i64() + 1).into();
        }
        rows.push((bytes, is_exact));
    }
    let is_transposed = wave[0].operands().last().is_some_and(|flag| flag.scalar().bits() != 0);
    for (lane, thread) in wave.iter_mut().enumerate() {
        let word = |matrix: &[(Vec<u8>, bool)]| {
            let halves = [0, 1].map(|half| {
                let (line, place) = (lane / 4, 2 * (lane % 4) + half);
                let (row, place) = if is_transposed { (place, line) } else { (line, place) };
                decode(Scalar::U16, &matrix[row].0[2 * place..][..2])
            });
            let word = evaluate(Op::Pack, &halves, Scalar::U32).expect("packing is pure");
            Slot::Scalar((word, Bound::unless(matrix.iter().all(|row| row.1))))
        };
        thread.finish(&Vec::from_iter(rows.chunks(ROW).map(word)));
    }
    Ok(())
}
