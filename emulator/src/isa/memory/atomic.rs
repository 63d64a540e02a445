//! What each atomic computes, with the rules of the manuals' chapter "Float Memory Atomics".

use crate::isa::Context;
use crate::number::{Brain, Float, Half, NanRule};
use crate::state::{Mode, low_bits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Swap,
    CompareSwap,
    Add,
    Subtract,
    ReverseSubtract,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    Signed { larger: bool },
    Unsigned { larger: bool },
    FloatAdd,
    FloatExtreme { larger: bool },
    PackedAdd { brain: bool },
}

#[derive(Clone, Copy)]
pub struct Atomic {
    function: Function,
    pub bytes: u32,
    gfx12: bool,
}

impl Atomic {
    /// From a mnemonic without its address space, such as `add_rtn_u32` or `smax_x2`.
    pub fn named(name: &str, context: &Context) -> Option<Atomic> {
        use Function::*;
        let name = name.replace("_rtn", "").replace("_num", "");
        let (stem, kind) = name.rsplit_once('_').unwrap_or((&name, ""));
        let larger = stem.ends_with("max");
        let function = match (stem, kind) {
            ("add", "f32" | "f64") => FloatAdd,
            ("min" | "max", "f32" | "f64") | ("fmin" | "fmax", _) => FloatExtreme { larger },
            ("pk_add", "f16" | "bf16") => PackedAdd { brain: kind == "bf16" },
            (_, "f32" | "f64") => return None,
            ("min" | "max", "i32" | "i64") | ("smin" | "smax", _) => Signed { larger },
            ("min" | "max", "u32" | "u64") | ("umin" | "umax", _) => Unsigned { larger },
            ("swap" | "wrxchg" | "storexchg", _) => Swap,
            ("cmpswap" | "cmpst" | "cmpstore", _) => CompareSwap,
            ("add", _) => Add,
            ("sub", _) => Subtract,
            ("rsub", _) => ReverseSubtract,
            ("and", _) => And,
            ("or", _) => Or,
            ("xor", _) => Xor,
            ("inc", _) => Increment,
            ("dec", _) => Decrement,
            _ => return None,
        };
        let bytes = if kind == "x2" || kind.ends_with("64") { 8 } else { 4 };
        Some(Atomic { function, bytes, gfx12: context.generation() >= 12 })
    }

    pub fn compares(self) -> bool {
        self.function == Function::CompareSwap
    }

    pub fn ignores_old_value(self) -> bool {
        self.function == Function::Swap
    }

    /// The new contents of memory. The operands have zeros above their width; the result may not.
    pub fn apply(self, old: u64, operand: u64, compare: u64, mode: Mode, in_lds: bool) -> u64 {
        let signed = |bits: u64| if self.bytes == 4 { (bits as i32).into() } else { bits as i64 };
        match self.function {
            Function::Swap => operand,
            Function::CompareSwap => {
                if old == compare {
                    operand
                } else {
                    old
                }
            }
            Function::Add => old.wrapping_add(operand),
            Function::Subtract => old.wrapping_sub(operand),
            Function::ReverseSubtract => operand.wrapping_sub(old),
            Function::And => old & operand,
            Function::Or => old | operand,
            Function::Xor => old ^ operand,
            Function::Increment => {
                if old >= operand {
                    0
                } else {
                    old + 1
                }
            }
            Function::Decrement => {
                if old == 0 || old > operand {
                    operand
                } else {
                    old - 1
                }
            }
            Function::Signed { larger } => {
                if (signed(operand) > signed(old)) == larger {
                    operand
                } else {
                    old
                }
            }
            Function::Unsigned { larger } => {
                if (operand > old) == larger {
                    operand
                } else {
                    old
                }
            }
            Function::FloatAdd if self.bytes == 8 => add::<f64>(old, operand, false, false),
            Function::FloatAdd if in_lds => {
                add::<f32>(old, operand, mode.flushes_inputs(true), mode.flushes_results(true))
            }
            // Before gfx12, the adder in the cache flushes its inputs whatever the mode.
            Function::FloatAdd => add::<f32>(old, operand, !self.gfx12, false),
            Function::FloatExtreme { larger } => {
                let rule = if self.gfx12 { NanRule::Ignore } else { NanRule::IgnoreQuiet };
                let flush = mode.flushes_inputs(self.bytes == 4) && (in_lds || !self.gfx12);
                match self.bytes {
                    4 => extreme::<f32>(old, operand, larger, rule, flush),
                    _ => extreme::<f64>(old, operand, larger, rule, flush),
                }
            }
            Function::PackedAdd { brain } => {
                let add = if brain { add::<Brain> } else { add::<Half> };
                let (inputs, results) = (in_lds && mode.flushes_inputs(false), in_lds && mode.flushes_results(false));
                add(old & low_bits(16), operand & low_bits(16), inputs, results)
                    | add(old >> 16, operand >> 16, inputs, results) << 16
            }
        }
    }
}

fn flushed_if<T: Float>(value: T, flush: bool) -> T {
    if flush { value.flushed() } else { value }
}

fn add<T: Float>(a: u64, b: u64, flush_inputs: bool, flush_result: bool) -> u64 {
    let [a, b] = [a, b].map(|bits| flushed_if(T::with_bits(bits), flush_inputs).wide());
    flushed_if(T::narrow(a + b), flush_result).bits()
}

/// Flushing only affects the comparison: the result is one of the operands as it was.
fn extreme<T: Float>(old: u64, operand: u64, larger: bool, rule: NanRule, flush: bool) -> u64 {
    let [a, b] = [old, operand].map(|bits| flushed_if(T::with_bits(bits), flush));
    match a.extreme(b, larger, rule).bits() {
        winner if winner == a.bits() => old,
        winner if winner == b.bits() => operand,
        quieted => quieted,
    }
}
