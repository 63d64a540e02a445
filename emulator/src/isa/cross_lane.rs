//! Instructions that move values between lanes, or between a lane and a scalar register. Definedness moves with them.

use crate::fault::Fault;
use crate::isa::context::{Role, Uniform};
use crate::isa::syntax::{Operand, Statement, unknown_modifier};
use crate::isa::usage::{Purpose, Span};
use crate::isa::{Context, Usage};
use crate::state::{Wave, Word, lanes_of};

pub enum CrossLane {
    /// From the given lane, or else the first active one.
    Read {
        destination: u8,
        source: u16,
        lane: Option<Uniform>,
    },
    Write {
        destination: u16,
        value: Uniform,
        lane: Uniform,
    },
    /// Each active lane reads the lane that the pattern gives.
    Gather {
        destination: u16,
        source: u16,
        pattern: Pattern,
        inactive: Inactive,
    },
    /// `ds_permute`: each active lane writes to the lane that its address gives.
    Scatter {
        destination: u16,
        source: u16,
        address: Address,
    },
    /// The odd groups of `size` lanes in the first register change places with the even groups in the second.
    Swap {
        first: u16,
        second: u16,
        size: usize,
    },
}

pub enum Pattern {
    Fixed(Box<[u8; 64]>),
    /// Sixteen selectors of four bits pick within the own row, or the other row of the pair if `across` is 16.
    Row {
        selectors: [Uniform; 2],
        across: usize,
    },
    Addressed(Address),
}

/// A register with four times the number of a lane, in the same group of `span` lanes.
#[derive(Clone, Copy)]
pub struct Address {
    register: u16,
    offset: u32,
    span: usize,
}

/// What happens to a lane that would read an inactive one.
#[derive(Clone, Copy)]
pub enum Inactive {
    Read,
    Zero,
    KeepOld,
}

pub fn decode(statement: &mut Statement<'_>, context: &Context) -> Result<Option<CrossLane>, Fault> {
    let vgpr = |operand: &Operand<'_>, role| operand.plain().and_then(|_| context.vgprs(operand, role, 1));
    let (result, input) = (|operand| vgpr(&operand, Role::Destination), |operand, at| vgpr(&operand, Role::Source(at)));
    let uniform = |operand| Uniform::new(&operand, false);
    let fixed = |from: &dyn Fn(usize) -> usize| Pattern::Fixed(Box::new(std::array::from_fn(|lane| from(lane) as u8)));
    Ok(Some(match statement.name {
        "v_readfirstlane_b32" => {
            let [destination, source] = statement.exactly()?;
            CrossLane::Read {
                destination: context.scalar_destination(&destination, 1)?,
                source: input(source, 0)?,
                lane: None,
            }
        }
        "v_readlane_b32" => {
            let [destination, source, lane] = statement.exactly()?;
            let destination = context.scalar_destination(&destination, 1)?;
            CrossLane::Read { destination, source: input(source, 0)?, lane: Some(uniform(lane)?) }
        }
        "v_writelane_b32" => {
            let [destination, value, lane] = statement.exactly()?;
            CrossLane::Write { destination: result(destination)?, value: uniform(value)?, lane: uniform(lane)? }
        }
        "v_permlane16_b32" | "v_permlanex16_b32" => {
            let [destination, source, low, high] = statement.exactly()?;
            let across = if statement.name == "v_permlanex16_b32" { 16 } else { 0 };
            // Here the two bits of `op_sel` are DPP's "fetch inactive" and "bound control".
            let inactive = match statement.modifiers.bits("op_sel")?.unwrap_or(0) {
                0 => Inactive::KeepOld,
                2 => Inactive::Zero,
                _ => Inactive::Read,
            };
            let pattern = Pattern::Row { selectors: [uniform(low)?, uniform(high)?], across };
            CrossLane::Gather { destination: result(destination)?, source: input(source, 0)?, pattern, inactive }
        }
        "v_permlane64_b32" => {
            let [destination, source] = statement.exactly()?;
            let (destination, source) = (result(destination)?, input(source, 0)?);
            // With 32 lanes it does nothing.
            let (source, other_half) = if context.wave64 { (source, 32) } else { (destination, 0) };
            CrossLane::Gather {
                destination,
                source,
                pattern: fixed(&|lane| lane ^ other_half),
                inactive: Inactive::Read,
            }
        }
        "v_permlane16_swap_b32" | "v_permlane32_swap_b32" => {
            let [first, second] = statement.exactly()?;
            let size = if statement.name.contains("16") { 16 } else { 32 };
            CrossLane::Swap { first: result(first)?, second: input(second, 0)?, size }
        }
        "ds_bpermute_b32" | "ds_bpermute_fi_b32" | "ds_permute_b32" => {
            let [destination, register, source] = statement.exactly()?;
            let (destination, source) = (result(destination)?, input(source, 1)?);
            let offset = statement.modifiers.integer("offset")?.unwrap_or(0) as u32;
            let span = if context.wave64 && context.processor.permutes_across_halves() { 64 } else { 32 };
            let address = Address { register: input(register, 0)?, offset, span };
            let gather =
                |inactive| CrossLane::Gather { destination, source, pattern: Pattern::Addressed(address), inactive };
            match statement.name {
                "ds_bpermute_b32" => gather(Inactive::Zero),
                "ds_bpermute_fi_b32" => gather(Inactive::Read),
                _ => CrossLane::Scatter { destination, source, address },
            }
        }
        "ds_swizzle_b32" => {
            let [destination, source] = statement.exactly()?;
            let text = statement.modifiers.take("offset").unwrap_or("swizzle(BROADCAST,32,0)");
            let from = swizzle(text).ok_or_else(|| unknown_modifier("offset", text))?;
            let pattern = fixed(&|lane| lane & 32 | from(lane % 32) & 31);
            CrossLane::Gather {
                destination: result(destination)?,
                source: input(source, 0)?,
                pattern,
                inactive: Inactive::Zero,
            }
        }
        _ => return Ok(None),
    }))
}

/// The lane that each of 32 reads, from a text such as `swizzle(SWAP,16)`.
fn swizzle(text: &str) -> Option<Box<dyn Fn(usize) -> usize>> {
    let (mode, rest) = text.strip_prefix("swizzle(")?.strip_suffix(')')?.split_once(',')?;
    let numbers: Vec<usize> = rest.split(',').filter_map(|number| number.parse().ok()).collect();
    // A letter for each bit of the lane's number, from the highest: cleared, set, preserved or inverted.
    let bits = |letters: &str| {
        rest.trim_matches('"').chars().fold(0, |bits, letter| bits << 1 | usize::from(letters.contains(letter)))
    };
    Some(match (mode, numbers.as_slice()) {
        ("QUAD_PERM", &[a, b, c, d]) => Box::new(move |lane| lane & !3 | [a, b, c, d][lane % 4]),
        ("SWAP", &[size]) => Box::new(move |lane| lane ^ size),
        ("REVERSE", &[size @ 1..=32]) => Box::new(move |lane| lane ^ (size - 1)),
        ("BROADCAST", &[size @ 1..=32, from]) => Box::new(move |lane| lane & !(size - 1) | from),
        ("BITMASK_PERM", _) => {
            let (keep, flip) = (bits("pi"), bits("1i"));
            Box::new(move |lane| lane & keep ^ flip)
        }
        _ => return None,
    })
}

impl Address {
    /// The lane that `lane` names, or an undefined word if that depends on undefined bits.
    fn lane(self, wave: &Wave, lane: usize) -> Result<usize, Word> {
        let address = wave.vgprs[usize::from(self.register)].get(lane);
        if address.undefined & (self.span as u32 * 4 - 4) != 0 {
            return Err(Word::undefined(address.origin));
        }
        Ok((lane - lane % self.span) | (address.value.wrapping_add(self.offset) as usize / 4 % self.span))
    }
}

impl Pattern {
    fn lane(&self, wave: &Wave, lane: usize) -> Result<usize, Word> {
        match self {
            Pattern::Fixed(from) => Ok(from[lane].into()),
            Pattern::Addressed(address) => address.lane(wave, lane),
            Pattern::Row { selectors, across } => {
                let selector = selectors[lane / 8 % 2].word(&wave.sgprs).map(|bits| bits >> (lane % 8 * 4) & 15);
                match selector.undefined {
                    0 => Ok((lane & !15 ^ across) | selector.value as usize),
                    _ => Err(Word::undefined(selector.origin)),
                }
            }
        }
    }
}

impl CrossLane {
    pub fn note(&self, usage: &mut Usage) {
        let vgpr = |index| Span::vgprs(index, 1);
        let select = |lane| Span::of(lane).map(|span| span.used_as(Purpose::LaneSelect));
        let Usage { reads, writes, .. } = usage;
        match *self {
            CrossLane::Read { destination, source, lane } => {
                reads.extend([vgpr(source)].into_iter().chain(lane.and_then(select)));
                writes.push(Span::sgprs(destination, 1));
            }
            CrossLane::Write { destination, value, lane } => {
                reads.extend(Span::of(value).into_iter().chain(select(lane)));
                writes.push(vgpr(destination));
            }
            CrossLane::Gather { destination, source, ref pattern, .. } => {
                match *pattern {
                    Pattern::Fixed(_) => {}
                    Pattern::Row { selectors, .. } => reads.extend(selectors.into_iter().filter_map(Span::of)),
                    Pattern::Addressed(address) => reads.push(vgpr(address.register)),
                }
                reads.push(vgpr(source));
                writes.push(vgpr(destination));
            }
            CrossLane::Scatter { destination, source, address } => {
                reads.extend([source, address.register].map(vgpr));
                writes.push(vgpr(destination));
            }
            CrossLane::Swap { first, second, .. } => {
                reads.extend([first, second].map(vgpr));
                writes.extend([first, second].map(vgpr));
            }
        }
    }

    pub fn execute(&self, wave: &mut Wave) -> Result<(), Fault> {
        let (exec, last_lane) = (wave.exec(), wave.lanes() as u32 - 1);
        let mut words = [Word::defined(0); 64];
        match *self {
            CrossLane::Read { destination, source, lane } => {
                let lane = lane.map_or(Word::defined(exec.trailing_zeros()), |lane| lane.word(&wave.sgprs));
                let word = match lane.map(|bits| bits & last_lane) {
                    Word { value, undefined: 0, .. } => wave.vgprs[usize::from(source)].get(value as usize),
                    Word { origin, .. } => Word::undefined(origin),
                };
                wave.sgprs.set(destination, word);
            }
            CrossLane::Write { destination, value, lane } => {
                let lane = lane.word(&wave.sgprs).map(|bits| bits & last_lane).require(None, "the lane to write")?;
                wave.vgprs[usize::from(destination)].set(lane as usize, value.word(&wave.sgprs));
            }
            CrossLane::Gather { destination, source, ref pattern, inactive } => {
                for lane in lanes_of(exec) {
                    words[lane] = match (pattern.lane(wave, lane), inactive) {
                        (Err(undefined), _) => undefined,
                        (Ok(from), Inactive::Zero) if exec >> from & 1 == 0 => Word::defined(0),
                        (Ok(from), Inactive::KeepOld) if exec >> from & 1 == 0 => {
                            wave.vgprs[usize::from(destination)].get(lane)
                        }
                        (Ok(from), _) => wave.vgprs[usize::from(source)].get(from),
                    };
                }
                lanes_of(exec).for_each(|lane| wave.vgprs[usize::from(destination)].set(lane, words[lane]));
            }
            CrossLane::Scatter { destination, source, address } => {
                for lane in lanes_of(exec) {
                    let to = address.lane(wave, lane);
                    let to = to.map_err(|word| Fault::undefined(word.origin, Some(lane), "the lane to write"))?;
                    words[to] = wave.vgprs[usize::from(source)].get(lane);
                }
                lanes_of(exec).for_each(|lane| wave.vgprs[usize::from(destination)].set(lane, words[lane]));
            }
            CrossLane::Swap { first, second, size } => {
                let register = |lane: usize| usize::from(if lane & size != 0 { first } else { second });
                lanes_of(exec).for_each(|lane| words[lane] = wave.vgprs[register(lane ^ size)].get(lane ^ size));
                lanes_of(exec).for_each(|lane| wave.vgprs[register(lane)].set(lane, words[lane]));
            }
        }
        Ok(())
    }
}
