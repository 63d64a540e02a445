//! Expressions, by precedence climbing.

use std::cell::Cell;

use super::{Parser, infix};
use crate::op::Op;
use crate::parse::Span;
use crate::parse::lexer::{self, Kind, Token};
use crate::parse::literal::Literal;
use crate::parse::syntax::{Expr, ExprKind, Link, Operator};
use crate::{ErrorKind, Result};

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

impl<'s> Parser<'s> {
    fn node(&self, start: Span, kind: ExprKind<'s>) -> Result<Expr<'s>> {
        let tallest = |list: &[Expr<'_>]| list.iter().map(|expr| expr.height + 1).max().unwrap_or(0);
        let height = match &kind {
            ExprKind::Number(_) | ExprKind::Bool(_) | ExprKind::Text(_) | ExprKind::Name(_) => 0,
            ExprKind::Call(_, list) | ExprKind::Tuple(list) | ExprKind::List(list) => tallest(list),
            ExprKind::Index(whole, indices) => tallest(indices).max(whole.height + 1),
            ExprKind::Unary(_, operand)
            | ExprKind::Cast(operand, _)
            | ExprKind::Closure(_, _, operand)
            | ExprKind::Member(operand, _)
            | ExprKind::Pointer(operand)
            | ExprKind::Reinterpret(operand, _) => operand.height + 1,
            ExprKind::Slice(ends) => ends.iter().flatten().map(|end| end.height + 1).max().unwrap_or(0),
            ExprKind::Chain(first, links) => {
                links.iter().map(|link| link.operand.height).fold(first.height, usize::max) + 1
            }
        };
        self.check_depth(height, "the nesting of an expression")?;
        Ok(Expr { kind, span: self.since(start), height, inferred: Cell::new(None) })
    }

    pub(super) fn expr(&mut self) -> Result<Expr<'s>> {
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
            let kind = if self.eat("[") {
                let element = self.type_name()?;
                self.expect("]").map(|()| ExprKind::Reinterpret(Box::new(left), element))?
            } else {
                ExprKind::Cast(Box::new(left), self.scalar()?)
            };
            left = self.node(start, kind)?;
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
        } else if self.eat("&") {
            ExprKind::Pointer(Box::new(self.unary()?))
        } else {
            self.postfix()?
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
            (Kind::Symbol, "[") => {
                self.advance();
                return self.list("]", Self::expr).map(ExprKind::List);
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
        Ok(ExprKind::Name(name.text))
    }

    fn postfix(&mut self) -> Result<ExprKind<'s>> {
        let (start, mut kind) = (self.peek(0).span, self.primary()?);
        loop {
            kind = match (self.peek(0).text, kind) {
                // `x[i][j]` is `x[i, j]`, and needs no view.
                ("[", ExprKind::Index(whole, mut indices)) if !indices.iter().any(Expr::is_slice) => {
                    self.advance();
                    indices.extend(self.list("]", Self::index)?);
                    ExprKind::Index(whole, indices)
                }
                (symbol @ ("[" | "."), kind) => {
                    let whole = Box::new(self.node(start, kind)?);
                    self.advance();
                    match symbol {
                        "[" => ExprKind::Index(whole, self.list("]", Self::index)?),
                        _ => ExprKind::Member(whole, self.name()?),
                    }
                }
                (_, kind) => return Ok(kind),
            };
        }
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
