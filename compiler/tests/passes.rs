//! Each file of `passes/` names a pass on its first line. The snapshot holds its kernel before and after that pass.

use wavefit_compiler::{Options, Program};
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
