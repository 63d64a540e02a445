//! Random floats, indices and places. Each function is applied within its domain, so all values are finite.

use super::generate::{ARRAYS, Generator, Role};

/// `A`, `B` and `C` stand for expressions.
const FORMS: &[&str] = &[
    "(A + B)",
    "(A - B)",
    "(A * B)",
    "(A * B)",
    "(A * B)",
    "(-A)",
    "(A / (2.0 + sin(B)))",
    "fma(A, B, C)",
    "(A % (1.7 + 0.3 * sin(B)))",
    "abs(A)",
    "min(A, B)",
    "max(A, B)",
    "clamp(A, B - 0.5, C + 0.5)",
    "copysign(A, B + 0.013)",
    "sqrt(1.5 + sin(A))",
    "rsqrt(1.5 + cos(A))",
    "cbrt(1.5 + sin(A))",
    "exp(sin(A))",
    "exp2(cos(A))",
    "expm1(tanh(A))",
    "log(1.5 + sin(A))",
    "log2(1.5 + sin(A))",
    "log10(1.5 + sin(A))",
    "log1p(0.5 * sin(A))",
    "pow(1.5 + sin(A), tanh(B))",
    "sin(A)",
    "cos(A)",
    "tan(0.7 * sin(A))",
    "asin(0.7 * sin(A))",
    "acos(0.7 * sin(A))",
    "atan(A)",
    "atan2(A, 1.5 + sin(B))",
    "sinh(sin(A))",
    "cosh(sin(A))",
    "tanh(A)",
    "erf(A)",
    "hypot(A, 1.5 + sin(B))",
    "(floor(A + 0.013) * B)",
    "select(A > 0.013, B, C)",
    "guarded(A)",
    "given(A)",
    "search(A, B)",
];

/// What the forms call. `guarded` discards a NaN, `given` has a derivative of its own, and `search` returns from a loop.
pub const FUNCTIONS: &str = "struct Body { mass: f64, at: f64x2 }
fn guarded(a: f64) -> f64 { return select(a > 0.113, a * sqrt(a), a); }
fn given(a: f64) -> f64 { return with_slope(stop_gradient(sin(a)), a, cos(a)); }
fn search(a: f64, b: f64) -> f64 {
    var own = sin(a);
    for round in 0..6 { if own < 0.213 { return own * b; } own *= 0.6 + 0.2 * sin(b); }
    return own;
}
fn weigh(row: [f64; w], by: f64) -> f64 {
    var sum: f64 = 0.0;
    for c in 0..w { sum = 0.5 * sum + sin(row[c] * by); }
    return sum;
}
";

impl Generator {
    pub(super) fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }

    pub(super) fn float(&mut self, depth: usize) -> String {
        if depth == 0 || self.rng.u8(..5) == 0 {
            return self.leaf();
        }
        let form = self.pick(FORMS);
        form.chars().map(|own| if "ABC".contains(own) { self.float(depth - 1) } else { own.into() }).collect()
    }

    fn leaf(&mut self) -> String {
        let place = match self.rng.u8(..12) {
            0 => Some(format!("{:.3}f64", self.rng.f64())),
            1..=5 if !self.has_neighbours || self.rng.u8(..4) == 0 => {
                self.place(|role| matches!(role, Role::Read | Role::Owned | Role::Free))
            }
            6 => self.private_place(),
            7 if self.roles[3] == Role::Read || self.roles[3] == Role::Free => {
                Some(format!("weigh(m[{}], a)", self.index()))
            }
            7 if self.roles[3] == Role::Owned => Some(format!("weigh(m[{}, 1..4], a)", self.own)),
            8 if self.scope.has_tile => Some(format!("tile[{} % 4]", self.index())),
            9 if self.has_neighbours => Some(format!("x[i + {} - 1]", self.rng.u8(..3))),
            10 if self.has_neighbours && self.roles[3] == Role::Read => {
                Some(format!("m[i + {} - 1, {}]", self.rng.u8(..3), self.rng.u8(..2)))
            }
            _ => None,
        };
        place.unwrap_or_else(|| self.pick(&self.scope.floats.clone()))
    }

    /// An odd threshold keeps it from ties that rounding could tip.
    pub(super) fn condition(&mut self) -> String {
        match self.rng.u8(..3) {
            0 => format!("{} % 3 != 1", self.index()),
            _ => format!("{} > {:.4}37", self.float(1), self.rng.f64() - 0.5),
        }
    }

    /// An integer from zero to below `n`.
    pub(super) fn index(&mut self) -> String {
        let integer = self.pick(&self.scope.integers.clone());
        match self.rng.u8(..5) {
            0 => format!("at[{integer} % n]"),
            1 => format!("(({integer} + {}) % n)", self.rng.u8(1..4)),
            2 if self.is_in_task() => self.own.into(),
            3 if self.is_in_task() => "i".into(),
            _ => format!("({integer} % n)"),
        }
    }

    /// An element of an array whose role suits.
    pub(super) fn place(&mut self, suits: impl Fn(Role) -> bool) -> Option<String> {
        let suited = Vec::from_iter((0..ARRAYS.len()).filter(|&array| suits(self.roles[array])));
        let array = (!suited.is_empty()).then(|| self.pick(&suited))?;
        let row = if self.roles[array] == Role::Owned { self.own.into() } else { self.index() };
        Some(match ARRAYS[array] {
            "m" => format!("m[{row}, {} % 4]", self.index()),
            "p" => format!("p[{row}].{}", self.pick(&["mass", "at.x", "at.y"])),
            name => format!("{name}[{row}]"),
        })
    }

    pub(super) fn private_place(&mut self) -> Option<String> {
        let array = (!self.scope.arrays.is_empty()).then(|| self.pick(&self.scope.arrays.clone()))?;
        Some(format!("{array}[{} % 3]", self.index()))
    }
}
