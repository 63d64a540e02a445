//! `wavefit bench`.

use std::time::Duration;

use serde_json::{Map, Value, json};
use wavefit::DeviceError;

use super::calls::{Call, Calls};
use super::timing::{self, Timing};
use super::workloads;
use crate::failure::{Failure, Outcome};
use crate::report;

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    calls: Calls,
    /// The samples to take [default: 5 to 100, as fit in a second].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeats: Option<u32>,
    /// The arrays that the kernel both reads and writes, whose bytes count twice.
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "file")]
    updated: Vec<String>,
    /// Write one JSON object.
    #[arg(long)]
    json: bool,
}

struct Row {
    kernel: String,
    sizes: Vec<(String, i64)>,
    bytes: u64,
    timing: Timing,
}

impl Bench {
    pub fn run(&self) -> Outcome {
        let (device, mut rows) = (self.calls.device.open()?, Vec::new());
        let info = device.info();
        if info.emulated {
            return Err(DeviceError::Untimed.into());
        }
        self.calls.for_each(&device, |call| self.measure(call).map(|row| rows.push(row)))?;
        device.synchronize()?;

        if self.json {
            let (target, kernels) = (info.target.to_string(), Value::from_iter(rows.iter().map(Row::json)));
            let object = json!({"device": info.id, "name": info.name, "target": target, "library": info.library, "kernels": kernels});
            return report::emit(&format!("{object}\n"));
        }
        let header = ["kernel", "sizes", "median us", "least us", "spread", "MB", "GB/s"];
        let table = report::table(&header, 2, &Vec::from_iter(rows.iter().map(Row::cells)));
        report::emit(&format!(
            "Timed on {}.\n\n{table}\nThe spread is the range of the middle half of the samples. MB are those of the arrays, \
             twice for one that is updated.\n",
            self.calls.device.describe(&device)
        ))
    }

    fn measure(&self, call: &Call) -> Outcome<Row> {
        let signature = call.kernel.signature();
        let is_mutable = |name: &&String| signature.parameters.iter().any(|own| own.name == **name && own.mutable);
        if let Some(name) = self.updated.iter().find(|name| !is_mutable(name)) {
            return Err(Failure::Input(format!("`{}` has no `mut` array `{name}` to count twice", signature.kernel)));
        }
        let updated = Vec::from_iter(self.updated.iter().map(String::as_str).chain(call.updated.iter().copied()));
        let sizes = call.numbers.iter().filter(|(name, _)| signature.sizes.contains(name));
        Ok(Row {
            kernel: signature.kernel.clone(),
            sizes: sizes.map(|(name, size)| (name.clone(), size.to_i64())).collect(),
            bytes: workloads::bytes(signature, &call.numbers, &updated),
            timing: timing::measure(&call.kernel.device().default_stream(), self.repeats, &call.launcher())?,
        })
    }
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

impl Row {
    /// The least time, the quartiles and the greatest.
    fn times(&self) -> [f64; 5] {
        [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| microseconds(self.timing.quantile(share)))
    }

    /// `None` if the clock did not move.
    fn gigabytes_per_second(&self) -> Option<f64> {
        Some(self.bytes as f64 / self.times()[2] / 1e3).filter(|rate| rate.is_finite())
    }

    fn json(&self) -> Value {
        let [least, lower, median, upper, most] = self.times();
        let sizes = Map::from_iter(self.sizes.iter().map(|(name, size)| (name.clone(), json!(size))));
        json!({
            "kernel": self.kernel, "sizes": sizes, "median_us": median, "min_us": least, "max_us": most,
            "quartiles_us": [lower, upper], "samples": self.timing.samples.len(),
            "launches_per_sample": self.timing.launches_per_sample, "bytes": self.bytes,
            "gb_per_s": self.gigabytes_per_second(),
        })
    }

    fn cells(&self) -> Vec<String> {
        let [least, lower, median, upper, _] = self.times();
        vec![
            self.kernel.clone(),
            Vec::from_iter(self.sizes.iter().map(|(name, size)| format!("{name}={size}"))).join(" "),
            format!("{median:.2}"),
            format!("{least:.2}"),
            format!("{:.1}%", 100.0 * (upper - lower) / median.max(1e-3)),
            format!("{:.1}", self.bytes as f64 / 1e6),
            self.gigabytes_per_second().map(|rate| format!("{rate:.1}")).unwrap_or_default(),
        ]
    }
}
