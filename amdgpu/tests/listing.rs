//! Holds listings to the assembly that LLVM prints for the same module.

mod common;

use common::{CALLS, LOOPS, SOME_TARGETS, assemble, compile, llc, load, target, tool};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use wavefit_amdgpu::Listing;
use wavefit_amdgpu::llvm::Disassembler;

fn listing(relocatable: &[u8], kernel: &str) -> Listing {
    let object = load(relocatable);
    object.listing(object.kernel(kernel).unwrap()).unwrap()
}

/// The mnemonics of a function in `llc`'s assembly, where alignment is a directive and not an instruction.
fn mnemonics<'a>(assembly: &'a str, function: &str) -> Vec<&'a str> {
    let label = format!("{function}:");
    let body = assembly.lines().skip_while(|line| !line.starts_with(&label));
    let body = body.take_while(|line| !line.starts_with(".Lfunc_end"));
    let words = body.filter_map(|line| line.strip_prefix('\t')?.split_whitespace().next());
    words.filter(|word| !word.starts_with(['.', ';'])).collect()
}

fn assert_lists(id: &str, module: &str, functions: &[&str]) {
    let assembly = String::from_utf8(llc(target(id), "", "asm", module)).unwrap();
    let expected: Vec<_> = functions.iter().flat_map(|function| mnemonics(&assembly, function)).collect();
    let listing = listing(&compile(id, module), functions[0]);
    let listed: Vec<_> = listing.instructions().filter_map(|text| text.split(' ').next()).collect();
    assert_eq!(listed, expected, "{id}");
    assert_eq!(listing.instruction_count() as usize, expected.len(), "{id}");
}

#[test]
fn a_listing_has_the_instructions_that_llvm_emitted() {
    for id in SOME_TARGETS {
        assert_lists(id, LOOPS, &["iterate"]);
    }
}

#[test]
fn each_callee_is_listed_once_and_tables_are_not() {
    for id in SOME_TARGETS {
        assert_lists(id, CALLS, &["caller", "middle", "leaf"]);
        assert_lists(id, CALLS, &["lookup"]);
    }
}

#[test]
fn branches_get_labels_and_only_padding_is_left_out() {
    let template = String::from_utf8(llc(target("gfx942"), "", "asm", common::EMPTY_KERNEL)).unwrap();
    let body = "s_cbranch_scc1 .Lskip
        s_nop 0
    .Lskip:
        s_nop 1
        .p2align 6
    .Lloop:
        s_nop 0
        .long 0xffffffff
        s_cbranch_execnz .Lloop
        s_branch .Lskip";
    let listing = listing(&assemble(&template.replace("s_endpgm", body)), "nothing");
    let expected = "\
nothing:
    s_cbranch_scc1 .L0
    s_nop 0
.L0:
    s_nop 1
.L1:
    s_nop 0
    .long 0xffffffff
    s_cbranch_execnz .L1
    s_branch .L0
";
    assert_eq!(listing.to_string(), expected);
    assert_eq!(listing.instruction_count(), 7);
}

#[test]
fn the_built_in_constant_of_a_multiply_add_is_read_as_it_is() {
    for (id, instruction) in [
        ("gfx942", "v_madak_f16 v1, v2, v3, K"),
        ("gfx942", "v_fmamk_f32 v1, v2, K, v3"),
        ("gfx1030", "v_fmamk_f16 v1, v2, K, v3"),
        ("gfx1100", "v_dual_fmaak_f32 v1, v2, v3, K :: v_dual_mov_b32 v4, v5"),
        ("gfx1201", "s_fmaak_f32 s1, s2, s3, K"),
        ("gfx1250", "v_fmaak_f32 v1, v2, v3, K"),
    ] {
        let lines: Vec<_> =
            (0x7f..=0x100).map(|constant| instruction.replace('K', &format!("{constant:#x}"))).collect();
        let arguments = ["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={id}"), "-filetype=obj", "-o=-"];
        let object = tool("llvm-mc", &arguments, lines.join("\n").as_bytes());
        let code = ElfFile64::<LittleEndian>::parse(&object).unwrap().section_by_name(".text").unwrap().data().unwrap();
        let decoded = Disassembler::new(target(id).processor(), target(id).wave_size()).unwrap().decode(code, 0);
        assert_eq!(decoded.into_iter().filter_map(|instruction| instruction.text).collect::<Vec<_>>(), lines);
    }
}
