//! LLVM's AMDGPU disassembler, and the one place that registers the back end.

mod defects;

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Once;

use llvm_sys::disassembler::{LLVMCreateDisasmCPUFeatures, LLVMDisasmContextRef};
use llvm_sys::disassembler::{LLVMDisasmDispose, LLVMDisasmInstruction};
use llvm_sys::target;

use crate::Processor;
use defects::Window;

/// The triple of every code object.
pub const TRIPLE: &CStr = c"amdgcn-amd-amdhsa";

// LLVM exports it, but llvm-sys does not declare it.
unsafe extern "C" {
    fn LLVMInitializeAMDGPUDisassembler();
}

/// Registers the AMDGPU back end with LLVM, once.
pub fn initialize() {
    static ONCE: Once = Once::new();
    // SAFETY: the calls take no arguments, and `Once` keeps them from racing on LLVM's registry.
    ONCE.call_once(|| unsafe {
        target::LLVMInitializeAMDGPUTargetInfo();
        target::LLVMInitializeAMDGPUTarget();
        target::LLVMInitializeAMDGPUTargetMC();
        target::LLVMInitializeAMDGPUAsmPrinter();
        target::LLVMInitializeAMDGPUAsmParser();
        LLVMInitializeAMDGPUDisassembler();
    });
}

/// The major, minor and patch version of the LLVM that is linked.
pub fn version() -> (u32, u32, u32) {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: LLVM writes one integer through each pointer.
    unsafe { llvm_sys::core::LLVMGetVersion(&mut major, &mut minor, &mut patch) };
    (major, minor, patch)
}

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Where it starts.
    pub address: u64,
    /// Its bytes.
    pub size: u32,
    /// Its assembly, or `None` for a word that starts no instruction.
    pub text: Option<String>,
}

/// Decodes the machine code of one processor at one wave size.
pub struct Disassembler {
    context: LLVMDisasmContextRef,
    generation: u32,
}

impl Disassembler {
    /// `None` if the processor has no such wave size, or the linked LLVM has no AMDGPU disassembler.
    pub fn new(processor: &Processor, wave_size: u32) -> Option<Self> {
        if !processor.supports_wave_size(wave_size) {
            return None;
        }
        initialize();
        let name = CString::new(processor.name).ok()?;
        let features = match (wave_size, processor.generation()) {
            // Otherwise LLVM cannot decode an instruction that names the high half of a register.
            (32, 12) => c"+wavefrontsize32,+real-true16",
            (32, _) => c"+wavefrontsize32",
            // Otherwise LLVM looks at eight bytes only, and crashes on a long instruction that names a literal.
            (_, ..10) => c"+wavefrontsize64,+vop3-literal",
            _ => c"+wavefrontsize64",
        };
        // SAFETY: the strings end in NUL and outlive the call, and no callback is given.
        let context = unsafe {
            LLVMCreateDisasmCPUFeatures(
                TRIPLE.as_ptr(),
                name.as_ptr(),
                features.as_ptr(),
                ptr::null_mut(),
                0,
                None,
                None,
            )
        };
        (!context.is_null()).then(|| Disassembler { context, generation: processor.generation() })
    }

    /// Decodes the whole of `code`, which starts at `address`.
    pub fn decode(&self, code: &[u8], address: u64) -> Vec<Instruction> {
        let mut instructions = Vec::new();
        let mut offset = 0;
        while offset < code.len() {
            let instruction = self.decode_one(&code[offset..], address.wrapping_add(offset as u64));
            offset += instruction.size as usize;
            instructions.push(instruction);
        }
        instructions
    }

    /// Decodes the instruction at the start of `code`.
    pub fn decode_one(&self, code: &[u8], address: u64) -> Instruction {
        // LLVM crashes on a literal that the end of the code cuts off, so zeros stand in for it.
        let mut bytes = Window::default();
        let available = code.len().min(bytes.len());
        bytes[..available].copy_from_slice(&code[..available]);
        let decoded = defects::decode_with_small_constant(&bytes, |probe| self.ask_llvm(probe, address));
        match decoded.or_else(|| self.ask_llvm(&bytes, address)) {
            Some((size, text)) if size <= available => Instruction { address, size: size as u32, text: Some(text) },
            _ => Instruction { address, size: 4, text: None },
        }
    }

    /// The size and text of the instruction that starts `bytes`.
    fn ask_llvm(&self, bytes: &Window, address: u64) -> Option<(usize, String)> {
        if defects::would_crash(bytes, self.generation) {
            return None;
        }
        let mut text = [0u8; 256];
        // SAFETY: LLVM only reads `bytes`, within its length, and writes a NUL-ended text that fits the buffer.
        let size = unsafe {
            let (input, out) = (bytes.as_ptr().cast_mut(), text.as_mut_ptr().cast());
            LLVMDisasmInstruction(self.context, input, bytes.len() as u64, address, out, text.len())
        };
        let text = CStr::from_bytes_until_nul(&text).ok().filter(|_| size > 0)?;
        Some((size, text.to_string_lossy().trim().to_owned()))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { LLVMDisasmDispose(self.context) }
    }
}
