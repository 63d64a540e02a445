//! A hit in the cache on disk. Each is taken in a new process, where the cache in memory cannot answer.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::compiling::{Input, example_path};

/// The `wavefit` command, with a cache folder of its own.
pub struct DiskCache {
    command: PathBuf,
    folder: TempDir,
}

impl DiskCache {
    pub fn new(command: impl Into<PathBuf>) -> DiskCache {
        DiskCache { command: command.into(), folder: TempDir::new().unwrap() }
    }

    /// Compiles an example. If that was a hit, gives the time from source text to code object, as the command reports it.
    pub fn compile(&self, example: &Input) -> Option<Duration> {
        let output = Command::new(&self.command)
            .args(["compile", "--target", "gfx942", "--fast-math", "--json"])
            .arg(example_path(&format!("{}.wf", example.name)))
            .args(example.sizes.iter().map(|(name, length)| format!("{name}={length}")))
            .env("WAVEFIT_CACHE_DIR", self.folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        (report["cache"] == "hit").then(|| Duration::from_secs_f64(report["compile_ms"].as_f64().unwrap() / 1e3))
    }
}
