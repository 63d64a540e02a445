//! Vectors and structs.

use wavefit::{Struct, Value, Vector};

use super::{BuilderHandle, Id, Items, WholeType, ask, make};
use crate::pointers::{List, Text};
use crate::status::{Failure, Outcome};
use crate::values::Type;

/// The `wavefit_type` of a vector or a struct is this much more than its id.
const FIRST_TYPE: i32 = 1 << 10;

impl Items {
    pub(super) fn whole_type(&self, ty: Type) -> Outcome<WholeType> {
        if ty.0 > FIRST_TYPE { self.get(Id((ty.0 - FIRST_TYPE) as u32), "type") } else { Ok(ty.scalar()?.into()) }
    }

    /// For a fragment, that of its elements.
    pub(super) fn number_of(&mut self, ty: WholeType) -> Outcome<Type> {
        if !matches!(ty, WholeType::Vector(_) | WholeType::Struct(_)) {
            return Ok(Type::of(ty.element()));
        }
        let Id(id) = self.types.get(&ty).copied().map_or_else(|| self.add(ty), Ok)?;
        self.types.insert(ty, Id(id));
        FIRST_TYPE.checked_add_unsigned(id).map(Type).ok_or_else(|| Failure::call("the builder has run out of ids"))
    }
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_vector_type(
    builder: Option<&mut BuilderHandle>,
    element: Type,
    components: usize,
) -> Type {
    ask(builder, |own| own.items.number_of(Vector::new(element.scalar()?, components)?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_struct_type(
    builder: Option<&mut BuilderHandle>,
    name: Text,
    field_names: List<Text>,
    field_types: List<Type>,
    count: usize,
) -> Type {
    ask(builder, |own| {
        let mut fields = Vec::new();
        for (name, &ty) in field_names.get(count, "field_names")?.iter().zip(field_types.get(count, "field_types")?) {
            fields.push((name.get("field_names")?, own.items.whole_type(ty)?));
        }
        own.items.number_of(Struct::new(name.get("name")?, &fields)?.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_compose(
    builder: Option<&mut BuilderHandle>,
    ty: Type,
    members: List<Id>,
    count: usize,
) -> Id {
    make(builder, |open, items| Ok(open.compose(items.whole_type(ty)?, &items.values(&members, count, "members")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_member(builder: Option<&mut BuilderHandle>, whole: Id, index: Id) -> Id {
    make(builder, |open, items| Ok(open.member(items.get(whole, "whole")?, items.get::<Value>(index, "index")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_with_member(builder: Option<&mut BuilderHandle>, whole: Id, index: Id, member: Id) -> Id {
    make(builder, |open, items| {
        let (index, member) = (items.get::<Value>(index, "index")?, items.get::<Value>(member, "member")?);
        Ok(open.with_member(items.get(whole, "whole")?, index, member)?)
    })
}
