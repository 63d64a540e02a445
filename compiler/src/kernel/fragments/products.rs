//! `fragment_mma` on a GPU: by a matrix instruction, or where there is none by multiply-adds.

use wavefit_ir::Scalar;
use wavefit_ir::function::{ValueId, Values};
use wavefit_ir::matrix::{Instruction, Layout, Side, accumulator_of};

use super::exchange::{Exchange, index};
use super::lanes::{Lanes, Part};
use super::multiply_add;
use crate::traits::Traits;
use crate::transform::{Cursor, Factor, multiply};

/// The lanes that share a column of a sum of multiply-adds. Near a square, each shuffle serves the most of those.
const ROW_BITS: u32 = 3;

/// How a target multiplies matrices of one type.
#[derive(Clone, Copy)]
pub enum Product {
    Instruction(&'static Instruction),
    /// With the layout of the sum, which is the left factor's too.
    MultiplyAdds(Layout),
}

impl Product {
    pub fn of(input: Scalar, traits: Traits) -> Product {
        let instruction =
            traits.matrix_units.zip(accumulator_of(input)).and_then(|(units, sum)| units.instruction(&[input], sum));
        let (lane_bits, column_bits) = (traits.lanes().ilog2(), traits.lanes().ilog2() - ROW_BITS);
        let spread =
            Layout::new(Side::OWN.with_range(0, column_bits..lane_bits), Side::OWN.with_range(0, 0..column_bits));
        instruction.map_or(Product::MultiplyAdds(spread), Product::Instruction)
    }

    /// The layout of a factor, or else of the sum.
    pub fn layout(self, factor: Option<Factor>) -> Layout {
        let (sum, left) = match self {
            Product::Instruction(instruction) => (instruction.sum, instruction.factor()),
            Product::MultiplyAdds(layout) => (layout, layout),
        };
        factor.map_or(sum, |factor| if factor == Factor::Left { left } else { left.transposed() })
    }
}

impl Lanes<'_> {
    pub(super) fn multiply(&self, cursor: &mut Cursor<'_>, operands: &[ValueId], result: &Part) -> Values {
        let product = Product::of(cursor.ty(operands[0]), self.traits);
        let [left, right, mut sum] =
            [(0, Some(Factor::Left)), (1, Some(Factor::Right)), (2, None)].map(|(place, factor)| {
                let (layout, shape) = (product.layout(factor), self.parts[&operands[place]].shape);
                Part { layout, shape, elements: self.read(cursor, operands[place], layout, shape) }
            });
        match product {
            Product::Instruction(instruction) => {
                let [left, right] = [left, right].map(|factor| self.lines(cursor, instruction, &factor));
                multiply(cursor, instruction, [&left, &right], &mut sum.elements)
            }
            Product::MultiplyAdds(_) => sum.elements = self.multiply_adds(cursor, [left, right], &sum),
        }
        Exchange::new(self.lane).convert(cursor, &sum, result.layout, result.shape)
    }

    /// A factor's rows or columns, in the instruction's type and packed.
    fn lines(&self, cursor: &mut Cursor<'_>, instruction: &Instruction, factor: &Part) -> Vec<Values> {
        let terms = factor.shape[factor.layout.minor] / instruction.terms.threads();
        let line = |elements: &[ValueId]| {
            let converted = Values::from_iter(elements.iter().map(|&own| cursor.cast(own, instruction.input)));
            self.pack(cursor, &converted)
        };
        factor.elements.chunks(terms as usize).map(line).collect()
    }

    /// A loop over the lanes of a row. In each turn, all take in the terms that one of them has.
    fn multiply_adds(&self, cursor: &mut Cursor<'_>, mut factors: [Part; 2], sum: &Part) -> Values {
        let ([rows, columns], ty) = (sum.layout.sides, cursor.ty(sum.elements[0]));
        factors.iter_mut().flat_map(|own| &mut own.elements).for_each(|element| *element = cursor.cast(*element, ty));
        let turns = [0, columns.threads()].map(|bound| cursor.number(Scalar::U32, bound));
        cursor.repeat(turns, &sum.elements, |cursor, turn, carried| {
            let (mut exchange, mut sums) = (Exchange::new(self.lane), Values::from(carried));
            for term in columns.offsets(factors[0].shape[1]).into_iter().map(|offset| index(columns, turn, offset)) {
                for (total, [row, column]) in sums.iter_mut().zip(sum.layout.offsets(sum.shape)) {
                    let a = exchange.element(cursor, &factors[0], [index(rows, self.lane, row), term]);
                    let b = exchange.element(cursor, &factors[1], [term, index(columns, self.lane, column)]);
                    *total = multiply_add(cursor, [a, b], *total);
                }
            }
            sums
        })
    }
}
