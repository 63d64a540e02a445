//! Links the relocatable objects that LLVM emits into the shared object that ROCm's loader takes.
//!
//! For one object, what gets loaded is, byte for byte, what `ld.lld -shared -O0` gives. (`-O0` keeps lld from pooling
//! equal constants, which within one module LLVM has done already.) Sections that are not loaded, such as debug
//! information, are dropped, except for the symbol table.
//!
//! Several objects are laid out as by lld too, with two differences. Their metadata becomes one note, where lld keeps
//! one for each. And a weak definition that loses is left in place unused, even if it is in a COMDAT group.
//!
//! The result needs no relocation when it is loaded. So every reference must be relative to the program counter, as
//! it is for a symbol that is internal, hidden or protected, and data cannot hold addresses.

mod combine;
mod image;
mod input;
mod layout;
mod notes;
mod relocation;
mod symbols;

use layout::Layout;
use symbols::DynamicSymbols;

/// Why objects cannot be linked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum LinkError {
    #[error("not a valid 64-bit ELF file: {0}")]
    Elf(String),
    #[error("the ELF file is not for AMD GPUs under HSA")]
    NotAmdHsa,
    #[error("the ELF file is not a relocatable object")]
    NotRelocatable,
    #[error("there is no object to link")]
    NoObjects,
    #[error("object {index} is for {found}, but the first is for {first}")]
    MixedTargets { index: usize, found: String, first: String },
    #[error("the symbol `{name}` is defined more than once")]
    DuplicateSymbol { name: String },
    #[error("the objects' metadata cannot be merged: {0}")]
    Metadata(String),
    #[error("the code uses symbols that are not defined: {}", names.join(", "))]
    UndefinedSymbols { names: Vec<String> },
    #[error("the symbol `{name}` is not in a section that is loaded")]
    UnplacedSymbol { name: String },
    #[error("the section `{name}` is not supported: {reason}")]
    UnsupportedSection { name: String, reason: &'static str },
    #[error(
        "the relocation {kind} against `{symbol}` is not supported; symbols must be internal, hidden or protected, \
         and data cannot hold addresses"
    )]
    UnsupportedRelocation { kind: String, symbol: String },
    #[error("`{symbol}` is too far away for the relocation {kind}")]
    OutOfRange { kind: String, symbol: String },
}

impl From<object::Error> for LinkError {
    fn from(error: object::Error) -> Self {
        LinkError::Elf(error.to_string())
    }
}

/// Links relocatable AMDHSA objects into a code object. The same objects in the same order give the same bytes.
///
/// They must have one target ID and code object version. Each keeps its local symbols to itself, and may use the
/// others' global ones, hidden ones included. Its kernels follow those of the objects before it.
pub fn link(relocatables: &[&[u8]]) -> Result<Vec<u8>, LinkError> {
    let mut input = combine::combine(relocatables)?;
    if relocatables.len() > 1 {
        notes::merge(&mut input)?;
    }
    let exports = DynamicSymbols::new(&input.symbols);
    let layout = Layout::new(&input, &exports);
    let mut image = image::write(&input, &exports, &layout);
    relocation::apply(&input, &layout, &mut image)?;
    Ok(image)
}
