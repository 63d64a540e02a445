//! Judges a device's run against the interpreter's, allowing for all that the language leaves open.
//!
//! The kernel must be free of data races. A value counts as unknown, and is not judged, if it follows from the order of
//! atomics, or from a branch or a conversion that rounding could tip.

use hashbrown::HashSet;

use super::bounds::{Bounded, Liberties};
use super::doubts::Doubts;
use super::memory::decode;
use super::{Argument, Interpreter, View, advance};
use crate::function::Function;
use crate::{Constant, Module, Result};

/// What a device did.
#[derive(Debug)]
pub struct Observed {
    /// The results, or why it failed.
    pub outcome: std::result::Result<Vec<Constant>, String>,
    /// The buffers afterwards.
    pub buffers: Vec<Vec<u8>>,
    /// What it printed, unless some was dropped.
    pub printed: Option<Vec<String>>,
}

/// The results, and the elements of writable arrays, of a run that agrees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// All of them.
    pub values: u64,
    /// Those that could be anything.
    pub unknown: u64,
}

/// What any correct device may do with one launch.
pub struct Reference {
    outcome: Result<Vec<Bounded>>,
    buffers: Vec<Vec<u8>>,
    /// Sorted, since iterations print in any order.
    printed: Vec<String>,
    /// The arrays, each with its name and whether it may be written.
    arrays: Vec<(String, View, bool)>,
    doubts: Doubts,
}

impl Reference {
    /// Interprets a launch. An error is the kernel's own, such as an index out of bounds, and is no failed assert.
    pub fn new(
        module: &Module,
        kernel: &Function,
        arguments: &[Argument],
        buffers: &[Vec<u8>],
        liberties: Liberties,
    ) -> Result<Reference> {
        let arrays: Vec<_> = std::iter::zip(&kernel.params, arguments)
            .filter_map(|(param, argument)| match argument {
                Argument::Array(view) => Some((param.name.clone(), view.clone(), kernel.array(param.value)?.mutable)),
                Argument::Scalar(_) => None,
            })
            .collect();
        let views = || arrays.iter().map(|(_, view, _)| view);
        let is_punned = |own: &&View| views().any(|view| view.buffer == own.buffer && view.element != own.element);
        let mut contended = HashSet::new();
        loop {
            let (known, mut doubts) = (contended.len(), Doubts::new(module, kernel, liberties, contended));
            doubts.punned.extend(views().filter(is_punned).map(|view| view.buffer));
            let (mut interpreter, mut buffers) = (Interpreter::new(module), buffers.to_vec());
            interpreter.wave_size = liberties.wave_size.unwrap_or(interpreter.wave_size);
            let outcome = interpreter.run_with(kernel, arguments, &mut buffers, Some(&mut doubts));
            if doubts.uses_old_values() && doubts.contended.len() > known {
                contended = doubts.contended;
                continue;
            }
            interpreter.printed.sort_unstable();
            return match outcome {
                Err(error) if !doubts.has_failed_assert && !doubts.is_in_doubt => Err(error),
                outcome => Ok(Reference { outcome, buffers, printed: interpreter.printed, arrays, doubts }),
            };
        }
    }

    /// An error describes the first difference that no liberty explains.
    pub fn judge(&self, mut observed: Observed) -> std::result::Result<Coverage, String> {
        let (expected, found) = match (&self.outcome, observed.outcome) {
            (Ok(expected), Ok(found)) => (expected, found),
            (Ok(_), Err(failure)) if !self.doubts.may_fail => {
                return Err(format!("it fails, but the interpreter does not: {failure}"));
            }
            (Err(failure), Ok(_)) if !self.doubts.is_in_doubt => {
                return Err(format!("it does not fail, but the interpreter does: {failure}"));
            }
            _ => {
                let written = self.arrays.iter().filter(|(_, _, is_mutable)| *is_mutable);
                let values =
                    written.map(|(_, view, _)| view.shape.iter().product::<usize>() as u64).sum::<u64>().max(1);
                return Ok(Coverage { values, unknown: values });
            }
        };
        let mut coverage = Coverage::default();
        for (place, (&expected, &found)) in expected.iter().zip(&found).enumerate() {
            coverage.count(expected, found).map_err(|difference| format!("result {place} {difference}"))?;
        }
        for (name, view, _) in
            self.arrays.iter().filter(|(_, view, is_mutable)| *is_mutable && !view.shape.contains(&0))
        {
            self.judge_array(name, view, &mut observed.buffers[view.buffer], &mut coverage)?;
        }
        for (name, View { buffer, .. }, _) in &self.arrays {
            if !self.doubts.spoiled.contains(buffer) && observed.buffers[*buffer] != self.buffers[*buffer] {
                return Err(format!("it changes memory of `{name}` that it may not write"));
            }
        }
        if let Some(mut printed) = observed.printed.filter(|_| !self.doubts.prints_vary) {
            printed.sort_unstable();
            let lines = |place: usize| [&printed, &self.printed].map(|lines| lines.get(place));
            if let Some([found, expected]) = (0..=printed.len()).map(lines).find(|[found, expected]| found != expected)
            {
                let [found, expected] =
                    [found, expected].map(|line| line.map_or("no more".into(), |line| format!("{line:?}")));
                return Err(format!("it prints {found}, but the interpreter gives {expected}"));
            }
        }
        Ok(coverage)
    }

    /// Puts the interpreter's bytes in place of those that agree, so that any difference left is outside the array.
    fn judge_array(
        &self,
        name: &str,
        view: &View,
        buffer: &mut [u8],
        coverage: &mut Coverage,
    ) -> std::result::Result<(), String> {
        let shape: Vec<_> = view.shape.iter().map(|&length| length as u64).collect();
        let (mut index, size) = (vec![0; shape.len()], view.element.bytes());
        loop {
            let offset = index.iter().zip(&view.strides).map(|(&index, stride)| index as isize * stride).sum();
            let position = view.offset.wrapping_add_signed(offset);
            let (expected, found) =
                (&self.buffers[view.buffer][position * size..][..size], &mut buffer[position * size..][..size]);
            let bound = self.doubts.get((view.buffer, position));
            let counted = coverage.count((decode(view.element, expected), bound), decode(view.element, found));
            counted.map_err(|difference| format!("`{name}{index:?}` {difference}"))?;
            found.copy_from_slice(expected);
            if !advance(&mut index, &shape) {
                return Ok(());
            }
        }
    }
}

impl Coverage {
    fn count(&mut self, (expected, bound): Bounded, found: Constant) -> std::result::Result<(), String> {
        self.values += 1;
        self.unknown += u64::from(bound.is_unknown());
        match bound.radius {
            _ if bound.admits(expected, found) => Ok(()),
            0.0 => Err(format!("is {found}, but the interpreter gives {expected}")),
            radius => Err(format!("is {found}, but the interpreter gives {expected}, to within {radius:.1e}")),
        }
    }
}
