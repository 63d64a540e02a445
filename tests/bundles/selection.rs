//! Which code a GPU gets, and which files are read for it.

use std::fs;

use wavefit::{Bundle, Device, Shape};
use wavefit_hip_stand_in::StandIn;

use crate::support::{Opened, VERSION_1, at, bundle, emulator, example, target, watch};

/// Runs saxpy, and gives the target of the code that ran.
fn run_saxpy(bundle: &Bundle, device: &Device) -> wavefit::Result<String> {
    let (x, y) = (device.upload(&[1.0f32, 2.0], &[2])?, device.upload(&[10.0f32, 20.0], &[2])?);
    let seen = watch(&bundle.kernel(device, "saxpy")?, &[3.0f32.into(), (&x).into(), (&y).into()])?;
    assert_eq!(y.to_vec::<f32>()?, [13.0, 26.0]);
    Ok(seen.code[0].target().to_string())
}

#[test]
fn the_most_specific_target_wins() {
    // Of a folder, only the names count until a kernel is asked for.
    let folder = tempfile::tempdir().unwrap();
    let names = "gfx90a gfx90a.xnack+ gfx90a.sramecc+.xnack+ gfx942.xnack- gfx9-4-generic gfx908.sramecc- gfx11-generic gfx1100 \
        amdgcnspirv sm_75 sm_80 sm_100 gfx1900";
    names.split_whitespace().for_each(|name| fs::write(folder.path().join(format!("{name}.wfb")), "").unwrap());
    let bundle = Bundle::open(folder.path()).unwrap();
    for (device, expected) in [
        ("gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack+"),
        ("gfx90a:sramecc-:xnack+", "gfx90a:xnack+"),
        ("gfx90a:sramecc+:xnack-", "gfx90a"),
        ("gfx942:sramecc+:xnack-", "gfx942:xnack-"),
        ("gfx942:sramecc+:xnack+", "gfx9-4-generic"),
        ("gfx908:sramecc+:xnack-", "amdgcnspirv"),
        ("gfx1100", "gfx1100"),
        ("gfx1151", "gfx11-generic"),
        ("gfx1201", "amdgcnspirv"),
        ("amdgcnspirv", "amdgcnspirv"),
        ("sm_80", "sm_80"),
        ("sm_90", "sm_80"),
        ("sm_121", "sm_100"),
    ] {
        assert_eq!(bundle.target_for(target(device)).unwrap(), target(expected), "{device}");
    }
    assert!(bundle.target_for(target("sm_70")).is_err() && bundle.target_for(target("cpu")).is_err());
}

#[test]
fn each_gpu_behind_hip_runs_its_own_code() {
    let bundle = bundle(&example("saxpy"), "gfx90a:xnack+,gfx90a:xnack-,gfx11-generic");
    let stand_in = StandIn::new("gfx90a:sramecc+:xnack-,gfx90a:sramecc+:xnack+,gfx1102,gfx1030");
    let run = |index| run_saxpy(&bundle, &Device::open_hip_library(stand_in.path(), index).unwrap());
    assert_eq!([0, 1, 2].map(|index| run(index).unwrap()), ["gfx90a:xnack-", "gfx90a:xnack+", "gfx11-generic"]);
    let expected = "the bundle has no code for gfx1030; it has gfx11-generic, gfx90a:xnack+, gfx90a:xnack-";
    assert_eq!(run(3).unwrap_err().to_string(), expected);
}

/// The stand-in checks such launches against the image, and runs nothing.
#[test]
fn spirv_and_ptx_reach_their_drivers() {
    let bundle = bundle(&example("saxpy"), "gfx942,amdgcnspirv,sm_75,sm_80,sm_100");
    let (newer, nvidia) = (StandIn::new("gfx1790=gfx1201").version(7, 1), StandIn::new("sm_90=gfx942"));
    let devices = [Device::open_hip_library(newer.path(), 0), Device::open_cuda_library(nvidia.path(), 0)];
    let launched = devices.map(|device| {
        let device = device.unwrap();
        let x = device.upload(&[1.0f32], &[1]).unwrap();
        let seen = watch(&bundle.kernel(&device, "saxpy").unwrap(), &[3.0f32.into(), (&x).into(), (&x).into()]);
        device.synchronize().unwrap();
        seen.unwrap().code[0].target().to_string()
    });
    assert_eq!(launched, ["amdgcnspirv", "sm_80"]);
    assert_eq!((newer.calls("hipModuleLaunchKernel"), nvidia.calls("cuLaunchKernel")), (1, 1));
}

#[test]
fn the_emulator_is_not_offered_spirv() {
    let error = Bundle::from_bytes(VERSION_1).unwrap().kernel(&emulator("gfx1201"), "tour").unwrap_err();
    assert_eq!(
        error.to_string(),
        "the bundle has no code for gfx1201; it has amdgcnspirv, gfx11-generic, gfx942, sm_80"
    );
}

#[test]
fn a_target_of_the_future_is_listed_and_passed_over() {
    let mut opened = Opened::version_1("gfx942.wfb");
    let mut future = at(&mut opened.index, "targets.0").clone();
    *at(&mut future, "id") = "gfx1900".into();
    *at(&mut opened.index, "targets") = vec![future, at(&mut opened.index, "targets.0").clone()].into();
    let bundle = Bundle::from_bytes(opened.sealed_as_indexed()).unwrap();
    assert_eq!(bundle.target_ids().collect::<Vec<_>>(), ["gfx1900", "gfx942"]);
    bundle.kernel(&emulator("gfx942"), "tour").unwrap();
}

#[test]
fn of_a_split_bundle_only_the_needed_file_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let parts = bundle(&example("saxpy"), "gfx1030,gfx942:xnack-,gfx11-generic").split().unwrap();
    parts.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    fs::write(folder.path().join("gfx1030.wfb"), "spoilt").unwrap();
    fs::copy(folder.path().join("gfx11-generic.wfb"), folder.path().join("gfx1201.wfb")).unwrap();

    let bundle = Bundle::open(folder.path()).unwrap();
    let run = |id| run_saxpy(&bundle, &emulator(id)).unwrap_or_else(|error| error.to_string());
    assert_eq!([run("gfx942:xnack-"), run("gfx1100")], ["gfx942:xnack-", "gfx11-generic"]);
    assert_eq!(bundle.signatures().unwrap()[0].kernel, "saxpy");
    assert!(run("gfx1030").ends_with("gfx1030.wfb: not a Wavefit bundle"));
    assert!(run("gfx1201").ends_with("gfx1201.wfb: the bundle has no code for gfx1201; it has gfx11-generic"));
}

/// The fixture is saxpy as version 0.1 bundled it for gfx1250 and n = 1000, with a variant that has no guard.
#[test]
fn gfx1250_passes_over_a_variant_whose_short_block_hip_would_drop() {
    let bundle = Bundle::from_bytes(&include_bytes!("fixtures/short_blocks.wfb")[..]).unwrap();
    let stand_in = StandIn::new("gfx1250");
    let hip = Device::open_hip_library(stand_in.path(), 0).unwrap();
    for (device, shape) in [(emulator("gfx1250"), Shape::Exact), (hip, Shape::Guard)] {
        let [x, y] = [(); 2].map(|()| device.upload(&[1f32; 1000], &[1000]).unwrap());
        let seen = watch(&bundle.kernel(&device, "saxpy").unwrap(), &[3f32.into(), (&x).into(), (&y).into()]).unwrap();
        assert_eq!((seen.code[0].shape(), y.to_vec::<f32>().unwrap()), (shape, vec![4.0; 1000]));
    }
}
