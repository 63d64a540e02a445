//! What the code being generated can see, and what it may do.

use wavefit::Scalar;

use super::arrays::Array;

/// The most times that one statement may run in a launch. It bounds the time of a case, and keeps float sums exact.
pub(super) const MOST_REPEATS: usize = 13_000;

/// The length of an axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Dim {
    /// A number, or the name of a size.
    pub text: String,
    /// Its value in this launch. In a function, which has many callers, it is a lower bound.
    pub length: usize,
}

impl Dim {
    pub fn constant(length: usize) -> Dim {
        Dim { text: length.to_string(), length }
    }
}

/// An `i64` expression of a loop's index, which differs in each iteration and stays within `low..high`.
#[derive(Clone, Debug)]
pub(super) struct Counter {
    pub text: String,
    pub low: i64,
    pub high: i64,
    /// An axis that it suits.
    pub dim: Dim,
}

impl Counter {
    pub fn width(&self) -> usize {
        (self.high - self.low).max(0) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    /// A loop's index or count, which must be neither assigned nor shadowed.
    Index,
    Let,
    Var,
    /// A `let` or `var` of the serial code, seen from a task.
    Inherited,
}

#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub name: String,
    pub ty: Scalar,
    pub binding: Binding,
}

/// A loop that a jump may name.
#[derive(Clone, Debug)]
pub(super) struct Loop {
    pub label: Option<String>,
    pub is_parallel: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Level {
    /// In the kernel, between its tasks.
    #[default]
    Serial,
    /// In the parallel loop with this number.
    Task(usize),
    /// In a function, this many calls deep.
    Function(usize),
}

/// What an expression may be made of, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Leaves {
    Literals,
    /// Also scalar arguments and sizes, so that it is the same in every thread.
    Arguments,
    /// Also variables, and elements at or near the iteration's own.
    Streams,
    #[default]
    Anything,
}

/// Which threads are sure to be here together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Together {
    #[default]
    Alone,
    Wave,
    Block,
}

#[derive(Clone, Debug)]
pub(super) struct Scope {
    pub level: Level,
    pub variables: Vec<Variable>,
    /// The private and shared arrays, and a function's array parameters.
    pub arrays: Vec<Array>,
    /// The indices of the parallel loop.
    pub axes: Vec<Counter>,
    /// The indices of the serial loops.
    pub counters: Vec<Counter>,
    pub loops: Vec<Loop>,
    /// The types to return, where `return` is allowed.
    pub results: Option<Vec<Scalar>>,
    /// The numbers in `block(...)`, if there is one.
    pub block: Vec<usize>,
    pub has_waves: bool,
    pub together: Together,
    pub leaves: Leaves,
    /// The most times that code here runs in a launch.
    pub repeats: usize,
    /// Whether a loop is open within the task, or outside any.
    pub in_loop: bool,
    /// How many branches and loops are open, counted the same way.
    pub nesting: usize,
    /// How much deeper an expression may go.
    pub depth_left: usize,
}

impl Default for Scope {
    fn default() -> Scope {
        Scope {
            level: Level::Serial,
            variables: Vec::new(),
            arrays: Vec::new(),
            axes: Vec::new(),
            counters: Vec::new(),
            loops: Vec::new(),
            results: None,
            block: Vec::new(),
            has_waves: false,
            together: Together::Alone,
            leaves: Leaves::Anything,
            repeats: 1,
            in_loop: false,
            nesting: 0,
            depth_left: 3,
        }
    }
}

impl Scope {
    pub fn in_kernel(&self) -> bool {
        !matches!(self.level, Level::Function(_))
    }

    pub fn in_task(&self) -> bool {
        matches!(self.level, Level::Task(_))
    }

    /// The most trips that a loop here may make.
    pub fn most_trips(&self) -> usize {
        MOST_REPEATS / self.repeats
    }

    pub fn enter_loop(&mut self, trips: usize) {
        self.repeats *= trips.max(1);
        self.in_loop = true;
    }

    /// Adds a variable, in place of any that it shadows.
    pub fn bind(&mut self, name: &str, ty: Scalar, binding: Binding) {
        self.variables.retain(|variable| variable.name != name);
        self.variables.push(Variable { name: name.into(), ty, binding });
    }

    /// The variables that `wanted` accepts, the latest first.
    pub fn variables_that(&self, wanted: impl Fn(&Variable) -> bool) -> Vec<Variable> {
        self.variables.iter().rev().filter(|variable| wanted(variable)).cloned().collect()
    }
}
