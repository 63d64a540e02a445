//! The registers of a vector operation.

use crate::isa::Usage;
use crate::isa::usage::{Purpose, Span};
use crate::isa::vector::{Alu, Field, Place, Rest};
use crate::state::{low_bits, sgprs};

impl Alu {
    pub fn note(&self, usage: &mut Usage, wave64: bool) {
        usage.is_dpp |= self.dpp.is_some();
        for (position, source) in self.sources.iter().enumerate() {
            let bits = source.field.mask() & (low_bits(source.kind.bits()) << source.field.shift) as u32;
            let purpose = if position == 2 { Purpose::Addend } else { Purpose::Other };
            usage.reads.extend(match source.place {
                Place::Vgpr(index) => {
                    Some(Span { bits, purpose, ..Span::vgprs(index, source.kind.bits().div_ceil(32)) })
                }
                Place::Uniform(uniform) => Span::of(uniform),
                Place::Mask(uniform) => Span::of(uniform).map(|span| span.used_as(Purpose::LaneMask)),
                Place::LaneNumber | Place::Missing(_) => None,
            });
        }
        usage.reads.extend((self.relative != 0).then(|| Span::sgprs(sgprs::M0, 1)));
        usage.writes.extend(self.destination.map(|destination| match self.scalar {
            true => Span::sgprs(destination.index as u8, 1),
            false => Span {
                bits: if destination.rest == Rest::Preserve { destination.field.mask() } else { u32::MAX },
                ..Span::vgprs(destination.index, destination.kind.bits().div_ceil(32))
            },
        }));
        usage.writes.extend(self.flag_destinations.iter().map(|&index| Span::sgprs(index, 1 + u8::from(wave64))));
    }

    pub fn selects_destination(&self, text: &str) -> bool {
        let field = self.destination.map_or(Field::WHOLE, |destination| destination.field);
        if text.contains("dst_sel:") { field != Field::WHOLE } else { field.shift != 0 && !text.contains("_mix") }
    }
}
