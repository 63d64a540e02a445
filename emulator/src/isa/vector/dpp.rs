//! DPP: an instruction's first operand comes from another lane.

use crate::fault::Fault;
use crate::isa::syntax::{Modifiers, unknown_modifier};
use crate::state::Row;

pub struct Dpp {
    /// The lane that each lane reads, if there is one.
    from: [Option<u8>; 64],
    /// The lanes that `row_mask` and `bank_mask` let write.
    enabled: u64,
    /// Whether a lane with nothing to read takes zero. Otherwise it does not write.
    reads_zero: bool,
    reads_inactive: bool,
}

/// A pattern gives the lane to read from the lane that reads and the modifier's number.
type Pattern = fn(u8, u8) -> Option<u8>;

fn in_row(lane: u8, place: u8) -> Option<u8> {
    (place < 16).then_some(lane & !15 | place & 15)
}

const PATTERNS: [(&str, Pattern); 13] = [
    ("row_shl", |lane, by| in_row(lane, lane % 16 + by)),
    ("row_shr", |lane, by| in_row(lane, (lane % 16).checked_sub(by)?)),
    ("row_ror", |lane, by| in_row(lane, lane.wrapping_sub(by) % 16)),
    ("row_mirror", |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", |lane, _| Some(lane ^ 7)),
    ("row_share", in_row),
    ("row_newbcast", in_row),
    ("row_xmask", |lane, mask| Some(lane ^ mask)),
    ("row_bcast", |lane, last| if last == 15 { (lane & !15).checked_sub(1) } else { (lane >= 32).then_some(31) }),
    ("wave_shl", |lane, _| (lane < 63).then_some(lane + 1)),
    ("wave_shr", |lane, _| lane.checked_sub(1)),
    ("wave_rol", |lane, _| Some((lane + 1) % 64)),
    ("wave_ror", |lane, _| Some((lane + 63) % 64)),
];

impl Dpp {
    pub fn decode(modifiers: &mut Modifiers<'_>) -> Result<Option<Dpp>, Fault> {
        let groups = |name: &str, size: usize, list: Vec<u8>| {
            if list.len() != size || list.iter().any(|&place| usize::from(place) >= size) {
                return Err(unknown_modifier(name, ""));
            }
            Ok(std::array::from_fn(|lane| Some((lane - lane % size) as u8 + list[lane % size])))
        };
        let mut reads_zero = false;
        let from = if let Some(list) = modifiers.list("dpp8")? {
            reads_zero = true;
            groups("dpp8", 8, list)?
        } else if let Some(list) = modifiers.list("quad_perm")? {
            groups("quad_perm", 4, list)?
        } else {
            let found = PATTERNS.iter().find_map(|(name, pattern)| Some((modifiers.take(name)?, pattern)));
            let Some((number, pattern)) = found else { return Ok(None) };
            std::array::from_fn(|lane| pattern(lane as u8, number.parse::<u8>().unwrap_or(0) % 32))
        };
        let rows = modifiers.integer("row_mask")?.unwrap_or(0xf);
        let banks = modifiers.integer("bank_mask")?.unwrap_or(0xf);
        let enabled =
            (0..64).fold(0, |mask, lane| mask | ((rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1) as u64) << lane);
        reads_zero |= modifiers.flag("bound_ctrl");
        Ok(Some(Dpp { from, enabled, reads_zero, reads_inactive: modifiers.flag("fi") }))
    }

    fn source(&self, lane: usize, exec: u64) -> Option<usize> {
        self.from[lane].filter(|&from| self.reads_inactive || exec >> from & 1 != 0).map(usize::from)
    }

    /// The lanes that write a result.
    pub fn writers(&self, exec: u64) -> u64 {
        let reading = (0..64).fold(0, |mask, lane| mask | u64::from(self.source(lane, exec).is_some()) << lane);
        exec & self.enabled & if self.reads_zero { u64::MAX } else { reading }
    }

    pub fn permute(&self, row: &mut Row, exec: u64) {
        *row = std::array::from_fn(|lane| self.source(lane, exec).map_or(0, |from| row[from]));
    }
}
