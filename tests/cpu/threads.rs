//! Launches that are spread over threads, come from several, or need more than a stack.

use wavefit::{Constant, Scalar};

use crate::{cpu, kernel};

#[test]
fn every_iteration_of_any_shape_runs_once() {
    let visit = kernel(
        "kernel visit(x: mut [i32; a, b, c]) {
            parallel for (i, j, k) in (-2..a - 2, 0..b, 3..c + 3) { x[i + 2, j, k - 3] += 1; }
        }",
    );
    for shape in [[1, 1, 1], [1, 1, 100_001], [100_001, 1, 1], [37, 101, 3], [3, 5, 16_385]] {
        let x = cpu().zeros(Scalar::I32, &shape).unwrap();
        (0..5).for_each(|_| drop(visit.launch(&[(&x).into()]).unwrap()));
        assert!(x.to_vec::<i32>().unwrap().iter().all(|&visits| visits == 5), "{shape:?}");
    }
    assert_eq!(visit.stages().compiled + visit.stages().cached, 1, "one variant serves all sizes");
}

#[test]
fn a_range_may_have_more_than_32_bits_of_iterations() {
    let last = kernel(
        "kernel last(n: i64, found: mut [i64; 2]) -> (i64, i64) {
            parallel for i in 0..n { atomic_max(found[0], i); atomic_add(found[1], 1); }
            return (found[0], found[1]);
        }",
    );
    let (n, found) = ((1i64 << 32) + 5, cpu().zeros(Scalar::I64, &[2]).unwrap());
    assert_eq!(last.launch(&[n.into(), (&found).into()]).unwrap(), [n - 1, n].map(Constant::from));
}

#[test]
fn a_float_sum_does_not_stall() {
    let count = kernel(
        "kernel count(n: i64, sum: mut [f32; 1]) {
            parallel for i in 0..n { assert(i != -n); atomic_add(sum[0], 1.0); }
        }",
    );
    let sum = cpu().zeros(Scalar::F32, &[1]).unwrap();
    count.launch(&[(1i64 << 26).into(), (&sum).into()]).unwrap();
    assert_eq!(sum.to_vec::<f32>().unwrap(), [(1 << 26) as f32]);
}

#[test]
fn scattered_updates_add_up_with_and_without_a_copy_for_each_thread() {
    let scatter = kernel(
        "kernel scatter(n: i64, sums: mut [f64; m], least: mut [i32; m]) {
            parallel for i in 0..n { atomic_sub(sums[i % m], 0.5); atomic_min(least[i % m], -(i / m) as i32); }
        }",
    );
    for (length, turns) in [(7, 100_000), (50_000, 1), (50_000, 300)] {
        let [sums, least] = [Scalar::F64, Scalar::I32].map(|ty| cpu().zeros(ty, &[length]).unwrap());
        scatter.launch(&[(length as i64 * i64::from(turns)).into(), (&sums).into(), (&least).into()]).unwrap();
        assert!(sums.to_vec::<f64>().unwrap() == vec![-0.5 * f64::from(turns); length]);
        assert!(least.to_vec::<i32>().unwrap() == vec![1 - turns; length]);
    }
}

#[test]
fn threads_launch_at_once_and_their_atomics_meet() {
    let total = cpu().zeros(Scalar::I64, &[1]).unwrap();
    let work = || {
        let add = kernel(
            "kernel add(x: mut [i64; n], total: mut [i64; 1]) {
                parallel for i in 0..n { x[i] += 1; atomic_add(total[0], 1); }
            }",
        );
        let x = cpu().zeros(Scalar::I64, &[100_000]).unwrap();
        (0..300).for_each(|_| drop(add.launch(&[(&x).into(), (&total).into()]).unwrap()));
        assert!(x.to_vec::<i64>().unwrap().iter().all(|&count| count == 300));
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(total.to_vec::<i64>().unwrap(), [4 * 300 * 100_000]);
}

#[test]
fn an_assert_among_barriers_stops_only_its_launch() {
    let turn = kernel(
        "kernel turn(bad: i64, x: mut [i64; n]) {
            parallel for i in 0..n block(64) {
                shared tile: [i64; 64];
                tile[thread_id(0)] = i;
                barrier();
                assert(i != bad, \"lane {} is bad\", i);
                x[i] = block_max(tile[63 - thread_id(0)]);
            }
        }",
    );
    let x = cpu().zeros(Scalar::I64, &[1 << 18]).unwrap();
    for bad in [0i64, 70, (1 << 18) - 1] {
        let error = turn.launch(&[bad.into(), (&x).into()]).unwrap_err().to_string();
        assert!(error.contains(&format!("lane {bad} is bad")), "{error}");
    }
    turn.launch(&[(-1i64).into(), (&x).into()]).unwrap();
    assert!((0..).zip(x.to_vec::<i64>().unwrap()).all(|(i, got)| got == i | 63));
}

#[test]
fn large_private_arrays_do_not_need_the_callers_stack() {
    let sums = kernel(
        "kernel sums(k: i64, out: mut [i64; 128]) {
            var between: [i64; 2097152];
            between[2097151 - k] = 5;
            out[0] = between[2097150];
            parallel for i in 1..64 {
                var own: [i64; 1048576];
                own[i * k] = i;
                out[i] = own[i] + own[1048575 * k];
            }
            parallel for i in 64..128 block(32) {
                var kept: [i64; 16384];
                kept[16383 * k] = i;
                out[i] = block_sum(kept[k]) + kept[16383];
            }
        }",
    );
    let out = cpu().zeros(Scalar::I64, &[128]).unwrap();
    let launch = || drop(sums.launch(&[1i64.into(), (&out).into()]).unwrap());
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, launch).unwrap())
    });
    assert_eq!(out.to_vec::<i64>().unwrap(), [5].into_iter().chain(1..128).collect::<Vec<_>>());
}
