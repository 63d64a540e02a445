//! Keys: BLAKE3 digests of a sequence of fields.

use std::fmt;
use std::hash::{Hash, Hasher};

/// BLAKE3 is several times faster on many of its 1 KiB chunks at once than on a few bytes at a time.
const BATCH_BYTES: usize = 16 << 10;

/// The name of an entry. It displays as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key([u8; 32]);

impl Key {
    /// The key of a single field.
    pub fn of(value: &(impl Hash + ?Sized)) -> Key {
        KeyBuilder::new().field(value).build()
    }

    /// The digest.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Key({self})")
    }
}

/// Makes a [`Key`] of anything that is [`Hash`]. Each write is preceded by its length, so two fields never run together.
///
/// What is hashed must not depend on the process: no addresses, and no order of a hash map. Another version of Rust may
/// hash its own types differently, which only costs misses. Clone a builder to share the start of several keys.
#[derive(Clone, Default)]
pub struct KeyBuilder {
    hasher: blake3::Hasher,
    pending: Vec<u8>,
}

impl KeyBuilder {
    /// A builder with no fields.
    pub fn new() -> KeyBuilder {
        KeyBuilder::default()
    }

    /// Adds a field.
    pub fn field(&mut self, value: &(impl Hash + ?Sized)) -> &mut KeyBuilder {
        value.hash(self);
        self
    }

    /// The key of the fields so far.
    pub fn build(&self) -> Key {
        Key(self.hasher.clone().update(&self.pending).finalize().into())
    }

    fn hash_batches(&mut self) {
        let whole = self.pending.len() - self.pending.len() % BATCH_BYTES;
        self.hasher.update(&self.pending[..whole]);
        self.pending.drain(..whole);
    }
}

impl Hasher for KeyBuilder {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        // Nearly all writes are of one number, so a short length takes one byte.
        match u8::try_from(bytes.len()) {
            Ok(length) if length < u8::MAX => self.pending.push(length),
            _ => self.pending.extend([u8::MAX].into_iter().chain((bytes.len() as u64).to_le_bytes())),
        }
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= BATCH_BYTES {
            self.hash_batches();
        }
    }

    /// Only the first 64 bits. The key itself comes from [`KeyBuilder::build`].
    fn finish(&self) -> u64 {
        let Key(digest) = self.build();
        u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn key(writes: &[&[u8]]) -> Key {
        let mut builder = KeyBuilder::new();
        writes.iter().for_each(|bytes| builder.write(bytes));
        builder.build()
    }

    #[test]
    fn every_way_to_split_the_same_bytes_has_its_own_key() {
        for filling in [0, 1, u8::MAX] {
            let bytes = [filling; 600];
            let mut keys: HashSet<_> = (0..=600).map(|at| key(&[&bytes[..at], &bytes[at..]])).collect();
            keys.extend([key(&[&bytes]), key(&[]), key(&[&[]])]);
            assert_eq!(keys.len(), 604);
        }
        assert_ne!(Key::of(&(1u8, 0u16)), Key::of(&(1u16, 0u8)));
    }

    #[test]
    fn a_key_is_the_blake3_digest_of_its_framed_fields() {
        let long: Vec<u8> = (0..40_000u32).map(|index| (index % 251) as u8).collect();
        let framed = [&b"\x02ab\xff"[..], &40_000u64.to_le_bytes(), &long, b"\x01c"].concat();
        assert_eq!(key(&[b"ab", &long, b"c"]).to_string(), blake3::hash(&framed).to_string());
    }
}
