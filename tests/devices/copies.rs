//! An array's own copies, beside other users of its memory.

use std::thread;

use wavefit::{Device, Scalar};
use wavefit_hip_stand_in::StandIn;

use crate::support::{on_each_device, open, upload, values};

fn writes_exactly_its_elements(device: &Device) {
    let views: [(isize, [usize; 3], [isize; 3]); 7] = [
        (1, [1, 1, 40], [0, 0, 3]),
        (199, [3, 4, 5], [-60, -12, -2]),
        (7, [2, 5, 6], [1, 30, 4]),
        (0, [4, 5, 6], [1, 4, 20]),
        (3, [3, 3, 4], [50, 10, 1]),
        (5, [2, 3, 4], [0, 2, 3]),
        (5, [4, 3, 2], [20, 1, 1]),
    ];
    for (offset, shape, strides) in views {
        let (whole, mut expected) = (upload(device, &[-1; 200]), [-1; 200]);
        let numbers = Vec::from_iter(0..shape.iter().product::<usize>() as i32);
        whole.view(offset, &shape, &strides).unwrap().copy_from(&numbers).unwrap();
        for number in 0..numbers.len() {
            let index = [number / shape[2] / shape[1], number / shape[2] % shape[1], number % shape[2]];
            let place = (0..3).fold(offset, |place, axis| place + index[axis] as isize * strides[axis]);
            expected[place as usize] = number as i32;
        }
        assert_eq!(values(&whole), expected, "{shape:?} by {strides:?}");
    }
}

#[test]
fn a_view_writes_exactly_its_elements() {
    on_each_device(writes_exactly_its_elements);
    writes_exactly_its_elements(&open(&StandIn::without("gfx942", &["hipMemcpy2D"])));
    let cuda = StandIn::new("sm_90=gfx942");
    writes_exactly_its_elements(&Device::open_cuda_library(cuda.path(), 0).unwrap());
}

#[test]
fn a_column_is_two_calls_and_reads_nothing_back() {
    let hip = StandIn::new("gfx942");
    let column = open(&hip).allocate(Scalar::I32, &[1000, 3]).unwrap().slice(1, 1..2, 1).unwrap();
    column.copy_from(&[7; 1000]).unwrap();
    assert_eq!(["hipMemcpy2D", "hipMemcpyHtoD", "hipMemcpyDtoH"].map(|name| hip.calls(name)), [1, 1, 0]);
}

#[test]
fn threads_that_write_interleaved_views_lose_nothing() {
    on_each_device(|device| {
        let whole = upload(device, &[0; 2000]);
        thread::scope(|scope| {
            for first in 0..2 {
                let own = whole.slice(0, first..2000, 2).unwrap();
                scope.spawn(move || {
                    for round in 0..200 {
                        own.copy_from(&[round; 1000]).unwrap();
                        assert!(values(&own) == [round; 1000]);
                    }
                });
            }
        });
    });
}

#[test]
fn copies_of_one_array_take_turns_on_the_cpu() {
    let array = upload(&Device::open("cpu").unwrap(), &vec![0; 1 << 20]);
    thread::scope(|scope| {
        for own in 1..=3 {
            let (array, filling) = (&array, vec![own; 1 << 20]);
            scope.spawn(move || {
                for _ in 0..40 {
                    array.copy_from(&filling).unwrap();
                    let seen = values(array);
                    assert!(seen.iter().all(|&value| value == seen[0]));
                }
            });
        }
    });
}
