//! Executes a vector operation: fetches its operands, calls it, and writes its results to the active lanes.

use crate::fault::Fault;
use crate::isa::context::Uniform;
use crate::isa::vector::lane::{Inputs, Outputs, Values};
use crate::isa::vector::{Alu, Place, Rest, Source};
use crate::simd::accelerated;
use crate::state::{Origin, PROBES, Row, Wave, filling, lane_bit, lanes_where, low_bits, sgprs};

/// Room for the operands and results of one instruction, which is kept so that none has to clear it.
pub struct Workspace {
    inputs: Inputs,
    results: [Results; 2],
}

#[derive(Clone)]
struct Results {
    outputs: Outputs,
    /// The lanes that write.
    lanes: u64,
    /// Set if some input was undefined. Only then does `undefined` have a meaning.
    origin: Option<Origin>,
    undefined: Outputs,
}

impl Workspace {
    pub fn new() -> Box<Self> {
        let outputs = Outputs { values: Values::ZERO, flags: [0; 64] };
        let results = Results { undefined: outputs.clone(), outputs, lanes: 0, origin: None };
        Box::new(Workspace { inputs: [Values::ZERO; 4], results: [results.clone(), results] })
    }
}

pub fn execute_pair(pair: &[Alu; 2], wave: &mut Wave, workspace: &mut Workspace) -> Result<(), Fault> {
    if wave.indexes_vgprs {
        return Err(Fault::unknown("packed operations on indexed registers"));
    }
    run(pair, wave, workspace);
    Ok(())
}

#[inline(never)]
fn run(alus: &[Alu], wave: &mut Wave, workspace: &mut Workspace) {
    accelerated(
        #[inline(always)]
        || {
            for (alu, results) in alus.iter().zip(&mut workspace.results) {
                alu.compute(wave, &mut workspace.inputs, results);
            }
            for (alu, results) in alus.iter().zip(&workspace.results) {
                alu.write(wave, results);
            }
        },
    );
}

impl Alu {
    #[inline(always)]
    pub fn execute(&self, wave: &mut Wave, workspace: &mut Workspace) -> Result<(), Fault> {
        if wave.indexes_vgprs || self.relative != 0 {
            run(&[self.indexed(wave)?], wave, workspace);
        } else {
            run(std::slice::from_ref(self), wave, workspace);
        }
        Ok(())
    }

    /// This operation with M0 added to some register numbers.
    ///
    /// An index out of range is harmless until its result is used, so LLVM may execute one ahead of its guard.
    #[cold]
    fn indexed(&self, wave: &Wave) -> Result<Alu, Fault> {
        let used = if self.relative != 0 { u32::MAX } else { 0xf0ff };
        let m0 = wave.sgprs.get(sgprs::M0).map(|bits| bits & used).require(None, "a register's index")?;
        let (operands, offset) = if self.relative != 0 { (self.relative, m0) } else { (m0 >> 12, m0 & 0xff) };
        let moved = |index: u16, bits: u32| {
            let index = u32::from(index).saturating_add(offset);
            if index as usize + bits.div_ceil(32) as usize <= wave.vgprs.len() { Ok(index as u16) } else { Err(index) }
        };
        let mut alu = self.clone();
        for (position, source) in alu.sources.iter_mut().enumerate().take(3) {
            if let (Place::Vgpr(index), 1) = (source.place, operands >> position & 1) {
                source.place = moved(index, source.kind.bits()).map_or_else(Place::Missing, Place::Vgpr);
            }
        }
        if operands & 8 != 0 && !self.scalar {
            alu.destination = self.destination.and_then(|mut destination| {
                destination.index = moved(destination.index, destination.kind.bits()).ok()?;
                Some(destination)
            });
        }
        Ok(alu)
    }

    #[inline(always)]
    fn compute(&self, wave: &Wave, inputs: &mut Inputs, results: &mut Results) {
        let exec = wave.exec();
        results.lanes = match &self.dpp {
            _ if self.scalar => 1,
            Some(dpp) => dpp.writers(exec),
            None => exec,
        };
        results.origin = None;
        for (source, values) in self.sources.iter().zip(inputs.iter_mut()) {
            source.fetch(wave, values);
            let read = if self.dpp.is_some() { low_bits(wave.lanes() as u32) } else { results.lanes };
            if let Some(origin) = source.undefined_origin(wave, read) {
                results.origin = results.origin.max(Some(origin));
            }
        }
        self.permute(&mut inputs[0], exec);
        match results.origin {
            None => self.evaluate(wave, inputs, &mut results.outputs, results.lanes),
            Some(_) => self.probe(wave, inputs, results),
        }
    }

    #[inline(always)]
    fn permute(&self, first_operand: &mut Values, exec: u64) {
        if let Some(dpp) = &self.dpp {
            dpp.permute(&mut first_operand.low, exec);
            if self.sources[0].kind.bits() == 64 {
                dpp.permute(&mut first_operand.high, exec);
            }
        }
    }

    #[inline(always)]
    fn evaluate(&self, wave: &Wave, inputs: &mut Inputs, outputs: &mut Outputs, lanes: u64) {
        let (operation, count) = (&self.operation, 64 - lanes.leading_zeros() as usize);
        for ((source, values), &wanted) in self.sources.iter().zip(inputs.iter_mut()).zip(operation.sources) {
            source.modify(values, wanted, operation.denormals, wave.mode);
        }
        (operation.function)(inputs, outputs, count);
        if let Some(destination) = &self.destination {
            destination.modify(&mut outputs.values, count, operation.denormals, wave.mode);
        }
    }

    /// Finds which bits of the results the undefined bits of the inputs reach.
    #[inline(never)]
    fn probe(&self, wave: &Wave, fetched: &Inputs, results: &mut Results) {
        accelerated(
            #[inline(always)]
            || {
                let mut undefined = [Values::ZERO; 4];
                for (source, bits) in self.sources.iter().zip(&mut undefined) {
                    source.fetch_undefined(wave, bits);
                }
                self.permute(&mut undefined[0], wave.exec());

                let (mut inputs, mut outputs) = ([Values::ZERO; 4], results.outputs.clone());
                results.undefined = Outputs { values: Values::ZERO, flags: [0; 64] };
                for probe in 0..PROBES {
                    for (index, source) in self.sources.iter().enumerate() {
                        let (own, bits, other) =
                            (&fetched[index], &undefined[index], &fetched[usize::from(index == 0)]);
                        fill(&mut inputs[index].low, [&own.low, &bits.low, &other.low], probe, source.identity());
                        if source.kind.bits() == 64 {
                            let rows = [&own.high, &bits.high, &other.high];
                            fill(&mut inputs[index].high, rows, probe, source.identity() + 1);
                        }
                    }
                    self.evaluate(wave, &mut inputs, &mut outputs, results.lanes);
                    if probe == 0 {
                        results.outputs = outputs.clone();
                    }
                    let (first, varying) = (&results.outputs, &mut results.undefined);
                    note_differences(&mut varying.values.low, &first.values.low, &outputs.values.low);
                    note_differences(&mut varying.values.high, &first.values.high, &outputs.values.high);
                    note_differences(&mut varying.flags, &first.flags, &outputs.flags);
                }
            },
        );
    }

    #[inline(always)]
    fn write(&self, wave: &mut Wave, results: &Results) {
        let Results { outputs, lanes, origin, undefined } = results;
        match &self.destination {
            Some(destination) if self.scalar => {
                let bits = origin.map_or(0, |_| undefined.values.low[0].into());
                let (value, origin) = (outputs.values.low[0].into(), origin.unwrap_or(Origin::Vgpr(0)));
                wave.sgprs.set_bits(destination.index as u8, false, value, bits, origin);
            }
            Some(destination) => {
                let bits = if destination.rest == Rest::Preserve { destination.field.mask() } else { u32::MAX };
                let words =
                    [(&outputs.values.low, &undefined.values.low), (&outputs.values.high, &undefined.values.high)];
                for (word, (values, undefined)) in
                    words.into_iter().enumerate().take(destination.kind.bits().div_ceil(32) as usize)
                {
                    let register = &mut wave.vgprs[usize::from(destination.index) + word];
                    register.write(*lanes, bits, values);
                    if let Some(origin) = *origin {
                        register.mark(*lanes, bits, undefined, origin);
                    }
                }
            }
            None => {}
        }
        for &index in &self.flag_destinations {
            // Inactive lanes get zero.
            let flags = lanes_where(&outputs.flags, 1) & lanes;
            let bits = if origin.is_some() { lanes_where(&undefined.flags, 1) & lanes } else { 0 };
            wave.sgprs.set_bits(index, wave.wave64 && !self.scalar, flags, bits, origin.unwrap_or(Origin::Vgpr(0)));
        }
    }
}

#[inline(always)]
fn fill(row: &mut Row, [values, undefined, other]: [&Row; 3], probe: usize, register: u32) {
    for lane in 0..64 {
        row[lane] = values[lane] & !undefined[lane] | filling(probe, register, other[lane]) & undefined[lane];
    }
}

#[inline(always)]
fn note_differences(differences: &mut Row, a: &Row, b: &Row) {
    for lane in 0..64 {
        differences[lane] |= a[lane] ^ b[lane];
    }
}

impl Source {
    #[inline(always)]
    fn spread(&self, bits: u64, values: &mut Values) {
        if let Place::Mask(_) = self.place {
            for (lane, value) in values.low.iter_mut().enumerate() {
                *value = lane_bit(bits, lane) & 1;
            }
        } else {
            values.low = [bits as u32; 64];
            if self.kind.bits() == 64 {
                values.high = [(bits >> 32) as u32; 64];
            }
        }
    }

    #[inline(always)]
    fn fetch(&self, wave: &Wave, values: &mut Values) {
        match self.place {
            Place::Vgpr(index) => {
                values.low = wave.vgprs[usize::from(index)].values;
                if self.kind.bits() == 64 {
                    values.high = wave.vgprs[usize::from(index) + 1].values;
                }
            }
            Place::Uniform(uniform) | Place::Mask(uniform) => self.spread(uniform.bits(&wave.sgprs).0, values),
            Place::LaneNumber => values.low = std::array::from_fn(|lane| lane as u32),
            Place::Missing(_) => {}
        }
    }

    #[inline(always)]
    fn fetch_undefined(&self, wave: &Wave, bits: &mut Values) {
        match self.place {
            Place::Vgpr(index) => {
                bits.low = wave.vgprs[usize::from(index)].undefined_bits();
                if self.kind.bits() == 64 {
                    bits.high = wave.vgprs[usize::from(index) + 1].undefined_bits();
                }
            }
            Place::Uniform(uniform) | Place::Mask(uniform) => self.spread(uniform.bits(&wave.sgprs).1, bits),
            Place::LaneNumber => {}
            Place::Missing(_) => self.spread(u64::MAX, bits),
        }
    }

    /// Where the operand's undefined bits come from, if it has any in `lanes`.
    #[inline(always)]
    fn undefined_origin(&self, wave: &Wave, lanes: u64) -> Option<Origin> {
        let used = self.field.mask() & (low_bits(self.kind.bits()) << self.field.shift) as u32;
        let scalar = |index: u8, wide: bool, used: u64| {
            (wave.sgprs.bits(index, wide).1 & used != 0).then(|| wave.sgprs.origin(index))
        };
        match self.place {
            Place::Vgpr(index) => {
                let registers = &wave.vgprs[usize::from(index)..][..self.kind.bits().div_ceil(32) as usize];
                registers.iter().find(|register| register.doubtful(lanes, used) != 0).map(|register| register.origin)
            }
            Place::Uniform(Uniform::Sgpr { index, wide }) => scalar(index, wide, u64::MAX << 32 | u64::from(used)),
            Place::Mask(Uniform::Sgpr { index, wide }) => scalar(index, wide, lanes),
            Place::Missing(index) => Some(Origin::Vgpr(index)),
            _ => None,
        }
    }

    /// A number that differs between registers.
    fn identity(&self) -> u32 {
        match self.place {
            Place::Vgpr(index) => 256 + u32::from(index),
            Place::Uniform(Uniform::Sgpr { index, .. }) | Place::Mask(Uniform::Sgpr { index, .. }) => index.into(),
            _ => 0,
        }
    }
}
