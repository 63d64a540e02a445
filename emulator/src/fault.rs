//! Why a wave stopped. The scheduler adds which block, wave and instruction it was.

use wavefit_runtime::driver::{DeviceError, FaultKind};

use crate::state::Origin;

/// Boxed, so that the result of each instruction stays small.
#[derive(Clone, Debug)]
pub struct Fault(pub Box<Cause>);

#[derive(Clone, Debug)]
pub enum Cause {
    Kernel {
        kind: FaultKind,
        lane: Option<usize>,
        problem: String,
    },
    /// The host failed, not the kernel.
    Host(DeviceError),
}

impl Fault {
    #[cold]
    pub fn new(kind: FaultKind, lane: Option<usize>, problem: impl Into<String>) -> Self {
        Fault(Box::new(Cause::Kernel { kind, lane, problem: problem.into() }))
    }

    #[cold]
    pub fn bad_access(lane: Option<usize>, problem: String) -> Self {
        Fault::new(FaultKind::BadAccess, lane, problem)
    }

    /// `what` is a noun phrase, such as "the modifier `gds`".
    #[cold]
    pub fn unknown(what: impl std::fmt::Display) -> Self {
        Fault::new(FaultKind::UnknownInstruction, None, format!("the emulator does not know {what}"))
    }

    /// An undefined value took effect as `what`, such as "an address".
    #[cold]
    pub fn undefined(origin: Origin, lane: Option<usize>, what: &str) -> Self {
        let kind = match origin {
            Origin::Sgpr(_) | Origin::Vgpr(_) | Origin::Scratch(_) => FaultKind::UndefinedRegister,
            Origin::Lds(_) => FaultKind::UndefinedLds,
            Origin::PastEnd(_) => FaultKind::BadAccess,
        };
        Fault::new(kind, lane, format!("{what} depends on {origin}"))
    }
}

impl From<DeviceError> for Fault {
    fn from(error: DeviceError) -> Self {
        Fault(Box::new(Cause::Host(error)))
    }
}
