//! Tokens to a syntax tree, by recursive descent.

mod expressions;
mod items;

use hashbrown::HashMap;

use super::Span;
use super::lexer::{self, Kind, Token};
use super::syntax::{Block, Expr, ExprKind, Item, LoopHead, Statement, StatementKind};
use crate::op::{Op, Syntax};
use crate::{ArrayKind, Error, ErrorKind, Location, Result, Source, limits};

pub(super) fn parse<'s>(source: &'s Source, tokens: Vec<Token<'s>>) -> Result<Vec<Item<'s>>> {
    let mut parser = Parser {
        source,
        tokens,
        position: 0,
        block_depth: 0,
        expr_depth: 0,
        is_in_closure: false,
        mentions: Vec::new(),
        origins: HashMap::new(),
    };
    let mut items = Vec::new();
    while parser.peek(0).kind != Kind::End {
        items.push(parser.item()?);
    }
    Ok(items)
}

fn infix(symbol: &str) -> Option<Op> {
    Op::ALL.iter().copied().find(|op| matches!(op.facts().syntax, Syntax::Infix(own) if own == symbol))
}

struct Parser<'s> {
    source: &'s Source,
    tokens: Vec<Token<'s>>,
    position: usize,
    block_depth: usize,
    expr_depth: usize,
    is_in_closure: bool,
    mentions: Vec<(&'s str, bool)>,
    /// The files that places name.
    origins: HashMap<String, Source>,
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> Token<'s> {
        self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    fn advance(&mut self) -> Token<'s> {
        self.position += 1;
        self.tokens[self.position - 1]
    }

    /// From `start` to the end of the token just taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.position - 1].span)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek(0).text == text;
        self.position += usize::from(found);
        found
    }

    fn unexpected(&self, expected: impl Into<String>) -> Error {
        let token = self.peek(0);
        let found = if token.kind == Kind::End { "the end of the file".into() } else { format!("`{}`", token.text) };
        token.span.error(self.source, ErrorKind::Syntax { expected: expected.into(), found })
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(format!("`{text}`"))) }
    }

    /// A missing `;` is shown where it belongs, not at the next line's first word.
    fn end_statement(&mut self) -> Result<()> {
        let last = self.tokens[self.position - 1].span;
        self.expect(";").map_err(|error| match last.line < self.peek(0).span.line {
            true => {
                Span { column: last.column + last.length, length: 0, ..last }.error(self.source, error.kind().clone())
            }
            false => error,
        })
    }

    fn name(&mut self) -> Result<Token<'s>> {
        if lexer::is_name(self.peek(0).text) { Ok(self.advance()) } else { Err(self.unexpected("a name")) }
    }

    /// Entries between commas, up to and with `close`.
    fn list<T>(&mut self, close: &str, mut entry: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        while !self.eat(close) {
            entries.push(entry(self)?);
            if !self.eat(",") && self.peek(0).text != close {
                return Err(self.unexpected(format!("`,` or `{close}`")));
            }
        }
        Ok(entries)
    }

    /// One entry, or several in parentheses.
    fn one_or_several<T>(&mut self, entry: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.eat("(") { self.list(")", entry) } else { Ok(vec![entry(self)?]) }
    }

    fn check_depth(&self, depth: usize, what: &str) -> Result<()> {
        crate::rules::within(what, depth, limits::NESTING).map_err(|kind| self.peek(0).span.error(self.source, kind))
    }

    fn text(&mut self, what: &str) -> Result<String> {
        if self.peek(0).kind != Kind::Text {
            return Err(self.unexpected(what));
        }
        let token = self.advance();
        lexer::unescape(token.text).map_err(|kind| token.span.error(self.source, kind))
    }

    /// `@"file":line:column`, if it stands here.
    fn origin(&mut self) -> Result<Option<Location>> {
        if !self.eat("@") {
            return Ok(None);
        }
        let (file, mut numbers) = (self.text("a file's name in quotes")?, [0; 2]);
        for (number, what) in numbers.iter_mut().zip(["a line's number", "a column's number"]) {
            self.expect(":")?;
            *number = self.peek(0).text.parse().map_err(|_| self.unexpected(what))?;
            self.advance();
        }
        let source = self.origins.entry(file).or_insert_with_key(|file| Source::new(file, ""));
        Ok(Some(source.location(numbers[0], numbers[1], 1)))
    }

    fn block(&mut self) -> Result<Block<'s>> {
        let statements = self.statements(|this| this.peek(0).text == "}")?;
        self.expect("}").map(|()| statements)
    }

    /// A `{`, and the statements up to where `is_end` holds.
    fn statements(&mut self, is_end: fn(&Self) -> bool) -> Result<Block<'s>> {
        self.check_depth(self.block_depth, "the nesting of blocks")?;
        let open = self.peek(0).span;
        self.expect("{")?;
        self.block_depth += 1;
        let mut statements = Vec::new();
        while !is_end(self) {
            let (origin, span) = (self.origin()?, self.peek(0).span);
            if self.peek(0).kind == Kind::End {
                return Err(open.error(self.source, ErrorKind::Unclosed { what: "`{`" }));
            }
            if !self.eat(";") {
                let kind = self.statement()?;
                statements.push(Statement { span: self.since(span), origin, kind });
            }
        }
        self.block_depth -= 1;
        Ok(statements)
    }

    /// `|names| value`, or `|names| { statements value }`.
    fn closure(&mut self) -> Result<ExprKind<'s>> {
        if std::mem::replace(&mut self.is_in_closure, true) {
            return Err(self.peek(0).span.error(self.source, ErrorKind::misplaced("a map", "cannot stand in another")));
        }
        self.expect("|")?;
        let (names, is_block) = (self.list("|", Self::name)?, self.peek(0).text == "{");
        let statements = if is_block { self.statements(Self::is_at_last_value)? } else { Vec::new() };
        let value = self.expr()?;
        if is_block {
            self.expect("}")?;
        }
        self.is_in_closure = false;
        Ok(ExprKind::Closure(names, statements, Box::new(value)))
    }

    /// Whether no statement is left before the next `}`. Each has a `;` or a block.
    fn is_at_last_value(&self) -> bool {
        let mut texts = self.tokens[self.position..].iter().map(|token| token.text);
        texts.find(|text| matches!(*text, ";" | "{" | "}")) == Some("}")
    }

    fn statement(&mut self) -> Result<StatementKind<'s>> {
        let (first, second) = (self.peek(0), self.peek(1));
        let kind = match (first.text, second.text) {
            ("{", _) => return Ok(StatementKind::Block(self.block()?)),
            ("if", _) => return self.branches(),
            ("while" | "for", _) | ("parallel", "for") | ("loop", "{") => return self.repetition(None),
            (label, ":") if first.kind == Kind::Label => {
                self.position += 2;
                return self.repetition(Some(label));
            }
            ("let", _) | ("var", "(") => self.declaration()?,
            ("var" | "shared" | "temporary", _) if second.kind == Kind::Word || second.kind == Kind::Number => {
                self.declaration()?
            }
            ("const", _) if second.kind == Kind::Word && self.peek(2).text == ":" => {
                self.advance();
                let (name, (ty, value)) = (self.name()?, self.constant()?);
                StatementKind::Const { name, ty, value }
            }
            ("break" | "continue", _) => {
                let is_break = self.advance().text == "break";
                StatementKind::Jump { is_break, label: (second.kind == Kind::Label).then(|| self.advance()) }
            }
            ("return", _) => {
                self.advance();
                StatementKind::Return((second.text != ";").then(|| self.expr()).transpose()?)
            }
            _ => self.assignment_or_call()?,
        };
        self.end_statement()?;
        Ok(kind)
    }

    fn declaration(&mut self) -> Result<StatementKind<'s>> {
        let keyword = self.advance().text;
        if keyword == "let" && self.peek(0).text == "mut" && self.peek(1).kind == Kind::Word {
            return Err(self.unexpected("a name (write `var` for a variable that can be assigned)"));
        }
        let names = self.one_or_several(Self::name)?;
        let is_typed = self.eat(":");
        let array_kind = match keyword {
            "shared" => Some(ArrayKind::Shared),
            "temporary" => Some(ArrayKind::Temporary),
            _ => (keyword == "var" && is_typed && self.peek(0).text == "[").then_some(ArrayKind::Private),
        };
        if let (&[name], Some(kind)) = (&names[..], array_kind) {
            if !is_typed {
                return Err(self.unexpected("`:`"));
            }
            let (element, dims) = self.array_type()?;
            return Ok(StatementKind::Array { kind, name, element, dims });
        }
        let types = is_typed.then(|| self.one_or_several(Self::value_type)).transpose()?;
        self.expect("=")?;
        Ok(StatementKind::Bind { assignable: keyword == "var", names, types, value: self.expr()? })
    }

    fn assignment_or_call(&mut self) -> Result<StatementKind<'s>> {
        let place = self.expr()?;
        let compound = self.peek(0).text.strip_suffix('=').and_then(infix);
        if compound.is_some() || self.peek(0).text == "=" {
            self.advance();
            return Ok(StatementKind::Assign { place, op: compound, value: self.expr()? });
        }
        match place.kind {
            ExprKind::Call(..) => Ok(StatementKind::Call(place)),
            _ => Err(self.unexpected("an assignment (a result is given with `return`)")),
        }
    }

    fn branches(&mut self) -> Result<StatementKind<'s>> {
        let mut arms = Vec::new();
        while self.eat("if") {
            arms.push((self.expr()?, self.block()?));
            if !self.eat("else") {
                return Ok(StatementKind::If { arms, otherwise: Vec::new() });
            }
        }
        Ok(StatementKind::If { arms, otherwise: self.block()? })
    }

    fn repetition(&mut self, label: Option<&'s str>) -> Result<StatementKind<'s>> {
        let head = if self.eat("loop") {
            LoopHead::While(None)
        } else if self.eat("while") {
            LoopHead::While(Some(self.expr()?))
        } else {
            let is_parallel = self.eat("parallel");
            self.expect("for")?;
            let indices = self.one_or_several(Self::name)?;
            self.expect("in")?;
            let ranges = self.expr()?;
            if is_parallel { self.launch_hints(indices, ranges)? } else { LoopHead::For { indices, ranges } }
        };
        Ok(StatementKind::Loop { label, head, body: self.block()? })
    }

    fn launch_hints(&mut self, indices: Vec<Token<'s>>, ranges: Expr<'s>) -> Result<LoopHead<'s>> {
        let (mut block, mut grid) = (None, None);
        loop {
            if block.is_none() && self.eat("block") {
                self.expect("(")?;
                if self.peek(0).text == ")" {
                    return Err(self.unexpected("the threads of a block"));
                }
                block = Some(self.list(")", Self::expr)?);
            } else if grid.is_none() && self.eat("grid") {
                self.expect("(")?;
                grid = Some(Box::new(self.expr()?));
                self.eat(",");
                self.expect(")")?;
            } else {
                return Ok(LoopHead::Parallel { indices, ranges, block, grid });
            }
        }
    }
}
