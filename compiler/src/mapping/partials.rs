//! Spreads inner loops over several blocks, where the range has few iterations and they have very many. Each loop takes
//! a launch, which leaves the results of its chunks in the state buffer; later launches combine those in its place.
//!
//! ```text
//! parallel for i in 0..4 {                     parallel for (c, i) in (0..chunks, 0..4) { parts[i, c] = the sum of chunk c; }
//!     y[i] = the sum of x[i, 0..n]; }          parallel for i in 0..4 { y[i] = the sum of parts[i, 0..chunks]; }
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{Array, Input, InstId, InstKind, Space, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, Layout, ROW_ALIGNMENT};

use super::gather::{CHUNK_UNIT, Chunks};
use super::host::Number;
use super::sharing::{body_of, choose_loops};
use super::spread::Sharing;
use super::version::{Search, Trips, Version, apart, named, unused_name};
use crate::analysis::{Interval, Recurrence, Selection, writes_shared_memory};
use crate::schedule::SharedLoop;
use crate::transform::{Cloner, Cursor, rewrite};

/// The blocks to aim for, which is about what a large GPU runs at once.
const BLOCKS: i64 = 1024;
/// The results that the state buffer has room for, for each carried value.
const MOST_PARTS: i64 = 16384;
const MOST_CARRIED: usize = 4;

struct Phases<'a> {
    sharing: &'a Sharing<'a>,
    /// For each loop, with the number of its chunks as a value.
    chunks: Vec<(Chunks, ValueId)>,
    /// For each loop's carried values.
    parts: Vec<Values>,
    /// The range's iterations, where neighbouring ones' parts are neighbours. Else one iteration's are.
    across: Option<ValueId>,
}

/// `groups` are the iterations of the range that a block takes, and 1 stands for rows.
pub fn in_phases(sharing: &Sharing<'_>, search: &mut Search<'_>, items: Number, groups: u32) -> Option<Version> {
    let (nest, work, function) = (sharing.nest, &sharing.work, sharing.version.function());
    let carried = || work.loops.iter().flat_map(|shared| &shared.carried);
    let can_be_divided = |own: &Recurrence| {
        matches!(own, Recurrence::Fold(_) | Recurrence::Selection(Selection { key: Some((_, Op::Lt | Op::Gt)), .. }))
    };
    let is_simple = nest.indices.len() == 1 && work.outer_loops.is_empty() && work.exchanged.is_empty();
    if !is_simple
        || !sharing.trips.iter().all(|trips| trips.is_exact)
        || !carried().all(can_be_divided)
        || carried().count() > MOST_CARRIED
    {
        return None;
    }
    let (mut base, host) = (sharing.version.step(String::new(), apart(), Layout::Rows), &mut search.host);
    let limits = [host.at_least(items, 1), host.at_most(items, MOST_PARTS / 8)];
    base.require(host, &limits);
    let (blocks, room) = (host.div_ceil(items, groups), host.div(MOST_PARTS.into(), items));
    let wanted = host.div_ceil(BLOCKS.into(), blocks);
    let most = host.min(wanted, room);
    let (mut chunks, mut parts, mut end) = (Vec::new(), Vec::new(), search.state_bytes[0]);
    for (shared, trips) in work.loops.iter().zip(&sharing.trips) {
        let share = host.div_ceil(trips.likely, most);
        let units = host.div_ceil(share, CHUNK_UNIT);
        // A block should have a few rounds to do.
        let units = host.max(units, if groups == 1 { 16 } else { 1 });
        let own = Chunks::new(&mut base, host, trips.likely, units);
        let count = base.take(host, "chunks", own.count, Interval(0, BLOCKS.into()));
        chunks.push((own, count));
        parts.push(
            function
                .results(shared.inst)
                .iter()
                .map(|&result| add_parts(&mut base, function.ty(result), &mut end))
                .collect(),
        );
    }
    search.state_bytes[1] = search.state_bytes[1].max(end);
    let across = (groups > 1).then(|| base.take(host, "iterations", items, Interval(0, MOST_PARTS.into())));

    let phases = Phases { sharing, chunks, parts, across };
    let has_rest = nest
        .insts(function)
        .iter()
        .any(|&inst| work.loops.iter().all(|own| own.inst != inst) && writes_shared_memory(function, inst));
    let mut all = Vec::new();
    for phase in 0..work.loops.len() + usize::from(has_rest) {
        let version = phases.build(base.clone(), phase);
        let nest = version.nest();
        let own = Sharing::new(&version, &nest, choose_loops(version.function(), &nest), search).ok()?;
        all.push(match groups {
            _ if own.work.loops.is_empty() => version,
            1 => own.rows(search, (256, 16), false, &[]),
            _ => own.columns(search, groups, 256 / groups, &[]),
        });
    }
    all.pop().map(|last| Version { earlier: all, ..last })
}

/// Adds an array in the state buffer, from `end` on.
fn add_parts(version: &mut Version, element: Scalar, end: &mut u64) -> ValueId {
    let (function, offset) = (&mut version.code.function, end.next_multiple_of(ROW_ALIGNMENT));
    let (name, dims) = (unused_name(function, "parts"), Values::from_slice(&[function.intern(MOST_PARTS)]));
    let value = function.new_array(Array { dims, ..Array::new(&name, element, &[], Space::Parameter) });
    function.params.push(Input { name, value });
    version.code.sources.insert(value, ArgumentSource::State(offset));
    *end = offset + function.array_bytes(value);
    value
}

impl Phases<'_> {
    /// The launch that runs the loop with this number, or after the last loop what stands outside them.
    fn build(&self, mut version: Version, phase: usize) -> Version {
        let (nest, loops) = (self.sharing.nest, &self.sharing.work.loops);
        let (function, mut made) = (&mut version.code.function, Vec::new());
        rewrite(function, |cursor, inst| {
            (inst == nest.parallel).then(|| {
                let (mut operands, mut indices) = (Values::from(cursor.function.operands(inst)), nest.indices.clone());
                if let Some(&(_, count)) = self.chunks.get(phase) {
                    operands.insert_from_slice(0, &[cursor.number(Scalar::I64, 0), count]);
                    indices.insert(0, cursor.function.new_scalar(Scalar::I64));
                }
                let mut inside = cursor.nested(&indices);
                let (body, item) = (inside.region, inside.sub(nest.last(), operands[operands.len() - 3]));
                made = self.body(&mut inside, phase, [item, indices[0]]);
                inside.push(InstKind::Continue(body), &[], &[]);
                cursor.push(InstKind::Parallel(body), &operands, &[]);
                Values::new()
            })
        });
        let words = match loops.get(phase) {
            Some(shared) => format!("several blocks share {}", named(function, "loop", shared.inst)),
            None => "it combines what several blocks found".into(),
        };
        *version.story.last_mut().expect("the step was taken") = words;
        version.parts.extend(made);
        version.tidy();
        version
    }

    /// Gives the loops that it makes.
    fn body(&self, cursor: &mut Cursor<'_>, phase: usize, [item, chunk]: [ValueId; 2]) -> Vec<(InstId, Trips)> {
        let (loops, mut cloner, mut made) = (&self.sharing.work.loops, Cloner::default(), Vec::new());
        for inst in self.sharing.nest.insts(cursor.function).to_vec() {
            let Some(number) = loops.iter().position(|shared| shared.inst == inst) else {
                if phase == loops.len() || !writes_shared_memory(cursor.function, inst) {
                    cloner.inst(cursor, inst);
                }
                continue;
            };
            cursor.at = cursor.function.location(inst).cloned();
            let ((chunks, count), operands) = (&self.chunks[number], cloner.values(cursor.function.operands(inst)));
            let slot = |cursor: &mut Cursor<'_>, chunk: ValueId| {
                let (slow, length, fast) = self.across.map_or((item, *count, chunk), |items| (chunk, items, item));
                let earlier = cursor.mul(slow, length);
                cursor.add(earlier, fast)
            };
            let last =
                |cursor: &Cursor<'_>| *cursor.function.regions[cursor.region].insts.last().expect("a loop was added");
            if number < phase {
                let zero = cursor.number(Scalar::I64, 0);
                let results = cursor.repeat([zero, *count], &operands[2..], |cursor, chunk, carried| {
                    let slot = slot(cursor, chunk);
                    let parts: Values = self.parts[number].iter().map(|&parts| cursor.load(parts, slot)).collect();
                    combine(cursor, &loops[number], carried, &parts)
                });
                cloner.bind(cursor.function.results(inst), &results);
                made.push((last(cursor), Trips { likely: chunks.count, lengths: vec![chunks.count], is_exact: false }));
                continue;
            }

            let first = |(&value, recurrence): (&ValueId, &Recurrence)| match *recurrence {
                Recurrence::Fold(op) => cursor.identity(op, cursor.ty(value)),
                _ => value,
            };
            let initial: Values = operands[2..].iter().zip(&loops[number].carried).map(first).collect();
            let (bounds, body) =
                (chunks.bounds(cursor, [operands[0], operands[1]], chunk), body_of(cursor.function, inst));
            let results = cursor.repeat(bounds, &initial, |cursor, index, carried| {
                cloner.bind(&cursor.function.regions[body].params, &[&[index], carried].concat());
                cloner.iteration(cursor, body, 0, carried)
            });
            made.push((last(cursor), chunks.trips.clone()));
            let slot = slot(cursor, chunk);
            self.parts[number].iter().zip(results).for_each(|(&parts, result)| cursor.store(parts, slot, result));
            break;
        }
        made
    }
}

/// Takes a later chunk's results into the carried values.
fn combine(cursor: &mut Cursor<'_>, shared: &SharedLoop, carried: &[ValueId], parts: &[ValueId]) -> Values {
    let of = |(place, recurrence): (usize, &Recurrence)| match *recurrence {
        Recurrence::Fold(op) => cursor.op(op, &[carried[place], parts[place]]),
        Recurrence::Selection(Selection { key: Some((key, comparison)), .. }) => {
            let is_better = cursor.op(comparison, &[parts[key], carried[key]]);
            cursor.select(is_better, parts[place], carried[place])
        }
        _ => unreachable!("other recurrences are not divided among blocks"),
    };
    shared.carried.iter().enumerate().map(of).collect()
}
