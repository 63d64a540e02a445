//! Scalar loads.

use crate::fault::Fault;
use crate::isa::context::Uniform;
use crate::isa::memory::decode::{Shape, take_cache_policy};
use crate::isa::memory::traffic;
use crate::isa::syntax::{Statement, Value};
use crate::isa::usage::Span;
use crate::isa::{Context, Machine, Usage};
use crate::memory::Toucher;
use crate::state::{Origin, Touch, Wave, Word, low_bits, sgprs};

pub struct ScalarLoad {
    destination: u8,
    shape: Shape,
    base: u8,
    /// An unsigned offset in a register, and what it is multiplied by.
    index: Uniform,
    scale: u32,
    offset: i64,
}

impl ScalarLoad {
    pub fn decode(statement: &mut Statement<'_>, context: &Context) -> Result<Self, Fault> {
        let shape = statement.name.strip_prefix("s_load_").and_then(Shape::named).ok_or_else(|| statement.unknown())?;
        let [destination, base, offset] = statement.exactly()?;
        let (index, offset) = match offset.value {
            Value::Sgpr { .. } | Value::Null => {
                (Uniform::new(&offset, false)?, statement.modifiers.integer("offset")?.unwrap_or(0))
            }
            _ => (Uniform::Constant(0), offset.immediate()?),
        };
        let scale = if statement.modifiers.flag("scale_offset") { shape.bytes } else { 1 };
        take_cache_policy(&mut statement.modifiers);
        let destination = context.scalar_destination(&destination, shape.bytes.div_ceil(4) as u8)?;
        Ok(ScalarLoad { destination, shape, base: context.sgprs(&base, 2)?, index, scale, offset })
    }

    pub fn note(&self, usage: &mut Usage) {
        usage.reads.extend([Span::sgprs(self.base, 2)].into_iter().chain(Span::of(self.index)));
        usage.writes.push(Span::sgprs(self.destination, self.shape.bytes.div_ceil(4) as u8));
    }

    /// LLVM widens a load to an aligned word, or three words to four, where that cannot cross into another page. So
    /// only the start must be within a buffer. The bytes past its end are undefined, and a fault if they take effect.
    pub fn execute(&self, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Fault> {
        let size = self.shape.bytes;
        let index = u64::from(self.index.word(&wave.sgprs).require(None, "an address")?) * u64::from(self.scale);
        let address =
            wave.sgprs.require_pair(self.base, "an address")?.wrapping_add(index).wrapping_add_signed(self.offset);
        // The hardware ignores the bits that would misalign it.
        let address = address & !u64::from(size.min(4) - 1);
        let mut bytes = [0; 64];
        let present = machine.memory.read_some(address, &mut bytes[..size as usize])? as u32;
        if present == 0 {
            let place = machine.memory.describe(address, size.into());
            return Err(Fault::bad_access(None, format!("it reads {size} bytes at {address:#x}, {place}")));
        }
        if !machine.launch_data.iter().any(|data| data.contains(&address)) {
            machine.executed.segments += traffic::segments_of_sorted(&[address], present);
            if let Some(races) = &mut machine.races {
                let by = Toucher { wave: wave.index, instruction: machine.instruction, touch: Touch::Read };
                races.touch(by, None, address, present)?;
            }
        }
        if self.destination == sgprs::DISCARD {
            return Ok(());
        }
        let unused = 32 - 8 * size.min(4);
        for (index, bytes) in (0..size.div_ceil(4)).zip(bytes.as_chunks().0) {
            let undefined = !low_bits(8 * present.saturating_sub(4 * index)) as u32;
            let word = Word {
                value: u32::from_le_bytes(*bytes),
                undefined,
                origin: Origin::PastEnd((address >> 40 << 8) as u32),
            };
            let extend = |bits: u32| match self.shape.signed {
                true => ((bits << unused) as i32 >> unused) as u32,
                false => bits << unused >> unused,
            };
            wave.sgprs.set(self.destination + index as u8, word.map(extend));
        }
        Ok(())
    }
}
