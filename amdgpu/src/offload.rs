//! Clang's offload bundle: code for several GPUs in one image, from which `hipModuleLoadData` takes what fits.
//!
//! It is little-endian: the magic text, a `u64` count, and for each entry a `u64` offset, size and ID length, then the ID.

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

use crate::Target;

const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8; 4] = b"CCOB";
/// HIP 7 reads this much to find the table, whatever the image's size. Clang aligns each entry to it too.
const PAGE: usize = 4096;
/// Clang always writes an empty entry for the host. HIP skips it, so its triple need not be this machine's.
const HOST_ID: &str = "host-x86_64-unknown-linux-gnu-";
const SPIRV_ID: &str = "hip-spirv64-amd-amdhsa--amdgcnspirv";

/// Why an offload bundle cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the variants are")]
pub enum OffloadError {
    #[error("not a clang offload bundle")]
    NotABundle,
    #[error("the offload bundle is compressed; unpack it with clang-offload-bundler first")]
    Compressed,
    #[error("the offload bundle is damaged: {0}")]
    Damaged(&'static str),
    #[error("{0} targets are too many for one offload bundle: HIP reads only the first {PAGE} bytes of its table")]
    TooManyEntries(usize),
}

/// The code for one target in an offload bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffloadEntry<'a> {
    /// Its kind, triple and target ID, such as `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
    pub id: String,
    /// A code object, or a SPIR-V module.
    pub image: &'a [u8],
}

impl<'a> OffloadEntry<'a> {
    /// A linked code object.
    pub fn code_object(target: Target, image: &'a [u8]) -> Self {
        OffloadEntry { id: format!("hipv4-amdgcn-amd-amdhsa--{target}"), image }
    }

    /// A SPIR-V module, which ROCm finishes when it is loaded.
    pub fn spirv(image: &'a [u8]) -> Self {
        OffloadEntry { id: SPIRV_ID.into(), image }
    }

    /// The target ID, such as `gfx942:xnack-` or `amdgcnspirv`, if HIP would consider this entry.
    pub fn target_id(&self) -> Option<&str> {
        let (kind, rest) = self.id.split_once('-')?;
        let rest = rest.strip_prefix("amdgcn-amd-amdhsa-").or_else(|| rest.strip_prefix("spirv64-amd-amdhsa-"))?;
        let id = rest.strip_prefix("unknown").unwrap_or(rest);
        matches!(kind, "hip" | "hipv4" | "hcc").then(|| id.strip_prefix('-').unwrap_or(id))
    }
}

/// Whether these bytes start as an offload bundle does, compressed or not.
pub fn is_offload_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

/// Packs entries in this order, after one for the host. HIP up to 6 takes the first that fits the GPU.
pub fn write_offload_bundle(entries: &[OffloadEntry<'_>]) -> Result<Vec<u8>, OffloadError> {
    let host = OffloadEntry { id: HOST_ID.into(), image: &[] };
    let mut table = MAGIC.to_vec();
    table.extend((entries.len() as u64 + 1).to_le_bytes());
    let mut bundle = vec![0; PAGE];
    for entry in [&host].into_iter().chain(entries) {
        bundle.resize(bundle.len().next_multiple_of(PAGE), 0);
        for field in [bundle.len(), entry.image.len(), entry.id.len()] {
            table.extend((field as u64).to_le_bytes());
        }
        table.extend(entry.id.as_bytes());
        bundle.extend(entry.image);
    }
    if table.len() > PAGE {
        return Err(OffloadError::TooManyEntries(entries.len()));
    }
    bundle[..table.len()].copy_from_slice(&table);
    Ok(bundle)
}

/// A SPIR-V module in the only form in which HIP takes one.
pub fn wrap_spirv(module: &[u8]) -> Vec<u8> {
    write_offload_bundle(&[OffloadEntry::spirv(module)]).expect("one entry fits the table")
}

/// Every entry, the host's included. Any bytes give a result or an error.
pub fn read_offload_bundle(bundle: &[u8]) -> Result<Vec<OffloadEntry<'_>>, OffloadError> {
    const SHORT: OffloadError = OffloadError::Damaged("its table is cut short");
    fn number(table: &mut &[u8]) -> Result<usize, OffloadError> {
        let (bytes, rest) = table.split_first_chunk().ok_or(SHORT)?;
        *table = rest;
        Ok(usize::try_from(u64::from_le_bytes(*bytes)).unwrap_or(usize::MAX))
    }

    if bundle.starts_with(COMPRESSED_MAGIC) {
        return Err(OffloadError::Compressed);
    }
    let mut table = bundle.strip_prefix(MAGIC).ok_or(OffloadError::NotABundle)?;
    let mut entries = Vec::new();
    for _ in 0..number(&mut table)? {
        let (offset, size, id_length) = (number(&mut table)?, number(&mut table)?, number(&mut table)?);
        let id = table.split_off(..id_length).ok_or(SHORT)?;
        let id = str::from_utf8(id).map_err(|_| OffloadError::Damaged("an entry's ID is not text"))?;
        let image = bundle.get(offset..).and_then(|rest| rest.get(..size));
        let image = image.ok_or(OffloadError::Damaged("an entry lies outside the file"))?;
        entries.push(OffloadEntry { id: id.into(), image });
    }
    Ok(entries)
}

/// Where each offload bundle of a HIP program, library or host object starts. `None` if the bytes are no such file.
pub fn embedded_offload_bundles(file: &[u8]) -> Option<Vec<&[u8]>> {
    let section = ElfFile64::<Endianness>::parse(file).ok()?.section_by_name(".hip_fatbin")?.data().ok()?;
    // There is one for each source file, aligned to a page.
    let starts = (0..section.len()).step_by(PAGE).map(|offset| &section[offset..]);
    Some(starts.filter(|start| is_offload_bundle(start)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_read_back_with_their_target_ids() {
        let native = OffloadEntry::code_object("gfx90a:xnack-".parse().unwrap(), b"native");
        let entries = [native, OffloadEntry::spirv(b"portable")];
        let bundle = write_offload_bundle(&entries).unwrap();
        let read = read_offload_bundle(&bundle).unwrap();
        assert_eq!(read[1..], entries);
        let ids: Vec<_> = read.iter().map(OffloadEntry::target_id).collect();
        assert_eq!(ids, [None, Some("gfx90a:xnack-"), Some("amdgcnspirv")]);
    }

    #[test]
    fn every_truncation_is_refused() {
        let bundle = wrap_spirv(b"portable");
        assert!((0..bundle.len()).all(|length| read_offload_bundle(&bundle[..length]).is_err()));
    }

    #[test]
    fn a_table_that_hip_would_not_read_to_its_end_is_refused() {
        let entries = vec![OffloadEntry::spirv(b""); 100];
        assert_eq!(write_offload_bundle(&entries), Err(OffloadError::TooManyEntries(100)));
    }
}
