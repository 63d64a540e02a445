//! Running the command.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::example_path;

/// A folder with some of the example kernels, in which the command runs with an empty environment.
pub struct Folder(pub TempDir);

pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub errors: String,
}

impl Folder {
    pub fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        for name in ["saxpy", "jacobi", "select_and_scale"] {
            folder.write(&format!("{name}.wf"), fs::read(example_path(name)).unwrap());
        }
        folder
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn run_with(&self, environment: &[(&str, &std::ffi::OsStr)], line: &str) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavefit"));
        let output = command
            .current_dir(self.0.path())
            .env_clear()
            .env("WAVEFIT_CACHE_DIR", self.0.path().join("cache"))
            .envs(environment.iter().copied())
            .args(line.split_whitespace())
            .output()
            .unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code(), out, errors }
    }

    pub fn run(&self, line: &str) -> Ran {
        self.run_with(&[], line)
    }

    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, Some(0), "{}", ran.errors);
        ran.out
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.output(&format!("{line} --json"))).unwrap()
    }
}
