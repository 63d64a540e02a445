//! Lowers statements.

use super::Span;
use super::items::{Binding, Lowerer};
use super::lexer::Token;
use super::syntax::{Block, Expr, ExprKind, Link, LoopHead, Operator, Statement, StatementKind};
use crate::op::Op;
use crate::{ErrorKind, ParallelRange, Result, Scalar, Type, Value, rules};

/// An `if` with more arms than this is lowered flat, so that a long chain does not count as deep nesting.
const NESTED_ARMS: usize = 8;

impl<'s> Lowerer<'_, 's> {
    pub(super) fn block(&mut self, block: &Block<'s>) -> Result<()> {
        self.scoped(|this| block.iter().try_for_each(|statement| this.statement(statement)))
    }

    pub(super) fn statement(&mut self, statement: &Statement<'s>) -> Result<()> {
        let Some(origin) = &statement.origin else { return self.bare_statement(statement) };
        let outer = self.origin.replace(origin.clone());
        self.bare_statement(statement).map(|()| self.origin = outer)
    }

    fn bare_statement(&mut self, statement: &Statement<'s>) -> Result<()> {
        let span = statement.span;
        match &statement.kind {
            StatementKind::Bind { assignable, names, types, value } => {
                let types = types.as_ref().map(|types| self.value_types(types)).transpose()?;
                self.declare(*assignable, names, types.as_deref(), value)
            }
            StatementKind::Array { kind, name, element, dims } => {
                let (element, dims) = (self.named_type(*element)?, self.unhinted(dims)?);
                let array = self.at(span).array(name.text, element, &dims, *kind)?;
                self.bind(name.text, Binding::Fixed(array));
                Ok(())
            }
            StatementKind::Const { name, ty, value } => {
                let value = self.folded(ty, value)?.declare(self.at(span), name.text)?;
                self.bind(name.text, Binding::Fixed(value));
                Ok(())
            }
            StatementKind::Assign { place, op, value } => self.assign(place, *op, value),
            StatementKind::Call(call) => self.values(call, &[]).map(drop),
            StatementKind::If { arms, otherwise } => self.branches(span, arms, otherwise),
            StatementKind::Loop { label, head, body } => self.scoped(|this| {
                this.open_loop(span, head)?;
                this.loops.push((*label, this.builder.innermost_loop()?));
                this.block(body)?;
                this.loops.pop();
                this.at(span).end()
            }),
            StatementKind::Jump { is_break, label } => {
                let target = self.loops.iter().rfind(|(own, _)| label.is_none_or(|label| *own == Some(label.text)));
                let target = target.map(|&(_, target)| target).ok_or_else(|| match label {
                    Some(label) => self.error(
                        label.span,
                        ErrorKind::unknown("label", label.text, self.loops.iter().filter_map(|open| open.0)),
                    ),
                    None => self.error(
                        span,
                        ErrorKind::misplaced(if *is_break { "`break`" } else { "`continue`" }, "is in no loop"),
                    ),
                })?;
                if *is_break { self.at(span).break_loop(target) } else { self.at(span).continue_loop(target) }
            }
            StatementKind::Return(value) => {
                let types = Vec::from_iter(self.builder.result_types().iter().map(|ty| ty.element()));
                let values = value.as_ref().map(|value| self.values(value, &types)).transpose()?;
                self.at(span).return_values(&values.unwrap_or_default())
            }
            StatementKind::Block(block) => self.block(block),
        }
    }

    /// Exactly `count` values: those of a tuple, of a call, or of one expression.
    fn counted_values(&mut self, expr: &Expr<'s>, count: usize, types: &[Scalar]) -> Result<Vec<Value>> {
        let values =
            if count == 1 { vec![self.value(expr, types.first().copied())?] } else { self.values(expr, types)? };
        rules::count("values", count, values.len()).map_err(|kind| self.error(expr.span, kind))?;
        Ok(values)
    }

    fn declare(
        &mut self,
        assignable: bool,
        names: &[Token<'s>],
        types: Option<&[Type]>,
        expr: &Expr<'s>,
    ) -> Result<()> {
        rules::count("types", names.len(), types.map_or(names.len(), <[_]>::len))
            .map_err(|kind| self.error(expr.span, kind))?;
        let hints = Vec::from_iter(types.unwrap_or_default().iter().map(|ty| ty.element()));
        let values = self.counted_values(expr, names.len(), &hints)?;
        for (index, (name, value)) in names.iter().zip(values).enumerate() {
            let builder = self.at(expr.span);
            if let Some(types) = types {
                builder.expect_type(value, types[index], format_args!("the value of `{}`", name.text))?;
            }
            let binding =
                if assignable { Binding::Variable(builder.variable(name.text, value)?) } else { Binding::Fixed(value) };
            self.bind(name.text, binding);
        }
        Ok(())
    }

    fn assign(&mut self, target: &Expr<'s>, op: Option<Op>, expr: &Expr<'s>) -> Result<()> {
        let places = target.members().iter().map(|place| self.target(place)).collect::<Result<Vec<_>>>()?;
        let types: Vec<_> = places.iter().map(|place| place.ty().element()).collect();
        let values = match (op, &places[..]) {
            (None, _) => self.counted_values(expr, places.len(), &types)?,
            (Some(op), [place]) => {
                let old = self.read(place, target.span)?;
                let operand = self.value(expr, Some(types[0]).filter(|_| !matches!(op, Op::Shl | Op::Shr)))?;
                vec![self.at(target.span.to(expr.span)).compute(op, &[old, operand], None)?]
            }
            (Some(_), _) => {
                return Err(self.error(target.span, ErrorKind::misplaced("a tuple", "can only be assigned with `=`")));
            }
        };
        for ((place, value), written) in places.iter().zip(values).zip(target.members()) {
            self.write(place, value, written.span)?;
        }
        Ok(())
    }

    fn branches(&mut self, span: Span, arms: &[(Expr<'s>, Block<'s>)], otherwise: &Block<'s>) -> Result<()> {
        let chain = (arms.len() > NESTED_ARMS).then(|| self.at(span).begin_loop()).transpose()?;
        for (condition, block) in arms {
            let holds = self.value(condition, Some(Scalar::Bool))?;
            self.at(condition.span).begin_if(holds)?;
            self.block(block)?;
            match chain {
                Some(chain) => self.builder.break_loop(chain).and_then(|()| self.builder.end())?,
                None => self.builder.begin_else()?,
            }
        }
        self.block(otherwise)?;
        match chain {
            Some(chain) => self.builder.break_loop(chain).and_then(|()| self.builder.end()),
            None => arms.iter().try_for_each(|_| self.builder.end()),
        }
    }

    /// Opens a loop and binds its indices.
    fn open_loop(&mut self, span: Span, head: &LoopHead<'s>) -> Result<()> {
        match head {
            LoopHead::While(condition) => {
                let target = self.at(span).begin_loop()?;
                if let Some(condition) = condition {
                    let holds = self.value(condition, Some(Scalar::Bool))?;
                    self.at(condition.span).break_unless(target, holds)?;
                }
            }
            LoopHead::For { indices, ranges } => {
                let [index] = indices[..] else {
                    return Err(self.error(
                        span,
                        ErrorKind::misplaced("a `for` with several indices", "must be a `parallel for`"),
                    ));
                };
                let (start, end) = self.range(ranges)?;
                let ty = self.common_type([start, end], None);
                let (start, end) = (self.value(start, ty)?, self.value(end, ty)?);
                let value = self.at(ranges.span).begin_for(start, end)?;
                self.bind(index.text, Binding::Fixed(value));
            }
            LoopHead::Parallel { indices, ranges, block, grid } => {
                let mut range = self.parallel_range(ranges, indices.len())?;
                if let Some(block) = block {
                    range = range.block(self.unhinted(block)?);
                }
                if let Some(grid) = grid {
                    range = range.grid(self.value(grid, None)?);
                }
                for (index, value) in indices.iter().zip(self.at(span).begin_parallel(range)?) {
                    self.bind(index.text, Binding::Fixed(value));
                }
            }
        }
        Ok(())
    }

    fn parallel_range(&mut self, ranges: &Expr<'s>, rank: usize) -> Result<ParallelRange> {
        let mut whole: Option<ParallelRange> = None;
        for axis in ranges.members() {
            let (start, end) = self.range(axis)?;
            let (start, end) = (self.value(start, None)?, self.value(end, None)?);
            whole = Some(whole.map_or(ParallelRange::new(start, end), |whole| whole.by(start, end)));
        }
        rules::count("ranges", rank, ranges.members().len()).map_err(|kind| self.error(ranges.span, kind))?;
        whole.ok_or_else(|| self.error(ranges.span, ErrorKind::bad_value("the number of a range's axes", "at least 1")))
    }

    fn range<'e>(&self, expr: &'e Expr<'s>) -> Result<(&'e Expr<'s>, &'e Expr<'s>)> {
        if let ExprKind::Chain(start, links) = &expr.kind
            && let [Link { operator: Operator::Range, operand: end, .. }] = &links[..]
        {
            return Ok((start, end));
        }
        Err(self.error(expr.span, ErrorKind::bad_value("what a loop runs over", "a range, such as `0..n`")))
    }
}
