//! A crate outside the checkout. It compiles and runs a kernel, and calls what `wavefit bindgen` wrote for awkward.wf.

#![deny(warnings)]

mod awkward;

use wavefit::{Device, Kernel, Module, Options, Scalar};

fn main() -> wavefit::Result<()> {
    let device = Device::open("hip")?;
    let module = Module::parse("twice.wf", "kernel twice(x: mut [f32; n]) { parallel for i in 0..n { x[i] *= 2; } }")?;
    let x = device.upload(&[1.0f32, 2.0], &[2])?;
    Kernel::new(&device, &module, "twice", &Options::default())?.launch(&[(&x).into()])?;
    assert_eq!(x.to_vec::<f32>()?, [2.0, 4.0]);

    let kernels = awkward::Kernels::load(&device)?;
    let (a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q) =
        kernels.echo(true, -2, -300, -70000, i64::MIN, 250, 65000, u32::MAX, u64::MAX, 7, 8, 1.5, -2.25, 1, 2, 3, 4)?;
    assert_eq!((a, b, c, d, e, f, g, h, i), (true, -2, -300, -70000, i64::MIN, 250, 65000, u32::MAX, u64::MAX));
    assert_eq!((j, k, l, m, n, o, p, q), (7, 8, 1.5, -2.25, 1, 2, 3, 4));
    assert_eq!(kernels.type_(1, 2, 3, 4, 5, 6, 7, 8, 9)?, 123456789);
    assert_eq!(kernels.load_(9, 8, 7, 6, 5, 4, 3, 2, 1)?, 987654321);
    assert_eq!((kernels.close()?, kernels.fillAll()?, kernels.u00e4nderung()?), ((), 1, 2));

    let halves = device.zeros(Scalar::F16, &[2])?;
    kernels.on(&device.create_stream()?).fill_all(&halves, 0x3c00)?;
    assert_eq!(halves.to_bytes()?, [0, 0x3c, 0, 0x3c]);
    Ok(())
}
