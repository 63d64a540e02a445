//! Calls into the user's own bitcode, which clang makes here.

use std::process::Command;

use wavefit::{Kernel, Known, Module, Options, Scalar};

use crate::support::{compile, cpu, emulator, llvm_tool, options, parse};

const LIBRARY: &str = "
    static const float weights[] = {0.5f, 2.0f, 8.0f};
    __attribute__((noinline)) static float pick(long k) { return weights[k % 3]; }
    float weigh(float x, long k, signed char sign, _Bool twice) { return x * pick(k) * sign * (twice ? 2 : 1) + OFFSET; }
    void add_row(int *sum, const int *row, int count) { for (int k = 0; k < count; k++) *sum += row[k]; }
    int positive(int value) { if (value <= 0) __builtin_trap(); return value; }
    int missing(void);
    int incomplete(void) { return missing(); }
    #ifdef __AMDGCN__
    int own_row(void) { return __builtin_amdgcn_workitem_id_y(); }
    int block_width(void) { return __builtin_amdgcn_workgroup_size_x(); }
    #endif";

const DECLARATIONS: &str = "
    extern pure fn weigh(x: f32, k: i64, sign: i8, twice: bool) -> f32;
    extern fn accumulate(sum: mut [i32], row: [i32], count: i32) = \"add_row\";
    extern fn positive(value: i32) -> i32;
    extern fn own_row() -> i32;
    extern fn block_width() -> i32;";

fn bitcode(arguments: &[&str], offset: u32) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("library.c"), LIBRARY).unwrap();
    let mut clang = Command::new(llvm_tool("clang"));
    clang.current_dir(&folder).args(arguments).arg(format!("-DOFFSET={offset}"));
    let output =
        clang.args(["-g", "-emit-llvm", "-c", "library.c", "-o", "-"]).output().expect("this test needs clang");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn linked(kernel: &str, offset: u32) -> Module {
    let mut module = parse(&format!("{kernel}{DECLARATIONS}"));
    module.link("amd.bc", &bitcode(&["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O2"], offset));
    module.link("nvidia.bc", &bitcode(&["--target=nvptx64-nvidia-cuda", "-march=sm_80", "-O1"], offset));
    module.link("host.bc", &bitcode(&["-O0"], offset));
    module
}

#[test]
fn they_run_on_each_kind_of_target_and_the_cache_tells_libraries_apart() {
    let text = "kernel k(x: mut [f32; n], table: [i32; n, 3], sums: mut [i32; n]) { parallel for i in 0..n block(8) {
        shared own: [i32; 8];
        x[i] = weigh(x[i], i, -1, i == 1);
        (sums[i], own[thread_id(0)]) = (100, 1000);
        accumulate(&sums[i], &table[i, 0], 3);
        accumulate(&sums[i], &own[thread_id(0)], 1);
        sums[i] *= 2;
    } }";
    for offset in [0, 1] {
        let module = linked(text, offset);
        assert_eq!(parse(&module.to_string()).to_string(), module.to_string());
        for device in [cpu(), emulator("gfx942"), emulator("gfx1100")] {
            let (x, sums) = (device.upload(&[1f32; 8], &[8]).unwrap(), device.zeros(Scalar::I32, &[8]).unwrap());
            let table = device.upload(&Vec::from_iter(0..24), &[8, 3]).unwrap();
            let own = Kernel::new(&device, &module, "k", &Options::default()).unwrap();
            own.launch(&[(&x).into(), (&table).into(), (&sums).into()]).unwrap();
            assert_eq!(x.to_vec::<f32>().unwrap()[..3], [-0.5, -4.0, -8.0].map(|own| own + offset as f32));
            assert_eq!(sums.to_vec::<i32>().unwrap()[..2], [2206, 2224], "{}", device.info().id);
        }
        let code = compile(&module, "sm_90", &Options::default(), &Known::new()).unwrap();
        assert!(!String::from_utf8_lossy(code.code_object()).contains("call"));
    }
}

#[test]
fn the_attributes_allow_for_what_they_read() {
    let device = emulator("gfx942");
    for (value, expected, denied) in [
        ("own_row()", [0, 1], "dispatch-ptr"),
        ("block_width()", [32, 32], ""),
        // A trap may read the queue's address.
        ("positive(atomic_load(y[0]))", [2, 2], ""),
    ] {
        let text = format!(
            "kernel k(y: mut [i32; 1]) {{ parallel for (i, j) in (0..2, 0..32) block(2, 32) {{ atomic_max(y[0], {value}); }} }}"
        );
        let (module, y) = (linked(&text, 0), device.upload(&[expected[0]], &[1]).unwrap());
        Kernel::new(&device, &module, "k", &Options::default()).unwrap().launch(&[(&y).into()]).unwrap();
        assert_eq!(y.to_vec::<i32>().unwrap(), [expected[1]], "{value}");
        let listing = compile(&module, "gfx942", &Options::default(), &Known::new()).unwrap().llvm_ir().unwrap();
        let kernel_attributes = listing.lines().find(|line| line.contains("amdgpu-flat-work-group-size")).unwrap();
        assert_eq!(kernel_attributes.contains(&format!("amdgpu-no-{denied}")), !denied.is_empty(), "{value}");
    }
}

#[test]
fn what_is_missing_or_mismatched_is_named() {
    let error = |declaration: &str, call: &str, library: Option<&[u8]>| {
        let mut module = linked(&format!("kernel k(y: mut [i32; 1]) {{ y[0] = {call}; }} {declaration}"), 0);
        library.into_iter().for_each(|bytes| module.link("other.bc", bytes));
        compile(&module, "gfx942", &options(|own| own.cache = false), &Known::new()).unwrap_err().to_string()
    };
    insta::assert_snapshot!(
        [
            error("extern fn absent() -> i32;", "absent()", None),
            error("extern fn wrong(x: i64) -> i32 = \"own_row\";", "wrong(1)", None),
            error("extern fn incomplete() -> i32;", "incomplete()", None),
            error("", "own_row()", Some(b"BC\xc0\xde broken")),
        ]
        .join("\n")
    );
}
