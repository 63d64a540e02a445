//! Lowers expressions. A `hint` is the type that the context wants: literals take it, and all else ignores it.

use std::fmt::Display;

use super::infer::Inferred;
use super::items::Lowerer;
use super::syntax::{Expr, ExprKind, Link, Operator};
use crate::op::{Op, Outcome};
use crate::{ErrorKind, Result, Scalar, Value, rules};

impl<'s> Lowerer<'_, 's> {
    pub(super) fn value(&mut self, expr: &Expr<'s>, hint: Option<Scalar>) -> Result<Value> {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Number(literal) => {
                let ty = self.infer(expr).settle(hint).unwrap_or(Scalar::I64);
                literal.value(ty).map(Value::from).map_err(|kind| self.error(span, kind))
            }
            ExprKind::Bool(value) => Ok((*value).into()),
            ExprKind::Name(_) | ExprKind::Index(..) | ExprKind::Member(..) => {
                self.place(expr, true).and_then(|place| self.read(&place, span))
            }
            ExprKind::Pointer(place) => self.pointer(place, span),
            ExprKind::Reinterpret(array, element) => {
                let (array, element) = (self.value(array, None)?, self.named_type(*element)?);
                self.at(span).reinterpret(array, element)
            }
            ExprKind::List(_) => {
                let rule = "can only be the value of a `const` table; a vector is written as `f32x2(a, b)`";
                Err(self.error(span, ErrorKind::misplaced("a list", rule)))
            }
            ExprKind::Slice(_) => {
                Err(self.error(span, ErrorKind::misplaced("a range", "cannot stand where one element is needed")))
            }
            ExprKind::Call(name, arguments) => {
                let results = self.call(*name, arguments, span, hint)?;
                let counted = rules::count(format_args!("results of `{}` for one value", name.text), 1, results.len());
                counted.map(|()| results[0]).map_err(|kind| self.error(span, kind))
            }
            ExprKind::Unary(op, operand) => {
                let operand = self.value(operand, hint.filter(|ty| *op == Op::Neg || !ty.is_float()))?;
                self.at(span).compute(*op, &[operand], None)
            }
            ExprKind::Cast(operand, ty) => {
                // An 8-bit float has no arithmetic and saturates, so its literals are worked out in full first.
                let operand = self.value(operand, Some(if ty.is_storage_only() { Scalar::F64 } else { *ty }))?;
                self.at(span).cast(operand, *ty)
            }
            ExprKind::Chain(first, links) => {
                match links[0].operator {
                    Operator::Op(op) => self.operators(op, first, links, hint),
                    Operator::AndAlso | Operator::OrElse => self.short_circuit(first, links),
                    Operator::Range => Err(self
                        .error(span, ErrorKind::misplaced("a range", "can only stand in a `for`, or among indices"))),
                }
            }
            ExprKind::Text(_) => {
                Err(self
                    .error(span, ErrorKind::misplaced("a string", "can only be the message of `print` or `assert`")))
            }
            ExprKind::Closure(..) => {
                Err(self
                    .error(span, ErrorKind::misplaced("`|...|`", "can only be the last argument of `fragment_map`")))
            }
            ExprKind::Tuple(_) => {
                Err(self.error(span, ErrorKind::misplaced("a tuple", "cannot stand where one value is needed")))
            }
        }
    }

    pub(super) fn typed_value(&mut self, expr: &Expr<'s>, ty: Scalar, what: impl Display) -> Result<Value> {
        let value = self.value(expr, Some(ty))?;
        self.at(expr.span).expect_type(value, ty.into(), what).map(|()| value)
    }

    /// The members of a tuple, the results of a call, or the one value of another expression.
    pub(super) fn values(&mut self, expr: &Expr<'s>, hints: &[Scalar]) -> Result<Vec<Value>> {
        if let ExprKind::Call(name, arguments) = &expr.kind {
            return self.call(*name, arguments, expr.span, hints.first().copied());
        }
        expr.members().iter().enumerate().map(|(index, member)| self.value(member, hints.get(index).copied())).collect()
    }

    pub(super) fn unhinted(&mut self, exprs: &[Expr<'s>]) -> Result<Vec<Value>> {
        exprs.iter().map(|expr| self.value(expr, None)).collect()
    }

    /// A chain of operators of one precedence, of which `leading` is the first.
    fn operators(&mut self, leading: Op, first: &Expr<'s>, links: &[Link<'s>], hint: Option<Scalar>) -> Result<Value> {
        let is_shift = matches!(leading, Op::Shl | Op::Shr);
        let hint = hint.filter(|&ty| leading.facts().result == Outcome::T && leading.facts().class.admits(ty));
        let others = links.iter().map(|link| &link.operand).filter(|_| !is_shift);
        let ty = self.common_type(std::iter::once(first).chain(others), hint);

        let mut left = self.value(first, ty)?;
        let mut only_integers = self.infer(first) == Inferred::Integers;
        for link in links {
            let Operator::Op(op) = link.operator else { continue };
            only_integers &= self.infer(&link.operand) == Inferred::Integers;
            if only_integers && left.ty().is_float() && matches!(op, Op::Div | Op::Rem) {
                return Err(
                    self.error(link.span, ErrorKind::IntegersAsFloat { operator: op.spelling(), ty: left.ty() })
                );
            }
            let right = self.value(&link.operand, ty.or(Some(left.ty())).filter(|_| !is_shift))?;
            left = self.at(link.span).compute(op, &[left, right], None)?;
        }
        Ok(left)
    }

    fn short_circuit(&mut self, first: &Expr<'s>, links: &[Link<'s>]) -> Result<Value> {
        let is_and = links[0].operator == Operator::AndAlso;
        let what = if is_and { "an operand of `&&`" } else { "an operand of `||`" };
        let mut left = self.typed_value(first, Scalar::Bool, what)?;
        for link in links {
            let outcome = self.at(link.span).variable("outcome", !is_and)?;
            self.builder.begin_if(left)?;
            if !is_and {
                self.builder.begin_else()?;
            }
            let right = self.typed_value(&link.operand, Scalar::Bool, what)?;
            self.builder.set(outcome, right)?;
            self.builder.end()?;
            left = match left.constant() {
                Some(decided) if decided == (!is_and).into() => left,
                Some(_) if right.constant().is_some() => right,
                _ => self.builder.get(outcome)?,
            };
        }
        Ok(left)
    }
}
