//! A function's parameters and results, its arrays, variables and constants, and what can be asked of a value.

use wavefit::{ArrayKind, Constant, Fragment, Scalar, Slice, Value};

use super::{BuilderHandle, Id, ask, make, step};
use crate::pointers::{List, Text};
use crate::status::{Failure, Outcome, Status};
use crate::values::Type;

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_parameter(builder: Option<&mut BuilderHandle>, name: Text, ty: Type) -> Id {
    make(builder, |open, items| Ok(open.typed_parameter(name.get("name")?, items.whole_type(ty)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_fragment_parameter(
    builder: Option<&mut BuilderHandle>,
    name: Text,
    ty: Type,
    rows: u32,
    columns: u32,
) -> Id {
    make(builder, |open, _| {
        Ok(open.typed_parameter(name.get("name")?, Fragment::new(ty.scalar()?, rows, columns).into())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_size(builder: Option<&mut BuilderHandle>, name: Text) -> Id {
    make(builder, |open, _| Ok(open.size(name.get("name")?)?))
}

macro_rules! arrays {
    ($($method:ident $kind:ident,)*) => {$(
        #[unsafe(export_name = concat!("wavefit_builder_", stringify!($method)))]
        extern "C" fn $method(builder: Option<&mut BuilderHandle>, name: Text, ty: Type, dims: List<Id>, rank: usize) -> Id {
            make(builder, |open, items| {
                Ok(open.array(name.get("name")?, items.whole_type(ty)?, &items.values(&dims, rank, "dims")?, ArrayKind::$kind)?)
            })
        }
    )*};
}
arrays! {
    array_parameter Parameter,
    mut_array_parameter MutParameter,
    private_array Private,
    shared_array Shared,
    temporary_array Temporary,
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_table(
    builder: Option<&mut BuilderHandle>,
    name: Text,
    ty: Type,
    dims: List<Id>,
    rank: usize,
    elements: List<Id>,
    count: usize,
) -> Id {
    make(builder, |open, items| {
        let (dims, elements) = (items.values(&dims, rank, "dims")?, items.values(&elements, count, "elements")?);
        Ok(open.table(name.get("name")?, items.whole_type(ty)?, &dims, &elements)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_reinterpret(builder: Option<&mut BuilderHandle>, array: Id, ty: Type) -> Id {
    make(builder, |open, items| Ok(open.reinterpret(items.get(array, "array")?, items.whole_type(ty)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_result(builder: Option<&mut BuilderHandle>, ty: Type) -> Status {
    step(builder, |open, items| items.whole_type(ty).map(|ty| open.add_result(ty)))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_fragment_result(
    builder: Option<&mut BuilderHandle>,
    ty: Type,
    rows: u32,
    columns: u32,
) -> Status {
    step(builder, |open, _| ty.scalar().map(|ty| open.add_result(Fragment::new(ty, rows, columns).into())))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_integer(builder: Option<&mut BuilderHandle>, ty: Type, number: i64) -> Id {
    ask(builder, |own| {
        let (ty, given) = (ty.scalar()?, Constant::from(number));
        let constant = if ty == Scalar::Bool { Constant::from(number != 0) } else { given.cast(ty) };
        if ty.is_float() || constant.cast(Scalar::I64) != given {
            return Err(Failure::call(format_args!(
                "{number} is no value of `{ty}` that `wavefit_builder_integer` can make"
            )));
        }
        own.items.add(Value::from(constant))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_float(builder: Option<&mut BuilderHandle>, ty: Type, number: f64) -> Id {
    ask(builder, |own| match ty.scalar()? {
        ty if ty.is_float() => own.items.add(Value::from(Constant::from(number).cast(ty))),
        ty => Err(Failure::call(format_args!("`{ty}` is no float; use `wavefit_builder_integer`"))),
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_variable(builder: Option<&mut BuilderHandle>, name: Text, initial: Id) -> Id {
    make(builder, |open, items| Ok(open.variable(name.get("name")?, items.get::<Value>(initial, "initial")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_get(builder: Option<&mut BuilderHandle>, variable: Id) -> Id {
    make(builder, |open, items| Ok(open.get(items.get(variable, "variable")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_set(builder: Option<&mut BuilderHandle>, variable: Id, value: Id) -> Status {
    step(builder, |open, items| Ok(open.set(items.get(variable, "variable")?, items.get::<Value>(value, "value")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_type(builder: Option<&mut BuilderHandle>, value: Id) -> Type {
    ask(builder, |own| own.items.get::<Value>(value, "value").and_then(|value| own.items.number_of(value.whole_type())))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_rank(builder: Option<&mut BuilderHandle>, value: Id) -> usize {
    ask(builder, |own| own.parts().and_then(|(open, items)| Ok(open.rank(items.get(value, "value")?)?)))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_length(builder: Option<&mut BuilderHandle>, array: Id, axis: usize) -> Id {
    make(builder, |open, items| Ok(open.length(items.get(array, "array")?, axis)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_view(
    builder: Option<&mut BuilderHandle>,
    array: Id,
    starts: List<Id>,
    ends: List<Id>,
    count: usize,
) -> Id {
    make(builder, |open, items| {
        let slice = |(&start, &end): (&Id, &Id)| {
            Ok(match [start, end].map(|id| id != Id::default()) {
                [false, false] => Slice::All,
                [_, false] => Slice::Index(items.get(start, "starts")?),
                _ => Slice::Range(items.get(start, "starts")?, items.get(end, "ends")?),
            })
        };
        let slices = starts
            .get(count, "starts")?
            .iter()
            .zip(ends.get(count, "ends")?)
            .map(slice)
            .collect::<Outcome<Vec<_>>>()?;
        Ok(open.view(items.get(array, "array")?, &slices)?)
    })
}
