//! A variant on its way to thread IR.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Array, Function, Input, Space, ValueId};
use wavefit_ir::plan::{ArgumentSource, Facts};
use wavefit_ir::{Scalar, sweep};

use super::Job;
use crate::analysis::{Aliasing, Interval};
use crate::transform;

pub struct Draft {
    pub function: Function,
    pub inputs: Inputs,
    pub aliasing: Aliasing,
    /// What is known of the integers that come from outside.
    pub given: Vec<(ValueId, Interval)>,
    /// The arrays whose loads must stay where they are.
    pub pinned_loads: HashSet<ValueId>,
}

/// Where each parameter and size comes from.
pub struct Inputs {
    pub sources: HashMap<ValueId, ArgumentSource>,
    /// The scalars that passes have asked for.
    added: HashMap<ArgumentSource, ValueId>,
}

impl Draft {
    pub fn new(job: &Job<'_>, symbol: String) -> Draft {
        let (task, variant) = (job.task, job.variant);
        let is_distinct = |(&value, source): (&ValueId, &ArgumentSource)| match *source {
            ArgumentSource::Address(array) => variant.is_apart(job.planned, array).then_some(value),
            // A parallel task only reads the state, but for its mapping's own arrays.
            ArgumentSource::State(_) => job.planned.range.is_some().then_some(value),
            _ => None,
        };
        let mut function = task.function.clone();
        function.name = symbol;
        Draft {
            function,
            inputs: Inputs { sources: task.sources.clone(), added: HashMap::new() },
            aliasing: Aliasing { distinct: task.sources.iter().filter_map(is_distinct).collect() },
            given: if variant.has(Facts::SMALL) { task.small_intervals.clone() } else { task.general_intervals() },
            pinned_loads: HashSet::new(),
        }
    }

    pub fn simplify(&mut self, _: &Job<'_>) {
        transform::simplify(&mut self.function, &self.given, &self.aliasing);
        sweep::drop_dead_code(&mut self.function);
    }
}

impl Inputs {
    /// Makes a value a parameter.
    pub fn add(&mut self, function: &mut Function, name: String, source: ArgumentSource, value: ValueId) -> ValueId {
        function.params.push(Input { name, value });
        self.sources.insert(value, source);
        value
    }

    /// The parameter that holds this, which is added if there is none.
    pub fn scalar(&mut self, function: &mut Function, name: String, source: ArgumentSource, ty: Scalar) -> ValueId {
        if let Some(&value) = self.added.get(&source) {
            return value;
        }
        let value = function.new_scalar(ty);
        self.added.insert(source, value);
        self.add(function, name, source, value)
    }

    /// A new parameter for the global memory at an address.
    pub fn memory(&mut self, function: &mut Function, name: &str, source: ArgumentSource, element: Scalar) -> ValueId {
        let value = function.new_array(Array::new(name, element, &[], Space::Global));
        self.add(function, name.into(), source, value)
    }
}

/// The name of a parameter or an array.
pub fn name_of(function: &Function, value: ValueId) -> String {
    let input = || function.inputs().find(|input| input.value == value).map(|input| &input.name);
    function.array(value).map(|array| &array.name).or_else(input).cloned().unwrap_or_default()
}
