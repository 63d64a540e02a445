//! Fetches a fragment's elements from the lanes that have them.
//!
//! An index is followed bit by bit. So an element that is the lane's own costs nothing, another lane's costs a shuffle,
//! and only where lanes want different registers of it is there more than one, and a choice.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{ValueId, Values};
use wavefit_ir::matrix::{Layout, Side};
use wavefit_ir::op::Op;

use super::lanes::Part;
use crate::transform::{Cursor, move_bits};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Bit {
    Known(bool),
    /// That bit of a `u32`.
    Of(ValueId, u32),
}

/// A row's or a column's number, or a lane's, from its lowest bit.
pub type Index = [Bit; 8];

/// The index that is so far from the first that a side gives to `thread`.
pub fn index(side: Side, thread: ValueId, offset: u32) -> Index {
    let mut index = std::array::from_fn(|bit| Bit::Known(offset >> bit & 1 == 1));
    side.bits().for_each(|(own, bit)| index[own as usize] = Bit::Of(thread, bit));
    index
}

/// It serves within one region.
pub struct Exchange {
    lane: ValueId,
    shuffled: HashMap<(ValueId, Index), ValueId>,
}

impl Exchange {
    pub fn new(lane: ValueId) -> Exchange {
        Exchange { lane, shuffled: HashMap::new() }
    }

    /// The elements of a part as another layout has them. A side of 1 is repeated.
    pub fn convert(&mut self, cursor: &mut Cursor<'_>, part: &Part, layout: Layout, shape: [u32; 2]) -> Values {
        let element = |offsets: [u32; 2]| {
            self.element(cursor, part, [0, 1].map(|axis| index(layout.sides[axis], self.lane, offsets[axis])))
        };
        layout.offsets(shape).into_iter().map(element).collect()
    }

    pub fn element(&mut self, cursor: &mut Cursor<'_>, part: &Part, place: [Index; 2]) -> ValueId {
        let (mut source, mut ranks) = (self.own_lane(), [0; 2]);
        for axis in (0..2).filter(|&axis| part.shape[axis] > 1) {
            let side = part.layout.sides[axis];
            side.bits().for_each(|(own, bit)| source[bit as usize] = place[axis][own as usize]);
            for (weight, own) in (0..place[axis].len()).filter(|own| side.index_mask() >> own & 1 == 0).enumerate() {
                match place[axis][own] {
                    Bit::Known(is_set) => ranks[axis] |= usize::from(is_set) << weight,
                    Bit::Of(number, bit) => {
                        let [clear, set] = [false, true].map(|is_set| {
                            let mut settled = place;
                            settled[axis][own] = Bit::Known(is_set);
                            self.element(cursor, part, settled)
                        });
                        let masked = cursor.and(number, 1u32 << bit);
                        let is_clear = cursor.eq(masked, 0);
                        return cursor.select(is_clear, clear, set);
                    }
                }
            }
        }
        let minor = part.layout.minor;
        let line = (part.shape[minor] / part.layout.sides[minor].threads()) as usize;
        self.shuffle(cursor, part.elements[ranks[1 - minor] * line + ranks[minor]], source)
    }

    fn own_lane(&self) -> Index {
        std::array::from_fn(|bit| Bit::Of(self.lane, bit as u32))
    }

    fn shuffle(&mut self, cursor: &mut Cursor<'_>, value: ValueId, source: Index) -> ValueId {
        if source == self.own_lane() || cursor.known(value).is_some() {
            return value;
        }
        *self.shuffled.entry((value, source)).or_insert_with(|| {
            let mut lane = cursor.number(Scalar::U32, 0);
            for (place, bit) in (0..).zip(source) {
                let term = match bit {
                    Bit::Known(is_set) => cursor.number(Scalar::U32, u32::from(is_set) << place),
                    Bit::Of(number, bit) => move_bits(cursor, number, [(place, bit)].into_iter()),
                };
                lane = cursor.or(lane, term);
            }
            cursor.op(Op::WaveShuffle, &[value, lane])
        })
    }
}
