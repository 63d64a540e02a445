//! Views: what they cost, and how they meet fragments and checked mode. `tests/language/views.wf` has their meaning.

use wavefit::{Known, Options, Scalar};

use crate::support::{compile, emulator, kernel, options, parse};

#[test]
fn a_kernel_of_rows_gets_the_code_of_the_plain_one() {
    let dot = "fn dot(a: [f16; k], b: [f16; k]) -> f32 {
        var sum = 0.0;
        for l in 0..k { sum += a[l] as f32 * b[l] as f32; }
        return sum;
    }";
    let plain = "var sum = 0.0; for l in 0..k { sum += a[i, l] as f32 * b[j, l] as f32; } y[i, j] = sum;";
    let [viewed, plain] = ["let row = y[i]; row[j] = dot(a[i], b[j]);", plain].map(|body| {
        let text = format!(
            "kernel product(a: [f16; n, k], b: [f16; m, k], y: mut [f32; n, m]) {{
                parallel for (i, j) in (0..n, 0..m) {{ {body} }}
            }} {dot}"
        );
        let known = Known::new().size("n", 4096).size("m", 4096).size("k", 4096);
        let code = compile(&parse(&text), "gfx942", &options(|own| own.reorder = true), &known).unwrap();
        String::from_iter(code.tasks().map(|(task, _)| task.assembly().unwrap()))
    });
    assert!(plain.contains("v_mfma"));
    assert_eq!(viewed, plain);
}

#[test]
fn a_row_that_a_variable_never_gets_need_not_exist() {
    let device = emulator("gfx942");
    let text = "kernel k(x: [i32; rows, 3], y: [i32; n]) -> i64 {
        var row = y;
        if rows > 0 { row = x[0]; }
        return len(row);
    }";
    let (checked, y) =
        (kernel(&device, text, &options(|own| own.checked = true)), device.zeros(Scalar::I32, &[5]).unwrap());
    for (rows, length) in [(0, 5i64), (2, 3)] {
        let x = device.zeros(Scalar::I32, &[rows, 3]).unwrap();
        assert_eq!(checked.launch(&[(&x).into(), (&y).into()]).unwrap(), [length.into()]);
    }
}

#[test]
fn a_fragment_needs_the_last_two_axes_whole() {
    let copying = |view: &str| {
        format!(
            "kernel k(x: [f32; 2, 16, 16], y: mut [f32; 16, 16]) {{ parallel for lane in 0..64 block(64) {{
                let matrix = {view};
                fragment_store(y[0, 0], fragment_load(matrix[0, 0], 16, 16));
            }} }}"
        )
    };
    let device = emulator("gfx942");
    let values = Vec::from_iter((0..512).map(|number| number as f32));
    let (x, y) = (device.upload(&values, &[2, 16, 16]).unwrap(), device.zeros(Scalar::F32, &[16, 16]).unwrap());
    kernel(&device, &copying("x[1]"), &Options::default()).launch(&[(&x).into(), (&y).into()]).unwrap();
    assert_eq!(y.to_vec::<f32>().unwrap(), values[256..]);

    let error = compile(&parse(&copying("x[1, 2..]")), "gfx942", &Options::default(), &Known::new()).unwrap_err();
    assert!(error.to_string().starts_with("test.wf:3:41: a fragment must lie along the last two axes"), "{error}");
}
