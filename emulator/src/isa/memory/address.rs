//! Works out each lane's address, and which memory it is in.

use crate::fault::Fault;
use crate::isa::context::Uniform;
use crate::isa::memory::{Address, FlatRules, Space, VectorPart};
use crate::isa::memory::{PER_LANE_RESOURCE, PRIVATE_APERTURE, SCRATCH_BACKING, SHARED_APERTURE};
use crate::state::{Wave, lanes_of, low_bits, sgprs};

const ADDRESS: &str = "an address";

/// The active lanes, by the memory that they reach.
pub struct Targets {
    /// For LDS and scratch, only the low 32 bits count.
    pub addresses: [u64; 64],
    pub global: u64,
    pub lds: u64,
    pub scratch: u64,
    /// The end of a buffer resource's range. Past it, a load gives zero and a store does nothing.
    pub range_end: Option<u64>,
}

impl Address {
    /// Fills in empty `targets`, which would be slow to return.
    #[inline(always)]
    pub(super) fn resolve(&self, wave: &Wave, exec: u64, targets: &mut Targets) -> Result<(), Fault> {
        let scalar = match self.scalar {
            Uniform::Sgpr { index, wide: true } => wave.sgprs.require_pair(index, ADDRESS)?,
            narrow => narrow.word(&wave.sgprs).require(None, ADDRESS)?.into(),
        };
        let mut base = scalar;
        match self.space {
            Space::Global | Space::Flat(_) => targets.global = exec,
            Space::Scratch { needs_base } => {
                require_scratch_base(wave, needs_base)?;
                targets.scratch = exec;
            }
            Space::Lds { limited_by_m0 } => {
                if limited_by_m0 {
                    wave.sgprs.get(sgprs::M0).require(None, "the limit of LDS addresses")?;
                }
                targets.lds = exec;
            }
            Space::Buffer { resource, wide, range_includes_scalar } => match Resource::read(wave, resource, wide)? {
                Resource::Scratch { offset } => {
                    // The scalar offset counts the bytes of the whole wave.
                    base = offset.wrapping_add(scalar) / wave.lanes() as u64;
                    targets.scratch = exec;
                }
                Resource::Linear { start, bytes } => {
                    base += start;
                    targets.range_end = Some(if range_includes_scalar { start } else { base } + bytes);
                    targets.global = exec;
                }
            },
        }

        let base = base.wrapping_add_signed(self.offset);
        let row = |register| wave.require_vgpr(register, exec, u32::MAX, ADDRESS).map(|register| &register.values);
        let addresses = targets.addresses.iter_mut();
        match self.vector {
            None => addresses.for_each(|address| *address = base),
            Some(VectorPart::Pair(register)) => {
                for ((address, &low), &high) in addresses.zip(row(register)?).zip(row(register + 1)?) {
                    *address = base.wrapping_add(u64::from(low) | u64::from(high) << 32);
                }
            }
            Some(VectorPart::Unsigned(register)) => {
                addresses
                    .zip(row(register)?)
                    .for_each(|(address, &offset)| *address = base.wrapping_add(offset.into()));
            }
            Some(VectorPart::Signed { register, scale }) => {
                for (address, &offset) in addresses.zip(row(register)?) {
                    *address = base.wrapping_add_signed(i64::from(offset as i32) * i64::from(scale as i32));
                }
            }
        }
        if let Space::Flat(rules) = self.space {
            targets.sort_by_aperture(wave, rules)?;
        }
        Ok(())
    }
}

fn require_scratch_base(wave: &Wave, needed: bool) -> Result<(), Fault> {
    if needed {
        wave.sgprs.require_pair(sgprs::FLAT_SCRATCH, "the base of scratch")?;
    }
    Ok(())
}

impl Targets {
    fn sort_by_aperture(&mut self, wave: &Wave, rules: FlatRules) -> Result<(), Fault> {
        for lane in lanes_of(self.global) {
            let aperture = self.addresses[lane] >> 32 << 32;
            if aperture == SHARED_APERTURE {
                self.lds |= 1 << lane;
            } else if aperture == PRIVATE_APERTURE | if rules.scratch_names_lane { (lane as u64) << 52 } else { 0 } {
                self.scratch |= 1 << lane;
            }
        }
        self.global &= !(self.lds | self.scratch);
        require_scratch_base(wave, rules.scratch_needs_base && self.scratch != 0)
    }
}

/// The two kinds of buffer resource that compute kernels use.
enum Resource {
    Scratch { offset: u64 },
    Linear { start: u64, bytes: u64 },
}

impl Resource {
    fn read(wave: &Wave, first: u8, wide: bool) -> Result<Resource, Fault> {
        let pair = |index| wave.sgprs.require_pair(index, "a buffer resource");
        let bits = u128::from(pair(first)?) | u128::from(pair(first + 2)?) << 64;
        let field = |shift: u32, width: u32| (bits >> shift) as u64 & low_bits(width);
        if !wide && field(96, 32) as u32 & PER_LANE_RESOURCE != 0 {
            return Ok(Resource::Scratch { offset: field(0, 48).wrapping_sub(SCRATCH_BACKING) });
        }
        // Without an index, a stride has no effect on the address unless the buffer is swizzled.
        match if wide { field(124, 1) } else { field(63, 1) } {
            0 if wide => Ok(Resource::Linear { start: field(0, 57), bytes: field(57, 45) }),
            0 => Ok(Resource::Linear { start: field(0, 48), bytes: field(64, 32) }),
            _ => Err(Fault::unknown("swizzled buffers other than scratch")),
        }
    }
}
