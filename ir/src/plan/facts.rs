//! The table of the facts about a launch's arrays that a variant may rely on.
//!
//! A row is all that a new fact needs: launches test it, variants and bundles record it, and a bundle's variant is
//! taken only if its facts hold. A pass then asks for it with [`Facts::contains`].

use std::ops::{BitAnd, BitOr, Range};

use smallvec::SmallVec;

use super::{ArrayUse, ROW_ALIGNMENT};
use crate::Scalar;

/// Below this, byte offsets fit 32 bits, signed or not.
const SMALL_BYTES: i128 = 1 << 31;

/// An array, as far as facts go.
#[derive(Clone, Debug)]
pub struct Placement<'a> {
    /// That of the element with all indices zero.
    pub address: u64,
    /// The type of its elements.
    pub ty: Scalar,
    /// Its length along each axis.
    pub shape: &'a [usize],
    /// The step along each axis, in elements.
    pub strides: &'a [isize],
    /// The elements from its lowest to past its highest, counted from that one.
    pub reach: Range<i128>,
    /// Whether it is in coarse-grained device memory.
    pub is_coarse: bool,
}

/// The bytes that a task may access through an array.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The addresses from its lowest element to the end of its highest.
    pub span: Range<u64>,
    /// It is runs of this many bytes, which start at multiples of `period` after the lowest address.
    run: u64,
    period: u64,
    /// A number that it shares only with other fields of one array.
    pub siblings: Option<u64>,
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Footprint {
    /// That of an array that may be anywhere.
    pub const ANYWHERE: Footprint = Footprint { span: 0..u64::MAX, run: u64::MAX, period: 0, siblings: None };

    /// The array must lie within the address space.
    pub fn of(array: &Placement<'_>) -> Footprint {
        let size = array.ty.bytes() as u64;
        let byte = |element: i128| (i128::from(array.address) + element * i128::from(size)) as u64;
        let span = byte(array.reach.start)..byte(array.reach.end);
        let axes = array.shape.iter().zip(array.strides).filter(|&(&length, _)| length > 1 && !span.is_empty());
        let mut axes: SmallVec<[_; 4]> =
            axes.map(|(&length, stride)| (stride.unsigned_abs() as u64 * size, length as u64)).collect();
        axes.sort_unstable();
        let (mut run, mut period) = (size, 0);
        for (step, length) in axes {
            if step <= run { run += step * (length - 1) } else { period = gcd(period, step) }
        }
        Footprint { span, run, period, siblings: None }
    }

    /// Whether no byte is in both. Columns of one matrix, and fields of one array of records, lie between each other.
    fn is_apart_from(&self, other: &Footprint) -> bool {
        let interleave = || {
            let period = gcd(self.period, other.period);
            let (first, second) = if self.span.start <= other.span.start { (self, other) } else { (other, self) };
            let distance = (second.span.start - first.span.start).checked_rem(period);
            distance.is_some_and(|distance| first.run <= distance && second.run <= period - distance)
        };
        self.span.end <= other.span.start
            || other.span.end <= self.span.start
            || (self.siblings.is_some() && self.siblings == other.siblings)
            || interleave()
    }
}

/// A row of the table.
pub struct Fact {
    /// The set of it alone.
    pub alone: Facts,
    /// What bundles and `wavefit inspect` call it. It never changes.
    pub name: &'static str,
    /// What a profile says of a variant without it, unless that is usual.
    pub lack: Option<&'static str>,
    test: Test,
}

enum Test {
    /// It holds of every array of the task.
    Every(fn(&Placement<'_>) -> bool),
    /// It holds of those that the task accesses atomically.
    Atomic(fn(&Placement<'_>) -> bool),
    /// It holds of those that the task writes.
    Written(fn(&Placement<'_>) -> bool),
    /// It holds of the bytes of every two arrays of which the task writes one.
    WrittenPairs(fn(&Footprint, &Footprint) -> bool),
}

/// A set of facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Facts(u8);

macro_rules! facts {
    ($($(#[$doc:meta])* $fact:ident $name:literal $lack:expr, $test:expr;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "it only numbers the constants")]
        enum Bit { $($fact),* }

        impl Facts {
            $($(#[$doc])* pub const $fact: Facts = Facts(1 << Bit::$fact as u8);)*
            /// The table.
            pub const ROWS: &[Fact] = &[$(Fact { alone: Facts::$fact, name: $name, lack: $lack, test: $test }),*];
        }
    };
}

facts! {
    /// No stride is negative, and every array spans less than 2 GiB. A launch adds [`SMALL_LENGTH`](super::SMALL_LENGTH).
    SMALL "small" Some("64-bit"), Test::Every(|array| {
        array.reach.start == 0 && array.reach.end < SMALL_BYTES / array.ty.bytes() as i128
    });
    /// No array that is written overlaps another.
    NO_ALIAS "apart" Some("overlapping"), Test::WrittenPairs(Footprint::is_apart_from);
    /// All that is accessed atomically is coarse-grained device memory.
    COARSE "coarse" Some("fine-grained"), Test::Atomic(|array| array.is_coarse);
    /// Every row of every array starts at a multiple of [`ROW_ALIGNMENT`].
    ALIGNED "aligned" None, Test::Every(rows_are_aligned);
    /// No two indices of an array that is written name one element. Mappings rely on it, and variants do not.
    INJECTIVE "injective" None, Test::Written(is_injective);
}

/// Whether each axis steps over all that the axes with shorter strides reach.
fn is_injective(array: &Placement<'_>) -> bool {
    let axes = || array.shape.iter().zip(array.strides).enumerate().filter(|(_, (length, _))| **length > 1);
    axes().all(|(axis, (_, stride))| {
        let finer = axes().filter(|&(other, (_, own))| other != axis && own.unsigned_abs() <= stride.unsigned_abs());
        let reaches = finer.map(|(_, (length, own))| (length - 1).saturating_mul(own.unsigned_abs()));
        reaches.fold(0, usize::saturating_add) < stride.unsigned_abs()
    })
}

fn rows_are_aligned(array: &Placement<'_>) -> bool {
    let step = ROW_ALIGNMENT as usize / array.ty.bytes();
    let mut outer_axes = array.shape.iter().zip(array.strides).rev().skip(1);
    array.address.is_multiple_of(ROW_ALIGNMENT)
        && outer_axes.all(|(&length, stride)| length == 1 || stride.unsigned_abs().is_multiple_of(step))
}

impl Facts {
    /// No fact.
    pub const NONE: Facts = Facts(0);
    /// Every fact, as of new arrays.
    pub const ALL: Facts = Facts((1 << Facts::ROWS.len()) - 1);

    /// Whether it has all of those.
    pub fn contains(self, others: Facts) -> bool {
        self & others == others
    }

    /// The set without those, unless they hold.
    pub fn keeping_if(self, those: Facts, hold: bool) -> Facts {
        if hold { self } else { Facts(self.0 & !those.0) }
    }

    fn of_rows(holds: impl Fn(&Test) -> bool) -> Facts {
        Facts::ROWS.iter().filter(|row| holds(&row.test)).fold(Facts::NONE, |facts, row| facts | row.alone)
    }

    /// Those that an array does not rule out by itself.
    pub fn of_array(array: &Placement<'_>) -> Facts {
        Facts::of_rows(|test| match test {
            Test::Every(test) | Test::Atomic(test) | Test::Written(test) => test(array),
            Test::WrittenPairs(_) => true,
        })
    }

    /// Those that an array with these leaves a task that uses it so.
    pub fn in_use(self, usage: ArrayUse) -> Facts {
        self | Facts::of_rows(|test| match test {
            Test::Atomic(_) => !usage.atomic,
            Test::Written(_) => !usage.written,
            Test::Every(_) | Test::WrittenPairs(_) => false,
        })
    }

    /// Those that two arrays leave a task that writes one of them.
    pub fn of_written_pair(a: &Footprint, b: &Footprint) -> Facts {
        Facts::of_rows(|test| if let Test::WrittenPairs(test) = test { test(a, b) } else { true })
    }
}

impl BitAnd for Facts {
    type Output = Facts;

    fn bitand(self, other: Facts) -> Facts {
        Facts(self.0 & other.0)
    }
}

impl BitOr for Facts {
    type Output = Facts;

    fn bitor(self, other: Facts) -> Facts {
        Facts(self.0 | other.0)
    }
}
