//! Tokens to a syntax tree, by recursive descent.

use std::cell::Cell;

use super::Span;
use super::lexer::{self, Kind, Token};
use super::literal::Literal;
use super::syntax::{Block, Expr, ExprKind, Item, ItemKind, Link, LoopHead, Operator, Statement, StatementKind, Type};
use crate::op::{Op, Syntax};
use crate::{Error, ErrorKind, Result, Scalar, Source, limits};

/// The binary operators, loosest first.
const PRECEDENCE: &[&[&str]] = &[
    &[".."],
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const RANGE: usize = 0;
const COMPARISON: usize = 3;

pub(super) fn parse<'s>(source: &'s Source, tokens: Vec<Token<'s>>) -> Result<Vec<Item<'s>>> {
    let mut parser = Parser {
        source,
        tokens,
        position: 0,
        block_depth: 0,
        expr_depth: 0,
        is_in_closure: false,
        mentions: Vec::new(),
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

    fn item(&mut self) -> Result<Item<'s>> {
        if !matches!(self.peek(0).text, "const" | "fn" | "kernel") {
            return Err(self.unexpected("`kernel`, `fn` or `const`"));
        }
        let (keyword, name) = (self.advance().text, self.name()?);
        let kind = if keyword == "const" {
            self.expect(":")?;
            let ty = self.scalar()?;
            self.expect("=")?;
            let value = self.expr()?;
            self.end_statement()?;
            ItemKind::Const { ty, value }
        } else {
            self.expect("(")?;
            let params = self.list(")", |this| Ok((this.name()?, this.expect(":").and_then(|()| this.ty())?)))?;
            let results = if self.eat("->") { self.one_or_several(Self::value_type)? } else { Vec::new() };
            ItemKind::Function { is_kernel: keyword == "kernel", params, results, body: self.block()? }
        };
        Ok(Item { name, kind, mentions: std::mem::take(&mut self.mentions) })
    }

    fn scalar(&mut self) -> Result<Scalar> {
        if self.peek(0).kind != Kind::Word {
            return Err(self.unexpected("a scalar type"));
        }
        let token = self.advance();
        let unknown = || ErrorKind::unknown("type", token.text, Scalar::ALL.iter().map(|ty| ty.name()));
        Scalar::named(token.text).ok_or_else(|| token.span.error(self.source, unknown()))
    }

    fn ty(&mut self) -> Result<Type<'s>> {
        let mutable = self.eat("mut");
        if !mutable && self.peek(0).text != "[" {
            return self.value_type();
        }
        let (element, dims) = self.array_type()?;
        Ok(Type::Array { mutable, element, dims })
    }

    fn value_type(&mut self) -> Result<Type<'s>> {
        let start = self.peek(0).span;
        if !self.eat("fragment") {
            return Ok(Type::Scalar(self.scalar()?));
        }
        let (element, sides) = self.array_type()?;
        Ok(Type::Fragment { element, sides, span: self.since(start) })
    }

    fn array_type(&mut self) -> Result<(Scalar, Vec<Expr<'s>>)> {
        self.expect("[")?;
        let element = self.scalar()?;
        self.expect(";")?;
        Ok((element, self.list("]", Self::expr)?))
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
            let span = self.peek(0).span;
            if self.peek(0).kind == Kind::End {
                return Err(open.error(self.source, ErrorKind::Unclosed { what: "`{`" }));
            }
            if !self.eat(";") {
                let kind = self.statement()?;
                statements.push(Statement { span: self.since(span), kind });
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
            ("var" | "shared", _) if second.kind == Kind::Word || second.kind == Kind::Number => self.declaration()?,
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
        if let ([name], true) =
            (&names[..], keyword == "shared" || (keyword == "var" && is_typed && self.peek(0).text == "["))
        {
            if !is_typed {
                return Err(self.unexpected("`:`"));
            }
            let (element, dims) = self.array_type()?;
            return Ok(StatementKind::Array { shared: keyword == "shared", name: *name, element, dims });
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

    fn node(&self, start: Span, kind: ExprKind<'s>) -> Result<Expr<'s>> {
        let tallest = |list: &[Expr<'_>]| list.iter().map(|expr| expr.height + 1).max().unwrap_or(0);
        let height = match &kind {
            ExprKind::Number(_) | ExprKind::Bool(_) | ExprKind::Text(_) | ExprKind::Name(_) => 0,
            ExprKind::Index(_, list) | ExprKind::Call(_, list) | ExprKind::Tuple(list) => tallest(list),
            ExprKind::Unary(_, operand) | ExprKind::Cast(operand, _) | ExprKind::Closure(_, _, operand) => {
                operand.height + 1
            }
            ExprKind::Slice(ends) => ends.iter().flatten().map(|end| end.height + 1).max().unwrap_or(0),
            ExprKind::Chain(first, links) => {
                links.iter().map(|link| link.operand.height).fold(first.height, usize::max) + 1
            }
        };
        self.check_depth(height, "the nesting of an expression")?;
        Ok(Expr { kind, span: self.since(start), height, inferred: Cell::new(None) })
    }

    fn expr(&mut self) -> Result<Expr<'s>> {
        self.binary(RANGE)
    }

    fn precedence(&self) -> Option<usize> {
        let token = self.peek(0);
        PRECEDENCE.iter().position(|symbols| token.kind == Kind::Symbol && symbols.contains(&token.text))
    }

    fn binary(&mut self, loosest: usize) -> Result<Expr<'s>> {
        let start = self.peek(0).span;
        let mut left = self.unary()?;
        while self.eat("as") {
            let ty = self.scalar()?;
            left = self.node(start, ExprKind::Cast(Box::new(left), ty))?;
        }
        while let Some(level) = self.precedence().filter(|&level| level >= loosest) {
            let mut links = Vec::new();
            while self.precedence() == Some(level) {
                if !links.is_empty() && matches!(level, RANGE | COMPARISON) {
                    return Err(self.unexpected("the end of the expression (comparisons and ranges do not chain)"));
                }
                let Token { text, span, .. } = self.advance();
                let operator = match text {
                    "&&" => Operator::AndAlso,
                    "||" => Operator::OrElse,
                    _ => infix(text).map_or(Operator::Range, Operator::Op),
                };
                links.push(Link { operator, span, operand: self.binary(level + 1)? });
            }
            left = self.node(start, ExprKind::Chain(Box::new(left), links))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr<'s>> {
        self.check_depth(self.expr_depth, "the nesting of an expression")?;
        self.expr_depth += 1;
        let start = self.peek(0).span;
        let kind = if self.eat("-") {
            let operand = self.unary()?;
            match operand.kind {
                // The sign belongs to the literal, or `-128` could be no `i8`.
                ExprKind::Number(literal) if !literal.negative => ExprKind::Number(literal.negated()),
                _ => ExprKind::Unary(Op::Neg, Box::new(operand)),
            }
        } else if self.eat("!") {
            ExprKind::Unary(Op::Not, Box::new(self.unary()?))
        } else {
            self.primary()?
        };
        self.expr_depth -= 1;
        self.node(start, kind)
    }

    fn primary(&mut self) -> Result<ExprKind<'s>> {
        let token = self.peek(0);
        let located = |kind: ErrorKind| token.span.error(self.source, kind);
        let kind = match (token.kind, token.text) {
            (Kind::Number, text) => ExprKind::Number(Literal::parse(text).map_err(located)?),
            (Kind::Text, text) => ExprKind::Text(lexer::unescape(text).map_err(located)?),
            (_, "true" | "false") => ExprKind::Bool(token.text == "true"),
            (_, "(") => {
                self.advance();
                let mut members = self.list(")", Self::expr)?;
                return Ok(if members.len() == 1 { members.remove(0).kind } else { ExprKind::Tuple(members) });
            }
            (Kind::Symbol, "|") => return self.closure(),
            (_, name) if lexer::is_name(name) => return self.mention(),
            _ => return Err(self.unexpected("an expression")),
        };
        self.advance();
        Ok(kind)
    }

    fn mention(&mut self) -> Result<ExprKind<'s>> {
        let name = self.advance();
        self.mentions.push((name.text, self.peek(0).text == "("));
        if self.eat("(") {
            return Ok(ExprKind::Call(name, self.list(")", Self::expr)?));
        }
        if !self.eat("[") {
            return Ok(ExprKind::Name(name.text));
        }
        let mut indices = self.list("]", Self::index)?;
        while self.peek(0).text == "[" {
            if indices.iter().any(Expr::is_slice) {
                return Err(self.unexpected("no more brackets after a range (name the slice with `let` first)"));
            }
            self.advance();
            indices.extend(self.list("]", Self::index)?);
        }
        Ok(ExprKind::Index(name, indices))
    }

    fn index(&mut self) -> Result<Expr<'s>> {
        let span = self.peek(0).span;
        let start = (self.peek(0).text != "..").then(|| self.binary(RANGE + 1)).transpose()?;
        match (self.eat(".."), start) {
            (false, Some(index)) => Ok(index),
            (_, start) => {
                let end = (!matches!(self.peek(0).text, "," | "]")).then(|| self.binary(RANGE + 1)).transpose()?;
                self.node(span, ExprKind::Slice([start, end].map(|own| own.map(Box::new))))
            }
        }
    }
}
