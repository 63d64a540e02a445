//! Source places, and how a message is shown at one.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A file that messages point into: a `.wf` file, or a DSL's own source. Cloning it is cheap.
#[derive(Clone)]
pub struct Source(Arc<(String, String)>);

impl Source {
    /// A file with its text. With an empty text, messages name the place but show no line.
    pub fn new(name: impl Into<String>, text: &str) -> Source {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Source(Arc::new((name.into(), text.replace("\r\n", "\n").replace('\r', "\n"))))
    }

    /// The file's name.
    pub fn name(&self) -> &str {
        &self.0.0
    }

    /// The text, without a byte order mark and with `\n` ending its lines.
    pub fn text(&self) -> &str {
        &self.0.1
    }

    /// The place of `length` characters from `line` and `column`, which count from 1.
    pub fn location(&self, line: u32, column: u32, length: u32) -> Location {
        Location { source: self.clone(), line, column, length }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// A place in a [`Source`]. It is displayed as `FILE:LINE:COLUMN`.
#[derive(Clone)]
pub struct Location {
    source: Source,
    line: u32,
    column: u32,
    length: u32,
}

impl Location {
    /// The file.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The line, from 1.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> u32 {
        self.column
    }

    /// How many characters it marks, up to the end of its line.
    pub fn length(&self) -> u32 {
        self.excerpt().map_or(self.length, |(line, marked)| line[marked].chars().count() as u32)
    }

    /// The line's text and the marked bytes in it, if the source has such a place.
    fn excerpt(&self) -> Option<(&str, Range<usize>)> {
        let text = Some(self.source.text()).filter(|text| !text.is_empty())?;
        let line = text.split('\n').nth(self.line.checked_sub(1)? as usize)?;
        let byte = |characters: usize| line.char_indices().map(|(byte, _)| byte).chain([line.len()]).nth(characters);
        let first = self.column.checked_sub(1)? as usize;
        Some((line, byte(first)?..byte(first + self.length as usize).unwrap_or(line.len())))
    }
}

impl From<&Location> for Location {
    fn from(location: &Location) -> Location {
        location.clone()
    }
}

/// A place in Rust code. Messages name it, but show no line.
impl From<&std::panic::Location<'_>> for Location {
    fn from(caller: &std::panic::Location<'_>) -> Location {
        Source::new(caller.file(), "").location(caller.line(), caller.column(), 1)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}", self.source.name(), self.line, self.column)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// An error message for people: the cause, the place, and the source line with the place marked.
pub fn render(message: &str, location: Option<&Location>) -> String {
    render_as(("error", Level::ERROR), message, location)
}

fn render_as((word, level): (&str, Level<'_>), message: &str, location: Option<&Location>) -> String {
    let Some(location) = location else { return format!("{word}: {message}") };
    let Some((line, marked)) = location.excerpt() else { return format!("{word}: {message}\n --> {location}") };
    let snippet = Snippet::source(line).path(location.source.name()).line_start(location.line as usize).fold(false);
    let report = level.primary_title(message).element(snippet.annotation(AnnotationKind::Primary.span(marked)));
    Renderer::plain().render(&[report])
}

/// Something in a kernel that compiles, but cannot be meant.
#[derive(Clone, Debug)]
pub struct Warning {
    message: String,
    location: Option<Location>,
}

impl Warning {
    #[doc(hidden)]
    pub fn new(message: String, location: Option<&Location>) -> Warning {
        Warning { message, location: location.cloned() }
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    /// The message, with the line of the source and a mark under the place.
    pub fn render(&self) -> String {
        render_as(("warning", Level::WARNING), &self.message, self.location())
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.iter().try_for_each(|location| write!(out, "{location}: "))?;
        out.write_str(&self.message)
    }
}
