//! Loads, stores and atomics: where each lane's address points (`address`), and what is done there (`execute`).

mod address;
mod atomic;
mod decode;
mod execute;
mod scalar_load;
mod traffic;
mod transpose;
mod usage;

use crate::isa::context::Uniform;

use atomic::Atomic;
pub use decode::decode;
pub use scalar_load::ScalarLoad;
use transpose::Transpose;

/// Where flat addresses reach LDS, for 2^32 bytes.
pub const SHARED_APERTURE: u64 = 0x2000_0000_0000_0000;
/// Where flat addresses reach scratch, for 2^32 bytes.
pub const PRIVATE_APERTURE: u64 = 0x4000_0000_0000_0000;
/// The base of the buffer resource for scratch. Each wave has its own scratch here, so nothing is at this address.
pub const SCRATCH_BACKING: u64 = 0x80_0000_0000;
/// The bit in a buffer resource's last word that gives each lane its own bytes, as the one for scratch has.
pub const PER_LANE_RESOURCE: u32 = 1 << 23;

/// A vector memory or LDS instruction.
pub struct Access {
    address: Address,
    /// The bytes that a lane moves at each address.
    bytes: u32,
    action: Action,
    /// Whether its cache policy is that of an atomic load or store.
    is_coherent: bool,
    lds_banks: u32,
}

/// The sum of a scalar part, a vector part and a constant.
#[derive(Clone, Copy)]
struct Address {
    space: Space,
    scalar: Uniform,
    vector: Option<VectorPart>,
    offset: i64,
}

#[derive(Clone, Copy)]
enum Space {
    Global,
    /// Each lane's address says whether it is global, LDS or scratch.
    Flat(FlatRules),
    /// `needs_base` is set where the kernel must set FLAT_SCRATCH up first.
    Scratch {
        needs_base: bool,
    },
    /// `limited_by_m0` is set on gfx8.
    Lds {
        limited_by_m0: bool,
    },
    /// Through the buffer resource in four scalar registers. gfx1250 has `wide` fields in it.
    Buffer {
        resource: u8,
        wide: bool,
        range_includes_scalar: bool,
    },
}

#[derive(Clone, Copy)]
struct FlatRules {
    scratch_needs_base: bool,
    /// Whether an address in scratch has the number of its lane in it, as on gfx1250.
    scratch_names_lane: bool,
}

#[derive(Clone, Copy)]
enum VectorPart {
    Pair(u16),
    Unsigned(u16),
    Signed { register: u16, scale: u32 },
}

/// The registers for one address. Only LDS instructions have a second, at a distance from the first.
#[derive(Clone, Copy)]
struct Transfer {
    register: u16,
    distance: i64,
}

enum Action {
    Load { transfers: Vec<Transfer>, signed: bool, half: Option<HalfRegister>, transpose: Option<Transpose> },
    Store { transfers: Vec<Transfer>, high_half: bool },
    Atomic { atomic: Atomic, operand: u16, compare: Option<u16>, destination: Option<u16> },
}

/// The half of a register that a `d16` load writes.
#[derive(Clone, Copy)]
struct HalfRegister {
    high: bool,
    /// Chips with ECC registers cannot keep the other half.
    clears_other: bool,
}

impl HalfRegister {
    fn written_bits(half: Option<HalfRegister>) -> u32 {
        match half {
            Some(HalfRegister { high, clears_other: false }) => 0xffff << if high { 16 } else { 0 },
            _ => u32::MAX,
        }
    }
}
