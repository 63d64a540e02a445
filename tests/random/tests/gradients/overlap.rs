//! A launch checks how the arrays of a derived kernel overlap.

use wavefit::{Array, Device, Kernel, Mode, Options, Scalar};

use super::derive;

const SQUARE: &str = "kernel k(x: [f64; n], y: mut [f64; n]) { parallel for i in 0..n { y[i] = x[i] * x[i]; } }";

#[test]
fn derivatives_must_overlap_as_their_arrays_do() {
    let device = Device::open("cpu").unwrap();
    let [a, b, c, d] = [(); 4].map(|()| device.zeros(Scalar::F64, &[4]).unwrap());
    let (reversed, repeated) = (c.view(3, &[4], &[-1]).unwrap(), d.view(0, &[4], &[0]).unwrap());
    let cases: [(bool, [&Array; 4], Option<&str>); 10] = [
        (true, [&a, &b, &c, &d], None),
        (false, [&a, &b, &c, &d], None),
        (false, [&a, &a, &c, &c], None),
        (true, [&a, &a, &c, &c], Some("`y` must be apart from `x`, as was promised")),
        (false, [&a, &a, &c, &d], Some("`y` must be apart from `x`, unless")),
        (false, [&a, &a, &c, &reversed], Some("`y` must be apart from `x`, unless")),
        (false, [&a, &b, &c, &c], Some("must be apart from `x_")),
        (false, [&a, &b, &c, &b], Some("must be apart from `y`")),
        (false, [&a, &b, &c, &repeated], Some("overlaps itself just as `y` does")),
        (true, [&a, &b, &c, &repeated], Some("no two indices name one element")),
    ];
    for mode in [Mode::Forward, Mode::Reverse] {
        for (are_apart, arrays, words) in cases {
            let derived = derive(SQUARE, mode, are_apart).unwrap();
            let kernel = Kernel::new(&device, &derived.module, &derived.kernel, &Options::default()).unwrap();
            match (kernel.launch(&arrays.map(Into::into)), words) {
                (Err(error), Some(words)) => assert!(error.to_string().contains(words), "{error}"),
                (outcome, _) => assert!(outcome.is_ok() && words.is_none(), "{mode:?} {words:?}: {outcome:?}"),
            }
        }
    }
}
