//! Holds the compiler's table of LLVM's defects to the kernels of `tests/defects/`, which have the form of
//! `tests/language/`. With its workaround a kernel must be right everywhere, and without it wrong somewhere.

use wavefit::{Argument, Constant, Device, Kernel, Known, Module, Options, Parameter, Target};
use wavefit_compiler::{DEFECTS, Defect};

use crate::language::{expected, shape};
use crate::support::{FAMILIES, Trace, cpu, emulator, hardware, options, parse, root, run_tool};

/// Without its cure it corrupts the heap, so it is tried in a process of its own, to which this variable says so.
const CORRUPTS: &str = "scaled_mask";
const IS_APART: &str = "WAVEFIT_TEST_CORRUPTION";

fn kernels_of(defect: &Defect) -> (String, Module) {
    let path = root().join(format!("tests/defects/{}.wf", defect.name));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    (format!("\n{text}"), parse(&text))
}

/// Whether a listing keeps the rule of the hardware that a defect breaks, for those that the emulator cannot show.
fn keeps_the_rule(defect: &Defect, target: Target, assembly: &str) -> bool {
    let lines: Vec<_> = assembly.lines().map(str::trim).collect();
    let places =
        |start: &'static str| (0..lines.len()).filter(|&place| lines[place].starts_with(start)).collect::<Vec<_>>();
    match defect.name {
        "dual_issue_of_doubles" => !lines.iter().any(|line| line.starts_with("v_dual") && line.contains("_f64")),
        "entry_sequence" => {
            let entries = places("global_wb").into_iter().filter(|&place| lines[place - 1].ends_with(':'));
            target.name() != "gfx1250"
                || entries.filter(|&place| lines[place + 1] == "v_nop").count() == places("s_endpgm").len()
        }
        "fence_wait" => {
            let is_awaited = |start, wait| places(start).iter().all(|&place| lines[place + 1].contains(wait));
            // Each loop has one load, which must not be scalar, and the task that prints has only scalar ones.
            places("global_load").len() + places("flat_load").len() > 0
                && is_awaited("buffer_wbl2", "vmcnt(0)")
                && (target.name() != "gfx1250" || is_awaited("global_inv", "s_wait_"))
        }
        // Between a label and a barrier there must be a wait for shared memory.
        "barrier_wait" => places("s_barrier").into_iter().all(|place| {
            let mut before = lines[..place].iter().rev().take_while(|line| !line.ends_with(':'));
            before.any(|line| line.contains("lgkmcnt(0)") || line.contains("dscnt 0x0"))
        }),
        "translation_wait" => {
            let follows_store =
                |place: usize| lines[place - 1].ends_with(':') && lines[place - 2].starts_with("global_store");
            let mut waits = places("s_wait_kmcnt");
            waits.retain(|&place| follows_store(place) && lines[place + 1].contains("saveexec"));
            target.name() != "gfx1250" || waits.is_empty()
        }
        _ => true,
    }
}

/// Many kernels keep their inputs from LLVM by writing them in an earlier loop.
fn unfused() -> Options {
    options(|options| options.without.push(wavefit::Pass::Map))
}

/// What is wrong with a kernel on a device, if anything.
fn fault(
    defect: &Defect,
    (text, module): &(String, Module),
    name: &str,
    device: &Device,
    options: &Options,
) -> Option<String> {
    let (mut trace, mut options) = (Trace::default(), options.clone());
    options.fast_math = text.contains("\n// With fast math.\n");
    if text.contains("\n// Checked, and with nothing hoisted.\n") {
        options.checked = true;
        options.without.push(wavefit::Pass::Hoist);
    }
    let launched = Kernel::new(device, module, name, &options).and_then(|kernel| {
        // It shows only in the code for any strides.
        if defect.name == CORRUPTS {
            wavefit::compile(module, name, device.info().target, &options, &Known::new())?;
        }
        let parameters = &kernel.signature().parameters;
        let array = |own: &Parameter| (!own.dims.is_empty()).then(|| device.zeros(own.ty, &shape(own)).unwrap());
        let arrays = Vec::from_iter(parameters.iter().map(array));
        let zero = |own: &Parameter| Argument::from(Constant::from_bits(own.ty, 0));
        let arguments = parameters.iter().zip(&arrays).map(|(own, array)| array.as_ref().map_or(zero(own), Into::into));
        kernel.launch_observed(&Vec::from_iter(arguments), &mut trace)
    });
    let target = device.info().target;
    let problem = match launched {
        Err(error) => error.to_string(),
        Ok(_) if trace.lines != expected(text, name) => format!("it printed {:?}", trace.lines),
        Ok(_) if target.amd().is_some() && !keeps_the_rule(defect, target, &trace.assembly) => trace.assembly,
        Ok(_) => return None,
    };
    Some(format!("{}: {name} on {target}: {problem}", defect.name))
}

fn is_valid_spirv(module: &Module, name: &str, options: &Options) -> bool {
    let code = wavefit::compile(module, name, Target::SPIRV, options, &Known::new());
    code.is_ok_and(|code| run_tool("spirv-val", &[], code.code_object()).is_ok())
}

fn devices() -> Vec<Device> {
    FAMILIES.into_iter().map(emulator).chain([cpu()]).collect()
}

fn assert_all_right(devices: &[Device]) {
    let mut faults = Vec::new();
    for defect in DEFECTS {
        let file = kernels_of(defect);
        for name in file.1.kernels() {
            faults.extend(devices.iter().filter_map(|device| fault(defect, &file, name, device, &unfused())));
            if defect.concerns(Target::SPIRV) {
                assert!(is_valid_spirv(&file.1, name, &unfused()), "{name}");
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_kernels_are_right_on_every_family() {
    assert_all_right(&devices());
}

#[test]
#[ignore = "needs a GPU, named by WAVEFIT_TEST_DEVICE"]
fn the_kernels_are_right_on_hardware() {
    assert_all_right(&[hardware()]);
}

#[test]
fn each_workaround_is_still_needed() {
    let (devices, mut needless, is_apart) = (devices(), Vec::new(), std::env::var_os(IS_APART).is_some());
    if !is_apart && cfg!(target_arch = "x86_64") {
        let mut again = std::process::Command::new("timeout");
        again.args(["--signal=KILL", "20"]).arg(std::env::current_exe().unwrap()).env(IS_APART, "1");
        let ran = again.args(["--exact", "defects::each_workaround_is_still_needed"]).output().unwrap();
        let said = String::from_utf8_lossy(&ran.stdout);
        assert!(said.contains("running 1 test") && !said.contains("right without the workaround"), "{said}");
    }
    for defect in DEFECTS.iter().filter(|defect| (defect.name == CORRUPTS) == is_apart) {
        let (file, mut options) = (kernels_of(defect), unfused());
        options.exposed_defect = Some(defect.name);
        if defect.name == "minimum_of_nan" && !has_avx512() {
            eprintln!("not tried: `minimum_of_nan` shows only on a processor with AVX-512");
            continue;
        }
        let is_wrong = |name| {
            let mut concerned = devices.iter().filter(|device| defect.concerns(device.info().target));
            concerned.any(|device| fault(defect, &file, name, device, &options).is_some())
                || defect.concerns(Target::SPIRV) && !is_valid_spirv(&file.1, name, &options)
        };
        if !file.1.kernels().any(is_wrong) {
            needless.push(defect.name);
        }
    }
    assert!(needless.is_empty(), "their kernels are right without the workaround: {needless:?}");
}

fn has_avx512() -> bool {
    std::fs::read_to_string("/proc/cpuinfo").unwrap().contains("avx512dq")
}

#[test]
fn every_file_has_its_row() {
    assert_eq!(std::fs::read_dir(root().join("tests/defects")).unwrap().count(), DEFECTS.len());
}

#[test]
fn gfx1250_jumps_back_over_a_long_loop() {
    let steps = String::from_iter((0..120).map(|step| format!("x = pow(x, y[{}]);", step % 2)));
    let text = format!(
        "kernel k(y: mut [f64; 64]) {{ parallel for i in 2..64 {{ var x = y[i];
            for round in 0..i % 3 {{ {steps} x += 1.0; }}
            if x > 4.0 {{ x = 9.0; }}
            y[i] = x;
        }} }}"
    );
    let (device, mut trace) = (emulator("gfx1250"), Trace::default());
    let y = device.upload(&[1.0f64; 64], &[64]).unwrap();
    crate::support::kernel(&device, &text, &unfused()).launch_observed(&[(&y).into()], &mut trace).unwrap();
    assert!(trace.assembly.contains("s_add_pc_i64 0xffffffffff"), "no jump back has a whole distance");
    assert_eq!(y.to_vec::<f64>().unwrap()[2..], Vec::from_iter((2..64).map(|i| f64::from(1 + i % 3))));
}
