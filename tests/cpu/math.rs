//! The functions that the back end writes out as series, against the C library's in `f64`.

use wavefit::{Element, Kernel, Options, Scalar};

use crate::{cpu, kernel, parse};

type Reference = fn(f64) -> f64;

/// Each with its bound in units in the last place.
const FUNCTIONS: [(&str, Reference, f64); 6] = [
    ("exp", f64::exp, 3.0),
    ("exp2", f64::exp2, 3.0),
    ("log", f64::ln, 3.0),
    ("log2", f64::log2, 3.0),
    ("sin", f64::sin, 4.0),
    ("cos", f64::cos, 4.0),
];

/// The edges of the functions' ranges, and the numbers nearest to multiples of a right angle.
fn awkward() -> Vec<f64> {
    let edges =
        [0.0, 1.0, 5e-324, 1e-45, 88.72, 88.73, 103.9, 104.0, 128.0, 149.5, 709.78, 709.79, 745.1, 1024.0, 1074.5];
    let angles =
        (0..30).flat_map(|power| [0, 1, 3].map(|more| f64::from((1 << power) + more) * std::f64::consts::FRAC_PI_2));
    let all = edges.into_iter().chain([f64::MAX, f32::MAX.into(), f64::INFINITY, f64::NAN]).chain(angles);
    all.flat_map(|x| [x, -x]).collect()
}

/// `round` takes a result to the type, and `spacing` is the distance from a number of it to the next.
fn check<T: Element + Copy + Into<f64>>(ty: Scalar, arguments: &[T], round: Reference, spacing: Reference) {
    let device = cpu();
    let x = device.upload(arguments, &[arguments.len()]).unwrap();
    let y = device.zeros(ty, &[arguments.len()]).unwrap();
    for (name, reference, bound) in FUNCTIONS {
        let body = format!("parallel for i in 0..n {{ y[i] = {name}(x[i]); }}");
        kernel(&format!("kernel f(x: [{ty}; n], y: mut [{ty}; n]) {{ {body} }}"))
            .launch(&[(&x).into(), (&y).into()])
            .unwrap();
        for (&argument, got) in arguments.iter().zip(y.to_vec::<T>().unwrap()) {
            let (argument, got): (f64, f64) = (argument.into(), got.into());
            let (exact, rounded) = (reference(argument), round(reference(argument)));
            let is_right = match rounded {
                _ if rounded.is_nan() => got.is_nan(),
                _ if rounded.is_infinite() || exact == 0.0 => got.to_bits() == rounded.to_bits(),
                _ => (got - exact).abs() <= bound * spacing(rounded.abs()),
            };
            assert!(is_right, "{name}({argument:e}) in {ty} is {got:e}, not {exact:e}");
        }
    }
}

#[test]
fn in_f32() {
    let spread = (0..=u32::MAX).step_by(9973).map(f32::from_bits);
    let arguments: Vec<_> = awkward().into_iter().map(|x| x as f32).chain(spread).collect();
    check(Scalar::F32, &arguments, |x| f64::from(x as f32), |x| x - f64::from((x as f32).next_down()));
}

#[test]
fn in_f64() {
    let spread = (0..200_000).map(|step: u64| f64::from_bits(step.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let moderate = (-100_000..100_000).map(|step| f64::from(step) * 0.007_654_321);
    let arguments: Vec<_> = awkward().into_iter().chain(spread).chain(moderate).collect();
    check(Scalar::F64, &arguments, |x| x, |x| x - x.next_down());
}

#[test]
fn what_fast_math_makes_of_a_power_can_be_linked() {
    let module = parse(
        "kernel power(n: [i32; 1], x: [f32; 1], y: [f64; 1]) -> (f32, f64, f32, f64) {
            return (pow(x[0], n[0] as f32), pow(y[0], n[0] as f64), pow(2.0, n[0] as f32), pow(2.0, y[0]));
        }",
    );
    let (device, mut options) = (cpu(), Options::default());
    options.fast_math = true;
    let arrays =
        [device.upload(&[4], &[1]), device.upload(&[3f32], &[1]), device.upload(&[5f64], &[1])].map(Result::unwrap);
    let results = Kernel::new(&device, &module, "power", &options).unwrap().launch(&arrays.each_ref().map(Into::into));
    assert_eq!(results.unwrap(), [81f32.into(), 625f64.into(), 16f32.into(), 32f64.into()]);
}
