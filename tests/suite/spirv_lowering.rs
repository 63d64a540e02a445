//! The LLVM IR that becomes SPIR-V assumes no wave size. Here it is compiled for GPUs of both sizes, as ROCm does after
//! reading it back, and run on the emulator. Neither the SPIR-V itself nor ROCm's reader is part of that.

use std::sync::Arc;

use wavefit::{Module, Options, Target};
use wavefit_compiler::Program;
use wavefit_emulator::Emulator;
use wavefit_ir::plan::Variant;
use wavefit_runtime::driver::Driver;
use wavefit_runtime::{Argument, Array, Code, Entry, Launched, Launcher, RunError, Session, Stream};

use crate::language::{for_each_kernel, shape};
use crate::support::{llvm_tool, parse, run_tool};

struct Finisher<'a> {
    program: &'a Program,
    processor: &'a str,
    lines: Vec<String>,
}

fn for_amdgcn(line: &str) -> String {
    if let Some((name, allocation)) = line.split_once(" = alloca ") {
        let own = format!("%private.{}", name.trim().trim_start_matches('%'));
        return format!(
            "{own} = alloca {allocation}, addrspace(5)\n{name} = addrspacecast ptr addrspace(5) {own} to ptr\n"
        );
    }
    let line =
        line.replace(" addrspace(4)", "").replace("spir_kernel", "amdgpu_kernel").replace("\"device\"", "\"agent\"");
    if line.starts_with("target ") { String::new() } else { line + "\n" }
}

impl Finisher<'_> {
    fn finish(&self, ir: &str) -> Vec<u8> {
        let (object, clang) = (tempfile::NamedTempFile::new().unwrap(), llvm_tool("clang"));
        let flags = format!("-x ir -c -O1 -nogpulib --target=amdgcn-amd-amdhsa -mcpu={} -o", self.processor);
        let arguments = Vec::from_iter(flags.split(' ').chain(object.path().to_str()));
        let text = "target datalayout = \"A5\"\n".to_owned() + &String::from_iter(ir.lines().map(for_amdgcn));
        run_tool(clang.to_str().unwrap(), &arguments, text.as_bytes()).unwrap();
        std::fs::read(object.path()).unwrap()
    }
}

impl Session<()> for Finisher<'_> {
    type Error = RunError;

    fn code(&mut self, variants: &[(usize, Variant)]) -> Result<Code<()>, RunError> {
        let objects = Vec::from_iter(self.program.llvm_ir(variants).unwrap().iter().map(|ir| self.finish(ir)));
        let image = wavefit_amdgpu::link(&Vec::from_iter(objects.iter().map(Vec::as_slice))).unwrap();
        let entries = self.program.compile(variants).unwrap().entries.into_iter();
        let entries = entries.map(|entry| Entry { symbol: entry.symbol, arguments: entry.arguments, tag: () });
        Ok(Code { image: image.into(), entries: entries.collect() })
    }

    fn launched(&mut self, _: Launched<'_, ()>) {}

    fn printed(&mut self, lines: &[String], _: u64) {
        self.lines.extend_from_slice(lines);
    }
}

fn check(module: &Module, name: &str, expected: &[String]) {
    let program = Program::new(module, name, Target::SPIRV, &Options::default()).unwrap();
    for processor in ["gfx942", "gfx1100"] {
        // The machine code is not Wavefit's here, but that of the LLVM that stands in for ROCm's.
        let mut options = wavefit::EmulatorOptions::default();
        options.checks_hazards = false;
        let driver: Arc<dyn Driver> = Arc::new(Emulator::new(processor.parse().unwrap(), options).unwrap());
        let parameters = program.plan().signature.parameters.iter();
        let arrays = Vec::from_iter(parameters.map(|array| Array::allocate(&driver, array.ty, &shape(array)).unwrap()));
        arrays.iter().for_each(|array| array.clear().unwrap());
        let mut finisher = Finisher { program: &program, processor, lines: Vec::new() };
        let (arguments, stream) = (Vec::from_iter(arrays.iter().map(Argument::Array)), Stream::default_of(&driver));
        Launcher::new(&driver, program.plan())
            .unwrap()
            .run(program.plan(), &arguments, &stream, &mut finisher)
            .unwrap();
        assert_eq!(finisher.lines, expected, "{name} on {processor}");
    }
}

#[test]
fn block_and_wave_operations_are_right_at_both_sizes() {
    for_each_kernel(&["blocks"], check);
}

#[test]
fn gathered_atomics_and_partial_waves_are_right_at_both_sizes() {
    let text = r#"kernel k(x: mut [i64; 3], bins: mut [i32; 7], scanned: mut [i32; 192], small: mut [bf16; 1]) {
        parallel for i in 0..5000 { atomic_add(x[0], i); atomic_max(x[1], i % 777); atomic_add(bins[i % 7], 1); }
        parallel for i in 0..192 block(96) { scanned[i] = block_scan_add(1) + 1000 * block_max(i as i32); }
        small[0] = (x[1] + 3) as f32 as bf16;
        print("{} {} {} {} {} {}", x[0], x[1], bins[6], scanned[70], scanned[191], min(small[0] as f32, 1e9));
    }"#;
    check(&parse(text), "k", &["12497500 776 714 95071 191096 780.0".into()]);
}
