//! A file's contents as tables and as JSON.

use serde_json::{Map, Value, json};

use super::contents::{Contents, Entry, Image};
use crate::bundles::declaration;
use crate::report;

/// What is known of an entry point, each with its JSON key and its column's heading.
fn facts(entry: &Entry) -> Vec<(&'static str, &'static str, Value)> {
    let mut facts = vec![("symbol", "symbol", json!(entry.symbol))];
    if let Some(code) = &entry.variant {
        facts.extend([
            ("shape", "shape", json!(code.shape().to_string())),
            ("needs", "needs", json!(code.needs())),
            ("block", "block", json!(code.block())),
            ("width", "width", json!(code.width())),
        ]);
    }
    if let Some((resources, listing)) = &entry.machine_code {
        let figures = report::figures_of(resources, listing.instruction_count());
        facts.extend(figures.iter().map(|figure| (figure.key, figure.heading, json!(figure.value))));
    }
    facts
}

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => {
            let between = if values.first().is_some_and(Value::is_number) { "x" } else { "," };
            values.iter().map(cell).collect::<Vec<_>>().join(between)
        }
        other => other.to_string(),
    }
}

fn assembly(image: &Image) -> Option<String> {
    let listings = image.entries.iter().map(|entry| Some(entry.machine_code.as_ref()?.1.to_string()));
    image.ptx.clone().or_else(|| Some(listings.collect::<Option<Vec<_>>>()?.join("\n")))
}

pub fn text(contents: &Contents, shows_assembly: bool) -> String {
    let producer =
        contents.producer.as_ref().map_or_else(String::new, |name| format!(", made by {}", name.escape_debug()));
    let mut text = format!("A {}{producer}.\n", contents.kind);
    text.extend(contents.signatures.iter().map(|signature| format!("  {}\n", declaration(signature))));
    for image in &contents.images {
        if image.target.parse::<wavefit::Target>().is_err() {
            text += &format!("\n{}: this Wavefit does not know the target\n", image.target.escape_debug());
            continue;
        }
        let kernel = image.kernel.as_ref().map_or_else(String::new, |kernel| format!("{kernel} for "));
        text += &format!("\n{kernel}{}, {} bytes\n", image.target, image.bytes);
        let rows: Vec<_> = image.entries.iter().map(facts).collect();
        let Some(first) = rows.first() else { continue };
        let header: Vec<_> = first.iter().map(|&(_, heading, _)| heading).collect();
        let words = first.iter().take_while(|(.., value)| !value.is_number()).count();
        let cells: Vec<_> = rows.iter().map(|row| row.iter().map(|(.., value)| cell(value)).collect()).collect();
        text += &report::table(&header, words, &cells);
        if shows_assembly {
            text += "\n";
            text += assembly(image).as_deref().unwrap_or("SPIR-V has no machine instructions until ROCm loads it.\n");
        }
    }
    text
}

pub fn json(contents: &Contents, shows_assembly: bool) -> String {
    let entry = |entry| facts(entry).into_iter().map(|(key, _, value)| (key.into(), value)).collect::<Map<_, _>>();
    let images = contents.images.iter().map(|image| {
        let entries: Vec<_> = image.entries.iter().map(entry).collect();
        let mut object =
            json!({"target": image.target, "kernel": image.kernel, "bytes": image.bytes, "entries": entries});
        if shows_assembly {
            object["asm"] = json!(assembly(image));
        }
        object
    });
    let kernels = contents.signatures.iter().map(|own| json!({"name": own.kernel, "signature": declaration(own)}));
    let (kernels, images): (Value, Value) = (kernels.collect(), images.collect());
    format!("{}\n", json!({"kind": contents.kind, "producer": contents.producer, "kernels": kernels, "images": images}))
}
