//! Finds an expression's type without lowering it, so that a literal can take the type of what stands to its right
//! while operands are still evaluated from the left.

use super::calls::{LENGTH, from_bits_type};
use super::items::{Binding, Lowerer};
use super::syntax::{Expr, ExprKind, Operator};
use crate::Scalar;
use crate::op::{Class, Op, Operand, Outcome};

/// What is known of an expression's type before its context is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inferred {
    /// Only integer literals decide it.
    Integers,
    /// Only literals decide it, and it is a float.
    Floats,
    /// It is this whatever the context.
    Known(Scalar),
    /// Only lowering it can say: it is a map, or it is wrong.
    Nothing,
}

impl Inferred {
    fn join(self, other: Inferred) -> Inferred {
        match (self, other) {
            (Inferred::Known(_) | Inferred::Nothing, _) | (_, Inferred::Integers) => self,
            _ => other,
        }
    }

    /// The type in a context that wants `hint`.
    pub fn settle(self, hint: Option<Scalar>) -> Option<Scalar> {
        match self {
            Inferred::Integers => hint.filter(|&ty| ty != Scalar::Bool).or(Some(Scalar::I64)),
            Inferred::Floats => hint.filter(|ty| ty.is_float()).or(Some(Scalar::F32)),
            Inferred::Known(ty) => Some(ty),
            Inferred::Nothing => None,
        }
    }
}

impl<'s> Lowerer<'_, 's> {
    pub(super) fn infer(&self, expr: &Expr<'s>) -> Inferred {
        let inferred = expr.inferred.get().unwrap_or_else(|| self.infer_anew(expr));
        expr.inferred.set(Some(inferred));
        inferred
    }

    /// The one type that several operands must have.
    pub(super) fn common_type<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr<'s>>,
        hint: Option<Scalar>,
    ) -> Option<Scalar>
    where
        's: 'e,
    {
        exprs.into_iter().fold(Inferred::Integers, |common, expr| common.join(self.infer(expr))).settle(hint)
    }

    /// What is known of the `T` of a built-in function, from the arguments as they are written.
    pub(super) fn infer_generic(&self, op: Op, arguments: &[Expr<'s>]) -> Inferred {
        let facts = op.facts();
        if facts.effect.has_place() {
            return arguments.first().map_or(Inferred::Nothing, |place| self.infer(place));
        }
        // A product has the type of its addend.
        if let Some(last) = facts.operands.iter().rposition(|&rule| rule == Operand::Fragment) {
            return arguments.get(last).map_or(Inferred::Nothing, |fragment| self.infer(fragment));
        }
        let least =
            if matches!(facts.class, Class::Float | Class::AnyFloat) { Inferred::Floats } else { Inferred::Integers };
        let generic = arguments.iter().zip(facts.operands).filter(|&(_, &rule)| rule == Operand::T);
        generic.fold(least, |common, (argument, _)| common.join(self.infer(argument)))
    }

    fn infer_anew(&self, expr: &Expr<'s>) -> Inferred {
        let known = |ty: Option<Scalar>| ty.map_or(Inferred::Nothing, Inferred::Known);
        let named = |name: &str| {
            known(self.find(name).map(|binding| match binding {
                Binding::Fixed(value) => value.ty(),
                Binding::Variable(variable) => variable.ty(),
            }))
        };
        match &expr.kind {
            ExprKind::Number(literal) => match (literal.suffix, literal.is_float) {
                (Some(ty), _) => Inferred::Known(ty),
                (None, true) => Inferred::Floats,
                (None, false) => Inferred::Integers,
            },
            ExprKind::Bool(_) => Inferred::Known(Scalar::Bool),
            ExprKind::Text(_) | ExprKind::Slice(_) | ExprKind::Tuple(_) | ExprKind::Closure(..) => Inferred::Nothing,
            ExprKind::Name(name) => named(name),
            ExprKind::Index(array, _) => named(array.text),
            ExprKind::Unary(_, operand) => self.infer(operand),
            ExprKind::Cast(_, ty) => Inferred::Known(*ty),
            ExprKind::Chain(first, links) => match links[0].operator {
                Operator::Op(Op::Shl | Op::Shr) => self.infer(first),
                Operator::Op(op) if op.facts().result == Outcome::T => {
                    links.iter().fold(self.infer(first), |common, link| common.join(self.infer(&link.operand)))
                }
                Operator::Op(_) | Operator::AndAlso | Operator::OrElse => Inferred::Known(Scalar::Bool),
                Operator::Range => Inferred::Nothing,
            },
            ExprKind::Call(name, _) if self.file.defines_function(name.text) => {
                let module = self.builder.module();
                known(
                    module
                        .named(name.text)
                        .and_then(|callee| module.function(callee.id).results.first())
                        .map(|ty| ty.element()),
                )
            }
            ExprKind::Call(name, arguments) => match Op::builtin(name.text).map(|op| (op, op.facts().result)) {
                Some((op, Outcome::T | Outcome::Fragment)) => self.infer_generic(op, arguments),
                Some((op, Outcome::Bits)) => {
                    known(self.infer_generic(op, arguments).settle(None).map(Scalar::unsigned))
                }
                Some((_, outcome)) => known(outcome.fixed()),
                None if name.text == LENGTH => Inferred::Known(Scalar::I64),
                None => known(from_bits_type(name.text)),
            },
        }
    }
}
