//! The arrays that have another's bytes at another type. Resolving views makes them, and this settles what they are.
//!
//! In global memory each stays an array of its own, which the launch provides. Those that reach only some columns of
//! their array, and none that another reaches, are its fields, and have their own facts. Fields of one type that the same
//! loops write are one array, so that neighbours can be accessed together.
//!
//! An array of a block or a thread takes the narrowest of its types instead, and wider accesses are made of several.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Array, Function, InstId, InstKind, Provision, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::views::{Part, Piece};
use wavefit_ir::{ErrorKind, Location, Result, Scalar};

use crate::transform::{Cursor, rewrite};

#[derive(Default)]
pub struct Aliases {
    /// The array whose bytes each has, in the order in which they were made.
    bases: Vec<(ValueId, ValueId)>,
    /// For each such array, a region that nothing owns with the declarations of its aliases.
    declarations: HashMap<ValueId, RegionId>,
    /// The bytes of a row that are accessed through each.
    columns: HashMap<ValueId, Range<i64>>,
}

const WHOLE_ROW: Range<i64> = 0..i64::MAX;

/// A number of elements of one type as one of another, rounded down.
pub fn scaled(cursor: &mut Cursor<'_>, count: ValueId, [from, to]: [Scalar; 2]) -> ValueId {
    match from.bytes().cmp(&to.bytes()) {
        std::cmp::Ordering::Equal => count,
        std::cmp::Ordering::Greater => cursor.mul(count, (from.bytes() / to.bytes()) as i64),
        std::cmp::Ordering::Less => cursor.div(count, (to.bytes() / from.bytes()) as i64),
    }
}

impl Aliases {
    /// The array that has the bytes of this one first.
    pub fn base(&self, array: ValueId) -> ValueId {
        self.bases.iter().find(|&&(own, _)| own == array).map_or(array, |&(_, base)| base)
    }

    /// An array with all the bytes of one that is no alias.
    pub fn add(&mut self, function: &mut Function, base: ValueId, element: Scalar, at: Option<&Location>) -> ValueId {
        let own = function.array(base).expect("it is an array").clone();
        if own.element == element {
            return base;
        }
        let region = *self.declarations.entry(base).or_insert_with(|| function.new_region(&[]));
        let (mut dims, mut cursor) = (own.dims.clone(), Cursor { function, region, at: at.cloned() });
        dims.last_mut().into_iter().for_each(|last| *last = scaled(&mut cursor, *last, [own.element, element]));
        let alias = function.new_array(Array {
            element,
            dims,
            space: Space::Provided(Provision::Alias),
            contents: None,
            ..own
        });
        function.declare(region, alias, Some(base), at);
        self.bases.push((alias, base));
        alias
    }

    /// Notes an access through a piece of any array.
    pub fn note_access(&mut self, function: &Function, piece: &Piece) {
        if function.space(piece.root) != Some(Space::Provided(Provision::Alias)) {
            return;
        }
        let bytes = |value| function.constant(value)?.to_i64().checked_mul(function.ty(piece.root).bytes() as i64);
        let known = || match *piece.parts.last()? {
            Part::Index(index) => {
                Some(bytes(index)?..bytes(index)?.checked_add(function.ty(piece.root).bytes() as i64)?)
            }
            Part::Range(start, length) => Some(bytes(start)?..bytes(start)?.checked_add(bytes(length)?)?),
            Part::All => None,
        };
        let own = known().unwrap_or(WHOLE_ROW);
        let all = self.columns.entry(piece.root).or_insert(own.clone());
        *all = all.start.min(own.start)..all.end.max(own.end);
    }

    pub fn settle(self, kernel: &mut Function) -> Result<()> {
        if self.bases.is_empty() {
            return Ok(());
        }
        let mut uses = Uses::default();
        uses.visit(kernel, kernel.body, None);
        let (mut merged, mut seen) = (HashMap::new(), HashSet::new());
        for base in self.bases.iter().map(|&(_, base)| base).filter(|&base| seen.insert(base)) {
            let aliases = self.bases.iter().filter(|(alias, own)| *own == base && self.columns.contains_key(alias));
            let aliases = Vec::from_iter(aliases.map(|&(alias, _)| alias));
            if uses.in_loops.contains(&base) && kernel.space(base) != Some(Space::Provided(Provision::Table)) {
                access_by_units(kernel, base, &aliases)?;
                continue;
            }
            let overlap = |a: &ValueId, b: &ValueId| {
                self.columns[a].start < self.columns[b].end && self.columns[b].start < self.columns[a].end
            };
            let are_fields = !uses.writers.contains_key(&base)
                && aliases
                    .iter()
                    .enumerate()
                    .all(|(place, own)| !aliases[..place].iter().any(|other| overlap(own, other)));
            let mut classes = HashMap::new();
            for alias in aliases {
                let class = (kernel.ty(alias), uses.writers.get(&alias).filter(|_| are_fields));
                merged.insert(alias, *classes.entry(class).or_insert(alias));
                kernel
                    .array_mut(alias)
                    .filter(|_| are_fields)
                    .into_iter()
                    .for_each(|own| own.space = Space::Provided(Provision::Field));
            }
            self.declare(kernel, base);
        }
        for inst in Vec::from_iter(kernel.all_insts()) {
            if let Some(&array) = kernel.operands(inst).first().and_then(|own| merged.get(own)) {
                kernel.rewrite(inst, kernel.kind(inst), &[&[array], &kernel.operands(inst)[1..]].concat());
            }
        }
        Ok(())
    }

    /// Puts the declarations of an array's aliases after its own.
    fn declare(&self, kernel: &mut Function, base: ValueId) {
        let after_own = |region: RegionId| {
            let place = kernel.regions[region].insts.iter().position(|&inst| kernel.results(inst) == [base])?;
            Some((region, place + 1))
        };
        let (region, place) = kernel.all_regions().find_map(after_own).unwrap_or((kernel.body, 0));
        let insts = std::mem::take(&mut kernel.regions[self.declarations[&base]].insts);
        kernel.regions[region].insts.splice(place..place, insts);
    }
}

#[derive(Default)]
struct Uses {
    /// For each array that is accessed, the parallel loops that write it, with `None` for serial code.
    writers: HashMap<ValueId, Vec<Option<InstId>>>,
    /// The arrays that parallel loops declare.
    in_loops: HashSet<ValueId>,
}

impl Uses {
    fn visit(&mut self, kernel: &Function, region: RegionId, parallel: Option<InstId>) {
        for &inst in &kernel.regions[region].insts {
            let kind = kernel.kind(inst);
            if let Some(effect) = kind.effect().filter(|effect| effect.has_place()) {
                let writers = self.writers.entry(kernel.operands(inst)[0]).or_default();
                writers.extend((effect.writes() && writers.last() != Some(&parallel)).then_some(parallel));
            }
            self.in_loops.extend(kernel.results(inst).iter().filter(|_| kind == InstKind::Local && parallel.is_some()));
            let inner = if let InstKind::Parallel(_) = kind { Some(inst) } else { parallel };
            kind.regions().for_each(|nested| self.visit(kernel, nested, inner));
        }
    }
}

/// Gives an array of a block or a thread the narrowest type at which it is accessed, and makes all accesses to it.
fn access_by_units(kernel: &mut Function, base: ValueId, aliases: &[ValueId]) -> Result<()> {
    let own_type = |inst: InstId| {
        let array =
            *kernel.operands(inst).first().filter(|_| kernel.kind(inst).effect().is_some_and(Effect::has_place))?;
        (array == base || aliases.contains(&array)).then(|| (inst, kernel.ty(array)))
    };
    let accesses = Vec::from_iter(kernel.all_insts().filter_map(own_type));
    let is_plain = |inst| matches!(kernel.kind(inst), InstKind::Op(Op::Load | Op::Store));
    let narrowest =
        accesses.iter().map(|&(_, ty)| ty).chain([kernel.ty(base)]).min_by_key(|ty| ty.bytes()).unwrap_or(Scalar::U8);
    // An atomic, or an operation on fragments, cannot be put together from others.
    let mut whole = accesses.iter().filter(|&&(inst, _)| !is_plain(inst));
    let unit = whole.clone().next().map_or(narrowest.unsigned(), |&(_, ty)| ty);
    let least = accesses.iter().map(|(_, ty)| ty.bytes()).min().unwrap_or(unit.bytes());
    if let Some(&(inst, _)) = whole.find(|&&(_, ty)| ty != unit || ty.bytes() != least) {
        let name = kernel.array(base).map_or("", |own| &own.name);
        let what = format_args!("the type of the atomics and fragments of `{name}`, which a parallel loop declares,");
        return Err(
            ErrorKind::bad_value(what, "one, and the narrowest at which it is accessed").at(kernel.location(inst))
        );
    }
    let (types, element) = (HashMap::<_, _>::from_iter(accesses), kernel.ty(base));
    rewrite(kernel, |cursor, inst| {
        if cursor.function.results(inst) == [base] {
            let mut dims = Values::from(cursor.function.dims(base));
            dims.last_mut().into_iter().for_each(|last| *last = scaled(cursor, *last, [element, unit]));
            let own = cursor.function.array_mut(base)?;
            (own.element, own.dims) = (unit, dims);
            cursor.function.declare(cursor.region, base, None, cursor.at.as_ref());
            return Some(Values::new());
        }
        let (&ty, kind) = (types.get(&inst)?, cursor.function.kind(inst));
        if ty == unit {
            cursor.function.rewrite(inst, kind, &[&[base], &cursor.function.operands(inst)[1..]].concat());
            return None;
        }
        let (_, indices, rest) = cursor.function.place(inst);
        let (indices, stored, count) = (Values::from(indices), rest.first().copied(), ty.bytes() / unit.bytes());
        let mut bits = stored.map_or(cursor.function.zero(ty.unsigned()), |value| cursor.encode(value, ty.unsigned()));
        for part in 0..count as i64 {
            let (mut place, shift) = ([&[base], &indices[..]].concat(), part * 8 * unit.bytes() as i64);
            if let Some(last) = place[1..].last_mut() {
                let wide = cursor.cast(*last, Scalar::I64);
                let first = cursor.mul(wide, count as i64);
                *last = cursor.add(first, part);
            }
            if stored.is_some() {
                let low = cursor.binary(Op::Shr, bits, shift);
                place.push(cursor.decode(low, unit));
                cursor.effect(Op::Store, &place);
            } else {
                let loaded = cursor.op(Op::Load, &place);
                let low = cursor.encode(loaded, ty.unsigned());
                let placed = cursor.binary(Op::Shl, low, shift);
                bits = cursor.or(bits, placed);
            }
        }
        Some(stored.is_none().then(|| cursor.decode(bits, ty)).into_iter().collect())
    });
    Ok(())
}
