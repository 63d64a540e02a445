//! What the device does to its process. Each test runs in one of its own.

use std::process::Command;
use std::time::Duration;

use wavefit::{Device, Kernel, Options, Scalar};

use crate::{cpu, kernel, parse};

const INCREMENT: &str = "kernel increment(x: mut [i32; n]) { parallel for i in 0..n { x[i] += 1; } }";

/// Runs the calling test again, alone and with this setting of the threads, and there does `test`.
fn alone(threads: &str, test: impl FnOnce()) {
    const MARK: &str = "WAVEFIT_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(MARK, "1")
        .env("WAVEFIT_CPU_THREADS", threads);
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

/// The state of each helper, as a letter. A new thread takes a moment to name itself, and to fall asleep.
fn settled_helpers(expected: &str) -> String {
    let states = || -> String {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let stats = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("stat")).ok());
        stats.filter_map(|stat| stat.split_once("(wavefit-cpu-")?.1.split_once(") ")?.1.chars().next()).collect()
    };
    let pause = |_: &String| std::thread::sleep(Duration::from_millis(10));
    std::iter::repeat_with(states).take(1000).inspect(pause).find(|found| found == expected).unwrap_or_else(states)
}

#[test]
fn helpers_start_when_they_are_needed_and_then_sleep() {
    alone("4", || {
        let (increment, x) = (kernel(INCREMENT), cpu().zeros(Scalar::I32, &[1 << 20]).unwrap());
        increment.launch(&[(&x.slice(0, 0..1, 1).unwrap()).into()]).unwrap();
        assert_eq!(settled_helpers(""), "");
        increment.launch(&[(&x).into()]).unwrap();
        assert_eq!(settled_helpers("SSS"), "SSS");
    });
}

#[test]
fn a_forked_child_has_helpers_of_its_own() {
    alone("3", || {
        let (increment, x) = (kernel(INCREMENT), cpu().zeros(Scalar::I32, &[1 << 20]).unwrap());
        increment.launch(&[(&x).into()]).unwrap();
        assert_eq!(settled_helpers("SS"), "SS");
        let goes_on = || {
            let both =
                [&increment, &kernel(&INCREMENT.replace("+= 1", "+= 10"))].map(|k| k.launch(&[(&x).into()]).is_ok());
            both == [true; 2]
                && x.to_vec::<i32>().unwrap().iter().all(|&count| count == 12)
                && settled_helpers("SS") == "SS"
        };
        let mut status = -1;
        // SAFETY: the other threads sleep and hold no lock, and the child ends without returning.
        unsafe {
            match libc::fork() {
                0 => libc::_exit((!goes_on()).into()),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
        assert!(goes_on());
    });
}

#[test]
fn code_is_freed_with_its_kernel() {
    alone("1", || {
        let (device, module) = (cpu(), parse(INCREMENT));
        let x = device.zeros(Scalar::I32, &[100]).unwrap();
        let pages_after = |cycles: u32| {
            for _ in 0..cycles {
                Kernel::new(&device, &module, "increment", &Options::default())
                    .unwrap()
                    .launch(&[(&x).into()])
                    .unwrap();
            }
            std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<u64>().unwrap()
        };
        // Code that stayed would take at least a page a cycle.
        let (before, after) = (pages_after(100), pages_after(2000));
        assert!(after < before + 100, "from {before} to {after} pages");
    });
}

#[test]
fn a_bad_number_of_threads_is_named() {
    alone("many", || {
        let error = Device::open("cpu").unwrap_err().to_string();
        assert!(error.contains("WAVEFIT_CPU_THREADS is \"many\", but must be a number from 1 to 1024"), "{error}");
    });
}
