//! Divides a range's units among threads.
//!
//! Each starts with a share of its own, the same in each launch, so that its data is still in its cache. When that is
//! done it takes from the others, so that a slow or late thread holds nothing up.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The spans that a share is taken in.
const SPANS: u64 = 16;
/// Long spans are multiples of this, so that they are whole vectors and share no cache line.
const GRAIN: u64 = 64;

/// Units from the first to before the end.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub end: u64,
}

impl Span {
    pub const NONE: Span = Span { first: 0, end: 0 };

    /// Its first units, about this many, and the rest.
    pub fn split(self, units: u64) -> (Span, Span) {
        let middle = self.first.saturating_add(rounded(units.max(1))).min(self.end);
        (Span { end: middle, ..self }, if middle < self.end { Span { first: middle, ..self } } else { Span::NONE })
    }
}

fn rounded(units: u64) -> u64 {
    units.next_multiple_of(if units >= 4 * GRAIN { GRAIN } else { 1 })
}

/// How many of a share's spans are taken.
#[repr(align(128))]
struct Taken(AtomicU64);

pub struct Shares {
    units: u64,
    span_units: u64,
    taken: Vec<Taken>,
}

impl Shares {
    pub fn new(units: u64, threads: usize) -> Shares {
        let span_units = rounded(units.div_ceil(threads as u64 * SPANS));
        Shares { units, span_units, taken: (0..threads).map(|_| Taken(AtomicU64::new(0))).collect() }
    }

    pub fn threads(&self) -> usize {
        self.taken.len()
    }

    /// A span for the thread with this number, which has so far found `emptied` shares empty.
    pub fn claim(&self, thread: usize, emptied: &mut usize) -> Span {
        let (threads, spans) = (self.threads() as u64, self.units.div_ceil(self.span_units));
        while *emptied < self.threads() {
            let owner = (thread + *emptied) % self.threads();
            let [first, end] = [owner, owner + 1].map(|share| share as u64 * spans / threads);
            let span = first + self.taken[owner].0.fetch_add(1, Relaxed);
            if span < end {
                let first = span * self.span_units;
                return Span { first, end: first.saturating_add(self.span_units).min(self.units) };
            }
            *emptied += 1;
        }
        Span::NONE
    }

    /// Leaves nothing to claim.
    pub fn cancel(&self) {
        self.taken.iter().for_each(|taken| taken.0.store(SPANS, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_thread_gets_every_unit_once() {
        for units in [1, 2, 31, 33, 1000, 8193, 1 << 40, u64::MAX] {
            for threads in [1, 2, 3, 64] {
                let (shares, mut emptied) = (Shares::new(units, threads), 0);
                let claims = std::iter::repeat_with(|| shares.claim(threads - 1, &mut emptied));
                let mut spans: Vec<_> = claims.take_while(|&span| span != Span::NONE).collect();
                spans.sort_by_key(|span| span.first);
                let end = spans.iter().try_fold(0, |end, span| (span.first == end).then_some(span.end));
                assert_eq!(end, Some(units), "{units} units, {threads} threads");
            }
        }
    }

    #[test]
    fn nothing_is_claimed_after_a_cancel() {
        let shares = Shares::new(1000, 3);
        shares.cancel();
        assert_eq!(shares.claim(1, &mut 0), Span::NONE);
    }
}
