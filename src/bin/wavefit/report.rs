//! What the command says of compiled code, as a table and as JSON.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};
use wavefit::{Constant, Executed, Observer, Options, Resources, Scalar, Stages, Target, TaskCode, TaskLaunch};

use crate::failure::{Failure, Outcome};

/// One piece of device code, and what became of it.
pub struct Task {
    pub code: TaskCode,
    /// That of its first launch.
    pub grid: Option<[u32; 3]>,
    pub launches: u64,
    pub executed: Option<Executed>,
}

/// Gathers the tasks of a launch, and hands on what it prints.
pub struct Recorder<F> {
    pub tasks: Vec<Task>,
    pub waits: u64,
    pub print: F,
}

fn is_same(a: &TaskCode, b: &TaskCode) -> bool {
    std::ptr::eq(a.code_object(), b.code_object()) && a.symbol() == b.symbol()
}

impl<F: FnMut(&str)> Observer for Recorder<F> {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        match self.tasks.iter_mut().find(|task| is_same(&task.code, launch.code)) {
            Some(task) => {
                task.launches += 1;
                task.executed.iter_mut().zip(launch.executed).for_each(|(sum, executed)| *sum += executed);
            }
            None => self.tasks.push(Task {
                code: launch.code.clone(),
                grid: Some(launch.grid),
                launches: 1,
                executed: launch.executed,
            }),
        }
    }

    fn waited(&mut self) {
        self.waits += 1;
    }

    fn printed(&mut self, line: &str) {
        (self.print)(line);
    }
}

/// Writes to standard output. A reader that has had enough is no error.
pub fn emit(text: &str) -> Outcome {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Input(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes warnings to standard error, and gives them as JSON.
pub fn warn(warnings: &[wavefit::Warning]) -> Value {
    warnings.iter().for_each(|warning| _ = writeln!(io::stderr(), "{}", warning.render()));
    warnings.iter().map(ToString::to_string).collect()
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

/// Columns under a header. The first `text_columns` are set to the left, and the others to the right.
pub fn table(header: &[&str], text_columns: usize, rows: &[Vec<String>]) -> String {
    let header: Vec<_> = header.iter().map(|&name| name.to_owned()).collect();
    let lines = || [&header].into_iter().chain(rows);
    let width = |column: usize| lines().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let cell = |(column, text): (usize, &String)| match column < text_columns {
        true => format!("{text:<0$}", width(column)),
        false => format!("{text:>0$}", width(column)),
    };
    lines()
        .map(|line| line.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n")
        .collect()
}

fn dimensions(sizes: [u32; 3]) -> String {
    let used = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
    sizes[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("x")
}

pub struct Figure {
    pub heading: &'static str,
    pub key: &'static str,
    pub value: u32,
}

/// What is read back from a code object. Code that a driver or the CPU's JIT finishes has none of it.
fn figures(code: &TaskCode) -> Outcome<Vec<Figure>> {
    match code.resources() {
        Err(wavefit::Error::NotKnown { .. }) => Ok(Vec::new()),
        used => Ok(figures_of(&used?, code.instruction_count()?)),
    }
}

pub fn figures_of(used: &Resources, instructions: u32) -> Vec<Figure> {
    let figures = [
        ("SGPRs", "sgprs", used.sgprs),
        ("user", "user_sgprs", used.user_sgprs),
        ("VGPRs", "vgprs", used.vgprs),
        ("AGPRs", "agprs", used.agprs),
        ("spills", "spills", used.spills),
        ("LDS", "lds_bytes", used.lds_bytes),
        ("scratch", "scratch_bytes", used.scratch_bytes),
        ("kernarg", "kernarg_bytes", used.kernarg_bytes),
        ("waves/SIMD", "waves_per_simd", used.waves_per_simd),
        ("instructions", "instructions", instructions),
    ];
    figures.map(|(heading, key, value)| Figure { heading, key, value }).into()
}

pub fn tasks_table(tasks: &[Task]) -> Outcome<String> {
    if tasks.is_empty() {
        return Ok("There is no task to launch.\n".into());
    }
    let mut header = vec!["task", "shape", "grid", "block", "width"];
    header.extend(figures(&tasks[0].code)?.iter().map(|figure| figure.heading));
    let (repeats, counts) = (tasks.iter().any(|task| task.launches > 1), tasks[0].executed.is_some());
    header.extend(repeats.then_some("launches").into_iter().chain(counts.then_some("executed")));
    let mut rows = Vec::new();
    for Task { code, grid, launches, executed } in tasks {
        let mut row = vec![
            code.symbol().into(),
            code.shape().to_string(),
            grid.map_or("any".into(), dimensions),
            dimensions(code.block()),
            code.width().to_string(),
        ];
        row.extend(figures(code)?.iter().map(|figure| figure.value.to_string()));
        row.extend(
            repeats
                .then(|| launches.to_string())
                .into_iter()
                .chain(executed.map(|executed| executed.instructions.to_string())),
        );
        rows.push(row);
    }
    Ok(table(&header, 4, &rows) + &mappings(tasks) + if counts { COUNTS_NOTE } else { "" })
}

/// What was chosen for each loop, and what stopped a better choice.
fn mappings(tasks: &[Task]) -> String {
    let of = |Task { code, .. }: &Task| {
        let obstacles = code.obstacles().iter().map(|obstacle| format!("note: {obstacle}"));
        let lines = Vec::from_iter(code.mapping().iter().cloned().chain(obstacles));
        (!lines.is_empty()).then(|| format!("\n{}:\n  {}\n", code.symbol(), lines.join("\n  ")))
    };
    tasks.iter().filter_map(of).collect()
}

pub const COUNTS_NOTE: &str = "\n`executed` counts wave-instructions on the emulator. It is not a GPU's time.\n";

pub fn json(
    kernel: &str,
    target: Target,
    options: &Options,
    parse: Duration,
    stages: Stages,
    tasks: &[Task],
) -> Outcome<Value> {
    let mut entries = Vec::new();
    for Task { code, grid, launches, executed } in tasks {
        let mut entry = json!({
            "symbol": code.symbol(), "shape": code.shape().to_string(), "grid": grid, "block": code.block(), "width": code.width(),
            "mapping": code.mapping(), "obstacles": code.obstacles(),
        });
        figures(code)?.iter().for_each(|figure| entry[figure.key] = json!(figure.value));
        if *launches > 0 {
            entry["launches"] = json!(launches);
        }
        if let Some(Executed { instructions, scalar, vector, memory, atomics, segments, bank_conflicts, .. }) = executed
        {
            entry["executed"] = json!({
                "instructions": instructions, "scalar": scalar, "vector": vector, "memory": memory, "atomics": atomics,
                "segments": segments, "bank_conflicts": bank_conflicts,
            });
        }
        entries.push(entry);
    }
    let cache = if !options.cache {
        "off"
    } else if stages.compiled == 0 && stages.cached > 0 {
        "hit"
    } else {
        "miss"
    };
    let by_stage = [
        ("parse", parse),
        ("passes", stages.passes),
        ("lower", stages.lower),
        ("optimize", stages.optimize),
        ("generate", stages.generate),
        ("link", stages.link),
    ];
    Ok(json!({
        "kernel": kernel, "target": target.to_string(), "compile_ms": milliseconds(parse + stages.elapsed), "cache": cache,
        "stages_ms": Value::from_iter(by_stage.map(|(name, time)| (name, milliseconds(time)))), "tasks": entries,
    }))
}

/// JSON has no infinity and no NaN, so those are strings.
pub fn json_number(value: Constant) -> Value {
    match value.ty() {
        Scalar::Bool => json!(value.bits() != 0),
        ty if ty.is_signed() => json!(value.to_i64()),
        ty if ty.is_integer() => json!(value.bits()),
        _ if value.to_f64().is_finite() => json!(value.to_f64()),
        _ => json!(value.to_string()),
    }
}

pub fn targets() -> String {
    let row = |target: wavefit_amdgpu::Target| {
        let processor = target.processor();
        let lanes =
            [32, 64].into_iter().filter(|&lanes| processor.supports_wave_size(lanes)).map(|lanes| lanes.to_string());
        let features =
            [("sramecc", processor.has_sramecc), ("xnack", processor.has_xnack)].into_iter().filter(|&(_, has)| has);
        vec![
            target.to_string(),
            lanes.collect::<Vec<_>>().join(", "),
            features.map(|(name, _)| name).collect::<Vec<_>>().join(", "),
            processor.generic.unwrap_or_default().into(),
            (processor.lds_bytes() >> 10).to_string(),
        ]
    };
    let rows: Vec<_> = wavefit_amdgpu::Target::all().map(row).collect();
    let nvidia: Vec<_> = Target::nvidia_gpus().map(|target| target.name()).collect();
    table(&["target", "lanes", "features", "generic", "LDS KiB"], 4, &rows)
        + &format!(
            "\nAny AMD GPU, through SPIR-V: {}\nNVIDIA GPUs, through PTX: {}\n",
            Target::SPIRV,
            nvidia.join(", ")
        )
}
