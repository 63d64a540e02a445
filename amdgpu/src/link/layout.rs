//! Gives every loaded section its address and file offset, and groups the sections into segments.

use object::LittleEndian as LE;
use object::elf::{self, ProgramFlags, ProgramType};

use super::input::{Input, Place, Symbol};
use super::symbols::DynamicSymbols;

pub(super) const PAGE: u64 = 4096;
pub(super) const FILE_HEADER_BYTES: u64 = size_of::<elf::FileHeader64<LE>>() as u64;
pub(super) const PROGRAM_HEADER_BYTES: u64 = size_of::<elf::ProgramHeader64<LE>>() as u64;
pub(super) const DYNAMIC_ENTRIES: usize = 7;

/// The loaded output sections, in the order of their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Note,
    Dynsym,
    GnuHash,
    Hash,
    Dynstr,
    Rodata,
    Text,
    Dynamic,
    /// Extends `.dynamic` to the end of its page, which a loader may then protect.
    RelroPadding,
    Data,
    Bss,
}

/// The parts of each loadable segment, and what a kernel may do with it besides reading.
const LOADS: [(&[Part], ProgramFlags); 4] = [
    (&[Part::Note, Part::Dynsym, Part::GnuHash, Part::Hash, Part::Dynstr, Part::Rodata], ProgramFlags(0)),
    (&[Part::Text], elf::PF_X),
    (&[Part::Dynamic, Part::RelroPadding], elf::PF_W),
    (&[Part::Data, Part::Bss], elf::PF_W),
];

impl Part {
    pub fn is_in_file(self) -> bool {
        !matches!(self, Part::RelroPadding | Part::Bss)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Section {
    pub part: Part,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub alignment: u64,
}

/// A program header.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub kind: ProgramType,
    pub flags: ProgramFlags,
    pub address: u64,
    pub offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

pub(super) struct Layout {
    pub sections: Vec<Section>,
    pub segments: Vec<Segment>,
    /// Where the loaded part of the file ends.
    pub file_size: u64,
    /// For each input piece, its part and its offset in it.
    pieces: Vec<(Part, u64)>,
}

impl Layout {
    pub fn new(input: &Input<'_>, exports: &DynamicSymbols) -> Self {
        let mut layout = Layout { sections: Vec::new(), segments: Vec::new(), file_size: 0, pieces: Vec::new() };
        layout.pieces.extend(input.pieces.iter().map(|piece| (piece.part, 0)));
        for part in LOADS.iter().flat_map(|(parts, _)| *parts) {
            layout.measure(*part, input, exports);
        }
        // The program headers come first in memory, so they are counted before anything has an address.
        let header_bytes = layout.list_segments(0).len() as u64 * PROGRAM_HEADER_BYTES;
        layout.assign_addresses(FILE_HEADER_BYTES + header_bytes);
        layout.segments = layout.list_segments(header_bytes);
        layout
    }

    /// A part's index among the section headers, which start with a null one. Zero if there is no such part.
    pub fn index(&self, part: Part) -> u16 {
        self.sections.iter().position(|section| section.part == part).map_or(0, |index| index as u16 + 1)
    }

    /// The section of a part that the linker makes or that a piece belongs to.
    pub fn section(&self, part: Part) -> Section {
        self.sections[usize::from(self.index(part)) - 1]
    }

    pub fn piece_address(&self, piece: usize) -> u64 {
        let (part, start) = self.pieces[piece];
        self.section(part).address + start
    }

    pub fn piece_offset(&self, piece: usize) -> usize {
        let (part, start) = self.pieces[piece];
        (self.section(part).offset + start) as usize
    }

    /// A defined symbol's section index and final value.
    pub fn resolve(&self, symbol: &Symbol<'_>) -> (elf::SymbolSection, u64) {
        let value = symbol.raw.st_value.get(LE);
        match symbol.place {
            Place::Piece(piece) => {
                (elf::SymbolSection(self.index(self.pieces[piece].0)), self.piece_address(piece).wrapping_add(value))
            }
            _ => (elf::SHN_ABS, value),
        }
    }

    fn measure(&mut self, part: Part, input: &Input<'_>, exports: &DynamicSymbols) {
        let made = |size: usize, alignment| Some((size as u64, alignment));
        let extent = match part {
            Part::Dynsym => made(exports.table_bytes(), 8),
            Part::GnuHash => made(exports.gnu_hash.len(), 8),
            Part::Hash => made(exports.hash.len(), 4),
            Part::Dynstr => made(exports.names.bytes().len(), 1),
            Part::Dynamic => made(DYNAMIC_ENTRIES * size_of::<elf::Dyn64<LE>>(), 8),
            Part::RelroPadding => made(0, 1),
            Part::Note | Part::Rodata | Part::Text | Part::Data | Part::Bss => self.concatenate(part, input),
        };
        self.sections.extend(extent.map(|(size, alignment)| Section { part, address: 0, offset: 0, size, alignment }));
    }

    /// Places a part's pieces in it, and gives its size and alignment if it has any.
    fn concatenate(&mut self, part: Part, input: &Input<'_>) -> Option<(u64, u64)> {
        let mut extent = None;
        for (piece, (_, start)) in input.pieces.iter().zip(&mut self.pieces).filter(|(piece, _)| piece.part == part) {
            let (size, alignment): (u64, u64) = extent.unwrap_or((0, 1));
            *start = size.next_multiple_of(piece.alignment);
            extent = Some((*start + piece.size, alignment.max(piece.alignment)));
        }
        extent
    }

    fn assign_addresses(&mut self, start: u64) {
        let (mut address, mut offset) = (start, start);
        for (load, (parts, _)) in LOADS.iter().enumerate() {
            let sections = self.sections.iter_mut().filter(|section| parts.contains(&section.part));
            for (position, section) in sections.enumerate() {
                let starts_segment = load > 0 && position == 0;
                if starts_segment {
                    // A page of its own in memory, at the same place in the page, so that the file needs no gap.
                    address = address.next_multiple_of(PAGE) + address % PAGE;
                }
                address = address.next_multiple_of(section.alignment);
                if starts_segment || section.part.is_in_file() {
                    offset += address.wrapping_sub(offset) % PAGE;
                }
                (section.address, section.offset) = (address, offset);
                if section.part == Part::RelroPadding {
                    // The next segment starts on a new page anyway, so the padding does not move it.
                    section.size = address.next_multiple_of(PAGE) - address;
                    continue;
                }
                address += section.size;
                offset += if section.part.is_in_file() { section.size } else { 0 };
            }
        }
        self.file_size = offset;
    }

    fn list_segments(&self, header_bytes: u64) -> Vec<Segment> {
        let at_start = |kind, flags, start, size, alignment| Segment {
            kind,
            flags: elf::PF_R | flags,
            address: start,
            offset: start,
            file_size: size,
            memory_size: size,
            alignment,
        };
        let none = ProgramFlags(0);
        let mut segments = vec![at_start(elf::PT_PHDR, none, FILE_HEADER_BYTES, header_bytes, 8)];
        segments.extend(LOADS.iter().filter_map(|(parts, flags)| self.span(parts, elf::PT_LOAD, *flags, PAGE)));
        // The first loadable segment also holds the file's headers.
        segments[1] = at_start(elf::PT_LOAD, none, 0, segments[1].address + segments[1].memory_size, PAGE);
        segments.extend(self.span(&[Part::Dynamic], elf::PT_DYNAMIC, elf::PF_W, 8));
        segments.extend(self.span(&[Part::Dynamic, Part::RelroPadding], elf::PT_GNU_RELRO, none, 1));
        segments.push(at_start(elf::PT_GNU_STACK, elf::PF_W, 0, 0, 0));
        segments.extend(self.span(&[Part::Note], elf::PT_NOTE, none, 4));
        segments
    }

    /// The segment that covers these parts, unless they are empty.
    fn span(&self, parts: &[Part], kind: ProgramType, flags: ProgramFlags, alignment: u64) -> Option<Segment> {
        let sections = self.sections.iter().filter(|section| parts.contains(&section.part));
        sections.clone().find(|section| section.size > 0)?;
        let first = sections.clone().next()?;
        let end = |section: &Section| section.address + section.size - first.address;
        Some(Segment {
            kind,
            flags: elf::PF_R | flags,
            address: first.address,
            offset: first.offset,
            file_size: sections.clone().filter(|section| section.part.is_in_file()).map(end).max().unwrap_or(0),
            memory_size: sections.map(end).max()?,
            alignment,
        })
    }
}
