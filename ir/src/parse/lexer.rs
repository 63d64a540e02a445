//! Text to tokens.

use super::Span;
use crate::{ErrorKind, Result, Source};

/// The words that cannot be names. Others, such as `kernel` and `shared`, are special only where no name can stand.
const RESERVED: &[&str] =
    &["as", "break", "continue", "else", "false", "for", "if", "inf", "let", "nan", "return", "true", "while"];

/// Longest first.
const SYMBOLS: &[&str] = &[
    "<<=", ">>=", "..", "->", "==", "!=", "<=", ">=", "<<", ">>", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=",
    "^=", "(", ")", "[", "]", "{", "}", ",", ";", ":", "=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "!", ".",
    "@",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// A number, `inf` or `nan`, with its suffix.
    Number,
    /// A string, with its quotes and escapes.
    Text,
    Label,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'s> {
    pub kind: Kind,
    pub text: &'s str,
    pub span: Span,
}

fn continues_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn starts_word(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

/// Whether a text can name a function, a parameter or a variable.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(starts_word)
        && text.chars().all(continues_word)
        && !RESERVED.contains(&text)
        && !super::literal::is_special(text)
}

/// The tokens of a source, and a last one of kind [`Kind::End`].
pub(super) fn tokenize(source: &Source) -> Result<Vec<Token<'_>>> {
    let (mut rest, mut line, mut column) = (source.text(), 1, 1);
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let (kind, bytes) = next(rest, first).map_err(|kind| Span { line, column, length: 1 }.error(source, kind))?;
        let text;
        (text, rest) = rest.split_at(bytes);
        tokens.extend(kind.map(|kind| Token {
            kind,
            text,
            span: Span { line, column, length: text.chars().count() as u32 },
        }));
        for character in text.chars() {
            (line, column) = if character == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
    }
    let after =
        |last: &Token<'_>| Span { line: last.span.line, column: last.span.column + last.span.length, length: 0 };
    let span = tokens.last().map_or(Span { line, column, length: 0 }, after);
    tokens.push(Token { kind: Kind::End, text: "", span });
    Ok(tokens)
}

/// The kind and the bytes of what starts `rest`. Space and comments have no kind.
fn next(rest: &str, first: char) -> std::result::Result<(Option<Kind>, usize), ErrorKind> {
    let (kind, bytes) = match first {
        _ if first.is_whitespace() => return Ok((None, first.len_utf8())),
        '/' if rest.starts_with("//") => return Ok((None, rest.find('\n').unwrap_or(rest.len()))),
        '/' if rest.starts_with("/*") => {
            let end = rest[2..].find("*/").ok_or(ErrorKind::Unclosed { what: "comment" })?;
            return Ok((None, end + 4));
        }
        '"' => (Kind::Text, text_length(rest).ok_or(ErrorKind::Unclosed { what: "string" })?),
        '\'' if rest[1..].starts_with(starts_word) => (Kind::Label, 1 + word_length(&rest[1..])),
        '0'..='9' => (Kind::Number, number_length(rest)),
        _ if starts_word(first) => {
            let word = &rest[..word_length(rest)];
            (if super::literal::is_special(word) { Kind::Number } else { Kind::Word }, word.len())
        }
        _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => (Kind::Symbol, symbol.len()),
            None => {
                let found = format!("`{}` (U+{:04X})", first.escape_debug(), u32::from(first));
                return Err(ErrorKind::Syntax { expected: "a name, a number or an operator".into(), found });
            }
        },
    };
    Ok((Some(kind), bytes))
}

fn word_length(rest: &str) -> usize {
    rest.find(|character| !continues_word(character)).unwrap_or(rest.len())
}

fn number_length(rest: &str) -> usize {
    let mut length = word_length(rest);
    if let Some(fraction) = rest[length..].strip_prefix('.').filter(|fraction| !fraction.starts_with('.')) {
        length += 1 + word_length(fraction);
    }
    let has_exponent = rest[..length].ends_with(['e', 'E']) && !rest.starts_with("0x");
    match rest[length..].strip_prefix(['+', '-']) {
        Some(exponent) if has_exponent => length + 1 + word_length(exponent),
        _ => length,
    }
}

fn text_length(rest: &str) -> Option<usize> {
    let mut characters = rest.char_indices().skip(1).take_while(|&(_, character)| character != '\n');
    loop {
        match characters.next()? {
            (end, '"') => return Some(end + 1),
            (_, '\\') => drop(characters.next()),
            _ => {}
        }
    }
}

/// The contents of a [`Kind::Text`] token.
pub(super) fn unescape(quoted: &str) -> std::result::Result<String, ErrorKind> {
    let mut characters = quoted[1..quoted.len() - 1].chars();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        text.push(match (character == '\\').then(|| characters.next()).flatten() {
            None => character,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('0') => '\0',
            Some(literal @ ('\\' | '"' | '\'')) => literal,
            Some(_) => {
                return Err(ErrorKind::BadMessage { reason: r#"the escapes are \n, \r, \t, \0, \\, \" and \'"# });
            }
        });
    }
    Ok(text)
}
