//! Lowers a file's items, each after those that it uses, and resolves names.

use hashbrown::HashMap;

use super::Span;
use super::constants::Known;
use super::lexer::Token;
use super::syntax::{Body, Expr, ExprKind, Item, ItemKind, Type};
use crate::{
    ArrayKind, Builder, Error, ErrorKind, Location, Loop, Module, Result, Scalar, Source, Struct, Value, Variable,
    limits,
};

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
    constants: HashMap<&'s str, Known>,
    structs: HashMap<&'s str, Struct>,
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
    /// The place in a DSL's own source that stands for all in the statement.
    pub origin: Option<Location>,
}

pub(super) fn lower<'s>(source: &'s Source, items: &[Item<'s>]) -> Result<Module> {
    let mut file =
        File { source, items, positions: HashMap::new(), constants: HashMap::new(), structs: HashMap::new() };
    for (position, item) in items.iter().enumerate() {
        if file.positions.insert(item.name.text, position).is_some() {
            return Err(item.name.span.error(source, ErrorKind::Duplicate { name: item.name.text.into() }));
        }
    }
    let (mut module, mut steps_left) = (Module::new(), limits::FILE_CONSTANT_STEPS);
    for item in file.dependency_order() {
        let name = item.name.text;
        let is_kernel = matches!(item.kind, ItemKind::Function { is_kernel: true, .. });
        let builder = if is_kernel { module.build_kernel(name) } else { module.build_function(name) };
        let mut lowerer = Lowerer::new(&file, builder, item)?;
        match &item.kind {
            ItemKind::Const { ty, value } => {
                let known = lowerer.constant(ty, value, &mut steps_left)?;
                file.constants.insert(name, known);
            }
            ItemKind::Struct(fields) => {
                let own = lowerer.structure(item.name, fields)?;
                file.structs.insert(name, own);
            }
            ItemKind::Function { params, results, body, .. } => {
                params.iter().try_for_each(|(name, ty)| lowerer.parameter(*name, ty))?;
                let results = lowerer.value_types(results)?;
                results.iter().for_each(|&ty| lowerer.builder.add_result(ty));
                match body {
                    Body::Block(block) => lowerer.block(block).and_then(|()| lowerer.builder.finish())?,
                    Body::External(symbol, effects) => lowerer.builder.finish_external(symbol, *effects)?,
                };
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

    /// The scalar, the vector or the struct of this name.
    pub fn named_type(&self, name: &str) -> Option<crate::Type> {
        crate::Type::named(name).or_else(|| self.structs.get(name).map(|&own| own.into()))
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
                    true => self.defines_function(name) || matches!(self.item(name), Some(ItemKind::Struct(_))),
                    false => matches!(self.item(name), Some(ItemKind::Const { .. })),
                });
                pending.extend(used.map(|(name, _)| (self.positions[name], false)));
            }
        }
        order
    }
}

impl<'a, 's> Lowerer<'a, 's> {
    fn new(file: &'a File<'a, 's>, builder: Builder<'a>, item: &Item<'s>) -> Result<Self> {
        let ((bindings, hidden, loops), origin) = (Default::default(), item.origin.clone());
        let mut lowerer = Lowerer { file, builder, bindings, hidden, loops, origin };
        lowerer.at(item.name.span);
        for &(name, _) in &item.mentions {
            if let Some(known) = file.constants.get(name).filter(|_| !lowerer.bindings.contains_key(name)) {
                let value = known.declare(&mut lowerer.builder, name)?;
                lowerer.bind(name, Binding::Fixed(value));
            }
        }
        Ok(lowerer)
    }

    fn locate(&self, span: Span) -> Location {
        self.origin.clone().unwrap_or_else(|| span.locate(self.file.source))
    }

    /// The builder, set to blame this place.
    pub fn at(&mut self, span: Span) -> &mut Builder<'a> {
        let place = self.locate(span);
        self.builder.at(place)
    }

    pub fn error(&self, span: Span, kind: ErrorKind) -> Error {
        kind.at(Some(&self.locate(span)))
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
        self.bindings.get(name).copied()
    }

    pub fn lookup(&self, name: &str, span: Span) -> Result<Binding> {
        self.find(name).ok_or_else(|| {
            let kind = match self.file.item(name) {
                Some(ItemKind::Const { .. }) => ErrorKind::Recursive { name: name.into() },
                Some(ItemKind::Function { .. }) => {
                    ErrorKind::misplaced(format_args!("`{name}`"), "is a function, not a value")
                }
                Some(ItemKind::Struct(_)) => ErrorKind::misplaced(format_args!("`{name}`"), "is a type, not a value"),
                None => {
                    ErrorKind::unknown("name", name, self.bindings.keys().chain(self.file.constants.keys()).copied())
                }
            };
            self.error(span, kind)
        })
    }

    fn parameter(&mut self, name: Token<'s>, ty: &Type<'s>) -> Result<()> {
        let value = match *ty {
            Type::Named(_) | Type::Fragment { .. } => {
                let ty = self.value_type(ty)?;
                self.at(name.span).typed_parameter(name.text, ty)?
            }
            Type::Array { mutable, element, ref dims } => {
                let dims = dims.iter().map(|dim| self.dimension(dim)).collect::<Result<Vec<_>>>()?;
                let (element, kind) =
                    (self.named_type(element)?, if mutable { ArrayKind::MutParameter } else { ArrayKind::Parameter });
                self.at(name.span).array(name.text, element, &dims, kind)?
            }
        };
        self.bind(name.text, Binding::Fixed(value));
        Ok(())
    }

    pub fn value_types(&mut self, types: &[Type<'s>]) -> Result<Vec<crate::Type>> {
        types.iter().map(|ty| self.value_type(ty)).collect()
    }

    pub fn named_type(&self, name: Token<'s>) -> Result<crate::Type> {
        self.file.named_type(name.text).ok_or_else(|| {
            let known = Scalar::ALL.iter().map(|ty| ty.name()).chain(self.file.structs.keys().copied());
            let kind = match self.file.item(name.text) {
                Some(ItemKind::Struct(_)) => {
                    ErrorKind::misplaced(format_args!("`{}`", name.text), "cannot contain itself")
                }
                _ => ErrorKind::unknown("type", name.text, known),
            };
            self.error(name.span, kind)
        })
    }

    fn structure(&mut self, name: Token<'s>, fields: &[(Token<'s>, Type<'s>)]) -> Result<Struct> {
        if crate::Type::named(name.text).is_some() || name.text == "fragment" {
            return Err(self.error(name.span, ErrorKind::Duplicate { name: name.text.into() }));
        }
        let fields =
            fields.iter().map(|(name, ty)| Ok((name.text, self.value_type(ty)?))).collect::<Result<Vec<_>>>()?;
        Struct::new(name.text, &fields).map_err(|error| self.error(name.span, error.kind().clone()))
    }

    /// The type, or that of an array's elements.
    pub fn value_type(&mut self, ty: &Type<'s>) -> Result<crate::Type> {
        match *ty {
            Type::Named(element) | Type::Array { element, .. } => self.named_type(element),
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
}
