//! A kernel's instructions, each decoded when a wave first reaches it and kept for later launches.
//!
//! So callees and the targets of computed jumps need no search, and code that never runs cannot be an error.

use std::cell::OnceCell;

use hashbrown::HashMap;
use wavefit_amdgpu::CodeObject;
use wavefit_amdgpu::llvm::{self, Disassembler};

use crate::fault::Fault;
use crate::isa::{Context, Instruction};
use crate::memory::Region;

/// The longest encoding has five words.
const MAX_INSTRUCTION_BYTES: usize = 20;

/// An instruction's address, and the `s_set_vgpr_msb` bits in force, which change the registers that it names.
type Key = (u64, u8);

pub struct Decoded {
    pub instruction: Instruction,
    pub size: u32,
    key: Key,
    /// The instructions that last came after this one, by falling through and by jumping. Following them spares a
    /// look-up for nearly every instruction.
    successors: [usize; 2],
}

#[derive(Default)]
pub struct Program {
    decoded: Vec<Decoded>,
    indices: HashMap<Key, usize>,
    /// The instruction fetched last.
    previous: usize,
}

/// A program during one launch, with what it takes to decode more of it.
pub struct Code<'a> {
    program: &'a mut Program,
    object: &'a CodeObject,
    context: Context,
    /// Made only if needed. It cannot outlive the launch, since it may not move between threads.
    disassembler: OnceCell<Option<Disassembler>>,
}

impl<'a> Code<'a> {
    pub fn new(program: &'a mut Program, object: &'a CodeObject, context: Context) -> Self {
        Code { program, object, context, disassembler: OnceCell::new() }
    }

    #[inline(always)]
    pub fn fetch(&mut self, pc: u64, vgpr_msb: u8) -> Result<&Decoded, Fault> {
        let Program { decoded, previous, .. } = &*self.program;
        let successors = decoded.get(*previous).map(|previous| &previous.successors[..]).unwrap_or_default();
        let index = match successors.iter().find(|&&index| decoded[index].key == (pc, vgpr_msb)) {
            Some(&index) => index,
            None => self.look_up((pc, vgpr_msb))?,
        };
        self.program.previous = index;
        Ok(&self.program.decoded[index])
    }

    #[inline(never)]
    fn look_up(&mut self, key: Key) -> Result<usize, Fault> {
        let index = match self.program.indices.get(&key) {
            Some(&index) => index,
            None => {
                let decoded = self.decode(key)?;
                self.program.indices.insert(key, self.program.decoded.len());
                self.program.decoded.push(decoded);
                self.program.decoded.len() - 1
            }
        };
        let previous = &mut self.program.decoded[self.program.previous];
        previous.successors[usize::from(previous.key.0 + u64::from(previous.size) != key.0)] = index;
        Ok(index)
    }

    fn decode(&self, key @ (pc, vgpr_msb): Key) -> Result<Decoded, Fault> {
        let (llvm::Instruction { size, text, .. }, _) = self
            .disassemble(pc)
            .ok_or_else(|| Fault::bad_access(None, format!("the wave reached {pc:#x}, where there is no code")))?;
        let text = text.ok_or_else(|| Fault::unknown("any instruction with this encoding"))?;
        let mut context = self.context;
        context.vgpr_msb = vgpr_msb;
        Ok(Decoded { instruction: Instruction::decode(&text, &context)?, size, key, successors: [0; 2] })
    }

    fn disassemble(&self, pc: u64) -> Option<(llvm::Instruction, &[u8])> {
        let address = pc.checked_sub(Region::CodeObject.address()).filter(|address| address.is_multiple_of(4))?;
        let bytes = self.object.segments.iter().filter(|segment| segment.executable).find_map(|segment| {
            let offset = usize::try_from(address.checked_sub(segment.address)?).ok()?;
            segment.bytes.get(offset..).filter(|bytes| bytes.len() >= 4)
        })?;
        let bytes = &bytes[..bytes.len().min(MAX_INSTRUCTION_BYTES)];
        let new = || Disassembler::new(self.context.processor, if self.context.wave64 { 64 } else { 32 });
        let instruction = self.disassembler.get_or_init(new).as_ref()?.decode_one(bytes, address);
        let bytes = &bytes[..bytes.len().min(instruction.size as usize)];
        Some((instruction, bytes))
    }

    /// The instruction at `pc` for a message: its text, its address in the code object, and its words.
    pub fn describe(&self, pc: u64) -> Option<String> {
        let (llvm::Instruction { address, text, .. }, bytes) = self.disassemble(pc)?;
        let words: Vec<_> =
            bytes.as_chunks().0.iter().map(|word| format!("{:08x}", u32::from_le_bytes(*word))).collect();
        let text = text.map_or("the code".into(), |text| format!("`{text}`"));
        Some(format!("{text} at {address:#x} [{}]", words.join(" ")))
    }
}
