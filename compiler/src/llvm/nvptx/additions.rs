//! Atomic additions to a run of `f32`, with as few `red` instructions as the run's address allows.

use inkwell::values::InstructionOpcode;

use crate::llvm::{Emitter, Val};

/// A vector has at most this many elements, and must be aligned to its size.
const WIDEST: usize = 4;

pub fn add_wide<'c>(emit: &Emitter<'_, 'c>, first: Val<'c>, values: &[Val<'c>]) {
    let period = if values.len() < WIDEST { 2 } else { WIDEST };
    let address = emit.cast(InstructionOpcode::PtrToInt, first, emit.int_type(64));
    let misalignment = emit.and(emit.resize(address, 32, false), emit.int(32, 4 * (period as u64 - 1)));
    let (mut lines, count) = (Vec::new(), values.len());
    for start in 0..period {
        lines.push(format!("setp.eq.u32 suits, $1, {};", 4 * start));
        let mut done = 0;
        while done < count {
            let length = (1 << (count - done).ilog2()).min(1 << (start + done).trailing_zeros().min(period.ilog2()));
            let operands = Vec::from_iter((done..done + length).map(|place| format!("${}", 2 + place))).join(", ");
            let (vector, operands) =
                if length > 1 { (format!(".v{length}"), format!("{{{operands}}}")) } else { (String::new(), operands) };
            lines.push(format!("@suits red.global.add{vector}.f32 [$0+{}], {operands};", 4 * done));
            done += length;
        }
    }
    let text = format!("{{\n\t.reg .pred suits;\n\t{}\n\t}}", lines.join("\n\t"));
    emit.assembly_on_memory(&text, &format!("l,r,{}", "f,".repeat(count)), &[&[first, misalignment], values].concat());
}
