//! Sizes, and the axes of parallel ranges.

use wavefit::Scalar;

use super::arrays::{Access, Content, Part};
use super::indices::plus;
use super::scope::{Counter, Dim, Leaves};
use super::values::{literal, whole_number};
use super::{Generator, when};
use crate::Feature;

/// Lengths at and beside the multiples that waves, blocks and wide accesses care about.
const LENGTHS: [usize; 34] = [
    1, 2, 3, 4, 5, 7, 8, 12, 16, 31, 32, 33, 63, 64, 65, 100, 128, 255, 256, 257, 260, 512, 768, 1000, 1023, 1024,
    1025, 1028, 2048, 2051, 3072, 3076, 4096, 4099,
];

/// One axis of a parallel loop.
pub(super) struct Axis {
    pub name: String,
    pub range: String,
    pub counter: Counter,
}

impl Generator<'_> {
    /// A new size with this value.
    pub(super) fn size(&mut self, length: usize) -> Dim {
        let size = Dim { text: self.name("n"), length };
        self.sizes.push(size.clone());
        size
    }

    /// An axis of a length in `least..=most`: a size that is already there, a new one, or a number.
    pub(super) fn dim(&mut self, least: usize, most: usize) -> Dim {
        let notable: Vec<_> = LENGTHS.into_iter().filter(|&length| length <= most).collect();
        // The greater of two, since large ranges are rare enough already.
        let notable = self.choices.pick(&notable).max(self.choices.pick(&notable));
        let any = self.choices.within(1..=most);
        let length = self.choices.weighted(&[(30, notable), (12, any), (when(least == 0, 1), 0)]);
        self.dim_of(length, |old| (least..=most).contains(&old))
    }

    fn dim_of(&mut self, length: usize, will_do: impl Fn(usize) -> bool) -> Dim {
        let old: Vec<_> = self.sizes.iter().rev().filter(|size| will_do(size.length)).cloned().collect();
        match (self.choices.weighted(&[(2, "number"), (4, "new"), (4, "old")]), self.choices.pick_any(&old)) {
            ("number", _) if length > 0 => Dim::constant(length),
            ("old", Some(old)) => old,
            _ => self.size(length),
        }
    }

    /// An axis of at most `most` iterations, or else of one `step`. Their number is a multiple of `step`.
    pub(super) fn axis(&mut self, most: usize, step: usize) -> Axis {
        let dim = if step == 1 {
            self.dim(0, most)
        } else {
            let length = step * self.choices.within(1..=(most / step).clamp(1, 4));
            self.dim_of(length, |old| old == length)
        };
        let name = self.name("i");
        let (length, end) = (dim.length as i64, dim.text.clone());
        let mut counter = Counter { text: name.clone(), low: 0, high: length, dim };
        let forms = [
            (40, "plain"),
            (when(step == 1, 10), "inner"),
            (8, "shifted"),
            (3, "narrow"),
            (3, "stored"),
            (4, "computed"),
            (1, "reversed"),
        ];
        let range = match self.choices.weighted(&forms) {
            "plain" => format!("0..{end}"),
            "inner" => {
                let (before, after) = self.choices.pick(&[(1, 1), (0, 1), (1, 0), (2, 2), (4, 4), (4, 0), (3, 1)]);
                (counter.low, counter.high) = (before, length - after);
                format!("{before}..{}", plus(&end, -after))
            }
            "shifted" => {
                let start = self.start(length);
                counter.text = format!("({name} - {start})");
                format!("{start}..{start} + {end}")
            }
            "narrow" => {
                let ty = self.choices.pick(&[Scalar::I32, Scalar::U32, Scalar::U16, Scalar::I16, Scalar::U64]);
                format!("0u8..{}", self.argument(whole_number(ty, length)))
            }
            "stored" => {
                self.note(Feature::BoundFromMemory);
                let ty = self.choices.pick(&[Scalar::I64, Scalar::I32, Scalar::U32, Scalar::U16]);
                let global = self.add_global(ty, vec![Dim::constant(1)], Content::Known(length));
                format!("0..{}[0]", self.claim(global, Access::Read, Part::Whole).name)
            }
            "computed" => {
                self.note(Feature::ComputedBound);
                let less = format!("{} * {step}", self.below(3, Scalar::I64, Leaves::Anything));
                if self.choices.percent(30) { format!("{less}..{end}") } else { format!("0..{end} - {less}") }
            }
            _ => {
                self.note(Feature::ReversedRange);
                format!("{end}..{}", self.choices.pick(&["0", "-3", "-9223372036854775807"]))
            }
        };
        self.note_if(counter.width() == 0, Feature::EmptyRange);
        Axis { name, range, counter }
    }

    /// The start of a range of this length: below zero, or where an index stops fitting 32 or 64 bits.
    fn start(&mut self, length: i64) -> String {
        let half = length / 2;
        let starts =
            [-1, -half, -length - 3, 5, 256, (1 << 31) - half, (1 << 31) - length, -(1 << 31) - half, (1 << 32) - half];
        let start = self.choices.pick(&[&starts[..], &[i64::MAX - length, i64::MIN]].concat());
        self.note_if(start < 0, Feature::NegativeStart);
        self.note_if(start.unsigned_abs() > 1 << 30, Feature::HugeStart);
        if self.choices.percent(50) { self.argument(start.into()) } else { literal(start.into()) }
    }
}
