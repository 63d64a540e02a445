//! Short vectors and structs, with C's layout. The builder takes them apart, so no function has a value of one.

use std::fmt;
use std::sync::{LazyLock, Mutex, PoisonError};

use hashbrown::HashSet;

use crate::{ErrorKind, Result, Scalar, Type, limits, parse, rules};

/// The type of a few scalars that are worked on together. It is laid out as C's array of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Vector {
    element: Scalar,
    lanes: u8,
}

impl Vector {
    /// It has from 1 to 64 components.
    pub fn new(element: Scalar, components: usize) -> Result<Vector> {
        if !(1..=limits::COMPONENTS).contains(&components) {
            let expected = format_args!("from 1 to {}, not {components}", limits::COMPONENTS);
            return Err(ErrorKind::bad_value("the number of a vector's components", expected).at(None));
        }
        Ok(Vector { element, lanes: components as u8 })
    }

    /// The type of its components.
    pub fn element(self) -> Scalar {
        self.element
    }

    /// How many it has.
    pub fn components(self) -> usize {
        self.lanes.into()
    }

    pub(crate) fn with_element(self, element: Scalar) -> Vector {
        Vector { element, ..self }
    }
}

impl fmt::Display for Vector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{}", self.element, self.lanes)
    }
}

/// A field of a [`Struct`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// The byte at which it starts.
    pub offset: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Definition {
    name: String,
    fields: Vec<Field>,
    bytes: usize,
    alignment: usize,
    scalars: usize,
    depth: usize,
}

/// The type of a struct, laid out as in C. Two with the same name and the same fields are one type, in any module.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Struct(&'static Definition);

impl PartialEq for Struct {
    fn eq(&self, other: &Struct) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl std::hash::Hash for Struct {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Struct {
    /// It has at least one field. Each distinct definition is kept until the process ends, so that a type can be copied.
    pub fn new(name: &str, fields: &[(&str, Type)]) -> Result<Struct> {
        static KNOWN: LazyLock<Mutex<HashSet<&'static Definition>>> = LazyLock::new(Mutex::default);
        let definition = lay_out(name, fields).map_err(|kind| kind.at(None))?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = known.get(&definition).copied().unwrap_or_else(|| Box::leak(Box::new(definition)));
        known.insert(kept);
        Ok(Struct(kept))
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        &self.0.name
    }

    /// Its fields, in order.
    pub fn fields(self) -> &'static [Field] {
        &self.0.fields
    }

    /// Its size, with the padding.
    pub fn bytes(self) -> usize {
        self.0.bytes
    }
}

fn lay_out(name: &str, fields: &[(&str, Type)]) -> rules::Checked<Definition> {
    let mut own = Definition { name: name.into(), fields: Vec::new(), bytes: 0, alignment: 1, scalars: 0, depth: 0 };
    if !parse::is_name(name) {
        return Err(ErrorKind::BadName { name: own.name });
    }
    if fields.is_empty() {
        return Err(ErrorKind::bad_value(format_args!("the number of fields of `{name}`"), "at least 1"));
    }
    for &(field, ty) in fields {
        let (bytes, alignment) = match ty {
            _ if !parse::is_name(field) => return Err(ErrorKind::BadName { name: field.into() }),
            _ if own.fields.iter().any(|own| own.name == field) => {
                return Err(ErrorKind::Duplicate { name: field.into() });
            }
            Type::Fragment(_) => return Err(ErrorKind::misplaced("a fragment", "cannot be a field")),
            Type::Struct(inner) => {
                own.depth = own.depth.max(inner.0.depth + 1);
                (inner.0.bytes, inner.0.alignment)
            }
            _ => (ty.scalars() * ty.element().bytes(), ty.element().bytes()),
        };
        let offset = own.bytes.next_multiple_of(alignment);
        own.fields.push(Field { name: field.into(), ty, offset });
        (own.bytes, own.alignment) = (offset + bytes, own.alignment.max(alignment));
        own.scalars += ty.scalars();
        rules::within(format_args!("the number of scalars in `{name}`"), own.scalars, limits::STRUCT_SCALARS)?;
        rules::within(format_args!("the nesting of `{name}`"), own.depth, limits::NESTING)?;
    }
    own.bytes = own.bytes.next_multiple_of(own.alignment);
    Ok(own)
}

impl fmt::Display for Struct {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl From<Vector> for Type {
    fn from(vector: Vector) -> Type {
        Type::Vector(vector)
    }
}

impl From<Struct> for Type {
    fn from(fields: Struct) -> Type {
        Type::Struct(fields)
    }
}

impl Type {
    pub(crate) fn is_aggregate(self) -> bool {
        matches!(self, Type::Vector(_) | Type::Struct(_))
    }

    /// How many values of the IR stand for one of it.
    pub(crate) fn scalars(self) -> usize {
        match self {
            Type::Vector(vector) => vector.components(),
            Type::Struct(own) => own.0.scalars,
            Type::Scalar(_) | Type::Fragment(_) => 1,
        }
    }

    /// The types of its components or its fields.
    pub(crate) fn members(self) -> Vec<Type> {
        match self {
            Type::Vector(vector) => vec![vector.element.into(); vector.components()],
            Type::Struct(own) => own.fields().iter().map(|field| field.ty).collect(),
            Type::Scalar(_) | Type::Fragment(_) => Vec::new(),
        }
    }

    /// All in it that is no struct, for a value called `name`. An array of it is an array for each of them.
    pub(crate) fn leaves(self, name: &str) -> Vec<Field> {
        let Type::Struct(own) = self else { return vec![Field { name: name.into(), ty: self, offset: 0 }] };
        let of_field = |field: &'static Field| {
            let leaves = field.ty.leaves(&format!("{name}_{}", field.name)).into_iter();
            leaves.map(move |leaf| Field { offset: field.offset + leaf.offset, ..leaf })
        };
        own.fields().iter().flat_map(of_field).collect()
    }

    /// The name and the type of each value of the IR that stands for one called `name`.
    pub(crate) fn flattened(self, name: &str) -> Vec<(String, Type)> {
        let of_leaf = |Field { name, ty, .. }: Field| match ty {
            Type::Vector(_) => (0..).zip(ty.members()).map(|(place, ty)| (format!("{name}_{place}"), ty)).collect(),
            _ => vec![(name, ty)],
        };
        self.leaves(name).into_iter().flat_map(of_leaf).collect()
    }
}
