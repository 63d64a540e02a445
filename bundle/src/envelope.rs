//! What surrounds a bundle's content: the magic bytes, the version and the length before it, and the checksum after.

use std::io::Read;

use crate::BundleError;

/// As PNG's, it does not survive a transfer that takes the file for text.
pub const MAGIC: [u8; 8] = *b"\x89WFB\r\n\x1a\n";
/// The version that is written, and the newest that is read.
pub const VERSION: u32 = 1;

const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>() + size_of::<u64>();

/// A whole file with this content.
pub fn seal(content: &[u8]) -> Vec<u8> {
    let length = (HEADER_BYTES + content.len() + blake3::OUT_LEN) as u64;
    let mut file = [&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), content].concat();
    file.extend(blake3::hash(&file).as_bytes());
    file
}

/// The content of a file that is whole, unaltered and of a known version.
pub fn open(file: &[u8]) -> Result<&[u8], BundleError> {
    let (length, stated) = (file.len() as u64, stated_length(file)?);
    if length < stated {
        return Err(BundleError::Truncated { length });
    }
    if length > stated {
        return Err(BundleError::Altered { evidence: "it is longer than its header says" });
    }
    let checked = file.split_last_chunk().filter(|(covered, checksum)| blake3::hash(covered) == **checksum);
    let content = checked.and_then(|(covered, _)| covered.get(HEADER_BYTES..));
    content.ok_or(BundleError::Altered { evidence: "its checksum does not match" })
}

/// Reads enough for [`open`] to judge: little of what is no bundle, and no more than a byte past the stated end.
pub fn read(mut source: impl Read) -> Result<Vec<u8>, BundleError> {
    let mut file = Vec::new();
    source.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut file)?;
    let rest = stated_length(&file)?.saturating_sub(HEADER_BYTES as u64);
    source.take(rest + 1).read_to_end(&mut file)?;
    Ok(file)
}

fn stated_length(file: &[u8]) -> Result<u64, BundleError> {
    if file.is_empty() || !MAGIC.starts_with(&file[..file.len().min(MAGIC.len())]) {
        return Err(BundleError::NotABundle);
    }
    let truncated = || BundleError::Truncated { length: file.len() as u64 };
    let (version, rest) = file.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk).ok_or_else(truncated)?;
    // Before all else, since a later version may lay the rest out in another way.
    match u32::from_le_bytes(*version) {
        0 => Err(BundleError::Altered { evidence: "its version is 0" }),
        1..=VERSION => Ok(u64::from_le_bytes(*rest.first_chunk().ok_or_else(truncated)?)),
        version => Err(BundleError::Newer { version }),
    }
}
