//! What a file holds, whatever its kind.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use wavefit::{Bundle, BundleError, Error, Resources, Signature, Target, TaskCode};
use wavefit_amdgpu::{CodeObject, CodeObjectError, Listing};
use wavefit_targets::Kind;

use crate::failure::{Failure, Outcome};

const ELF_MAGIC: &[u8] = b"\x7fELF";

#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub device: Option<Target>,
    pub kernel: Option<&'a str>,
}

pub struct Contents {
    pub kind: &'static str,
    pub producer: Option<String>,
    pub signatures: Vec<Signature>,
    pub images: Vec<Image>,
}

/// A code object, a SPIR-V module or PTX. One for a target that this Wavefit does not know has no entries.
#[derive(Default)]
pub struct Image {
    pub target: String,
    /// The bundle's kernel that it is for.
    pub kernel: Option<String>,
    pub bytes: usize,
    pub entries: Vec<Entry>,
    pub ptx: Option<String>,
}

pub struct Entry {
    pub symbol: String,
    pub variant: Option<TaskCode>,
    /// Only code for an AMD GPU has them.
    pub machine_code: Option<(Resources, Listing)>,
}

pub fn read(path: &Path, filter: Filter<'_>) -> Outcome<Contents> {
    match Bundle::open(path) {
        Err(Error::Bundle { error: BundleError::NotABundle, .. }) => {}
        opened => return of_bundle(&opened?, filter),
    }
    let unreadable = |problem: String| Failure::file("inspect", path)(problem);
    let bytes = read_code(path).map_err(|error| unreadable(error.to_string()))?;
    let (kind, mut images) = foreign_images(&bytes).map_err(unreadable)?;
    if let Some(device) = filter.device {
        let targets: Vec<_> = images.iter().map(|image| image.target.clone()).collect();
        let chosen = wavefit_bundle::select(targets.iter().filter_map(|id| id.parse().ok()), device);
        let lacks = || unreadable(format!("it has no code for {device}; it has {}", targets.join(", ")));
        let chosen = chosen.ok_or_else(lacks)?;
        images.retain(|image| image.target.parse() == Ok(chosen));
    }
    if let Some(kernel) = filter.kernel {
        images.iter_mut().for_each(|image| image.entries.retain(|entry| entry.symbol == kernel));
        images.retain(|image| !image.entries.is_empty());
        if images.is_empty() {
            return Err(unreadable(format!("it has no kernel `{kernel}`")));
        }
    }
    Ok(Contents { kind, producer: None, signatures: Vec::new(), images })
}

fn of_bundle(bundle: &Bundle, filter: Filter<'_>) -> Outcome<Contents> {
    let chosen = filter.device.map(|device| bundle.target_for(device)).transpose()?;
    let mut signatures = bundle.signatures()?.to_vec();
    let all = || signatures.iter().map(|signature| signature.kernel.as_str()).collect();
    let kernels: Vec<&str> = filter.kernel.map_or_else(all, |kernel| vec![kernel]);
    let mut images = Vec::new();
    for id in bundle.target_ids().filter(|id| chosen.is_none_or(|chosen| id.parse() == Ok(chosen))) {
        let Ok(target) = id.parse() else {
            images.push(Image { target: id.into(), ..Image::default() });
            continue;
        };
        for &kernel in &kernels {
            let variants = bundle.code(target, kernel)?;
            images
                .push(Image { kernel: Some(kernel.into()), ..of_variants(target, variants).map_err(Failure::Input)? });
        }
    }
    signatures.retain(|signature| filter.kernel.is_none_or(|kernel| kernel == signature.kernel));
    Ok(Contents { kind: "bundle", producer: Some(bundle.producer()?.into()), signatures, images })
}

fn of_variants(target: Target, variants: Vec<TaskCode>) -> Result<Image, String> {
    let bytes = variants.first().map_or(&[][..], TaskCode::code_object);
    let object = target.amd().filter(|_| !bytes.is_empty()).map(|_| CodeObject::parse(bytes));
    let object = object.transpose().map_err(|error| error.to_string())?;
    let entry = |variant: &TaskCode| {
        let kernel = object.as_ref().and_then(|object| Some((object, object.kernel(variant.symbol())?)));
        let machine_code = kernel.map(|(object, kernel)| machine_code(object, kernel)).transpose()?;
        Ok(Entry { symbol: variant.symbol().into(), variant: Some(variant.clone()), machine_code })
    };
    Ok(Image {
        target: target.to_string(),
        kernel: None,
        bytes: bytes.len(),
        entries: variants.iter().map(entry).collect::<Result<_, String>>()?,
        ptx: matches!(target.kind(), Kind::Nvidia(_)).then(|| String::from_utf8_lossy(bytes).into_owned()),
    })
}

fn machine_code(object: &CodeObject, kernel: &wavefit_amdgpu::Kernel) -> Result<(Resources, Listing), String> {
    Ok((kernel.resources(object.target.processor()), object.listing(kernel).map_err(|error| error.to_string())?))
}

/// Reads on only if the start is right, since the file may be endless.
fn read_code(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(64).read_to_end(&mut bytes)?;
    if !bytes.starts_with(ELF_MAGIC) && !wavefit_amdgpu::is_offload_bundle(&bytes) {
        return Err(io::Error::other("it is no bundle, no code object and no clang offload bundle"));
    }
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn foreign_images(bytes: &[u8]) -> Result<(&'static str, Vec<Image>), String> {
    let (kind, bundles) = match wavefit_amdgpu::embedded_offload_bundles(bytes) {
        Some(embedded) => ("HIP program", embedded),
        None if bytes.starts_with(ELF_MAGIC) => return Ok(("code object", vec![of_code_object(bytes)?])),
        None => ("clang offload bundle", vec![bytes]),
    };
    let mut images = Vec::new();
    for bundle in bundles {
        for entry in wavefit_amdgpu::read_offload_bundle(bundle).map_err(|error| error.to_string())? {
            let Some(id) = entry.target_id() else { continue };
            let image = Image { target: id.into(), bytes: entry.image.len(), ..Image::default() };
            let named = |symbol: &str| Entry { symbol: symbol.into(), variant: None, machine_code: None };
            images.push(match wavefit_amdgpu::spirv_entry_points(entry.image) {
                Some(symbols) => Image { entries: symbols.into_iter().map(named).collect(), ..image },
                None if id.parse::<Target>().is_err() => image,
                None => of_code_object(entry.image).map_err(|problem| format!("its code for {id}: {problem}"))?,
            });
        }
    }
    Ok((kind, images))
}

fn of_code_object(bytes: &[u8]) -> Result<Image, String> {
    let object = match CodeObject::parse(bytes) {
        Err(CodeObjectError::NotLinked) => {
            let linked = wavefit_amdgpu::link(&[bytes]).map_err(|error| format!("it is not linked, and {error}"))?;
            CodeObject::parse(&linked)
        }
        parsed => parsed,
    };
    let object = object.map_err(|error| error.to_string())?;
    let entry = |kernel: &wavefit_amdgpu::Kernel| {
        Ok(Entry { symbol: kernel.name.clone(), variant: None, machine_code: Some(machine_code(&object, kernel)?) })
    };
    let entries = object.kernels.iter().map(entry).collect::<Result<_, String>>()?;
    Ok(Image { target: object.target.to_string(), bytes: bytes.len(), entries, ..Image::default() })
}
