//! Decodes the waits of every family into one form.

use crate::isa::Context;
use crate::isa::syntax::integer;

/// The queues in which memory instructions complete. Before gfx10 stores are among the loads, and before gfx12
/// `lgkmcnt` is the sum of the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Load,
    Store,
    Lds,
    Scalar,
}

impl Counter {
    pub const ALL: [Counter; 4] = [Counter::Load, Counter::Store, Counter::Lds, Counter::Scalar];

    pub fn name(self, context: &Context) -> &'static str {
        let names = match context.generation() {
            ..12 => ["vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"],
            _ => ["loadcnt", "storecnt", "dscnt", "kmcnt"],
        };
        names[self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    /// For each [`Counter`], the most instructions that may still be outstanding afterwards.
    pub counts: [Option<u8>; 4],
    /// The same for those whose addresses have not been translated.
    pub xcnt: Option<u8>,
    /// The ALU's counters that it waits to be zero: for SALU writes of SGPRs, and for VALU writes of VCC, of other
    /// SGPRs and of VGPRs.
    pub sa_sdst: bool,
    pub va_vcc: bool,
    pub va_sdst: bool,
    pub va_vdst: bool,
}

impl Wait {
    const IDLE: Wait =
        Wait { counts: [Some(0); 4], xcnt: Some(0), sa_sdst: true, va_vcc: true, va_sdst: true, va_vdst: true };

    pub fn parse(text: &str, context: &Context) -> Wait {
        let name = text.split(' ').next().unwrap_or_default();
        let number = text.rsplit(' ').next().and_then(integer);
        let field = |name: &str| {
            let value = text.split_once(name)?.1.strip_prefix('(')?.split_once(')')?.0;
            integer(value).map(|count| count as u8)
        };
        let bits = |shift: u32| number.map(|number| (number >> shift & 63) as u8);
        let counts = match name {
            "s_wait_xcnt" => return Wait { xcnt: bits(0), ..Wait::default() },
            "s_wait_idle" => return Wait::IDLE,
            "s_waitcnt" if context.generation() >= 12 => return Wait::IDLE,
            "s_waitcnt_depctr" | "s_wait_alu" => {
                let zero = |name, mask| number.map_or(field(name) == Some(0), |number| number & mask == 0);
                return Wait {
                    counts: [None; 4],
                    xcnt: None,
                    sa_sdst: zero("sa_sdst", 0x1),
                    va_vcc: zero("va_vcc", 0x2),
                    va_sdst: zero("va_sdst", 0xe00),
                    va_vdst: zero("va_vdst", 0xf000),
                };
            }
            "s_waitcnt" => [field("vmcnt"), None, field("lgkmcnt"), field("lgkmcnt")],
            "s_waitcnt_vmcnt" | "s_wait_loadcnt" => [bits(0), None, None, None],
            "s_waitcnt_vscnt" | "s_wait_storecnt" => [None, bits(0), None, None],
            "s_waitcnt_lgkmcnt" => [None, None, bits(0), bits(0)],
            "s_wait_dscnt" => [None, None, bits(0), None],
            "s_wait_kmcnt" => [None, None, None, bits(0)],
            "s_wait_loadcnt_dscnt" => [bits(8), None, bits(0), None],
            "s_wait_storecnt_dscnt" => [None, bits(8), bits(0), None],
            _ => [None; 4],
        };
        Wait { counts, ..Wait::default() }
    }
}
