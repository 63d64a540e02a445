//! The types of what a variable can hold and a function can return.

use std::fmt;

use crate::{Scalar, Struct, Vector};

/// A matrix that the lanes of a wave hold between them. Which lane has which element is the target's affair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    element: Scalar,
    shape: [u32; 2],
}

impl Fragment {
    /// Each side is 1 or a multiple of 16. A builder refuses any other.
    pub fn new(element: Scalar, rows: u32, columns: u32) -> Fragment {
        Fragment { element, shape: [rows, columns] }
    }

    /// The type of its elements.
    pub fn element(self) -> Scalar {
        self.element
    }

    /// Its rows and its columns.
    pub fn shape(self) -> [u32; 2] {
        self.shape
    }

    pub(crate) fn elements(self) -> usize {
        self.shape[0] as usize * self.shape[1] as usize
    }
}

impl fmt::Display for Fragment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "fragment[{}; {}, {}]", self.element, self.shape[0], self.shape[1])
    }
}

/// The type of a value that is no array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A number or a `bool`, of which each thread has its own.
    Scalar(Scalar),
    /// A matrix, of which each wave has its own.
    Fragment(Fragment),
    /// A few scalars of one type.
    Vector(Vector),
    /// Named fields of any types but a fragment's.
    Struct(Struct),
}

impl Type {
    /// The scalar, or the type of the elements. A struct counts as bytes.
    pub fn element(self) -> Scalar {
        match self {
            Type::Scalar(ty) => ty,
            Type::Fragment(fragment) => fragment.element,
            Type::Vector(vector) => vector.element(),
            Type::Struct(_) => Scalar::U8,
        }
    }

    /// The scalar or the vector that the kernel language calls this.
    pub fn named(name: &str) -> Option<Type> {
        let vector = || {
            let (element, lanes) = name.rsplit_once('x').filter(|(_, lanes)| !lanes.starts_with(['0', '+']))?;
            Vector::new(Scalar::named(element)?, lanes.parse().ok()?).ok()
        };
        Scalar::named(name).map(Type::Scalar).or_else(|| vector().map(Type::Vector))
    }
}

impl From<Scalar> for Type {
    fn from(ty: Scalar) -> Type {
        Type::Scalar(ty)
    }
}

impl From<Fragment> for Type {
    fn from(fragment: Fragment) -> Type {
        Type::Fragment(fragment)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Scalar(ty) => ty.fmt(out),
            Type::Fragment(fragment) => fragment.fmt(out),
            Type::Vector(vector) => vector.fmt(out),
            Type::Struct(fields) => fields.fmt(out),
        }
    }
}
