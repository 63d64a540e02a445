//! `wavefit compile`.

use clap::ValueEnum;
use serde_json::json;
use wavefit::{Known, Target};
use wavefit_targets::Kind;

use crate::cli::{Compile, Emit};
use crate::failure::{Failure, Outcome};
use crate::report::{self, Task};
use crate::{files, inputs};

/// The form of the image that a device of this target loads.
fn image_kind(target: Target) -> Option<Emit> {
    match target.kind() {
        Kind::Amd(_) => Some(Emit::Hsaco),
        Kind::Spirv => Some(Emit::Spirv),
        Kind::Nvidia(_) => Some(Emit::Ptx),
        Kind::Cpu => None,
    }
}

fn name(kind: Emit) -> String {
    kind.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

pub fn compile(call: &Compile) -> Outcome {
    call.code.refuse_verify()?;
    let target: Target = call.target.parse()?;
    let image = image_kind(target);
    if let Some(kind @ (Emit::Hsaco | Emit::Spirv | Emit::Ptx)) = call.emit.filter(|&kind| Some(kind) != image) {
        let instead = name(image.unwrap_or(Emit::Llvm));
        return Err(Failure::Input(format!(
            "code for {target} cannot be emitted as {}; try `--emit {instead}`",
            name(kind)
        )));
    }
    let files::Parsed { module, signature, time } = files::parse(&call.kernel)?;
    call.output.iter().try_for_each(|path| files::refuse_to_replace_input(path, &call.kernel))?;
    let values = inputs::for_compiling(&signature, &call.kernel.bindings)?;
    let options = call.code.options(&values)?;
    let known = values.iter().fold(Known::new(), |known, (name, value)| known.scalar(name, *value));
    let code = wavefit::compile(&module, &signature.kernel, target, &options, &known)?;
    let warnings = report::warn(&code.warnings());

    let text = match call.emit.unwrap_or(Emit::Hsaco) {
        Emit::Ir => Some(module.to_string()),
        Emit::Tasks => Some(code.tasks_ir()),
        Emit::Thread => Some(code.thread_ir()?),
        Emit::Passes => Some(code.passes(&module, &options)?),
        Emit::Llvm => Some(code.llvm_ir()?),
        Emit::Asm => Some(code.tasks().map(|(task, _)| task.assembly()).collect::<Result<Vec<_>, _>>()?.join("\n")),
        Emit::Ptx => Some(String::from_utf8_lossy(code.code_object()).into_owned()),
        Emit::Hsaco | Emit::Spirv => None,
    };
    if let Some(path) = &call.output {
        files::write(path, text.as_ref().map_or(code.code_object(), String::as_bytes))?;
    }
    let text = text.filter(|_| call.output.is_none());
    let tasks: Vec<_> =
        code.tasks().map(|(code, grid)| Task { code: code.clone(), grid, launches: 0, executed: None }).collect();
    if call.json {
        let mut object = report::json(&signature.kernel, target, &options, time, code.stages(), &tasks)?;
        object["warnings"] = warnings;
        text.inspect(|text| object["text"] = json!(text));
        return report::emit(&format!("{object}\n"));
    }
    if let Some(text) = text {
        return report::emit(&text);
    }
    let compiled = report::milliseconds(time + code.stages().elapsed);
    let ending = call
        .output
        .as_ref()
        .map_or("`-o PATH` writes the code object.".into(), |path| format!("wrote {}", path.display()));
    report::emit(&format!(
        "{} was compiled for {target} in {compiled:.1} ms.\n\n{}\n{ending}\n",
        signature.kernel,
        report::tasks_table(&tasks)?
    ))
}
