//! Each file of `passes/` names a pass on its first line, and perhaps a target. The snapshot holds its kernel before
//! and after that pass. Sizes are 4096, and a thread takes at most two iterations, which keeps the text short.

use std::collections::BTreeSet;

use wavefit_compiler::{Options, Pass, Program};
use wavefit_ir::{Module, Printed};

const MAPPING: [&str; 9] =
    ["fuse", "promote", "lift", "demote", "interchange", "collapse", "gather", "jam-rows", "schedule"];

/// Each pass's name with what it left, from the source on.
fn stages(text: &str, target: &str) -> Vec<(&'static str, String)> {
    let module = Module::parse("pass.wf", text).unwrap_or_else(|error| panic!("{}", error.render()));
    let mut options = Options::default();
    (options.checked, options.width) = (text.starts_with("// pass: check-bounds"), 2);
    if !MAPPING.iter().any(|pass| text.starts_with(&format!("// pass: {pass}"))) {
        options.without.push(Pass::Map);
    }
    let mut stages = vec![("source", module.to_string())];
    let mut observe = |pass, function: &_| stages.push((pass, Printed(function).to_string()));
    let kernel = module.kernels().next().unwrap();
    let orders = if text.starts_with("// pass: permute") { vec![(0, vec![1, 0])] } else { Vec::new() };
    let program =
        Program::observed(&module, kernel, target.parse().unwrap(), (&options, &orders), &mut observe).unwrap();
    let signature = &program.plan().signature;
    let inputs = [vec![None; signature.parameters.len()], vec![Some(4096); signature.sizes.len()]].concat();
    let choices = wavefit_runtime::predict(program.plan(), &inputs).unwrap();
    program.specialise(&[(choices[0].task, choices[0].variant)], observe).unwrap();
    stages
}

#[test]
fn before_and_after() {
    let (mut tested, mut seen) = (BTreeSet::from(["source".to_owned()]), BTreeSet::new());
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/passes")).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let first = text.lines().next().and_then(|line| line.strip_prefix("// pass: ")).expect("it names a pass");
        let (wanted, target) = first.split_once(", for ").unwrap_or((first, "gfx942"));
        let stages = stages(&text, target);
        let place = stages.iter().position(|&(pass, _)| pass == wanted).expect("the pass runs");
        let after = match wanted {
            "split" => String::from_iter(stages.iter().filter(|stage| stage.0 == wanted).map(|stage| &*stage.1)),
            _ => stages[place].1.clone(),
        };
        let before = &stages[place - 1].1;
        assert_ne!(*before, after, "`{wanted}` did nothing");
        let name = format!("before_and_after@{}", path.file_name().unwrap().display());
        insta::assert_snapshot!(name, format!("// before\n{before}\n// after {wanted}\n{after}"), wanted);
        tested.insert(wanted.to_owned());
        seen.extend(stages.iter().map(|&(pass, _)| pass.to_owned()));
    }
    assert_eq!(seen, tested, "each pass needs a file");
}

#[test]
fn kernels_and_tasks_read_back_after_each_pass() {
    insta::glob!("passes/*.wf", |path| {
        let stages = stages(&std::fs::read_to_string(path).unwrap(), "gfx942");
        for (pass, text) in
            stages.iter().take_while(|(pass, _)| !["fragments", "state", "schedule", "ids", "divide"].contains(pass))
        {
            Module::parse("dump.wf", text).unwrap_or_else(|error| panic!("after {pass}: {}", error.render()));
        }
    });
}
