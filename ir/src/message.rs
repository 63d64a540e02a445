//! The text of a `print` or an `assert`.

use std::fmt;

use crate::views::Part;
use crate::{Constant, ErrorKind, Scalar, Type};

/// A text with holes for values. It is displayed as the string literal that makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// The text around the holes: one piece more than there are holes.
    pieces: Vec<String>,
}

impl Message {
    /// Reads a template in which `{}` is a hole, and `{{` and `}}` are braces.
    pub fn parse(template: &str) -> Result<Message, ErrorKind> {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        let mut characters = template.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '{' if characters.next_if_eq(&'}').is_some() => pieces.push(std::mem::take(&mut piece)),
                '{' | '}' if characters.next_if_eq(&character).is_none() => {
                    return Err(ErrorKind::BadMessage {
                        reason: "write `{}` for a value, and `{{` or `}}` for a brace",
                    });
                }
                _ => piece.push(character),
            }
        }
        pieces.push(piece);
        Ok(Message { pieces })
    }

    /// What checked mode says of an index outside an array. Its holes are the indices, then the dimensions.
    pub fn out_of_bounds(array: &str, rank: usize) -> Message {
        let commas = || vec![", ".to_owned(); rank - 1];
        let between = format!("] is out of bounds for `{array}`, whose shape is [");
        Message { pieces: [vec!["index [".into()], commas(), vec![between], commas(), vec!["]".into()]].concat() }
    }

    /// What it says of a part of a view that is outside an axis. Its holes are the part's numbers, then the axis's length.
    pub fn outside_axis<T>(array: &str, axis: usize, part: Part<T>) -> Message {
        let start: &[&str] = if let Part::Range(..) = part { &["the range ", ".."] } else { &["index "] };
        let rest = [format!(" is out of bounds for axis {axis} of `{array}`, whose length is "), String::new()];
        Message { pieces: start.iter().map(|&piece| piece.into()).chain(rest).collect() }
    }

    /// What is said of a slice whose bytes are viewed as a wider type. Its hole is the slice's start.
    pub fn misaligned(array: &str, ty: Scalar) -> Message {
        Message {
            pieces: vec![format!("`{array}` starts at the index "), format!(", which is not aligned for `{ty}`")],
        }
    }

    /// What is said when a call gives an array another size than the function's signature needs.
    /// Its holes are the size given and the size needed.
    pub fn size_mismatch(function: &str, parameter: &str, axis: usize) -> Message {
        let start = format!("the array for `{parameter}` of `{function}` has ");
        Message { pieces: vec![start, format!(" elements on axis {axis}, where "), " are needed".into()] }
    }

    /// Makes a hole one for each scalar of a type, as in `Body({}, ({}, {}))`.
    pub(crate) fn expand(&mut self, hole: usize, ty: Type) {
        let members = ty.members();
        if members.is_empty() {
            return;
        }
        self.pieces[hole] += &if let Type::Struct(own) = ty { format!("{own}(") } else { "(".into() };
        self.pieces[hole + 1].insert(0, ')');
        self.pieces.splice(hole + 1..hole + 1, vec![", ".to_owned(); members.len() - 1]);
        members.into_iter().enumerate().rev().for_each(|(place, member)| self.expand(hole + place, member));
    }

    /// The template that it is read from.
    pub fn template(&self) -> String {
        Vec::from_iter(self.pieces.iter().map(|piece| piece.replace('{', "{{").replace('}', "}}"))).join("{}")
    }

    /// What a failed `assert` with this message says.
    pub fn failure(&self, values: impl IntoIterator<Item = Constant>) -> String {
        let text = self.fill(values);
        if text.is_empty() { "assertion failed".into() } else { format!("assertion failed: {text}") }
    }

    /// How many values it takes.
    pub fn holes(&self) -> usize {
        self.pieces.len() - 1
    }

    /// The text with these values in its holes.
    pub fn fill(&self, values: impl IntoIterator<Item = Constant>) -> String {
        let mut text = self.pieces[0].clone();
        for (value, piece) in values.into_iter().zip(&self.pieces[1..]) {
            text += &value.to_string();
            text += piece;
        }
        text
    }
}

impl fmt::Display for Message {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&crate::print::quoted(&self.template()))
    }
}
