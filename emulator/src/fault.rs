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
        /// The address of an earlier instruction that is part of the problem.
        earlier: Option<u64>,
    },
    /// The host failed, not the kernel.
    Host(DeviceError),
}

impl Fault {
    #[cold]
    pub fn new(kind: FaultKind, lane: Option<usize>, problem: impl Into<String>) -> Self {
        Fault(Box::new(Cause::Kernel { kind, lane, problem: problem.into(), earlier: None }))
    }

    #[cold]
    pub fn bad_access(lane: Option<usize>, problem: String) -> Self {
        Fault::new(FaultKind::BadAccess, lane, problem)
    }

    #[cold]
    pub fn hazard(problem: String) -> Self {
        Fault::new(FaultKind::Hazard, None, problem)
    }

    pub fn after(mut self, address: u64) -> Self {
        if let Cause::Kernel { earlier, .. } = &mut *self.0 {
            *earlier = Some(address);
        }
        self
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
            Origin::Sgpr(_) | Origin::Vgpr(_) | Origin::Agpr(_) | Origin::Scratch(_) => FaultKind::UndefinedRegister,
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
