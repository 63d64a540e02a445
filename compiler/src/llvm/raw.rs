//! What inkwell lacks, from LLVM's C interface.

use inkwell::attributes::AttributeLoc;
use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::{Linkage, Module};
use inkwell::types::AsTypeRef;
use inkwell::values::{AsValueRef, BasicValue, FunctionValue, InstructionOpcode, InstructionValue};
use llvm_sys::prelude::LLVMValueRef;
use llvm_sys::{LLVMAtomicOrdering, bit_reader, core};

pub use llvm_sys::{LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as Update};

use super::{Emitter, Ty, Val};

const RELAXED: LLVMAtomicOrdering = LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic;

/// The contents of a buffer.
pub fn bytes<'b>(buffer: &'b MemoryBuffer<'_>) -> &'b [u8] {
    let raw = buffer.as_mut_ptr();
    // SAFETY: the buffer owns these bytes for as long as it is borrowed.
    unsafe { std::slice::from_raw_parts(core::LLVMGetBufferStart(raw).cast(), core::LLVMGetBufferSize(raw)) }
}

/// Opens bitcode, whose functions are read only when something needs them.
pub fn lazy_module<'c>(context: &'c Context, bitcode: &'static [u8]) -> Option<Module<'c>> {
    let mut module = std::ptr::null_mut();
    // SAFETY: the bytes live for ever. The reader takes the buffer over, and the `Module` the result.
    unsafe {
        let buffer =
            core::LLVMCreateMemoryBufferWithMemoryRange(bitcode.as_ptr().cast(), bitcode.len(), c"".as_ptr(), 0);
        (bit_reader::LLVMGetBitcodeModuleInContext2(context.raw(), buffer, &mut module) == 0)
            .then(|| Module::new(module))
    }
}

/// The linker takes every external function of a library, but one of this linkage only where it is called.
pub fn link_only_if_called(library: &Module<'_>) {
    for function in library.get_functions().filter(|function| function.get_linkage() == Linkage::External) {
        // SAFETY: any global may be asked. A function that is still to be read counts as defined.
        if unsafe { core::LLVMIsDeclaration(function.as_value_ref()) } == 0 {
            function.set_linkage(Linkage::LinkOnceODR);
        }
    }
}

/// Sets the calling convention of a function and of each call of it.
pub fn set_calling_convention(function: FunctionValue<'_>, convention: u32) {
    function.set_call_conventions(convention);
    // SAFETY: the uses are walked while none changes, and only a call is given a convention.
    unsafe {
        let mut usage = core::LLVMGetFirstUse(function.as_value_ref());
        while !usage.is_null() {
            let call = core::LLVMIsACallInst(core::LLVMGetUser(usage));
            if !call.is_null() {
                core::LLVMSetInstructionCallConv(call, convention);
            }
            usage = core::LLVMGetNextUse(usage);
        }
    }
}

/// Registers the SPIR-V back end, which inkwell does not know. The caller keeps registrations from racing.
pub fn initialize_spirv() {
    unsafe extern "C" {
        fn LLVMInitializeSPIRVTargetInfo();
        fn LLVMInitializeSPIRVTarget();
        fn LLVMInitializeSPIRVTargetMC();
        fn LLVMInitializeSPIRVAsmPrinter();
    }
    // SAFETY: the calls take no arguments, and may be repeated.
    unsafe {
        LLVMInitializeSPIRVTargetInfo();
        LLVMInitializeSPIRVTarget();
        LLVMInitializeSPIRVTargetMC();
        LLVMInitializeSPIRVAsmPrinter();
    }
}

/// Reads bitcode whole.
pub fn read_module<'c>(context: &'c Context, bitcode: &[u8]) -> Option<Module<'c>> {
    let mut module = std::ptr::null_mut();
    // SAFETY: the buffer outlives the reading, which keeps none of it, and the `Module` takes the result over.
    unsafe {
        let buffer =
            core::LLVMCreateMemoryBufferWithMemoryRange(bitcode.as_ptr().cast(), bitcode.len(), c"".as_ptr(), 0);
        let failed = bit_reader::LLVMParseBitcodeInContext2(context.raw(), buffer, &mut module) != 0;
        core::LLVMDisposeMemoryBuffer(buffer);
        (!failed).then(|| Module::new(module))
    }
}

/// Moves the blocks of `old` to the empty `new`, and deletes `old`. `kept` are the parameters of `old` that those of
/// `new` stand for, in order; the others must be unused, and so must `old` be from now on.
pub fn move_body<'c>(old: FunctionValue<'c>, new: FunctionValue<'c>, kept: &[Val<'c>]) {
    // SAFETY: all values are of one context, each replacement has its original's type, and nothing refers to `old`.
    unsafe {
        for block in old.get_basic_blocks() {
            core::LLVMRemoveBasicBlockFromParent(block.as_mut_ptr());
            core::LLVMAppendExistingBasicBlock(new.as_value_ref(), block.as_mut_ptr());
        }
        for (old, new) in kept.iter().zip(new.get_param_iter()) {
            core::LLVMReplaceAllUsesWith(old.as_value_ref(), new.as_value_ref());
        }
        old.delete();
    }
}

pub fn set_attribute(context: &Context, function: FunctionValue<'_>, name: &str, value: &str) {
    function.add_attribute(AttributeLoc::Function, context.create_string_attribute(name, value));
}

/// Attaches a block's three sizes to a function as metadata.
pub fn set_block_metadata(context: &Context, function: FunctionValue<'_>, kind: &str, sizes: [u32; 3]) {
    let node = context.metadata_node(&sizes.map(|threads| context.i32_type().const_int(threads.into(), false).into()));
    // SAFETY: a function is a global object, and the node is metadata of the same context.
    unsafe {
        core::LLVMGlobalSetMetadata(
            function.as_value_ref(),
            context.get_kind_id(kind),
            core::LLVMValueAsMetadata(node.as_value_ref()),
        )
    }
}

pub fn successors(block: BasicBlock<'_>) -> impl Iterator<Item = BasicBlock<'_>> {
    block.get_terminator().into_iter().map(|terminator| terminator.as_value_ref()).flat_map(|terminator| {
        // SAFETY: it is a terminator, and each index is below its count of successors.
        unsafe {
            (0..core::LLVMGetNumSuccessors(terminator))
                .filter_map(move |index| BasicBlock::new(core::LLVMGetSuccessor(terminator, index)))
        }
    })
}

pub fn operand(inst: InstructionValue<'_>, place: u32) -> Val<'_> {
    inst.get_operand(place).and_then(|operand| operand.value()).expect("the instruction has a value there")
}

pub fn ignores_signed_zeros(inst: InstructionValue<'_>) -> bool {
    // SAFETY: only an instruction that can have the flags is asked for them.
    unsafe {
        core::LLVMCanValueUseFastMathFlags(inst.as_value_ref()) != 0
            && core::LLVMGetFastMathFlags(inst.as_value_ref()) & llvm_sys::LLVMFastMathNoSignedZeros != 0
    }
}

pub fn is_constant(value: Val<'_>) -> bool {
    // SAFETY: any value may be asked.
    unsafe { core::LLVMIsConstant(value.as_value_ref()) != 0 }
}

/// Whether an instruction is an `or` of operands that share no set bit.
pub fn is_disjoint(inst: InstructionValue<'_>) -> bool {
    // SAFETY: only an `or` is asked.
    inst.get_opcode() == InstructionOpcode::Or && unsafe { core::LLVMGetIsDisjoint(inst.as_value_ref()) != 0 }
}

/// Puts a value of the same type in an instruction's place, and deletes that. It must not be used again.
pub fn replace<'c>(inst: InstructionValue<'c>, value: Val<'c>) {
    // SAFETY: both are of one context and one type.
    unsafe { core::LLVMReplaceAllUsesWith(inst.as_value_ref(), value.as_value_ref()) };
    inst.erase_from_basic_block();
}

/// What a `call` instruction calls.
pub enum Called {
    Function(String),
    Assembly,
}

/// `None` if the instruction is no call.
pub fn called(inst: InstructionValue<'_>) -> Option<Called> {
    // SAFETY: the callee is asked only of a call, and its name is copied at once.
    unsafe {
        let call = Some(core::LLVMIsACallInst(inst.as_value_ref())).filter(|call| !call.is_null())?;
        let callee = core::LLVMGetCalledValue(call);
        if !core::LLVMIsAInlineAsm(callee).is_null() {
            return Some(Called::Assembly);
        }
        let mut length = 0;
        let name = core::LLVMGetValueName2(callee, &mut length);
        Some(Called::Function(String::from_utf8_lossy(std::slice::from_raw_parts(name.cast(), length)).into_owned()))
    }
}

/// The instructions that inkwell cannot build. Pointers and values must be of the types that LLVM asks.
impl<'c> Emitter<'_, 'c> {
    fn scope(&self, name: &str) -> u32 {
        // SAFETY: the pointer and the length are those of one string.
        unsafe { core::LLVMGetSyncScopeID(self.context.raw(), name.as_ptr().cast(), name.len()) }
    }

    fn wrap(value: LLVMValueRef) -> Val<'c> {
        // SAFETY: every caller passes an instruction or a constant of a basic type.
        unsafe { Val::new(value) }
    }

    /// The address of element `index`, which may lie anywhere.
    pub fn offset(&self, element: Ty<'c>, base: Val<'c>, index: Val<'c>) -> Val<'c> {
        let (builder, mut index) = (self.builder.as_mut_ptr(), index.as_value_ref());
        // SAFETY: one integer index is valid for any element type.
        Self::wrap(unsafe {
            core::LLVMBuildGEP2(builder, element.as_type_ref(), base.as_value_ref(), &mut index, 1, c"".as_ptr())
        })
    }

    /// A use of an instruction's result that lasts through code generation, and has no code.
    pub fn use_without_code(&self, inst: InstructionValue<'c>) {
        let ty = self.context.void_type().fn_type(&[], true);
        let function = self
            .module
            .get_function("llvm.fake.use")
            .unwrap_or_else(|| self.module.add_function("llvm.fake.use", ty, None));
        self.builder
            .build_call(function, &[Self::wrap(inst.as_value_ref()).into()], "")
            .expect("the builder has a position");
    }

    /// The value, but some fixed one where it is poison.
    pub fn freeze(&self, value: Val<'c>) -> Val<'c> {
        // SAFETY: the builder has a position.
        Self::wrap(unsafe { core::LLVMBuildFreeze(self.builder.as_mut_ptr(), value.as_value_ref(), c"".as_ptr()) })
    }

    /// A relaxed read-modify-write, which gives the old value.
    pub fn atomic_update(&self, update: Update, pointer: Val<'c>, value: Val<'c>, scope: &str) -> Val<'c> {
        let (builder, pointer, value) = (self.builder.as_mut_ptr(), pointer.as_value_ref(), value.as_value_ref());
        // SAFETY: the builder has a position, and the values are of its context.
        Self::wrap(unsafe {
            core::LLVMBuildAtomicRMWSyncScope(builder, update, pointer, value, RELAXED, self.scope(scope))
        })
    }

    /// A relaxed compare-and-swap of integers, which gives the old value.
    pub fn compare_and_swap(&self, pointer: Val<'c>, expected: Val<'c>, value: Val<'c>, scope: &str) -> Val<'c> {
        let (builder, scope) = (self.builder.as_mut_ptr(), self.scope(scope));
        let [pointer, expected, value] = [pointer, expected, value].map(|value| value.as_value_ref());
        // SAFETY: as above; the result is a pair whose first member is the old value.
        Self::wrap(unsafe {
            let pair =
                core::LLVMBuildAtomicCmpXchgSyncScope(builder, pointer, expected, value, RELAXED, RELAXED, scope);
            core::LLVMBuildExtractValue(builder, pair, 0, c"".as_ptr())
        })
    }

    /// Makes a load or a store a relaxed atomic one.
    pub fn make_atomic(&self, access: impl AsValueRef, scope: &str) {
        // SAFETY: callers pass what `load` or `store` gave.
        unsafe {
            core::LLVMSetOrdering(access.as_value_ref(), RELAXED);
            core::LLVMSetAtomicSyncScopeID(access.as_value_ref(), self.scope(scope));
        }
    }

    pub fn fence(&self, ordering: Ordering, scope: &str) {
        // SAFETY: the builder has a position.
        unsafe { core::LLVMBuildFenceSyncScope(self.builder.as_mut_ptr(), ordering, self.scope(scope), c"".as_ptr()) };
    }

    /// Says of a sum, a difference or a product that was just built that it fits its type as a signed number, and
    /// with `unsigned` as an unsigned one too. Anything else is left as it is.
    pub fn never_wrapping(&self, value: Val<'c>, unsigned: bool) -> Val<'c> {
        let opcode = value.as_instruction_value().map(|inst| inst.get_opcode());
        if matches!(opcode, Some(InstructionOpcode::Add | InstructionOpcode::Sub | InstructionOpcode::Mul)) {
            // SAFETY: these instructions have the flags.
            unsafe {
                core::LLVMSetNSW(value.as_value_ref(), 1);
                core::LLVMSetNUW(value.as_value_ref(), unsigned.into());
            }
        }
        value
    }

    /// Puts fast-math flags on an instruction that was just built. A folded constant takes none.
    pub fn with_float_flags(&self, value: Val<'c>, flags: llvm_sys::LLVMFastMathFlags) -> Val<'c> {
        let raw = value.as_value_ref();
        // SAFETY: the flags are set only on an instruction that can take them.
        unsafe {
            if !core::LLVMIsAInstruction(raw).is_null() && core::LLVMCanValueUseFastMathFlags(raw) != 0 {
                core::LLVMSetFastMathFlags(raw, flags);
            }
        }
        value
    }
}
