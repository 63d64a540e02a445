//! Parallel loops.

use wavefit::Scalar;

use super::arrays::Access;
use super::ranges::Axis;
use super::scope::{Binding, Leaves, Level, Together};
use super::{Generator, when};
use crate::Feature;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Short, over a long range, and with the regular accesses that passes look for.
    Streaming,
    General,
    /// With a `block(...)` whose threads work apart.
    Blocked,
    /// With barriers and block operations, and perhaps wave operations.
    Cooperative {
        waves: bool,
    },
}

impl Generator<'_> {
    pub(super) fn task(&mut self) -> String {
        self.note_if(self.tasks > 0, Feature::SeveralTasks);
        self.note_if(self.scope.in_loop, Feature::TaskUnderLoop);
        self.note_if(self.scope.nesting > 0 && !self.scope.in_loop, Feature::TaskUnderBranch);
        self.tasks += 1;
        let number = self.tasks;
        let kind = self.choices.weighted(&[
            (35, Kind::Streaming),
            (35, Kind::General),
            (8, Kind::Blocked),
            (10, Kind::Cooperative { waves: false }),
            (12, Kind::Cooperative { waves: true }),
        ]);
        let rank = self.choices.weighted(&[(30, 1), (10, 2), (3, 3), (1, 4), (1, 5)]);
        self.note([Feature::Rank1, Feature::Rank2, Feature::Rank3, Feature::Rank4, Feature::Rank5][rank - 1]);
        let block = self.part(|this| this.block(kind, rank));
        let axes = self.axes(kind, rank, &block);

        let tuple = |items: Vec<&str>| if rank == 1 { items.concat() } else { format!("({})", items.join(", ")) };
        let names = tuple(axes.iter().map(|axis| axis.name.as_str()).collect());
        let mut head = format!("{names} in {}", tuple(axes.iter().map(|axis| axis.range.as_str()).collect()));
        if !block.is_empty() {
            head += &format!(" block({})", block.iter().map(usize::to_string).collect::<Vec<_>>().join(", "));
        }
        head += &self.several(if block.is_empty() { 8 } else { 30 }, 1, Self::grid_cap).concat();
        self.scoped(|this| {
            this.enter_task(number, kind, axes, block);
            // A thread that skipped the rest of its iteration would miss a barrier.
            let label = if this.scope.together == Together::Alone { this.open_loop(true) } else { String::new() };
            format!("{label}parallel for {head} {{\n{}}}\n", this.task_body(kind))
        })
    }

    fn grid_cap(&mut self) -> String {
        self.note(Feature::GridCap);
        let cap = self.choices.pick(&[1, 2, 3, 7]);
        format!(" grid({})", if self.choices.percent(30) { self.argument(cap.into()) } else { cap.to_string() })
    }

    /// The numbers in `block(...)`.
    fn block(&mut self, kind: Kind, rank: usize) -> Vec<usize> {
        let is_short = self.scope.most_trips() < 1024;
        let whole_waves = [(12, 64), (8, 128), (3, 192), (5, 256), (when(!is_short, 1), 1024)];
        let mut threads = match kind {
            Kind::Streaming | Kind::General => return Vec::new(),
            Kind::Cooperative { waves: true } => self.choices.weighted(&whole_waves),
            _ if self.choices.percent(35) => self.choices.weighted(&whole_waves),
            _ => self.choices.pick(&[2, 1, 6, 24, 32, 33, 48, 65, 96, 100, 130]),
        };
        self.note(Feature::Block);
        self.note_if(threads % 32 != 0, Feature::BlockOfPartWaves);
        let mut block = Vec::new();
        for _ in 1..if self.choices.percent(70) { rank } else { 1 } {
            let factors: Vec<_> = [1, 2, 3, 4, 5, 8, 16].into_iter().filter(|factor| threads % factor == 0).collect();
            let factor = self.choices.pick(&factors);
            block.push(factor);
            threads /= factor;
        }
        block.push(threads);
        block
    }

    fn axes(&mut self, kind: Kind, rank: usize, block: &[usize]) -> Vec<Axis> {
        let large = if kind == Kind::Streaming { 8 } else { 1 };
        let iterations = self.choices.weighted(&[(3, 40), (8, 300), (large, 1100), (large - 1, 4200)]);
        let mut steps = vec![1; rank];
        if matches!(kind, Kind::Cooperative { .. }) {
            steps[rank - block.len()..].copy_from_slice(block);
        }
        // How many more times the least range may be multiplied.
        let mut room = iterations.min(self.scope.most_trips()) / steps.iter().product::<usize>();
        let mut axes = Vec::new();
        for (place, &step) in steps.iter().enumerate().rev() {
            let axis = self.part(|this| this.axis((room >> place).max(1) * step, step));
            room /= (axis.counter.dim.length / step).max(1);
            axes.insert(0, axis);
        }
        if let (Kind::Streaming, Some(width @ 1..)) = (kind, axes.last().map(|axis| axis.counter.width())) {
            let multiples = [(1024, Feature::LengthOf1024s), (256, Feature::LengthOf256s), (4, Feature::LengthOf4s)];
            self.note(multiples.into_iter().find(|(of, _)| width % of == 0).map_or(Feature::RaggedLength, |own| own.1));
        }
        axes
    }

    fn enter_task(&mut self, number: usize, kind: Kind, axes: Vec<Axis>, block: Vec<usize>) {
        self.note_if(kind == Kind::Streaming, Feature::StreamingTask);
        let scope = &mut self.scope;
        (scope.level, scope.results, scope.block) = (Level::Task(number), None, block);
        (scope.nesting, scope.in_loop) = (0, false);
        scope.loops.clear();
        for variable in scope.variables.iter_mut().filter(|variable| variable.binding != Binding::Index) {
            variable.binding = Binding::Inherited;
        }
        scope.arrays.iter_mut().for_each(|array| array.access = Access::Read);
        for axis in axes {
            scope.repeats *= axis.counter.dim.length.max(1);
            scope.bind(&axis.name, Scalar::I64, Binding::Index);
            scope.axes.push(axis.counter);
        }
        match kind {
            Kind::Streaming => scope.leaves = Leaves::Streams,
            Kind::Cooperative { waves } => (scope.together, scope.has_waves) = (Together::Block, waves),
            Kind::General | Kind::Blocked => {}
        }
    }

    fn task_body(&mut self, kind: Kind) -> String {
        let is_long = kind == Kind::Streaming || self.scope.repeats > 600;
        let mut body = if is_long { self.statements(60, 3) } else { self.statements(80, 6) };
        // Values that were never stored would test nothing.
        let computed = self.scope.variables_that(|variable| matches!(variable.binding, Binding::Let | Binding::Var));
        for variable in computed.iter().take(4) {
            let keep = |this: &mut Self| {
                let place = this.own_element(variable.ty, Access::Exclusive, |_| false);
                format!("{} = {};\n", place.text, variable.name)
            };
            body += &self.several(85, 1, keep).concat();
        }
        let chance = if body.is_empty() { 97 } else { 35 };
        body + &self.several(chance, 1, Self::store).concat()
    }
}
