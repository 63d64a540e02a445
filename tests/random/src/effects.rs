//! What a run leaves behind, and when two runs count as the same.

use wavefit::{Constant, Scalar};

use crate::{Appended, Buffer, Launch};

/// How a run ended.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Finished(Effects),
    /// An `assert` or an index check failed. Other iterations may or may not have run, so nothing else is defined.
    Stopped {
        message: String,
        line: Option<u32>,
    },
}

/// The results, memory and prints of a run, with all that the language leaves open made the same.
#[derive(Clone, Debug)]
pub(crate) struct Effects {
    results: Vec<(Scalar, u64)>,
    buffers: Vec<(Scalar, Vec<u64>)>,
    printed: Vec<String>,
    tolerances: Vec<(usize, Vec<f64>)>,
}

/// The same bits for every NaN.
fn canonical(ty: Scalar, bits: u64) -> u64 {
    let is_nan = ty.is_float() && Constant::from_bits(ty, bits).to_f64().is_nan();
    if is_nan { Constant::from(f32::NAN).cast(ty).bits() } else { bits }
}

fn show(ty: Scalar, bits: u64) -> String {
    format!("{} ({bits:#x})", Constant::from_bits(ty, bits))
}

impl Effects {
    pub fn new(results: &[Constant], buffers: &[Buffer], mut printed: Vec<String>, launch: &Launch) -> Effects {
        let results = results.iter().map(|result| (result.ty(), canonical(result.ty(), result.bits()))).collect();
        let mut buffers: Vec<(Scalar, Vec<u64>)> = buffers
            .iter()
            .map(|buffer| (buffer.ty, buffer.words().map(|bits| canonical(buffer.ty, bits)).collect()))
            .collect();
        for Appended { list, count } in &launch.appended {
            let length = buffers[count.buffer].1[count.offset].min(list.shape[0] as u64) as isize;
            let places = (0..length).map(|index| list.offset.wrapping_add_signed(index * list.strides[0]));
            let words = &mut buffers[list.buffer].1;
            let mut sorted: Vec<_> = places.clone().map(|place| words[place]).collect();
            sorted.sort_unstable();
            places.zip(sorted).for_each(|(place, bits)| words[place] = bits);
        }
        printed.sort_unstable();
        Effects { results, buffers, printed, tolerances: launch.tolerances.clone() }
    }

    fn difference(&self, expected: &Effects) -> Option<String> {
        if self.results != expected.results {
            let [got, expected] = [self, expected]
                .map(|effects| effects.results.iter().map(|&(ty, bits)| show(ty, bits)).collect::<Vec<_>>().join(", "));
            return Some(format!("the results are {got}, not {expected}"));
        }
        for (number, ((ty, got), (_, expected))) in self.buffers.iter().zip(&expected.buffers).enumerate() {
            let tolerances = self.tolerances.iter().find(|(buffer, _)| *buffer == number);
            let is_close = |place: usize| {
                let [got, expected] = [got, expected].map(|words| Constant::from_bits(*ty, words[place]).to_f64());
                tolerances.is_some_and(|(_, tolerances)| {
                    tolerances[place].is_infinite() || (got - expected).abs() <= tolerances[place]
                })
            };
            let mut wrong = (0..got.len()).filter(|&place| got[place] != expected[place] && !is_close(place));
            if let Some(place) = wrong.next() {
                let (got, expected, others) = (show(*ty, got[place]), show(*ty, expected[place]), wrong.count());
                return Some(format!(
                    "element {place} of buffer {number} is {got}, not {expected}; {others} more differ"
                ));
            }
        }
        let (got, expected) = (&self.printed, &expected.printed);
        let place = (0..got.len().max(expected.len())).find(|&place| got.get(place) != expected.get(place))?;
        Some(format!("of the sorted prints, number {place} is {:?}, not {:?}", got.get(place), expected.get(place)))
    }
}

impl Ending {
    /// The first way in which this differs from what was expected.
    pub fn difference(&self, expected: &Ending) -> Option<String> {
        match (self, expected) {
            (Ending::Finished(got), Ending::Finished(expected)) => got.difference(expected),
            _ => {
                let [got, expected] = [self, expected].map(|ending| match ending {
                    Ending::Finished(_) => "a normal end".into(),
                    Ending::Stopped { message, line: None } => format!("`{message}`"),
                    Ending::Stopped { message, line: Some(line) } => format!("`{message}` on line {line}"),
                });
                (got != expected).then(|| format!("the run came to {got}, not {expected}"))
            }
        }
    }

    /// This ending as far as another text of the same module must share it, whose lines and names are others.
    pub fn in_any_text(self) -> Ending {
        match self {
            Ending::Stopped { message, .. } => {
                Ending::Stopped { message: message.split('`').step_by(2).collect(), line: None }
            }
            finished => finished,
        }
    }
}
