//! A bundle's content: an index, and after it a plan and an image for each target and kernel.
//!
//! Only the index is decoded at once, so code for a target that this Wavefit does not know stands in no one's way.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use wavefit_ir::Signature;
use wavefit_ir::plan::{KernelArgument, Plan, Variant};
use wavefit_targets::Target;

use crate::wire::{self, record};
use crate::{BundleError, check, envelope};

/// One kernel, compiled for one target.
#[derive(Clone, Debug)]
pub struct KernelCode {
    /// How it is run. Every task lists its variants.
    pub plan: Plan,
    /// For each task, the entry point of each of its variants.
    pub entries: Vec<Vec<Entry>>,
    /// A code object, a SPIR-V module or PTX, with all the entry points.
    pub image: Arc<[u8]>,
}

/// A variant of a task in an image.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name.
    pub symbol: String,
    /// What its kernarg segment holds.
    pub arguments: Vec<KernelArgument>,
}

struct Index {
    producer: String,
    kernels: Vec<Signature>,
    targets: Vec<Shelf>,
}

/// The code for one target, in the order of the kernels.
struct Shelf {
    id: String,
    kernels: Vec<Sections>,
}

/// Each is an offset from the end of the index, and a length.
struct Sections {
    plan: [usize; 2],
    image: [usize; 2],
}

struct PlanSection {
    plan: Plan,
    entries: Vec<Vec<Entry>>,
}

record!(Index { "producer" producer, "kernels" kernels, "targets" targets });
record!(Shelf { "id" id, "kernels" kernels });
record!(Sections { "plan" plan, "image" image });
record!(PlanSection { "plan" plan, "entries" entries });
record!(Entry { "symbol" symbol, "arguments" arguments });

impl KernelCode {
    /// A task's variants, each with its entry point.
    pub fn variants(&self, task: usize) -> impl Iterator<Item = (Variant, &Entry)> {
        self.plan.tasks[task].variants.iter().flatten().copied().zip(&self.entries[task])
    }
}

/// A file with these kernels for each target. Every target has the same ones, in the same order.
pub fn write(targets: &[(Target, Vec<KernelCode>)]) -> Vec<u8> {
    let mut data = Data::default();
    let mut add = |KernelCode { plan, entries, image }: &KernelCode| {
        let section = PlanSection { plan: plan.clone(), entries: entries.clone() };
        Sections { plan: data.add(&wire::encode(&section)), image: data.add(image) }
    };
    let shelves = targets
        .iter()
        .map(|(target, code)| Shelf { id: target.to_string(), kernels: code.iter().map(&mut add).collect() });
    let index = Index {
        producer: concat!("wavefit ", env!("CARGO_PKG_VERSION")).into(),
        kernels: targets.iter().take(1).flat_map(|(_, code)| code).map(|code| code.plan.signature.clone()).collect(),
        targets: shelves.collect(),
    };
    data.seal(&index)
}

/// The sections of a file that is being written. Equal ones, as the plans of related targets are, are stored once.
#[derive(Default)]
struct Data {
    bytes: Vec<u8>,
    offsets: HashMap<blake3::Hash, usize>,
}

impl Data {
    fn add(&mut self, section: &[u8]) -> [usize; 2] {
        let offset = self.offsets.entry(blake3::hash(section)).or_insert_with(|| {
            self.bytes.extend(section);
            self.bytes.len() - section.len()
        });
        [*offset, section.len()]
    }

    fn seal(self, index: &Index) -> Vec<u8> {
        envelope::seal(&[wire::encode(index), self.bytes].concat())
    }
}

/// A file whose checksum and index have been checked.
pub struct Archive {
    file: Cow<'static, [u8]>,
    index: Index,
    /// Where the sections are in the file.
    data: Range<usize>,
}

impl Archive {
    /// Checks a file.
    pub fn read(file: Cow<'static, [u8]>) -> Result<Archive, BundleError> {
        let mut content = envelope::open(&file)?;
        let index: Index =
            wire::decode(&mut content).map_err(|error| BundleError::invalid(format!("its index: {error}")))?;
        check::index(&index.kernels, index.targets.iter().map(|shelf| shelf.id.as_str()))
            .map_err(BundleError::invalid)?;
        let is_inside =
            |[offset, length]: [usize; 2]| offset.checked_add(length).is_some_and(|end| end <= content.len());
        for Shelf { id, kernels } in &index.targets {
            if kernels.len() != index.kernels.len()
                || !kernels.iter().all(|own| is_inside(own.plan) && is_inside(own.image))
            {
                return Err(BundleError::invalid(format_args!("some code for {id} is not in the file")));
            }
        }
        let end = file.len() - blake3::OUT_LEN;
        Ok(Archive { data: end - content.len()..end, file, index })
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    /// The name and version of what wrote it.
    pub fn producer(&self) -> &str {
        &self.index.producer
    }

    /// Its kernels.
    pub fn signatures(&self) -> &[Signature] {
        &self.index.kernels
    }

    /// The IDs of its targets, those that this Wavefit does not know included.
    pub fn target_ids(&self) -> impl Iterator<Item = &str> {
        self.index.targets.iter().map(|shelf| shelf.id.as_str())
    }

    /// Decodes a kernel's plan, and checks it against itself and against the image.
    pub fn code(&self, target: Target, kernel: &str) -> Result<KernelCode, BundleError> {
        let names = self.signatures().iter().map(|signature| &signature.kernel);
        let unknown = || BundleError::NoSuchKernel { name: kernel.into(), kernels: names.clone().cloned().collect() };
        let place = names.clone().position(|name| name == kernel).ok_or_else(unknown)?;
        let shelf = self.index.targets.iter().find(|shelf| shelf.id.parse() == Ok(target));
        let absent = || BundleError::NoCode { device: target, targets: self.target_ids().map(String::from).collect() };
        let sections = &shelf.ok_or_else(absent)?.kernels[place];

        let invalid = |problem: String| BundleError::invalid(format_args!("`{kernel}` for {target}: {problem}"));
        let PlanSection { plan, entries } =
            wire::decode(&mut self.section(sections.plan)).map_err(|error| invalid(error.to_string()))?;
        let mut image = self.section(sections.image).to_vec();
        if target.amd().is_some_and(|amd| amd.processor().generation() == 11) {
            // An older Wavefit did not split them. One that cannot be split stays, as it was stored.
            wavefit_amdgpu::split_hazardous_pairs(&mut image);
        }
        let code = KernelCode { plan, entries, image: image.into() };
        check::kernel(&code, &self.signatures()[place], target).map_err(invalid)?;
        Ok(code)
    }

    /// For each target, its ID and a file with its code alone.
    pub fn split(&self) -> impl Iterator<Item = (&str, Vec<u8>)> {
        self.index.targets.iter().map(|Shelf { id, kernels }| {
            let mut data = Data::default();
            let copy = |own: &Sections| Sections {
                plan: data.add(self.section(own.plan)),
                image: data.add(self.section(own.image)),
            };
            let targets = vec![Shelf { id: id.clone(), kernels: kernels.iter().map(copy).collect() }];
            let index = Index { producer: self.producer().into(), kernels: self.signatures().to_vec(), targets };
            (id.as_str(), data.seal(&index))
        })
    }

    fn section(&self, [offset, length]: [usize; 2]) -> &[u8] {
        &self.file[self.data.clone()][offset..][..length]
    }
}
