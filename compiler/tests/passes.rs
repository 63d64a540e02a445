//! Each file of `passes/` names a pass on its first line. The snapshot holds its kernel before and after that pass.
//! Each of `lowerings/` names an optimisation that works on a variant, and its snapshot holds the LLVM IR without and with it.

use wavefit_compiler::{Options, Pass, Program};
use wavefit_ir::{Module, Printed};

#[test]
fn before_and_after() {
    insta::glob!("passes/*.wf", |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let wanted =
            text.lines().next().and_then(|line| line.strip_prefix("// pass: ")).expect("the first line names a pass");
        let module = Module::parse("pass.wf", &text).unwrap();
        let mut options = Options::default();
        options.checked = wanted == "check-bounds";

        let (mut before, mut after) = (module.to_string(), String::new());
        let observe = |pass: &str, function: &_| {
            let dump = Printed(function).to_string();
            Module::parse("dump.wf", &dump).unwrap_or_else(|error| panic!("after {pass}: {}", error.render()));
            if pass == wanted {
                after += &dump;
            } else if after.is_empty() {
                before = dump;
            }
        };
        Program::observed(&module, module.kernels().next().unwrap(), "gfx942".parse().unwrap(), &options, observe)
            .unwrap();
        assert!(!after.is_empty() && after != before, "`{wanted}` did nothing");
        insta::assert_snapshot!(format!("// before\n{before}\n// after {wanted}\n{after}"));
    });
}

#[test]
fn lowered_without_and_with() {
    insta::glob!("lowerings/*.wf", |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let wanted = text.lines().next().and_then(|line| line.strip_prefix("// lowering: ")).unwrap();
        let (module, mut without) = (Module::parse("lowering.wf", &text).unwrap(), Options::default());
        match wanted {
            "wide" => without.width = 1,
            "narrow" => without.without.push(Pass::Narrow),
            "hoist" => without.without.push(Pass::Hoist),
            "reduce" => without.without.push(Pass::Reduce),
            "short-blocks" => without.without.push(Pass::ShortBlocks),
            _ => panic!("the first line names no optimisation"),
        }
        let [before, after] = [without, Options::default()].map(|options| {
            let program =
                Program::new(&module, module.kernels().next().unwrap(), "gfx942".parse().unwrap(), &options).unwrap();
            let signature = &program.plan().signature;
            let inputs = [vec![None; signature.parameters.len()], vec![Some(4096); signature.sizes.len()]].concat();
            let choice = wavefit_runtime::predict(program.plan(), &inputs).unwrap()[0];
            let ir = program.llvm_ir(&[(choice.task, choice.variant)]).unwrap().remove(0);
            let kernel = &ir[ir.find("define ").unwrap()..];
            kernel[..kernel.find("\n}").unwrap() + 2].to_owned()
        });
        assert_ne!(before, after, "`{wanted}` did nothing");
        insta::assert_snapshot!(format!("; without {wanted}\n{before}\n\n; with it\n{after}"));
    });
}
