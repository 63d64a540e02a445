//! Writes the output file: what the layout places, then the symbol table and the section headers.

use object::elf::{self, SectionFlags, SectionType};
use object::{I64, LittleEndian as LE, U16, U32, U64, bytes_of, bytes_of_slice};

use super::input::Input;
use super::layout::{DYNAMIC_ENTRIES, FILE_HEADER_BYTES, Layout, PROGRAM_HEADER_BYTES, Part, Section, Segment};
use super::symbols::{AllSymbols, DynamicSymbols, SYMBOL_BYTES, Strings};

type SectionHeader = elf::SectionHeader64<LE>;

/// The whole file, before relocation.
pub(super) fn write(input: &Input<'_>, exports: &DynamicSymbols, layout: &Layout) -> Vec<u8> {
    let mut image = vec![0; layout.file_size as usize];
    let mut put = |offset: usize, bytes: &[u8]| image[offset..offset + bytes.len()].copy_from_slice(bytes);
    let start = |part| layout.section(part).offset as usize;

    let program_headers: Vec<_> = layout.segments.iter().map(program_header).collect();
    put(FILE_HEADER_BYTES as usize, bytes_of_slice(&program_headers));
    put(start(Part::Dynsym), &exports.table(&input.symbols, layout));
    put(start(Part::GnuHash), &exports.gnu_hash);
    put(start(Part::Hash), &exports.hash);
    put(start(Part::Dynstr), exports.names.bytes());
    put(start(Part::Dynamic), bytes_of_slice(&dynamic_entries(layout)));
    for (index, piece) in input.pieces.iter().enumerate().filter(|(_, piece)| piece.part.is_in_file()) {
        put(layout.piece_offset(index), &piece.bytes);
    }

    let section_headers = append_tables(&mut image, input, layout);
    let section_headers_offset = append(&mut image, bytes_of_slice(&section_headers), 8);
    let header = elf::FileHeader64 {
        e_type: U16::new(LE, elf::ET_DYN),
        e_entry: U64::new(LE, 0),
        e_phoff: U64::new(LE, FILE_HEADER_BYTES),
        e_shoff: U64::new(LE, section_headers_offset),
        e_ehsize: U16::new(LE, FILE_HEADER_BYTES as u16),
        e_phentsize: U16::new(LE, PROGRAM_HEADER_BYTES as u16),
        e_phnum: U16::new(LE, program_headers.len() as u16),
        e_shentsize: U16::new(LE, size_of::<SectionHeader>() as u16),
        e_shnum: U16::new(LE, section_headers.len() as u16),
        e_shstrndx: U16::new(LE, elf::SymbolSection(section_headers.len() as u16 - 1)),
        ..*input.header
    };
    image[..FILE_HEADER_BYTES as usize].copy_from_slice(bytes_of(&header));
    image
}

fn append(image: &mut Vec<u8>, bytes: &[u8], alignment: usize) -> u64 {
    let offset = image.len().next_multiple_of(alignment);
    image.resize(offset, 0);
    image.extend_from_slice(bytes);
    offset as u64
}

/// Appends the sections that are not loaded, and gives the headers of all. The last is that of their names.
fn append_tables(image: &mut Vec<u8>, input: &Input<'_>, layout: &Layout) -> Vec<SectionHeader> {
    let mut names = Strings::new();
    let mut headers = vec![section_header(0, elf::SHT_NULL, 0, 0, 0)];
    headers.extend(layout.sections.iter().map(|section| loaded_header(section, layout, &mut names)));

    let symbols = AllSymbols::new(&input.symbols, layout);
    let [symtab, strtab, shstrtab] = [".symtab", ".strtab", ".shstrtab"].map(|name| names.add(name.as_bytes()));
    let mut table = |name, kind, bytes: &[u8], alignment: usize| {
        section_header(name, kind, append(image, bytes, alignment), bytes.len() as u64, alignment as u64)
    };
    headers.push(SectionHeader {
        sh_link: U32::new(LE, headers.len() as u32 + 1),
        sh_info: U32::new(LE, symbols.first_global),
        sh_entsize: U64::new(LE, SYMBOL_BYTES as u64),
        ..table(symtab, elf::SHT_SYMTAB, &symbols.table, 8)
    });
    headers.push(table(strtab, elf::SHT_STRTAB, symbols.names.bytes(), 1));
    headers.push(table(shstrtab, elf::SHT_STRTAB, names.bytes(), 1));
    headers
}

fn loaded_header(section: &Section, layout: &Layout, names: &mut Strings) -> SectionHeader {
    let none = SectionFlags(0);
    let (name, kind, flags, link, entry_bytes) = match section.part {
        Part::Note => (".note", elf::SHT_NOTE, none, None, 0),
        Part::Dynsym => (".dynsym", elf::SHT_DYNSYM, none, Some(Part::Dynstr), SYMBOL_BYTES),
        Part::GnuHash => (".gnu.hash", elf::SHT_GNU_HASH, none, Some(Part::Dynsym), 0),
        Part::Hash => (".hash", elf::SHT_HASH, none, Some(Part::Dynsym), 4),
        Part::Dynstr => (".dynstr", elf::SHT_STRTAB, none, None, 0),
        Part::Rodata => (".rodata", elf::SHT_PROGBITS, none, None, 0),
        Part::Text => (".text", elf::SHT_PROGBITS, elf::SHF_EXECINSTR, None, 0),
        Part::Dynamic => (".dynamic", elf::SHT_DYNAMIC, elf::SHF_WRITE, Some(Part::Dynstr), 16),
        Part::RelroPadding => (".relro_padding", elf::SHT_NOBITS, elf::SHF_WRITE, None, 0),
        Part::Data => (".data", elf::SHT_PROGBITS, elf::SHF_WRITE, None, 0),
        Part::Bss => (".bss", elf::SHT_NOBITS, elf::SHF_WRITE, None, 0),
    };
    SectionHeader {
        sh_flags: U64::new(LE, elf::SHF_ALLOC | flags),
        sh_addr: U64::new(LE, section.address),
        sh_link: U32::new(LE, link.map_or(0, |part| layout.index(part).into())),
        // For a symbol table, the index of the first global symbol.
        sh_info: U32::new(LE, (section.part == Part::Dynsym).into()),
        sh_entsize: U64::new(LE, entry_bytes as u64),
        ..section_header(names.add(name.as_bytes()), kind, section.offset, section.size, section.alignment)
    }
}

fn section_header(name: u32, kind: SectionType, offset: u64, size: u64, alignment: u64) -> SectionHeader {
    SectionHeader {
        sh_name: U32::new(LE, name),
        sh_type: U32::new(LE, kind),
        sh_flags: U64::new(LE, SectionFlags(0)),
        sh_addr: U64::new(LE, 0),
        sh_offset: U64::new(LE, offset),
        sh_size: U64::new(LE, size),
        sh_link: U32::new(LE, 0),
        sh_info: U32::new(LE, 0),
        sh_addralign: U64::new(LE, alignment),
        sh_entsize: U64::new(LE, 0),
    }
}

fn program_header(segment: &Segment) -> elf::ProgramHeader64<LE> {
    elf::ProgramHeader64 {
        p_type: U32::new(LE, segment.kind),
        p_flags: U32::new(LE, segment.flags),
        p_offset: U64::new(LE, segment.offset),
        p_vaddr: U64::new(LE, segment.address),
        p_paddr: U64::new(LE, segment.address),
        p_filesz: U64::new(LE, segment.file_size),
        p_memsz: U64::new(LE, segment.memory_size),
        p_align: U64::new(LE, segment.alignment),
    }
}

fn dynamic_entries(layout: &Layout) -> [elf::Dyn64<LE>; DYNAMIC_ENTRIES] {
    [
        (elf::DT_SYMTAB, layout.section(Part::Dynsym).address),
        (elf::DT_SYMENT, SYMBOL_BYTES as u64),
        (elf::DT_STRTAB, layout.section(Part::Dynstr).address),
        (elf::DT_STRSZ, layout.section(Part::Dynstr).size),
        (elf::DT_GNU_HASH, layout.section(Part::GnuHash).address),
        (elf::DT_HASH, layout.section(Part::Hash).address),
        (elf::DT_NULL, 0),
    ]
    .map(|(tag, value)| elf::Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) })
}
