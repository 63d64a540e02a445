//! What inkwell lacks, from LLVM's C interface.

use inkwell::FloatPredicate;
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

/// inkwell's own would verify the module first.
pub fn copy_of<'c>(module: &Module<'c>) -> Module<'c> {
    // SAFETY: the `Module` takes the copy over, which is of the same context.
    unsafe { Module::new(core::LLVMCloneModule(module.as_mut_ptr())) }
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

/// Makes every jump to `old` go to `new`. The phis that name `old` are left as they are.
pub fn redirect_jumps<'c>(old: BasicBlock<'c>, new: BasicBlock<'c>) {
    // SAFETY: each use is left before it is changed, and only a terminator's successors are set.
    unsafe {
        let mut usage = core::LLVMGetFirstUse(core::LLVMBasicBlockAsValue(old.as_mut_ptr()));
        let mut jumps = Vec::new();
        while !usage.is_null() {
            jumps.push(core::LLVMIsATerminatorInst(core::LLVMGetUser(usage)));
            usage = core::LLVMGetNextUse(usage);
        }
        for jump in jumps.into_iter().filter(|jump| !jump.is_null()) {
            for place in 0..core::LLVMGetNumSuccessors(jump) {
                if core::LLVMGetSuccessor(jump, place) == old.as_mut_ptr() {
                    core::LLVMSetSuccessor(jump, place, new.as_mut_ptr());
                }
            }
        }
    }
}

/// Keeps every pass from merging a block into the one before it, by taking its address. An entry block needs none.
pub fn keep_apart(block: BasicBlock<'_>) {
    // SAFETY: the address is never used.
    unsafe { block.get_address() };
}

pub fn operand(inst: InstructionValue<'_>, place: u32) -> Val<'_> {
    inst.get_operand(place).and_then(|operand| operand.value()).expect("the instruction has a value there")
}

/// The values among an instruction's operands.
pub fn operands(inst: InstructionValue<'_>) -> impl Iterator<Item = Val<'_>> {
    inst.get_operands().flatten().filter_map(|operand| operand.value())
}

/// The value of an instruction that has one.
pub fn result(inst: InstructionValue<'_>) -> Val<'_> {
    Emitter::wrap(inst.as_value_ref())
}

/// The instructions that use a value, once for each use. It must not be a constant.
pub fn users(value: Val<'_>) -> Vec<InstructionValue<'_>> {
    let mut users = Vec::new();
    // SAFETY: the uses are walked while none changes, and only instructions use what is not a constant.
    unsafe {
        let mut usage = core::LLVMGetFirstUse(value.as_value_ref());
        while !usage.is_null() {
            users.push(InstructionValue::new(core::LLVMGetUser(usage)));
            usage = core::LLVMGetNextUse(usage);
        }
    }
    users
}

/// Whether an instruction's result has at least so many uses.
pub fn has_uses(inst: InstructionValue<'_>, count: usize) -> bool {
    std::iter::successors(inst.get_first_use(), |usage| usage.get_next_use()).take(count).count() == count
}

/// Whether an instruction is plain arithmetic, which may stand anywhere after its operands.
pub fn only_computes(inst: InstructionValue<'_>) -> bool {
    use InstructionOpcode::{ExtractElement, FCmp, FNeg, Freeze, GetElementPtr, ICmp, InsertElement, Select};
    let value = inst.as_value_ref();
    matches!(inst.get_opcode(), ExtractElement | FCmp | FNeg | Freeze | GetElementPtr | ICmp | InsertElement | Select)
        // SAFETY: any value may be asked.
        || unsafe { !core::LLVMIsABinaryOperator(value).is_null() || !core::LLVMIsACastInst(value).is_null() }
}

/// Whether a sum, a product, a left shift or an `or` is known to lose no bit of an unsigned result.
pub fn never_wraps(inst: InstructionValue<'_>) -> bool {
    use InstructionOpcode::{Add, Mul, Shl};
    // SAFETY: only instructions that have the flag are asked.
    is_disjoint(inst)
        || matches!(inst.get_opcode(), Add | Mul | Shl) && unsafe { core::LLVMGetNUW(inst.as_value_ref()) != 0 }
}

/// Whether an instruction is a `zext` of a number whose top bit is clear.
pub fn extends_non_negative(inst: InstructionValue<'_>) -> bool {
    // SAFETY: only a `zext` is asked.
    inst.get_opcode() == InstructionOpcode::ZExt && unsafe { core::LLVMGetNNeg(inst.as_value_ref()) != 0 }
}

/// Whether a fence orders both ways, as only the language's own do.
pub fn acquires_and_releases(fence: InstructionValue<'_>) -> bool {
    // SAFETY: only a fence is asked.
    fence.get_opcode() == InstructionOpcode::Fence
        && unsafe { core::LLVMGetOrdering(fence.as_value_ref()) } == Ordering::LLVMAtomicOrderingAcquireRelease
}

/// Puts bytes at a function's symbol, before its own code.
pub fn set_prologue(context: &Context, function: FunctionValue<'_>, bytes: &[u8]) {
    // SAFETY: the data is a constant of the function's context.
    unsafe { core::LLVMSetPrologueData(function.as_value_ref(), context.const_string(bytes, false).as_value_ref()) }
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

/// Whether an operand is a constant that casts a pointer to another address space.
pub fn casts_constant_pointer(inst: InstructionValue<'_>) -> bool {
    let mut pending = vec![inst.as_value_ref()];
    while let Some(user) = pending.pop() {
        // SAFETY: an instruction and a constant expression have operands, and only the latter is asked its opcode.
        unsafe {
            let operands = (0..core::LLVMGetNumOperands(user) as u32).map(|place| core::LLVMGetOperand(user, place));
            for constant in operands.filter(|&operand| !core::LLVMIsAConstantExpr(operand).is_null()) {
                if core::LLVMGetConstOpcode(constant) == llvm_sys::LLVMOpcode::LLVMAddrSpaceCast {
                    return true;
                }
                pending.push(constant);
            }
        }
    }
    false
}

/// Gives a module's flag another name, since the C interface cannot remove one.
pub fn rename_flag(context: &Context, module: &Module<'_>, old: &str, new: &str) {
    let [old, new] = [old, new].map(|name| context.metadata_string(name).as_value_ref());
    for flag in module.get_global_metadata("llvm.module.flags").into_iter().map(|flag| flag.as_value_ref()) {
        // SAFETY: the module has been verified, so each flag is a node of a behaviour, a name and a value.
        unsafe {
            if core::LLVMGetOperand(flag, 1) == old {
                core::LLVMReplaceMDNodeOperandWith(flag, 1, core::LLVMValueAsMetadata(new));
            }
        }
    }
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
#[derive(PartialEq, Eq)]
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

    /// It takes vectors too.
    pub fn fcmp(&self, predicate: FloatPredicate, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        let (builder, [a, b]) = (self.builder.as_mut_ptr(), [a, b].map(|value| value.as_value_ref()));
        // SAFETY: the builder has a position.
        Self::wrap(unsafe { core::LLVMBuildFCmp(builder, predicate.into(), a, b, c"".as_ptr()) })
    }

    /// It takes a vector of conditions too.
    pub fn select(&self, condition: Val<'c>, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        let [condition, a, b] = [condition, a, b].map(|value| value.as_value_ref());
        // SAFETY: the builder has a position.
        Self::wrap(unsafe { core::LLVMBuildSelect(self.builder.as_mut_ptr(), condition, a, b, c"".as_ptr()) })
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

    pub fn has_scope(&self, fence: InstructionValue<'c>, scope: &str) -> bool {
        // SAFETY: a fence has a scope.
        fence.get_opcode() == InstructionOpcode::Fence
            && unsafe { core::LLVMGetAtomicSyncScopeID(fence.as_value_ref()) } == self.scope(scope)
    }

    pub fn fence(&self, ordering: Ordering, scope: &str) {
        // SAFETY: the builder has a position.
        unsafe { core::LLVMBuildFenceSyncScope(self.builder.as_mut_ptr(), ordering, self.scope(scope), c"".as_ptr()) };
    }

    /// An offset as an `i64`. One of 32 bits is said to be below 2^31.
    pub fn widen_offset(&self, offset: Val<'c>) -> Val<'c> {
        let wide = self.resize(offset, 64, false);
        if wide != offset && !is_constant(wide) {
            // SAFETY: it is the `zext` that was just built.
            unsafe { core::LLVMSetNNeg(wide.as_value_ref(), 1) };
        }
        wide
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
