//! `wavefit devices`.

use serde_json::{Value, json};
use wavefit::{Device, DeviceError, DeviceInfo, Error};

use crate::failure::Outcome;
use crate::report;

#[derive(clap::Args)]
pub struct List {
    /// Write one JSON object.
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Survey {
    found: Vec<DeviceInfo>,
    /// The names that do not open, each with the reason and the places that were tried.
    absent: Vec<(String, String, Vec<String>)>,
}

impl List {
    /// A broken library is something to list, and no failure of the command.
    pub fn run(&self) -> Outcome {
        let mut survey = Survey::default();
        ["hip", "cuda"].into_iter().for_each(|kind| survey.add_gpus(kind));
        ["cpu", "emu"].into_iter().for_each(|kind| survey.add(kind, Device::open(kind)));
        let auto = Device::open("auto").ok().map(|device| device.info().id.clone());
        report::emit(&if self.json { format!("{}\n", survey.json(auto)) } else { survey.text(auto) })
    }
}

impl Survey {
    fn add_gpus(&mut self, kind: &str) {
        for index in 0.. {
            let name = format!("{kind}:{index}");
            match Device::open(&name) {
                Err(Error::Device { error: DeviceError::NoSuchDevice { .. }, .. }) => return,
                opened @ (Ok(_)
                | Err(Error::Device { error: DeviceError::Target(_) | DeviceError::TooOld { .. }, .. })) => {
                    self.add(&name, opened)
                }
                failed => return self.add(if index == 0 { kind } else { &name }, failed),
            }
        }
    }

    fn add(&mut self, name: &str, opened: wavefit::Result<Device>) {
        match opened {
            Ok(device) => self.found.push(device.info().clone()),
            Err(Error::Device { error: DeviceError::LibraryNotFound { api, tried, .. }, .. }) => {
                self.absent.push((name.into(), format!("the {api} library was not found"), tried));
            }
            Err(error) => self.absent.push((name.into(), error.to_string(), Vec::new())),
        }
    }

    fn json(&self, auto: Option<String>) -> Value {
        let devices = self.found.iter().map(|info| {
            json!({
                "id": info.id, "name": info.name, "target": info.target.to_string(),
                "memory_bytes": info.memory_bytes, "library": info.library,
            })
        });
        let absent = self.absent.iter().map(|(id, reason, tried)| json!({"id": id, "reason": reason, "tried": tried}));
        json!({"devices": Value::from_iter(devices), "absent": Value::from_iter(absent), "auto": auto})
    }

    fn text(&self, auto: Option<String>) -> String {
        let row = |info: &DeviceInfo| {
            let memory = format!("{:.1} GiB", info.memory_bytes as f64 / f64::from(1 << 30));
            vec![
                info.id.clone(),
                info.name.clone(),
                info.target.to_string(),
                info.library.clone().unwrap_or_default(),
                memory,
            ]
        };
        let rows = Vec::from_iter(self.found.iter().map(row));
        let mut text = report::table(&["device", "name", "target", "library", "memory"], 4, &rows);
        text.extend(auto.map(|id| format!("\n`auto` is {id}.\n")));
        for (name, reason, tried) in &self.absent {
            text += &format!("\n{name}: {reason}{}\n", if tried.is_empty() { "" } else { "; tried" });
            text.extend(tried.iter().map(|place| format!("  {place}\n")));
        }
        text
    }
}
