//! The table of options by name, from which the command, C and Python all set them.

use wavefit_ir::plan::Shape;

use crate::{Options, Pass};

/// A row of the table.
pub struct Setting {
    /// As C and Python spell it. The command has `-` for `_`, and `--no-NAME` for a switch that is on by default.
    pub name: &'static str,
    /// What giving it to the command does.
    pub help: &'static str,
    /// What it takes.
    pub kind: Kind,
}

/// What an option takes, and where that goes.
pub enum Kind {
    /// On or off.
    Switch(fn(&mut Options) -> &mut bool),
    /// A positive number.
    Count(fn(&mut Options, u32)),
    /// One of some names. It is set by the name's place.
    OneOf(&'static [&'static str], fn(&mut Options, usize)),
    /// Any number of them.
    AnyOf(&'static [&'static str], fn(&mut Options, usize)),
}

macro_rules! named {
    ($kind:ident [$($name:literal $value:expr),*] $set:expr) => {
        Kind::$kind(&[$($name),*], |options, place| {
            let set: fn(&mut Options, _) = $set;
            set(options, [$($value),*][place])
        })
    };
}

/// The table.
pub static SETTINGS: &[Setting] = &[
    Setting {
        name: "fast_math",
        help: "Allow approximate math, reordering, and f32 subnormals flushed to zero",
        kind: Kind::Switch(|options| &mut options.fast_math),
    },
    Setting {
        name: "reorder",
        help: "Allow float sums and products over loops to be reordered, and no more of fast math",
        kind: Kind::Switch(|options| &mut options.reorder),
    },
    Setting { name: "fuse", help: "Never round a * b + c once", kind: Kind::Switch(|options| &mut options.fuse) },
    Setting { name: "checked", help: "Test every index", kind: Kind::Switch(|options| &mut options.checked) },
    Setting {
        name: "wave_size",
        help: "The lanes of a wave, if not the target's own number",
        kind: Kind::Count(|options, lanes| options.wave_size = Some(lanes)),
    },
    Setting {
        name: "waves",
        help: "The waves that each SIMD must have room for",
        kind: Kind::Count(|options, waves| options.waves = Some(waves)),
    },
    Setting {
        name: "tune",
        help: "Time each loop's mappings on its first launches, and keep the fastest",
        kind: Kind::Switch(|options| &mut options.tune),
    },
    Setting {
        name: "shape",
        help: "The leanest launch shape allowed [default: exact]",
        kind: named!(OneOf ["loop" Shape::Loop, "guard" Shape::Guard, "exact" Shape::Exact] |options, shape| options.shape = shape),
    },
    Setting {
        name: "attributes",
        help: "Leave the amdgpu-no-* attributes off, to see what they buy",
        kind: Kind::Switch(|options| &mut options.attributes),
    },
    Setting {
        name: "width",
        help: "The most iterations that one thread may take together. 1 turns wide accesses off",
        kind: Kind::Count(|options, width| options.width = width),
    },
    Setting {
        name: "without",
        help: "Leave an optimisation out, to see what it buys",
        kind: named!(AnyOf [
            "narrow" Pass::Narrow, "hoist" Pass::Hoist, "reduce" Pass::Reduce, "merge" Pass::Merge,
            "short-blocks" Pass::ShortBlocks, "map" Pass::Map
        ] |options, pass| options.without.push(pass)),
    },
    Setting {
        name: "preload",
        help: "Have the first arguments preloaded into registers, on the chips that can",
        kind: Kind::Switch(|options| &mut options.preload),
    },
    Setting {
        name: "cache",
        help: "Neither read nor write the cache of compiled code",
        kind: Kind::Switch(|options| &mut options.cache),
    },
    Setting {
        name: "verify",
        help: "Check each variant against the interpreter before it runs",
        kind: Kind::Switch(|options| &mut options.verify),
    },
];

impl Setting {
    /// The option of this name.
    pub fn named(name: &str) -> Option<&'static Setting> {
        SETTINGS.iter().find(|setting| setting.name == name)
    }

    /// All names, for a message.
    pub fn names() -> String {
        Vec::from_iter(SETTINGS.iter().map(|setting| setting.name)).join(", ")
    }

    /// Sets it from a text: `0` or `1` for a switch, a number, or one name. An error says what it takes.
    pub fn set(&self, options: &mut Options, text: &str) -> Result<(), String> {
        let refusal = |takes: &str| format!("the option `{}` takes {takes}, not {text}", self.name);
        match self.kind {
            Kind::Switch(field) if text == "0" || text == "1" => *field(options) = text == "1",
            Kind::Switch(_) => return Err(refusal("0 or 1")),
            Kind::Count(set) => {
                let count = text.parse().ok().filter(|&count| count > 0);
                set(options, count.ok_or_else(|| refusal("a positive 32-bit number"))?);
            }
            Kind::OneOf(names, set) | Kind::AnyOf(names, set) => {
                let unknown = || format!("`{}` does not know `{text}`, only {}", self.name, names.join(", "));
                set(options, names.iter().position(|&name| name == text).ok_or_else(unknown)?);
            }
        }
        Ok(())
    }
}
