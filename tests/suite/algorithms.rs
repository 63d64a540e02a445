//! Reductions, scans, selection and sorting, against the standard library's.

use std::cmp::Ordering;

use wavefit::{Algorithms, Array, Constant, Device, Element, EmulatorOptions, Order, Reduction, Scalar};

use crate::support::{cpu, hardware};

/// Blocks and waves come in a shuffled order, and a race on global memory is a fault.
fn emulators() -> [Device; 2] {
    let mut options = EmulatorOptions::default();
    (options.shuffle_seed, options.checks_global_races) = (Some(11), true);
    ["gfx942", "gfx1100"].map(|target| Device::emulator(target.parse().unwrap(), &options).unwrap())
}

fn upload<T: Element>(device: &Device, values: &[T]) -> Array {
    device.upload(values, &[values.len()]).unwrap()
}

fn reduce_and_scan(device: &Device, lengths: &[usize]) {
    let (algorithms, stream, mut random) =
        (Algorithms::new(device), device.default_stream(), fastrand::Rng::with_seed(1));
    for &length in lengths {
        let values = Vec::from_iter((0..length).map(|_| random.i32(..)));
        let (x, y) = (upload(device, &values), device.zeros(Scalar::I64, &[length]).unwrap());
        let result = device.zeros(Scalar::I64, &[]).unwrap();
        type Combine = fn(i64, i64) -> i64;
        let combinations: [(_, _, Combine); 2] =
            [(Reduction::Sum, 0, |a, b| a + b), (Reduction::Max, i64::MIN, i64::max)];
        for (how, identity, combine) in combinations {
            let mut expected = vec![identity];
            values.iter().for_each(|&own| expected.push(combine(expected[expected.len() - 1], own.into())));
            algorithms.reduce(&stream, how, &x, &result).unwrap();
            assert_eq!(result.to_vec::<i64>().unwrap(), expected[length..], "{how:?} of {length}");
            algorithms.scan(&stream, how, &x, &y).unwrap();
            assert!(y.to_vec::<i64>().unwrap() == expected[1..], "{how:?} of {length}");
            algorithms.exclusive_scan(&stream, how, &x, &y).unwrap();
            assert!(y.to_vec::<i64>().unwrap() == expected[..length], "{how:?} of {length}");
        }
    }
}

fn select(device: &Device, lengths: &[usize]) {
    let (algorithms, stream, mut random) =
        (Algorithms::new(device), device.default_stream(), fastrand::Rng::with_seed(2));
    for &length in lengths {
        let (values, flags): (Vec<_>, Vec<_>) = (0..length).map(|_| (random.f32(), random.u8(..3) == 0)).unzip();
        let expected = Vec::from_iter(values.iter().zip(&flags).filter(|own| *own.1).map(|own| *own.0));
        for room in [length, expected.len() / 2] {
            let (y, count) = (device.zeros(Scalar::F32, &[room]).unwrap(), upload(device, &[-1i64]));
            algorithms.select(&stream, &upload(device, &values), &upload(device, &flags), &y, &count).unwrap();
            let kept = room.min(expected.len());
            assert!(y.to_vec::<f32>().unwrap() == [&expected[..kept], &vec![0.0; room - kept]].concat(), "{length}");
            assert_eq!(count.to_vec::<i64>().unwrap(), [expected.len() as i64]);
        }
    }
}

fn compare(a: Constant, b: Constant) -> Ordering {
    let [x, y] = [a, b].map(Constant::to_f64);
    if a.ty().is_float() {
        x.partial_cmp(&y).unwrap_or(x.is_nan().cmp(&y.is_nan()))
    } else {
        a.integer().cmp(&b.integer())
    }
}

fn sort(device: &Device, cases: &[(Scalar, Order, usize)]) {
    let (algorithms, stream, mut random) =
        (Algorithms::new(device), device.default_stream(), fastrand::Rng::with_seed(3));
    for &(ty, order, length) in cases {
        let edges = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0]
            .map(|own| Constant::from(own).cast(ty));
        let key = |_| {
            if random.bool() { edges[random.usize(..edges.len())] } else { Constant::from_bits(ty, random.u64(..)) }
        };
        let keys = Vec::from_iter((0..length).map(key));
        let mut expected = Vec::from_iter(0..length as u32);
        let values = upload(device, &expected);
        expected.sort_by(|&a, &b| {
            let rising = compare(keys[a as usize], keys[b as usize]);
            if order == Order::Ascending { rising } else { rising.reverse() }
        });
        let bytes = |places: &mut dyn Iterator<Item = u32>| {
            Vec::from_iter(
                places.flat_map(|place| keys[place as usize].bits().to_le_bytes().into_iter().take(ty.bytes())),
            )
        };
        let x = device.upload_bytes(ty, &bytes(&mut (0..length as u32)), &[length]).unwrap();
        algorithms.sort(&stream, order, &x, Some(&values)).unwrap();
        assert!(values.to_vec::<u32>().unwrap() == expected, "{length} of {ty} on {}", device.info().id);
        assert!(x.to_bytes().unwrap() == bytes(&mut expected.into_iter()), "{length} of {ty}");
    }
}

const LENGTHS: [usize; 5] = [0, 1, 700, 3841, 12_289];

#[test]
fn on_the_emulator() {
    for device in emulators() {
        reduce_and_scan(&device, &LENGTHS);
        select(&device, &LENGTHS);
        sort(&device, &[(Scalar::F32, Order::Ascending, 7000), (Scalar::I8, Order::Descending, 3073)]);
    }
}

/// The longest have several tiles in each block.
fn at_all_lengths(device: &Device) {
    reduce_and_scan(device, &[0, 5, 3840, 8_000_003]);
    select(device, &[0, 5, 2048, 4_200_001]);
    sort(device, &[(Scalar::U16, Order::Ascending, 3_200_000)]);
    for ty in [Scalar::Bool, Scalar::I64, Scalar::BF16, Scalar::F64] {
        sort(device, &[(ty, Order::Descending, 0), (ty, Order::Descending, 2), (ty, Order::Descending, 10_000)]);
    }
}

#[test]
fn on_the_cpu() {
    at_all_lengths(&cpu());
}

#[test]
#[ignore = "needs a GPU, named by WAVEFIT_TEST_DEVICE"]
fn on_hardware() {
    at_all_lengths(&hardware());
}

#[test]
fn a_graph_holds_them_and_views_will_do() {
    let device = cpu();
    let (algorithms, stream) = (Algorithms::new(&device), device.create_stream().unwrap());
    let whole = upload(&device, &[0.0f32; 8]);
    let x = whole.slice(0, 0..8, -2).unwrap();
    let graph = stream.capture(|| {
        algorithms.sort(&stream, Order::Ascending, &x, None)?;
        algorithms.scan(&stream, Reduction::Sum, &x, &x)
    });
    for (first, expected) in
        [(9.0f32, [0.0, 15.0, 0.0, 6.0, 0.0, 3.0, 0.0, 1.0]), (-4.0, [0.0, 2.0, 0.0, -1.0, 0.0, -3.0, 0.0, -4.0])]
    {
        x.copy_from(&[first, 3.0, 1.0, 2.0]).unwrap();
        graph.as_ref().unwrap().launch(&stream).unwrap();
        assert_eq!(whole.to_vec::<f32>().unwrap(), expected);
    }
}

#[test]
fn wrong_arrays_are_named() {
    let device = cpu();
    let (algorithms, stream) = (Algorithms::new(&device), device.default_stream());
    let [x, short, flags, matrix, tiny] = [
        (Scalar::F32, &[4][..]),
        (Scalar::F32, &[3]),
        (Scalar::Bool, &[4]),
        (Scalar::F32, &[2, 2]),
        (Scalar::F8E4M3, &[4]),
    ]
    .map(|(ty, shape)| device.zeros(ty, shape).unwrap());
    let errors = [
        algorithms.reduce(&stream, Reduction::Sum, &x, &short),
        algorithms.scan(&stream, Reduction::Min, &x, &short),
        algorithms.scan(&stream, Reduction::Sum, &flags, &flags),
        algorithms.scan(&stream, Reduction::Sum, &matrix, &x),
        algorithms.select(&stream, &x, &flags, &flags, &x),
        algorithms.sort(&stream, Order::Ascending, &x, Some(&short)),
        algorithms.sort(&stream, Order::Ascending, &tiny, None),
    ];
    insta::assert_snapshot!(errors.map(|outcome| outcome.unwrap_err().to_string()).join("\n"));
}
