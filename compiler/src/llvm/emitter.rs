//! Builds LLVM instructions from values of any basic type, without inkwell's typed wrappers at every call.
//!
//! Its methods panic on a builder error, which only a fault of the translation can cause.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::{BasicMetadataTypeEnum, BasicType, BasicTypeEnum};
use inkwell::values::{
    BasicMetadataValueEnum, BasicValue, BasicValueEnum, FunctionValue, InstructionOpcode, InstructionValue, PhiValue,
};
use inkwell::{AddressSpace, IntPredicate};

pub type Val<'c> = BasicValueEnum<'c>;
pub type Ty<'c> = BasicTypeEnum<'c>;

pub(super) fn built<T>(result: Result<T, BuilderError>) -> T {
    result.expect("the translation builds valid instructions")
}

pub struct Emitter<'m, 'c> {
    pub context: &'c Context,
    pub module: &'m Module<'c>,
    pub builder: Builder<'c>,
    pub(super) function: FunctionValue<'c>,
}

macro_rules! binary_methods {
    ($($name:ident $opcode:ident),*) => {$(
        pub fn $name(&self, a: Val<'c>, b: Val<'c>) -> Val<'c> {
            self.binary(InstructionOpcode::$opcode, a, b)
        }
    )*};
}

impl<'m, 'c> Emitter<'m, 'c> {
    /// An emitter in a function's first block, which is made if there is none.
    pub fn new(context: &'c Context, module: &'m Module<'c>, function: FunctionValue<'c>) -> Self {
        let emitter = Emitter { context, module, builder: context.create_builder(), function };
        emitter.enter(function.get_first_basic_block().unwrap_or_else(|| emitter.new_block()));
        emitter
    }

    pub fn int_type(&self, bits: u32) -> Ty<'c> {
        int_type(self.context, bits)
    }

    pub fn f32_type(&self) -> Ty<'c> {
        self.context.f32_type().into()
    }

    pub fn f64_type(&self) -> Ty<'c> {
        self.context.f64_type().into()
    }

    /// The width of an integer or a float.
    pub fn bits(&self, ty: Ty<'c>) -> u32 {
        match ty {
            Ty::FloatType(float) => float.get_bit_width(),
            _ => ty.into_int_type().get_bit_width(),
        }
    }

    pub fn int(&self, bits: u32, value: u64) -> Val<'c> {
        self.int_type(bits).into_int_type().const_int(value & u64::MAX >> (64 - bits), false).into()
    }

    /// An integer constant of the type of `like`.
    pub fn int_like(&self, like: Val<'c>, value: u64) -> Val<'c> {
        self.int(self.bits(like.get_type()), value)
    }

    /// A float constant of the type of `like`.
    pub fn float_like(&self, like: Val<'c>, value: f64) -> Val<'c> {
        like.get_type().into_float_type().const_float(value).into()
    }

    pub fn binary(&self, opcode: InstructionOpcode, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        built(self.builder.build_binop(opcode, a, b, ""))
    }

    binary_methods!(add Add, sub Sub, mul Mul, udiv UDiv, urem URem, and And, or Or, xor Xor, shl Shl, lshr LShr, fadd FAdd, fsub FSub, fmul FMul);

    /// `a * b + c` on unsigned integers that are known not to wrap.
    pub fn mul_add_exactly(&self, a: Val<'c>, b: Val<'c>, c: Val<'c>) -> Val<'c> {
        let product = built(self.builder.build_int_nuw_mul(a.into_int_value(), b.into_int_value(), ""));
        self.add_exactly(product.into(), c)
    }

    pub fn add_exactly(&self, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        built(self.builder.build_int_nuw_add(a.into_int_value(), b.into_int_value(), "")).into()
    }

    /// Says of a call's `i32` result that it is below `end`.
    pub fn known_below(&self, call: Val<'c>, end: u32) -> Val<'c> {
        let range = self.context.metadata_node(&[self.int(32, 0).into(), self.int(32, end.into()).into()]);
        let inst = call.as_instruction_value().expect("a call is an instruction");
        inst.set_metadata(range, self.context.get_kind_id("range")).expect("the metadata is a node");
        call
    }

    pub fn not(&self, value: Val<'c>) -> Val<'c> {
        built(self.builder.build_not(value.into_int_value(), "")).into()
    }

    pub fn fneg(&self, value: Val<'c>) -> Val<'c> {
        built(self.builder.build_float_neg(value.into_float_value(), "")).into()
    }

    pub fn icmp(&self, predicate: IntPredicate, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        built(self.builder.build_int_compare(predicate, a.into_int_value(), b.into_int_value(), "")).into()
    }

    /// Whether an integer is this constant.
    pub fn equals(&self, value: Val<'c>, constant: u64) -> Val<'c> {
        self.icmp(IntPredicate::EQ, value, self.int_like(value, constant))
    }

    pub fn cast(&self, opcode: InstructionOpcode, value: Val<'c>, ty: Ty<'c>) -> Val<'c> {
        if value.get_type() == ty { value } else { built(self.builder.build_cast(opcode, value, ty, "")) }
    }

    /// Truncates or extends an integer.
    pub fn resize(&self, value: Val<'c>, bits: u32, signed: bool) -> Val<'c> {
        let extend = if signed { InstructionOpcode::SExt } else { InstructionOpcode::ZExt };
        self.cast(
            if bits < self.bits(value.get_type()) { InstructionOpcode::Trunc } else { extend },
            value,
            self.int_type(bits),
        )
    }

    /// The encoding of an integer or a float, truncated or extended with zeros.
    pub fn encode(&self, value: Val<'c>, bits: u32) -> Val<'c> {
        self.resize(
            self.cast(InstructionOpcode::BitCast, value, self.int_type(self.bits(value.get_type()))),
            bits,
            false,
        )
    }

    /// The integer or float that the low bits of an integer encode.
    pub fn decode(&self, encoding: Val<'c>, ty: Ty<'c>) -> Val<'c> {
        self.cast(InstructionOpcode::BitCast, self.resize(encoding, self.bits(ty), false), ty)
    }

    /// Applies a move of 32-bit words to values of any one type.
    pub fn by_words<const N: usize>(&self, values: [Val<'c>; N], apply: impl Fn([Val<'c>; N]) -> Val<'c>) -> Val<'c> {
        let ty = values[0].get_type();
        let low = apply(values.map(|value| self.encode(value, 32)));
        if self.bits(ty) <= 32 {
            return self.decode(low, ty);
        }
        let shift = self.int(64, 32);
        let high = apply(values.map(|value| self.resize(self.lshr(self.encode(value, 64), shift), 32, false)));
        self.decode(self.or(self.shl(self.encode(high, 64), shift), self.encode(low, 64)), ty)
    }

    /// Calls a function that has a result, declaring it if need be.
    pub fn call(&self, name: &str, result: Ty<'c>, arguments: &[Val<'c>]) -> Val<'c> {
        self.invoke(name, Some(result), arguments).expect("the function has a result")
    }

    pub fn invoke(&self, name: &str, result: Option<Ty<'c>>, arguments: &[Val<'c>]) -> Option<Val<'c>> {
        let function = self.module.get_function(name).unwrap_or_else(|| {
            let types: Vec<BasicMetadataTypeEnum<'c>> = arguments.iter().map(|value| value.get_type().into()).collect();
            let ty = result.map_or_else(
                || self.context.void_type().fn_type(&types, false),
                |result| result.fn_type(&types, false),
            );
            self.module.add_function(name, ty, None)
        });
        let arguments: Vec<BasicMetadataValueEnum<'c>> = arguments.iter().map(|&value| value.into()).collect();
        built(self.builder.build_call(function, &arguments, "")).try_as_basic_value().basic()
    }

    /// Calls `llvm.<name>` at the type of its first argument, which is also that of its result.
    pub fn intrinsic(&self, name: &str, arguments: &[Val<'c>]) -> Val<'c> {
        let ty = arguments[0].get_type();
        self.call(&format!("llvm.{name}.{}", self.suffix(ty)), ty, arguments)
    }

    /// A type as the names of overloaded functions spell it.
    pub fn suffix(&self, ty: Ty<'c>) -> String {
        match ty {
            Ty::VectorType(vector) => format!("v{}{}", vector.get_size(), self.suffix(vector.get_element_type())),
            _ if ty == self.context.bf16_type().into() => "bf16".into(),
            _ => format!("{}{}", if ty.is_float_type() { 'f' } else { 'i' }, self.bits(ty)),
        }
    }

    pub fn inline_assembly(&self, text: &str) {
        self.assembly_on_memory(text, "", &[]);
    }

    /// Assembly with no result, which may touch any memory. Each of `constraints` ends in a comma.
    pub fn assembly_on_memory(&self, text: &str, constraints: &str, arguments: &[Val<'c>]) {
        let types = Vec::from_iter(arguments.iter().map(|value| value.get_type().into()));
        let (ty, constraints) = (self.context.void_type().fn_type(&types, false), format!("{constraints}~{{memory}}"));
        let assembly = self.context.create_inline_asm(ty, text.into(), constraints, true, false, None, false);
        let arguments = Vec::from_iter(arguments.iter().map(|&value| value.into()));
        built(self.builder.build_indirect_call(ty, assembly, &arguments, ""));
    }

    /// Assembly that does nothing, which LLVM leaves in its place. It touches no memory, so loads after it may be scalar.
    pub fn idle_assembly(&self, text: &str) {
        let ty = self.context.void_type().fn_type(&[], false);
        let assembly = self.context.create_inline_asm(ty, text.into(), String::new(), true, false, None, false);
        let no_memory = self.context.create_enum_attribute(Attribute::get_named_enum_kind_id("memory"), 0);
        built(self.builder.build_indirect_call(ty, assembly, &[], "")).add_attribute(AttributeLoc::Function, no_memory);
    }

    /// Assembly that only computes its result, so that LLVM may move or merge it but cannot see through it.
    pub fn pure_assembly(&self, text: &str, constraints: &str, result: Ty<'c>, arguments: &[Val<'c>]) -> Val<'c> {
        let ty = result.fn_type(&arguments.iter().map(|value| value.get_type().into()).collect::<Vec<_>>(), false);
        let assembly = self.context.create_inline_asm(ty, text.into(), constraints.into(), false, false, None, false);
        let arguments: Vec<BasicMetadataValueEnum<'c>> = arguments.iter().map(|&value| value.into()).collect();
        let call = built(self.builder.build_indirect_call(ty, assembly, &arguments, ""));
        for name in ["memory", "nounwind", "willreturn"] {
            call.add_attribute(
                AttributeLoc::Function,
                self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0),
            );
        }
        call.try_as_basic_value().basic().expect("the assembly has a result")
    }

    /// A load at the type's natural alignment.
    pub fn load(&self, ty: Ty<'c>, pointer: Val<'c>) -> Val<'c> {
        built(self.builder.build_load(ty, pointer.into_pointer_value(), ""))
    }

    pub fn store(&self, pointer: Val<'c>, value: Val<'c>) -> InstructionValue<'c> {
        built(self.builder.build_store(pointer.into_pointer_value(), value))
    }

    pub fn zero_memory(&self, pointer: Val<'c>, bytes: u64, alignment: u32) {
        let (zero, bytes) = (self.int(8, 0).into_int_value(), self.int(32, bytes).into_int_value());
        built(self.builder.build_memset(pointer.into_pointer_value(), alignment, zero, bytes));
    }

    /// An array on the thread's stack, allocated once however often this place is reached.
    pub fn stack_array(&self, element: Ty<'c>, length: u32) -> Val<'c> {
        let (builder, entry) = (self.context.create_builder(), self.function.get_first_basic_block());
        let entry = entry.expect("`new` made the entry block");
        entry
            .get_first_instruction()
            .map_or_else(|| builder.position_at_end(entry), |first| builder.position_before(&first));
        built(builder.build_alloca(element.array_type(length), "")).into()
    }

    /// An uninitialised array of the module, in an address space.
    pub fn module_array(&self, name: &str, element: Ty<'c>, length: u32, space: u16) -> Val<'c> {
        let ty = element.array_type(length);
        let global = self.module.add_global(ty, Some(AddressSpace::from(space)), name);
        global.set_initializer(&ty.get_undef());
        global.set_linkage(Linkage::Internal);
        global.set_alignment(16);
        global.as_pointer_value().into()
    }

    pub fn new_block(&self) -> BasicBlock<'c> {
        self.context.append_basic_block(self.function, "")
    }

    pub fn block(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the builder always has a position")
    }

    /// Goes on in a block, which moves behind the current one so that the function reads in order.
    pub fn enter(&self, block: BasicBlock<'c>) {
        if let Some(current) = self.builder.get_insert_block().filter(|&current| current != block) {
            block.move_after(current).expect("both blocks are in the function");
        }
        self.builder.position_at_end(block);
    }

    /// A phi with no inputs yet, in a block that has only phis.
    pub fn phi(&self, block: BasicBlock<'c>, ty: Ty<'c>) -> PhiValue<'c> {
        let current = self.block();
        self.builder.position_at_end(block);
        let phi = built(self.builder.build_phi(ty, ""));
        self.builder.position_at_end(current);
        phi
    }

    pub fn jump(&self, block: BasicBlock<'c>) {
        built(self.builder.build_unconditional_branch(block));
    }

    pub fn branch(&self, condition: Val<'c>, then: BasicBlock<'c>, otherwise: BasicBlock<'c>) {
        built(self.builder.build_conditional_branch(condition.into_int_value(), then, otherwise));
    }

    /// `if condition { then }`.
    pub fn when(&self, condition: Val<'c>, then: impl FnOnce()) {
        let (taken, after) = (self.new_block(), self.new_block());
        self.branch(condition, taken, after);
        self.enter(taken);
        then();
        self.jump(after);
        self.enter(after);
    }

    pub fn return_void(&self) {
        built(self.builder.build_return(None));
    }

    pub fn unreachable(&self) {
        built(self.builder.build_unreachable());
    }
}

pub fn int_type(context: &Context, bits: u32) -> Ty<'_> {
    match bits {
        1 => context.bool_type(),
        8 => context.i8_type(),
        16 => context.i16_type(),
        32 => context.i32_type(),
        _ => context.i64_type(),
    }
    .into()
}
