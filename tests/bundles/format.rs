//! What the format promises: old files open, and the same input gives the same bytes.

use wavefit::{Bundle, BundleBuilder, Constant, Device, Module, Options, Scalar};
use wavefit_hip_stand_in::StandIn;
use wavefit_ir::op::{Effect, Op};

use crate::support::{Opened, VERSION_1, build, bundle, emulator, example, module, path, target, watch};

/// Runs the fixture's kernel on new arrays and on a view, and checks all that it does.
fn run_tour(bundle: &Bundle, device: &Device) {
    let tour = bundle.kernel(device, "tour").unwrap();
    for (h, w, is_view) in [(3, 10, false), (32, 64, false), (5, 70, true)] {
        let x = match is_view {
            true => device.zeros(Scalar::F32, &[w, h]).unwrap().transpose(&[1, 0]).unwrap().slice(0, 0..h, -1),
            false => device.zeros(Scalar::F32, &[h, w]),
        };
        let (x, counts) = (x.unwrap(), device.zeros(Scalar::I32, &[4]).unwrap());
        let limit = device.upload(&[7i32], &[1]).unwrap();
        let launch =
            |k: i32, gain: f32| watch(&tour, &[k.into(), gain.into(), (&x).into(), (&counts).into(), (&limit).into()]);
        let seen = launch(3, 0.5).unwrap();

        let element = |place: usize| match (place / w, place % w, (place / 3 + 1) as f32) {
            (0, _, value) => -value,
            (1, ..7, _) => 0.0,
            (.., value) => value,
        };
        assert_eq!(x.to_vec::<f32>().unwrap(), (0..h * w).map(element).collect::<Vec<_>>());
        assert_eq!(counts.to_vec::<i32>().unwrap(), [0, 1, 2, 3].map(|first| 7 * (w - first).div_ceil(4) as i32));
        assert_eq!(seen.lines, [format!("{} of {}", 7 * w.div_ceil(4), h * w)]);
        assert_eq!(seen.results, [Constant::from(element(h * w - 1)), 2i64.into()]);

        let error = |k, gain| launch(k, gain).err().unwrap().to_string();
        assert_eq!(error(-2, 0.5), "version_1.wf:5:5: assertion failed: {k} is -2");
        assert_eq!(error(3, 2.0), "`gain` is pinned to 0.5, but the launch gives 2.0");
    }
}

#[test]
fn the_first_version_still_runs() {
    let bundle = Bundle::open(path("tests/bundles/fixtures/version_1.wfb")).unwrap();
    run_tour(&bundle, &emulator("gfx942"));
    let stand_in = StandIn::new("gfx1101");
    run_tour(&bundle, &Device::open_hip_library(stand_in.path(), 0).unwrap());
    // Nothing here runs these two, but their plans and images must still pass the checks.
    for id in ["amdgcnspirv", "sm_80"] {
        assert!(!bundle.code(target(id), "tour").unwrap().is_empty());
    }
}

#[test]
fn stored_mappings_are_still_chosen() {
    let (bundle, device) = (Bundle::open(path("tests/bundles/fixtures/mappings.wfb")).unwrap(), emulator("gfx942"));
    let kernel = bundle.kernel(&device, "row_peaks").unwrap();
    for (h, w, words) in [(2, 70_000, "several blocks share"), (64, 300, "16 threads share"), (3, 5, "")] {
        let values = Vec::from_iter((0..h * w).map(|place: usize| (place * place % 1_000_003) as i32));
        let (x, peaks) = (device.upload(&values, &[h, w]).unwrap(), device.zeros(Scalar::I32, &[h]).unwrap());
        let seen = watch(&kernel, &[(&x).into(), (&peaks).into()]).unwrap();

        let expected = Vec::from_iter(values.chunks(w).map(|row| *row.iter().max().unwrap()));
        assert_eq!(peaks.to_vec::<i32>().unwrap(), expected);
        let mapping = seen.code[0].mapping().join("; ");
        assert!(mapping.starts_with(words) && mapping.is_empty() == words.is_empty(), "{mapping}");
    }
}

#[test]
fn stored_temporaries_tables_structs_and_guesses_still_run() {
    let (bundle, device) = (Bundle::open(path("tests/bundles/fixtures/provided.wfb")).unwrap(), emulator("gfx942"));
    let (cells, total) = (device.zeros(Scalar::U8, &[2, 8]).unwrap(), device.zeros(Scalar::I32, &[]).unwrap());
    bundle.kernel(&device, "settle").unwrap().launch(&[(&cells).into(), (&total).into()]).unwrap();
    // Round r adds 8 r to the total.
    assert_eq!(total.to_vec::<i32>().unwrap(), [120]);
    assert_eq!(cells.reinterpret(Scalar::I32).unwrap().to_vec::<i32>().unwrap(), [5, 21, 5, 19]);
}

#[test]
fn the_fixture_has_every_kind_of_step_and_argument() {
    let plan = Opened::version_1("gfx942.wfb").plan.to_string();
    let steps = "compute move jump jump_unless launch launch_merged fetch return";
    let sources = "register multiplier shift address stride state extent blocks grid";
    for name in steps.split(' ').chain(sources.split(' ')) {
        assert!(plan.contains(&format!("[\"{name}\", ")), "{name}");
    }
    assert!(plan.contains("\"source\": \"reports\""));
}

#[test]
fn what_is_written_today_runs_as_the_fixture_does() {
    let (mut builder, mut options) = (BundleBuilder::new(&[target("gfx90a")]).unwrap(), Options::default());
    options.pinned.push(("gain".into(), 0.5f32.into()));
    builder.add(&module("tests/bundles/fixtures/version_1.wf"), "tour", &options, &[]).unwrap();
    run_tour(&Bundle::from_bytes(builder.finish().unwrap()).unwrap(), &emulator("gfx90a"));
}

#[test]
fn stored_operations_keep_their_names() {
    let stored = "add sub mul div rem shl shr and xor or eq ne lt le gt ge neg not cast select abs min max clamp fma sqrt \
        rsqrt cbrt floor ceil trunc round exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh \
        cosh tanh erf hypot copysign is_nan is_inf count_ones leading_zeros trailing_zeros to_bits float_from_bits";
    for name in stored.split(' ') {
        assert!(Op::ALL.iter().any(|op| op.facts().name == name && op.effect() == Effect::Pure), "{name}");
    }
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let make = |folder: &str, kernels: [&str; 2], targets: [&str; 3], cache| {
        let (mut builder, mut options) = (BundleBuilder::new(&targets.map(target)).unwrap(), Options::default());
        options.cache = cache;
        for name in kernels {
            let text = std::fs::read_to_string(path(&format!("examples/kernels/{name}.wf"))).unwrap();
            builder.add(&Module::parse(&format!("{folder}{name}.wf"), &text).unwrap(), name, &options, &[]).unwrap();
        }
        builder.finish().unwrap()
    };
    let first = make("/home/one/", ["saxpy", "dot"], ["gfx942", "amdgcnspirv", "sm_80"], false);
    for cache in [true, true, false] {
        assert!(make("C:\\other\\", ["dot", "saxpy"], ["sm_80", "gfx942", "amdgcnspirv"], cache) == first);
    }
    assert!(!String::from_utf8_lossy(&first).contains(env!("CARGO_MANIFEST_DIR")));
}

#[test]
fn a_part_is_the_bundle_of_its_target_alone() {
    let saxpy = example("saxpy");
    let parts = bundle(&saxpy, "gfx90a:sramecc+:xnack-,gfx1100").split().unwrap();
    let alone = |name: &str, id| (name.to_owned(), build(&saxpy, id, &[]));
    assert!(parts == [alone("gfx1100.wfb", "gfx1100"), alone("gfx90a.sramecc+.xnack-.wfb", "gfx90a:sramecc+:xnack-")]);
}

#[test]
fn the_header_is_as_the_manual_says() {
    let length = (VERSION_1.len() as u64).to_le_bytes();
    assert_eq!(VERSION_1[..20], [b"\x89WFB\r\n\x1a\n\x01\0\0\0", &length[..]].concat());
}
