//! Wrong files and wrong requests get an error that says why.

use std::panic::{self, AssertUnwindSafe};

use rmpv::Value;
use wavefit::{Bundle, BundleBuilder, BundleError, Device, EmulatorOptions, Error, Known, Options, Scalar, Target};
use wavefit_bundle::envelope;

use crate::support::{Opened, VERSION_1, at, build, emulator, example, target, watch};

fn refusal(bytes: Vec<u8>) -> BundleError {
    match Bundle::from_bytes(bytes) {
        Err(Error::Bundle { error, .. }) => error,
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_truncation_and_every_changed_byte_is_refused() {
    let file = build(&example("saxpy"), "gfx942", &[]);
    assert_eq!(refusal(Vec::new()), BundleError::NotABundle);
    for place in 0..file.len() {
        let length = place as u64;
        assert!(place == 0 || refusal(file[..place].to_vec()) == BundleError::Truncated { length }, "{place}");
        let mut changed = file.clone();
        changed[place] ^= 1 << (place % 8);
        let error = refusal(changed);
        // In the header, a change reads as another kind of file, another version or another length.
        assert!(
            place < 20 || error.to_string() == "the bundle has been altered: its checksum does not match",
            "{error}"
        );
    }
    assert_eq!(
        refusal([&file[..], b"\n"].concat()).to_string(),
        "the bundle has been altered: it is longer than its header says"
    );
}

#[test]
fn a_newer_version_is_named() {
    let mut file = VERSION_1.to_vec();
    file[8] = 2;
    let expected = "the bundle needs a newer Wavefit: its format has version 2, and this one reads up to 1";
    assert_eq!(refusal(file).to_string(), expected);
}

#[test]
fn content_that_nests_without_end_is_refused() {
    assert!(matches!(refusal(envelope::seal(&vec![0x91; 1 << 20])), BundleError::Invalid { .. }));
}

#[test]
fn a_file_is_named_in_its_error() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cut.wfb");
    let error = |path| Bundle::open(path).unwrap_err().to_string();
    assert!(error(folder.path()).ends_with("the bundle cannot be read: the folder has no file TARGET.wfb"));
    assert!(error(&file).starts_with(&format!("{}: the bundle cannot be read: No such file", file.display())));
    std::fs::write(&file, &VERSION_1[..1000]).unwrap();
    assert_eq!(error(&file), format!("{}: the bundle is truncated: it ends after 1000 bytes", file.display()));
}

#[test]
fn a_wrong_plan_with_a_right_checksum_says_what_is_wrong() {
    let (original, device) = (Opened::version_1("gfx942.wfb"), emulator("gfx942"));
    let list = |items: &[Value]| Value::Array(items.to_vec());
    let step = |name: &str, number: u32| list(&[name.into(), number.into()]);
    let typed = |register: u32, ty: &str| list(&[register.into(), ty.into()]);
    let compute = |op: &str, ty, result| list(&["compute".into(), op.into(), list(&[typed(0, ty)]), typed(result, ty)]);
    for (path, value, expected) in [
        ("plan.steps.0", step("jump", 999), "step 0: there is no step 999"),
        ("plan.steps.0", step("launch", 99), "step 0: there is no task 99"),
        ("plan.steps.0", step("hop", 1), "plan.steps[0]: unknown step `hop`, perhaps of a newer Wavefit"),
        ("plan.steps.0", compute("sqrt", "i32", 9), "step 0: the host has no `sqrt` of these types"),
        ("plan.steps.0", compute("wave_sum", "i32", 9), "step 0: the host has no `wave_sum` of these types"),
        ("plan.steps.0", compute("neg", "i32", 5), "step 0: it writes register 5, which holds an input"),
        ("plan.steps.0", compute("neg", "i32", 999), "step 0: there is no register 999"),
        ("plan.steps", list(&[step("launch", 0)]), "its steps run past their end"),
        ("plan.state_slots", 0.into(), "there is no slot"),
        ("plan.state_bytes", 0.into(), "the state buffer has no room for"),
        ("plan.pinned.0.0", 2.into(), "no scalar parameter 2 can be 0.5: f32"),
        ("plan.signature.results.0", "f64".into(), "its signature is not the index's"),
        ("plan.tasks.0.variants", Value::Nil, "task 0: it needs variants"),
        ("plan.tasks.1.range.width", 3.into(), "task 1: its width cannot be 3"),
        ("plan.tasks.1.variants.0.block.0", 0.into(), "task 1: variant 0: no block can have [0, "),
        ("entries.1.0.arguments.0.offset", 4095.into(), "argument 0: it cannot be at offset 4095"),
        ("entries.1.0.arguments.0.source", step("extent", 2), "argument 0: its task has no Extent(2)"),
        ("entries.1.0.arguments.0.size", 4.into(), "`tour_1` takes other arguments"),
        ("entries.1.0.symbol", "detour".into(), "its image has no `detour`"),
    ] {
        let mut changed = original.clone();
        *at(&mut changed.plan, path) = value;
        let error = Bundle::from_bytes(changed.sealed()).unwrap().kernel(&device, "tour").unwrap_err().to_string();
        assert!(error.starts_with("the bundle is invalid: `tour` for gfx942: ") && error.contains(expected), "{error}");
    }
}

#[test]
fn an_image_of_another_kind_is_refused() {
    for (id, other, expected) in [
        ("gfx942", "gfx11-generic", "its code object is for gfx11-generic"),
        ("gfx942", "sm_80", "not a valid 64-bit ELF file"),
        ("amdgcnspirv", "gfx942", "its image is no SPIR-V module"),
        ("sm_80", "amdgcnspirv", "its image is not PTX"),
    ] {
        let [own, other] = [id, other].map(|id| Opened::version_1(&format!("{id}.wfb")));
        let bundle = Bundle::from_bytes(Opened { image: other.image, ..own }.sealed()).unwrap();
        let error = bundle.code(target(id), "tour").unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

/// Every value within `value`, by its path, with values to put in its place.
fn changes(value: &Value, path: &str, found: &mut Vec<(String, Value)>) {
    let others: Vec<Value> = match value {
        Value::Integer(number) => {
            [0, number.as_u64().unwrap().wrapping_add(1), 64, u32::MAX.into(), u64::MAX].map(Value::from).into()
        }
        Value::Boolean(holds) => vec![(!holds).into()],
        Value::String(_) => ["serial", "loop", "f8e4m3", "{}"].map(Value::from).into(),
        Value::Array(items) if !items.is_empty() => {
            vec![Value::Array(Vec::new()), items[1..].to_vec().into(), [items, &items[..1]].concat().into()]
        }
        _ => vec![Value::Nil],
    };
    found.extend(
        others.into_iter().filter(|other| other != value && !path.is_empty()).map(|other| (path.into(), other)),
    );
    let mut enter = |step: &str, inner| changes(inner, format!("{path}.{step}").trim_start_matches('.'), found);
    match value {
        Value::Array(items) => items.iter().enumerate().for_each(|(place, item)| enter(&place.to_string(), item)),
        Value::Map(fields) => fields.iter().for_each(|(key, field)| enter(key.as_str().unwrap(), field)),
        _ => {}
    }
}

#[test]
fn no_single_wrong_value_makes_a_launch_panic() {
    let mut limited = EmulatorOptions::default();
    limited.instruction_limit = 3000;
    let device = Device::emulator(target("gfx942"), &limited).unwrap();
    let launch = |file: Vec<u8>| -> wavefit::Result<()> {
        let tour = Bundle::from_bytes(file)?.kernel(&device, "tour")?;
        tour.set_print_buffer_bytes(256);
        let (counts, limit) = (device.zeros(Scalar::I32, &[4])?, device.upload(&[2i32], &[1])?);
        let dense = device.zeros(Scalar::F32, &[3, 5])?;
        for x in [dense.slice(1, 0..5, -1)?, dense] {
            watch(&tour, &[3i32.into(), 0.5f32.into(), (&x).into(), (&counts).into(), (&limit).into()])?;
        }
        Ok(())
    };
    let original = Opened::version_1("gfx942.wfb");
    launch(original.clone().sealed()).unwrap();

    let (mut in_plan, mut in_index) = (Vec::new(), Vec::new());
    changes(&original.plan, "", &mut in_plan);
    changes(&original.index, "", &mut in_index);
    // Tasks 0, 1 and 6 are serial, of two axes and bounded by the device. Of the others, the ranges are enough.
    let is_like_another =
        |path: &str| match path.trim_start_matches("plan.tasks.").trim_start_matches("entries.").split_once('.') {
            Some((task, _)) => task.parse().is_ok_and(|task: u32| ![0, 1, 6].contains(&task)),
            None => false,
        };
    in_plan.retain(|(path, _)| !is_like_another(path) || path.contains(".range"));
    let mut refused = 0;
    for (is_index, (path, value)) in
        in_plan.iter().map(|own| (false, own)).chain(in_index.iter().map(|own| (true, own)))
    {
        let mut changed = original.clone();
        *at(if is_index { &mut changed.index } else { &mut changed.plan }, path) = value.clone();
        let file = if is_index { changed.sealed_as_indexed() } else { changed.sealed() };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| launch(file)));
        refused += usize::from(outcome.unwrap_or_else(|_| panic!("{path} = {value}")).is_err());
    }
    assert!(refused > in_plan.len() / 2, "only {refused} of {} were refused", in_plan.len());
}

#[test]
fn a_wrong_request_is_refused_and_spoils_nothing() {
    let reason = |outcome: wavefit::Result<()>| outcome.unwrap_err().to_string();
    assert_eq!(reason(BundleBuilder::new(&[]).map(drop)), "the bundle cannot be made: it needs a target");
    assert!(reason(BundleBuilder::new(&[Target::CPU]).map(drop)).contains("only for the machine at hand"));

    let (saxpy, mut options) = (example("saxpy"), Options::default());
    let mut builder = BundleBuilder::new(&[target("gfx1100"), target("gfx942")]).unwrap();
    options.wave_size = Some(32);
    assert_eq!(reason(builder.add(&saxpy, "saxpy", &options, &[])), "gfx942 cannot run waves of 32 lanes");
    assert_eq!(reason(builder.finish().map(drop)), "the bundle cannot be made: it needs a kernel");
    assert!(reason(builder.add(&saxpy, "saxpy", &Options::default(), &[Known::new()])).ends_with("`saxpy` lack `n`"));
    builder.add(&saxpy, "saxpy", &Options::default(), &[]).unwrap();
    assert!(reason(builder.add(&saxpy, "saxpy", &Options::default(), &[])).ends_with("two kernels are called `saxpy`"));

    let bundle = Bundle::from_bytes(builder.finish().unwrap()).unwrap();
    assert_eq!(
        reason(bundle.kernel(&emulator("gfx942"), "daxpy").map(drop)),
        "the bundle has no kernel `daxpy`; it has `saxpy`"
    );
}
