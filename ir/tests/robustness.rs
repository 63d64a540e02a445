//! No text makes the parser panic, and no damage to a function the verifier.

use cranelift_entity::EntityRef;
use proptest::prelude::*;
use proptest::sample::Index;
use wavefit_ir::function::{InstKind, RegionId, ValueId};
use wavefit_ir::interpret::{Argument, Interpreter};
use wavefit_ir::op::Op;
use wavefit_ir::{ErrorKind, Module, verify};

/// All of the first version of the language. It must parse, and mean the same, in every release.
const FIXTURE: &str = include_str!("fixtures/language_1.wf");

fn words(text: &str) -> Vec<&str> {
    let starts: Vec<_> = text
        .char_indices()
        .filter(|&(_, c)| !c.is_alphanumeric() && c != '_')
        .flat_map(|(at, c)| [at, at + c.len_utf8()])
        .collect();
    starts.windows(2).map(|pair| &text[pair[0]..pair[1]]).filter(|word| !word.is_empty()).collect()
}

/// A text is either refused with a message, or prints to one that reads back the same.
fn read(text: &str) -> Result<(), TestCaseError> {
    match Module::parse("k.wf", text) {
        Err(error) => {
            prop_assert!(!matches!(error.kind(), ErrorKind::Malformed { .. }), "{}", error.render());
            prop_assert!(error.render().contains("k.wf:"), "{}", error.render());
        }
        Ok(module) => {
            let again = Module::parse("printed.wf", &module.to_string())
                .map_err(|error| TestCaseError::fail(error.render()))?;
            prop_assert_eq!(again.to_string(), module.to_string());
        }
    }
    Ok(())
}

#[test]
fn the_first_version_of_the_language_still_reads() {
    read(FIXTURE).unwrap();
    insta::assert_snapshot!(Module::parse("language_1.wf", FIXTURE).unwrap().to_string());
}

#[test]
fn the_verifier_finds_what_a_faulty_pass_would_leave() {
    let module =
        Module::parse("k.wf", "kernel k(x: mut [i32; n]) { if n > 0 { x[0] = x[1] + 1; } x[1] = 2; }").unwrap();
    let kernel = module.kernel("k").unwrap();
    let insts: Vec<_> = kernel.all_insts().collect();
    let (add, last_store) = (insts[3], insts[insts.len() - 2]);
    let damaged = |damage: &dyn Fn(&mut wavefit_ir::function::Function)| {
        let mut function = kernel.clone();
        damage(&mut function);
        verify::verify(&module, &function).unwrap_err().to_string()
    };
    let escaped = [&kernel.operands(last_store)[..2], kernel.results(add)].concat();
    assert!(
        damaged(&|f| f.rewrite(last_store, f.kind(last_store), &escaped)).contains("outside the function or the block")
    );
    assert!(damaged(&|f| f.rewrite(add, InstKind::Op(Op::Eq), kernel.operands(add))).contains("wrong type"));
    assert!(damaged(&|f| f.set_results(add, kernel.results(insts[2]))).contains("defined twice"));
    assert!(damaged(&|f| _ = f.regions[kernel.body].insts.pop()).contains("terminator"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_characters(text in "(kernel k\\(\\) \\{)?(\\PC|[\\x00-\\x7f]){0,40}") {
        read(&text)?;
    }

    #[test]
    fn edited_programs(edits in prop::collection::vec((any::<Index>(), any::<Index>(), 0..4u8), 1..4)) {
        let mut words = words(FIXTURE);
        for (place, other, kind) in edits {
            let (place, other) = (place.index(words.len()), other.index(words.len()));
            match kind {
                0 => words[place] = "",
                1 => words.insert(place, words[other]),
                2 => words.swap(place, other),
                _ => words[place] = words[other],
            }
        }
        read(&words.concat())?;
    }

    #[test]
    fn damaged_functions(edits in prop::collection::vec((any::<Index>(), any::<Index>(), any::<Index>(), 0..5u8), 1..4)) {
        let module = Module::parse("k.wf", FIXTURE).unwrap();
        let mut function = module.kernel("everything").unwrap().clone();
        let insts: Vec<_> = function.all_insts().collect();
        for (inst, other, choice, kind) in edits {
            let (inst, other) = (*inst.get(&insts), *other.get(&insts));
            let (mut operands, value) = (function.operands(inst).to_vec(), ValueId::new(choice.index(function.values().len())));
            match kind {
                0 => function.rewrite(inst, function.kind(other), &operands),
                1 => function.set_results(inst, &[value]),
                2 => {
                    let region = RegionId::new(choice.index(function.regions.len()));
                    function.regions[region].insts.insert(0, other);
                }
                _ => {
                    operands.truncate(choice.index(operands.len() + 1));
                    operands.extend((kind == 3).then_some(value));
                    function.rewrite(inst, function.kind(inst), &operands);
                }
            }
        }
        // What it accepts must be whole enough to print.
        if verify::verify(&module, &function).is_ok() {
            prop_assert!(wavefit_ir::Printed(&function).to_string().starts_with("kernel everything("));
        }
    }
}

/// Variables, and as many jumps or a tenth as many levels that would each have to list them all.
#[test]
fn the_ir_grows_with_the_text_and_not_its_square() {
    let each = |count: usize, line: &dyn Fn(usize) -> String| String::from_iter((0..count).map(line));
    let bodies: [&dyn Fn(usize) -> String; 5] = [
        &|n| format!("for t in 0..2 {{ {} }}", each(n, &|j| format!("v{j} += 1; if a == {j} {{ break; }}"))),
        &|n| format!("for t in 0..2 {{ {} }}", each(n, &|j| format!("v{j} += 1; if a == {j} {{ continue; }}"))),
        &|n| each(n, &|j| format!("if a == {j} {{ v{j} += 9; }} else ")) + "{ }",
        &|n| "if a > 0 {".repeat(n / 10) + &each(n, &|j| format!("v{j} += 1;")) + &"}".repeat(n / 10),
        &|n| "for t in 0..1 {".repeat(n / 10) + &each(n, &|j| format!("v{j} += 2;")) + &"}".repeat(n / 10),
    ];
    for (body, added) in bodies.into_iter().zip([[8, 8], [16, 16], [9, 9], [20, 2000], [40, 4000]]) {
        for (n, added) in [20, 2000].into_iter().zip(added) {
            let (declared, sum) = (each(n, &|j| format!("var v{j} = a;")), each(n, &|j| format!(" + v{j}")));
            let text = format!("kernel k(a: i64) -> i64 {{ {declared} {} return 0{sum}; }}", body(n));
            let module = Module::parse("k.wf", &text).unwrap();
            let kernel = module.kernel("k").unwrap();
            let operands: usize = kernel.all_insts().map(|inst| kernel.operands(inst).len()).sum();
            assert!(operands < 40 * n, "{operands} operands for {n}");
            for module in [&module, &Module::parse("again.wf", &module.to_string()).unwrap()] {
                let seven = [Argument::Scalar(7i64.into())];
                let results = Interpreter::new(module).run(module.kernel("k").unwrap(), &seven, &mut []);
                assert_eq!(results.unwrap(), [(7 * n as i64 + added).into()]);
            }
        }
    }
}
