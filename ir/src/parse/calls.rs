//! Lowers calls: of the file's functions, of built-in ones, and `print` and `assert`.

use super::Span;
use super::items::Lowerer;
use super::lexer::Token;
use super::syntax::{Expr, ExprKind};
use crate::op::{Op, Operand, Outcome};
use crate::{Callee, ErrorKind, Result, Scalar, Value, rules};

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
        if let Some(op) = Op::builtin(name.text) {
            return Ok(self.call_builtin(op, arguments, span, hint)?.into_iter().collect());
        }
        if let Some(ty) = from_bits_type(name.text) {
            self.count_arguments(name.text, 1, arguments, span)?;
            let bits = self.value(&arguments[0], Some(ty.unsigned()))?;
            return Ok(vec![self.at(span).float_from_bits(bits, ty)?]);
        }
        match (name.text, arguments) {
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
                let known = Op::builtins().chain(["print", "assert"]).chain(self.file.names());
                return Err(self.error(name.span, ErrorKind::unknown("function", other, known)));
            }
        }
        Ok(Vec::new())
    }

    fn count_arguments(&self, name: &str, expected: usize, arguments: &[Expr<'s>], span: Span) -> Result<()> {
        rules::count(format_args!("arguments to `{name}`"), expected, arguments.len())
            .map_err(|kind| self.error(span, kind))
    }

    fn call_function(&mut self, callee: Callee, arguments: &[Expr<'s>], span: Span) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let function = self.builder.module().function(callee.id);
            let hint = function.params.get(index).map(|param| function.ty(param.value));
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
            Outcome::T => hint.filter(|&ty| facts.class.admits(ty)),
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
            operands.push(self.value(argument, ty.filter(|_| rule == Operand::T))?);
        }
        self.at(span).operate(op, &operands, None)
    }

    fn message<'e>(&mut self, arguments: &'e [Expr<'s>], span: Span) -> Result<(&'e str, Vec<Value>)> {
        match arguments {
            [Expr { kind: ExprKind::Text(template), .. }, values @ ..] => Ok((template, self.unhinted(values)?)),
            _ => Err(self
                .error(span, ErrorKind::bad_value("a message", "a string, such as `\"x = {}\"`, and then its values"))),
        }
    }
}
