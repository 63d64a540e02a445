//! What the emulator says of wrong kernels, in terms of their source.

use wavefit::{Device, DeviceError, EmulatorOptions, Error, FaultKind, Options};

use crate::folder::Folder;
use crate::support::{Trace, emulator, examples, kernel, options, trace};

const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1250"];

/// Runs a loop whose body starts at line 3, with `x` holding 0, 1, 2 and so on. It gives the fault's kind, line and text.
fn fault(device: &Device, block: &str, body: &str, options: &Options) -> Option<(FaultKind, u32, String)> {
    let text = format!("kernel k(x: [i32; n], y: mut [i32; n]) {{\nparallel for i in 0..n {block} {{\n{body}\n}} }}");
    let x = device.upload(&Vec::from_iter(0..7680), &[7680]).unwrap();
    let y = device.upload(&[0; 7680], &[7680]).unwrap();
    match kernel(device, &text, options).launch(&[(&x).into(), (&y).into()]).err()? {
        Error::Device { error: DeviceError::Fault { kind, detail, .. }, location, .. } => {
            Some((kind, location.unwrap().line(), detail))
        }
        error => panic!("{}", error.render()),
    }
}

#[test]
fn a_fault_names_its_line() {
    for device in TARGETS.map(emulator) {
        for (block, body, kind, line) in [
            ("", "let a = x[i];\nlet b = x[a as i64 * 2];\ny[i] = a + b;", FaultKind::BadAccess, 4),
            ("", "let a = x[i];\nlet b = a * a;\ny[i + 4] = b;", FaultKind::BadAccess, 5),
            (
                "",
                "var s = 0 as i32;\nfor j in 0..x[i] as i64 % 9 {\ns += x[i + j];\n}\ny[i] = s;",
                FaultKind::BadAccess,
                5,
            ),
            (
                "block(128)",
                "shared s: [i32; 128];\ns[thread_id(0)] = x[i];\ny[i] = s[127 - thread_id(0)];",
                FaultKind::LdsRace,
                4,
            ),
            (
                "block(128)",
                "y[i] = 1;\nif block_id(0) == 3 && wave_min(thread_id(0)) == 0 {\nbarrier();\n}",
                FaultKind::DivergentBarrier,
                5,
            ),
        ] {
            let (found, at, detail) = fault(&device, block, body, &Options::default()).unwrap();
            // The first wave's read of what nobody has written yet may be met before the race is.
            if found == FaultKind::UndefinedLds && kind == FaultKind::LdsRace {
                assert_eq!(at, 5, "{body}: {detail}");
            } else {
                assert_eq!((found, at), (kind, line), "{body} on {}: {detail}", device.info().id);
            }
        }
    }
}

#[test]
fn an_index_past_a_private_array_is_found() {
    for device in TARGETS.map(emulator) {
        for length in [4, 500] {
            let body = |end: i32| format!("var w: [i32; {length}];\nw[x[i] % {length}] = 1;\ny[i] = w[x[i] % {end}];");
            let (kind, line, detail) = fault(&device, "", &body(length + 1), &Options::default()).unwrap();
            assert_eq!((kind, line), (FaultKind::BadAccess, 5));
            assert_eq!(detail, format!("index [{length}] is out of bounds for `w`, whose shape is [{length}]"));
            assert_eq!(fault(&device, "", &body(length), &Options::default()), None);
        }
    }
}

#[test]
fn an_operation_that_part_of_a_wave_reaches_is_found() {
    for device in TARGETS.map(emulator) {
        for (block, body, line) in [
            (64, "if x[i] % 64 < 10 {\nbarrier();\n}", 4),
            (24, "if x[i] != 1000 {\nbarrier();\n}", 4),
            (64, "if lane_id() < 31 {\ny[i] = wave_sum(x[i]);\n}", 4),
            (128, "for j in 0..1 + i % 2 {\ny[i] += wave_ballot(j > 0) as i32;\n}", 4),
            (128, "for j in 0..4 {\ny[i] += block_sum(1 as i32);\nif x[i] == 700 { break; }\n}", 4),
            (64, "var k = 0;\nfor j in 0..n % 11 + 2 {\nif k < 5 {\ny[i] = wave_max(x[i]);\n}\nk += i % 4;\n}", 6),
        ] {
            let block = format!("block({block})");
            let found = fault(&device, &block, body, &Options::default());
            assert!(matches!(found, Some((FaultKind::DivergentBarrier, at, _)) if at == line), "{body}: {found:?}");
        }
        let whole_waves = "if x[i] % 128 < 64 { y[i] = wave_sum(x[i]); }";
        assert_eq!(fault(&device, "block(128)", whole_waves, &options(|options| options.checked = true)), None);
    }
}

#[test]
fn guards_change_no_result_count_or_print() {
    let text = "kernel k(x: [i32; n], y: mut [i32; n]) { parallel for i in 0..n {
        var w: [i32; 4]; w[x[i]] = 1; y[i] += w[0] + 1; if i == 0 { print(\"once\"); } } }";
    let run = |checks_source| {
        let mut emulator = EmulatorOptions::default();
        emulator.checks_source = checks_source;
        let device = Device::emulator("gfx942".parse().unwrap(), &emulator).unwrap();
        let both = device.upload(&[0, 1, 2, 3], &[4]).unwrap();
        let (kernel, reversed) = (kernel(&device, text, &Options::default()), both.slice(0, 0..4, -1).unwrap());
        device.start_profile().unwrap();
        let lines = trace(&kernel, &[(&reversed).into(), (&reversed).into()]).lines;
        let executed = device.finish_profile().unwrap().kernels()[0].tasks[0].executed.unwrap();
        let values = both.to_vec::<i32>().unwrap();
        let again = kernel.launch_observed(&[(&both).into(), (&both).into()], &mut Trace::default());
        (lines, executed, values, again.is_err())
    };
    let (guarded, plain) = (run(true), run(false));
    assert_eq!((&guarded.0, guarded.1, &guarded.2), (&plain.0, plain.1, &vec![2, 2, 3, 4]));
    assert_eq!((guarded.3, plain.3), (true, false));
}

#[test]
fn no_example_needs_guards() {
    for (name, module, _) in examples() {
        let guarded =
            wavefit_compiler::Program::guarded(&module, &name, "gfx942".parse().unwrap(), &Options::default());
        assert!(guarded.unwrap().is_none(), "{name}");
    }
}

#[test]
fn a_race_on_global_memory_is_found_on_request_with_both_its_lines() {
    let mut options = EmulatorOptions::default();
    options.checks_global_races = true;
    let body = "let next = y[(i + 3000) % n];\nlet sum = next + x[i];\ny[i] = sum;";
    for target in TARGETS {
        let device = Device::emulator(target.parse().unwrap(), &options).unwrap();
        let (kind, line, detail) = fault(&device, "", body, &Options::default()).unwrap();
        assert_eq!((kind, line), (FaultKind::GlobalRace, 5));
        assert!(detail.contains("the earlier instruction comes from test.wf:3:"), "{detail}");
        assert_eq!(fault(&emulator(target), "", body, &Options::default()), None);
    }
}

#[test]
fn the_command_counts_traffic() {
    let ran = Folder::new().json("run saxpy.wf --device emu --races a=2 x=ones:4096 y=ones:4096");
    let executed = &ran["tasks"][0]["executed"];
    assert_eq!((&executed["segments"], &executed["bank_conflicts"]), (&(3 * 4096 * 4 / 64).into(), &0.into()));
}
