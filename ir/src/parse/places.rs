//! Lowers names, indices and members, as far as what they stand for. Only then is that read or written.

use super::Span;
use super::items::{Binding, Lowerer};
use super::lexer::Token;
use super::syntax::{Expr, ExprKind};
use crate::{ErrorKind, Result, Slice, Type, Value, Variable};

const COMPONENTS: [&str; 4] = ["x", "y", "z", "w"];

/// What an expression stands for, with its indices worked out.
pub(super) enum Place {
    /// Something that cannot be assigned.
    Value(Value),
    Variable(Variable),
    /// The component of a variable's vector at an index that is no constant.
    Component(Variable, Value),
    Element(Value, Vec<Value>),
}

impl Place {
    pub fn ty(&self) -> Type {
        match *self {
            Place::Value(value) | Place::Element(value, _) => value.whole_type(),
            Place::Variable(variable) => variable.whole_type(),
            Place::Component(variable, _) => variable.ty().into(),
        }
    }
}

/// The place among a type's members of the one with this name.
pub(super) fn member_named(ty: Type, name: &str) -> std::result::Result<usize, ErrorKind> {
    let (what, names) = match ty {
        Type::Struct(own) => ("field", Vec::from_iter(own.fields().iter().map(|field| field.name.as_str()))),
        Type::Vector(own) => ("component", COMPONENTS.into_iter().take(own.components()).collect()),
        _ => {
            return Err(ErrorKind::wrong_type(
                format_args!("what has `.{name}`"),
                "a struct or a vector",
                format_args!("`{ty}`"),
            ));
        }
    };
    names.iter().position(|&own| own == name).ok_or_else(|| ErrorKind::unknown(what, name, names.iter().copied()))
}

impl<'s> Lowerer<'_, 's> {
    /// With `may_be_view`, too few indices or a range give a view, and no error.
    pub(super) fn place(&mut self, expr: &Expr<'s>, may_be_view: bool) -> Result<Place> {
        match &expr.kind {
            ExprKind::Name(name) => Ok(match self.lookup(name, expr.span)? {
                Binding::Fixed(value) => Place::Value(value),
                Binding::Variable(variable) => Place::Variable(variable),
            }),
            ExprKind::Index(whole, indices) => {
                let whole = self.whole(whole)?;
                self.indexed(whole, indices, expr.span, may_be_view)
            }
            ExprKind::Member(whole, name) => {
                let whole = self.whole(whole)?;
                self.named_member(whole, *name)
            }
            _ => self.value(expr, None).map(Place::Value),
        }
    }

    pub(super) fn read(&mut self, place: &Place, span: Span) -> Result<Value> {
        let builder = self.at(span);
        match *place {
            Place::Value(value) => Ok(value),
            Place::Variable(variable) => builder.get(variable),
            Place::Component(variable, index) => builder.get(variable).and_then(|vector| builder.member(vector, index)),
            Place::Element(array, ref indices) => builder.load(array, indices),
        }
    }

    /// The place that an assignment writes.
    pub(super) fn target(&mut self, expr: &Expr<'s>) -> Result<Place> {
        let mut root = expr;
        while let ExprKind::Index(whole, _) | ExprKind::Member(whole, _) = &root.kind {
            root = whole;
        }
        match (self.place(expr, false)?, &root.kind) {
            (Place::Value(_), &ExprKind::Name(name)) => {
                let reason = "only a `var` or an array's element can be assigned";
                Err(self.error(expr.span, ErrorKind::NotWritable { name: name.into(), reason }))
            }
            (Place::Value(_), _) => Err(self.no_place(expr)),
            (place, _) => Ok(place),
        }
    }

    pub(super) fn write(&mut self, place: &Place, value: Value, span: Span) -> Result<()> {
        let builder = self.at(span);
        match *place {
            Place::Value(_) => unreachable!("a target is no value"),
            Place::Variable(variable) => builder.set(variable, value),
            Place::Component(variable, index) => {
                let vector = builder.get(variable).and_then(|vector| builder.with_member(vector, index, value))?;
                builder.set(variable, vector)
            }
            Place::Element(array, ref indices) => builder.store(array, indices, value),
        }
    }

    /// The array and the indices of an element.
    pub(super) fn element(&mut self, expr: &Expr<'s>) -> Result<(Value, Vec<Value>)> {
        match self.place(expr, false)? {
            Place::Element(array, indices) => Ok((array, indices)),
            _ => Err(self.no_place(expr)),
        }
    }

    /// `&place`.
    pub(super) fn pointer(&mut self, place: &Expr<'s>, span: Span) -> Result<Value> {
        let Place::Element(array, indices) = self.place(place, false)? else {
            return Err(
                self.error(span, ErrorKind::bad_value("what follows `&`", "an array's element, such as `x[i]`"))
            );
        };
        let rank = self.builder.rank(array)?;
        crate::rules::count("indices", rank, indices.len()).map_err(|kind| self.error(span, kind))?;
        self.at(span).view(array, &Vec::from_iter(indices.into_iter().map(Slice::Index)))
    }

    fn no_place(&self, expr: &Expr<'s>) -> crate::Error {
        self.error(expr.span, ErrorKind::bad_value("what is written", "a place, such as `x[i]`"))
    }

    /// What is indexed or has a member. A variable that holds an array is read.
    fn whole(&mut self, expr: &Expr<'s>) -> Result<Place> {
        match self.place(expr, true)? {
            Place::Variable(variable) if self.builder.holds_array(variable) => {
                self.at(expr.span).get(variable).map(Place::Value)
            }
            place => Ok(place),
        }
    }

    fn indexed(&mut self, whole: Place, indices: &[Expr<'s>], span: Span, may_be_view: bool) -> Result<Place> {
        let is_vector = matches!(whole.ty(), Type::Vector(_));
        let array = match (&whole, indices) {
            (&Place::Value(array), _) if self.builder.is_array(array) => array,
            (_, [index]) if is_vector => {
                let index = self.value(index, None)?;
                return self.member(whole, index, span);
            }
            // The builder says what is wrong with it.
            _ => self.read(&whole, span)?,
        };
        let rank = self.builder.rank(array)?;
        if may_be_view && (indices.iter().any(Expr::is_slice) || (1..rank).contains(&indices.len())) {
            return self.view(array, indices, span).map(Place::Value);
        }
        let mut indices = self.unhinted(indices)?;
        match indices.pop_if(|_| is_vector) {
            Some(component) if indices.len() == rank && self.builder.is_array(array) => {
                self.member(Place::Element(array, indices), component, span)
            }
            last => Ok(Place::Element(array, indices.into_iter().chain(last).collect())),
        }
    }

    fn named_member(&mut self, whole: Place, name: Token<'s>) -> Result<Place> {
        let place = member_named(whole.ty(), name.text).map_err(|kind| self.error(name.span, kind))?;
        self.member(whole, (place as i64).into(), name.span)
    }

    fn member(&mut self, whole: Place, index: Value, span: Span) -> Result<Place> {
        let (ty, builder) = (whole.ty(), self.at(span));
        Ok(match whole {
            Place::Value(value) => Place::Value(builder.member(value, index)?),
            Place::Variable(variable) if index.constant().is_some() => {
                Place::Variable(builder.member_variable(variable, index)?)
            }
            Place::Variable(variable) | Place::Component(variable, _) => Place::Component(variable, index),
            Place::Element(array, mut indices) if matches!(ty, Type::Vector(_)) => {
                // A constant is held to the vector's components.
                if index.constant().is_some() {
                    builder.compose(ty, &[]).and_then(|zero| builder.member(zero, index))?;
                }
                indices.push(index);
                Place::Element(builder.components(array)?, indices)
            }
            Place::Element(array, indices) => Place::Element(builder.member(array, index)?, indices),
        })
    }

    fn view(&mut self, array: Value, indices: &[Expr<'s>], span: Span) -> Result<Value> {
        let mut slices = Vec::new();
        for (axis, index) in indices.iter().enumerate() {
            slices.push(match &index.kind {
                ExprKind::Slice([None, None]) => Slice::All,
                ExprKind::Slice([start, end]) => Slice::Range(
                    start.as_ref().map_or(Ok(0i64.into()), |start| self.value(start, None))?,
                    match end {
                        Some(end) => self.value(end, None)?,
                        None => self.at(index.span).length(array, axis)?,
                    },
                ),
                _ => Slice::Index(self.value(index, None)?),
            });
        }
        self.at(span).view(array, &slices)
    }
}
