//! A fixed set of random kernels, and proof that it holds what the generator is meant to make.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use wavefit::{Known, Module, Scalar, Shape, Target};
use wavefit_ir::function::{Function, InstKind};
use wavefit_ir::op::Op;
use wavefit_random::{Case, Choices, Configuration, Feature, KERNEL, Passed, generate, run_seeds};

const SEEDS: Range<u64> = 0..600;

/// Their results are only within some ULP of the interpreter's.
const INEXACT: &str = "rsqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh \
                       tanh erf hypot";

fn cases() -> Vec<Case> {
    SEEDS.map(|seed| generate(&mut Choices::from_seed(seed))).collect()
}

#[test]
fn the_emulator_agrees_with_the_interpreter() {
    let outcomes = Mutex::new((Vec::<Passed>::new(), Vec::new()));
    run_seeds(SEEDS, None, 2, 200, |outcome| match outcome {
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

#[test]
fn the_cpu_agrees_with_the_interpreter() {
    let (cpu, findings) = (wavefit::Device::open("cpu").unwrap(), Mutex::new(Vec::new()));
    run_seeds(0..200, Some(&cpu), 2, 200, |outcome| findings.lock().unwrap().push(outcome.err()));
    let findings = findings.into_inner().unwrap();
    assert_eq!(findings.len(), 200);
    assert_eq!(String::from_iter(findings.iter().flatten().map(ToString::to_string)), "");
}

#[test]
fn spirv_of_random_kernels_is_valid() {
    for seed in 0..150 {
        let case = generate(&mut Choices::from_seed(seed));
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
    let cases = cases();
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
    for case in cases() {
        let module = Module::parse("random.wf", &case.source).unwrap();
        collect(&module, module.kernel(KERNEL).unwrap(), &mut ops, &mut types);
    }
    let missing: BTreeSet<_> = Op::ALL.iter().filter(|op| !ops.contains(op)).map(|op| op.facts().name).collect();
    assert_eq!(missing, INEXACT.split_whitespace().collect());
    let missing: Vec<_> = Scalar::ALL.iter().filter(|ty| !types.contains(ty)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_seeds_cover_the_targets_and_options() {
    let configurations: Vec<_> = cases().into_iter().flat_map(|case| case.configurations).collect();
    for name in ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"] {
        let own: Vec<_> = configurations.iter().filter(|own| own.target.name() == name).collect();
        assert!(own.iter().any(|own| own.options.checked), "{name}");
        assert!(own.iter().any(|own| !own.options.attributes), "{name}");
        assert!(own.iter().any(|own| own.shuffle_seed.is_some()), "{name}");
    }
    assert!(configurations.iter().map(|own| own.target.name()).collect::<BTreeSet<_>>().len() >= 30);
    assert!(configurations.iter().any(|own| own.pins != 0) && configurations.iter().any(|own| own.options.preload));
    assert!(configurations.iter().any(|own| Some(own.wave_size()) != own.target.wave_size()));
}

#[test]
fn recorded_decisions_give_the_same_case() {
    for seed in 0..100 {
        let mut choices = Choices::from_seed(seed);
        let case = generate(&mut choices);
        assert_eq!(generate(&mut Choices::replay(choices.made().to_vec())).to_string(), case.to_string());
    }
}
