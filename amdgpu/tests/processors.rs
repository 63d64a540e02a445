//! Holds every row of the processor table, and the occupancy that follows from it, to LLVM.

mod common;

use common::{EMPTY_KERNEL, llc, load, target, try_llc, try_tool};
use wavefit_amdgpu::{Fp8, Processor, Target, llvm};

fn wave_feature(lanes: u32) -> String {
    format!("+wavefrontsize{lanes}")
}

fn assembles(target: Target, features: &str, source: &str) -> bool {
    let arguments = ["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={}", target.name()), &format!("-mattr={features}")];
    try_tool("llvm-mc", &arguments, source.as_bytes()).is_ok()
}

/// The macros that clang predefines for a target.
fn macros(target: Target) -> String {
    let processor = format!("-mcpu={}", target.name());
    let arguments = ["--target=amdgcn-amd-amdhsa", &processor, "-nogpulib", "-E", "-dM", "-xc"];
    String::from_utf8(common::tool("clang", &arguments, b"")).unwrap()
}

#[test]
fn the_llvm_version_file_names_the_linked_llvm() {
    assert_eq!(include_str!("../../LLVM_VERSION").trim(), llvm::version().0.to_string());
}

#[test]
fn the_table_has_every_processor_that_llvm_has_from_gfx900_on() {
    let help = try_tool("llc", &["-mtriple=amdgcn", "-mcpu=help"], b"").unwrap().stderr;
    let processors = help.lines().filter(|line| line.contains("- Select the gfx"));
    let names = processors.filter_map(|line| line.split_whitespace().next());
    let mut expected: Vec<_> = names.filter(|name| !name[3..].starts_with(['6', '7', '8'])).chain(["gfx803"]).collect();
    let mut ours: Vec<_> = Target::all().map(|target| target.name()).collect();
    expected.sort_unstable();
    ours.sort_unstable();
    assert_eq!(ours, expected);
}

#[test]
fn elf_headers_agree_with_each_row() {
    for target in Target::all() {
        let (processor, relocatable) = (target.processor(), llc(target, "", "obj", EMPTY_KERNEL));
        let flags = u32::from_le_bytes(relocatable[0x30..0x34].try_into().unwrap());
        assert_eq!(flags as u8, processor.elf_machine, "{target}");
        assert_eq!(
            (flags >> 8 & 3 != 0, flags >> 10 & 3 != 0),
            (processor.has_xnack, processor.has_sramecc),
            "{target}"
        );
        assert_eq!(flags >> 24 != 0, processor.is_generic(), "{target}");

        let object = load(&relocatable);
        assert_eq!((object.target, object.version), (target, processor.code_object_version()));
        assert_eq!(object.kernels[0].descriptor.wave_size(), target.wave_size(), "{target}");
    }
}

#[test]
fn stated_features_survive_compilation() {
    for id in
        ["gfx90a:sramecc+:xnack-", "gfx942:sramecc-:xnack+", "gfx906:sramecc+", "gfx1010:xnack+", "gfx1250:xnack-"]
    {
        assert_eq!(load(&llc(target(id), "", "obj", EMPTY_KERNEL)).target.to_string(), id);
    }
}

#[test]
fn wave_sizes_are_those_that_clang_allows() {
    for target in Target::all() {
        let other = if target.wave_size() == 32 { 64 } else { 32 };
        let (processor, feature) = (format!("-mcpu={}", target.name()), wave_feature(other));
        let arguments = ["--target=amdgcn-amd-amdhsa", &processor, "-nogpulib", "-fsyntax-only", "-Werror"];
        let arguments = [&arguments[..], &["-Xclang", "-target-feature", "-Xclang", &feature, "-xc"]].concat();
        let allowed = try_tool("clang", &arguments, b"").is_ok();
        assert_eq!(target.processor().supports_wave_size(other), allowed, "{target}");
    }
}

#[test]
fn generations_are_clangs() {
    for target in Target::all() {
        let expected = format!("#define __GFX{}__ ", target.processor().generation());
        assert!(macros(target).contains(&expected), "{target}");
    }
}

#[test]
fn the_lds_limit_is_llvms() {
    for target in Target::all() {
        let limit = target.processor().lds_bytes();
        let error = try_llc(target, "", "null", &kernel(0, Use { lds_bytes: limit + 4, ..LIGHT })).err();
        let expected = format!("local memory ({}) exceeds limit ({limit})", limit + 4);
        assert!(error.as_ref().is_some_and(|error| error.contains(&expected)), "{target}: {error:?}");
    }
}

#[test]
fn instructions_exist_where_the_table_says() {
    for target in Target::all() {
        let processor = target.processor();
        for (claimed, instruction) in [
            (processor.fp8.is_some(), "v_cvt_pk_fp8_f32 v1, v2, v3"),
            (processor.has_dpp_broadcast(), "v_mov_b32_dpp v0, v1 row_bcast:15"),
            (processor.has_permlane64(), "v_permlane64_b32 v0, v1"),
            (processor.has_clusters(), "cluster_load_b32 v1, v[2:3], off"),
        ] {
            // Where 16-bit halves of registers have names, the conversion must use one.
            let exists = [instruction, &instruction.replace("fp8_f32 v1", "fp8_f32 v1.l")]
                .iter()
                .any(|spelling| assembles(target, "", spelling));
            assert_eq!(claimed, exists, "{instruction} on {target}");
        }
    }
}

#[test]
fn a_generic_target_promises_only_what_its_processors_share() {
    for processor in Processor::all() {
        let Some(name) = processor.generic else { continue };
        let generic = Processor::named(name).unwrap();
        assert!(generic.is_generic() && generic.generation() == processor.generation(), "{}", processor.name);
        assert!(generic.fp8.is_none() || generic.fp8 == processor.fp8, "{}", processor.name);
        assert!(generic.vgpr_file <= processor.vgpr_file && generic.lds_bytes() <= processor.lds_bytes());
    }
    // LLVM has one set of opcodes for both encodings, so this comes from AMD's documents.
    let fnuz: Vec<_> = Processor::all().iter().filter(|processor| processor.fp8 == Some(Fp8::Fnuz)).collect();
    assert_eq!(fnuz, [Processor::named("gfx942").unwrap()]);
}

#[derive(Clone, Copy, Debug)]
struct Use {
    vgprs: u32,
    agprs: u32,
    sgprs: u32,
    lds_bytes: u32,
    block: u32,
}

const LIGHT: Use = Use { vgprs: 2, agprs: 0, sgprs: 16, lds_bytes: 4, block: 256 };

fn kernel(index: usize, Use { vgprs, agprs, sgprs, lds_bytes, block }: Use) -> String {
    let accumulators = if agprs > 0 { format!(",~{{a{}}}", agprs - 1) } else { String::new() };
    format!(
        r#"@lds{index} = internal addrspace(3) global [{lds_bytes} x i8] poison, align 4
        define amdgpu_kernel void @k{index}() "amdgpu-flat-work-group-size"="{block},{block}" {{
          store volatile i8 1, ptr addrspace(3) @lds{index}
          call void asm sideeffect "", "~{{v{}}},~{{s{}}}{accumulators}"()
          ret void
        }}
        "#,
        vgprs - 1,
        sgprs - 1,
    )
}

fn uses(target: Target) -> Vec<Use> {
    let vgprs = [24, 25, 33, 41, 49, 64, 65, 73, 85, 96, 97, 121, 129, 145, 169, 193, 217, 241, 256];
    let mut uses = Vec::from(vgprs.map(|vgprs| Use { vgprs, ..LIGHT }));
    uses.extend([72, 75, 80, 83, 90, 95, 100].map(|sgprs| Use { sgprs, ..LIGHT }));
    for block in [32, 64, 96, 128, 192, 256, 448, 768, 1024] {
        let sizes = [4, 5000, 13_000, 21_800, 33_000, target.processor().lds_bytes()];
        uses.extend(sizes.map(|lds_bytes| Use { lds_bytes, block, ..LIGHT }));
    }
    if assembles(target, "", "v_accvgpr_read_b32 v0, a0") {
        uses.extend([(30, 60), (65, 7), (129, 128)].map(|(vgprs, agprs)| Use { vgprs, agprs, ..LIGHT }));
    }
    uses
}

/// The values of one of the comments that `llc` puts after each kernel.
fn remarks(assembly: &str, name: &str) -> Vec<u32> {
    let values = assembly.lines().filter_map(|line| line.strip_prefix(name));
    values.map(|value| value.split_whitespace().next().unwrap().parse().unwrap()).collect()
}

#[test]
fn occupancy_is_llvms() {
    let mut differences = Vec::new();
    for target in Target::all() {
        let uses = uses(target);
        let module: String = uses.iter().enumerate().map(|(index, &usage)| kernel(index, usage)).collect();
        for lanes in [32, 64].into_iter().filter(|&lanes| target.processor().supports_wave_size(lanes)) {
            let assembly = String::from_utf8(llc(target, &wave_feature(lanes), "asm", &module)).unwrap();
            let object = load(&llc(target, &wave_feature(lanes), "obj", &module));
            let (occupancies, user_sgprs) =
                (remarks(&assembly, "; Occupancy:"), remarks(&assembly, "; COMPUTE_PGM_RSRC2:USER_SGPR:"));
            assert_eq!([occupancies.len(), user_sgprs.len(), object.kernels.len()], [uses.len(); 3]);
            for (index, (kernel, usage)) in object.kernels.iter().zip(&uses).enumerate() {
                let ours = kernel.resources(target.processor());
                let llvms = (occupancies[index], user_sgprs[index], usage.lds_bytes);
                if (ours.waves_per_simd, ours.user_sgprs, ours.lds_bytes) != llvms {
                    differences.push(format!("{target}/{lanes} {usage:?}: {} but {llvms:?}", ours.waves_per_simd));
                }
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
