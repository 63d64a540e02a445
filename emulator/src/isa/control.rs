//! Branches, calls, barriers, and instructions that change a wave's mode.

use wavefit_runtime::driver::FaultKind;

use crate::fault::Fault;
use crate::isa::context::Uniform;
use crate::isa::syntax::{Operand, Statement, Value, integer};
use crate::isa::usage::{MODE, Span};
use crate::isa::{Context, Flow, Usage};
use crate::state::{Mode, Wave, Word, low_bits, sgprs};

/// Whether an instruction only concerns timing, caches or resources, whatever its operands.
pub fn has_no_effect(text: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "s_wait",
        "s_nop",
        "v_nop",
        "s_sleep",
        "s_setprio",
        "s_clause",
        "s_delay_alu",
        "s_inst_prefetch",
        "s_set_inst_prefetch_distance",
        "s_prefetch_",
        "s_dcache_inv",
        "s_dcache_wb",
        "s_icache_inv",
        "s_gl1_inv",
        "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)",
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE",
        "buffer_inv",
        "buffer_wb",
        "buffer_gl0_inv",
        "global_inv",
        "global_wb",
        "global_prefetch_",
        "flat_prefetch_",
    ];
    // Waves meet at `s_barrier_wait`. That is one of the orders that the split barrier allows.
    text == "s_barrier_signal -1" || PREFIXES.iter().any(|prefix| text.starts_with(prefix))
}

pub fn acquires_across_device(text: &str) -> bool {
    match text.split(' ').next() {
        Some("buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_invl2" | "buffer_gl1_inv") => true,
        Some("buffer_inv" | "global_inv") => ["sc1", "SCOPE_DEV", "SCOPE_SYS"].iter().any(|scope| text.contains(scope)),
        _ => false,
    }
}

pub enum Control {
    End,
    Barrier,
    Trap(i64),
    /// Adds to the program counter.
    Jump(Uniform),
    /// Jumps if a register is zero, or if it is not.
    Branch {
        register: u8,
        wide: bool,
        if_zero: bool,
        offset: i64,
    },
    /// Saves the program counter, sets it, or both.
    Call {
        link: Option<u8>,
        target: Option<u8>,
    },
    SetMode {
        mask: u32,
        shift: u32,
        value: Uniform,
        /// gfx1250 also takes the bits of `s_set_vgpr_msb` from an immediate, whatever field it is for (llvm-project 174681).
        sets_vgpr_msb: bool,
    },
    GetMode {
        mask: u32,
        shift: u32,
        destination: u8,
    },
    Move {
        destination: u8,
        value: Uniform,
    },
    /// A move in which M0 is added to the number of one of the registers.
    MoveRelative {
        destination: u8,
        source: u8,
        count: u8,
        relative_source: bool,
    },
    /// `operands` has a bit for each of the three sources and the destination.
    IndexVgprs {
        index: Uniform,
        operands: u32,
    },
    StopIndexingVgprs,
    SetVgprMsb(u8),
}

pub fn decode(statement: &Statement<'_>, context: &Context) -> Result<Option<Control>, Fault> {
    let immediate = || statement.exactly::<1>()?[0].immediate();
    let offset = || Ok::<_, Fault>(i64::from(immediate()? as i16) * 4);
    let branch =
        |register, wide, if_zero| Ok::<_, Fault>(Control::Branch { register, wide, if_zero, offset: offset()? });
    let set_mode = |mask: u32| {
        let value = Uniform::Constant(immediate()? as u64);
        Ok::<_, Fault>(Control::SetMode { mask, shift: mask.trailing_zeros(), value, sets_vgpr_msb: false })
    };
    Ok(Some(match statement.name {
        "s_endpgm" => Control::End,
        "s_barrier" => Control::Barrier,
        "s_barrier_wait" if immediate()? as i16 == -1 => Control::Barrier,
        "s_trap" => Control::Trap(immediate()?),
        "s_branch" => Control::Jump(Uniform::Constant(offset()? as u64)),
        "s_add_pc_i64" => Control::Jump(match statement.exactly()? {
            [Operand { value: Value::Literal(bits), .. }] => Uniform::Constant(bits as i32 as u64),
            [offset] => Uniform::new(&offset, true)?,
        }),
        "s_cbranch_scc0" => branch(sgprs::SCC, false, true)?,
        "s_cbranch_scc1" => branch(sgprs::SCC, false, false)?,
        "s_cbranch_vccz" => branch(sgprs::VCC, context.wave64, true)?,
        "s_cbranch_vccnz" => branch(sgprs::VCC, context.wave64, false)?,
        "s_cbranch_execz" => branch(sgprs::EXEC, context.wave64, true)?,
        "s_cbranch_execnz" => branch(sgprs::EXEC, context.wave64, false)?,
        "s_getpc_b64" | "s_get_pc_i64" => {
            let [link] = statement.exactly()?;
            Control::Call { link: Some(context.scalar_destination(&link, 2)?), target: None }
        }
        "s_setpc_b64" | "s_set_pc_i64" => {
            let [target] = statement.exactly()?;
            Control::Call { link: None, target: Some(context.sgprs(&target, 2)?) }
        }
        "s_swappc_b64" | "s_swap_pc_i64" => {
            let [link, target] = statement.exactly()?;
            Control::Call {
                link: Some(context.scalar_destination(&link, 2)?),
                target: Some(context.sgprs(&target, 2)?),
            }
        }
        "s_round_mode" => set_mode(Mode::ROUNDING)?,
        "s_denorm_mode" => set_mode(Mode::DENORMALS)?,
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            let [register, value] = statement.exactly()?;
            let value = Uniform::new(&value, false)?;
            match hardware_register(&register)? {
                ("MODE", shift, mask) => {
                    let sets_vgpr_msb = context.processor.name == "gfx1250" && statement.name == "s_setreg_imm32_b32";
                    Control::SetMode { mask, shift, value, sets_vgpr_msb }
                }
                ("FLAT_SCR_LO", 0, u32::MAX) => Control::Move { destination: sgprs::FLAT_SCRATCH, value },
                ("FLAT_SCR_HI", 0, u32::MAX) => Control::Move { destination: sgprs::FLAT_SCRATCH + 1, value },
                _ => return Err(register.unknown()),
            }
        }
        "s_getreg_b32" => {
            let [destination, register] = statement.exactly()?;
            let destination = context.scalar_destination(&destination, 1)?;
            match hardware_register(&register)? {
                ("MODE", shift, mask) => Control::GetMode { mask, shift, destination },
                // The cluster's id, which is zero in a launch without clusters.
                ("IB_STS2", 6, 0x3c0) => Control::Move { destination, value: Uniform::Constant(0) },
                _ => return Err(register.unknown()),
            }
        }
        "s_movrels_b32" | "s_movrels_b64" | "s_movreld_b32" | "s_movreld_b64" => {
            let [destination, source] = statement.exactly()?;
            let count = if statement.name.ends_with("64") { 2 } else { 1 };
            let (destination, source) = (context.sgprs(&destination, count)?, context.sgprs(&source, count)?);
            Control::MoveRelative { destination, source, count, relative_source: statement.name.contains("rels") }
        }
        "s_set_gpr_idx_on" => {
            let [index, operands] = statement.exactly()?;
            let names = operands.text.strip_prefix("gpr_idx(").ok_or_else(|| operands.unknown())?;
            let operands = ["SRC0", "SRC1", "SRC2", "DST"].iter().rev();
            let operands = operands.fold(0, |bits, name| bits << 1 | u32::from(names.contains(name)));
            Control::IndexVgprs { index: Uniform::new(&index, false)?, operands }
        }
        "s_set_gpr_idx_off" => Control::StopIndexingVgprs,
        "s_set_vgpr_msb" => Control::SetVgprMsb(immediate()? as u8),
        _ => return Ok(None),
    }))
}

/// The name, the first bit and the mask of an operand such as `hwreg(HW_REG_MODE, 4, 2)`.
fn hardware_register<'a>(operand: &Operand<'a>) -> Result<(&'a str, u32, u32), Fault> {
    let parse = || {
        let mut parts = operand.text.strip_prefix("hwreg(HW_REG_")?.strip_suffix(')')?.split(", ");
        let name = parts.next()?.trim_start_matches("WAVE_");
        let shift = parts.next().map_or(Some(0), integer)? as u32 % 32;
        let width = parts.next().map_or(Some(32), integer)? as u32;
        Some((name, shift, (low_bits(width) << shift) as u32))
    };
    parse().ok_or_else(|| operand.unknown())
}

impl Control {
    pub fn note(&self, usage: &mut Usage) {
        let (one, pair) = (|index| Some(Span::sgprs(index, 1)), |index| Span::sgprs(index, 2));
        let (read, written) = match *self {
            Control::Jump(offset) => (Span::of(offset), None),
            Control::Branch { register, wide, .. } => (Span::of(Uniform::Sgpr { index: register, wide }), None),
            Control::Call { link, target } => (target.map(pair), link.map(pair)),
            Control::SetMode { value, .. } => (Span::of(value), one(MODE)),
            Control::GetMode { destination, .. } => (one(MODE), one(destination)),
            Control::Move { destination, value } => (Span::of(value), one(destination)),
            Control::MoveRelative { destination, source, count, .. } => {
                usage.reads.extend(one(sgprs::M0));
                (Some(Span::sgprs(source, count)), Some(Span::sgprs(destination, count)))
            }
            Control::IndexVgprs { index, .. } => (Span::of(index), one(sgprs::M0)),
            Control::End
            | Control::Barrier
            | Control::Trap(_)
            | Control::StopIndexingVgprs
            | Control::SetVgprMsb(_) => (None, None),
        };
        usage.reads.extend(read);
        usage.writes.extend(written);
    }

    #[inline]
    pub fn execute(&self, wave: &mut Wave) -> Result<Flow, Fault> {
        match *self {
            Control::End => return Ok(Flow::End),
            Control::Barrier => return Ok(Flow::Barrier),
            Control::Trap(id) => {
                return Err(Fault::new(FaultKind::Trap, None, format!("the kernel executed trap {id}")));
            }
            Control::Jump(Uniform::Constant(offset)) => wave.pc = wave.pc.wrapping_add(offset),
            Control::Jump(Uniform::Sgpr { index, .. }) => {
                wave.pc = wave.pc.wrapping_add(wave.sgprs.require_pair(index, "a jump")?);
            }
            Control::Branch { register, wide, if_zero, offset } => {
                let (value, undefined) = wave.sgprs.bits(register, wide);
                // One defined bit that is set decides it.
                let zero = value & !undefined == 0;
                if zero && undefined != 0 {
                    return Err(Fault::undefined(wave.sgprs.origin(register), None, "a branch"));
                }
                if zero == if_zero {
                    wave.pc = wave.pc.wrapping_add_signed(offset);
                }
            }
            Control::Call { link, target } => {
                let target = target.map_or(Ok(wave.pc), |target| wave.sgprs.require_pair(target, "a jump"))?;
                if let Some(link) = link {
                    wave.sgprs.set_pair(link, wave.pc);
                }
                wave.pc = target;
            }
            Control::SetMode { mask, shift, value, sets_vgpr_msb } => {
                let word = value.word(&wave.sgprs);
                if sets_vgpr_msb {
                    // In MODE the destination's bits come first.
                    wave.vgpr_msb = ((word.require(None, "the mode")? >> 12) as u8).rotate_right(2);
                }
                let bits = word.map(|bits| bits << shift & mask).require(None, "the mode")?;
                set_mode(wave, Mode(wave.mode.0 & !mask | bits))?;
            }
            Control::GetMode { mask, shift, destination } => {
                wave.sgprs.set(destination, Word::defined((wave.mode.0 & mask) >> shift));
            }
            Control::Move { destination, value } => wave.sgprs.set(destination, value.word(&wave.sgprs)),
            Control::MoveRelative { destination, source, count, relative_source } => {
                move_relative(wave, destination, source, count, relative_source)?;
            }
            Control::IndexVgprs { index, operands } => {
                let (mut m0, index) = (wave.sgprs.get(sgprs::M0), index.word(&wave.sgprs));
                m0.merge(index, 0xff);
                m0.merge(Word::defined(operands << 12), 0xf000);
                wave.sgprs.set(sgprs::M0, m0);
                wave.indexes_vgprs = true;
            }
            Control::StopIndexingVgprs => wave.indexes_vgprs = false,
            Control::SetVgprMsb(bits) => wave.vgpr_msb = bits,
        }
        Ok(Flow::Continue)
    }
}

fn set_mode(wave: &mut Wave, mode: Mode) -> Result<(), Fault> {
    /// gfx1250's switches for prefetching, replay, volatility and performance counters.
    const TIMING: u32 = 0xf << 24;
    match (mode.0 ^ wave.mode.0) & !(Mode::DENORMALS | TIMING) {
        0 => wave.mode = mode,
        changed if changed & Mode::ROUNDING != 0 => return Err(Fault::unknown("any rounding mode but to nearest")),
        changed => return Err(Fault::unknown(format_args!("how to change the MODE bits {changed:#x}"))),
    }
    Ok(())
}

/// An index out of range is harmless until its result is used, so LLVM may execute one ahead of its guard.
fn move_relative(wave: &mut Wave, destination: u8, source: u8, count: u8, relative_source: bool) -> Result<(), Fault> {
    let m0 = wave.sgprs.get(sgprs::M0).require(None, "a register's index")?;
    let offset = |base: u8, spare: u8| {
        let index = u8::try_from(m0).ok().and_then(|m0| base.checked_add(m0));
        index.filter(|&index| index <= sgprs::VCC - count).unwrap_or(spare)
    };
    // Nothing writes the registers after those that take discarded results, so they stay undefined.
    let (destination, source) = match relative_source {
        true => (destination, offset(source, sgprs::DISCARD + 14)),
        false => (offset(destination, sgprs::DISCARD), source),
    };
    let words = [wave.sgprs.get(source), wave.sgprs.get(source + 1)];
    (0..count).for_each(|index| wave.sgprs.set(destination + index, words[usize::from(index)]));
    Ok(())
}
