//! Adds the adjoints of a stencil's loads without atomics: each iteration leaves them in a temporary, and a second loop
//! gathers those of each element.
//!
//! ```text
//! y[i] = x[i - 1] + x[i + 1];        becomes        parallel for i in 1..n - 1 { parts[i - 1] = y_adjoint[i]; ... }
//!                                                   parallel for j in 0..n { x_adjoint[j] += parts[j] + parts[j - 2]; }
//! ```
//!
//! Reading past the ends of `parts` is guarded. Where the parts are cheap, as here, the gathering loop comes first and works
//! them out itself, which saves the temporaries' traffic.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Array, Function, InstId, NO_GRID_CAP, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::recipes::Recipe;
use crate::analysis::{Definitions, Linear};
use crate::gradient::arrays::{self, TEMPORARY};
use crate::gradient::tree::Tree;
use crate::transform::{Cursor, access_plainly};

/// Each load of an array may need a temporary as large as the loop's range.
const MOST_LOADS: usize = 12;
/// The operations that an element may take to work its parts out.
const MOST_REPEATED: usize = 96;
const MOST_OFFSET: u64 = 1 << 20;

/// A load at the loop's indices plus constants, and at constant indices on any further axes.
#[derive(Clone)]
struct Site {
    array: ValueId,
    offsets: Vec<i64>,
    component: Values,
    /// Whether every iteration makes it.
    is_sure: bool,
}

#[derive(Default)]
pub struct Stencils {
    sites: HashMap<InstId, Site>,
    /// The loop's range and its lengths.
    bounds: Vec<[ValueId; 2]>,
    extents: Values,
    /// Each temporary, with the adjoint that it has if every iteration stores that.
    temporaries: Vec<(ValueId, Option<ValueId>)>,
    taken: Vec<(Site, ValueId)>,
    /// What stands for each temporary, if all can do without.
    recipes: HashMap<ValueId, Recipe>,
}

impl Stencils {
    pub fn new(bounds: &[[ValueId; 2]], extents: &[ValueId]) -> Stencils {
        Stencils { bounds: bounds.to_vec(), extents: extents.into(), ..Stencils::default() }
    }

    /// Takes the loads of one class in a parallel loop, if they are a stencil and the loop does not write that class.
    pub fn add(
        &mut self,
        function: &Function,
        tree: &Tree,
        definitions: &Definitions,
        body: RegionId,
        loads: &[InstId],
    ) -> bool {
        let (array, indices) = (function.operands(loads[0])[0], &function.regions[body].params);
        let site = |load: InstId| {
            let (task, (own, place, _)) = (tree.task(load)?, function.place(load));
            let (moving, component) = place.split_at_checked(indices.len())?;
            let offset = |(&index, &wanted): (&ValueId, &ValueId)| {
                let form = Linear::of(function, definitions, index);
                let is_shift = form.terms[..] == [(wanted, 1)] && form.constant.unsigned_abs() <= MOST_OFFSET;
                (is_shift && function.ty(index) == Scalar::I64).then_some(form.constant)
            };
            let mut around = tree.ancestors(load).take_while(|&own| own != task);
            let is_once = around.all(|own| function.kind(own).regions().count() == 2);
            let is_alone = tree.class(own).is_some() && tree.writes(tree.class(own), tree.span(task)).next().is_none();
            let is_fixed = own == array
                && !tree.is_defined_in(own, task)
                && component.iter().all(|&at| function.constant(at).is_some());
            let offsets = moving
                .iter()
                .zip(indices)
                .map(offset)
                .collect::<Option<_>>()
                .filter(|_| is_once && is_alone && is_fixed)?;
            Some((load, Site { array, offsets, component: component.into(), is_sure: tree.parent(load) == Some(task) }))
        };
        let sites =
            loads.iter().map(|&load| site(load)).collect::<Option<Vec<_>>>().filter(|_| loads.len() <= MOST_LOADS);
        sites.map(|sites| self.sites.extend(sites)).is_some()
    }

    /// Stores the adjoint of a load, if that is one of a stencil. `position` is the iteration's place in the range.
    pub fn take(&mut self, cursor: &mut Cursor<'_>, load: InstId, position: &[ValueId], adjoint: ValueId) -> bool {
        let Some(site) = self.sites.get(&load) else { return false };
        let same = self.temporaries.iter().find(|&&(_, has)| site.is_sure && has == Some(adjoint));
        let temporary = same.map(|&(temporary, _)| temporary).unwrap_or_else(|| {
            let (name, space) = (
                arrays::name(cursor.function, site.array, "parts"),
                if site.is_sure { TEMPORARY } else { Space::Private },
            );
            let temporary = cursor.function.new_array(Array::new(name, cursor.ty(adjoint), &self.extents, space));
            arrays::store(cursor, &[&[temporary], position].concat(), adjoint);
            self.temporaries.push((temporary, site.is_sure.then_some(adjoint)));
            temporary
        });
        self.taken.push((site.clone(), temporary));
        true
    }

    /// To be called just after the loop. `shadow` gives the adjoints of an array of the original.
    pub fn gather(mut self, cursor: &mut Cursor<'_>, are_apart: bool, shadow: impl Fn(ValueId) -> ValueId) {
        let mut parallel = cursor.function.regions[cursor.region].insts.pop();
        let body = parallel.and_then(|own| cursor.function.kind(own).regions().next()).expect("the loop is last");
        self.recipes = self.cheap_recipes(cursor.function, body, are_apart).unwrap_or_default();
        if self.recipes.is_empty() {
            for &(temporary, _) in &self.temporaries {
                cursor.function.declare(cursor.region, temporary, None, cursor.at.as_ref());
            }
            cursor.function.regions[cursor.region].insts.extend(parallel.take());
        } else {
            let mut insts = std::mem::take(&mut cursor.function.regions[body].insts);
            insts.retain(|&own| cursor.function.operands(own).first().is_none_or(|to| !self.recipes.contains_key(to)));
            cursor.function.regions[body].insts = insts;
        }
        self.taken.sort_by_key(|(site, _)| (site.array, site.component.clone()));
        for group in self.taken.chunk_by(|a, b| a.0.array == b.0.array) {
            self.gather_array(cursor, shadow(group[0].0.array), group);
        }
        cursor.function.regions[cursor.region].insts.extend(parallel);
    }

    fn cheap_recipes(&self, function: &Function, body: RegionId, are_apart: bool) -> Option<HashMap<ValueId, Recipe>> {
        let recipe = |&(temporary, adjoint): &(_, Option<_>)| {
            Some((temporary, Recipe::of(function, body, adjoint?, are_apart)?))
        };
        let recipes = self.temporaries.iter().map(recipe).collect::<Option<HashMap<_, _>>>()?;
        let operations = self.taken.iter().map(|(_, temporary)| recipes[temporary].operations()).sum::<usize>();
        (operations <= MOST_REPEATED).then_some(recipes)
    }

    fn gather_array(&self, cursor: &mut Cursor<'_>, shadow: ValueId, group: &[(Site, ValueId)]) {
        let mut operands = Values::new();
        for (axis, &[start, end]) in self.bounds.iter().enumerate() {
            let (offsets, length) =
                (group.iter().map(|(site, _)| site.offsets[axis]), cursor.function.dims(shadow)[axis]);
            let [first, last] = [(start, offsets.clone().min()), (end, offsets.max())]
                .map(|(bound, by)| cursor.add(bound, by.unwrap_or(0)));
            operands.extend([cursor.binary(Op::Max, first, 0), cursor.op(Op::Min, &[last, length])]);
        }
        operands.push(cursor.function.intern(NO_GRID_CAP));
        arrays::parallel(cursor, &operands, self.bounds.len(), |cursor, indices| {
            for sites in group.chunk_by(|a, b| a.0.component == b.0.component) {
                let parts =
                    Vec::from_iter(sites.iter().map(|(site, temporary)| self.part(cursor, site, *temporary, indices)));
                let sum = parts[1..].iter().fold(parts[0], |sum, &part| cursor.add(sum, part));
                // A load that no iteration makes may have any component.
                let (component, mut is_inside) = (&sites[0].0.component, cursor.function.intern(true));
                for (axis, &index) in (indices.len()..).zip(component) {
                    let [index, length] =
                        [index, cursor.function.dims(shadow)[axis]].map(|own| cursor.cast(own, Scalar::U64));
                    let fits = cursor.lt(index, length);
                    is_inside = cursor.and(is_inside, fits);
                }
                let operands = [&[shadow], indices, component, &[sum]].concat();
                cursor.when(is_inside, |cursor| _ = access_plainly(cursor, Op::AtomicAdd, &operands));
            }
        });
    }

    /// What the iteration that read an element at one site has left for it, if there is such an iteration.
    fn part(&self, cursor: &mut Cursor<'_>, site: &Site, temporary: ValueId, indices: &[ValueId]) -> ValueId {
        let (mut place, mut exists) = (Values::from_slice(&[temporary]), cursor.function.intern(true));
        for (axis, &index) in indices.iter().enumerate() {
            let first = cursor.add(self.bounds[axis][0], site.offsets[axis]);
            let position = cursor.sub(index, first);
            let (has_begun, is_before_end) =
                (cursor.binary(Op::Ge, position, 0), cursor.lt(position, self.extents[axis]));
            let is_inside = cursor.and(has_begun, is_before_end);
            exists = cursor.and(is_inside, exists);
            place.push(position);
        }
        let zero = cursor.function.zero(cursor.ty(temporary));
        let part = |cursor: &mut Cursor<'_>| match self.recipes.get(&temporary) {
            Some(recipe) => {
                let own = Values::from_iter(indices.iter().zip(&site.offsets).map(|(&at, &by)| cursor.sub(at, by)));
                recipe.follow(cursor, &own)
            }
            None => cursor.op(Op::Load, &place),
        };
        cursor.choose(exists, part, zero)
    }
}
