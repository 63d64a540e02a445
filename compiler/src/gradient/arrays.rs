//! Builds what derivatives do to whole arrays: declare one like another, fill it and copy it.

use wavefit_ir::Scalar;
use wavefit_ir::function::{Array, Function, InstKind, NO_GRID_CAP, Provision, Space, ValueId, Values};
use wavefit_ir::op::{Class, Op};

use crate::transform::Cursor;

/// Global memory that starts undefined.
pub const TEMPORARY: Space = Space::Provided(Provision::Temporary);

/// Whether a parameter is a float with arithmetic, an array of those, or one whose bytes are accessed as those.
pub fn holds_floats(function: &Function, param: ValueId) -> bool {
    let aliases = function.all_insts().filter(|&inst| {
        function.kind(inst) == InstKind::Local
            && function.array(param).is_some()
            && function.operands(inst).contains(&param)
    });
    aliases.map(|inst| function.results(inst)[0]).chain([param]).any(|own| Class::Float.admits(function.ty(own)))
}

/// The name of an array that stands beside another.
pub fn name(function: &Function, array: ValueId, suffix: &str) -> String {
    format!("{}_{suffix}", function.array(array).map_or("", |own| &own.name))
}

pub fn declare(cursor: &mut Cursor<'_>, name: String, element: Scalar, dims: &[ValueId], space: Space) -> ValueId {
    let array = cursor.function.new_array(Array::new(name, element, dims, space));
    cursor.function.declare(cursor.region, array, None, cursor.at.as_ref());
    array
}

/// Declares an array of the same kind as another. `base` is the array whose bytes it has, if that is an alias.
pub fn declare_beside(cursor: &mut Cursor<'_>, array: ValueId, suffix: &str, base: Option<ValueId>) -> ValueId {
    let (name, own) = (name(cursor.function, array, suffix), cursor.function.array(array).expect("it is an array"));
    let mutable = base.and_then(|base| cursor.function.array(base)).is_none_or(|base| base.mutable);
    let beside = cursor.function.new_array(Array { name, mutable, ..own.clone() });
    cursor.function.declare(cursor.region, beside, base, cursor.at.as_ref());
    beside
}

/// A parallel loop with these operands, of this rank.
pub fn parallel(
    cursor: &mut Cursor<'_>,
    operands: &[ValueId],
    rank: usize,
    body: impl FnOnce(&mut Cursor<'_>, &[ValueId]),
) {
    let indices = Values::from_iter((0..rank).map(|_| cursor.function.new_scalar(Scalar::I64)));
    let mut inside = cursor.nested(&indices);
    let region = inside.region;
    body(&mut inside, &indices);
    inside.push(InstKind::Continue(region), &[], &[]);
    cursor.push(InstKind::Parallel(region), operands, &[]);
}

/// Who goes through an array's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Workers {
    /// A parallel loop of its own.
    Task,
    /// The thread at hand.
    Thread,
}

type Visit<'v> = &'v dyn Fn(&mut Cursor<'_>, &[ValueId]);

pub fn for_each_element(cursor: &mut Cursor<'_>, workers: Workers, dims: &[ValueId], visit: Visit<'_>) {
    fn nest(cursor: &mut Cursor<'_>, indices: &[ValueId], dims: &[ValueId], visit: Visit<'_>) {
        let Some((&dim, others)) = dims.split_first() else { return visit(cursor, indices) };
        let zero = cursor.number(Scalar::I64, 0);
        cursor.repeat([zero, dim], &[], |cursor, index, _| {
            nest(cursor, &[indices, &[index]].concat(), others, visit);
            Values::new()
        });
    }
    if workers == Workers::Thread || dims.is_empty() {
        return nest(cursor, &[], dims, visit);
    }
    let (zero, cap) = (cursor.number(Scalar::I64, 0), cursor.function.intern(NO_GRID_CAP));
    let operands = Values::from_iter(dims.iter().flat_map(|&dim| [zero, dim]).chain([cap]));
    parallel(cursor, &operands, dims.len(), visit);
}

pub fn fill(cursor: &mut Cursor<'_>, workers: Workers, array: ValueId, value: ValueId) {
    let dims = Values::from(cursor.function.dims(array));
    for_each_element(cursor, workers, &dims, &|cursor, indices| store(cursor, &[&[array], indices].concat(), value));
}

/// Each side is an array and its first indices, which leave the same shape.
pub fn copy(cursor: &mut Cursor<'_>, workers: Workers, from: &[ValueId], to: &[ValueId]) {
    let dims = Values::from(&cursor.function.dims(from[0])[from.len() - 1..]);
    for_each_element(cursor, workers, &dims, &|cursor, indices| {
        let value = cursor.op(Op::Load, &[from, indices].concat());
        store(cursor, &[to, indices].concat(), value);
    });
}

/// A place is an array and its indices.
pub fn store(cursor: &mut Cursor<'_>, place: &[ValueId], value: ValueId) {
    cursor.effect(Op::Store, &[place, &[value]].concat());
}

/// The iterations from a start to an end, as an `i64`.
pub fn extent(cursor: &mut Cursor<'_>, [start, end]: [ValueId; 2]) -> ValueId {
    let end = cursor.op(Op::Max, &[end, start]);
    let [start, end] = [start, end].map(|bound| cursor.cast(bound, Scalar::I64));
    if cursor.known(start) == Some(0) { end } else { cursor.sub(end, start) }
}

/// The row-major number of an iteration of a parallel loop.
pub fn iteration_number(cursor: &mut Cursor<'_>, operands: &[ValueId], indices: &[ValueId]) -> ValueId {
    let zero = cursor.number(Scalar::I64, 0);
    indices.iter().zip(operands.as_chunks().0).fold(zero, |number, (&index, &bounds)| {
        let (length, offset) = (extent(cursor, bounds), cursor.sub(index, bounds[0]));
        let before = cursor.mul(number, length);
        cursor.add(before, offset)
    })
}
