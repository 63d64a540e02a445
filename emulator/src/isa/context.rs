//! What decoding needs to know besides an instruction's text, and operands resolved with it.

use wavefit_amdgpu::{Descriptor, Family, Processor, Target};

use crate::fault::Fault;
use crate::isa::syntax::{Operand, Value};
use crate::state::{Mode, Sgprs, Word, sgprs};

/// Which field of an instruction names a vector register. `s_set_vgpr_msb` has two bits for each, in this order.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Source(usize),
    Destination,
}

#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub processor: &'static Processor,
    generation: u32,
    pub wave64: bool,
    /// The float mode that a wave starts in.
    pub mode: Mode,
    /// The vector registers of a wave, of which those from `first_accumulator` on are named `a0`, `a1` and so on.
    pub vgprs: u16,
    pub first_accumulator: u16,
    pub vgpr_msb: u8,
    pub has_ecc_registers: bool,
    /// Whether XNACK may be on, so that memory instructions can be issued twice.
    pub may_replay: bool,
}

impl Context {
    /// `code` is the target that the kernel was compiled for, and `device` the one that runs it.
    pub fn new(device: Target, code: Target, descriptor: &Descriptor) -> Self {
        let processor = device.processor();
        let is_off = |name| device.features().chain(code.features()).any(|feature| feature == (name, false));
        let has_ecc_registers = code.processor().has_sramecc && !is_off("sramecc");
        let wave64 = descriptor.wave_size() == 64;
        let granules = (descriptor.rsrc1 & 0x3f) as u16 + 1;
        let (vgprs, first_accumulator) = match processor.family {
            Family::Cdna1 => (granules * 8, granules * 4),
            Family::Cdna2 | Family::Cdna3 | Family::Cdna4 => {
                (granules * 8, (granules * 8).min(((descriptor.rsrc3 & 0x3f) as u16 + 1) * 4))
            }
            Family::Cdna5 => (granules * 16, granules * 16),
            _ if wave64 => (granules * 4, granules * 4),
            _ => (granules * 8, granules * 8),
        };
        let mut mode = descriptor.rsrc1 >> 12 & (Mode::ROUNDING | Mode::DENORMALS);
        if processor.generation() < 12 {
            mode |= ((descriptor.rsrc1 >> 21 & 1) * Mode::DX10_CLAMP) | ((descriptor.rsrc1 >> 23 & 1) * Mode::IEEE);
        }
        Context {
            processor,
            generation: processor.generation(),
            wave64,
            mode: Mode(mode),
            vgprs,
            first_accumulator,
            vgpr_msb: 0,
            has_ecc_registers,
            may_replay: processor.has_xnack && !is_off("xnack"),
        }
    }

    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Whether the hardware sets scratch up by itself, where older chips leave that to the kernel's first instructions.
    pub fn has_architected_scratch(&self) -> bool {
        self.generation() >= 11 || matches!(self.processor.family, Family::Cdna3 | Family::Cdna4)
    }

    /// Whether an atomic store has a scope in its encoding, as an atomic load has everywhere.
    pub fn marks_atomic_stores(&self) -> bool {
        self.generation() >= 12 || matches!(self.processor.family, Family::Cdna3 | Family::Cdna4)
    }

    pub fn lds_banks(&self) -> u32 {
        if matches!(self.processor.family, Family::Cdna4 | Family::Cdna5) { 64 } else { 32 }
    }

    /// The index of an operand that must be `count` vector registers.
    pub fn vgprs(&self, operand: &Operand<'_>, role: Role, count: u16) -> Result<u16, Fault> {
        let Value::Vgpr { first, count: given, accumulator, .. } = operand.value else { return Err(operand.unknown()) };
        if given != count {
            return Err(operand.unknown());
        }
        let field = if let Role::Source(index) = role { index.min(2) } else { 3 };
        let first = first + 256 * u16::from(self.vgpr_msb >> (2 * field) & 3);
        let (start, end) = if accumulator { (self.first_accumulator, self.vgprs) } else { (0, self.first_accumulator) };
        if start + first + count > end {
            let problem =
                format!("`{}` is beyond the {} such registers that the kernel has", operand.text, end - start);
            return Err(Fault::bad_access(None, problem));
        }
        Ok(start + first)
    }

    /// The index of an operand that must be `count` scalar registers.
    pub fn sgprs(&self, operand: &Operand<'_>, count: u8) -> Result<u8, Fault> {
        match operand.plain()? {
            Value::Sgpr { first, count: given } if given == count => Ok(first),
            _ => Err(operand.unknown()),
        }
    }

    /// As [`Context::sgprs`], for a result, which may go to `null`.
    pub fn scalar_destination(&self, operand: &Operand<'_>, count: u8) -> Result<u8, Fault> {
        match operand.plain()? {
            Value::Null => Ok(sgprs::DISCARD),
            Value::Sgpr { first: sgprs::SCC, .. } => Err(operand.unknown()),
            _ => self.sgprs(operand, count),
        }
    }

    /// The scalar registers that a lane mask takes.
    pub fn mask_registers(&self) -> u8 {
        1 + u8::from(self.wave64)
    }
}

/// An operand that is the same for all lanes.
#[derive(Clone, Copy, Debug)]
pub enum Uniform {
    Sgpr { index: u8, wide: bool },
    Constant(u64),
}

impl Uniform {
    /// An inline float stands for a double if `wide`, else for a single.
    pub fn new(operand: &Operand<'_>, wide: bool) -> Result<Self, Fault> {
        Ok(match operand.plain()? {
            Value::Sgpr { first, count: count @ 1..=2 } => Uniform::Sgpr { index: first, wide: count == 2 },
            Value::Null => Uniform::Constant(0),
            Value::Integer(value) => Uniform::Constant(value as u64),
            Value::Float(value) if wide => Uniform::Constant(value.to_bits()),
            Value::Float(value) => Uniform::Constant((value as f32).to_bits().into()),
            Value::Literal(bits) => Uniform::Constant(bits.into()),
            Value::Wide(bits) => Uniform::Constant(bits),
            _ => return Err(operand.unknown()),
        })
    }

    /// The value and its undefined bits.
    #[inline(always)]
    pub fn bits(self, sgprs: &Sgprs) -> (u64, u64) {
        match self {
            Uniform::Sgpr { index, wide } => sgprs.bits(index, wide),
            Uniform::Constant(value) => (value, 0),
        }
    }

    /// The low 32 bits.
    #[inline(always)]
    pub fn word(self, sgprs: &Sgprs) -> Word {
        match self {
            Uniform::Sgpr { index, .. } => sgprs.get(index),
            Uniform::Constant(value) => Word::defined(value as u32),
        }
    }
}
