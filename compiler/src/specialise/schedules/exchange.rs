//! Combines what each thread of a group holds, so that all end with the same bits.

use wavefit_ir::function::{Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::Site;
use crate::transform::Cursor;

/// The threads whose numbers differ only in some neighbouring bits.
#[derive(Clone, Copy)]
pub struct Group {
    pub threads: u32,
    /// From one of its threads to the next.
    pub distance: u32,
}

/// Gives one thread's values combined with another's, whichever comes first.
pub type Combine<'a> = &'a dyn Fn(&mut Cursor<'_>, &[ValueId], &[ValueId]) -> Values;

impl Group {
    /// The number of the first thread of the group, or of those of its threads that are this far apart.
    pub fn first(self, cursor: &mut Cursor<'_>, site: &Site<'_>, distance: u32) -> ValueId {
        cursor.and(site.thread, !(self.threads * self.distance - distance))
    }

    /// `repeats` says that the block may come here again.
    pub fn combine(
        self,
        cursor: &mut Cursor<'_>,
        site: &Site<'_>,
        mut values: Values,
        combine: Combine<'_>,
        repeats: bool,
    ) -> Values {
        let (mut distance, end) = (self.distance, self.threads * self.distance);
        while distance < end.min(site.lanes()) {
            let partner = cursor.binary(Op::Xor, site.thread, distance);
            let others: Values = values.iter().map(|&value| cursor.op(Op::WaveShuffle, &[value, partner])).collect();
            (values, distance) = (combine(cursor, &values, &others), 2 * distance);
        }
        if distance == end {
            return values;
        }

        // Where a whole wave is of one group, it needs only one slot.
        let per_slot = if self.distance == 1 { distance } else { 1 };
        let (slot, first) = (cursor.div(site.thread, per_slot), self.first(cursor, site, distance));
        let (first, slots) = (cursor.div(first, per_slot), site.job.variant.threads() / per_slot);
        let arrays: Values =
            values.iter().map(|&own| cursor.local("parts", Space::Shared, cursor.ty(own), slots)).collect();
        let within = cursor.and(site.thread, per_slot - 1);
        let leads = cursor.eq(within, 0);
        cursor
            .when(leads, |cursor| arrays.iter().zip(&values).for_each(|(&array, &own)| cursor.store(array, slot, own)));
        cursor.effect(Op::Barrier, &[]);
        let part = |cursor: &mut Cursor<'_>, part: u32| -> Values {
            let slot = cursor.add(first, part * distance / per_slot);
            arrays.iter().map(|&array| cursor.load(array, slot)).collect()
        };
        values = part(cursor, 0);
        for later in 1..end / distance {
            let others = part(cursor, later);
            values = combine(cursor, &values, &others);
        }
        if repeats {
            cursor.effect(Op::Barrier, &[]);
        }
        values
    }
}
