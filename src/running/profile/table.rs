//! A profile as a table.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use super::Profile;

/// The kernels by their time, the longest first, each with its tasks under it.
impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const TEXT_COLUMNS: usize = 2;
        let mut kernels = Vec::from_iter(&self.kernels);
        kernels.sort_by_key(|kernel| Reverse(kernel.time()));
        let is_counted = kernels.iter().flat_map(|kernel| &kernel.tasks).any(|task| task.instructions.is_some());
        let milliseconds = |time: Duration| format!("{:.3}", time.as_secs_f64() * 1e3);
        // The emulator's counts stand where a device's times would.
        let cost = |time: Option<Duration>, instructions: Option<u64>, calls: u64| match (time, instructions) {
            (Some(time), _) => [milliseconds(time), format!("{:.2}", time.as_secs_f64() * 1e6 / calls.max(1) as f64)],
            (None, Some(count)) => [count, count / calls.max(1)].map(|count| count.to_string()),
            (None, None) => Default::default(),
        };

        let [total, mean] = if is_counted { ["instructions", "each"] } else { ["total ms", "mean us"] };
        let header = ["kernel", "variant", "calls", total, mean, "compiles", "cache hits", "compile ms"];
        let mut rows = vec![Vec::from(header.map(String::from))];
        for kernel in kernels {
            let instructions: Option<u64> = kernel.tasks.iter().map(|task| task.instructions).sum();
            let mut row = vec![kernel.name.clone(), String::new(), kernel.calls.to_string()];
            row.extend(cost(kernel.time(), instructions.filter(|_| is_counted), kernel.calls));
            row.extend([kernel.compiles.to_string(), kernel.cache_hits.to_string(), milliseconds(kernel.compile_time)]);
            rows.push(row);
            for task in &kernel.tasks {
                let row = [format!("  {}", task.symbol), task.variant.clone(), task.launches.to_string()];
                rows.push(row.into_iter().chain(cost(task.time, task.instructions, task.launches)).collect());
            }
        }

        let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
        let widths = Vec::from_iter((0..header.len()).filter_map(width));
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                if column < TEXT_COLUMNS { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            });
            writeln!(out, "{}", Vec::from_iter(cells).join("  ").trim_end())
        })
    }
}
