//! Scalar integer instructions: their operands, SCC, and the forms that save EXEC.

mod operations;

use crate::fault::Fault;
use crate::isa::context::Uniform;
use crate::isa::syntax::{Operand, Statement, Value};
use crate::isa::usage::Span;
use crate::isa::{Context, Usage};
use crate::state::{Origin, PROBES, Sgprs, filling, low_bits, sgprs};

use operations::Function;

#[derive(Clone, Copy)]
struct Destination {
    index: u8,
    wide: bool,
}

pub struct Scalar {
    function: Function,
    /// The two operands, then SCC if the function reads it.
    sources: [Uniform; 3],
    destination: Destination,
    /// Gets EXEC as it was before.
    saved_exec: Option<u8>,
}

pub fn decode(statement: &Statement<'_>, context: &Context) -> Result<Option<Scalar>, Fault> {
    let name = statement.name.replace("_saveexec", "");
    let Some(function) = operations::lookup(&name) else { return Ok(None) };
    let wide = name.ends_with("64");
    let source = |operand: &Operand<'_>| match operand.value {
        Value::Literal(bits) if name.ends_with("i64") => Ok(Uniform::Constant(bits as i32 as u64)),
        // The 16 bits of the SOPK encoding.
        _ if name.contains("k_") && !name.starts_with("s_pack") && !matches!(operand.value, Value::Sgpr { .. }) => {
            let bits = operand.immediate()?;
            Ok(Uniform::Constant(if name.ends_with("u32") { bits as u16 as u64 } else { bits as i16 as u64 }))
        }
        _ => Uniform::new(operand, wide),
    };
    let destination = |operand: &Operand<'_>| {
        let wide = if let Value::Sgpr { count, .. } = operand.value { count == 2 } else { wide };
        Ok::<_, Fault>(Destination { index: context.scalar_destination(operand, 1 + u8::from(wide))?, wide })
    };

    let mut saved_exec = None;
    let (destination, a, b) = match statement.operands.as_slice() {
        [a, b] if name.contains("cmp") => (Destination { index: sgprs::DISCARD, wide }, source(a)?, source(b)?),
        [saved, a] if name != statement.name => {
            saved_exec = Some(context.scalar_destination(saved, 1 + u8::from(wide))?);
            (Destination { index: sgprs::EXEC, wide }, source(a)?, Uniform::Sgpr { index: sgprs::EXEC, wide })
        }
        [result, a] if operations::updates_destination(&name) => (destination(result)?, source(a)?, source(result)?),
        [result, a] => (destination(result)?, source(a)?, Uniform::Constant(0)),
        [result, a, b] => (destination(result)?, source(a)?, source(b)?),
        _ => return Err(statement.unknown_form()),
    };
    let scc = match function {
        Function::Select | Function::Carry(_) => Uniform::Sgpr { index: sgprs::SCC, wide: false },
        _ => Uniform::Constant(0),
    };
    Ok(Some(Scalar { function, sources: [a, b, scc], destination, saved_exec }))
}

/// A result and the new SCC, if the instruction sets it.
type Outcome = (u64, Option<bool>);

impl Scalar {
    pub fn note(&self, usage: &mut Usage) {
        usage.reads.extend(self.sources.into_iter().filter_map(Span::of));
        let written = [self.destination.index].into_iter().chain(self.saved_exec);
        usage.writes.extend(written.map(|index| Span::sgprs(index, 1 + u8::from(self.destination.wide))));
    }

    #[inline(always)]
    fn evaluate(&self, a: u64, b: u64, scc: u64) -> Outcome {
        let with_scc = |(result, scc)| (result, Some(scc));
        match self.function {
            Function::Plain(function) => (function(a, b), None),
            Function::Nonzero(function) => {
                let result = function(a, b) & low_bits(if self.destination.wide { 64 } else { 32 });
                (result, Some(result != 0))
            }
            Function::Flag(function) => with_scc(function(a, b)),
            Function::Test(function) => (0, Some(function(a, b))),
            Function::Carry(function) => with_scc(function(a, b, scc & 1 != 0)),
            Function::Select => (if scc & 1 != 0 { a } else { b }, None),
        }
    }

    #[inline(always)]
    pub fn execute(&self, sgprs: &mut Sgprs) {
        let [a, b, scc] = &self.sources;
        let inputs = [a.bits(sgprs), b.bits(sgprs), scc.bits(sgprs)];
        let ((result, scc), (undefined, undefined_scc), origin) = if inputs[0].1 | inputs[1].1 | inputs[2].1 == 0 {
            (self.evaluate(inputs[0].0, inputs[1].0, inputs[2].0), (0, false), Origin::Vgpr(0))
        } else {
            self.probe(inputs, sgprs)
        };
        if let Some(saved) = self.saved_exec {
            sgprs.set_bits(saved, self.destination.wide, inputs[1].0, inputs[1].1, origin);
        }
        sgprs.set_bits(self.destination.index, self.destination.wide, result, undefined, origin);
        if let Some(scc) = scc {
            sgprs.set_bits(sgprs::SCC, false, scc.into(), undefined_scc.into(), origin);
        }
    }

    /// The outcome with undefined inputs, which of its bits they reach, and where they came from.
    #[inline(never)]
    fn probe(&self, inputs: [(u64, u64); 3], sgprs: &Sgprs) -> (Outcome, (u64, bool), Origin) {
        let register = |source: usize| match self.sources[source] {
            Uniform::Sgpr { index, .. } if inputs[source].1 != 0 => Some(index),
            _ => None,
        };
        let outcomes: [Outcome; PROBES] = std::array::from_fn(|probe| {
            let [a, b, scc] = std::array::from_fn(|source| {
                let ((value, undefined), other) = (inputs[source], inputs[usize::from(source == 0)].0);
                let index = register(source).unwrap_or(0).into();
                let (low, high) =
                    (filling(probe, index, other as u32), filling(probe, index + 1, (other >> 32) as u32));
                value & !undefined | (u64::from(low) | u64::from(high) << 32) & undefined
            });
            self.evaluate(a, b, scc)
        });
        let first = outcomes[0];
        let varying = outcomes
            .iter()
            .fold((0, false), |(bits, scc), other| (bits | (first.0 ^ other.0), scc || first.1 != other.1));
        let origin = (0..3).filter_map(register).map(|index| sgprs.origin(index)).max();
        (first, varying, origin.unwrap_or(Origin::Sgpr(0)))
    }
}
