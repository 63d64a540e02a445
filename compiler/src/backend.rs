//! What the compiler asks of a back end.

use std::fmt::Debug;
use std::time::Duration;

use wavefit_cache::KeyBuilder;
use wavefit_ir::function::{InstId, Space};

use crate::CompileError;
use crate::thread::Thread;
use crate::traits::Traits;

/// It translates thread IR, and decides nothing about it.
pub trait Backend: Debug + Send + Sync {
    fn traits(&self) -> Traits;

    /// What a task of this name is called in an image.
    fn symbol(&self, name: &str) -> String;

    /// Adds all that its code follows from, beside the thread IR and the options.
    fn identify(&self, key: &mut KeyBuilder);

    /// Compiles each, several at once.
    fn compile(&self, threads: &[&Thread], extra: Extra) -> Vec<Result<Object, Failure>>;

    /// The image that a device loads.
    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError>;
}

/// What else is wanted of a compilation. None changes the code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    Nothing,
    /// The back end's own IR.
    Listing,
    /// A line table in the object, in which a "line" is the number of an instruction plus one.
    Lines,
}

pub fn inst_of_line(line: u32) -> Option<InstId> {
    line.checked_sub(1).map(InstId::from_u32)
}

/// A compiled variant.
#[derive(Default)]
pub struct Object {
    pub relocatable: Vec<u8>,
    pub listing: String,
    /// What translating, optimising and generating code took.
    pub times: [Duration; 3],
}

pub enum Failure {
    /// Only a back end knows which arrays became registers, and what it spilled.
    TooMuchMemory {
        space: Space,
        bytes: u64,
        limit: u64,
    },
    Other(CompileError),
}

impl From<CompileError> for Failure {
    fn from(error: CompileError) -> Failure {
        Failure::Other(error)
    }
}
