//! Lowers calls: of the file's functions, of built-in ones, and `print` and `assert`.

use super::Span;
use super::items::{Binding, Lowerer};
use super::lexer::Token;
use super::syntax::{Expr, ExprKind, ItemKind};
use crate::op::{Op, Operand, Outcome};
use crate::{Callee, ErrorKind, Result, Scalar, Type, Value, rules};

const MAP: &str = "fragment_map";
pub(super) const LENGTH: &str = "len";
/// The built-in functions that are no rows of the table.
pub(crate) const SPECIAL_FUNCTIONS: [&str; 4] = ["print", "assert", MAP, LENGTH];

/// The `f32` of `f32_from_bits`.
pub(crate) fn from_bits_type(name: &str) -> Option<Scalar> {
    name.strip_suffix("_from_bits").and_then(Scalar::named).filter(|ty| ty.is_float())
}

impl<'s> Lowerer<'_, 's> {
    pub(super) fn call(
        &mut self,
        name: Token<'s>,
        arguments: &[Expr<'s>],
        span: Span,
        hint: Option<Scalar>,
    ) -> Result<Vec<Value>> {
        let callee = self.builder.module().named(name.text);
        if self.file.defines_function(name.text) {
            let callee = callee.ok_or_else(|| self.error(span, ErrorKind::Recursive { name: name.text.into() }))?;
            return self.call_function(callee, arguments, span);
        }
        let is_struct = matches!(self.file.item(name.text), Some(ItemKind::Struct(_)));
        if is_struct || self.file.named_type(name.text).is_some_and(Type::is_aggregate) {
            return self.compose(self.named_type(name)?, arguments, span).map(|value| vec![value]);
        }
        if let Some(op) = Op::builtin(name.text) {
            return Ok(self.call_builtin(op, arguments, span, hint)?.into_iter().collect());
        }
        if let Some(ty) = from_bits_type(name.text) {
            self.count_arguments(name.text, 1, arguments, span)?;
            let bits = self.value(&arguments[0], Some(ty.unsigned()))?;
            return Ok(vec![self.at(span).float_from_bits(bits, ty)?]);
        }
        match (name.text, arguments) {
            (MAP, _) => return self.map(arguments, span, hint).map(|result| vec![result]),
            (LENGTH, [array, axis @ ..]) if axis.len() < 2 => {
                let (array, axis) = (self.value(array, None)?, self.unhinted(axis)?);
                let axis =
                    axis.first().map_or(Ok(0), |&axis| self.at(span).constant_from(axis, 0, "the axis of `len`"))?;
                return Ok(vec![self.at(span).length(array, axis as usize)?]);
            }
            (LENGTH, _) => self.count_arguments(LENGTH, 2, arguments, span)?,
            ("print", _) => {
                let (template, values) = self.message(arguments, span)?;
                self.at(span).print(template, &values)?;
            }
            ("assert", [condition, rest @ ..]) => {
                let condition = self.value(condition, Some(Scalar::Bool))?;
                let (template, values) = if rest.is_empty() { ("", Vec::new()) } else { self.message(rest, span)? };
                self.at(span).assert(condition, template, &values)?;
            }
            ("assert", []) => self.count_arguments("assert", 2, arguments, span)?,
            (other, _) if self.file.item(other).is_some() => {
                return Err(self.error(
                    name.span,
                    ErrorKind::misplaced(format_args!("`{other}`"), "is no `fn`, so it cannot be called"),
                ));
            }
            (other, _) => {
                let known = Op::builtins().chain(SPECIAL_FUNCTIONS).chain(self.file.names());
                return Err(self.error(name.span, ErrorKind::unknown("function", other, known)));
            }
        }
        Ok(Vec::new())
    }

    fn compose(&mut self, ty: Type, arguments: &[Expr<'s>], span: Span) -> Result<Value> {
        let (types, mut members) = (ty.members(), Vec::new());
        for (place, argument) in arguments.iter().enumerate() {
            members.push(self.value(argument, types.get(place).map(|own| own.element()))?);
        }
        self.at(span).compose(ty, &members)
    }

    fn count_arguments(&self, name: &str, expected: usize, arguments: &[Expr<'s>], span: Span) -> Result<()> {
        rules::count(format_args!("arguments to `{name}`"), expected, arguments.len())
            .map_err(|kind| self.error(span, kind))
    }

    fn call_function(&mut self, callee: Callee, arguments: &[Expr<'s>], span: Span) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let hint = self.builder.module().interface(callee.id).params.get(index).map(|param| param.ty.element());
            values.push(self.value(argument, hint)?);
        }
        self.at(span).call(callee, &values)
    }

    fn call_builtin(
        &mut self,
        op: Op,
        arguments: &[Expr<'s>],
        span: Span,
        hint: Option<Scalar>,
    ) -> Result<Option<Value>> {
        let facts = op.facts();
        let places = usize::from(facts.effect.has_place());
        self.count_arguments(facts.name, places + facts.operands.len(), arguments, span)?;
        let hint = match facts.result {
            Outcome::T | Outcome::Fragment => hint.filter(|&ty| facts.class.admits(ty)),
            Outcome::Bits => [Scalar::F16, Scalar::F64].into_iter().find(|float| Some(float.unsigned()) == hint),
            _ => None,
        };
        let ty = self.infer_generic(op, arguments).settle(hint);

        let mut operands = Vec::new();
        for place in &arguments[..places] {
            let (array, indices) = self.element(place)?;
            operands.push(array);
            operands.extend(indices);
        }
        for (argument, &rule) in arguments[places..].iter().zip(facts.operands) {
            operands.push(self.value(argument, ty.filter(|_| matches!(rule, Operand::T | Operand::Fragment)))?);
        }
        self.at(span).operate(op, &operands, None)
    }

    fn map(&mut self, arguments: &[Expr<'s>], span: Span, hint: Option<Scalar>) -> Result<Value> {
        let [fragments @ .., Expr { kind: ExprKind::Closure(names, statements, value), span: head, .. }] = arguments
        else {
            let what = format_args!("the last argument of `{MAP}`");
            return Err(self.error(span, ErrorKind::bad_value(what, "a body, such as `|row, column, x| 2.0 * x`")));
        };
        let fragments = self.unhinted(fragments)?;
        let given = self.at(span).begin_map(&fragments)?;
        rules::count("names for the row, the column and each fragment's element", given.len(), names.len())
            .map_err(|kind| self.error(*head, kind))?;
        self.scoped(|this| {
            names.iter().zip(given).for_each(|(name, value)| this.bind(name.text, Binding::Fixed(value)));
            statements.iter().try_for_each(|statement| this.statement(statement))?;
            let element = this.value(value, hint)?;
            this.at(value.span).end_map(element)
        })
    }

    fn message<'e>(&mut self, arguments: &'e [Expr<'s>], span: Span) -> Result<(&'e str, Vec<Value>)> {
        match arguments {
            [Expr { kind: ExprKind::Text(template), .. }, values @ ..] => Ok((template, self.unhinted(values)?)),
            _ => Err(self
                .error(span, ErrorKind::bad_value("a message", "a string, such as `\"x = {}\"`, and then its values"))),
        }
    }
}
