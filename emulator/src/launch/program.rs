//! A kernel's instructions, each decoded when a wave first reaches it and kept for later launches.
//!
//! So callees and the targets of computed jumps need no search, and code that never runs cannot be an error.

use std::cell::OnceCell;
use std::ops::Range;

use hashbrown::HashMap;
use smallvec::SmallVec;
use wavefit_amdgpu::CodeObject;
use wavefit_amdgpu::llvm::{self, Disassembler};

use crate::fault::Fault;
use crate::isa::{Context, Instruction};
use crate::memory::{Memory, Region};
use crate::pipeline::{Facts, Issue};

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

type Encoding = SmallVec<[u8; MAX_INSTRUCTION_BYTES]>;

/// Where in device memory there is code.
pub struct Placement {
    /// Messages give addresses from here, as a listing does.
    base: u64,
    executable: Vec<Range<u64>>,
}

impl Placement {
    pub fn of(object: &CodeObject) -> Self {
        let executable = object.segments.iter().filter(|segment| segment.executable);
        let executable = executable.map(|segment| segment.address..segment.address + segment.bytes.len() as u64);
        Placement { base: Region::CodeObject.address(), executable: executable.collect() }
    }

    pub fn anywhere() -> Self {
        Placement { base: 0, executable: std::iter::once(0..u64::MAX).collect() }
    }
}

pub struct Program {
    placement: Placement,
    decoded: Vec<Decoded>,
    /// For each, what the checks know of it, and the bytes that it was decoded from.
    facts: Vec<Facts>,
    encodings: Vec<Encoding>,
    indices: HashMap<Key, usize>,
    /// The instruction fetched last.
    previous: usize,
}

impl Program {
    pub fn new(placement: Placement) -> Self {
        Program {
            placement,
            decoded: Vec::new(),
            facts: Vec::new(),
            encodings: Vec::new(),
            indices: HashMap::new(),
            previous: 0,
        }
    }

    /// Whether memory still holds what was decoded.
    pub fn is_current(&self, memory: &mut dyn Memory) -> bool {
        self.decoded.iter().zip(&self.encodings).all(|(decoded, encoding)| {
            let bytes = &mut [0; MAX_INSTRUCTION_BYTES][..encoding.len()];
            memory.read_some(decoded.key.0, bytes) == Ok(encoding.len()) && bytes == encoding.as_slice()
        })
    }
}

/// A program during one launch, with what it takes to decode more of it.
pub struct Code<'a> {
    program: &'a mut Program,
    context: Context,
    /// Made only if needed. It cannot outlive the launch, since it may not move between threads.
    disassembler: OnceCell<Option<Disassembler>>,
}

impl<'a> Code<'a> {
    pub fn new(program: &'a mut Program, context: Context) -> Self {
        Code { program, context, disassembler: OnceCell::new() }
    }

    #[inline(always)]
    pub fn fetch(&mut self, pc: u64, vgpr_msb: u8, memory: &mut dyn Memory) -> Result<(&Decoded, Issue<'_>), Fault> {
        let Program { decoded, previous, .. } = &*self.program;
        let successors = decoded.get(*previous).map(|previous| &previous.successors[..]).unwrap_or_default();
        let index = match successors.iter().find(|&&index| decoded[index].key == (pc, vgpr_msb)) {
            Some(&index) => index,
            None => self.look_up((pc, vgpr_msb), memory)?,
        };
        self.program.previous = index;
        let Program { decoded, facts: program, .. } = &*self.program;
        Ok((&decoded[index], Issue { program, index, facts: &program[index], context: &self.context }))
    }

    #[inline(never)]
    fn look_up(&mut self, key: Key, memory: &mut dyn Memory) -> Result<usize, Fault> {
        let index = match self.program.indices.get(&key) {
            Some(&index) => index,
            None => self.decode(key, memory)?,
        };
        let previous = &mut self.program.decoded[self.program.previous];
        previous.successors[usize::from(previous.key.0 + u64::from(previous.size) != key.0)] = index;
        Ok(index)
    }

    /// Adds an instruction to the program, and gives its index.
    fn decode(&mut self, key @ (pc, vgpr_msb): Key, memory: &mut dyn Memory) -> Result<usize, Fault> {
        let (llvm::Instruction { size, text, .. }, encoding) = self
            .disassemble(pc, memory)
            .ok_or_else(|| Fault::bad_access(None, format!("the wave reached {pc:#x}, where there is no code")))?;
        let text = text.ok_or_else(|| Fault::unknown("any instruction with this encoding"))?;
        let mut context = self.context;
        context.vgpr_msb = vgpr_msb;
        let (instruction, program) = (Instruction::decode(&text, &context)?, &mut *self.program);
        program.indices.insert(key, program.decoded.len());
        program.facts.push(Facts::of(pc..pc + u64::from(size), &text, &instruction, &context));
        program.encodings.push(encoding);
        program.decoded.push(Decoded { instruction, size, key, successors: [0; 2] });
        Ok(program.decoded.len() - 1)
    }

    fn disassemble(&self, pc: u64, memory: &mut dyn Memory) -> Option<(llvm::Instruction, Encoding)> {
        let Placement { base, executable } = &self.program.placement;
        let address = pc.checked_sub(*base).filter(|address| address.is_multiple_of(4))?;
        let left = executable.iter().find(|range| range.contains(&address))?.end - address;
        let bytes = &mut [0; MAX_INSTRUCTION_BYTES][..left.min(MAX_INSTRUCTION_BYTES as u64) as usize];
        let present = memory.read_some(pc, bytes).ok().filter(|&present| present >= 4)?;
        let new = || Disassembler::new(self.context.processor, if self.context.wave64 { 64 } else { 32 });
        let instruction = self.disassembler.get_or_init(new).as_ref()?.decode_one(&bytes[..present], address);
        let encoding = Encoding::from_slice(&bytes[..present.min(instruction.size as usize)]);
        Some((instruction, encoding))
    }

    /// The instruction at `pc` for a message: its text, its address in the code object, and its words.
    pub fn describe(&self, pc: u64, memory: &mut dyn Memory) -> Option<String> {
        let (llvm::Instruction { address, text, .. }, bytes) = self.disassemble(pc, memory)?;
        let words: Vec<_> =
            bytes.as_chunks().0.iter().map(|word| format!("{:08x}", u32::from_le_bytes(*word))).collect();
        let text = text.map_or("the code".into(), |text| format!("`{text}`"));
        Some(format!("{text} at {address:#x} [{}]", words.join(" ")))
    }
}

/// The addresses in the code object of the instructions that a fault's detail names: the one that stopped, and then the
/// earlier one that it conflicts with, if there is one.
pub fn addresses_in(detail: &str) -> Vec<u64> {
    let place = detail.rfind(" (block (").map_or("", |start| &detail[start..]);
    let address = |rest: &str| u64::from_str_radix(rest.split_once(" [")?.0, 16).ok();
    place.split(" at 0x").skip(1).filter_map(address).collect()
}
