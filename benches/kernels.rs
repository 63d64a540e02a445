//! The sixteen example kernels at sizes that fill the device, timed by its events.
//!
//! `WAVEFIT_DEVICE` names the device, and is `auto` by default.

#[allow(dead_code, reason = "criterion takes the samples")]
#[path = "../src/bin/wavefit/devices/timing.rs"]
mod timing;
#[path = "../src/bin/wavefit/devices/workloads.rs"]
mod workloads;

use std::cell::LazyCell;
use std::env;

use criterion::{Criterion, SamplingMode, Throughput};
use wavefit::{Device, Kernel, Options};

use workloads::{Owned, Share, WORKLOADS};

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let device = Device::open(&env::var("WAVEFIT_DEVICE").unwrap_or("auto".into())).unwrap();
    let (stream, share) = (device.default_stream(), Share::for_device(&device));
    let mut group = criterion.benchmark_group(format!("kernels/{}", device.info().target));
    group.sampling_mode(SamplingMode::Flat);
    for workload in WORKLOADS {
        let module = workload.module().unwrap();
        let kernel = Kernel::new(&device, &module, workload.name, &Options::default()).unwrap();
        // A kernel that the filter leaves out should not fill a gigabyte.
        let owned = LazyCell::new(|| workload.arguments(&device, &module, share).unwrap());
        let bytes = workloads::bytes(kernel.signature(), &workload.numbers(&module, share).unwrap(), workload.updated);
        group.throughput(Throughput::BytesDecimal(bytes));
        group.bench_function(workload.name, |bencher| {
            let arguments = Vec::from_iter(owned.iter().map(Owned::argument));
            let launch = || kernel.launch(&arguments).map(drop);
            bencher.iter_custom(|launches| timing::sample(&stream, 1, launches, &launch).unwrap()[0]);
        });
    }
    group.finish();
    criterion.final_summary();
}
