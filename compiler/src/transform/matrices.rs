//! Builds what fragments and tiled products both need: a thread's place in a layout, packed words, and products by a
//! matrix instruction.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, ValueId, Values};
use wavefit_ir::matrix::{Instruction, Layout, Side, TILE, packed_elements};
use wavefit_ir::op::Op;

use super::Cursor;

/// Which factor of a product a matrix is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    Left,
    Right,
}

/// A number made of another's bits. Each pair is a bit of the result, and the bit that gives it.
pub fn move_bits(cursor: &mut Cursor<'_>, number: ValueId, bits: impl Iterator<Item = (u32, u32)>) -> ValueId {
    let mut sum = cursor.number(cursor.ty(number), 0);
    for field in Vec::from_iter(bits).chunk_by(|low, high| (low.0 + 1, low.1 + 1) == *high) {
        // The analyses follow quotients and products, and not shifts.
        let (to, from) = field[0];
        let low = cursor.div(number, 1u32 << from);
        let masked = cursor.and(low, (1u32 << field.len()) - 1);
        let moved = cursor.mul(masked, 1u32 << to);
        sum = cursor.add(sum, moved);
    }
    sum
}

/// One packed value of as many elements as make it.
pub fn pack(cursor: &mut Cursor<'_>, elements: &[ValueId]) -> ValueId {
    if let &[only] = elements { only } else { cursor.op(Op::Pack, elements) }
}

/// The elements of a packed value.
pub fn unpack(cursor: &mut Cursor<'_>, word: ValueId, ty: Scalar) -> Values {
    let element = |place: usize| {
        let shifted = cursor.binary(Op::Shr, word, place as u32 * ty.bits());
        let bits = cursor.cast(shifted, ty.unsigned());
        let op = if ty.is_float() { Op::FromBits } else { Op::Cast };
        cursor.function.compute(cursor.region, op, &[bits], ty, cursor.at.as_ref())
    };
    if packed_elements(ty) == 1 { Values::from_slice(&[word]) } else { (0..packed_elements(ty)).map(element).collect() }
}

/// Adds a product to a lane's sums, which stand row by row. Each of its rows of the left factor and its columns of the
/// right is a list of packed values.
pub fn multiply(
    cursor: &mut Cursor<'_>,
    instruction: &Instruction,
    [left, right]: [&[Values]; 2],
    sums: &mut [ValueId],
) {
    let (words, rows, row_length) = (instruction.words(), instruction.rows(), sums.len() / left.len());
    let (number, zero) =
        (cursor.number(Scalar::U32, instruction.number()), cursor.function.zero(cursor.ty(left[0][0])));
    // Factors that are shallower than the instruction are padded.
    let word = |line: &Values, place: usize| line.get(place).copied().unwrap_or(zero);
    for first in (0..left[0].len()).step_by(words) {
        for (lines, sums) in left.chunks(rows).zip(sums.chunks_mut(rows * row_length)) {
            for (column, start) in right.iter().zip((0..row_length).step_by(row_length / right.len())) {
                let own = (0..rows)
                    .flat_map(|row| (0..row_length / right.len()).map(move |step| row * row_length + start + step));
                let mut operands = vec![number];
                operands
                    .extend((first..first + words).flat_map(|place| lines.iter().map(move |line| word(line, place))));
                operands.extend((first..first + words).map(|place| word(column, place)));
                let addend = Values::from_iter(own.clone().map(|place| sums[place]));
                let results = cursor.new_values(&addend);
                cursor.push(InstKind::Op(Op::MatrixMultiply), &[&operands, &addend[..]].concat(), &results);
                own.zip(results).for_each(|(place, result)| sums[place] = result);
            }
        }
    }
}

/// A factor in shared memory, as `load_matrices` reads it. Its terms are counted in 16-bit words.
pub struct StoredFactor {
    pub factor: Factor,
    /// Its rows if it is the left one, or else its columns, and then the terms of each.
    pub shape: [u32; 2],
    /// Whether its terms go down the columns of memory.
    pub is_transposed: bool,
}

impl StoredFactor {
    /// The lane's bit that chooses the second eight lines, and the one for the second eight terms. Results then come
    /// in the order of the instruction's registers.
    fn halves(&self) -> [u8; 2] {
        if self.factor == Factor::Left { [3, 4] } else { [4, 3] }
    }

    fn in_memory<T>(&self, [lines, terms]: [T; 2]) -> [T; 2] {
        if self.is_transposed { [terms, lines] } else { [lines, terms] }
    }

    /// The row and the column in memory that each lane names, within a tile.
    pub fn named_rows(&self) -> Layout {
        let [row_half, column_half] = self.in_memory(self.halves());
        Layout::new(Side::OWN.with(0, &[0, 1, 2, row_half]), Side::OWN.with(3, &[column_half]))
    }

    /// The lane's lines, as words. `place` gives the array and the lane's indices for the tile at a row and a column.
    pub fn load(
        &self,
        cursor: &mut Cursor<'_>,
        mut place: impl FnMut(&mut Cursor<'_>, [u32; 2]) -> Values,
    ) -> Vec<Values> {
        let mut lines = vec![Values::new(); (2 * self.shape[0] / TILE) as usize];
        for term in (0..self.shape[1]).step_by(TILE as usize) {
            for (pair, line) in lines.chunks_mut(2).zip((0..).step_by(TILE as usize)) {
                let mut operands = place(cursor, self.in_memory([line, term]));
                operands.push(cursor.number(Scalar::U32, u32::from(self.is_transposed)));
                let words = [(); 4].map(|()| cursor.function.new_scalar(Scalar::U32));
                cursor.push(InstKind::Op(Op::LoadMatrices), &operands, &words);
                (0..4).for_each(|matrix| pair[matrix >> (self.halves()[0] - 3) & 1].push(words[matrix]));
            }
        }
        lines
    }
}
