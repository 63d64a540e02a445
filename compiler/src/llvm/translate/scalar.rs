//! The operations of the table, and the arithmetic among them.

use inkwell::values::InstructionOpcode as Opcode;
use inkwell::{FloatPredicate as Float, IntPredicate as Int};
use llvm_sys::{LLVMFastMathAllowContract, LLVMFastMathAllowReassoc, LLVMFastMathAllowReciprocal};
use llvm_sys::{LLVMFastMathApproxFunc, LLVMFastMathNoSignedZeros};
use wavefit_ir::Scalar;
use wavefit_ir::function::InstId;
use wavefit_ir::op::Op;

use super::{Scope, Translator};
use crate::llvm::Val;
use crate::llvm::raw::Ordering;

impl<'c> Translator<'_, 'c> {
    /// The result of an operation that has at most one.
    pub fn operation(&self, op: Op, inst: InstId) -> Option<Val<'c>> {
        let (emit, function) = (self.emit, self.function);
        let operands = function.operands(inst);
        let (ty, all) = (operands.first().map_or(Scalar::I64, |&first| function.ty(first)), &self.all(operands)[..]);
        let result = || function.ty(function.results(inst)[0]);
        Some(match op {
            Op::Add | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor => self.combine(op, ty, all[0], all[1]),
            Op::Sub if ty.is_float() => self.float_binary(Opcode::FSub, ty, all),
            Op::Sub => emit.sub(all[0], all[1]),
            Op::Mul if ty.is_float() => self.float_binary(Opcode::FMul, ty, all),
            Op::Mul => emit.mul(all[0], all[1]),
            Op::Div if ty.is_float() => self.float_binary(Opcode::FDiv, ty, all),
            Op::Rem if ty.is_float() => self.library(op, ty, all),
            Op::Div | Op::Rem => self.divide(op == Op::Div, ty, all[0], all[1]),
            Op::Shl | Op::Shr => {
                let count =
                    emit.and(self.integer(operands[1], ty.bits()), emit.int(ty.bits(), u64::from(ty.bits()) - 1));
                let right = if ty.is_signed() { Opcode::AShr } else { Opcode::LShr };
                emit.binary(if op == Op::Shl { Opcode::Shl } else { right }, all[0], count)
            }
            Op::Eq => self.compare(ty, all, Int::EQ, Int::EQ, Float::OEQ),
            Op::Ne => self.compare(ty, all, Int::NE, Int::NE, Float::UNE),
            Op::Lt => self.compare(ty, all, Int::SLT, Int::ULT, Float::OLT),
            Op::Le => self.compare(ty, all, Int::SLE, Int::ULE, Float::OLE),
            Op::Gt => self.compare(ty, all, Int::SGT, Int::UGT, Float::OGT),
            Op::Ge => self.compare(ty, all, Int::SGE, Int::UGE, Float::OGE),
            Op::Neg => self.negate(ty, all[0]),
            Op::Not => emit.not(all[0]),
            Op::Cast => self.convert(all[0], ty, result()),
            Op::Select => emit.select(all[0], all[1], all[2]),
            Op::Abs if ty.is_float() => self.on_sign(ty, all, |floats| emit.intrinsic("fabs", floats)),
            Op::Abs if ty.is_signed() => emit.intrinsic("abs", &[all[0], emit.int(1, 0)]),
            Op::Abs | Op::StopGradient | Op::WithSlope => all[0],
            Op::Copysign => self.on_sign(ty, all, |floats| emit.intrinsic("copysign", floats)),
            Op::Clamp => self.combine(Op::Min, ty, self.combine(Op::Max, ty, all[0], all[1]), all[2]),
            Op::Fma if ty == Scalar::BF16 => self.bf16_fma(all),
            Op::Fma | Op::Sqrt | Op::Floor | Op::Ceil | Op::Trunc => self.float_intrinsic(op.spelling(), ty, all),
            Op::Round => self.float_intrinsic("roundeven", ty, all),
            Op::Rsqrt
            | Op::Cbrt
            | Op::Exp
            | Op::Exp2
            | Op::Expm1
            | Op::Log
            | Op::Log2
            | Op::Log10
            | Op::Log1p
            | Op::Pow
            | Op::Sin
            | Op::Cos
            | Op::Tan
            | Op::Asin
            | Op::Acos
            | Op::Atan
            | Op::Atan2
            | Op::Sinh
            | Op::Cosh
            | Op::Tanh
            | Op::Erf
            | Op::Hypot => self.library(op, ty, all),
            Op::IsNan => self.compare(ty, &[all[0], all[0]], Int::NE, Int::NE, Float::UNO),
            Op::IsInf => {
                let magnitude = emit.intrinsic("fabs", &[self.native(all[0], ty)]);
                emit.fcmp(Float::OEQ, magnitude, emit.float_like(magnitude, f64::INFINITY))
            }
            Op::CountOnes => emit.intrinsic("ctpop", all),
            Op::LeadingZeros => emit.intrinsic("ctlz", &[all[0], emit.int(1, 0)]),
            Op::TrailingZeros => emit.intrinsic("cttz", &[all[0], emit.int(1, 0)]),
            Op::ToBits => emit.encode(all[0], ty.bits()),
            Op::FromBits => emit.decode(all[0], self.ty(result())),

            Op::Pack if self.isa.is_portable() => all.iter().rev().fold(emit.int(32, 0), |word, &value| {
                emit.or(emit.shl(word, emit.int(32, ty.bits().into())), emit.encode(value, 32))
            }),
            Op::Pack => emit.word(all),
            Op::AddExact => emit.never_wrapping(emit.add(all[0], all[1]), !ty.is_signed()),
            Op::SubExact => emit.never_wrapping(emit.sub(all[0], all[1]), !ty.is_signed()),
            Op::MulExact => emit.never_wrapping(emit.mul(all[0], all[1]), !ty.is_signed()),

            Op::BlockFence | Op::DeviceFence => {
                let scope = if op == Op::BlockFence { Scope::Block } else { Scope::Device };
                emit.fence(Ordering::LLVMAtomicOrderingAcquireRelease, self.isa.scope_name(scope));
                return None;
            }
            _ if op.effect().has_place() => return self.access(op, inst),
            _ => return self.isa.thread_operation(self, op, ty, all),
        })
    }

    pub fn negate(&self, ty: Scalar, value: Val<'c>) -> Val<'c> {
        if ty.is_float() {
            self.on_sign(ty, &[value], |floats| self.emit.fneg(floats[0]))
        } else {
            self.emit.sub(self.emit.int_like(value, 0), value)
        }
    }

    /// One of the operations that reductions are made of: a sum, a minimum, a maximum or a bitwise one.
    pub fn combine(&self, op: Op, ty: Scalar, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        let name = op.spelling();
        match (op, ty.is_float()) {
            (Op::Add, true) => self.float_binary(Opcode::FAdd, ty, &[a, b]),
            (Op::Add, false) => self.emit.add(a, b),
            (Op::And, _) => self.emit.and(a, b),
            (Op::Or, _) => self.emit.or(a, b),
            (Op::Xor, _) => self.emit.xor(a, b),
            (_, true) if self.isa.is_portable() => self.through(working_type(ty), ty, &[a, b], |floats| {
                let quiet = |value| self.emit.intrinsic("canonicalize", &[value]);
                self.emit.intrinsic(&format!("{name}num"), &[quiet(floats[0]), quiet(floats[1])])
            }),
            // Unlike `minnum`, these ignore a signalling NaN too.
            (_, true) => self.float_intrinsic(&format!("{name}imumnum"), ty, &[a, b]),
            (_, false) => self.emit.intrinsic(&format!("{}{name}", if ty.is_signed() { 's' } else { 'u' }), &[a, b]),
        }
    }

    /// As `combine`, for a reduction whose order is free, so that it can be vectorised.
    pub fn accumulate(&self, op: Op, ty: Scalar, sum: Val<'c>, value: Val<'c>) -> Val<'c> {
        let fuses = if self.options.fuse { LLVMFastMathAllowContract } else { 0 };
        // A sum keeps its sign of zero, by which, without fast math, an element that nothing touched is told.
        let flags = if op == Op::Add { LLVMFastMathAllowReassoc | fuses } else { LLVMFastMathNoSignedZeros };
        self.emit.with_float_flags(self.combine(op, ty, sum, value), flags)
    }

    fn compare(&self, ty: Scalar, values: &[Val<'c>], signed: Int, unsigned: Int, float: Float) -> Val<'c> {
        if ty.is_float() {
            return self.emit.fcmp(float, self.native(values[0], ty), self.native(values[1], ty));
        }
        self.emit.icmp(if ty.is_signed() { signed } else { unsigned }, values[0], values[1])
    }

    /// LLVM leaves a divisor of zero, and the least integer over -1, undefined. The language does not.
    ///
    /// No dividend at all meets -1, since LLVM 22 divides widened integers in their narrow type, where that wraps.
    fn divide(&self, quotient: bool, ty: Scalar, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        let emit = self.emit;
        let opcode = match (quotient, ty.is_signed()) {
            (true, true) => Opcode::SDiv,
            (true, false) => Opcode::UDiv,
            (false, true) => Opcode::SRem,
            (false, false) => Opcode::URem,
        };
        let (zero, by_zero) = (emit.int_like(a, 0), emit.equals(b, 0));
        let by_minus_one = if ty.is_signed() { emit.equals(b, u64::MAX) } else { emit.int(1, 0) };
        let is_special = emit.or(by_zero, by_minus_one);
        if is_special == emit.int(1, 0) {
            return emit.binary(opcode, a, b);
        }
        let result = emit.binary(opcode, a, emit.select(is_special, emit.int_like(b, 1), b));
        if quotient {
            emit.select(by_zero, zero, emit.select(by_minus_one, emit.sub(zero, a), result))
        } else {
            emit.select(by_zero, a, result)
        }
    }

    /// Marks an instruction with the liberties that the options allow. NaNs and infinities are always kept.
    fn relaxed(&self, value: Val<'c>, may_fuse: bool) -> Val<'c> {
        let fast =
            LLVMFastMathAllowReassoc | LLVMFastMathAllowReciprocal | LLVMFastMathApproxFunc | LLVMFastMathNoSignedZeros;
        let options = self.options;
        let fuses = options.fuse && (may_fuse || options.fast_math);
        self.emit.with_float_flags(
            value,
            if options.fast_math { fast } else { 0 } | if fuses { LLVMFastMathAllowContract } else { 0 },
        )
    }

    /// A float as a type that LLVM can compute with.
    fn native(&self, value: Val<'c>, ty: Scalar) -> Val<'c> {
        self.convert(value, ty, working_type(ty))
    }

    /// Applies `compute` to floats that are converted to `through`, and rounds its result back.
    fn through(
        &self,
        through: Scalar,
        ty: Scalar,
        values: &[Val<'c>],
        compute: impl FnOnce(&[Val<'c>]) -> Val<'c>,
    ) -> Val<'c> {
        let converted: Vec<_> = values.iter().map(|&value| self.convert(value, ty, through)).collect();
        self.convert(compute(&converted), through, ty)
    }

    /// Applies an operation that only changes the sign bit, so that a `bf16` needs no rounding after it.
    fn on_sign(&self, ty: Scalar, values: &[Val<'c>], compute: impl FnOnce(&[Val<'c>]) -> Val<'c>) -> Val<'c> {
        if ty != Scalar::BF16 {
            return compute(values);
        }
        let widened: Vec<_> = values.iter().map(|&value| self.native(value, ty)).collect();
        self.emit.resize(self.emit.lshr(self.emit.encode(compute(&widened), 32), self.emit.int(32, 16)), 16, false)
    }

    fn float_binary(&self, opcode: Opcode, ty: Scalar, values: &[Val<'c>]) -> Val<'c> {
        self.through(working_type(ty), ty, values, |floats| {
            self.relaxed(self.emit.binary(opcode, floats[0], floats[1]), opcode != Opcode::FDiv)
        })
    }

    fn float_intrinsic(&self, name: &str, ty: Scalar, values: &[Val<'c>]) -> Val<'c> {
        self.through(working_type(ty), ty, values, |floats| self.relaxed(self.emit.intrinsic(name, floats), false))
    }

    fn library(&self, op: Op, ty: Scalar, values: &[Val<'c>]) -> Val<'c> {
        let through = if ty == Scalar::F64 { ty } else { Scalar::F32 };
        self.through(through, ty, values, |floats| self.relaxed(self.isa.math(self.emit, op, floats), false))
    }

    /// The product is exact in `f64`. The sum is rounded to odd there, so that rounding it again does no harm.
    fn bf16_fma(&self, values: &[Val<'c>]) -> Val<'c> {
        let emit = self.emit;
        self.through(Scalar::F64, Scalar::BF16, values, |floats| {
            let (product, addend) = (emit.fmul(floats[0], floats[1]), floats[2]);
            let sum = emit.fadd(product, addend);
            let from_addend = emit.fsub(sum, product);
            let error = emit.fadd(emit.fsub(product, emit.fsub(sum, from_addend)), emit.fsub(addend, from_addend));
            self.nudge_to_odd(sum, error)
        })
    }
}

fn working_type(ty: Scalar) -> Scalar {
    if ty == Scalar::BF16 { Scalar::F32 } else { ty }
}
