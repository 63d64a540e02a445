//! Reads the kernel language: text to tokens, tokens to a syntax tree, and the tree through the [`crate::Builder`].

mod calls;
mod constants;
mod expressions;
mod grammar;
mod infer;
mod items;
mod lexer;
pub(crate) mod literal;
mod places;
mod statements;
mod syntax;

pub(crate) use calls::{SPECIAL_FUNCTIONS, from_bits_type};
pub(crate) use lexer::is_name;

use crate::{Error, ErrorKind, Location, Module, Result, Source};

/// Room for statements and expressions that both nest to the limit, in an unoptimised build too.
const STACK_BYTES: usize = 32 << 20;

pub(crate) fn parse(source: &Source) -> Result<Module> {
    let read = || items::lower(source, &grammar::parse(source, lexer::tokenize(source)?)?);
    // The caller's own stack may be small. Where no thread can be had, it has to do.
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, read) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => read(),
    })
}

/// A place in the text being read, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Span {
    line: u32,
    column: u32,
    length: u32,
}

impl Span {
    /// From here to the end of `last`, or to the end of the line if that is on another.
    fn to(self, last: Span) -> Span {
        let same_line = last.line == self.line;
        Span {
            length: if same_line { last.column.saturating_add(last.length) - self.column } else { u32::MAX },
            ..self
        }
    }

    fn locate(self, source: &Source) -> Location {
        source.location(self.line, self.column, self.length)
    }

    fn error(self, source: &Source, kind: ErrorKind) -> Error {
        kind.at(Some(&self.locate(source)))
    }
}
