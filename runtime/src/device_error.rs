//! How a device fails.

use wavefit_amdgpu::CodeObjectError;
use wavefit_targets::{Target, TargetError};

/// Why a device did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum DeviceError {
    #[error("the {api} library was not found; tried{}", list(tried))]
    LibraryNotFound { api: &'static str, tried: Vec<String> },
    #[error("{library} is no {api} library that can be used: it lacks `{symbol}`")]
    MissingSymbol { api: &'static str, library: String, symbol: &'static str },
    #[error("no {maker} GPU was found by {library}")]
    NoGpu { maker: &'static str, library: String },
    #[error("there is no GPU {index}; {api} found {count}")]
    NoSuchDevice { api: &'static str, index: u32, count: u32 },
    #[error("{call} failed with {name} ({code}){}", aftermath(*code))]
    Hip { call: &'static str, code: i32, name: String },
    /// `log` is what the driver's compiler said, if the call was to load PTX.
    #[error("{call} failed with {name} ({code}){}{}{log}", aftermath(*code), if log.is_empty() { "" } else { ":\n" })]
    Cuda { call: &'static str, code: i32, name: String, log: String },
    #[error("{what} needs {needs} or later, and this is {found}")]
    TooOld { what: String, needs: String, found: String },
    #[error("the code cannot be loaded: {reason}")]
    Unloadable { reason: String },
    #[error("{reason}")]
    BadSetting { reason: String },
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("the emulator cannot be {target}: {reason}")]
    NotEmulated { target: Target, reason: String },
    #[error("the device has no room for {bytes} bytes")]
    OutOfMemory { bytes: u64 },
    #[error("{bytes} bytes at {address:#x} are not within one allocation")]
    BadAddress { address: u64, bytes: u64 },
    #[error(transparent)]
    CodeObject(#[from] CodeObjectError),
    #[error("code for {code} does not run on {device}")]
    WrongTarget { code: Target, device: Target },
    #[error("the code object has no kernel `{symbol}`")]
    NoSuchFunction { symbol: String },
    #[error("`{symbol}` cannot be launched: {reason}")]
    BadLaunch { symbol: String, reason: String },
    #[error("`{symbol}` stopped: {detail}")]
    Fault { symbol: String, kind: FaultKind, detail: String },
    #[error("the {what} belongs to another device")]
    OtherDevice { what: &'static str },
    #[error("{what} is not possible while the stream is being captured")]
    Capturing { what: String },
    #[error("the stream is not being captured")]
    NotCapturing,
    #[error("no profile was started on this device")]
    NotProfiling,
    #[error("{device} is no GPU, so it has no raw stream but 0")]
    NoRawStreams { device: String },
    #[error("the emulator has no clock: how long it takes says nothing of a GPU")]
    Untimed,
    #[error("the launch was interrupted")]
    Interrupted,
    /// Another error, with lines that explain it. It never reaches a program: `wavefit::Error` takes the two apart.
    #[doc(hidden)]
    #[error("{error}{notes}")]
    Noted { error: Box<DeviceError>, notes: String },
}

impl DeviceError {
    /// The error itself, and the lines that follow its message.
    #[doc(hidden)]
    pub fn split_notes(self) -> (DeviceError, String) {
        if let DeviceError::Noted { error, notes } = self { (*error, notes) } else { (self, String::new()) }
    }

    pub(crate) fn note(self, label: &str, text: &str) -> DeviceError {
        let (error, notes) = self.split_notes();
        DeviceError::Noted { error: Box::new(error), notes: format!("{notes}\n  {label}: {text}") }
    }

    pub(crate) fn note_some(self, label: &str, text: Option<&str>) -> DeviceError {
        text.into_iter().fold(self, |error, text| error.note(label, text))
    }

    /// Whether the GPU is lost to this process, as after a kernel's fault. After any other error it can still be used.
    pub fn is_fatal(&self) -> bool {
        self.status().is_some_and(is_fatal)
    }

    /// The vendor's status code.
    pub(crate) fn status(&self) -> Option<i32> {
        match self {
            DeviceError::Hip { code, .. } | DeviceError::Cuda { code, .. } => Some(*code),
            DeviceError::Noted { error, .. } => error.status(),
            _ => None,
        }
    }
}

fn list(items: &[String]) -> String {
    match items {
        [only] => format!(" {only}"),
        _ => items.iter().map(|item| format!("\n  {item}")).collect(),
    }
}

/// HIP took CUDA's numbers: errors of memory and links that cannot be mended, and the ways in which a kernel can fault or hang.
fn is_fatal(code: i32) -> bool {
    matches!(code, 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721)
}

fn aftermath(code: i32) -> &'static str {
    if is_fatal(code) { "; this process cannot use the GPU any more" } else { "" }
}

/// What made the emulator stop a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access outside a buffer, the block's LDS or the thread's scratch, or a misaligned atomic.
    BadAccess,
    /// An instruction that the emulator does not know.
    UnknownInstruction,
    /// A wave ran past the instruction limit.
    Runaway,
    /// A value from a register that was never written took effect.
    UndefinedRegister,
    /// A value from LDS that was never written took effect.
    UndefinedLds,
    /// Two waves touched the same LDS with no barrier between, and one wrote.
    LdsRace,
    /// A barrier that only some threads of the block reached.
    DivergentBarrier,
    /// The kernel executed a trap.
    Trap,
    /// Code that breaks a rule of the hardware, and may give wrong values there.
    Hazard,
    /// A register was used before its load was waited for, or a barrier reached before an access to LDS was.
    MissingWait,
    /// Two waves or blocks touched the same global memory in no order, and one wrote. It is looked for only on request.
    GlobalRace,
}
