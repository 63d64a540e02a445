//! What can be wrong with a kernel.

use std::fmt;

use crate::{ArgumentError, Location, Scalar};

/// The result of building, parsing or interpreting.
pub type Result<T> = std::result::Result<T, Error>;

/// A fault in a kernel, with its place in the source where that is known.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, Option<Location>)>);

/// The cause of an [`Error`]. Match its variants with `{ .. }`: they may gain fields.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum ErrorKind {
    #[error("expected {expected}, found {found}")]
    #[non_exhaustive]
    Syntax { expected: String, found: String },
    #[error("this {what} is never closed")]
    #[non_exhaustive]
    Unclosed { what: &'static str },
    #[error("`{text}` is not a valid number")]
    #[non_exhaustive]
    BadLiteral { text: String },
    #[error("the literal `{text}` does not fit `{ty}`")]
    #[non_exhaustive]
    LiteralDoesNotFit { text: String, ty: Scalar },
    #[error("`{operator}` between integer literals gives no `{ty}`; write one of them as a float, such as `1.0`")]
    #[non_exhaustive]
    IntegersAsFloat { operator: &'static str, ty: Scalar },
    #[error("the message is not valid: {reason}")]
    #[non_exhaustive]
    BadMessage { reason: &'static str },
    #[error("`{name}` is not a valid name")]
    #[non_exhaustive]
    BadName { name: String },
    #[error("unknown {what} `{name}`{}", nearest.as_ref().map_or(String::new(), |near| format!("; did you mean `{near}`?")))]
    #[non_exhaustive]
    Unknown { what: &'static str, name: String, nearest: Option<String> },
    #[error("`{name}` is defined twice")]
    #[non_exhaustive]
    Duplicate { name: String },
    #[error("{what} must be {expected}, not {found}")]
    #[non_exhaustive]
    WrongType { what: String, expected: String, found: String },
    #[error("the operands of `{operation}` must have one type, not `{left}` and `{right}`; convert one with `as`")]
    #[non_exhaustive]
    MixedTypes { operation: &'static str, left: Scalar, right: Scalar },
    #[error("wrong number of {what}: expected {expected}, found {found}")]
    #[non_exhaustive]
    WrongCount { what: String, expected: usize, found: usize },
    #[error("`{name}` cannot be written: {reason}")]
    #[non_exhaustive]
    NotWritable { name: String, reason: &'static str },
    #[error("{what} must be {expected}")]
    #[non_exhaustive]
    BadValue { what: String, expected: String },
    #[error("{what} {rule}")]
    #[non_exhaustive]
    Misplaced { what: String, rule: &'static str },
    #[error("`{name}` depends on itself; functions and constants cannot be recursive")]
    #[non_exhaustive]
    Recursive { name: String },
    #[error("`{name}` can end without returning its result")]
    #[non_exhaustive]
    MissingReturn { name: String },
    #[error("{what} exceeds the limit of {limit}")]
    #[non_exhaustive]
    Limit { what: String, limit: usize },
    #[error("a {what} is used outside the function or the block that it belongs to")]
    #[non_exhaustive]
    OutOfScope { what: &'static str },
    #[error(
        "the range has {extent} iterations on axis {axis}, which is no multiple of its block's {block}; \
         a loop with a barrier or a block or wave operation needs whole blocks"
    )]
    #[non_exhaustive]
    PartialBlock { axis: usize, extent: u64, block: u32 },
    #[error("a block of {threads} threads is no whole number of {wave_size}-lane waves, as fragments need")]
    #[non_exhaustive]
    PartialWave { threads: u32, wave_size: u32 },
    #[error("{what} cannot be differentiated: {reason}")]
    #[non_exhaustive]
    NotDifferentiable { what: String, reason: &'static str },
    #[error(transparent)]
    Argument(ArgumentError),
    #[error("{message}")]
    #[non_exhaustive]
    Failed { message: String },
    #[error("the IR is malformed: {problem}")]
    #[non_exhaustive]
    Malformed { problem: &'static str },
}

impl ErrorKind {
    pub(crate) fn wrong_type(what: impl ToString, expected: impl ToString, found: impl ToString) -> Self {
        ErrorKind::WrongType { what: what.to_string(), expected: expected.to_string(), found: found.to_string() }
    }

    #[doc(hidden)]
    pub fn bad_value(what: impl ToString, expected: impl ToString) -> Self {
        ErrorKind::BadValue { what: what.to_string(), expected: expected.to_string() }
    }

    #[doc(hidden)]
    pub fn misplaced(what: impl ToString, rule: &'static str) -> Self {
        ErrorKind::Misplaced { what: what.to_string(), rule }
    }

    #[doc(hidden)]
    pub fn limit(what: impl ToString, limit: usize) -> Self {
        ErrorKind::Limit { what: what.to_string(), limit }
    }

    #[doc(hidden)]
    pub fn failed(message: String) -> Self {
        ErrorKind::Failed { message }
    }

    #[doc(hidden)]
    pub fn not_differentiable(what: impl ToString, reason: &'static str) -> Self {
        ErrorKind::NotDifferentiable { what: what.to_string(), reason }
    }

    /// A name that is not among `known`, with the likeliest slip.
    #[doc(hidden)]
    pub fn unknown<'a>(what: &'static str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let short = known.into_iter().filter(|known| known.len().max(name.len()) <= 64);
        let scored = short.map(|known| (strsim::damerau_levenshtein(name, known), known));
        let nearest = scored.min().filter(|&(distance, _)| distance <= name.len().div_ceil(3) && distance < name.len());
        ErrorKind::Unknown { what, name: name.into(), nearest: nearest.map(|(_, known)| known.into()) }
    }

    /// Fails unless the block divides an extent, as a loop whose threads cooperate needs.
    #[doc(hidden)]
    pub fn check_whole_blocks(extents: &[u64], block: &[u32]) -> std::result::Result<(), Self> {
        let first = extents.len() - block.len();
        match (first..).zip(block).find(|&(axis, &block)| !extents[axis].is_multiple_of(block.into())) {
            Some((axis, &block)) => Err(ErrorKind::PartialBlock { axis, extent: extents[axis], block }),
            None => Ok(()),
        }
    }

    /// Fails unless a block is a whole number of waves.
    #[doc(hidden)]
    pub fn check_whole_waves(threads: u32, wave_size: u32) -> std::result::Result<(), Self> {
        if threads.is_multiple_of(wave_size) { Ok(()) } else { Err(ErrorKind::PartialWave { threads, wave_size }) }
    }

    #[doc(hidden)]
    pub fn at(self, location: Option<&Location>) -> Error {
        Error(Box::new((self, location.cloned())))
    }
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.0
    }

    /// The place in the source, if it has one.
    pub fn location(&self) -> Option<&Location> {
        self.0.1.as_ref()
    }

    /// The message for people, with the source line and the place marked.
    pub fn render(&self) -> String {
        crate::render(&self.kind().to_string(), self.location())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location() {
            Some(location) => write!(out, "{location}: {}", self.kind()),
            None => self.kind().fmt(out),
        }
    }
}

impl std::error::Error for Error {}
