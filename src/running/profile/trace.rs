//! A profile in the JSON of Chrome's trace events.

use std::time::Duration;

use super::{Activity, Profile};

impl Profile {
    /// The launches and the compilations on a time line, as JSON for Perfetto or `chrome://tracing`.
    ///
    /// Each stream has a track. The emulator's launches are instants. Only the first 2^20 entries are kept.
    pub fn chrome_trace(&self) -> String {
        let name = |kind: &str, track: usize, name: &str| {
            format!(r#"{{"ph":"M","name":"{kind}","pid":1,"tid":{track},"args":{{"name":{}}}}}"#, quote(name))
        };
        let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
        let mut events = vec![name("process_name", 0, &self.device), name("thread_name", 0, "compiler")];
        let mut streams = Vec::new();
        for span in &self.spans {
            let kernel = &self.kernels[span.kernel];
            let (category, track, arguments) = match span.what {
                Activity::Compile => ("compile", 0, String::new()),
                Activity::CacheHit => ("cache hit", 0, String::new()),
                Activity::Launch { task, stream } => {
                    let place = streams.iter().position(|&known| known == stream).unwrap_or_else(|| {
                        streams.push(stream);
                        events.push(name("thread_name", streams.len(), &format!("stream {stream:#x}")));
                        streams.len() - 1
                    });
                    let task = &kernel.tasks[task];
                    (
                        "launch",
                        place + 1,
                        format!(r#""task":{},"variant":{}"#, quote(&task.symbol), quote(&task.variant)),
                    )
                }
            };
            let phase =
                span.length.map_or(r#""i","s":"t""#.into(), |length| format!(r#""X","dur":{}"#, microseconds(length)));
            let (name, start) = (quote(&kernel.name), microseconds(span.start));
            events.push(format!(
                r#"{{"ph":{phase},"name":{name},"cat":"{category}","ts":{start},"pid":1,"tid":{track},"args":{{{arguments}}}}}"#
            ));
        }
        format!("{{\"traceEvents\":[\n{}\n],\"otherData\":{{\"left_out\":{}}}}}\n", events.join(",\n"), self.untraced)
    }
}

/// A JSON string. The library does without a JSON crate, which a small build would carry for this alone.
fn quote(text: &str) -> String {
    let escape = |c: char| if c < ' ' || c == '"' || c == '\\' { format!("\\u{:04x}", c as u32) } else { c.into() };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

#[test]
fn quotes_and_control_characters_are_escaped() {
    assert_eq!(quote("a\"b\\\n\u{e9}"), "\"a\\u0022b\\u005c\\u000a\u{e9}\"");
}
