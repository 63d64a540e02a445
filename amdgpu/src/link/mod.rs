//! Links the one relocatable object that LLVM emits into the shared object that ROCm's loader takes.
//!
//! What gets loaded is, byte for byte, what `ld.lld -shared -O0` gives for the same object. (`-O0` keeps lld from
//! pooling equal constants, which within one module LLVM has done already.) Sections that are not loaded, such as
//! debug information, are dropped, except for the symbol table.
//!
//! The result needs no relocation when it is loaded. So every reference must be relative to the program counter, as
//! it is for a symbol that is internal, hidden or protected, and data cannot hold addresses.

mod image;
mod input;
mod layout;
mod relocation;
mod symbols;

use input::Input;
use layout::Layout;
use symbols::DynamicSymbols;

/// Why an object cannot be linked.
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

/// Links one relocatable AMDHSA object into a code object. The same bytes always give the same result.
pub fn link(relocatable: &[u8]) -> Result<Vec<u8>, LinkError> {
    let input = Input::parse(relocatable)?;
    let exports = DynamicSymbols::new(&input.symbols);
    let layout = Layout::new(&input, &exports);
    let mut image = image::write(&input, &exports, &layout);
    relocation::apply(&input, &layout, &mut image)?;
    Ok(image)
}
