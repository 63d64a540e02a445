//! A cache's limits, and what the environment says of the shared one.

use std::ffi::OsString;
use std::path::PathBuf;

/// The most that each layer holds. Zero turns a layer off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Of the entries in memory. The default is 64 MiB.
    pub memory_bytes: u64,
    /// Of the entries on disk, each rounded up to 4 KiB. One entry may take a quarter. The default is 1 GiB.
    pub disk_bytes: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { memory_bytes: 64 << 20, disk_bytes: 1 << 30 }
    }
}

pub(crate) fn directory(variable: impl Fn(&str) -> Option<OsString>, home: Option<PathBuf>) -> Option<PathBuf> {
    if let Some(chosen) = variable("WAVEFIT_CACHE_DIR").filter(|value| !value.is_empty()) {
        return Some(chosen.into());
    }
    // The XDG specification has a relative path ignored.
    let candidates = [variable("XDG_CACHE_HOME").map(PathBuf::from), home.map(|home| home.join(".cache"))];
    candidates.into_iter().flatten().find(|path| path.is_absolute()).map(|path| path.join("wavefit"))
}

pub(crate) fn limits(variable: impl Fn(&str) -> Option<OsString>) -> Limits {
    let default = Limits::default();
    let bytes = variable("WAVEFIT_CACHE_BYTES").and_then(|value| parse_bytes(value.to_str()?));
    bytes.map_or(default, |bytes| Limits { memory_bytes: bytes.min(default.memory_bytes), disk_bytes: bytes })
}

fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let scaled = [('K', 10), ('M', 20), ('G', 30)].map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.into_iter().flatten().next().unwrap_or((&text, 0));
    Some(digits.parse::<u64>().ok()?.saturating_mul(1 << shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(pairs: &[(&str, &str)]) -> impl Fn(&str) -> Option<OsString> {
        |name| pairs.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into())
    }

    #[test]
    fn the_directory_is_the_chosen_one_then_the_users_then_none() {
        let found = |chosen, xdg, home: Option<&str>| {
            directory(environment(&[("WAVEFIT_CACHE_DIR", chosen), ("XDG_CACHE_HOME", xdg)]), home.map(PathBuf::from))
        };
        assert_eq!(found("here", "/xdg", Some("/me")), Some("here".into()));
        assert_eq!(found("", "/xdg", Some("/me")), Some("/xdg/wavefit".into()));
        assert_eq!(found("", "relative", Some("/me")), Some("/me/.cache/wavefit".into()));
        assert_eq!([found("", "", None), found("", "", Some(""))], [None, None]);
    }

    #[test]
    fn the_size_bounds_both_layers_and_nonsense_is_ignored() {
        let found = |value| limits(environment(&[("WAVEFIT_CACHE_BYTES", value)]));
        for (value, memory_bytes, disk_bytes) in [
            ("0", 0, 0),
            ("5000", 5000, 5000),
            (" 3k", 3 << 10, 3 << 10),
            ("2G", 64 << 20, 2 << 30),
            ("99999999999999999G", 64 << 20, u64::MAX),
        ] {
            assert_eq!(found(value), Limits { memory_bytes, disk_bytes }, "{value}");
        }
        assert_eq!(["", "-1", "M", "1.5G", "much"].map(found), [Limits::default(); 5]);
    }
}
