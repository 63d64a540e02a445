//! Other ways to run one or more parallel loops, among which a launch chooses by its sizes and its arrays.

use super::{Facts, Layout, Plan, Register, Step, Variant};

/// The mappings that may take the place of the steps from a [`Step::Choose`] to `end`.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The registers that all of it follows from. While they and the arrays stay the same, so does the outcome.
    pub inputs: Vec<Register>,
    /// The [`Step::Compute`]s that work out the mappings' conditions and their tasks' ranges.
    pub steps: Vec<Step>,
    /// There is at least one. A launch takes the first that is right and wanted. With none it goes on to the loops as they were written.
    pub mappings: Vec<Mapping>,
    /// The step that follows a mapping's launches.
    pub end: usize,
}

/// One way to run loops.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// The tasks to launch, in order. There is at least one.
    pub tasks: Vec<usize>,
    /// What must hold of those arrays.
    pub facts: Facts,
    /// The most general layout that they may have.
    pub layout: Layout,
    /// Whether it gives the right result at these sizes.
    pub is_right: Register,
    /// Whether it is expected to be the fastest at them, of those that are left.
    pub is_wanted: Register,
}

impl Choice {
    /// Every task of a choice lists all of the loops' arrays, so the facts of this one serve for all.
    pub fn first_task(&self) -> usize {
        self.mappings[0].tasks[0]
    }
}

impl Plan {
    /// What in the arrays kept a task that ran as written, with this variant, from all its mappings.
    pub fn passed_over(&self, task: usize, variant: Variant) -> Option<&'static str> {
        let launches = |step: &Step| match *step {
            Step::LaunchMerged { merged, otherwise } => [merged, otherwise[1]].contains(&task),
            _ => *step == Step::Launch(task),
        };
        let launch = self.steps.iter().position(launches)?;
        let Step::Choose(choice) = self.steps[launch.checked_sub(1)?] else { return None };
        let all_need = |test: &dyn Fn(&Mapping) -> bool| self.choices[choice].mappings.iter().all(test);
        if !variant.has(Facts::NO_ALIAS) && all_need(&|mapping| mapping.facts.contains(Facts::NO_ALIAS)) {
            return Some("its mappings need arrays that do not overlap");
        }
        all_need(&|mapping| mapping.layout > variant.layout).then_some("its mappings need arrays with fewer gaps")
    }
}
