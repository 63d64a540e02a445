//! `print`, `assert` and checked mode.

use wavefit::{Device, EmulatorOptions, Options, Scalar};

use crate::support::{FAMILIES, Trace, emulator, kernel, options, trace};

#[test]
fn a_full_buffer_says_how_much_was_dropped() {
    let device = emulator("gfx1100");
    let chatty = kernel(
        &device,
        r#"kernel chatty() { parallel for i in 0..1000 { print("{} {}", i, -i); } print("end"); }"#,
        &Options::default(),
    );
    let mut all = trace(&chatty, &[]).lines;
    assert_eq!(all.pop().unwrap(), "end");
    all.sort_by_key(|line| line.split(' ').next().unwrap().parse::<i32>().unwrap());
    assert_eq!(all, Vec::from_iter((0..1000).map(|i| format!("{i} {}", -i))));

    for bytes in [2400, 2408, 2416] {
        chatty.set_print_buffer_bytes(bytes);
        let mut some = trace(&chatty, &[]);
        assert_eq!((some.lines.pop().unwrap(), some.lines.len(), some.dropped), ("end".into(), 100, 900));
        assert!(some.lines.iter().all(|line| all.contains(line)));
    }
}

#[test]
fn a_failed_assert_stops_the_kernel_and_names_its_place() {
    let text = r#"kernel guarded(x: mut [f32; n]) {
    parallel for i in 0..256 block(128) {
        print("noise");
        assert(i < n, "{} is past {}", i, n);
        barrier();
        x[i] = 1;
    }
    x[0] = 5;
}"#;
    for target in FAMILIES {
        let device = emulator(target);
        let (guarded, x) = (kernel(&device, text, &Options::default()), device.zeros(Scalar::F32, &[256]).unwrap());
        guarded.set_print_buffer_bytes(80);
        let mut seen = Trace::default();
        let error = guarded.launch_observed(&[(&x.slice(0, 0..255, 1).unwrap()).into()], &mut seen).unwrap_err();
        assert_eq!(error.to_string(), "test.wf:4:9: assertion failed: 255 is past 255");
        assert_eq!(seen.lines.len(), 10);
        assert_eq!([0, 255].map(|i| x.to_vec::<f32>().unwrap()[i]), [1.0, 0.0]);
        trace(&guarded, &[(&x).into()]);
        assert_eq!([0, 255].map(|i| x.to_vec::<f32>().unwrap()[i]), [5.0, 1.0]);
    }
}

#[test]
fn checked_mode_names_the_line_the_index_and_the_shape() {
    let device = emulator("gfx942");
    let x = device.zeros(Scalar::I32, &[3, 4]).unwrap();
    for (statement, expected) in [
        ("x[0, i + 1] = 1;", "3:1: assertion failed: index [0, 4] is out of bounds for `x`, whose shape is [3, 4]"),
        (
            "let unused = x[(i - 1) as i8 / 1 * (i == 0) as i8, 0];",
            "3:14: assertion failed: index [-1, 0] is out of bounds for `x`, whose shape is [3, 4]",
        ),
        (
            "atomic_add(x[i / 3 << 32, 0], 1);",
            "3:1: assertion failed: index [4294967296, 0] is out of bounds for `x`, whose shape is [3, 4]",
        ),
        (
            "var own: [i32; 3]; own[i] = 1;",
            "3:20: assertion failed: index [3] is out of bounds for `own`, whose shape is [3]",
        ),
        ("let row = x[i];", "3:11: assertion failed: index 3 is out of bounds for axis 0 of `x`, whose length is 3"),
        (
            "let part = x[0, i..i + 2];",
            "3:12: assertion failed: the range 3..5 is out of bounds for axis 1 of `x`, whose length is 4",
        ),
        ("poke(x[0, 1..], i);", "1:36: assertion failed: index [3] is out of bounds for `x[..]`, whose shape is [3]"),
        (
            "shared tile: [i32; 3]; poke(tile, i);",
            "1:36: assertion failed: index [3] is out of bounds for `tile`, whose shape is [3]",
        ),
    ] {
        let text = format!(
            "fn poke(a: mut [i32; k], i: i64) {{ a[i] = 1; }}\nkernel k(x: mut [i32; h, w]) {{ parallel for i in 0..w block(4) {{\n{statement} }} }}"
        );
        let error =
            kernel(&device, &text, &options(|options| options.checked = true)).launch(&[(&x).into()]).unwrap_err();
        assert_eq!(error.to_string(), format!("test.wf:{expected}"));
    }
}

#[test]
fn sizes_that_a_function_shares_must_agree() {
    let device = emulator("gfx942");
    let text = "fn last(a: [i32; k], b: [i32; k]) -> i32 { return a[k - 1] + b[k - 1]; }\nkernel k(x: [i32; n], y: [i32; m]) -> i32 { return last(x, y); }";
    let (sum, x) = (kernel(&device, text, &Options::default()), device.upload(&[1, 2, 3], &[3]).unwrap());
    assert_eq!(sum.launch(&[(&x).into(), (&x).into()]).unwrap(), [6.into()]);
    let error = sum.launch(&[(&x).into(), (&x.slice(0, 0..2, 1).unwrap()).into()]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "test.wf:2:52: assertion failed: the array for `b` of `last` has 2 elements on axis 0, where 3 are needed"
    );
}

#[test]
fn asserts_and_prints_come_before_the_hosts_later_work() {
    let mut limited = EmulatorOptions::default();
    limited.instruction_limit = 100_000;
    let device = Device::emulator("gfx942".parse().unwrap(), &limited).unwrap();
    let x = device.zeros(Scalar::I64, &[4]).unwrap();
    let launch = |body: String, seen: &mut Trace| {
        let text = format!(
            "fn count(step: i64) -> i64 {{ var s = 0; loop {{ if s >= 100 {{ return s; }} s += step; }} }}
            kernel k(step: i64, x: mut [i64; n]) {{ {body} }}"
        );
        let kernel = kernel(&device, &text, &options(|options| options.checked = true));
        kernel.launch_observed(&[0i64.into(), (&x).into()], seen).unwrap_err().to_string()
    };
    for later in [
        "var s = 0; while s < 100 { s += step; } x[0] = s;",
        "if step < 5 { x[0] = 1; } x[1] = count(step);",
        "var s = 1; if step < 5 { for i in step..1 << 60 { s *= 3; } } x[0] = s;",
        "parallel for i in 0..count(step) { x[0] = 1; }",
        "parallel for i in 0..step + 5 block(4) { barrier(); }",
    ] {
        for guard in ["assert(step > 0);", "for i in 0..n { assert(x[i] < step); }", "x[step - 1] = 0;"] {
            let message = launch(format!("{guard} {later}"), &mut Trace::default());
            assert!(message.contains("assertion failed"), "{guard} {later}: {message}");
        }
    }
    let mut seen = Trace::default();
    assert!(launch(r#"print("start"); while step == 0 { }"#.into(), &mut seen).contains("may never end"));
    assert_eq!(seen.lines, ["start"]);
}
