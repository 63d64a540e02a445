//! Finds the length of an image, which `hipModuleLoadData` is not told.

use std::slice;

use object::LittleEndian as LE;
use object::elf::{ELFMAG, FileHeader64, SHT_NOBITS};
use object::read::elf::FileHeader;

use crate::status::{Result, Status};

/// The ELF file at `start`: up to the end of its section headers or of its last section, as HIP reckons it.
///
/// # Safety
/// `start` is null, or points at four bytes. If they are ELF's mark, the file is as long as its headers say.
pub(crate) unsafe fn at<'a>(start: *const u8) -> Result<&'a [u8]> {
    Status::InvalidValue.unless(!start.is_null(), "the image is null")?;
    // SAFETY: each length asked for below is one that the caller vouches for.
    let first = |length: u64| unsafe { slice::from_raw_parts(start, length as usize) };
    let invalid = |error| Status::InvalidImage.because(error);

    Status::InvalidImage.unless(first(4) == ELFMAG, "the image is no ELF file")?;
    let header = FileHeader64::<LE>::parse(first(size_of::<FileHeader64<LE>>() as u64)).map_err(invalid)?;
    let headers_end = header.e_shoff(LE) + u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    let sections = header.section_headers(LE, first(headers_end)).map_err(invalid)?;
    let in_file = sections.iter().filter(|section| section.sh_type.get(LE) != SHT_NOBITS);
    Ok(first(in_file.map(|section| section.sh_offset.get(LE) + section.sh_size.get(LE)).fold(headers_end, u64::max)))
}
