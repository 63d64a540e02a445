//! A kernel of float arithmetic that may be fused or reordered, with a bound on each result's error.
//!
//! The bound is the classic one. In any order, `k` roundings of relative error `u` move a result by at most about
//! `k * u * m`, where `m` is the same expression of its operands' magnitudes. A divisor and a square root's operand have
//! no differences in them, so they are their own magnitudes.

use fastrand::Rng;
use wavefit::{Constant, Scalar};
use wavefit_ir::interpret::{Argument, View};

use super::arithmetic::Arithmetic;
use super::values::literal;
use super::{Generator, when};
use crate::{Buffer, Feature, KERNEL, Launch};

const LENGTH: usize = 256;
/// An approximate quotient or root is within 2.5 units in the last place, and its reciprocal is rounded too.
const ROUNDINGS_OF_AN_ESTIMATE: u32 = 6;

#[derive(Clone)]
struct Term {
    text: String,
    /// For each iteration. It is a NaN where the term is.
    magnitudes: Vec<f64>,
    roundings: u32,
}

impl Term {
    fn exact(text: String, values: impl IntoIterator<Item = Constant>) -> Term {
        Term { text, magnitudes: values.into_iter().map(|value| value.to_f64().abs()).collect(), roundings: 0 }
    }

    fn with(&self, other: &Term, text: String, roundings: u32, magnitude: fn(f64, f64) -> f64) -> Term {
        let magnitudes = self.magnitudes.iter().zip(&other.magnitudes).map(|(&a, &b)| magnitude(a, b)).collect();
        Term { text, magnitudes, roundings: self.roundings + other.roundings + roundings }
    }
}

/// From 0.5 to 2 in magnitude, so that no product overflows or is subnormal.
fn moderate(random: &mut Rng, ty: Scalar) -> Constant {
    Constant::from((random.f64() * 2.0 - 1.0).exp2() * if random.bool() { 1.0 } else { -1.0 }).cast(ty)
}

impl Generator<'_> {
    pub(super) fn rounded_kernel(&mut self) -> (String, Launch) {
        self.note(Feature::ErrorBounds);
        let ty = self.choices.weighted(&[(6, Scalar::F32), (2, Scalar::F64), (2, Scalar::F16), (1, Scalar::BF16)]);
        let (mut random, has_nans) = (Rng::with_seed(self.choices.seed()), self.choices.percent(25));
        let (mut leaves, mut buffers) = (Vec::new(), Vec::new());
        for place in 0..4 {
            let value = |_| match has_nans && place == 3 && random.u32(..16) == 0 {
                true => Constant::from(f32::NAN).cast(ty),
                false => moderate(&mut random, ty),
            };
            let values: Vec<_> = (0..LENGTH).map(value).collect();
            leaves.push(Term::exact(format!("x{place}[i]"), values.iter().copied()));
            buffers.push(Buffer::new(ty, values));
        }
        let scalars = [(); 2].map(|()| moderate(&mut random, ty));
        leaves.extend(
            scalars.iter().enumerate().map(|(place, &value)| Term::exact(format!("a{place}"), [value; LENGTH])),
        );
        for constant in [moderate(&mut random, ty), Constant::from(2.0).cast(ty), Constant::from(-1.0).cast(ty)] {
            leaves.push(Term::exact(literal(constant), [constant; LENGTH]));
        }

        let depth = if ty.bits() == 16 { 2 } else { 3 };
        let mut results = vec![self.term(&leaves, depth, false)];
        results.extend(self.several(60, 3, |this| this.term(&leaves, depth, false)));
        let rounding = (Constant::from_bits(ty, Constant::from(1.0).cast(ty).bits() + 1).to_f64() - 1.0) / 2.0;
        let mut parameters: Vec<_> = (0..buffers.len()).map(|place| format!("x{place}: [{ty}; n]")).collect();
        let (mut body, mut tolerances) = (String::new(), Vec::new());
        for (place, result) in results.iter().enumerate() {
            parameters.push(format!("y{place}: mut [{ty}; n]"));
            body += &format!("y{place}[i] = {};\n", result.text);
            // The interpreter's result has such an error too.
            let relative = 2.0 * f64::from(result.roundings) * rounding;
            // Fast math may cancel an operand against itself, and its NaN goes with it.
            let may_cancel = self.arithmetic == Arithmetic::Fast && result.text.matches("x3").count() > 1;
            let is_open = |place: usize| may_cancel && leaves[3].magnitudes[place].is_nan();
            let tolerance = |place| if is_open(place) { f64::INFINITY } else { relative * result.magnitudes[place] };
            tolerances.push((buffers.len(), (0..LENGTH).map(tolerance).collect()));
            buffers.push(Buffer { ty, bytes: vec![0; LENGTH * ty.bytes()] });
        }
        let arrays = (0..buffers.len()).map(|place| Argument::Array(View::row_major(place, ty, &[LENGTH])));
        let arguments = arrays.chain(scalars.map(Argument::Scalar)).collect();
        let parameters = parameters.join(", ");
        let kernel =
            format!("kernel {KERNEL}({parameters}, a0: {ty}, a1: {ty}) {{\nparallel for i in 0..n {{\n{body}}}\n}}\n");
        (kernel, Launch { arguments, buffers, tolerances, ..Launch::default() })
    }

    /// One that `is_positive` is its own magnitude.
    fn term(&mut self, leaves: &[Term], depth: u32, is_positive: bool) -> Term {
        self.part(|this| {
            let (deeper, signed) = (when(depth > 0, 1), when(depth > 0 && !is_positive, 1));
            let forms = [(1, "leaf"), (5 * deeper, "+"), (6 * deeper, "*"), (2 * deeper, "/"), (deeper, "sqrt")];
            let others = [
                (4 * signed, "-"),
                (signed, "negated"),
                (signed, "min"),
                (signed, "max"),
                (signed, "select"),
                (signed, "fma"),
            ];
            let form = this.choices.weighted(&[&forms[..], &others].concat());
            if form == "leaf" {
                let leaf = this.choices.pick(leaves);
                return if is_positive { Term { text: format!("abs({})", leaf.text), ..leaf } } else { leaf };
            }
            let a = this.term(leaves, depth - 1, is_positive || form == "sqrt");
            let mut second = || this.term(leaves, depth - 1, is_positive || form == "/");
            let infix = |b: &Term| format!("({} {form} {})", a.text, b.text);
            match form {
                "negated" => Term { text: format!("(-({}))", a.text), ..a },
                "sqrt" => Term {
                    text: format!("sqrt({})", a.text),
                    magnitudes: a.magnitudes.iter().map(|magnitude| magnitude.sqrt()).collect(),
                    roundings: a.roundings + ROUNDINGS_OF_AN_ESTIMATE,
                },
                "fma" => {
                    let (b, c) = (second(), second());
                    let text = format!("fma({}, {}, {})", a.text, b.text, c.text);
                    a.with(&b, String::new(), 1, |a, b| a * b).with(&c, text, 1, |a, b| a + b)
                }
                _ => {
                    let b = second();
                    match form {
                        "+" | "-" => a.with(&b, infix(&b), 1, |a, b| a + b),
                        "*" => a.with(&b, infix(&b), 1, |a, b| a * b),
                        "/" => a.with(&b, infix(&b), ROUNDINGS_OF_AN_ESTIMATE, |a, b| a / b),
                        "select" => a.with(&b, format!("select(x0[i] < x1[i], {}, {})", a.text, b.text), 0, f64::max),
                        _ => a.with(&b, format!("{form}({}, {})", a.text, b.text), 0, f64::max),
                    }
                }
            }
        })
    }
}
