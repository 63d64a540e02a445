//! Finds an expression's type without lowering it, so that a literal can take the type of what stands to its right
//! while operands are still evaluated from the left.

use super::calls::{LENGTH, from_bits_type};
use super::items::{Binding, Lowerer};
use super::places::member_named;
use super::syntax::{Expr, ExprKind, Operator};
use crate::op::{Class, Op, Operand, Outcome};
use crate::{Scalar, Type};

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

    /// The type of what has members, or of its elements, as far as its form tells.
    fn infer_whole(&self, expr: &Expr<'s>) -> Option<Type> {
        match &expr.kind {
            ExprKind::Name(name) => self.find(name).map(|binding| match binding {
                Binding::Fixed(value) => value.whole_type(),
                Binding::Variable(variable) => variable.whole_type(),
            }),
            ExprKind::Index(whole, _) | ExprKind::Pointer(whole) => self.infer_whole(whole),
            ExprKind::Member(whole, name) => {
                let ty = self.infer_whole(whole)?;
                member_named(ty, name.text).ok().map(|place| ty.members()[place])
            }
            ExprKind::Reinterpret(_, element) => self.file.named_type(element.text),
            ExprKind::Call(name, _) if self.file.defines_function(name.text) => {
                let module = self.builder.module();
                module.interface(module.named(name.text)?.id).results.first().copied()
            }
            ExprKind::Call(name, arguments) => match Op::builtin(name.text) {
                Some(Op::Select) => arguments
                    .iter()
                    .skip(1)
                    .find_map(|own| self.infer_whole(own))
                    .filter(|ty| matches!(ty, Type::Struct(_))),
                Some(Op::WaveShuffle) => self.infer_whole(arguments.first()?),
                _ => self.file.named_type(name.text),
            },
            _ => None,
        }
    }

    fn infer_anew(&self, expr: &Expr<'s>) -> Inferred {
        let known = |ty: Option<Scalar>| ty.map_or(Inferred::Nothing, Inferred::Known);
        if let Some(ty) = self.infer_whole(expr) {
            return Inferred::Known(ty.element());
        }
        match &expr.kind {
            ExprKind::Number(literal) => match (literal.suffix, literal.is_float) {
                (Some(ty), _) => Inferred::Known(ty),
                (None, true) => Inferred::Floats,
                (None, false) => Inferred::Integers,
            },
            ExprKind::Bool(_) => Inferred::Known(Scalar::Bool),
            ExprKind::Text(_)
            | ExprKind::Slice(_)
            | ExprKind::Tuple(_)
            | ExprKind::List(_)
            | ExprKind::Closure(..)
            | ExprKind::Name(_)
            | ExprKind::Reinterpret(..) => Inferred::Nothing,
            // What has no name for its type is a vector that is worked out here.
            ExprKind::Unary(_, operand)
            | ExprKind::Index(operand, _)
            | ExprKind::Member(operand, _)
            | ExprKind::Pointer(operand) => self.infer(operand),
            ExprKind::Cast(_, ty) => Inferred::Known(*ty),
            ExprKind::Chain(first, links) => match links[0].operator {
                Operator::Op(Op::Shl | Op::Shr) => self.infer(first),
                Operator::Op(op) if op.facts().result == Outcome::T => {
                    links.iter().fold(self.infer(first), |common, link| common.join(self.infer(&link.operand)))
                }
                Operator::Op(_) | Operator::AndAlso | Operator::OrElse => Inferred::Known(Scalar::Bool),
                Operator::Range => Inferred::Nothing,
            },
            ExprKind::Call(name, _) if self.file.defines_function(name.text) => Inferred::Nothing,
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
