//! A kernel's assembly, disassembled from the very bytes that are loaded.
//!
//! ```text
//! clamp:
//!     v_cmp_gt_u32_e32 vcc, 7, v0
//!     s_and_saveexec_b64 s[2:3], vcc
//!     s_cbranch_execz .L0
//!     global_store_dword v0, v1, s[0:1]
//! .L0:
//!     s_endpgm
//! ```
//!
//! The functions that the kernel calls follow it, each once. The no-ops that only align a branch target are left
//! out; those that cover a hazard stay.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use crate::llvm::{Disassembler, Instruction};
use crate::{CodeObject, CodeObjectError, Function, Kernel};

/// What LLVM aligns the head of a loop to, where it does.
const LOOP_ALIGNMENT: u64 = 64;

/// The instructions of a kernel and of the functions that it calls. It displays as assembly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    bodies: Vec<Body>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Body {
    name: String,
    lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Line {
    /// From the padding before the instruction, if there is any, to its end.
    pub addresses: Range<u64>,
    pub text: String,
    pub branch_target: Option<u64>,
}

impl CodeObject {
    /// Disassembles one of this object's kernels, and the functions that it calls.
    pub fn listing(&self, kernel: &Kernel) -> Result<Listing, CodeObjectError> {
        let damaged = |problem| CodeObjectError::Kernel { name: kernel.name.clone(), problem };
        let disassembler = Disassembler::new(self.target.processor, kernel.descriptor.wave_size())
            .ok_or_else(|| damaged("its processor has no such wave size"))?;

        let mut reached = vec![Function { name: kernel.name.clone(), code: kernel.code.clone() }];
        let mut bodies = Vec::new();
        while let Some(Function { name, code }) = reached.get(bodies.len()).cloned() {
            let bytes = self.bytes_at(code.clone()).ok_or_else(|| damaged("its code lies outside the file"))?;
            let lines = without_padding(Line::decode(&disassembler, bytes, code.start));
            for address in computed_addresses(&lines) {
                if reached.iter().all(|function| function.code.start != address) {
                    reached.extend(self.functions.iter().find(|function| function.code.start == address).cloned());
                }
            }
            bodies.push(Body { name, lines });
        }
        Ok(Listing { bodies })
    }
}

impl Listing {
    /// The instructions of the kernel and of all that it calls, each function once, without padding.
    pub fn instruction_count(&self) -> u32 {
        self.bodies.iter().map(|body| body.lines.len() as u32).sum()
    }

    /// The text of each instruction that is counted, as LLVM prints it.
    pub fn instructions(&self) -> impl Iterator<Item = &str> {
        self.bodies.iter().flat_map(|body| &body.lines).map(|line| line.text.as_str())
    }
}

impl Line {
    /// Those of `code`, which starts at `start`.
    pub fn decode(disassembler: &Disassembler, code: &[u8], start: u64) -> Vec<Line> {
        let line = |instruction: Instruction| {
            let offset = (instruction.address - start) as usize;
            Line::new(instruction, &code[offset..])
        };
        disassembler.decode(code, start).into_iter().map(line).collect()
    }

    fn new(instruction: Instruction, bytes: &[u8]) -> Self {
        let word = u32::from_le_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)));
        let text = instruction.text.unwrap_or_else(|| format!(".long {word:#010x}"));
        let end = instruction.address.saturating_add(instruction.size.into());
        let mnemonic = text.split(' ').next().unwrap_or_default();
        let jumps_to_register = matches!(mnemonic, "s_cbranch_g_fork" | "s_cbranch_join");
        let is_branch = mnemonic == "s_branch" || (mnemonic.starts_with("s_cbranch_") && !jumps_to_register);
        // The low half of a branch is a signed count of words from its end.
        let branch_target = is_branch.then(|| end.wrapping_add_signed(i64::from(word as i16) * 4));
        Line { addresses: instruction.address..end, text, branch_target }
    }
}

fn without_padding(lines: Vec<Line>) -> Vec<Line> {
    let targets = lines.iter().filter_map(|line| line.branch_target);
    let aligned: BTreeSet<_> = targets.filter(|target| target % LOOP_ALIGNMENT == 0).collect();
    let mut kept: Vec<Line> = Vec::new();
    let mut before_aligned_target = false;
    for line in lines.into_iter().rev() {
        before_aligned_target =
            line.text == "s_nop 0" && (before_aligned_target || aligned.contains(&line.addresses.end));
        match kept.last_mut() {
            Some(next) if before_aligned_target => next.addresses.start = line.addresses.start,
            _ => kept.push(line),
        }
    }
    kept.reverse();
    kept
}

/// The addresses formed by adding a constant to the program counter, which is how LLVM names a callee or a table.
fn computed_addresses(lines: &[Line]) -> impl Iterator<Item = u64> {
    let is_one_of = |line: &Line, mnemonics: &[&str]| mnemonics.iter().any(|mnemonic| line.text.starts_with(mnemonic));
    let reads = lines.iter().enumerate().filter(move |(_, line)| is_one_of(line, &["s_getpc_b64", "s_get_pc_i64"]));
    reads.filter_map(move |(index, read)| {
        let mut later = lines[index..].iter();
        let addition = later.find(|line| is_one_of(line, &["s_add_u32", "s_add_co_u32", "s_add_nc_u64"]))?;
        let constant = addition.text.rsplit(' ').next()?.trim_start_matches("lit64").trim_start_matches("lit");
        let constant = constant.trim_matches(['(', ')']);
        let distance = match constant.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok()? as i32,
            None => constant.parse().ok()?,
        };
        Some(read.addresses.end.wrapping_add_signed(distance.into()))
    })
}

impl Body {
    fn line_at(&self, address: u64) -> Option<usize> {
        let index = self.lines.partition_point(|line| line.addresses.end <= address);
        self.lines.get(index)?.addresses.contains(&address).then_some(index)
    }

    /// The indices of the lines that a branch leads to, in order.
    fn labelled_lines(&self) -> Vec<usize> {
        let indices: BTreeSet<_> = self.lines.iter().filter_map(|line| self.line_at(line.branch_target?)).collect();
        indices.into_iter().collect()
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut earlier_labels = 0;
        for body in &self.bodies {
            writeln!(out, "{}:", body.name)?;
            let labelled = body.labelled_lines();
            let label = |index: usize| Some(earlier_labels + labelled.binary_search(&index).ok()?);
            for (index, line) in body.lines.iter().enumerate() {
                if let Some(label) = label(index) {
                    writeln!(out, ".L{label}:")?;
                }
                let target = line.branch_target.and_then(|address| label(body.line_at(address)?));
                match target.zip(line.text.rsplit_once(' ')) {
                    Some((label, (branch, _distance))) => writeln!(out, "    {branch} .L{label}")?,
                    None => writeln!(out, "    {}", line.text)?,
                }
            }
            earlier_labels += labelled.len();
        }
        Ok(())
    }
}
