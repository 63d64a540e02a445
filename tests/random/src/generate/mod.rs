//! Makes a well-typed kernel and a launch of it from a sequence of decisions.
//!
//! The results are defined by construction. The launch is made along with the text, so every size is known and each
//! index can be kept in bounds; [`arrays`] keeps iterations from racing; [`expressions`] hides the sign of a NaN and of
//! a zero that won a tie. Parameters, constants and functions are added when something first needs them, so they go
//! when shrinking removes their last use.

mod arithmetic;
mod arrays;
mod atomics;
mod blocks;
mod configuration;
mod expressions;
mod formulas;
mod fragments;
mod functions;
mod idioms;
mod indices;
mod matrices;
mod nests;
mod products;
mod ranges;
mod reports;
mod rounded;
mod scope;
mod slices;
mod solvers;
mod statements;
mod tasks;
mod values;
mod views;

use std::collections::BTreeSet;

use wavefit::{Constant, Scalar};
use wavefit_ir::interpret::Argument;
use wavefit_ir::op::Class;

use crate::{Appended, Case, Choices, Configuration, Feature, KERNEL, Kind, Launch};
use arithmetic::Arithmetic;
use arrays::Global;
use functions::Function;
use scope::{Dim, Scope};
use views::{Layout, Memory, Views};

/// Makes one statement.
type Rule<'c> = fn(&mut Generator<'c>) -> String;

struct Generator<'c> {
    choices: &'c mut Choices,
    arithmetic: Arithmetic,
    scope: Scope,
    features: BTreeSet<Feature>,
    /// Most values are of these types, so that they meet without a cast and arrays can overlap.
    favourite_types: [Scalar; 2],
    names: usize,
    tasks: usize,
    statements_left: usize,
    /// The text of the constants and functions.
    items: Vec<String>,
    constants: Vec<(String, Scalar)>,
    functions: Vec<Function>,
    scalars: Vec<(String, Constant)>,
    /// The constants that values are compared with, which the data should then hold.
    landmarks: Vec<Constant>,
    /// The types of a formula's arrays, and the seeds of their values.
    inputs: Vec<(Scalar, u64)>,
    sizes: Vec<Dim>,
    globals: Vec<Global>,
    /// Pairs of a list and its counter, as places in `globals`.
    lists: Vec<(usize, usize)>,
}

/// The case that these decisions stand for.
pub fn generate(choices: &mut Choices) -> Case {
    let mut configurations = configuration::configurations(choices);
    match choices.kind() {
        Kind::Nest => return nest(choices, configurations),
        Kind::Fragment => return fragment(choices, configurations),
        Kind::Product => return product(choices, configurations),
        kind @ (Kind::View | Kind::Solver) => {
            let (source, launch) =
                if kind == Kind::View { slices::view_kernel(choices) } else { solvers::solver_kernel(choices) };
            let features = [Feature::Views].into();
            return Case { source: indent(&source), launches: vec![launch], configurations, features };
        }
        Kind::Program | Kind::Formula | Kind::Rounded => {}
    }
    let strict = when(choices.kind() != Kind::Rounded, 8);
    let arithmetic = choices.weighted(&[(strict, Arithmetic::Strict), (2, Arithmetic::Fused), (2, Arithmetic::Fast)]);
    let mut generator = Generator {
        favourite_types: [(); 2].map(|()| values::any_type(choices, Class::Any)),
        choices,
        arithmetic,
        scope: Scope::default(),
        features: BTreeSet::new(),
        names: 0,
        tasks: 0,
        statements_left: 24,
        items: Vec::new(),
        constants: Vec::new(),
        functions: Vec::new(),
        scalars: Vec::new(),
        landmarks: Vec::new(),
        inputs: Vec::new(),
        sizes: Vec::new(),
        globals: Vec::new(),
        lists: Vec::new(),
    };
    let alone = |(kernel, launch)| (kernel, vec![launch]);
    let (kernel, launches) = match generator.choices.kind() {
        Kind::Program => generator.program(),
        Kind::Formula => alone(generator.formula_kernel()),
        Kind::Rounded => alone(generator.rounded_kernel()),
        Kind::Nest | Kind::Fragment | Kind::Product | Kind::View | Kind::Solver => {
            unreachable!("these have generators of their own")
        }
    };
    // Items may come in any order.
    let place = generator.choices.within(0..=generator.items.len());
    generator.items.insert(place, kernel);

    let source = indent(&generator.items.concat());
    for configuration in &mut configurations {
        // These ranges are mostly too small for a mapping to be wanted. The text decides, as no choice is left.
        configuration.options.forced_mapping = Some(source.len() as u32 / 2).filter(|_| source.len().is_multiple_of(2));
        configuration.options.checked |= generator.features.contains(&Feature::IndexOutOfBounds);
        configuration.options.fuse = arithmetic != Arithmetic::Strict;
        configuration.options.fast_math = arithmetic == Arithmetic::Fast;
    }
    Case { source, launches, configurations, features: generator.features }
}

fn nest(choices: &mut Choices, mut configurations: Vec<Configuration>) -> Case {
    let reorders = choices.percent(65);
    for Configuration { options, .. } in &mut configurations {
        options.forced_mapping = choices
            .percent(85)
            .then(|| choices.weighted(&[(1, 3), (2, 31)]))
            .map(|most| choices.within(0..=most) as u32);
        // A check that stays keeps a loop from being mapped.
        options.checked &= choices.percent(25);
        (options.reorder, options.fuse) = (reorders, reorders);
    }
    let (kernel, launch) = nests::nest_kernel(choices, reorders);
    Case { source: indent(&kernel), launches: vec![launch], configurations, features: [Feature::Nest].into() }
}

fn fragment(choices: &mut Choices, configurations: Vec<Configuration>) -> Case {
    let names_wave_size = choices.percent(50);
    let (kernel, launch) = fragments::fragment_kernel(choices, names_wave_size);
    let features = [Feature::Fragments].into_iter().chain(names_wave_size.then_some(Feature::BlockOfWaves)).collect();
    Case { source: indent(&kernel), launches: vec![launch], configurations, features }
}

fn product(choices: &mut Choices, mut configurations: Vec<Configuration>) -> Case {
    for Configuration { options, .. } in &mut configurations {
        // The tiles of matrix instructions come first.
        options.forced_mapping = choices.percent(85).then(|| choices.within(0..=4) as u32);
        (options.reorder, options.fuse, options.fast_math) = (true, true, choices.percent(50));
        options.checked = false;
    }
    let (kernel, launch) = products::product_kernel(choices);
    Case { source: indent(&kernel), launches: vec![launch], configurations, features: [Feature::Nest].into() }
}

impl Generator<'_> {
    fn program(&mut self) -> (String, Vec<Launch>) {
        // After a dense launch, the code that was picked for it is there to be wrongly used again.
        let layouts = self.choices.weighted::<&[Layout]>(&[
            (9, &[Layout::Dense]),
            (9, &[Layout::Varied]),
            (2, &[Layout::Dense, Layout::Varied]),
        ]);
        let (results, body) = self.kernel_body();
        self.note_if(layouts.len() > 1, Feature::SecondLaunch);
        let (mut parameters, launches): (Vec<_>, Vec<_>) = layouts.iter().map(|&layout| self.launch(layout)).unzip();
        (format!("kernel {KERNEL}({}){results} {{\n{body}}}\n", parameters.remove(0)), launches)
    }

    /// The text of the kernel's result types, and its statements.
    fn kernel_body(&mut self) -> (String, String) {
        let results = self.several(15, 3, |this| this.ty(Class::Any));
        self.note_if(!results.is_empty(), Feature::KernelResults);
        self.scope.results = Some(results.clone());
        let mut body = self.statements(30, 3);
        for chance in [99, 25] {
            body += &self.several(chance, 1, Self::task).concat();
            body += &self.statements(25, 2);
        }
        if !results.is_empty() {
            body += &self.return_statement();
        }
        (functions::result_types(&results), body)
    }

    /// The text of the kernel's parameters, and a launch.
    fn launch(&mut self, layout: Layout) -> (String, Launch) {
        let Memory { views, buffers } = views::lay_out(&self.globals, layout, self.arithmetic, &mut self.features);
        let (parameters, arguments): (Vec<_>, Vec<_>) = self.parameters(&views).into_iter().unzip();
        let view = |global: usize| views[global].own.clone();
        let appended = self.lists.iter().map(|&(list, count)| Appended { list: view(list), count: view(count) });
        (parameters.join(", "), Launch { arguments, buffers, appended: appended.collect(), ..Launch::default() })
    }

    /// Each parameter's text and argument.
    fn parameters(&self, views: &[Views]) -> Vec<(String, Argument)> {
        let is_bound = |size: &&Dim| self.globals.iter().any(|global| global.array.dims.contains(size));
        let unbound = self.sizes.iter().filter(|size| !is_bound(size));
        let scalars = unbound.map(|size| (size.text.clone(), (size.length as i64).into())).chain(self.scalars.clone());
        let mut parameters: Vec<_> =
            scalars.map(|(name, value)| (format!("{name}: {}", value.ty()), Argument::Scalar(value))).collect();
        for (Global { array, written, .. }, views) in self.globals.iter().zip(views) {
            // Small scalars between pointers test the padding of the argument bytes.
            let place = if array.dims.len() % 2 == 0 { parameters.len() / 2 } else { parameters.len() };
            parameters.insert(place, (array.parameter(*written), Argument::Array(views.own.clone())));
            if let (Some(twin), Some(view)) = (array.twin_array(), &views.twin) {
                parameters.push((twin.parameter(*written), Argument::Array(view.clone())));
            }
        }
        parameters
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn note(&mut self, feature: Feature) {
        self.features.insert(feature);
    }

    fn note_if(&mut self, holds: bool, feature: Feature) {
        self.features.extend(holds.then_some(feature));
    }

    /// Makes a part that the shrinker may replace as a whole.
    fn part<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.choices.made().len();
        let made = make(self);
        self.choices.end_span(start);
        made
    }

    /// Up to `most` parts, each with this chance of following the last. The shrinker can delete any one.
    fn several<T>(&mut self, chance: u32, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let mut made = Vec::new();
        while let Some(next) =
            self.part(|this| this.choices.percent(if made.len() < most { chance } else { 0 }).then(|| make(this)))
        {
            made.push(next);
        }
        made
    }

    /// Makes something in a scope of its own.
    fn scoped<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let made = make(self);
        self.scope = outer;
        made
    }
}

/// A rule's weight where it may apply, else zero.
fn when(allowed: bool, weight: u32) -> u32 {
    if allowed { weight } else { 0 }
}

fn indent(text: &str) -> String {
    let (mut indented, mut depth) = (String::new(), 0);
    for line in text.lines() {
        depth -= usize::from(line.starts_with('}'));
        indented += &format!("{}{line}\n", "    ".repeat(depth));
        depth += usize::from(line.ends_with('{'));
    }
    indented
}
