//! The format of an entry's file: a mark, the format's version, the key, the contents' length and checksum, and then the
//! contents. Numbers are little-endian.

use std::io::{self, Read, Write};
use std::iter;
use std::sync::Arc;

use crate::Key;

const MARK: &[u8; 8] = b"wavefit\0";
const VERSION: u32 = 1;
/// The part of the header that is known before the contents are read.
const LABEL_BYTES: usize = MARK.len() + size_of::<u32>() + size_of::<Key>() + size_of::<u64>();
const HEADER_BYTES: usize = LABEL_BYTES + blake3::OUT_LEN;

fn label(key: &Key, length: usize) -> Vec<u8> {
    [&MARK[..], &VERSION.to_le_bytes(), key.as_bytes(), &(length as u64).to_le_bytes()].concat()
}

pub(crate) fn file_bytes(contents: &[u8]) -> u64 {
    (HEADER_BYTES + contents.len()) as u64
}

pub(crate) fn write(mut file: impl Write, key: &Key, contents: &[u8]) -> io::Result<()> {
    file.write_all(&[&label(key, contents.len())[..], blake3::hash(contents).as_bytes()].concat())?;
    file.write_all(contents)
}

/// The contents of a file of this size, if it is a whole entry of this version and key.
pub(crate) fn read(mut file: impl Read, file_bytes: u64, key: &Key) -> Option<Arc<[u8]>> {
    let length = usize::try_from(file_bytes).ok()?.checked_sub(HEADER_BYTES)?;
    let mut header = [0; HEADER_BYTES];
    file.read_exact(&mut header).ok()?;
    let (found_label, checksum) = header.split_at(LABEL_BYTES);
    if found_label != label(key, length) {
        return None;
    }
    let mut contents: Arc<[u8]> = iter::repeat_n(0, length).collect();
    file.read_exact(Arc::get_mut(&mut contents)?).ok()?;
    (blake3::hash(&contents).as_bytes() == checksum).then_some(contents)
}
