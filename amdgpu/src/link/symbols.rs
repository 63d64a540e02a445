//! The symbol tables of the output, and the two hash tables through which a loader finds an exported name.

use object::{LittleEndian as LE, U16, U32, U64, bytes_of, elf};

use super::input::{Place, Symbol};
use super::layout::Layout;

pub(super) const SYMBOL_BYTES: usize = size_of::<elf::Sym64<LE>>();

/// An ELF string table.
pub(super) struct Strings(Vec<u8>);

impl Strings {
    pub fn new() -> Self {
        Strings(vec![0])
    }

    /// Appends a name, and gives its offset.
    pub fn add(&mut self, name: &[u8]) -> u32 {
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(name);
        self.0.push(0);
        offset
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

struct Export {
    symbol: usize,
    name_offset: u32,
    gnu_hash: u32,
    hash: u32,
}

/// `.dynsym` and its tables. None of their sizes depends on an address.
pub(super) struct DynamicSymbols {
    exports: Vec<Export>,
    pub names: Strings,
    pub gnu_hash: Vec<u8>,
    pub hash: Vec<u8>,
}

impl DynamicSymbols {
    pub fn new(symbols: &[Symbol<'_>]) -> Self {
        let mut names = Strings::new();
        let exported = symbols.iter().enumerate().filter(|(_, symbol)| is_kept(symbol) && is_exported(symbol));
        let mut exports: Vec<_> = exported
            .map(|(symbol, &Symbol { name, .. })| Export {
                symbol,
                name_offset: names.add(name),
                gnu_hash: elf::gnu_hash(name),
                hash: elf::hash(name),
            })
            .collect();
        // A bucket of the GNU table is a run of neighbouring symbols.
        let buckets = (exports.len() as u32 / 4).max(1);
        exports.sort_by_key(|export| export.gnu_hash % buckets);
        DynamicSymbols { gnu_hash: gnu_hash_table(&exports, buckets), hash: hash_table(&exports), exports, names }
    }

    pub fn table_bytes(&self) -> usize {
        (self.exports.len() + 1) * SYMBOL_BYTES
    }

    pub fn table(&self, symbols: &[Symbol<'_>], layout: &Layout) -> Vec<u8> {
        let mut table = vec![0; SYMBOL_BYTES];
        for export in &self.exports {
            append_entry(&mut table, &symbols[export.symbol], export.name_offset, layout);
        }
        table
    }
}

/// `.symtab`, which also names the local functions and tables, for disassemblers and profilers.
pub(super) struct AllSymbols {
    pub table: Vec<u8>,
    pub names: Strings,
    pub first_global: u32,
}

impl AllSymbols {
    pub fn new(symbols: &[Symbol<'_>], layout: &Layout) -> Self {
        let (globals, locals): (Vec<_>, Vec<_>) =
            symbols.iter().filter(|symbol| is_kept(symbol)).partition(|symbol| is_exported(symbol));
        let (mut table, mut names) = (vec![0; SYMBOL_BYTES], Strings::new());
        for symbol in locals.iter().chain(&globals) {
            append_entry(&mut table, symbol, names.add(symbol.name), layout);
        }
        AllSymbols { table, names, first_global: locals.len() as u32 + 1 }
    }
}

fn is_kept(symbol: &Symbol<'_>) -> bool {
    let is_assemblers_own = symbol.raw.st_type() == elf::STT_SECTION || symbol.name.starts_with(b".L");
    matches!(symbol.place, Place::Piece(_) | Place::Absolute) && !is_assemblers_own
}

fn is_exported(symbol: &Symbol<'_>) -> bool {
    symbol.raw.st_bind() != elf::STB_LOCAL
        && matches!(symbol.raw.st_visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED)
}

fn append_entry(table: &mut Vec<u8>, symbol: &Symbol<'_>, name_offset: u32, layout: &Layout) {
    let (section, value) = layout.resolve(symbol);
    let binding = if is_exported(symbol) { symbol.raw.st_bind() } else { elf::STB_LOCAL };
    table.extend_from_slice(bytes_of(&elf::Sym64 {
        st_name: U32::new(LE, name_offset),
        st_info: elf::SymbolInfo::new(binding, symbol.raw.st_type()),
        st_shndx: U16::new(LE, section),
        st_value: U64::new(LE, value),
        ..symbol.raw
    }));
}

/// A header, a Bloom filter, each bucket's first symbol, and each symbol's hash, whose low bit ends a bucket.
fn gnu_hash_table(exports: &[Export], bucket_count: u32) -> Vec<u8> {
    const BLOOM_BITS_PER_SYMBOL: usize = 12;
    const BLOOM_SHIFT: u32 = 26;

    let bloom_words = (exports.len() * BLOOM_BITS_PER_SYMBOL / 64 + 1).next_power_of_two();
    let mut bloom = vec![0u64; bloom_words];
    let mut buckets = vec![0u32; bucket_count as usize];
    let mut chain = Vec::new();
    for (index, &Export { gnu_hash: hash, .. }) in exports.iter().enumerate() {
        bloom[hash as usize / 64 % bloom_words] |= 1 << (hash % 64) | 1 << (hash >> BLOOM_SHIFT);
        let bucket = hash % bucket_count;
        if buckets[bucket as usize] == 0 {
            buckets[bucket as usize] = index as u32 + 1;
        }
        let is_last = exports.get(index + 1).is_none_or(|next| next.gnu_hash % bucket_count != bucket);
        chain.push(hash & !1 | u32::from(is_last));
    }
    let header = [bucket_count, 1, bloom_words as u32, BLOOM_SHIFT];
    let bloom = bloom.into_iter().flat_map(|word| [word as u32, (word >> 32) as u32]);
    header.into_iter().chain(bloom).chain(buckets).chain(chain).flat_map(u32::to_le_bytes).collect()
}

/// The System V table, with a bucket for each symbol.
fn hash_table(exports: &[Export]) -> Vec<u8> {
    let count = exports.len() + 1;
    let (mut buckets, mut chain) = (vec![0u32; count], vec![0u32; count]);
    for (index, export) in (1..).zip(exports) {
        chain[index] = std::mem::replace(&mut buckets[export.hash as usize % count], index as u32);
    }
    [count as u32; 2].into_iter().chain(buckets).chain(chain).flat_map(u32::to_le_bytes).collect()
}
