//! The host's time for a repeated launch: beside the bare HIP call on a library that does nothing, and on the emulator.

mod support;

use criterion::Criterion;
use wavefit::Device;
use wavefit_hip_stand_in::StandIn;

use support::launching::{Call, KERNELS, LENGTH};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let hip = StandIn::idle("gfx942");
    let (idle, emulator) = (Device::open_hip_library(hip.path(), 0).unwrap(), Device::open("emu:gfx942").unwrap());
    for name in KERNELS {
        let mut group = criterion.benchmark_group(format!("launch/{name}"));
        let call = Call::new(&idle, name, LENGTH);
        group.bench_function("wavefit", |bencher| bencher.iter(call.repeated()));
        let on_stream = call.repeated_on(idle.create_stream().unwrap());
        group.bench_function("wavefit_on_a_stream", |bencher| bencher.iter(&on_stream));
        // SAFETY: the library is idle.
        group.bench_function("bare_hip", |bencher| bencher.iter(unsafe { call.bare(&hip) }));
        // With one element, the time is that of a launch and not of the kernel.
        let call = Call::new(&emulator, name, 1);
        group.bench_function("emulator", |bencher| bencher.iter(call.repeated()));
    }
    criterion.final_summary();
}
