//! Damaged objects give a result or an error from the linker, the reader and the listing: never a panic.

mod common;

use std::sync::LazyLock;

use common::{CALLS, DATA, EMPTY_KERNEL, LOOPS, SOME_TARGETS, compile};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngAlgorithm, TestRng};
use wavefit_amdgpu::llvm::Disassembler;
use wavefit_amdgpu::{CodeObject, CodeObjectError, Processor, link};

static RELOCATABLE: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| SOME_TARGETS.iter().map(|id| compile(id, &[CALLS, DATA, LOOPS].concat())).collect());
static LINKED: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| RELOCATABLE.iter().map(|object| link(&[object]).unwrap()).collect());

/// Bytes to overwrite: where, how many, and with what. Sizes and offsets go wrong at the extremes.
type Damage = (Index, usize, u64);

fn damage() -> impl Strategy<Value = Vec<Damage>> {
    let value = prop_oneof![any::<u64>(), 0..80u64, select(&[u64::MAX, u64::MAX - 63, 1 << 63, 1 << 32, 1 << 31][..])];
    prop::collection::vec((any::<Index>(), select(&[1, 2, 4, 8][..]), value), 1..8)
}

fn damaged(object: &[u8], damage: &[Damage]) -> Vec<u8> {
    let mut bytes = object.to_vec();
    for (place, width, value) in damage {
        let start = place.index(object.len() / width) * width;
        bytes[start..start + width].copy_from_slice(&value.to_le_bytes()[..*width]);
    }
    bytes
}

/// Uses all that the reader promises of an object that it accepts.
fn use_if_accepted(image: &[u8]) {
    let Ok(object) = CodeObject::parse(image) else { return };
    for kernel in &object.kernels {
        assert!(object.bytes_at(kernel.code.clone()).is_some());
        let waves = kernel.resources(object.target.processor()).waves_per_simd;
        assert!((1..=object.target.processor().max_waves_per_simd()).contains(&waves));
        if let Ok(listing) = object.listing(kernel) {
            assert!(listing.to_string().lines().count() > listing.instruction_count() as usize);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(3000) })]

    #[test]
    fn the_linker_survives_damage(which in any::<Index>(), damage in damage()) {
        if let Ok(image) = link(&[&damaged(which.get::<Vec<u8>>(&RELOCATABLE), &damage)]) {
            use_if_accepted(&image);
        }
    }

    #[test]
    fn the_linker_survives_damage_to_one_of_two_objects(damage in damage(), is_first: bool) {
        static SECOND: LazyLock<Vec<u8>> = LazyLock::new(|| compile(SOME_TARGETS[0], EMPTY_KERNEL));
        let mut objects = [RELOCATABLE[0].clone(), SECOND.clone()];
        objects[usize::from(!is_first)] = damaged(&objects[usize::from(!is_first)], &damage);
        if let Ok(image) = link(&[&objects[0], &objects[1]]) {
            use_if_accepted(&image);
        }
    }

    #[test]
    fn the_reader_and_the_listing_survive_damage(which in any::<Index>(), damage in damage()) {
        use_if_accepted(&damaged(which.get::<Vec<u8>>(&LINKED), &damage));
    }
}

#[test]
fn the_disassembler_survives_any_instruction() {
    // The operand codes that ask for DPP, SDWA or a literal.
    const SPECIAL: [u8; 7] = [0xe9, 0xea, 0xf9, 0xfa, 0xfe, 0xff, 0];
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    for processor in Processor::all() {
        for disassembler in [32, 64].into_iter().filter_map(|lanes| Disassembler::new(processor, lanes)) {
            for _ in 0..20_000 {
                let code = [(); 20].map(|()| random.next_u32() as usize);
                let code = code.map(|bits| SPECIAL.get(bits >> 8 & 31).copied().unwrap_or(bits as u8));
                let code = &code[..random.next_u32() as usize % 21];
                let instruction = disassembler.decode_one(code, 0);
                assert!(instruction.text.is_none() || instruction.size as usize <= code.len(), "{code:x?}");
            }
        }
    }
}

#[test]
fn every_truncation_is_refused() {
    let (relocatable, linked) = (&RELOCATABLE[0], &LINKED[0]);
    assert_eq!((0..relocatable.len()).find(|&length| link(&[&relocatable[..length]]).is_ok()), None);
    assert_eq!((0..linked.len()).find(|&length| CodeObject::parse(&linked[..length]).is_ok()), None);
}

#[test]
fn the_reader_names_what_is_wrong_with_a_header() {
    let with = |offset: usize, byte: u8| {
        let mut image = LINKED[0].clone();
        image[offset] = byte;
        CodeObject::parse(&image).unwrap_err()
    };
    assert_eq!(with(7, 0), CodeObjectError::NotAmdHsa);
    assert_eq!(with(8, 1), CodeObjectError::Version(3));
    assert_eq!(with(0x30, 0x40), CodeObjectError::Processor(0x40));
    let first_section_size = u32::from_le_bytes(LINKED[0][0x28..0x2c].try_into().unwrap()) as usize + 64 + 32;
    assert!(matches!(with(first_section_size + 3, 1), CodeObjectError::Elf(_)));
    assert_eq!(CodeObject::parse(&RELOCATABLE[0]).unwrap_err(), CodeObjectError::NotLinked);
}
