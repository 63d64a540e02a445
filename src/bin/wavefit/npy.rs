//! NumPy's `.npy` files. `bf16` and the 8-bit floats travel as unsigned integers.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};
use wavefit::Scalar;

use crate::inputs::HostArray;

/// NumPy's own limit.
const HEADER_BYTES: u64 = 10_000;

const RECORDS: &str =
    "its elements are records, not numbers; save structs as their bytes, `x[..., None].view(numpy.uint8)`";

/// The type that NumPy holds an array's elements in.
fn carrier(ty: Scalar) -> Scalar {
    if ty == Scalar::BF16 || ty.is_storage_only() { ty.unsigned() } else { ty }
}

fn kind(ty: Scalar) -> TypeChar {
    match ty {
        Scalar::Bool => TypeChar::Bool,
        _ if ty.is_float() => TypeChar::Float,
        _ if ty.is_signed() => TypeChar::Int,
        _ => TypeChar::Uint,
    }
}

fn numpy_name(kind: TypeChar, bytes: u64) -> Option<String> {
    let family = match kind {
        TypeChar::Bool => return Some("bool".into()),
        TypeChar::Int => "int",
        TypeChar::Uint => "uint",
        TypeChar::Float => "float",
        TypeChar::Complex => "complex",
        _ => return None,
    };
    Some(format!("{family}{}", bytes.saturating_mul(8)))
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::other(reason.to_string())
}

fn read_header(start: &[u8]) -> io::Result<(NpyHeader, usize)> {
    let (length, offset) = match *start {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, ..] => (u16::from_le_bytes([a, b]).into(), 10),
        [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d, ..] => (u32::from_le_bytes([a, b, c, d]) as usize, 12),
        [b'P', b'K', ..] => return Err(invalid("it is a .npz archive; save the one array with `numpy.save`")),
        _ => return Err(invalid("it is not a .npy file")),
    };
    let text = start.get(offset..offset + length).ok_or_else(|| invalid("its header is cut short or too long"))?;
    // A plain header has the dictionary and the shape. The parser's time and stack grow fast with further nesting.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err(invalid(RECORDS));
    }
    Ok((NpyHeader::from_reader(start)?, offset + length))
}

/// Reads an array whose elements must be of type `ty`.
pub fn read(path: &Path, ty: Scalar) -> io::Result<HostArray> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(HEADER_BYTES).read_to_end(&mut bytes)?;
    let (header, header_bytes) = read_header(&bytes)?;
    let DType::Plain(stored) = header.dtype() else { return Err(invalid(RECORDS)) };
    let (wanted, size) = (kind(carrier(ty)), ty.bytes());
    if (stored.type_char(), stored.size_field()) != (wanted, size as u64) {
        let found = numpy_name(stored.type_char(), stored.size_field()).unwrap_or_else(|| stored.to_string());
        let needed = numpy_name(wanted, size as u64).unwrap_or_default();
        let own =
            Scalar::ALL.iter().find(|&&ty| (kind(ty), ty.bytes() as u64) == (stored.type_char(), stored.size_field()));
        let own = own.map_or(String::new(), |own| format!(" (`{own}`)"));
        return Err(invalid(format_args!(
            "its element type is {found}{own}, but the parameter's type `{ty}` needs {needed}"
        )));
    }

    let shape: Vec<_> = header.shape().iter().map(|&length| length as usize).collect();
    let expected = shape.iter().try_fold(size, |bytes, &length| bytes.checked_mul(length));
    let expected = expected.ok_or_else(|| invalid(format_args!("its shape {shape:?} is too large")))?;
    bytes.drain(..header_bytes);
    file.take((expected.saturating_sub(bytes.len()) as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() != expected {
        let problem = if bytes.len() < expected { "it is cut short" } else { "it goes on past its array" };
        return Err(invalid(format_args!("{problem}: its shape {shape:?} needs {expected} bytes of data")));
    }
    if stored.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(HostArray { ty, shape, is_column_major: header.order() == Order::Fortran, bytes })
}

/// The file for a row-major array.
pub fn encode(ty: Scalar, shape: &[usize], bytes: &[u8]) -> io::Result<Vec<u8>> {
    let dtype = format!("{}{}{}", if ty.bytes() == 1 { '|' } else { '<' }, kind(carrier(ty)).to_str(), ty.bytes());
    let shape: Vec<_> = shape.iter().map(|&length| length as u64).collect();
    let options =
        npyz::WriteOptions::new_header_only().dtype(DType::Plain(dtype.parse().map_err(invalid)?)).shape(&shape);
    let mut file = Vec::new();
    options.writer(&mut file).write_header_only()?;
    file.extend_from_slice(bytes);
    Ok(file)
}
