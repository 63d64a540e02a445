//! Holds the linker to `ld.lld`, and checks what it refuses.

mod common;

use common::{CALLS, DATA, EMPTY_KERNEL, LOOPS, SOME_TARGETS, assemble, compile, llc, lld, load, target, tool};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader, VersionTable};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, elf};
use wavefit_amdgpu::{CodeObject, LinkError, link};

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
    let described = defined.map(|symbol| {
        let mut entry = *symbol.elf_symbol();
        entry.st_name.set(LE, 0);
        format!("{} {entry:?}", symbol.name().unwrap())
    });
    described.collect()
}

/// The file up to its last loaded byte, less the header's fields that lead to the section headers.
fn loaded_bytes(file: &Elf<'_>) -> Vec<u8> {
    let end = file.elf_program_headers().iter().map(|header| header.p_offset(LE) + header.p_filesz(LE)).max();
    let mut bytes = file.data()[..end.unwrap() as usize].to_vec();
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    bytes
}

fn assert_links_like_lld(what: &str, objects: &[&[u8]], lld_level: &str) {
    let (ours, theirs) = (link(objects).unwrap(), lld(lld_level, objects));
    let (ours, theirs) = (Elf::parse(&ours).unwrap(), Elf::parse(&theirs).unwrap());
    assert_eq!(loaded_sections(&ours), loaded_sections(&theirs), "{what}");
    assert_eq!(program_headers(&ours), program_headers(&theirs), "{what}");
    let mut tables = [&ours, &theirs].map(symbols);
    if objects.len() > 1 {
        // lld groups the symbols that are not exported by their object.
        tables.iter_mut().for_each(|table| table.sort());
    }
    assert_eq!(tables[0], tables[1], "{what}");
    let difference = loaded_bytes(&ours).into_iter().zip(loaded_bytes(&theirs)).position(|(a, b)| a != b);
    assert_eq!(difference, None, "{what}: the offset of the first byte that differs");
}

#[test]
fn loaded_bytes_equal_llds_on_every_encoding() {
    for id in SOME_TARGETS {
        for (name, module) in [("calls", CALLS), ("data", DATA), ("loops", LOOPS)] {
            assert_links_like_lld(&format!("{name} on {id}"), &[&compile(id, module)], "-O0");
        }
    }
}

#[test]
fn hash_tables_of_every_size_equal_llds() {
    for count in [1, 2, 3, 4, 6, 11, 70] {
        assert_links_like_lld(&format!("{count} kernels"), &[&compile("gfx942", &many_kernels(count))], "-O1");
    }
}

#[test]
fn either_kind_of_variable_alone_is_laid_out_as_by_lld() {
    for variable in ["i32 7", "[9000 x i32] zeroinitializer, align 4096"] {
        let module = format!("@v = protected addrspace(1) global {variable}\n{EMPTY_KERNEL}");
        assert_links_like_lld(variable, &[&compile("gfx942", &module)], "-O1");
    }
}

#[test]
fn a_32_bit_distance_is_relocated_as_by_lld() {
    let object = assemble(".text\nstart: s_endpgm\n.rodata\n.long start - . + 12");
    assert_links_like_lld("R_AMDGPU_REL32", &[&object], "-O1");
}

#[test]
fn both_hash_tables_find_every_export() {
    let image = link(&[&compile("gfx1100", &many_kernels(40))]).unwrap();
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
    let image = link(&[&compile("gfx942", &format!("{CALLS}{DATA}"))]).unwrap();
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
    let error = link(&[&compile("gfx942", module)]).unwrap_err();
    assert_eq!(error.to_string(), "the code uses symbols that are not defined: cosine, sine");
}

#[test]
fn relocations_that_the_loader_would_have_to_apply_are_named() {
    let preemptible = "@v = addrspace(1) global i32 1
        define amdgpu_kernel void @k() { store i32 2, ptr addrspace(1) @v ret void }";
    let address_in_data = "@v = protected addrspace(1) global ptr addrspace(1) @v";
    for (module, kind) in [(preemptible, "R_AMDGPU_GOTPCREL32_LO"), (address_in_data, "R_AMDGPU_ABS64")] {
        let expected = LinkError::UnsupportedRelocation { kind: kind.into(), symbol: "v".into() };
        assert_eq!(link(&[&compile("gfx942", module)]), Err(expected));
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
        let error = link(&[&assemble(source)]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn other_files_are_refused() {
    let linked = link(&[&compile("gfx942", EMPTY_KERNEL)]).unwrap();
    assert_eq!(link(&[&linked]), Err(LinkError::NotRelocatable));
    let for_mesa = tool("llvm-mc", &["-triple=amdgcn-mesa-mesa3d", "-mcpu=gfx900", "-filetype=obj", "-o=-"], b"");
    assert_eq!(link(&[&for_mesa]), Err(LinkError::NotAmdHsa));
    assert!(matches!(link(&[b"kernel saxpy"]), Err(LinkError::Elf(_))));
}

fn link_modules(id: &str, modules: &[&str]) -> Result<Vec<u8>, LinkError> {
    let objects: Vec<_> = modules.iter().map(|module| compile(id, module)).collect();
    link(&objects.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

/// Has the same local names as `CALLS`, calls into it, and competes with it and `DATA` for weak names.
const NEIGHBOUR: &str = "@four = internal addrspace(4) constant [4 x i32] [i32 9, i32 8, i32 7, i32 6]
    @seed = weak protected addrspace(1) global i32 6
    @spare = external hidden addrspace(1) global i32
    declare hidden i32 @middle(i32)
    define internal i32 @leaf(i32 %i) noinline {
      %a = getelementptr i32, ptr addrspace(4) @four, i32 %i
      %x = load i32, ptr addrspace(4) %a
      ret i32 %x
    }
    define amdgpu_kernel void @neighbour(i32 %i) {
      %x = call i32 @leaf(i32 %i)
      %y = call i32 @middle(i32 %x)
      store i32 %y, ptr addrspace(1) @seed
      store i32 %x, ptr addrspace(1) @spare
      ret void
    }";

#[test]
fn several_objects_without_their_notes_link_as_by_lld_in_any_order() {
    for id in ["gfx942", "gfx1100"] {
        let without_note = |module| {
            let assembly = String::from_utf8(llc(target(id), "", "asm", module)).unwrap();
            let code = assembly.split(".amdgpu_metadata").next().unwrap().as_bytes();
            tool("llvm-mc", &["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={id}"), "-filetype=obj", "-o=-"], code)
        };
        let [calls, data, loops, neighbour] = [CALLS, DATA, LOOPS, NEIGHBOUR].map(without_note);
        assert_links_like_lld(id, &[&calls, &data, &loops, &neighbour], "-O0");
        assert_links_like_lld(id, &[&neighbour, &loops, &data, &calls], "-O0");
    }
}

#[test]
fn the_one_note_is_that_which_llvm_writes_for_all_kernels_together() {
    let notes = |image: &[u8]| Elf::parse(image).unwrap().section_by_name(".note").unwrap().data().unwrap().to_vec();
    // More than 15 kernels need a longer list header.
    let modules = [CALLS, "", LOOPS, &many_kernels(20)];
    for id in ["gfx90a:xnack-", "gfx1201", "gfx11-generic"] {
        let (apart, together) = (link_modules(id, &modules).unwrap(), link_modules(id, &[&modules.concat()]).unwrap());
        assert_eq!(notes(&apart), notes(&together), "{id}");
        assert_eq!(common::try_tool("llvm-readelf", &["--all"], &apart).unwrap().stderr, "");

        let [apart, together] = [apart, together].map(|image| CodeObject::parse(&image).unwrap());
        let count = |object: &CodeObject, kernel| object.listing(kernel).unwrap().instruction_count();
        for (first, second) in apart.kernels.iter().zip(&together.kernels) {
            assert_eq!(count(&apart, first), count(&together, second), "{}", first.name);
        }
    }
}

#[test]
fn notes_of_other_kinds_are_kept() {
    let other = assemble(".section .note.mine,\"a\",@note\n.long 3, 4, 77\n.ascii \"me\\0\\0mine\"");
    let image = link(&[&other, &compile("gfx942", EMPTY_KERNEL)]).unwrap();
    let notes = String::from_utf8(tool("llvm-readelf", &["--notes"], &image)).unwrap();
    assert!(notes.contains("6d 69 6e 65") && notes.contains("nothing.kd"), "{notes}");
}

#[test]
fn objects_that_do_not_belong_together_are_refused() {
    assert_eq!(link(&[]), Err(LinkError::NoObjects));
    let (hidden, weak_kernel) =
        ("@v = hidden addrspace(1) global i32 1", "define weak amdgpu_kernel void @k() { ret void }");
    for (module, name) in [(EMPTY_KERNEL, "nothing"), (hidden, "v"), (weak_kernel, "k.kd")] {
        assert_eq!(
            link_modules("gfx942", &[module, LOOPS, module]),
            Err(LinkError::DuplicateSymbol { name: name.into() })
        );
    }
    let local_middle = CALLS.replace("define hidden", "define internal");
    let error = link_modules("gfx942", &[&local_middle, NEIGHBOUR, DATA]);
    assert_eq!(error, Err(LinkError::UndefinedSymbols { names: vec!["middle".into()] }));

    let first = compile("gfx942", EMPTY_KERNEL);
    let mut newer = compile("gfx942", "");
    newer[8] += 1;
    for (other, phrase) in [
        (compile("gfx950", ""), "object 1 is for gfx950 (code object version 5"),
        (compile("gfx942:xnack+", ""), "object 1 is for gfx942:xnack+ ("),
        (newer, "object 1 is for gfx942 (code object version 6"),
        (
            assemble(".amdgpu_metadata\n{amdhsa.version: [1, 1], amdhsa.kernels: []}\n.end_amdgpu_metadata"),
            "is both [1, 2] and [1, 1]",
        ),
        (assemble(".section .note,\"a\",@note\nlabel: .long 0, 0, 0"), "a note has symbols"),
    ] {
        let message = link(&[&first, &other]).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}
