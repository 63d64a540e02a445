//! Finds the length of an image, which `hipModuleLoadData` is not told.

use std::slice;

use object::LittleEndian as LE;
use object::elf::{ELFMAG, FileHeader64, SHT_NOBITS};
use object::read::elf::FileHeader;

use wavefit_amdgpu::read_offload_bundle;

use crate::status::{Result, Status};

pub(crate) enum Image<'a> {
    CodeObject(&'a [u8]),
    Spirv(&'a [u8]),
    Ptx(&'a str),
}

/// The ELF file at `start`: up to the end of its section headers or of its last section, as HIP reckons it. Or the SPIR-V
/// in the offload bundle there.
///
/// # Safety
/// `start` is null, or points at four bytes. If they are either's mark, the file is as long as its headers say.
pub(crate) unsafe fn at<'a>(start: *const u8) -> Result<Image<'a>> {
    Status::InvalidValue.unless(!start.is_null(), "the image is null")?;
    // SAFETY: each length asked for below is one that the caller vouches for.
    let first = |length: u64| unsafe { slice::from_raw_parts(start, length as usize) };
    let invalid = |error| Status::InvalidImage.because(error);

    if first(4) == b"__CL" {
        let number = |at: u64| u64::from_le_bytes(std::array::from_fn(|byte| first(at + 8)[at as usize + byte]));
        let (mut entry, mut end) = (32, 0);
        for _ in 0..number(24) {
            (entry, end) = (entry + 24 + number(entry + 16), end.max(number(entry) + number(entry + 8)));
        }
        let entries =
            read_offload_bundle(first(end.max(entry))).map_err(|error| Status::InvalidImage.because(error))?;
        let spirv = entries.iter().find(|entry| entry.target_id() == Some("amdgcnspirv"));
        return Ok(Image::Spirv(
            spirv.ok_or_else(|| Status::NoBinaryForGpu.because("the bundle has no SPIR-V"))?.image,
        ));
    }
    Status::InvalidImage.unless(first(4) == ELFMAG, "the image is no ELF file")?;
    let header = FileHeader64::<LE>::parse(first(size_of::<FileHeader64<LE>>() as u64)).map_err(invalid)?;
    let headers_end = header.e_shoff(LE) + u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    let sections = header.section_headers(LE, first(headers_end)).map_err(invalid)?;
    let in_file = sections.iter().filter(|section| section.sh_type.get(LE) != SHT_NOBITS);
    let ends = in_file.map(|section| section.sh_offset.get(LE) + section.sh_size.get(LE));
    Ok(Image::CodeObject(first(ends.fold(headers_end, u64::max))))
}
