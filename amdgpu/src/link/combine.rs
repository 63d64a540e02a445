//! Makes one input of several objects, in which each global name is one symbol.

use std::collections::HashMap;

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

use super::LinkError;
use super::input::{Input, Place, Relocation, Symbol};
use crate::code_object::{read_target, read_version};

pub(super) fn combine<'a>(relocatables: &[&'a [u8]]) -> Result<Input<'a>, LinkError> {
    let objects: Vec<_> = relocatables.iter().map(|bytes| Input::parse(bytes)).collect::<Result<_, _>>()?;
    let header = objects.first().ok_or(LinkError::NoObjects)?.header;
    let mut combined = Input { header, pieces: Vec::new(), symbols: Vec::new(), relocations: Vec::new() };
    let mut globals = HashMap::new();
    for (index, object) in objects.into_iter().enumerate() {
        if (object.header.e_flags(LE), read_version(object.header)) != (header.e_flags(LE), read_version(header)) {
            return Err(LinkError::MixedTargets { index, found: describe(object.header), first: describe(header) });
        }
        append(&mut combined, object, &mut globals)?;
    }
    check_definitions(&combined)?;
    Ok(combined)
}

fn describe(header: &elf::FileHeader64<LE>) -> String {
    let flags = header.e_flags(LE).0;
    let target = read_target(header).map_or("an unknown processor".into(), |target| target.to_string());
    format!("{target} (code object version {}, flags {flags:#x})", read_version(header))
}

/// As in lld, a global symbol keeps the place in the table where it was first named.
fn append<'a>(
    combined: &mut Input<'a>,
    object: Input<'a>,
    globals: &mut HashMap<&'a [u8], usize>,
) -> Result<(), LinkError> {
    let first_piece = combined.pieces.len();
    combined.pieces.extend(object.pieces);

    let mut new_indices = Vec::with_capacity(object.symbols.len());
    for (index, mut symbol) in object.symbols.into_iter().enumerate() {
        if let Place::Piece(piece) = &mut symbol.place {
            *piece += first_piece;
        }
        let next = combined.symbols.len();
        let new_index = match index {
            // All objects share the null symbol.
            0 => 0,
            _ if symbol.raw.st_bind() == elf::STB_LOCAL => next,
            _ => *globals.entry(symbol.name).or_insert(next),
        };
        match combined.symbols.get_mut(new_index) {
            Some(known) => resolve(known, symbol)?,
            None => combined.symbols.push(symbol),
        }
        new_indices.push(new_index);
    }

    combined.relocations.extend(object.relocations.into_iter().map(|relocation| Relocation {
        piece: first_piece + relocation.piece,
        symbol: new_indices[relocation.symbol],
        ..relocation
    }));
    Ok(())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Declared,
    Weak,
    Strong,
}

/// ELF's rules: the first of the strongest definitions wins, with the narrowest visibility that any object states.
fn resolve<'a>(known: &mut Symbol<'a>, other: Symbol<'a>) -> Result<(), LinkError> {
    let strength = |symbol: &Symbol<'_>| match symbol.place {
        Place::Undefined => Strength::Declared,
        _ if symbol.raw.st_bind() == elf::STB_WEAK => Strength::Weak,
        _ => Strength::Strong,
    };
    let stated = [known.raw.st_visibility(), other.raw.st_visibility()];
    let narrowest = [elf::STV_INTERNAL, elf::STV_HIDDEN, elf::STV_PROTECTED].into_iter().find(|it| stated.contains(it));
    match (strength(known), strength(&other)) {
        (Strength::Strong, Strength::Strong) => return Err(LinkError::DuplicateSymbol { name: other.display_name() }),
        (first, second) if second > first => *known = other,
        _ => {}
    }
    known.raw.st_other = known.raw.st_other.with_visibility(narrowest.unwrap_or(elf::STV_DEFAULT));
    Ok(())
}

/// Only uses count: LLVM also lists a hidden declaration that nothing calls.
fn check_definitions(input: &Input<'_>) -> Result<(), LinkError> {
    let used = input.relocations.iter().filter(|relocation| relocation.symbol != 0);
    let symbols = used.map(|relocation| &input.symbols[relocation.symbol]);
    let mut names: Vec<_> =
        symbols.filter(|symbol| symbol.place == Place::Undefined).map(Symbol::display_name).collect();
    names.sort();
    names.dedup();
    if names.is_empty() { Ok(()) } else { Err(LinkError::UndefinedSymbols { names }) }
}
