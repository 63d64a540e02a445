//! A fixed set of random kernels.

use std::collections::BTreeSet;

use wavefit::Device;
use wavefit_ir::op::{Class, Op};
use wavefit_random::gradients::{Checked, Problem, check, check_values, generate};
use wavefit_random::{Choices, Kind};

const SEEDS: u64 = 120;

fn checked(seed: u64, devices: &[Device]) -> Checked {
    let problem = generate(seed);
    check(&problem, devices).unwrap_or_else(|why| panic!("{why}\n{problem}"))
}

#[test]
fn both_modes_agree_with_differences_on_the_interpreter() {
    let all = Vec::from_iter((0..SEEDS).map(|seed| checked(seed, &[])));
    let count = |holds: fn(&Checked) -> bool| all.iter().filter(|own| holds(own)).count();
    assert!(count(|own| own.varies) >= 100, "few kernels had a derivative");
    assert!(count(|own| own.is_rough || own.is_gradient_rough) <= 3, "differences could not judge many");
}

#[test]
fn the_cpu_and_the_emulator_agree_with_the_interpreter() {
    let devices = ["cpu", "emu:gfx942"].map(|name| Device::open(name).unwrap());
    let is_short = |&seed: &u64| {
        let source = generate(seed).source;
        source.len() < 2000 && source.contains("parallel") && source.contains("'l")
    };
    let varied = (0..).filter(is_short).take(4).filter(|&seed| checked(seed, &devices).varies);
    assert!(varied.count() >= 3);
}

#[test]
fn a_derivative_that_is_slightly_wrong_is_found() {
    let source =
        |slope: &str| format!("kernel k(a: f64) -> f64 {{ return with_slope(stop_gradient(a * a), a, {slope}); }}");
    let outcome = |slope| check(&Problem { source: source(slope), size: 1, seed: 4, ..Problem::default() }, &[]);
    assert!(outcome("2.0 * a").is_ok());
    assert!(outcome("2.001 * a").is_err_and(|why| why.starts_with("forward mode: against differences")));
    assert!(outcome("2.0 * stop_gradient(a)").is_err_and(|why| why.starts_with("forward over reverse: against")));
}

#[test]
fn kernels_of_every_type_and_layout_keep_their_values_or_are_refused() {
    for kind in [Kind::Program, Kind::Nest, Kind::View, Kind::Solver] {
        let derived = (0..25).map(|seed| {
            let case = wavefit_random::generate(&mut Choices::from_seed(kind, seed));
            check_values(&case, &[]).unwrap_or_else(|why| panic!("{kind:?} {seed}: {why}\n{case}"))
        });
        assert!(derived.sum::<usize>() >= 20, "few of {kind:?} had derivatives");
    }
}

#[test]
fn the_seeds_have_every_float_function_and_every_construct() {
    let text = String::from_iter((0..SEEDS).map(|seed| generate(seed).source));
    let functions = Op::ALL.iter().map(|op| op.facts()).filter(|facts| facts.class == Class::Float);
    let missing =
        BTreeSet::from_iter(functions.map(|facts| facts.name).filter(|name| !text.contains(&format!("{name}("))));
    assert_eq!(missing, BTreeSet::from(["ceil", "is_inf", "is_nan", "round", "trunc"]));
    let constructs = "while;break;continue;return a;5 * k;atomic_add;atomic_sub;atomic_max;sin(c;block_scan_add;block_m;\
                      wave_m;wave_shuffle;(v, other);.at.y";
    for construct in constructs.split(';') {
        assert!(text.contains(construct), "no kernel has `{construct}`");
    }
}

#[test]
fn loads_on_both_sides_of_a_guarded_block_are_not_one_clause() {
    let problem = wavefit_random::gradients::generate_within(10, 3);
    assert!(problem.source.contains("for j1 in 0..k - 5"), "the seed gives another kernel now:\n{problem}");
    check(&problem, &[Device::open("emu:gfx942").unwrap()]).unwrap();
}

#[test]
fn a_loop_with_a_tangle_of_invariants_compiles_for_the_cpu() {
    let problem = wavefit_random::gradients::generate_within(3_000_078, 3);
    assert!(problem.source.contains("search(cosh(sin(a)), search("), "the seed gives another kernel now:\n{problem}");
    check(&problem, &[Device::open("cpu").unwrap()]).unwrap();
}
