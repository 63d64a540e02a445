//! Tests the comparison and the shrinker, by giving the emulator a kernel that differs from the interpreter's.

mod common;

use common::{array, case};
use wavefit_ir::interpret::{Argument, View};
use wavefit_random::{Appended, Case, Choices, Feature, Kind, Stage, check, check_against, generate, shrink};

fn changed(case: &Case, from: &str, to: &str) -> Result<(), (Stage, String)> {
    assert!(case.source.contains(from));
    check_against(case, &case.source.replace(from, to)).map(drop).map_err(|failure| (failure.stage, failure.message))
}

#[track_caller]
fn assert_caught(case: &Case, from: &str, to: &str, expected: &str) {
    check(case).unwrap();
    let (stage, message) = changed(case, from, to).unwrap_err();
    assert!(stage == Stage::Compare && message.contains(expected), "{stage:?}: {message}");
}

#[test]
fn wrong_values_results_and_prints_are_caught() {
    let source = r#"kernel main(x: mut [f32; n]) -> i64 {
        parallel for i in 0..n { x[i] = x[i] * 0.0; print("at {}", i / 2); }
        return n + 1;
    }"#;
    let case = case("gfx942", source, [array([1.0f32, 2.0, f32::NAN, 4.0])]);
    assert_caught(&case, "* 0.0", "* -0.0", "element 0 of buffer 0 is -0.0 (0x80000000), not 0.0 (0x0); 2 more differ");
    assert_caught(&case, "n + 1", "n + 2", "the results are 6 (0x6), not 5 (0x5)");
    assert_caught(&case, "i / 2", "min(i, 1)", r#"number 1 is Some("at 1"), not Some("at 0")"#);
    assert_eq!(changed(&case, "i / 2", "(3 - i) / 2"), Ok(()));
    assert_eq!(changed(&case, "x[i] * 0.0", "select(i == 2, f32_from_bits(0xffc12345), 0.0)"), Ok(()));
}

#[test]
fn an_error_past_its_bound_is_caught() {
    let source = "kernel main(x: mut [f32; n]) { parallel for i in 0..n { x[i] += 0.5; } }";
    let mut case = case("gfx942", source, [array([1.0f32, 2.0])]);
    case.launches[0].tolerances = vec![(0, vec![0.25, 0.125])];
    assert_eq!(changed(&case, "0.5", "0.625"), Ok(()));
    assert_caught(&case, "0.5", "0.75", "element 1 of buffer 0");
    assert_caught(&case, "0.5", "f32_from_bits(0x7fc00000)", "element 0 of buffer 0");
}

#[test]
fn a_write_outside_the_view_is_caught() {
    let mut case =
        case("gfx1100", "kernel main(x: mut [i32; n]) { parallel for i in 0..n { x[i] = 7; } }", [array([0; 5])]);
    case.launches[0].arguments[0] = Argument::Array(View::row_major(0, wavefit::Scalar::I32, &[4]));
    assert_caught(&case, "0..n", "0..n + 1", "element 4 of buffer 0 is 7");
    assert_eq!(changed(&case, "0..n", "0..n + 2").unwrap_err().0, Stage::Launch);
}

#[test]
fn an_assert_must_fail_on_both_sides_alike() {
    let source = r#"kernel main(x: [i32; n]) { parallel for i in 0..n { assert(x[i] != 2, "at {}", i); } }"#;
    let mut case = case("gfx90a", source, [array([1, 2, 3])]);
    assert_eq!(check(&case).unwrap_err().stage, Stage::Reference);
    case.features.insert(Feature::FallibleAssert);
    assert_caught(&case, "!= 2", "!= 4", "came to a normal end");
    assert_caught(&case, "!= 2", "!= 3", "came to `assertion failed: at 2`");
    assert_caught(&case, "assert", "\nassert", "on line 2");
}

#[test]
fn a_list_may_be_in_any_order_but_must_hold_the_same() {
    let source = "kernel main(list: mut [i64; n], count: mut [u32; 1]) {
        parallel for i in 0..3 { list[atomic_add(count[0], 1)] = i + 1; }
    }";
    let mut case = case("gfx1201", source, [array([9i64; 4]), array([0u32])]);
    let [Argument::Array(list), Argument::Array(count)] = &case.launches[0].arguments[..] else {
        panic!("two arrays were given")
    };
    case.launches[0].appended = vec![Appended { list: list.clone(), count: count.clone() }];
    assert_eq!(changed(&case, "i + 1", "3 - i"), Ok(()));
    assert_caught(&case, "i + 1", "max(i, 1)", "element 1 of buffer 0");
    assert_caught(&case, ", 1)]", ", 1) + 1]", "of buffer 0");
}

#[test]
fn a_fault_in_a_large_kernel_shrinks_to_a_few_lines() {
    // The injected fault: the compiler takes every `^` for `|`.
    let fails = |case: &Case| {
        case.source.contains(" ^ ") && changed(case, " ^ ", " | ").is_err_and(|(stage, _)| stage == Stage::Compare)
    };
    let large = (0..).map(|seed| Choices::from_seed(Kind::Program, seed)).find_map(|mut choices| {
        let case = generate(&mut choices);
        (case.source.lines().count() > 40 && fails(&case)).then_some(choices)
    });
    let small = shrink(&large.unwrap(), 1000, fails);
    assert!(fails(&small) && check(&small).is_ok(), "{small}");
    assert!(small.source.lines().count() <= 12 && small.source.matches(" ^ ").count() == 1, "{small}");
}

#[test]
fn edited_decisions_still_give_valid_kernels() {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..60 {
        let mut choices = Choices::from_seed(Kind::Program, seed);
        generate(&mut choices);
        let mut decisions = choices.made().to_vec();
        let start = random.usize(..decisions.len());
        decisions.drain(start..decisions.len().min(start + random.usize(1..9)));
        let case = generate(&mut Choices::replay(Kind::Program, decisions));
        check(&case).unwrap_or_else(|failure| panic!("{failure}\n{case}"));
    }
}
