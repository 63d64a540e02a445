//! The comparisons.

use fastrand::Rng;
use wavefit::{Derivative, Device, Differentiation, Mode, Module, Scalar, differentiate};

use super::Problem;
use super::run::{Launch, Numbers};

/// The steps of central differences. The second is for where the first crosses a kink or a jump.
const STEPS: [f64; 2] = [1e-5, 1e-7];
/// How far a derivative may be from a difference, and from what only rounds in another way. Both are relative to the
/// largest number compared, or to one.
const DIFFERENCE_ERROR: f64 = 1e-6;
const ROUNDING_ERROR: f64 = 1e-9;

/// What came of a problem whose derivatives agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checked {
    /// The differences of two steps disagreed with each other, as at a kink, so they could judge nothing.
    pub is_rough: bool,
    /// As that, for the second derivative.
    pub is_gradient_rough: bool,
    /// Some output changes with some input by other than passing it on.
    pub varies: bool,
}

/// An error says what disagrees.
pub fn check(problem: &Problem, devices: &[Device]) -> Result<Checked, String> {
    let module = Module::parse("gradients.wf", &problem.source).map_err(|error| error.render())?;
    let signature = module.signature("k").map_err(|error| error.render())?;
    let place_of = |name: &str| signature.parameters.iter().position(|own| own.name == name);
    let home = |place| {
        problem.same.filter(|[_, second]| place_of(second) == Some(place)).and_then(|[first, _]| place_of(first))
    };
    let homes = (0..signature.parameters.len()).map(|place| home(place).unwrap_or(place)).collect();
    let original = Launch { module: &module, signature, size: problem.size, homes };
    let rng = &mut Rng::with_seed(problem.seed);
    let point = arguments(&original, rng);

    let forward =
        Pushed::along(problem, &original, &point, devices, rng).map_err(|why| format!("forward mode: {why}"))?;
    let derivative = derive(problem, &original, Mode::Reverse)?;
    let reverse = extended(&original, &derivative)?;
    let given = [point.clone(), arguments(&reverse, rng).split_off(point.len())].concat();
    let found = run_everywhere(&reverse, &given, devices).map_err(|why| format!("reverse mode: {why}"))?;
    if found[..point.len()] != point {
        return Err("reverse mode has changed its arguments".into());
    }

    // The products of each with the other's direction are the same sum.
    let (mut forwards, mut backwards) = (Vec::new(), Vec::new());
    for (number, &place) in derivative.parameters.iter().enumerate().filter(|&(_, &own)| original.homes[own] == own) {
        forwards.extend(given[point.len() + number].iter().zip(&forward.change[place]).map(|(a, b)| a * b));
        backwards.extend(found[point.len() + number].iter().zip(&forward.direction[place]).map(|(a, b)| a * b));
    }
    let results = original.signature.results.iter().zip(&forward.change[point.len()..]).filter(|(ty, _)| ty.is_float());
    forwards.extend(results.zip(&given[point.len() + derivative.parameters.len()..]).map(|((_, a), b)| a[0] * b[0]));
    let scale = forwards.iter().chain(&backwards).fold(1.0, |most: f64, term| most.max(term.abs()));
    let [forwards, backwards] = [forwards, backwards].map(|terms| terms.iter().sum::<f64>());
    if !is_near(forwards, backwards, ROUNDING_ERROR * scale) {
        return Err(format!("forward mode gives the product {forwards}, and reverse mode {backwards}"));
    }

    let second =
        Pushed::along(problem, &reverse, &given, &[], rng).map_err(|why| format!("forward over reverse: {why}"))?;
    let is_passed_on = |(place, change): (usize, &Vec<f64>)| {
        change
            .iter()
            .enumerate()
            .all(|(at, &own)| own == 0.0 || forward.direction.get(place).is_some_and(|all| all[at] == own))
    };
    let varies = !forward.change.iter().enumerate().all(is_passed_on);
    Ok(Checked { is_rough: forward.is_rough, is_gradient_rough: second.is_rough, varies })
}

fn derive(problem: &Problem, launch: &Launch<'_>, mode: Mode) -> Result<Derivative, String> {
    let mut request = Differentiation::new(mode);
    request.arrays_are_apart = problem.arrays_are_apart;
    let derivative =
        differentiate(launch.module, &launch.signature.kernel, &request).map_err(|error| error.render())?;
    let text = derivative.module.to_string();
    Module::parse("derived.wf", &text).map_err(|error| format!("its text does not parse: {}", error.render()))?;
    Ok(derivative)
}

/// The launch of a derivative, whose tangents or adjoints are one array where the original's arrays are.
fn extended<'m>(launch: &Launch<'_>, derivative: &'m Derivative) -> Result<Launch<'m>, String> {
    let signature = derivative.module.signature(&derivative.kernel).map_err(|error| error.render())?;
    let (mut homes, count) = (launch.homes.clone(), launch.homes.len());
    let number = |place: usize| derivative.parameters.iter().position(|&own| own == launch.homes[place]);
    homes.extend(derivative.parameters.iter().filter_map(|&place| Some(count + number(place)?)));
    homes.extend(homes.len()..signature.parameters.len());
    Ok(Launch { module: &derivative.module, signature, size: launch.size, homes })
}

fn arguments(launch: &Launch<'_>, rng: &mut Rng) -> Numbers {
    let mut numbers = Numbers::new();
    for (place, parameter) in launch.signature.parameters.iter().enumerate() {
        let count = launch.shape(place).map_or(1, |shape| shape.iter().product());
        numbers.push(match parameter.ty {
            _ if launch.homes[place] != place => numbers[launch.homes[place]].clone(),
            Scalar::F64 => (0..count).map(|_| 2.0 * rng.f64() - 1.0).collect(),
            Scalar::U8 => (0..count / 8).map(|_| 2.0 * rng.f64() - 1.0).collect(),
            _ if parameter.is_array() => (0..count).map(|_| rng.usize(..launch.size) as f64).collect(),
            _ => vec![launch.size as f64],
        });
    }
    numbers
}

fn is_near(a: f64, b: f64, error: f64) -> bool {
    (a - b).abs() <= error
}

/// An error names the first number that is further from the expected one than a share of the largest.
fn compare(found: &[Vec<f64>], expected: &[Vec<f64>], error: f64) -> Result<(), String> {
    let scale = expected.iter().flatten().fold(1.0, |most: f64, own| most.max(own.abs()));
    for (place, (found, expected)) in found.iter().zip(expected).enumerate() {
        if let Some(at) = (0..found.len()).find(|&at| !is_near(found[at], expected[at], error * scale)) {
            return Err(format!("element {at} of argument or result {place} is {}, not {}", found[at], expected[at]));
        }
    }
    Ok(())
}

/// Gives what the interpreter does, which each device must do too.
fn run_everywhere(launch: &Launch<'_>, numbers: &[Vec<f64>], devices: &[Device]) -> Result<Numbers, String> {
    let expected = launch.run(None, numbers)?;
    for device in devices {
        let outcome = launch.run(Some(device), numbers).and_then(|found| compare(&found, &expected, ROUNDING_ERROR));
        outcome.map_err(|why| format!("on {}: {why}", device.info().name))?;
    }
    Ok(expected)
}

/// What forward mode makes of a direction. Where there is no derivative, both have zeros.
struct Pushed {
    direction: Numbers,
    change: Numbers,
    is_rough: bool,
}

impl Pushed {
    fn along(
        problem: &Problem,
        launch: &Launch<'_>,
        point: &Numbers,
        devices: &[Device],
        rng: &mut Rng,
    ) -> Result<Pushed, String> {
        let derivative = derive(problem, launch, Mode::Forward)?;
        let (forward, count) = (extended(launch, &derivative)?, point.len());
        let tangents = arguments(&forward, rng).split_off(count);
        let found = run_everywhere(&forward, &[&point[..], &tangents].concat(), devices)?;
        let (after, results) = found.split_at(count + tangents.len());
        let (results, result_tangents) = results.split_at(launch.signature.results.len());
        let plain = launch.run(None, point)?;
        compare(&[&after[..count], results].concat(), &plain, ROUNDING_ERROR)
            .map_err(|why| format!("its values: {why}"))?;

        let zeros = |like: &Numbers| Vec::from_iter(like.iter().map(|own| vec![0.0; own.len()]));
        let (mut direction, mut change) = (zeros(point), zeros(&plain));
        for (number, &place) in derivative.parameters.iter().enumerate() {
            (direction[place], change[place]) = (tangents[number].clone(), after[count + number].clone());
        }
        let floats = launch.signature.results.iter().enumerate().filter(|(_, ty)| ty.is_float());
        floats.zip(result_tangents).for_each(|((place, _), tangent)| change[count + place] = tangent.clone());

        let mut differences = Vec::new();
        for step in STEPS {
            let [above, below] =
                [step, -step].map(|step| launch.run(None, &combined(point, &direction, |a, b| a + step * b)));
            let difference = combined(&above?, &below?, |a, b| (a - b) / (2.0 * step));
            match compare(&change, &difference, DIFFERENCE_ERROR) {
                Ok(()) => return Ok(Pushed { direction, change, is_rough: false }),
                Err(why) => differences.push((difference, why)),
            }
        }
        match compare(&differences[0].0, &differences[1].0, DIFFERENCE_ERROR) {
            Ok(()) => Err(format!("against differences, {}", differences[0].1)),
            Err(_) => Ok(Pushed { direction, change, is_rough: true }),
        }
    }
}

fn combined(a: &Numbers, b: &Numbers, combine: impl Fn(f64, f64) -> f64) -> Numbers {
    a.iter().zip(b).map(|(a, b)| a.iter().zip(b).map(|(&a, &b)| combine(a, b)).collect()).collect()
}
