//! The little that a loader reads of a SPIR-V module.

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const OP_ENTRY_POINT: u32 = 15;

/// The names of a module's entry points. `None` unless the bytes are a little-endian module of whole instructions.
pub fn spirv_entry_points(module: &[u8]) -> Option<Vec<&str>> {
    let (words, []) = module.as_chunks::<4>() else { return None };
    let mut rest = words.get(HEADER_WORDS..).filter(|_| words[0] == MAGIC.to_le_bytes())?;
    let mut names = Vec::new();
    while let Some(&first) = rest.first() {
        let first = u32::from_le_bytes(first);
        let instruction = rest.split_off(..(first >> 16) as usize).filter(|words| !words.is_empty())?;
        if first & 0xffff == OP_ENTRY_POINT {
            // The name follows the execution model and the function.
            let name = std::ffi::CStr::from_bytes_until_nul(instruction.get(3..)?.as_flattened());
            names.push(name.ok()?.to_str().ok()?);
        }
    }
    Some(names)
}
