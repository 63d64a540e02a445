//! Reads a linked AMDHSA code object. Any bytes give a result or an error.

use std::collections::HashMap;
use std::ops::Range;

use object::elf;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind};
use serde::Deserialize;

use crate::{Descriptor, Processor, Target};

const ELFOSABI_AMDGPU_HSA: u8 = 64;
pub(crate) const METADATA_OWNER: &[u8] = b"AMDGPU";
pub(crate) const NT_AMDGPU_METADATA: u32 = 32;
/// Real metadata nests five deep; the limit keeps a crafted note off the end of the stack.
pub(crate) const METADATA_DEPTH: usize = 16;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Why bytes are no code object that can be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the variants are")]
pub enum CodeObjectError {
    #[error("not a valid 64-bit ELF file: {0}")]
    Elf(String),
    #[error("the ELF file is not for AMD GPUs under HSA")]
    NotAmdHsa,
    #[error("the code object has not been linked")]
    NotLinked,
    #[error("code object version {0} is not supported; 4, 5 and 6 are")]
    Version(u32),
    #[error("the code object is for an unknown processor (machine {0:#x})")]
    Processor(u8),
    #[error("the code object's metadata cannot be read: {0}")]
    Metadata(String),
    #[error("the code object's kernel `{name}` is damaged: {problem}")]
    Kernel { name: String, problem: &'static str },
}

impl From<object::Error> for CodeObjectError {
    fn from(error: object::Error) -> Self {
        CodeObjectError::Elf(error.to_string())
    }
}

/// A linked code object. Addresses are relative to where it is loaded.
#[derive(Clone, Debug)]
pub struct CodeObject {
    /// What it was compiled for.
    pub target: Target,
    /// The code object version: 4, 5 or 6.
    pub version: u32,
    /// Its entry points.
    pub kernels: Vec<Kernel>,
    /// Every function that the symbol table names, entry points included.
    pub functions: Vec<Function>,
    /// What a loader places in device memory.
    pub segments: Vec<Segment>,
}

/// A named piece of code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its symbol.
    pub name: String,
    /// Where its instructions are.
    pub code: Range<u64>,
}

/// A loadable part of a code object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Where it starts.
    pub address: u64,
    /// Its size in memory; zeros follow `bytes` up to it.
    pub size: u64,
    /// Its contents in the file.
    pub bytes: Vec<u8>,
    /// Whether it holds instructions.
    pub executable: bool,
    /// Whether a kernel may write it.
    pub writable: bool,
}

/// An entry point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The name that `hipModuleGetFunction` takes.
    pub name: String,
    /// What the hardware reads.
    pub descriptor: Descriptor,
    /// Where its instructions are, without those of its callees.
    pub code: Range<u64>,
    /// Its arguments, hidden ones included.
    pub arguments: Vec<Argument>,
    /// The size of the kernarg segment.
    pub kernarg_bytes: u32,
    /// The largest block that it may be launched with.
    pub max_block_threads: u32,
    /// Whether it needs a global size that its block divides.
    pub needs_whole_blocks: bool,
    /// Scalar registers, the reserved ones included.
    pub sgprs: u32,
    /// Vector registers, the accumulation ones included.
    pub vgprs: u32,
    /// Accumulation registers.
    pub agprs: u32,
    /// Scalar and vector registers spilled.
    pub spills: u32,
}

/// A kernel argument, as the metadata describes it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Argument {
    /// Its name in the source, if it was kept.
    #[serde(rename = ".name")]
    pub name: Option<String>,
    /// Where it is in the kernarg segment.
    #[serde(rename = ".offset")]
    pub offset: u32,
    /// Its bytes.
    #[serde(rename = ".size")]
    pub size: u32,
    /// Such as `by_value`, `global_buffer` or `hidden_block_count_x`.
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

impl Argument {
    /// Whether the runtime fills it, not the caller.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct KernelMetadata {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    kernarg_bytes: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_block_threads: u32,
    #[serde(rename = ".uniform_work_group_size", default)]
    uniform_blocks: u32,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
    #[serde(rename = ".vgpr_count")]
    vgprs: u32,
    #[serde(rename = ".agpr_count", default)]
    agprs: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    sgpr_spills: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    vgpr_spills: u32,
}

/// The dynamic symbols, indexed once, so that reading many kernels takes linear time.
#[derive(Default)]
struct Exports<'a> {
    addresses: HashMap<&'a str, u64>,
    sizes: HashMap<u64, u64>,
}

impl<'a> Exports<'a> {
    fn read(file: &Elf<'a>) -> Self {
        let mut exports = Exports::default();
        for symbol in file.dynamic_symbols() {
            exports.sizes.entry(symbol.address()).or_insert(symbol.size());
            if let Ok(name) = symbol.name() {
                exports.addresses.entry(name).or_insert(symbol.address());
            }
        }
        exports
    }
}

impl CodeObject {
    /// Reads and checks a code object.
    pub fn parse(image: &[u8]) -> Result<Self, CodeObjectError> {
        let file = Elf::parse(image)?;
        let (target, version) = read_header(file.elf_header())?;
        // HIP is given no length, and trusts the headers.
        for section in file.elf_section_table().iter() {
            section.data(LittleEndian, image)?;
        }
        let (functions, segments) = (read_functions(&file)?, read_segments(&file)?);
        let mut object = CodeObject { target, version, kernels: Vec::new(), functions, segments };
        let exports = Exports::read(&file);
        for metadata in read_metadata(&file)?.kernels {
            let name = metadata.name.clone();
            let kernel = object.read_kernel(&exports, metadata);
            object.kernels.push(kernel.map_err(|problem| CodeObjectError::Kernel { name, problem })?);
        }
        Ok(object)
    }

    /// The entry point of this name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }

    /// The file's bytes at these addresses, if one segment holds them all.
    pub fn bytes_at(&self, addresses: Range<u64>) -> Option<&[u8]> {
        self.segments.iter().find_map(|segment| {
            let offset = |address: u64| usize::try_from(address.checked_sub(segment.address)?).ok();
            segment.bytes.get(offset(addresses.start)?..offset(addresses.end)?)
        })
    }

    fn read_kernel(&self, exports: &Exports<'_>, metadata: KernelMetadata) -> Result<Kernel, &'static str> {
        let address = *exports.addresses.get(&*metadata.symbol).ok_or("its descriptor's symbol is missing")?;
        let bytes = self.bytes_at(address..address.saturating_add(64)).and_then(|bytes| bytes.first_chunk());
        let descriptor = Descriptor::from_bytes(bytes.ok_or("its descriptor lies outside the file")?);

        let entry = address.wrapping_add_signed(descriptor.entry_offset);
        let code =
            entry..entry.saturating_add(*exports.sizes.get(&entry).ok_or("its descriptor points at no function")?);
        self.bytes_at(code.clone()).ok_or("its code lies outside the file")?;

        let end = |argument: &Argument| u64::from(argument.offset) + u64::from(argument.size);
        if metadata.arguments.iter().any(|argument| end(argument) > metadata.kernarg_bytes.into()) {
            return Err("an argument lies outside its kernarg segment");
        }
        Ok(Kernel {
            name: metadata.name,
            descriptor,
            code,
            arguments: metadata.arguments,
            kernarg_bytes: metadata.kernarg_bytes,
            max_block_threads: metadata.max_block_threads,
            needs_whole_blocks: metadata.uniform_blocks != 0,
            sgprs: metadata.sgprs,
            vgprs: metadata.vgprs,
            agprs: metadata.agprs,
            spills: metadata.sgpr_spills.saturating_add(metadata.vgpr_spills),
        })
    }
}

pub(crate) fn is_amd_hsa(header: &elf::FileHeader64<LittleEndian>) -> bool {
    header.e_machine(LittleEndian) == elf::EM_AMDGPU && header.e_ident.os_abi.0 == ELFOSABI_AMDGPU_HSA
}

fn read_header(header: &elf::FileHeader64<LittleEndian>) -> Result<(Target, u32), CodeObjectError> {
    if !is_amd_hsa(header) {
        return Err(CodeObjectError::NotAmdHsa);
    }
    if header.e_type(LittleEndian) != elf::ET_DYN {
        return Err(CodeObjectError::NotLinked);
    }
    let version = read_version(header);
    if !(4..=6).contains(&version) {
        return Err(CodeObjectError::Version(version));
    }
    Ok((read_target(header)?, version))
}

pub(crate) fn read_version(header: &elf::FileHeader64<LittleEndian>) -> u32 {
    u32::from(header.e_ident.abi_version) + 2
}

pub(crate) fn read_target(header: &elf::FileHeader64<LittleEndian>) -> Result<Target, CodeObjectError> {
    let flags = header.e_flags(LittleEndian).0;
    let machine = flags as u8;
    let processor = Processor::all().iter().find(|processor| processor.elf_machine == machine);
    // Two bits for each feature: unsupported, any, off, on.
    let feature = |shift: u32| (flags >> shift & 2 != 0).then_some(flags >> shift & 1 != 0);
    let processor = processor.ok_or(CodeObjectError::Processor(machine))?;
    Ok(Target { processor, xnack: feature(8), sramecc: feature(10) })
}

fn read_functions(file: &Elf<'_>) -> Result<Vec<Function>, CodeObjectError> {
    let functions = file.symbols().filter(|symbol| symbol.elf_symbol().st_type() == elf::STT_FUNC);
    functions
        .map(|symbol| {
            let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
            Ok(Function { name, code: symbol.address()..symbol.address().saturating_add(symbol.size()) })
        })
        .collect()
}

fn read_segments(file: &Elf<'_>) -> Result<Vec<Segment>, CodeObjectError> {
    let loaded = file.elf_program_headers().iter().filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD);
    loaded
        .map(|header| {
            let (address, size) = (header.p_vaddr(LittleEndian), header.p_memsz(LittleEndian));
            let bytes = header.data(LittleEndian, file.data()).ok();
            let bytes = bytes.filter(|bytes| bytes.len() as u64 <= size && address.checked_add(size).is_some());
            let bytes = bytes.ok_or_else(|| CodeObjectError::Elf("a segment lies outside the file".into()))?;
            let flags = header.p_flags(LittleEndian);
            let (executable, writable) = (flags.contains(elf::PF_X), flags.contains(elf::PF_W));
            Ok(Segment { address, size, bytes: bytes.to_vec(), executable, writable })
        })
        .collect()
}

fn read_metadata(file: &Elf<'_>) -> Result<Metadata, CodeObjectError> {
    for header in file.elf_program_headers() {
        let Some(mut notes) = header.notes(LittleEndian, file.data())? else { continue };
        while let Some(note) = notes.next()? {
            if note.name() == METADATA_OWNER && note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA {
                let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
                reader.set_max_depth(METADATA_DEPTH);
                return Metadata::deserialize(&mut reader)
                    .map_err(|error| CodeObjectError::Metadata(error.to_string()));
            }
        }
    }
    Err(CodeObjectError::Metadata("there is no metadata note".into()))
}

/// Where the code of an object lies in its file, linked or not. `None` if it is damaged.
pub(crate) fn code_sections(file: &[u8]) -> Option<Vec<Range<usize>>> {
    let elf = Elf::parse(file).ok()?;
    let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
    let within_file = |(start, size): (u64, u64)| {
        let range = start as usize..start.checked_add(size)? as usize;
        file.get(range.clone()).map(|_| range)
    };
    code.filter_map(|section| section.file_range()).map(within_file).collect()
}
