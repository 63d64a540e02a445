//! Reads and checks a relocatable object, so that the later steps can index and add without checking.

use std::borrow::Cow;

use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

use super::LinkError;
use super::layout::{PAGE, Part};
use crate::code_object::is_amd_hsa;

type Header = elf::FileHeader64<LE>;

/// Far above any kernel's data, and low enough that no sum of sizes overflows.
const MAX_SECTION_BYTES: u64 = 1 << 32;

/// What the linker needs of an object, or of several that have been combined.
pub(super) struct Input<'a> {
    pub header: &'a Header,
    pub pieces: Vec<Piece<'a>>,
    /// With the null symbol first. Relocations index it.
    pub symbols: Vec<Symbol<'a>>,
    pub relocations: Vec<Relocation>,
}

/// An input section that is loaded.
pub(super) struct Piece<'a> {
    pub part: Part,
    /// Empty for zeroed data.
    pub bytes: Cow<'a, [u8]>,
    pub size: u64,
    pub alignment: u64,
    section: SectionIndex,
}

pub(super) struct Symbol<'a> {
    /// For a section's symbol, the section's name.
    pub name: &'a [u8],
    pub place: Place,
    pub raw: elf::Sym64<LE>,
}

/// What a symbol's value is relative to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Piece(usize),
    Absolute,
    Undefined,
    /// A section that is not loaded, a common block, or LDS that a linker is to lay out.
    Elsewhere,
}

pub(super) struct Relocation {
    pub piece: usize,
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    pub addend: i64,
}

impl Symbol<'_> {
    pub fn display_name(&self) -> String {
        String::from_utf8_lossy(self.name).into_owned()
    }
}

impl<'a> Input<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, LinkError> {
        let header = Header::parse(data)?;
        header.endian()?;
        if !is_amd_hsa(header) {
            return Err(LinkError::NotAmdHsa);
        }
        if header.e_type(LE) != elf::ET_REL {
            return Err(LinkError::NotRelocatable);
        }
        let sections = header.sections(LE, data)?;
        let pieces = read_pieces(&sections, data)?;
        let mut input = Input { header, pieces, symbols: Vec::new(), relocations: Vec::new() };
        let table = sections.symbols(LE, data, elf::SHT_SYMTAB)?;
        for (index, raw) in table.enumerate() {
            input.symbols.push(input.read_symbol(&sections, &table, index, raw)?);
        }
        for section in sections.iter() {
            input.read_relocations(&sections, section, data)?;
        }
        Ok(input)
    }

    fn piece_of(&self, section: SectionIndex) -> Option<usize> {
        self.pieces.binary_search_by_key(&section.0, |piece| piece.section.0).ok()
    }

    fn read_symbol(
        &self,
        sections: &SectionTable<'a, Header>,
        table: &SymbolTable<'a, Header>,
        index: SymbolIndex,
        raw: &'a elf::Sym64<LE>,
    ) -> Result<Symbol<'a>, LinkError> {
        let section = table.symbol_section(LE, raw, index)?;
        let name = match section {
            Some(section) if raw.st_type() == elf::STT_SECTION => {
                sections.section_name(LE, sections.section(section)?)?
            }
            _ => table.symbol_name(LE, raw)?,
        };
        let place = match section.and_then(|section| self.piece_of(section)) {
            Some(piece) => Place::Piece(piece),
            None if raw.is_absolute(LE) => Place::Absolute,
            None if raw.is_undefined(LE) => Place::Undefined,
            None => Place::Elsewhere,
        };
        Ok(Symbol { name, place, raw: *raw })
    }

    fn read_relocations(
        &mut self,
        sections: &SectionTable<'a, Header>,
        section: &elf::SectionHeader64<LE>,
        data: &'a [u8],
    ) -> Result<(), LinkError> {
        if ![elf::SHT_RELA, elf::SHT_REL, elf::SHT_CREL].contains(&section.sh_type(LE)) {
            return Ok(());
        }
        let Some(piece) = self.piece_of(section.info_link(LE)) else { return Ok(()) };
        let Some((entries, _)) = section.rela(LE, data)? else {
            return Err(unsupported(sections, section, "its relocations are not in the RELA format"));
        };
        for entry in entries {
            let symbol = entry.r_sym(LE, false) as usize;
            if symbol >= self.symbols.len() {
                return Err(LinkError::Elf("a relocation names a symbol that does not exist".into()));
            }
            let (offset, addend) = (entry.r_offset.get(LE), entry.r_addend.get(LE));
            self.relocations.push(Relocation { piece, offset, kind: entry.r_type(LE, false).0, symbol, addend });
        }
        Ok(())
    }
}

fn read_pieces<'a>(sections: &SectionTable<'a, Header>, data: &'a [u8]) -> Result<Vec<Piece<'a>>, LinkError> {
    let mut pieces = Vec::new();
    let mut file_bytes = 0;
    for (index, section) in sections.enumerate().filter(|(_, section)| section.sh_flags(LE).contains(elf::SHF_ALLOC)) {
        let part = classify(section).map_err(|reason| unsupported(sections, section, reason))?;
        let (bytes, size) = (section.data(LE, data)?, section.sh_size(LE));
        // Otherwise a small file could name the same bytes often enough to exhaust memory.
        file_bytes += bytes.len();
        if file_bytes > data.len() {
            return Err(LinkError::Elf("sections overlap".into()));
        }
        pieces.push(Piece {
            part,
            bytes: bytes.into(),
            size,
            alignment: section.sh_addralign(LE).max(1),
            section: index,
        });
    }
    Ok(pieces)
}

fn classify(section: &elf::SectionHeader64<LE>) -> Result<Part, &'static str> {
    let (flags, alignment) = (section.sh_flags(LE), section.sh_addralign(LE).max(1));
    if !alignment.is_power_of_two() || alignment > PAGE {
        return Err("its alignment is not a power of two up to 4096");
    }
    if section.sh_size(LE) > MAX_SECTION_BYTES {
        return Err("it is larger than 4 GiB");
    }
    if flags.contains(elf::SHF_TLS) {
        return Err("it is thread-local");
    }
    match section.sh_type(LE) {
        elf::SHT_NOTE => Ok(Part::Note),
        elf::SHT_NOBITS => Ok(Part::Bss),
        elf::SHT_PROGBITS if flags.contains(elf::SHF_EXECINSTR) => Ok(Part::Text),
        elf::SHT_PROGBITS if flags.contains(elf::SHF_WRITE) => Ok(Part::Data),
        elf::SHT_PROGBITS => Ok(Part::Rodata),
        _ => Err("it holds neither code, data nor notes"),
    }
}

fn unsupported(
    sections: &SectionTable<'_, Header>,
    section: &elf::SectionHeader64<LE>,
    reason: &'static str,
) -> LinkError {
    let name = String::from_utf8_lossy(sections.section_name(LE, section).unwrap_or_default()).into_owned();
    LinkError::UnsupportedSection { name, reason }
}
