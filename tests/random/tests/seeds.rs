//! A fixed set of random kernels, and proof that it holds what the generator is meant to make.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use clap::ValueEnum;
use wavefit::{Device, Known, Module, Scalar, Shape, Target};
use wavefit_ir::function::{Function, InstKind};
use wavefit_ir::op::Op;
use wavefit_random::{Case, Choices, Configuration, Feature, KERNEL, Kind, Passed, generate, run_seeds};

const SEEDS: Range<u64> = 0..600;

/// Their results are only within some ULP of the interpreter's.
const INEXACT: &str = "rsqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh \
                       tanh erf hypot";

/// Only differentiation reads them, and the kernels of `gradients` have them.
const OF_DERIVATIVES: [&str; 2] = ["stop_gradient", "with_slope"];

fn cases() -> Vec<Case> {
    SEEDS.map(|seed| generate(&mut Choices::from_seed(Kind::Program, seed))).collect()
}

#[test]
fn the_emulator_agrees_with_the_interpreter() {
    let outcomes = Mutex::new((Vec::<Passed>::new(), Vec::new()));
    run_seeds(Kind::Program, SEEDS, None, 2, 200, |outcome| match outcome {
        Ok(passed) => outcomes.lock().unwrap().0.push(passed),
        Err(finding) => outcomes.lock().unwrap().1.push(finding.to_string()),
    });
    let (passed, findings) = outcomes.into_inner().unwrap();
    assert!(findings.is_empty(), "{}", findings.join("\n"));

    let count = |holds: &dyn Fn(&Passed) -> bool| passed.iter().filter(|passed| holds(passed)).count();
    assert_eq!(passed.len(), SEEDS.count());
    for shape in [Shape::Loop, Shape::Guard, Shape::Exact, Shape::Serial] {
        assert!(count(&|passed| passed.shapes.contains(&shape)) >= 30, "few tasks had the shape {shape}");
    }
    assert!(count(&|passed| passed.was_wide) >= 15, "few kernels had wide accesses");
    assert!(count(&|passed| passed.lines > 0) >= 30, "few kernels printed");
    // A kernel that stops leaves no memory to compare, so there must not be many.
    let stopped = count(&|passed| passed.stopped);
    assert!((5..60).contains(&stopped), "{stopped} kernels stopped");
}

fn assert_all_pass(kind: Kind, count: u64, device: Option<&Device>) -> Vec<Passed> {
    let outcomes = Mutex::new(Vec::new());
    run_seeds(kind, 0..count, device, 2, 200, |outcome| outcomes.lock().unwrap().push(outcome));
    let outcomes = outcomes.into_inner().unwrap();
    assert_eq!(outcomes.len() as u64, count);
    assert_eq!(String::from_iter(outcomes.iter().filter_map(|own| own.as_ref().err()).map(ToString::to_string)), "");
    outcomes.into_iter().flatten().collect()
}

#[test]
fn the_emulator_agrees_on_idioms_and_keeps_to_error_bounds() {
    assert_all_pass(Kind::Formula, 600, None);
    assert_all_pass(Kind::Rounded, 200, None);
}

#[test]
fn the_emulator_agrees_on_every_mapping_of_loop_nests() {
    let passed = assert_all_pass(Kind::Nest, 400, None);
    let steps = [
        "it fuses",
        "in registers",
        "becomes an axis",
        "lanes follow axis",
        "axes are collapsed",
        "become a reduction",
        "as neighbouring lanes",
        "keep the row in registers",
        "while lanes follow",
        "several blocks share",
        "two rows",
        "run empty",
        "transposes",
        "and loads",
        "share their loads",
        "combine their atomics",
    ];
    let is_rare =
        |step: &&str| passed.iter().filter(|own| own.mappings.iter().any(|words| words.contains(step))).count() < 2;
    assert_eq!(Vec::from_iter(steps.into_iter().filter(is_rare)), [""; 0], "these were hardly launched");
}

#[test]
fn the_emulator_agrees_on_fragments_and_on_plain_products() {
    assert_all_pass(Kind::Fragment, 60, None);
    let passed = assert_all_pass(Kind::Product, 60, None);
    let by_instructions = |own: &&Passed| own.mappings.iter().any(|words| words.contains("matrix instructions"));
    assert!(passed.iter().filter(by_instructions).count() >= 10, "few products had matrix instructions");
}

#[test]
fn the_emulator_agrees_on_views() {
    assert_all_pass(Kind::View, 100, None);
}

#[test]
fn the_emulator_agrees_on_solvers() {
    assert_all_pass(Kind::Solver, 60, None);
}

#[test]
fn the_cpu_agrees_with_the_interpreter() {
    let cpu = Device::open("cpu").unwrap();
    let counts = [
        (Kind::Program, 200),
        (Kind::Formula, 200),
        (Kind::Rounded, 100),
        (Kind::Nest, 150),
        (Kind::Fragment, 30),
        (Kind::View, 40),
        (Kind::Solver, 30),
    ];
    for (kind, count) in counts {
        assert_all_pass(kind, count, Some(&cpu));
    }
}

#[test]
fn spirv_of_random_kernels_is_valid() {
    for seed in 0..150 {
        let case = generate(&mut Choices::from_seed(Kind::Program, seed));
        let (module, options) =
            (Module::parse("random.wf", &case.source).unwrap(), Configuration::new(Target::SPIRV).options);
        let code = wavefit::compile(&module, KERNEL, Target::SPIRV, &options, &Known::new()).unwrap();
        let mut validator =
            Command::new("spirv-val").arg("-").stdin(Stdio::piped()).spawn().expect("this test needs spirv-val");
        validator.stdin.take().unwrap().write_all(code.code_object()).unwrap();
        assert!(validator.wait().unwrap().success(), "seed {seed}:\n{}", case.source);
    }
}

#[test]
fn the_seeds_cover_every_feature() {
    let others = [Kind::Formula, Kind::Rounded, Kind::Nest, Kind::Fragment, Kind::View]
        .map(|kind| (0..50).map(move |seed| generate(&mut Choices::from_seed(kind, seed))));
    let cases: Vec<_> = cases().into_iter().chain(others.into_iter().flatten()).collect();
    let count = |feature: &Feature| cases.iter().filter(|case| case.features.contains(feature)).count();
    let rare: Vec<_> = Feature::ALL.iter().filter(|feature| count(feature) < 2).collect();
    assert!(rare.is_empty(), "in fewer than two kernels: {rare:?}");
}

/// Adds the operations of a function and of its callees, and the types that they give.
fn collect(module: &Module, function: &Function, ops: &mut Vec<Op>, types: &mut Vec<Scalar>) {
    for inst in function.all_insts() {
        match function.kind(inst) {
            InstKind::Op(op) => {
                ops.push(op);
                types.extend(function.results(inst).iter().map(|&result| function.ty(result)));
            }
            InstKind::Call(callee) => collect(module, module.function(callee), ops, types),
            _ => {}
        }
    }
}

#[test]
fn the_seeds_cover_every_exact_operation_and_every_type() {
    let (mut ops, mut types) = (Vec::new(), Vec::new());
    for case in cases().into_iter().chain((0..60).map(|seed| generate(&mut Choices::from_seed(Kind::Fragment, seed)))) {
        let module = Module::parse("random.wf", &case.source).unwrap();
        collect(&module, module.kernel(KERNEL).unwrap(), &mut ops, &mut types);
    }
    let missing: BTreeSet<_> = Op::ALL.iter().filter(|op| !ops.contains(op)).map(|op| op.facts().name).collect();
    assert_eq!(missing, INEXACT.split_whitespace().chain(OF_DERIVATIVES).collect());
    let missing: Vec<_> = Scalar::ALL.iter().filter(|ty| !types.contains(ty)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_seeds_cover_the_targets_and_options() {
    let configurations: Vec<_> = cases().into_iter().flat_map(|case| case.configurations).collect();
    for name in
        ["gfx803", "gfx900", "gfx1010", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
    {
        let own: Vec<_> = configurations.iter().filter(|own| own.target.name() == name).collect();
        assert!(own.iter().any(|own| own.options.checked), "{name}");
        assert!(own.iter().any(|own| !own.options.attributes), "{name}");
        assert!(own.iter().any(|own| own.options.fuse && !own.options.fast_math), "{name}");
        assert!(own.iter().any(|own| own.options.fast_math), "{name}");
        assert!(own.iter().any(|own| own.shuffle_seed.is_some()), "{name}");
    }
    assert!(configurations.iter().map(|own| own.target.name()).collect::<BTreeSet<_>>().len() >= 30);
    assert!(configurations.iter().any(|own| own.pins != 0) && configurations.iter().any(|own| own.options.preload));
    assert!(configurations.iter().any(|own| Some(own.wave_size()) != own.target.wave_size()));
}

#[test]
fn recorded_decisions_give_the_same_case() {
    for (seed, kind) in (0..150).zip(Kind::value_variants().iter().copied().cycle()) {
        let mut choices = Choices::from_seed(kind, seed);
        let case = generate(&mut choices);
        assert_eq!(generate(&mut Choices::replay(kind, choices.made().to_vec())).to_string(), case.to_string());
    }
}
