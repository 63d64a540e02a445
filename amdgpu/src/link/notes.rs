//! Merges the objects' metadata into one note, since ROCm reads only one and would miss the other notes' kernels.

use std::collections::HashSet;

use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, elf};
use rmpv::Value;

use super::LinkError;
use super::input::{Input, Place};
use super::layout::Part;
use crate::code_object::{METADATA_DEPTH, METADATA_OWNER, NT_AMDGPU_METADATA};

const KERNELS: &str = "amdhsa.kernels";
const NOTE_ALIGNMENT: usize = 4;

/// Puts all notes in the first piece of notes, and empties the others. Notes of other kinds are kept as they are.
pub(super) fn merge(input: &mut Input<'_>) -> Result<(), LinkError> {
    let is_note = |piece: usize| input.pieces[piece].part == Part::Note;
    if input.relocations.iter().any(|relocation| is_note(relocation.piece))
        || input.symbols.iter().any(|symbol| matches!(symbol.place, Place::Piece(piece) if is_note(piece)))
    {
        return Err(LinkError::Metadata("a note has symbols or relocations, so it cannot be moved".into()));
    }

    let (mut merged, mut metadata) = (Vec::new(), Metadata::default());
    for piece in input.pieces.iter().filter(|piece| piece.part == Part::Note) {
        let mut notes = NoteIterator::<elf::FileHeader64<LE>>::new(LE, piece.alignment, &piece.bytes)?;
        while let Some(note) = notes.next()? {
            match (note.name(), note.n_type(LE).0) {
                (METADATA_OWNER, NT_AMDGPU_METADATA) => metadata.add(note.desc())?,
                (owner, kind) => append_note(&mut merged, owner, kind, note.desc())?,
            }
        }
    }
    if !metadata.fields.is_empty() {
        append_note(&mut merged, METADATA_OWNER, NT_AMDGPU_METADATA, &metadata.encode()?)?;
    }

    for piece in input.pieces.iter_mut().filter(|piece| piece.part == Part::Note) {
        (piece.size, piece.alignment) = (merged.len() as u64, NOTE_ALIGNMENT as u64);
        piece.bytes = std::mem::take(&mut merged).into();
    }
    Ok(())
}

fn append_note(notes: &mut Vec<u8>, owner: &[u8], kind: u32, contents: &[u8]) -> Result<(), LinkError> {
    let owner = [owner, b"\0"].concat();
    let size = |bytes: &[u8]| u32::try_from(bytes.len()).map_err(|_| invalid("a note is larger than 4 GiB"));
    notes.extend([size(&owner)?, size(contents)?, kind].map(u32::to_le_bytes).as_flattened());
    for bytes in [&owner, contents] {
        notes.extend_from_slice(bytes);
        notes.resize(notes.len().next_multiple_of(NOTE_ALIGNMENT), 0);
    }
    Ok(())
}

fn invalid(problem: impl ToString) -> LinkError {
    LinkError::Metadata(problem.to_string())
}

/// A MessagePack map. The lists of kernels are joined, and on any other field the objects that have it must agree.
#[derive(Default)]
struct Metadata {
    fields: Vec<(Value, Value)>,
    kernel_symbols: HashSet<String>,
}

impl Metadata {
    fn add(&mut self, mut note: &[u8]) -> Result<(), LinkError> {
        // This reader counts two levels for each map or list.
        let value = rmpv::decode::read_value_with_max_depth(&mut note, 2 * METADATA_DEPTH).map_err(invalid)?;
        let Value::Map(fields) = value else { return Err(invalid("it is not a map")) };
        for (key, value) in fields {
            let is_kernels = key.as_str() == Some(KERNELS);
            if is_kernels {
                self.claim_symbols(&value)?;
            }
            match (self.fields.iter_mut().find(|(known, _)| *known == key), value) {
                (None, value) => self.fields.push((key, value)),
                (Some((_, Value::Array(kernels))), Value::Array(more)) if is_kernels => kernels.extend(more),
                (Some((_, known)), value) if *known == value => {}
                (Some((_, known)), value) => return Err(invalid(format!("{key} is both {known} and {value}"))),
            }
        }
        Ok(())
    }

    /// Even a weak kernel may be defined only once, or one's metadata would describe the other's code.
    fn claim_symbols(&mut self, kernels: &Value) -> Result<(), LinkError> {
        for kernel in kernels.as_array().ok_or_else(|| invalid("its kernels are not a list"))? {
            let name = kernel[".symbol"].as_str().ok_or_else(|| invalid("a kernel has no symbol"))?;
            if !self.kernel_symbols.insert(name.into()) {
                return Err(LinkError::DuplicateSymbol { name: name.into() });
            }
        }
        Ok(())
    }

    fn encode(self) -> Result<Vec<u8>, LinkError> {
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &Value::Map(self.fields)).map_err(invalid)?;
        Ok(bytes)
    }
}
