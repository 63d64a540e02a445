//! Turns a kernel's names into ones that another language takes.

use std::collections::HashSet;

/// The names of one scope. One that is reserved or taken gets a `_` at its end.
pub struct Scope(HashSet<String>);

impl Scope {
    /// `reserved` has spaces between its words.
    pub fn new(reserved: &str) -> Scope {
        Scope(reserved.split_whitespace().map(String::from).collect())
    }

    pub fn claim(&mut self, name: &str) -> String {
        let mut name = ascii(name);
        // C keeps such names for itself, and in Go and Rust `_` names nothing.
        if name.starts_with('_') {
            name.insert(0, 'x');
        }
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

/// The languages disagree on which other letters may be in a name, so each becomes `u` and its number.
pub fn ascii(name: &str) -> String {
    name.chars().map(|own| if own.is_ascii() { own.to_string() } else { format!("u{:04x}", u32::from(own)) }).collect()
}
