//! `wavefit run`.

use std::io::{self, Write};

use serde_json::json;
use wavefit::{Bundle, Constant, Device, Kernel, Options};

use crate::cli::Run;
use crate::failure::{Failure, Outcome};
use crate::report::{self, Recorder};
use crate::{files, inputs, npy};

/// A kernel of the bundle that the call names, if it names one.
fn bundled(call: &Run, device: &Device) -> Outcome<Option<Kernel>> {
    let path = &call.kernel.file;
    if !path.is_dir() && path.extension().is_none_or(|extension| extension != "wfb") {
        return Ok(None);
    }
    if call.code.options(&[]).is_ok_and(|options| options.verify) {
        return Err(Failure::Usage("`--verify` needs the kernel's source, which a bundle does not have".into()));
    }
    if !call.code.options(&[]).is_ok_and(|options| Options::default() == options) {
        return Err(Failure::Usage("a bundle is compiled already; give the options to `wavefit bundle`".into()));
    }
    let bundle = Bundle::open(path)?;
    let kernels = Vec::from_iter(bundle.signatures()?.iter().map(|signature| signature.kernel.as_str()));
    Ok(Some(bundle.kernel(device, files::choose(&call.kernel, &kernels)?)?))
}

pub fn run(call: &Run) -> Outcome {
    let device = call.device.open()?;
    let (kernel, given, options, parsing) = match bundled(call, &device)? {
        Some(kernel) => {
            let (given, _) = inputs::for_launch(kernel.signature(), &call.kernel.bindings)?;
            let mut options = Options::default();
            options.cache = false;
            (kernel, given, options, None)
        }
        None => {
            let files::Parsed { module, signature, time } = files::parse(&call.kernel)?;
            let (given, values) = inputs::for_launch(&signature, &call.kernel.bindings)?;
            let options = call.code.options(&values)?;
            (Kernel::new(&device, &module, &signature.kernel, &options)?, given, options, Some(time))
        }
    };
    let (signature, time) = (kernel.signature(), parsing.unwrap_or_default());
    let warnings = report::warn(&kernel.warnings());
    call.print_buffer.inspect(|&bytes| kernel.set_print_buffer_bytes(bytes));
    let arrays = inputs::upload(&device, &given)?;
    drop(given);

    let mut outputs = Vec::new();
    if let Some(folder) = &call.out {
        std::fs::create_dir_all(folder).map_err(Failure::file("make the folder", folder))?;
        outputs.extend(
            inputs::outputs(signature, &arrays).map(|(_, name, array)| (folder.join(format!("{name}.npy")), array)),
        );
        outputs.iter().try_for_each(|(path, _)| files::refuse_to_replace_input(path, &call.kernel))?;
    }

    // A stream that takes no more shows when the report is written.
    let print =
        |line: &str| _ = if call.json { writeln!(io::stderr(), "{line}") } else { writeln!(io::stdout(), "{line}") };
    let mut recorder = Recorder { tasks: Vec::new(), waits: 0, print };
    let results = kernel.launch_observed(&inputs::arguments(&arrays), &mut recorder)?;
    device.synchronize()?;
    for (path, array) in &outputs {
        files::write(
            path,
            &npy::encode(array.ty(), array.shape(), &array.to_bytes()?).map_err(Failure::file("write", path))?,
        )?;
    }

    let info = device.info();
    if call.json {
        let mut object =
            report::json(&signature.kernel, info.target, &options, time, kernel.stages(), &recorder.tasks)?;
        object["warnings"] = warnings;
        object["device"] = json!(info.id);
        object["host_waits"] = json!(recorder.waits);
        object["results"] = results.into_iter().map(report::json_number).collect();
        return report::emit(&format!("{object}\n"));
    }
    let (place, compiled) = (call.device.describe(&device), report::milliseconds(time + kernel.stages().elapsed));
    let origin =
        parsing.map_or("taken from the bundle".into(), |_| format!("compiled for {} in {compiled:.1} ms", info.target));
    let mut text = format!("{} was {origin} and ran on {place}.\n\n", signature.kernel);
    text += &report::tasks_table(&recorder.tasks)?;
    if !results.is_empty() {
        text += &format!("\nresult: {}\n", results.iter().map(Constant::to_string).collect::<Vec<_>>().join(", "));
    }
    text.extend(outputs.iter().map(|(path, _)| format!("wrote {}\n", path.display())));
    report::emit(&text)
}
