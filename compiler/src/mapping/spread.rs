//! Offers to spread inner loops over groups of threads: along rows where those are consecutive in memory, and down
//! columns where the range alone has too few iterations to fill a GPU.

use wavefit_ir::function::{Function, InstId, InstKind};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Layout, ROW_ALIGNMENT};

use super::LEAST_WORK;
use super::host::Number;
use super::jam_rows::pair_rows;
use super::partials::in_phases;
use super::predicate::predicate_loops;
use super::sharing::{choose_loops, complete, consecutive, index_of};
use super::version::{Search, Trips, Version, apart, loops_named, named};
use crate::analysis::{Motion, Nest, Recurrence, accesses, for_loops};
use crate::schedule::{Line, Schedule, SharedLoop, Spread, Work};

const BLOCK_THREADS: u32 = 256;
/// The operations that one round of all a thread's loops may come to.
const MOST_OPERATIONS: usize = 1200;
/// With fewer rows than this, one block each leaves much of a GPU idle.
const FEW_ROWS: i64 = 128;
/// With more columns than this, a thread each fills one.
const MANY_COLUMNS: i64 = 1 << 17;

/// The threads of a group and the elements of each, for rows that stay in registers. Each holds four times the last.
const HELD: [(u32, u32); 6] = [(4, 4), (8, 8), (32, 8), (64, 16), (256, 16), (512, 32)];

/// A version's shared loops, and what its groups' sizes depend on.
pub struct Sharing<'a> {
    pub version: Version,
    pub nest: &'a Nest,
    pub work: Work,
    /// For each loop.
    pub trips: Vec<Trips>,
    /// The elements of one wide access, and whether those are aligned.
    run: u32,
    is_aligned: bool,
}

pub fn spreads(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Vec<Version> {
    if let Some(flat) = predicate_loops(version, nest) {
        return spreads(&flat, &flat.nest(), search);
    }
    let function = version.function();
    let loops = Vec::from_iter(choose_loops(function, nest).loops.iter().map(|shared| shared.inst));
    let along = loops
        .iter()
        .map(|&inst| nest.traffic(function, &[inst], index_of(function, inst)))
        .fold(0, u64::saturating_add);
    // Loads that a loop only repeats would make any loop seem to be a row.
    let walks = |&inst: &InstId| {
        let motion = |access| nest.motion(function, access, index_of(function, inst));
        accesses(function, &[inst]).any(|access| !matches!(motion(access), Motion::Still | Motion::Irregular))
    };
    let are_rows = along < nest.traffic(function, &loops, nest.last()) && loops.iter().any(walks);
    note_branches(function, nest, search);
    // Sums that keep their order have few threads as it is.
    let keeps_order = |shared: &SharedLoop| shared.carried.contains(&Recurrence::Ordered);
    let is_free = || {
        complete(version, nest, choose_loops(function, nest), search.options.reorders())
            .is_ok_and(|work| !work.loops.iter().any(keeps_order))
    };
    let paired = (are_rows && is_free()).then(|| pair_rows(version, nest, &loops, &mut search.host)).flatten();
    let found =
        paired.map(|paired| offers(&paired, &paired.nest(), search, are_rows)).filter(|found| !found.is_empty());
    found.unwrap_or_else(|| offers(version, nest, search, are_rows))
}

fn offers(version: &Version, nest: &Nest, search: &mut Search<'_>, are_rows: bool) -> Vec<Version> {
    let (function, work) = (version.function(), choose_loops(version.function(), nest));
    let loops = Vec::from_iter(work.loops.iter().map(|shared| shared.inst));
    let streams = streams(function, nest, &loops);
    let mut sharing = match Sharing::new(version, nest, work, search) {
        Ok(sharing) if !loops.is_empty() => sharing,
        outcome => {
            outcome.err().into_iter().filter(|_| are_rows).for_each(|obstacle| search.note(obstacle));
            return Vec::new();
        }
    };
    sharing.version.spare_atomics(&mut search.host, nest, &loops);

    let extents = sharing.version.extents(&mut search.host, nest);
    let (host, likely) = (&mut search.host, sharing.trips.iter().map(|trips| trips.likely));
    let (items, most) = (host.product(&extents), likely.reduce(|a, b| host.max(a, b)).expect("it has a loop"));
    let elements = host.product(&[items, most]);
    let is_large = host.at_least(elements, LEAST_WORK);
    sharing.version.want(host, &[is_large]);
    let has_few = host.at_most(items, FEW_ROWS);

    if let Some(shared) = sharing.work.loops.iter().find(|shared| shared.carried.contains(&Recurrence::Ordered)) {
        let keeps_sum = !search.options.reorders()
            && complete(version, nest, choose_loops(function, nest), true)
                .is_ok_and(|free| free.loops.iter().all(|own| !own.carried.contains(&Recurrence::Ordered)));
        if keeps_sum && (are_rows || streams) {
            let what = named(function, "loop", shared.inst);
            search.note(format!("{what} keeps its float arithmetic in order; `reorder` or `fast_math` would free it"));
        }
        return if are_rows || streams { sharing.in_order(search, [items, most], are_rows) } else { Vec::new() };
    }
    if are_rows {
        sharing.along_rows(search, [items, most], has_few)
    } else if streams {
        sharing.down_columns(search, [items, most], extents[extents.len() - 1])
    } else {
        // Every lane would read the same elements, which is cheap as long as there are lanes enough.
        let scarce = search.host.product(&[items, 64i64.into()]);
        let wishes = [has_few, search.host.at_least(most, scarce), search.host.at_least(most, 4096)];
        sharing.version.want(&mut search.host, &wishes);
        let phases = in_phases(&sharing, search, items, 1);
        phases.into_iter().chain([sharing.rows(search, (BLOCK_THREADS, 4), false, &[])]).collect()
    }
}

/// Whether some access of these loops comes to a new element in each iteration of its loop and of the last axis.
fn streams(function: &Function, nest: &Nest, loops: &[InstId]) -> bool {
    loops.iter().any(|&inst| {
        let follows = |access: InstId, index| function.place(access).1.iter().any(|&own| nest.follows(own, index));
        accesses(function, &[inst])
            .any(|access| follows(access, nest.last()) && follows(access, index_of(function, inst)))
    })
}

fn note_branches(function: &Function, nest: &Nest, search: &mut Search<'_>) {
    let branches = nest
        .insts(function)
        .iter()
        .filter(|&&inst| matches!(function.kind(inst), InstKind::If(..) | InstKind::Loop(_)));
    for (inst, _) in for_loops(function, &Vec::from_iter(branches.copied())) {
        if nest.traffic(function, &[inst], index_of(function, inst)) < nest.traffic(function, &[inst], nest.last()) {
            let what = named(function, "loop", inst);
            search.note(format!(
                "{what} is not spread over threads, since it stands in a `while`, or in a branch with other loops"
            ));
        }
    }
}

impl<'a> Sharing<'a> {
    pub fn new(version: &Version, nest: &'a Nest, work: Work, search: &mut Search<'_>) -> Result<Self, String> {
        let (function, work) = (version.function(), complete(version, nest, work, search.options.reorders())?);
        let steps = consecutive(function, nest, &work);
        let bytes = steps.iter().map(|&(access, _)| function.ty(function.operands(access)[0]).bytes() as u32).max();
        let mut version = version.clone();
        let (mut trips, mut run) = (Vec::new(), bytes.map_or(1, |bytes| ROW_ALIGNMENT as u32 / bytes).min(8));
        for inst in work.loops.iter().map(|shared| shared.inst) {
            let known = version.trips(&mut search.host, nest, inst);
            run = if known.is_some() { run } else { 1 };
            trips.push(known.unwrap_or_else(|| guess_trips(&mut version, nest, &steps, inst, search)));
        }
        let run = 1 << run.min(search.options.width).max(1).ilog2();
        let is_aligned = steps.iter().all(|&(access, inst)| {
            nest.is_aligned(function, access, [index_of(function, inst), function.operands(inst)[0]], run)
        });
        Ok(Sharing { version, nest, work, trips, run, is_aligned })
    }

    /// Every thread of a group takes in every term, so groups are small, and each lies within a wave.
    fn in_order(&self, search: &mut Search<'_>, [items, most]: [Number; 2], are_rows: bool) -> Vec<Version> {
        if !self.trips.iter().all(|trips| trips.is_exact) {
            return Vec::new();
        }
        let function = self.version.function();
        let operations =
            self.work.loops.iter().map(|shared| function.walk(&shared.in_order).count() + 1).sum::<usize>();
        let each = |threads: u32| 1 << ((MOST_OPERATIONS / 2 / operations) as u32 / threads).clamp(4, 16).ilog2();
        let [short, long] = [16, 512].map(|least| search.host.at_least(most, least));
        if are_rows {
            return vec![self.rows(search, (8, each(8)), false, &[long]), self.rows(search, (8, 4), false, &[short])];
        }
        let (is_sparse, lanes) = (search.host.at_most(items, MANY_COLUMNS / 4), search.traits.lanes());
        let line = Line::new(4, self.affordable(2 * each(8)), 1);
        vec![self.offer(search, line, lanes / line.threads, (false, false), &[long, is_sparse])]
    }

    fn along_rows(&self, search: &mut Search<'_>, [items, most]: [Number; 2], has_few: Number) -> Vec<Version> {
        let host = &mut search.host;
        let lanes = search.traits.lanes();
        let [eight, long, longer, longest] = [8, 12 * lanes, 2048, 4096].map(|least| host.at_least(most, least));
        if self.trips.iter().any(|trips| trips.lengths.is_empty()) {
            let [short, middling] = [4, 48].map(|least| host.at_least(most, least));
            return vec![self.rows(search, (32, 2), false, &[middling]), self.rows(search, (4, 2), false, &[short])];
        }
        let (is_sparse, is_huge) = (host.at_most(items, 2048), host.at_least(most, 1 << 15));
        let is_long_and_sparse = host.all(&[longer, is_sparse]);
        let fills_block = host.any(&[longest, is_long_and_sparse]);
        let phases = in_phases(self, search, items, 1).map(|own| own.wanted_if(&mut search.host, &[has_few, is_huge]));
        let mut found = Vec::from_iter(phases);

        // A row that several loops read stays in registers, and a short one needs no loop at all.
        let can_hold = self.trips.iter().all(|trips| trips.is_exact);
        for (threads, each) in HELD.into_iter().take(if self.trips.len() > 1 { HELD.len() } else { 3 }) {
            if can_hold && self.affordable(each) == each {
                let mut held = self.rows(search, (threads, each), true, &[eight]);
                let limits = Vec::from_iter(self.trips.iter().flat_map(|trips| {
                    [search.host.at_least(trips.likely, 1), search.host.at_most(trips.likely, threads * each)]
                }));
                held.require(&mut search.host, &limits);
                found.push(held);
            }
        }
        let looped = [((BLOCK_THREADS, 16), fills_block), ((lanes, 16), long), ((16, 8), eight)];
        found.extend(looped.map(|(group, wish)| self.rows(search, group, false, &[wish])));
        found
    }

    fn down_columns(&mut self, search: &mut Search<'_>, [items, most]: [Number; 2], across: Number) -> Vec<Version> {
        let host = &mut search.host;
        let wishes = [host.at_most(items, MANY_COLUMNS), host.at_least(most, 64)];
        self.version.want(host, &wishes);
        let (is_narrow, has_few, is_huge) =
            (host.at_most(across, 8), host.at_most(items, 2048), host.at_least(most, 4096));
        let deep = [host.at_most(items, MANY_COLUMNS / 8), host.at_least(most, 1024)];
        let mut found = Vec::new();
        for (groups, wish) in [(4, is_narrow), (32, true.into())] {
            let phases = in_phases(self, search, items, groups);
            found.extend(phases.map(|own| own.wanted_if(&mut search.host, &[wish, has_few, is_huge])));
        }
        found.push(self.columns(search, 4, 64, &[is_narrow]));
        found.extend([self.columns(search, 32, 32, &deep), self.columns(search, 32, 8, &[])]);
        found
    }

    /// As many of these elements as a thread's code has room for.
    fn affordable(&self, each: u32) -> u32 {
        let function = self.version.function();
        let weight = |inst| match function.kind(inst) {
            InstKind::Op(Op::Exp | Op::Exp2 | Op::Log | Op::Log2 | Op::Rsqrt | Op::Sqrt | Op::Div) => 4,
            InstKind::Op(op) if op.is_library_function() => 40,
            InstKind::Local | InstKind::Loop(_) | InstKind::For(_) => 100,
            kind => usize::from(kind.effect().is_some_and(|effect| effect != Effect::Id)),
        };
        let bodies = self.work.loops.iter().flat_map(|shared| function.walk(&[shared.inst]).skip(1));
        1 << each.min((MOST_OPERATIONS / bodies.map(weight).sum::<usize>().max(1)) as u32).max(1).ilog2()
    }

    pub fn rows(
        &self,
        search: &mut Search<'_>,
        (threads, each): (u32, u32),
        holds: bool,
        wishes: &[Number],
    ) -> Version {
        let line = Line::new(threads, self.affordable(each), self.run);
        self.offer(search, line, (BLOCK_THREADS / threads).max(1), (true, holds), wishes)
    }

    pub fn columns(&self, search: &mut Search<'_>, groups: u32, threads: u32, wishes: &[Number]) -> Version {
        self.offer(search, Line::new(threads, self.affordable(8), 1), groups, (false, false), wishes)
    }

    fn offer(
        &self,
        search: &mut Search<'_>,
        line: Line,
        groups: u32,
        (lanes_follow_loops, is_one_round): (bool, bool),
        wishes: &[Number],
    ) -> Version {
        let (function, host) = (self.version.function(), &mut search.host);
        let loops = loops_named(self.work.loops.iter().map(|shared| function.location(shared.inst)));
        let how = match (lanes_follow_loops, is_one_round && self.trips.len() > 1) {
            (false, _) => format!("while lanes follow {groups} iterations of the range"),
            (true, true) => "and keep the row in registers".into(),
            (true, false) => "as neighbouring lanes".into(),
        };
        let words = format!("{} threads share {loops}, {how}", line.threads);
        let mut version = self.version.step(words, apart(), Layout::Rows);
        version.want(host, wishes);

        let lengths = Vec::from_iter(self.trips.iter().flat_map(|trips| trips.lengths.iter().copied()));
        let are_known = self.trips.iter().all(|trips| !trips.lengths.is_empty());
        let whole =
            [line.run, line.length()].map(|of| if are_known { host.are_multiples(&lengths, of) } else { false.into() });
        version.conditions = whole.into();
        let (work, is_aligned) = (self.work.clone(), self.is_aligned);
        version.code.schedule =
            Some(Schedule::Spread(Spread { work, line, groups, lanes_follow_loops, is_one_round, is_aligned }));
        version
    }
}

/// Where a loop's bounds are data, its iterations are taken to divide an array that it walks among the range's.
fn guess_trips(
    version: &mut Version,
    nest: &Nest,
    steps: &[(InstId, InstId)],
    inst: InstId,
    search: &mut Search<'_>,
) -> Trips {
    let (host, walked) = (&mut search.host, steps.iter().filter(|&&(_, own)| own == inst));
    let elements = Vec::from_iter(
        walked.filter_map(|&(access, _)| version.elements(host, nest, version.function().operands(access)[0])),
    );
    let (elements, extents) = (elements.into_iter().reduce(|a, b| host.max(a, b)), version.extents(host, nest));
    let items = host.product(&extents);
    Trips { likely: host.div(elements.unwrap_or(0i64.into()), items), lengths: Vec::new(), is_exact: false }
}
