//! What an access costs the memory: the segments of global memory that it touches, and its conflicts in LDS.

use crate::state::{lanes_of, low_bits};

const SEGMENT_BYTES: u64 = 64;

/// The distinct aligned segments that runs of `bytes` touch, from addresses in ascending order.
#[inline(always)]
pub fn segments_of_sorted(addresses: &[u64], bytes: u32) -> u64 {
    let (first, end) =
        (|at: u64| at / SEGMENT_BYTES, |at: u64| at.wrapping_add(u64::from(bytes) - 1) / SEGMENT_BYTES + 1);
    let Some((&lowest, rest)) = addresses.split_first() else { return 0 };
    let new = rest.iter().zip(addresses).map(|(&at, &before)| end(at).wrapping_sub(first(at).max(end(before))));
    new.fold(end(lowest).wrapping_sub(first(lowest)), u64::wrapping_add)
}

#[inline(always)]
pub fn segments(lanes: u64, addresses: &[u64; 64], bytes: u32) -> u64 {
    let count = lanes.count_ones() as usize;
    if count > 0 && lanes == low_bits(count as u32) {
        let steps = || addresses[1..count].iter().zip(addresses).map(|(at, before)| at.wrapping_sub(*before));
        // Most accesses are one run of bytes, and nearly all the others ascend.
        if steps().fold(0, |gaps, step| gaps | (step ^ u64::from(bytes))) == 0 {
            return segments_of_sorted(&addresses[..1], bytes * count as u32);
        } else if steps().fold(0, |signs, step| signs | step) >> 63 == 0 {
            return segments_of_sorted(&addresses[..count], bytes);
        }
    }
    let active = &mut [0; 64][..count];
    active.iter_mut().zip(lanes_of(lanes)).for_each(|(active, lane)| *active = addresses[lane]);
    active.sort_unstable();
    segments_of_sorted(active, bytes)
}

/// The passes over LDS that an access takes beyond the fewest. A bank is four bytes wide.
///
/// One pass serves as many neighbouring lanes as could fill the banks. It is repeated for each further word that they
/// want of one bank, and lanes that want the same word share it.
#[inline(always)]
pub fn bank_conflicts(lanes: u64, addresses: &[u64; 64], bytes: u32, banks: u32) -> u64 {
    // A wide access takes its banks together, as if they were one.
    let width = bytes.max(4).next_power_of_two().trailing_zeros();
    let words = &mut [0; 64];
    words.iter_mut().zip(addresses).for_each(|(word, &address)| *word = address as u32 >> width);
    match (banks * 4) >> width {
        64 => conflicts::<64>(lanes, words),
        32 => conflicts::<32>(lanes, words),
        16 => conflicts::<16>(lanes, words),
        _ => conflicts::<8>(lanes, words),
    }
}

#[inline(always)]
fn conflicts<const BANKS: usize>(lanes: u64, words: &[u32; 64]) -> u64 {
    let mut total = 0;
    for (pass, words) in words.as_chunks::<BANKS>().0.iter().enumerate() {
        let lanes = lanes >> (pass * BANKS) & low_bits(BANKS as u32);
        // Words that all lie in one row of the banks, or that each have their own bank, need no closer look.
        let rows = words.iter().fold(0, |differences, word| differences | (word ^ words[0]));
        if lanes == 0 || rows < BANKS as u32 {
            continue;
        }
        let taken = words.iter().fold(0u64, |banks, word| banks | 1 << (word % BANKS as u32));
        if taken != low_bits(BANKS as u32) {
            total += fullest_bank(lanes, words) - 1;
        }
    }
    total
}

#[inline(never)]
fn fullest_bank<const BANKS: usize>(lanes: u64, words: &[u32; BANKS]) -> u64 {
    // For each bank, the lanes that were the first to want one of its words.
    let mut firsts = [0u64; BANKS];
    for lane in lanes_of(lanes) {
        let firsts = &mut firsts[words[lane] as usize % BANKS];
        if lanes_of(*firsts).all(|first| words[first] != words[lane]) {
            *firsts |= 1 << lane;
        }
    }
    firsts.iter().map(|firsts| u64::from(firsts.count_ones())).max().unwrap_or(1)
}
