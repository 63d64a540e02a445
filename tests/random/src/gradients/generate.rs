//! Random kernels that are free of data races: each parallel loop gives each array one role.

use fastrand::Rng;

use super::Problem;
use super::expressions::FUNCTIONS;

/// The parameters, a temporary, and a view of `y` or `z`.
pub const ARRAYS: [&str; 7] = ["x", "y", "z", "m", "p", "t", "v"];

/// The statements of a kernel, by default.
pub const MOST_STATEMENTS: usize = 21;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Any element is read.
    Read,
    /// Each iteration reads and writes its own row.
    Owned,
    /// Any element is added to.
    Summed,
    /// Any element takes a maximum.
    Raised,
    /// Serial code does as it likes.
    Free,
}

/// The names that a statement may use.
#[derive(Clone, Default)]
pub struct Scope {
    pub floats: Vec<String>,
    /// None is negative.
    pub integers: Vec<String>,
    pub arrays: Vec<String>,
    pub has_tile: bool,
    variables: Vec<String>,
    sums: Vec<String>,
    /// The statements that may end a region here.
    jumps: Vec<String>,
    /// Whether the whole block is here, and its threads may cooperate.
    is_uniform: bool,
}

pub struct Generator {
    pub rng: Rng,
    pub scope: Scope,
    pub roles: [Role; ARRAYS.len()],
    /// The row that an iteration owns.
    pub own: &'static str,
    /// Whether the loop at hand leaves the first and the last row out.
    pub has_neighbours: bool,
    text: String,
    names: usize,
    /// The statements that may still be made.
    budget: usize,
    /// How often the statement at hand may run in one thread.
    passes: usize,
    /// Whether `y` and `z` may be one array, or `v` is used.
    are_tied: bool,
    has_view: bool,
    arrays_are_apart: bool,
}

/// The problem of a seed.
pub fn generate(seed: u64) -> Problem {
    generate_within(seed, MOST_STATEMENTS)
}

/// Likewise, with up to so many random statements, beside those that end its blocks. Compiling takes most of a check's time.
pub fn generate_within(seed: u64, statements: usize) -> Problem {
    let mut rng = Rng::with_seed(seed);
    let (arrays_are_apart, has_view, budget) =
        (rng.bool(), rng.u8(..4) == 0, rng.usize(statements.min(4)..statements + 1));
    let same = (!arrays_are_apart && rng.bool()).then_some(["y", "z"]);
    let scope = Scope { floats: vec!["a".into()], integers: vec!["k".into(), "1".into()], ..Scope::default() };
    let (roles, are_tied, text) = ([Role::Free; ARRAYS.len()], same.is_some() || has_view, FUNCTIONS.into());
    let mut own = Generator {
        rng,
        scope,
        roles,
        own: "i",
        has_neighbours: false,
        text,
        names: 0,
        budget,
        passes: 1,
        are_tied,
        has_view,
        arrays_are_apart,
    };
    own.roles[0] = Role::Read;
    own.line("kernel k(x: [f64; n], y: mut [f64; n], z: mut [f64; n], m: mut [f64; n, 4], p: mut [Body; n],");
    own.line("at: [i64; n], a: f64, k: i64) -> f64 {\nvar t: [f64; n];");
    own.line(if has_view { "var v = y;\nvar other = z;" } else { "var v: [f64; n];" });
    own.scope.jumps.push("return a * y[0]".into());
    while own.budget > 0 {
        own.statement();
    }
    let result = own.float(2);
    own.line(format!("return {result} + t[1] * v[2];\n}}"));
    Problem { source: own.text, size: 8, same, arrays_are_apart, seed }
}

impl Generator {
    pub(super) fn is_in_task(&self) -> bool {
        self.roles[1] != Role::Free
    }

    fn line(&mut self, text: impl AsRef<str>) {
        self.text += text.as_ref();
        self.text.push('\n');
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Statements between a head and a brace. `enter` changes their scope.
    fn block(&mut self, head: String, enter: impl FnOnce(&mut Self)) {
        let (outer, passes) = (self.scope.clone(), self.passes);
        self.line(head);
        enter(self);
        (0..self.rng.usize(1..4)).for_each(|_| self.statement());
        self.assignment();
        self.line("}");
        (self.scope, self.passes) = (outer, passes);
    }

    fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        let may_nest = self.budget > 0;
        match self.rng.u8(..20) {
            0..=5 if !self.is_in_task() && may_nest => self.parallel(),
            0..=5 if self.scope.is_uniform => self.cooperation(),
            6 | 7 if may_nest => self.branch(),
            8..=11 if may_nest && self.passes <= 40 => self.serial_loop(),
            12 | 13 if !self.scope.jumps.is_empty() => {
                let (condition, jump) = (self.condition(), self.pick(&self.scope.jumps.clone()));
                let is_rare = if jump.starts_with("return") { " && x[0] > 0.5" } else { "" };
                self.line(format!("if {condition}{is_rare} {{ {jump}; }}"));
            }
            14 | 18 if self.is_in_task() && self.passes == 1 => self.sum_over_pairs(),
            14..=16 => {
                let (name, value) = (self.name("f"), self.float(2));
                self.line(format!("var {name} = {value};"));
                self.scope.floats.extend([name.clone(), name.clone()]);
                self.scope.variables.push(name);
            }
            17 => {
                let name = self.name("w");
                self.line(format!("var {name}: [f64; 3];"));
                self.scope.arrays.push(name.clone());
                self.scope.variables.push(format!("{name}[1]"));
            }
            18 if self.has_view && !self.is_in_task() => self.line("(v, other) = (other, v);"),
            _ => self.assignment(),
        }
    }

    fn assignment(&mut self) {
        let value = self.float(2);
        if !self.scope.sums.is_empty() && self.rng.bool() {
            let sum = self.pick(&self.scope.sums.clone());
            return self.line(format!("{sum} += 0.05 * sin({value});"));
        }
        let atomic = match self.rng.u8(..5) {
            0 => self.place(|role| role == Role::Raised).map(|place| ("atomic_max", place)),
            1 => self.place(|role| matches!(role, Role::Summed | Role::Free)).map(|place| ("atomic_add", place)),
            2 => self.place(|role| role == Role::Summed).map(|place| ("atomic_sub", place)),
            _ => None,
        };
        if let Some((name, place)) = atomic {
            return self.line(format!("{name}({place}, 0.5 * sin({value}));"));
        }
        let place = match self.rng.u8(..6) {
            0 | 1 if !self.scope.variables.is_empty() => Some(self.pick(&self.scope.variables.clone())),
            2 => self.private_place(),
            _ => None,
        };
        let Some(place) = place.or_else(|| self.place(|role| matches!(role, Role::Owned | Role::Free))) else { return };
        // None of these lets a long loop grow or become chaotic.
        let update = self.pick(&[
            "P = 0.4 * sin(E);",
            "P += 0.05 * sin(E);",
            "P -= 0.05 * sin(E);",
            "P *= 0.95 + 0.05 * sin(E);",
            "P = 0.7 * sin(P) + 0.2 * tanh(E);",
        ]);
        self.line(update.replace('E', &value).replace('P', &place));
    }

    fn branch(&mut self) {
        let is_uniform = self.scope.is_uniform && self.rng.bool();
        let condition = if is_uniform { self.pick(&["a > 0.0", "block_id(0) == 1"]).into() } else { self.condition() };
        self.block(format!("if {condition} {{"), |own| own.scope.is_uniform = is_uniform);
        if self.rng.bool() {
            self.block("else {".into(), |own| own.scope.is_uniform = is_uniform);
        }
    }

    fn serial_loop(&mut self) {
        let (index, label, is_uniform) = (self.name("j"), self.name("'l"), self.scope.is_uniform && self.rng.bool());
        // The long one has more iterations than a loop has checkpoints.
        let (end, trips) = match self.rng.u8(..6) {
            0 if self.passes == 1 => ("5 * k".into(), 40),
            1 => ("2".into(), 2),
            2 => ("5".into(), 5),
            3 if !is_uniform => (self.index(), 7),
            _ => ("k - 5".into(), 3),
        };
        let head = match self.rng.u8(..4) {
            0 if !is_uniform => {
                let condition = self.condition();
                self.line(format!("var {index} = 0;"));
                format!("{label}: while {index} < {end} && ({index} < 2 || {condition}) {{ {index} += 1;")
            }
            1 => format!("{label}: for {index} in 1..1 + {end} {{"),
            _ => format!("{label}: for {index} in 0..{end} {{"),
        };
        // A variable that the loop only adds to, and that is used after it.
        let sum = self.rng.bool().then(|| self.name("s"));
        if let Some(sum) = &sum {
            self.line(format!("var {sum} = a;"));
        }
        self.block(head, |own| {
            own.scope.sums.extend(sum.clone());
            own.passes *= trips;
            own.scope.integers.extend([index.clone(), index]);
            own.scope.is_uniform = is_uniform;
            own.scope
                .jumps
                .extend(["break", "continue"].iter().filter(|_| !is_uniform).map(|jump| format!("{jump} {label}")));
        });
        self.scope.floats.extend(sum.iter().chain(&sum).cloned());
    }

    /// A loop that only sums, and that reads elements by its own index.
    fn sum_over_pairs(&mut self) {
        let (sum, index) = (self.name("s"), self.name("j"));
        let (value, condition) = (self.float(1), self.condition());
        let array = self.pick(&[0, 0, 1, 2, 5]);
        let element = format!("{}[{index}]", ARRAYS[if self.roles[array] == Role::Read { array } else { 0 }]);
        let term = format!("{sum} += 0.1 * sin({element} * {value});");
        let term = if self.rng.bool() { term } else { format!("if {index} != i || {condition} {{ {term} }}") };
        self.line(format!("var {sum} = a;\nfor {index} in 0..n {{ {term} }}"));
        self.scope.floats.extend([sum.clone(), sum.clone(), sum]);
    }

    fn parallel(&mut self) {
        let (has_block, outer) = (self.rng.u8(..4) == 0, self.roles);
        let roles =
            [Role::Read, Role::Read, Role::Owned, Role::Owned, Role::Owned, Role::Summed, Role::Summed, Role::Raised];
        (1..ARRAYS.len()).for_each(|array| self.roles[array] = self.pick(&roles));
        if self.are_tied {
            // An array that takes maxima may overlap no other.
            let role = if self.roles[1] == Role::Raised { Role::Owned } else { self.roles[1] };
            [1, 2, 6].into_iter().for_each(|array| self.roles[array] = role);
        }
        // Nor may two parameters that take maxima in one loop, unless they are known to be apart.
        let mut raised = self.roles.iter_mut().filter(|role| **role == Role::Raised && !self.arrays_are_apart);
        raised.next();
        raised.for_each(|role| *role = Role::Summed);
        // A loop with a barrier may not read after its atomics what could be the same array.
        self.roles.iter_mut().filter(|role| has_block && **role != Role::Read).for_each(|role| *role = Role::Owned);
        self.own = self.pick(&["i", "i", "(n - 1 - i)", "((i + 3) % n)"]);
        let range = if has_block { "0..n block(4)" } else { self.pick(&["0..n", "0..n", "1..n - 1", "0..at[0]"]) };
        self.has_neighbours = range == "1..n - 1";
        self.block(format!("parallel for i in {range} {{"), |own| {
            let jumps = if has_block { Vec::new() } else { vec!["continue".into()] };
            let (floats, integers) = (own.scope.floats.clone(), [&own.scope.integers[..], &["i".into()]].concat());
            own.scope = Scope { floats, integers, jumps, is_uniform: has_block, ..Scope::default() };
            if has_block {
                let value = own.float(1);
                own.line(format!("shared tile: [f64; 4];\ntile[thread_id(0)] = {value};\nbarrier();"));
                own.scope.has_tile = true;
            }
        });
        (self.roles, self.has_neighbours) = (outer, false);
    }

    fn cooperation(&mut self) {
        let (name, value, lane) = (self.name("c"), self.float(1), self.index());
        let turn = self.rng.u8(..4);
        let line = match self.rng.u8(..12) {
            0..=4 => format!("{value};\nbarrier();\ntile[(thread_id(0) + {turn}) % 4] = sin({name});\nbarrier();"),
            5 => format!("wave_shuffle({value}, {lane} % 4);"),
            _ => {
                let names =
                    ["block_sum", "block_min", "block_max", "block_scan_add", "wave_sum", "wave_min", "wave_max"];
                format!("0.25 * {}({value});", self.pick(&names))
            }
        };
        self.line(format!("let {name} = {line}"));
        self.scope.floats.extend([name.clone(), name]);
    }
}
