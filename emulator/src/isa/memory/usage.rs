//! The registers and the counter of a load, a store or an atomic.

use crate::isa::memory::{Access, Action, HalfRegister, Space, VectorPart};
use crate::isa::usage::{Class, Purpose, Span};
use crate::isa::{Context, Counter, Usage};
use crate::state::{low_bits, sgprs};

impl Access {
    pub fn note(&self, usage: &mut Usage, context: &Context) {
        usage.reads.extend(Span::of(self.address.scalar));
        usage.reads.extend(self.address.vector.map(|part| match part {
            VectorPart::Pair(register) => Span::vgprs(register, 2),
            VectorPart::Unsigned(register) | VectorPart::Signed { register, .. } => Span::vgprs(register, 1),
        }));
        usage.reads.extend(match self.address.space {
            Space::Buffer { resource, .. } => Some(Span::sgprs(resource, 4)),
            Space::Lds { limited_by_m0: true } => Some(Span::sgprs(sgprs::M0, 1)),
            _ => None,
        });

        let words = self.bytes.div_ceil(4);
        let data = |register, words| Span::vgprs(register, words).used_as(Purpose::StoredData);
        match self.action {
            Action::Load { ref transfers, half, .. } => {
                let bits = HalfRegister::written_bits(half);
                usage.writes.extend(transfers.iter().map(|to| Span { bits, ..Span::vgprs(to.register, words) }));
            }
            Action::Store { ref transfers, high_half } => {
                let bits = (low_bits(8 * self.bytes) << if high_half { 16 } else { 0 }) as u32;
                usage.reads.extend(transfers.iter().map(|from| Span { bits, ..data(from.register, words) }));
            }
            Action::Atomic { operand, compare, destination, .. } => {
                match compare {
                    Some(compare) if compare == operand + words as u16 => usage.reads.push(data(operand, 2 * words)),
                    _ => usage.reads.extend([Some(operand), compare].into_iter().flatten().map(|at| data(at, words))),
                }
                usage.writes.extend(destination.map(|register| Span::vgprs(register, words)));
            }
        }

        let counter =
            if usage.writes.is_empty() && context.generation() >= 10 { Counter::Store } else { Counter::Load };
        usage.class = match self.address.space {
            Space::Lds { .. } => Class::Lds { accesses: true },
            _ => Class::VectorMemory { counter: Some(counter) },
        };
    }
}
