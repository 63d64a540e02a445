//! ROCm's math library against Rust's. It leans on the instructions that nothing else uses, such as `v_trig_preop`.

use std::env;
use std::fmt::Write;
use std::path::PathBuf;

use crate::cases::Cases;
use crate::floats::Real;
use crate::on_chips;
use crate::support::Chip;

type Reference = fn(f64, f64) -> f64;

/// Each function with its operands and OpenCL's bound on its error, in units of the last place.
const FUNCTIONS: [(&str, &str, u64, Reference); 20] = [
    ("rsqrt", "a", 2, |a, _| a.sqrt().recip()),
    ("cbrt", "a", 2, |a, _| a.cbrt()),
    ("exp", "a", 3, |a, _| a.exp()),
    ("exp2", "a", 3, |a, _| a.exp2()),
    ("expm1", "a", 3, |a, _| a.exp_m1()),
    ("log", "a", 3, |a, _| a.ln()),
    ("log2", "a", 3, |a, _| a.log2()),
    ("log10", "a", 3, |a, _| a.log10()),
    ("log1p", "a", 2, |a, _| a.ln_1p()),
    ("sin", "a", 4, |a, _| a.sin()),
    ("cos", "a", 4, |a, _| a.cos()),
    ("tan", "a", 5, |a, _| a.tan()),
    ("asin", "a", 4, |a, _| a.asin()),
    ("acos", "a", 4, |a, _| a.acos()),
    ("atan", "a", 5, |a, _| a.atan()),
    ("sinh", "a", 4, |a, _| a.sinh()),
    ("tanh", "a", 5, |a, _| a.tanh()),
    ("pow", "a, b", 16, f64::powf),
    ("atan2", "a, b", 6, f64::atan2),
    ("hypot", "a, b", 4, f64::hypot),
];

/// The settings that the library expects another module to define.
const SETTINGS: &str = r#"
#define SETTING(type, name, value) extern "C" __attribute__((constant, used)) const type __oclc_##name = value;
SETTING(bool, finite_only_opt, false)
SETTING(bool, unsafe_math_opt, false)
SETTING(bool, daz_opt, false)
SETTING(bool, correctly_rounded_sqrt32, true)
"#;

/// Looks where the compiler's build script does.
fn find_library() -> String {
    const FILE: &str = "amdgcn/bitcode/ocml.bc";
    let beside_clang = (17..=22).rev().map(|major| format!("/usr/lib/llvm-{major}/lib/clang/{major}"));
    let prefixes = ["LLVM_SYS_221_PREFIX", "CONDA_PREFIX"].into_iter().flat_map(env::var);
    let folders = [format!("/usr/lib/{}-linux-gnu", env::consts::ARCH)].into_iter().chain(beside_clang);
    let folders = folders.chain(prefixes.flat_map(|prefix| [format!("{prefix}/lib"), prefix]));
    let mut paths = env::var("WAVEFIT_OCML").into_iter().chain(folders.map(|folder| format!("{folder}/{FILE}")));
    paths
        .find(|path| PathBuf::from(path).is_file())
        .expect("the test needs ROCm's ocml.bc: set WAVEFIT_OCML to its path")
}

fn add<T: Real>(cases: &mut Cases) {
    for (name, operands, ulps, reference) in FUNCTIONS {
        let call = format!("__ocml_{name}_f{}({operands})", 8 * size_of::<T>());
        // A signalling NaN is an operand for which `pow` and `hypot` differ between libraries.
        cases.within(ulps, &call, move |a: T, b, _| {
            (!(operands.len() > 1 && (a.into().is_nan() || b.into().is_nan())))
                .then(|| T::nearest(reference(a.into(), b.into())))
        });
    }
}

fn check(chip: Chip) {
    let mut declarations = format!("{SETTINGS}SETTING(int, ISA_version, {}000)\n", chip.processor().generation());
    for (name, operands, ..) in FUNCTIONS {
        for (c, bits) in [("float", 32), ("double", 64)] {
            let parameters = operands.replace('a', c).replace(", b", &format!(", {c}"));
            writeln!(declarations, "extern \"C\" __attribute__((device)) {c} __ocml_{name}_f{bits}({parameters});")
                .unwrap();
        }
    }
    let mut cases = Cases::new(&declarations);
    add::<f32>(&mut cases);
    add::<f64>(&mut cases);
    cases.check(chip, &["-Xclang", "-mlink-builtin-bitcode", "-Xclang", &find_library()]);
}

on_chips!(check: gfx803 64, gfx942 64, gfx1030 32, gfx1100 64, gfx1201 32, gfx1250 32);
