//! Launching from a fixed list of variants, as a bundle has: which to put in it, and which to take.

use wavefit_ir::ErrorKind;
use wavefit_ir::plan::{Facts, Layout, Mapping, Plan, Range, Shape, Task, Variant};

use crate::facts::TaskFacts;
use crate::geometry::{self, Geometry, Policy};

/// An extent that fills any block, at any width, and is small.
const TYPICAL_EXTENT: i64 = 1 << 12;
/// One of a range with a single axis, which must also fill the GPU.
const TYPICAL_LENGTH: i64 = 1 << 24;

/// For each task, variants for any valid launch, the leanest first: for new arrays whose extents the block divides,
/// for new arrays of any extents, for small views, and for anything.
pub fn covering_variants(plan: &Plan) -> Vec<Vec<Variant>> {
    let new = TaskFacts::ALL.small_if(plan.narrows);
    let views = TaskFacts { holding: Facts::SMALL | Facts::COARSE, ..TaskFacts::NONE }.small_if(plan.narrows);
    let set = |task: &Task| {
        let tables = task.range.as_ref().is_some_and(|range| !range.tables.is_empty());
        let with_tables = TaskFacts { table_elements: tables.then_some(1), ..new };
        let classes = [
            (with_tables, Shape::Exact),
            (with_tables, Shape::Guard),
            (new, Shape::Guard),
            (views, Shape::Guard),
            (TaskFacts::NONE, Shape::Loop),
        ];
        let mut variants = Vec::new();
        for (facts, shape) in classes {
            let variant = match &task.range {
                Some(range) => typical(plan, range, shape.min(plan.leanest), &facts),
                None => Geometry::serial(&facts).variant,
            };
            if !variants.contains(&variant) {
                variants.push(variant);
            }
        }
        variants
    };
    let mut sets: Vec<_> = plan.tasks.iter().map(set).collect();
    for mapping in plan.choices.iter().flat_map(|choice| &choice.mappings) {
        for &task in &mapping.tasks {
            sets[task] = plan.tasks[task].range.iter().flat_map(|range| of_mapping(plan, mapping, range)).collect();
        }
    }
    sets
}

/// A mapping needs no variant for every launch, since the loops as written are behind it.
fn of_mapping(plan: &Plan, mapping: &Mapping, range: &Range) -> Vec<Variant> {
    let new = TaskFacts::ALL.small_if(plan.narrows);
    let (layout, holding) = (mapping.layout.max(Layout::Rows), new.holding.keeping_if(Facts::ALIGNED, false));
    let all = (1 << range.conditions.len()) - 1;
    let classes = [
        (new, Shape::Exact, all),
        (new, Shape::Guard, all & 1),
        (TaskFacts { layout, holding, ..new }, Shape::Guard, 0),
    ];
    let mut variants = Vec::from_iter(classes.map(|(facts, shape, conditions)| Variant {
        conditions,
        ..typical(plan, range, shape.min(plan.leanest), &facts)
    }));
    variants.dedup();
    variants
}

/// The variant for large extents, with at most this shape on each axis that needs it.
fn typical(plan: &Plan, range: &Range, shape: Shape, facts: &TaskFacts) -> Variant {
    let length = if range.axes.len() == 1 { TYPICAL_LENGTH } else { TYPICAL_EXTENT };
    let mut bounds: Vec<_> = range.axes.iter().map(|_| [0, length]).collect();
    for ((bound, axis), threads) in
        bounds.iter_mut().zip(&range.axes).rev().zip(range.block.iter().rev().chain([&1; 8]))
    {
        *bound = match axis.is_constant {
            true => [axis.start, axis.end].map(|register| plan.registers[register as usize] as i64),
            false => [0, length / i64::from(*threads) * i64::from(*threads)],
        };
    }
    let policy = Policy { leanest: shape, short_blocks: false };
    let found = Geometry::of(range, &bounds, i64::MAX, policy, facts).ok().flatten();
    let mut variant = found.unwrap_or_else(|| Geometry::general(range, 1, facts)).variant;
    let is_fixed = range.axes.last().is_some_and(|axis| axis.is_constant);
    variant.ragged |= variant.width > 1 && shape < Shape::Exact && !is_fixed;
    variant
}

/// The launch itself if the task can have any variant. Else its nearest in the first listed variant that is right.
pub(crate) fn pick(
    task: &Task,
    ideal: Geometry,
    cap: i64,
    policy: Policy,
    facts: &TaskFacts,
) -> Result<Geometry, ErrorKind> {
    let Some(set) = task.variants.as_ref().filter(|set| !set.contains(&ideal.variant)) else { return Ok(ideal) };
    let facts = facts.small_if(ideal.variant.has(Facts::SMALL));
    let fitted = set
        .iter()
        .filter(|variant| holds(variant, &facts) && variant.conditions & !ideal.variant.conditions == 0)
        .find_map(|&variant| fit(task, &ideal, cap, policy, variant));
    fitted.ok_or_else(|| ErrorKind::failed(format!("the bundle has no variant of `{}` for this launch", task.symbol)))
}

fn holds(variant: &Variant, facts: &TaskFacts) -> bool {
    let (needed, known) = (variant.exceptions, facts.exceptions);
    variant.layout <= facts.layout
        && (facts.has(Facts::NO_ALIAS) || needed.apart & !known.apart == 0)
        && (facts.layout == Layout::Dense || needed.dense & !known.dense == 0)
        && facts.has(variant.facts)
        && (facts.table_elements.is_some() || !variant.has_tables)
}

fn fit(task: &Task, ideal: &Geometry, cap: i64, policy: Policy, variant: Variant) -> Option<Geometry> {
    let (Some(range), Some(last)) = (&task.range, ideal.extents.last()) else {
        // A serial task, or a range that only the device knows: any grid is right.
        let grid = geometry::share(ideal.grid.map(u64::from), u64::MAX, variant.block);
        return Some(Geometry { variant, grid, ..ideal.clone() });
    };
    let policy = Policy { short_blocks: policy.short_blocks && variant.short, ..policy };
    let mut leanest = Geometry::fitting(range, ideal.extents.clone(), cap, policy, variant).ok()?;
    if variant.shape() == Shape::Loop {
        leanest.amortise_tables();
    }
    let covers = (0..3).all(|axis| variant.shapes[axis] <= leanest.variant.shapes[axis]);
    let is_whole = variant.ragged || last.is_multiple_of(variant.width.into());
    (covers && is_whole).then_some(Geometry { variant, ..leanest })
}
