//! Lowers a file's items, each after those that it uses, and resolves names.

use hashbrown::HashMap;

use super::Span;
use super::lexer::Token;
use super::syntax::{Expr, ExprKind, Item, ItemKind, Type};
use crate::interpret::Interpreter;
use crate::{Builder, Constant, Error, ErrorKind, Loop, Module, Result, Scalar, Source, Value, Variable, limits};

/// What a name stands for in a function.
#[derive(Clone, Copy)]
pub(super) enum Binding {
    /// A `let`, a parameter, a size, an index or an array.
    Fixed(Value),
    Variable(Variable),
}

/// The file around the function that is being lowered.
pub(super) struct File<'a, 's> {
    pub source: &'s Source,
    items: &'a [Item<'s>],
    positions: HashMap<&'s str, usize>,
    constants: HashMap<&'s str, Constant>,
}

/// Lowers one function.
pub(super) struct Lowerer<'a, 's> {
    pub file: &'a File<'a, 's>,
    pub builder: Builder<'a>,
    bindings: HashMap<&'s str, Binding>,
    /// What each binding hid, to be put back when its block ends.
    hidden: Vec<(&'s str, Option<Binding>)>,
    /// The loops around the statement, with their labels.
    pub loops: Vec<(Option<&'s str>, Loop)>,
}

pub(super) fn lower<'s>(source: &'s Source, items: &[Item<'s>]) -> Result<Module> {
    let mut file = File { source, items, positions: HashMap::new(), constants: HashMap::new() };
    for (position, item) in items.iter().enumerate() {
        if file.positions.insert(item.name.text, position).is_some() {
            return Err(item.name.span.error(source, ErrorKind::Duplicate { name: item.name.text.into() }));
        }
    }
    let (mut module, mut steps_left) = (Module::new(), limits::FILE_CONSTANT_STEPS);
    for item in file.dependency_order() {
        match &item.kind {
            ItemKind::Const { ty, value } => {
                let lowerer = Lowerer::new(&file, module.build_function(item.name.text), item);
                let constant = lowerer.constant(*ty, value, &mut steps_left)?;
                file.constants.insert(item.name.text, constant);
            }
            ItemKind::Function { is_kernel, params, results, body } => {
                let builder = if *is_kernel {
                    module.build_kernel(item.name.text)
                } else {
                    module.build_function(item.name.text)
                };
                let mut lowerer = Lowerer::new(&file, builder, item);
                params.iter().try_for_each(|(name, ty)| lowerer.parameter(*name, ty))?;
                let results = lowerer.value_types(results)?;
                results.iter().for_each(|&ty| lowerer.builder.add_result(ty));
                lowerer.block(body)?;
                lowerer.builder.finish()?;
            }
        }
    }
    Ok(module)
}

impl<'a, 's> File<'a, 's> {
    pub fn item(&self, name: &str) -> Option<&'a ItemKind<'s>> {
        self.positions.get(name).map(|&position| &self.items[position].kind)
    }

    /// Whether a call of this name means one of the file's functions, which hides a built-in one.
    pub fn defines_function(&self, name: &str) -> bool {
        matches!(self.item(name), Some(ItemKind::Function { is_kernel: false, .. }))
    }

    pub fn names(&self) -> impl Iterator<Item = &'s str> {
        self.items.iter().map(|item| item.name.text)
    }

    /// A cycle is cut anywhere, and shows when an item meets one that is not ready.
    fn dependency_order(&self) -> Vec<&'a Item<'s>> {
        let mut seen = vec![false; self.items.len()];
        let mut order = Vec::new();
        let mut pending: Vec<_> = (0..self.items.len()).rev().map(|position| (position, false)).collect();
        while let Some((position, is_ready)) = pending.pop() {
            let item = &self.items[position];
            if is_ready {
                order.push(item);
            } else if !std::mem::replace(&mut seen[position], true) {
                pending.push((position, true));
                let used = item.mentions.iter().rev().filter(|&&(name, is_called)| match is_called {
                    true => self.defines_function(name),
                    false => matches!(self.item(name), Some(ItemKind::Const { .. })),
                });
                pending.extend(used.map(|(name, _)| (self.positions[name], false)));
            }
        }
        order
    }
}

impl<'a, 's> Lowerer<'a, 's> {
    fn new(file: &'a File<'a, 's>, builder: Builder<'a>, item: &Item<'s>) -> Self {
        let mut lowerer = Lowerer { file, builder, bindings: HashMap::new(), hidden: Vec::new(), loops: Vec::new() };
        lowerer.at(item.name.span);
        lowerer
    }

    /// The builder, set to blame this place.
    pub fn at(&mut self, span: Span) -> &mut Builder<'a> {
        self.builder.at(span.locate(self.file.source))
    }

    pub fn error(&self, span: Span, kind: ErrorKind) -> Error {
        span.error(self.file.source, kind)
    }

    pub fn bind(&mut self, name: &'s str, binding: Binding) {
        self.hidden.push((name, self.bindings.insert(name, binding)));
    }

    /// Runs `inner`, and forgets the names that it binds.
    pub fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.hidden.len();
        let outcome = inner(self)?;
        for (name, earlier) in self.hidden.drain(outer..).rev() {
            match earlier {
                Some(binding) => self.bindings.insert(name, binding),
                None => self.bindings.remove(name),
            };
        }
        Ok(outcome)
    }

    pub fn find(&self, name: &str) -> Option<Binding> {
        let constant = || self.file.constants.get(name).map(|&constant| Binding::Fixed(constant.into()));
        self.bindings.get(name).copied().or_else(constant)
    }

    pub fn lookup(&self, name: &str, span: Span) -> Result<Binding> {
        self.find(name).ok_or_else(|| {
            let kind = match self.file.item(name) {
                Some(ItemKind::Const { .. }) => ErrorKind::Recursive { name: name.into() },
                Some(ItemKind::Function { .. }) => {
                    ErrorKind::misplaced(format_args!("`{name}`"), "is a function, not a value")
                }
                None => {
                    ErrorKind::unknown("name", name, self.bindings.keys().chain(self.file.constants.keys()).copied())
                }
            };
            self.error(span, kind)
        })
    }

    fn parameter(&mut self, name: Token<'s>, ty: &Type<'s>) -> Result<()> {
        let value = match *ty {
            Type::Scalar(_) | Type::Fragment { .. } => {
                let ty = self.value_type(ty)?;
                self.at(name.span).typed_parameter(name.text, ty)?
            }
            Type::Array { mutable, element, ref dims } => {
                let dims = dims.iter().map(|dim| self.dimension(dim)).collect::<Result<Vec<_>>>()?;
                let declare = if mutable { Builder::mut_array_parameter } else { Builder::array_parameter };
                declare(self.at(name.span), name.text, element, &dims)?
            }
        };
        self.bind(name.text, Binding::Fixed(value));
        Ok(())
    }

    pub fn value_types(&mut self, types: &[Type<'s>]) -> Result<Vec<crate::Type>> {
        types.iter().map(|ty| self.value_type(ty)).collect()
    }

    fn value_type(&mut self, ty: &Type<'s>) -> Result<crate::Type> {
        match *ty {
            Type::Scalar(element) | Type::Array { element, .. } => Ok(element.into()),
            Type::Fragment { element, ref sides, span } => {
                let sides = self.unhinted(sides)?;
                self.at(span).fragment_type(element, &sides).map(Into::into)
            }
        }
    }

    fn dimension(&mut self, dim: &Expr<'s>) -> Result<Value> {
        match dim.kind {
            ExprKind::Name(name) if !matches!(self.file.item(name), Some(ItemKind::Const { .. })) => {
                let size = self.at(dim.span).size(name)?;
                self.bind(name, Binding::Fixed(size));
                Ok(size)
            }
            _ => self.value(dim, Some(Scalar::I64)),
        }
    }

    /// Works a `const` out. What the builder does not fold, such as a call, the interpreter runs, out of the
    /// steps that the file has left.
    fn constant(mut self, ty: Scalar, expr: &Expr<'s>, steps_left: &mut u64) -> Result<Constant> {
        let value = self.typed_value(expr, ty, "the constant's value")?;
        if let Some(constant) = value.constant() {
            return Ok(constant);
        }
        self.builder.returns(&[ty]);
        self.builder.return_values(&[value])?;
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
                Ok(outcome?[0])
            }
        }
    }
}
