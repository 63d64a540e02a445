//! Gathers a product's operands from the lanes, and deals its result out to them.
//!
//! EXEC does not mask a product: every lane is read and written, even if none is active. An element of D is undefined
//! if any bit is in its row of A, its column of B or its element of C.

use wavefit_amdgpu::Family;

use crate::fault::Fault;
use crate::isa::matrix::{Addend, Element, Matrix, Product};
use crate::number::summation::{Factor, Summation};
use crate::state::{Mode, Origin, Wave, Word, low_bits};

/// Where a value's undefined bits came from, if it has any.
type Doubt = Option<Origin>;

impl Matrix {
    /// The register and the shift of a lane's element.
    #[inline(always)]
    fn locate(&self, slot: usize) -> (usize, usize) {
        let bit = self.start + slot * self.stride;
        (usize::from(self.first) + bit / 32, bit % 32)
    }

    #[inline(always)]
    fn mask(&self) -> u32 {
        low_bits(self.element.bits() as u32) as u32
    }

    #[inline(always)]
    fn read(&self, wave: &Wave, lane: usize, slot: usize) -> (u64, Doubt) {
        let (register, shift) = self.locate(slot);
        let part = |register: usize| {
            let word = wave.vgprs[register].get(lane).map(|bits| bits >> shift & self.mask());
            (u64::from(word.value), (word.undefined != 0).then_some(word.origin))
        };
        let low = part(register);
        if self.element != Element::F64 {
            return low;
        }
        let high = part(register + 1);
        (low.0 | high.0 << 32, low.1.or(high.1))
    }

    #[inline(always)]
    fn write(&self, wave: &mut Wave, lane: usize, slot: usize, code: u64, doubt: Doubt) {
        let (first, shift) = self.locate(slot);
        for (index, register) in wave.vgprs[first..][..self.element.bits().div_ceil(32)].iter_mut().enumerate() {
            let new = doubt.map_or(Word::defined((code >> (32 * index)) as u32), Word::undefined);
            let mut word = register.get(lane);
            word.merge(new.map(|bits| bits << shift), self.mask() << shift);
            register.set(lane, word);
        }
    }
}

impl Product {
    pub fn execute(&self, wave: &mut Wave) -> Result<(), Fault> {
        if wave.indexes_vgprs {
            return Err(Fault::unknown("matrix instructions whose registers are offset by an index"));
        }
        if self.family == Family::Cdna5 {
            wave.require_all_lanes("WMMA on gfx1250")?;
        }
        let (side, mode) = (self.form.side, wave.mode);
        let ((a, row_doubts), (b, column_doubts)) = (self.gather_factors(0, wave)?, self.gather_factors(1, wave)?);
        let (mut sums, doubts) = self.gather_addend(wave);
        let flushes = self.family == Family::Cdna2 && self.summation == Summation::Single && mode.flushes_results(true);
        let summation = if flushes { Summation::FlushedSingle } else { self.summation };
        summation.accumulate(&a, &b, self.form.depth, &mut sums);

        for (row, row_doubt) in row_doubts.into_iter().enumerate() {
            let (group, slot) = self.form.sums.place(row);
            for (column, &column_doubt) in column_doubts.iter().enumerate() {
                let index = row * side + column;
                let doubt = doubts[index].or(row_doubt).or(column_doubt);
                self.result.write(wave, group * side + column, slot, self.result.element.narrow(sums[index]), doubt);
            }
        }
        Ok(())
    }

    /// Whether subnormals in A and B count as zero.
    fn flushes_factors(&self, mode: Mode) -> bool {
        match (self.family, self.factors[0].element) {
            (Family::Cdna2, Element::F16 | Element::Bf16) | (Family::Rdna3 | Family::Rdna35, Element::Bf16) => true,
            (Family::Cdna2 | Family::Cdna3 | Family::Cdna4, Element::F32) => mode.flushes_inputs(true),
            _ => false,
        }
    }

    /// The rows of A or the columns of B, and the doubt about each.
    fn gather_factors(&self, position: usize, wave: &Wave) -> Result<(Vec<Factor>, Vec<Doubt>), Fault> {
        let (matrix, side, depth) = (&self.factors[position], self.form.side, self.form.depth);
        let (least, flushes) = (matrix.element.least_normal(), self.flushes_factors(wave.mode));
        let copies = wave.lanes() / side / self.form.factors.groups();
        let (mut factors, mut doubts) = (vec![Factor::default(); side * depth], vec![None; side]);
        for k in 0..depth {
            let (group, slot) = self.form.factors.place(k);
            let negates = self.signs.negates_factors[position][slot % 2];
            for (line, line_doubt) in doubts.iter_mut().enumerate() {
                let (code, mut doubt) = matrix.read(wave, group * side + line, slot);
                for lane in (1..copies).map(|copy| copy * side + line) {
                    let (copy, copy_doubt) = matrix.read(wave, lane, slot);
                    doubt = doubt.or(copy_doubt);
                    if copy != code && doubt.is_none() {
                        return Err(differing_copy(position, k, line, lane));
                    }
                }
                *line_doubt = line_doubt.or(doubt);
                let value = flushed(matrix.element.widen(code), flushes, least);
                factors[line * depth + k] = Factor::new(if negates { -value } else { value }, least);
            }
        }
        Ok((factors, doubts))
    }

    /// C by rows, and the doubt about each element.
    fn gather_addend(&self, wave: &Wave) -> (Vec<f64>, Vec<Doubt>) {
        let side = self.form.side;
        let flushes = self.family == Family::Cdna2 && self.flushes_factors(wave.mode);
        let modified = |value: f64| {
            let value = flushed(if self.signs.abs { value.abs() } else { value }, flushes, f32::MIN_POSITIVE.into());
            if self.signs.neg { -value } else { value }
        };
        let (mut sums, mut doubts) = (vec![0.0; side * side], vec![None; side * side]);
        match &self.addend {
            Addend::Constant(value) => sums.fill(modified(*value)),
            Addend::Matrix(matrix) => {
                for row in 0..side {
                    let (group, slot) = self.form.sums.place(row);
                    for column in 0..side {
                        let (code, doubt) = matrix.read(wave, group * side + column, slot);
                        sums[row * side + column] = modified(matrix.element.widen(code));
                        doubts[row * side + column] = doubt;
                    }
                }
            }
        }
        (sums, doubts)
    }
}

#[inline(always)]
fn flushed(value: f64, flushes: bool, least_normal: f64) -> f64 {
    if flushes && value.abs() < least_normal { 0f64.copysign(value) } else { value }
}

#[cold]
fn differing_copy(position: usize, k: usize, line: usize, lane: usize) -> Fault {
    let element = if position == 0 { format!("A[{line}][{k}]") } else { format!("B[{k}][{line}]") };
    Fault::hazard(format!("lanes {line} and {lane} differ in {element}: on gfx11 every 16 lanes must repeat A and B"))
}
