//! Reads what the compiler makes for a processor: a mark, the features that the code may use, and the objects. Each
//! but the mark follows its length, in eight bytes.

const MAGIC: &[u8; 8] = b"wf-cpu\0\x01";

/// The relocatable objects of an image, which must have been compiled for a processor with these features.
pub fn objects<'a>(image: &'a [u8], features: &str) -> Result<Vec<&'a [u8]>, String> {
    let mut rest = image.strip_prefix(MAGIC).ok_or("it was not compiled for the CPU")?;
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let part = rest
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?));
        let (part, after) = part.ok_or("it is cut short")?;
        parts.push(part);
        rest = after;
    }
    match parts.split_first() {
        Some((&own, objects)) if own == features.as_bytes() => Ok(objects.to_vec()),
        _ => Err("it was compiled for a processor with other features".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IMAGE: &[u8] = b"wf-cpu\0\x01\x04\0\0\0\0\0\0\0+avx\x02\0\0\0\0\0\0\0ab";

    #[test]
    fn only_a_whole_image_for_this_processor_is_read() {
        assert_eq!(objects(IMAGE, "+avx").unwrap(), [b"ab"]);
        assert_eq!(objects(IMAGE, "-avx").unwrap_err(), "it was compiled for a processor with other features");
        assert_eq!(objects(&IMAGE[..IMAGE.len() - 1], "+avx").unwrap_err(), "it is cut short");
        assert_eq!(objects(b"\x7fELF", "+avx").unwrap_err(), "it was not compiled for the CPU");
    }
}
