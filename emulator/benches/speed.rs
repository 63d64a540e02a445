//! Wave-instructions a second on one core. Criterion calls them elements.

#[path = "../tests/support/mod.rs"]
mod support;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};

use support::{Device, GFX942, GFX1100, compile_hip};

fn speed(criterion: &mut Criterion) {
    let source = ["saxpy", "nbody", "matmul"].map(|name| format!("#include \"{name}.hip\"\n")).concat();
    for chip in [GFX942, GFX1100] {
        let device = Device::new(chip, &compile_hip(chip, &source, &["-ffast-math"]));
        let values: Vec<f32> = (0..1 << 20).map(|index| (index % 1000) as f32 / 1000.0).collect();
        let [a, b, c] = [(); 3].map(|()| device.upload(&values));
        let mut group = criterion.benchmark_group(chip.name);
        for (name, kernel, grid, block, arguments) in [
            ("streaming", "saxpy", [4096, 1], [256, 1], arguments![0.5f32, a, c, 1 << 20]),
            ("alu_loop", "nbody", [4, 1], [256, 1], arguments![0.1f32, a, b, c, 1024]),
            ("lds", "matmul", [8, 8], [16, 16], arguments![a, b, c, 128, 128]),
        ] {
            let run = || device.run(kernel, grid, block, &arguments);
            group
                .throughput(Throughput::Elements(run().instructions))
                .bench_function(name, |bencher| bencher.iter(run));
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = speed
}
criterion_main!(benches);
