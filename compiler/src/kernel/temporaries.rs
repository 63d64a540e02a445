//! Finds the arrays that the launch must provide in global memory: constant tables, and temporaries.
//!
//! ```text
//! var t: [f32; n];        becomes        temporary t: [f32; n]; parallel for i in 0..n { t[i] = 0.0; }
//! ```
//!
//! An array outside the parallel loops that they only read, and whose shape is constant, stays with the serial task that
//! declares it.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, NO_GRID_CAP, Provision, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::{Scalar, verify};

use crate::analysis::{Definitions, accesses, escapes, free_values};
use crate::transform::Cursor;

/// The elements that a serial task zeroes, where a parallel loop would cost a launch.
const FEW_ELEMENTS: u64 = 8;

fn declared(kernel: &Function, inst: InstId) -> Option<(ValueId, Space)> {
    let &array = kernel.results(inst).first().filter(|_| kernel.kind(inst) == InstKind::Local)?;
    Some((array, kernel.space(array)?))
}

/// The regions that no parallel loop is around.
fn outer_regions(kernel: &Function) -> Vec<RegionId> {
    let (mut found, mut visited) = (vec![kernel.body], 0);
    while let Some(&region) = found.get(visited) {
        let kinds = kernel.regions[region].insts.iter().map(|&inst| kernel.kind(inst));
        found.extend(kinds.filter(|kind| !matches!(kind, InstKind::Parallel(_))).flat_map(InstKind::regions));
        visited += 1;
    }
    found
}

pub fn has_outer_arrays(kernel: &Function) -> bool {
    kernel.arrays.values().any(|array| array.contents.is_some()) || !temporaries(kernel).is_empty()
}

pub fn provide_arrays(kernel: &mut Function) {
    gather_tables(kernel);
    let (temporaries, definitions) = (temporaries(kernel), Definitions::of(kernel));
    for region in outer_regions(kernel) {
        let insts = std::mem::take(&mut kernel.regions[region].insts);
        for (place, &inst) in insts.iter().enumerate() {
            kernel.regions[region].insts.push(inst);
            let Some((array, _)) = declared(kernel, inst).filter(|(array, _)| temporaries.contains(array)) else {
                continue;
            };
            kernel.array_mut(array).into_iter().for_each(|own| own.space = Space::Provided(Provision::Temporary));
            let first_use = insts[place + 1..].iter().find(|&&own| free_values(kernel, &[own]).contains(&array));
            if !first_use.is_some_and(|&own| overwrites(kernel, &definitions, own, array)) {
                let at = kernel.location(inst).cloned();
                zero(&mut Cursor { function: kernel, region, at }, array);
            }
        }
    }
}

fn temporaries(kernel: &Function) -> HashSet<ValueId> {
    let mut needs_global = HashSet::new();
    for inst in kernel.all_insts() {
        let (kind, first) = (kernel.kind(inst), kernel.operands(inst).first().copied());
        match kind {
            InstKind::Parallel(_) => {
                let writes =
                    accesses(kernel, &[inst]).filter(|&own| kernel.kind(own).effect().is_some_and(Effect::writes));
                needs_global.extend(writes.map(|own| kernel.operands(own)[0]));
            }
            // Such as the array of an alias.
            InstKind::Local => needs_global.extend(first),
            _ if kind.effect().is_some_and(|effect| effect.is_atomic() || effect == Effect::WaveRead) => {
                needs_global.extend(first)
            }
            _ => {}
        }
    }
    let insts = outer_regions(kernel).into_iter().flat_map(|region| &kernel.regions[region].insts);
    let is_temporary = |&inst: &InstId| {
        let (array, _) = declared(kernel, inst).filter(|&(_, space)| space == Space::Private)?;
        let is_unbounded = !kernel.operands(inst).is_empty() || verify::local_size(kernel, array).is_err();
        (is_unbounded || needs_global.contains(&array)).then_some(array)
    };
    insts.filter_map(is_temporary).collect()
}

/// Declares each table once, at the start of the kernel, and its aliases after it.
fn gather_tables(kernel: &mut Function) {
    let (mut first, mut by_contents, mut moved) = (HashMap::new(), HashMap::new(), Vec::new());
    for inst in Vec::from_iter(kernel.all_insts()) {
        if let Some(&same) = kernel.operands(inst).first().and_then(|array| first.get(array)) {
            kernel.rewrite(inst, kernel.kind(inst), &[&[same], &kernel.operands(inst)[1..]].concat());
            moved.extend((kernel.kind(inst) == InstKind::Local).then_some(inst));
        } else if let Some((array, Space::Provided(Provision::Table))) = declared(kernel, inst) {
            let key = (
                kernel.ty(array),
                Values::from(kernel.dims(array)),
                kernel.array(array).and_then(|own| own.contents.clone()),
            );
            first.insert(array, *by_contents.entry(key).or_insert(array));
            moved.push(inst);
        }
    }
    let gone = HashSet::<InstId>::from_iter(moved.iter().copied());
    kernel.regions.values_mut().for_each(|region| region.insts.retain(|inst| !gone.contains(inst)));
    let body = kernel.body;
    kernel.regions[body].insts.splice(..0, moved);
}

/// Whether an instruction is a parallel loop that stores every element before anything reads it.
fn overwrites(kernel: &Function, definitions: &Definitions, inst: InstId, array: ValueId) -> bool {
    let InstKind::Parallel(body) = kernel.kind(inst) else { return false };
    let (indices, insts) = (&kernel.regions[body].params, &kernel.regions[body].insts);
    let is_zero = |value| kernel.constant(value).is_some_and(|own| own.bits() == 0);
    let covers = |(&[start, end], &dim): (&[ValueId; 2], &ValueId)| {
        let clamps = matches!(definitions.op(kernel, dim), Some((Op::Max, &[own, least])) if is_zero(least) && are_equal(kernel, definitions, own, end));
        is_zero(start) && (end == dim || clamps)
    };
    let (dims, bounds) = (kernel.dims(array), kernel.parallel(inst, body).bounds);
    let Some((outer, inner)) = dims.split_at_checked(bounds.len()) else { return false };
    // The axes of a vector's components are stored one constant after the other.
    let count = inner.iter().try_fold(1u64, |count, &dim| count.checked_mul(kernel.constant(dim)?.bits()));
    let is_own = |access: InstId| kernel.operands(access)[0] != array || kernel.place(access).1.starts_with(indices);
    if !bounds.iter().zip(outer).all(covers) || !accesses(kernel, insts).all(is_own) {
        return false;
    }
    let mut stored = HashSet::new();
    for &own in insts {
        if kernel.kind(own) == InstKind::Op(Op::Store) && kernel.operands(own)[0] == array {
            let within = |(&index, &dim): (&ValueId, &ValueId)| {
                kernel
                    .constant(index)
                    .map(|own| own.bits())
                    .filter(|&own| kernel.constant(dim).is_some_and(|dim| own < dim.bits()))
            };
            stored
                .extend(kernel.place(own).1[bounds.len()..].iter().zip(inner).map(within).collect::<Option<Vec<_>>>());
            if Some(stored.len() as u64) == count {
                return true;
            }
        } else if !escapes(kernel, own).is_empty() || free_values(kernel, &[own]).contains(&array) {
            return false;
        }
    }
    false
}

/// Whether two values are the same arithmetic, written twice.
fn are_equal(kernel: &Function, definitions: &Definitions, a: ValueId, b: ValueId) -> bool {
    let mut pending = vec![(a, b)];
    for _ in 0..64 {
        let Some((a, b)) = pending.pop() else { return true };
        match (definitions.op(kernel, a), definitions.op(kernel, b)) {
            _ if a == b => {}
            (Some((op, first)), Some((other, second)))
                if op == other && op.effect() == Effect::Pure && kernel.ty(a) == kernel.ty(b) =>
            {
                pending.extend(first.iter().copied().zip(second.iter().copied()))
            }
            _ => return false,
        }
    }
    false
}

fn zero(cursor: &mut Cursor<'_>, array: ValueId) {
    let (dims, ty) = (Values::from(cursor.function.dims(array)), cursor.ty(array));
    let store = |cursor: &mut Cursor<'_>, indices: &[ValueId]| {
        let zero = cursor.function.zero(ty);
        cursor.effect(Op::Store, &[&[array], indices, &[zero]].concat());
    };
    let lengths: Option<Vec<_>> = dims.iter().map(|&dim| cursor.known(dim)).collect();
    let count = cursor.function.array_bytes(array) / ty.bytes() as u64;
    if let Some(lengths) = lengths.filter(|_| count <= FEW_ELEMENTS) {
        for number in 0..count {
            let index = |axis: usize| number / lengths[axis + 1..].iter().product::<u64>() % lengths[axis];
            let indices = Values::from_iter((0..dims.len()).map(|axis| cursor.number(Scalar::I64, index(axis))));
            store(cursor, &indices);
        }
        return;
    }
    let (start, indices) = (cursor.number(Scalar::I64, 0), cursor.new_values(&dims));
    let mut inside = cursor.nested(&indices);
    let body = inside.region;
    store(&mut inside, &indices);
    inside.push(InstKind::Continue(body), &[], &[]);
    let operands = dims.iter().flat_map(|&dim| [start, dim]).chain([cursor.function.intern(NO_GRID_CAP)]);
    cursor.push(InstKind::Parallel(body), &Values::from_iter(operands), &[]);
}
