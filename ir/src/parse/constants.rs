//! Works `const`s out: scalars, vectors, structs, and tables of them.

use super::items::Lowerer;
use super::syntax::{Expr, ExprKind, Type};
use crate::interpret::Interpreter;
use crate::{Builder, Constant, ErrorKind, Result, Value, limits, rules};

/// What a `const` stands for. Each function that names it makes its own value of that.
pub(super) struct Known {
    ty: crate::Type,
    /// Those of a table.
    dims: Option<Vec<Value>>,
    scalars: Vec<Constant>,
}

impl Known {
    pub fn declare(&self, builder: &mut Builder<'_>, name: &str) -> Result<Value> {
        let types = vec![self.ty; self.scalars.len() / self.ty.scalars()];
        let elements = builder.assemble_all(&types, self.scalars.iter().map(|&own| own.into()));
        match &self.dims {
            Some(dims) => builder.table(name, self.ty, dims, &elements),
            None => Ok(elements[0]),
        }
    }
}

impl<'s> Lowerer<'_, 's> {
    /// A `const` in a function, all of which the builder must fold.
    pub(super) fn folded(&mut self, ty: &Type<'s>, expr: &Expr<'s>) -> Result<Known> {
        let (known, scalars) = self.scalars(ty, expr)?;
        let unknown = || ErrorKind::bad_value("a `const` in a function", "made of constants, with no call of a `fn`");
        let scalars = scalars.iter().map(|own| own.constant()).collect::<Option<_>>();
        Ok(Known { scalars: scalars.ok_or_else(|| self.error(expr.span, unknown()))?, ..known })
    }

    /// One of the file. What the builder does not fold, such as a call, the interpreter runs, out of the steps that the
    /// file has left.
    pub(super) fn constant(mut self, ty: &Type<'s>, expr: &Expr<'s>, steps_left: &mut u64) -> Result<Known> {
        let (known, values) = self.scalars(ty, expr)?;
        if let Some(scalars) = values.iter().map(|own| own.constant()).collect() {
            return Ok(Known { scalars, ..known });
        }
        self.builder.returns(&Vec::from_iter(values.iter().map(|own| own.ty())));
        self.builder.return_values(&values)?;
        let (module, mut function) = self.builder.into_function()?;
        function.is_kernel = true;
        let summary = crate::verify::verify(module, &function)?;
        summary.check_limits(&function)?;
        if summary.needs_target {
            let kind =
                ErrorKind::misplaced("`wave_size`", "cannot stand in a `const`, which is the same on every target");
            return Err(expr.span.error(self.file.source, kind));
        }
        let mut interpreter = Interpreter::new(module);
        interpreter.step_limit = limits::CONSTANT_STEPS.min(*steps_left);
        let outcome = interpreter.run(&function, &[], &mut []);
        let whose = if interpreter.step_limit < limits::CONSTANT_STEPS { "the file's" } else { "its" };
        match outcome {
            Err(error) if interpreter.steps > interpreter.step_limit => {
                let message =
                    format!("the const `{}` ran past {whose} limit of steps; a loop may never end", function.name);
                Err(ErrorKind::failed(message).at(error.location()))
            }
            outcome => {
                *steps_left -= interpreter.steps;
                Ok(Known { scalars: outcome?, ..known })
            }
        }
    }

    /// A constant that lacks its scalars, and the values that give those.
    fn scalars(&mut self, ty: &Type<'s>, expr: &Expr<'s>) -> Result<(Known, Vec<Value>)> {
        let (element, mut lengths, mut entries) = (self.value_type(ty)?, Vec::new(), vec![expr]);
        if let Type::Array { dims, .. } = ty {
            for dim in dims {
                let length = self.value(dim, None)?;
                lengths.push(self.at(dim.span).constant_from(length, 0, "a dimension of a table")? as usize);
            }
            entries = self.entries(expr, &lengths)?;
        }
        let mut scalars = Vec::new();
        for entry in entries {
            let value = self.value(entry, Some(element.element()))?;
            self.at(entry.span).expect_type(value, element, "the constant's value")?;
            scalars.extend(self.builder.parts(value).map_err(|kind| self.error(entry.span, kind))?);
        }
        rules::within("the number of scalars in a table", scalars.len(), limits::TABLE_ELEMENTS)
            .map_err(|kind| self.error(expr.span, kind))?;
        let dims = matches!(ty, Type::Array { .. }).then(|| lengths.iter().map(|&own| (own as i64).into()).collect());
        Ok((Known { ty: element, dims, scalars: Vec::new() }, scalars))
    }

    /// A table's elements in row-major order, from a list of its rows or from one list of them all.
    fn entries<'e>(&self, expr: &'e Expr<'s>, lengths: &[usize]) -> Result<Vec<&'e Expr<'s>>> {
        let ExprKind::List(entries) = &expr.kind else {
            return Err(self.error(expr.span, ErrorKind::bad_value("a table's value", "a list, such as `[1, 2, 4]`")));
        };
        let has_rows = lengths.len() > 1 && entries.iter().any(|own| matches!(own.kind, ExprKind::List(_)));
        let count =
            if has_rows { lengths[0] } else { lengths.iter().fold(1, |all: usize, &own| all.saturating_mul(own)) };
        rules::count(if has_rows { "rows" } else { "elements" }, count, entries.len())
            .map_err(|kind| self.error(expr.span, kind))?;
        if !has_rows {
            return Ok(entries.iter().collect());
        }
        Ok(entries.iter().map(|row| self.entries(row, &lengths[1..])).collect::<Result<Vec<_>>>()?.concat())
    }
}
