//! Holds the linker to `ld.lld`, and checks what it refuses.

mod common;

use common::{CALLS, DATA, EMPTY_KERNEL, LOOPS, SOME_TARGETS, assemble, compile, load, tool};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader, VersionTable};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, elf};
use wavefit_amdgpu::{LinkError, link};

type Elf<'a> = ElfFile64<'a, LE>;

fn many_kernels(count: usize) -> String {
    (0..count).map(|index| EMPTY_KERNEL.replace("nothing", &format!("task_{index}"))).collect()
}

fn program_headers(file: &Elf<'_>) -> Vec<String> {
    file.elf_program_headers().iter().map(|header| format!("{header:?}")).collect()
}

fn loaded_sections(file: &Elf<'_>) -> Vec<String> {
    let loaded = file.sections().filter(|section| section.elf_section_header().sh_flags(LE).contains(elf::SHF_ALLOC));
    loaded
        .map(|section| {
            let mut header = *section.elf_section_header();
            header.sh_name.set(LE, 0);
            // lld leaves its inputs' hints for pooling on the output, where they mean nothing.
            let hints = elf::SHF_MERGE.0 | elf::SHF_STRINGS.0;
            header.sh_flags.set(LE, elf::SectionFlags(header.sh_flags(LE).0 & !hints));
            format!("{} {header:?}", section.name().unwrap())
        })
        .collect()
}

fn symbols(file: &Elf<'_>) -> Vec<String> {
    let defined = file.symbols().filter(|symbol| !symbol.is_undefined() && symbol.name() != Ok("_DYNAMIC"));
    defined
        .map(|symbol| {
            let mut entry = *symbol.elf_symbol();
            entry.st_name.set(LE, 0);
            format!("{} {entry:?}", symbol.name().unwrap())
        })
        .collect()
}

/// The file up to its last loaded byte, less the header's fields that lead to the section headers.
fn loaded_bytes(file: &Elf<'_>) -> Vec<u8> {
    let end = file.elf_program_headers().iter().map(|header| header.p_offset(LE) + header.p_filesz(LE)).max();
    let mut bytes = file.data()[..end.unwrap() as usize].to_vec();
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    bytes
}

fn assert_links_like_lld(what: &str, relocatable: &[u8], lld_level: &str) {
    let (ours, theirs) = (link(relocatable).unwrap(), tool("ld.lld", &["-shared", lld_level, "-o", "-"], relocatable));
    let (ours, theirs) = (Elf::parse(&ours).unwrap(), Elf::parse(&theirs).unwrap());
    assert_eq!(loaded_sections(&ours), loaded_sections(&theirs), "{what}");
    assert_eq!(program_headers(&ours), program_headers(&theirs), "{what}");
    assert_eq!(symbols(&ours), symbols(&theirs), "{what}");
    let difference = loaded_bytes(&ours).into_iter().zip(loaded_bytes(&theirs)).position(|(a, b)| a != b);
    assert_eq!(difference, None, "{what}: the offset of the first byte that differs");
}

#[test]
fn loaded_bytes_equal_llds_on_every_encoding() {
    for id in SOME_TARGETS {
        for (name, module) in [("calls", CALLS), ("data", DATA), ("loops", LOOPS)] {
            assert_links_like_lld(&format!("{name} on {id}"), &compile(id, module), "-O0");
        }
    }
}

#[test]
fn hash_tables_of_every_size_equal_llds() {
    for count in [1, 2, 3, 4, 6, 11, 70] {
        assert_links_like_lld(&format!("{count} kernels"), &compile("gfx942", &many_kernels(count)), "-O1");
    }
}

#[test]
fn either_kind_of_variable_alone_is_laid_out_as_by_lld() {
    for variable in ["i32 7", "[9000 x i32] zeroinitializer, align 4096"] {
        let module = format!("@v = protected addrspace(1) global {variable}\n{EMPTY_KERNEL}");
        assert_links_like_lld(variable, &compile("gfx942", &module), "-O1");
    }
}

#[test]
fn a_32_bit_distance_is_relocated_as_by_lld() {
    let object = assemble(".text\nstart: s_endpgm\n.rodata\n.long start - . + 12");
    assert_links_like_lld("R_AMDGPU_REL32", &object, "-O1");
}

#[test]
fn both_hash_tables_find_every_export() {
    let image = link(&compile("gfx1100", &many_kernels(40))).unwrap();
    let file = Elf::parse(&image).unwrap();
    let (sections, symbols, versions) =
        (file.elf_section_table(), file.elf_dynamic_symbol_table(), VersionTable::default());
    let (hash, _) = sections.hash(LE, &*image).unwrap().unwrap();
    let (gnu_hash, _) = sections.gnu_hash(LE, &*image).unwrap().unwrap();
    let find = |name: &[u8]| {
        let old = hash.find(LE, name, elf::hash(name), None, symbols, &versions);
        let new = gnu_hash.find(LE, name, elf::gnu_hash(name), None, symbols, &versions);
        [old, new].map(|found| found.map(|(index, _)| index))
    };
    assert_eq!(file.dynamic_symbols().count(), 80);
    for symbol in file.dynamic_symbols() {
        assert_eq!(find(symbol.name_bytes().unwrap()), [Some(symbol.index()); 2]);
    }
    assert_eq!(find(b"task_40"), [None; 2]);
}

#[test]
fn llvm_reads_the_result_without_a_warning() {
    let image = link(&compile("gfx942", &format!("{CALLS}{DATA}"))).unwrap();
    assert_eq!(common::try_tool("llvm-readelf", &["--all"], &image).unwrap().stderr, "");
}

#[test]
fn a_module_without_kernels_links() {
    for id in ["gfx906", "gfx942"] {
        assert_eq!(load(&compile(id, "")).kernels, []);
    }
}

#[test]
fn every_undefined_symbol_is_named() {
    let module = "declare hidden void @sine()
        declare void @cosine()
        define amdgpu_kernel void @k() { call void @sine() call void @cosine() call void @sine() ret void }";
    let error = link(&compile("gfx942", module)).unwrap_err();
    assert_eq!(error.to_string(), "the code uses symbols that are not defined: cosine, sine");
}

#[test]
fn relocations_that_the_loader_would_have_to_apply_are_named() {
    let preemptible = "@v = addrspace(1) global i32 1
        define amdgpu_kernel void @k() { store i32 2, ptr addrspace(1) @v ret void }";
    let address_in_data = "@v = protected addrspace(1) global ptr addrspace(1) @v";
    for (module, kind) in [(preemptible, "R_AMDGPU_GOTPCREL32_LO"), (address_in_data, "R_AMDGPU_ABS64")] {
        let expected = LinkError::UnsupportedRelocation { kind: kind.into(), symbol: "v".into() };
        assert_eq!(link(&compile("gfx942", module)), Err(expected));
    }
}

#[test]
fn what_cannot_be_placed_is_named() {
    for (source, message) in [
        (".section .init_array,\"aw\",@init_array\n.quad 0", "`.init_array` is not supported: it holds neither"),
        (".section .tdata,\"awT\"\n.quad 0", "`.tdata` is not supported: it is thread-local"),
        (".data\n.p2align 13\n.quad 0", "`.data` is not supported: its alignment"),
        (".comm shared,4,4\n.rodata\n.quad shared - .", "`shared` is not in a section that is loaded"),
        (".bss\n.zero 0xf0000000\nfar: .zero 4\n.rodata\n.long far - .", "too far away for the relocation"),
    ] {
        let error = link(&assemble(source)).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn other_files_are_refused() {
    let linked = link(&compile("gfx942", EMPTY_KERNEL)).unwrap();
    assert_eq!(link(&linked), Err(LinkError::NotRelocatable));
    let for_mesa = tool("llvm-mc", &["-triple=amdgcn-mesa-mesa3d", "-mcpu=gfx900", "-filetype=obj", "-o=-"], b"");
    assert_eq!(link(&for_mesa), Err(LinkError::NotAmdHsa));
    assert!(matches!(link(b"kernel saxpy"), Err(LinkError::Elf(_))));
}
