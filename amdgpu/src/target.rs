//! Target IDs, such as `gfx90a:sramecc+:xnack-`.

use std::fmt;
use std::str::FromStr;

use crate::Processor;

/// An AMD GPU to compile for: a processor, and the features that its target ID states.
///
/// A feature that is left out matches a device that has it on or off.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    pub(crate) processor: &'static Processor,
    pub(crate) sramecc: Option<bool>,
    pub(crate) xnack: Option<bool>,
}

/// Why a text is no target ID.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum TargetError {
    #[error("unknown target `{name}`; the nearest {} {}", if nearest.len() == 1 { "is" } else { "are" }, nearest.join(", "))]
    Unknown { name: String, nearest: Vec<&'static str> },
    #[error(
        "`{name}` is not supported: LLVM dropped this early MI300 revision, and code for the nearest target, \
         gfx942, is wrong on it because its stores need other cache bits"
    )]
    Withdrawn { name: String },
    #[error("`{feature}` is not a target feature; write `sramecc+`, `sramecc-`, `xnack+` or `xnack-`")]
    UnknownFeature { feature: String },
    #[error("{processor} has no `{feature}` setting")]
    UnsupportedFeature { processor: &'static str, feature: String },
    #[error("the target ID states `{feature}` twice")]
    RepeatedFeature { feature: String },
}

impl Target {
    /// Every processor and generic target, with no feature stated.
    pub fn all() -> impl Iterator<Item = Target> {
        Processor::all().iter().map(|processor| Target { processor, sramecc: None, xnack: None })
    }

    /// The processor's name, without features.
    pub fn name(&self) -> &'static str {
        self.processor.name
    }

    /// The lanes of a wave, unless another size is asked for.
    pub fn wave_size(&self) -> u32 {
        self.processor.native_wave_size()
    }

    #[doc(hidden)]
    pub fn processor(&self) -> &'static Processor {
        self.processor
    }

    /// The stated features, in the canonical order, each with whether it is on.
    pub fn features(&self) -> impl Iterator<Item = (&'static str, bool)> {
        [("sramecc", self.sramecc), ("xnack", self.xnack)].into_iter().filter_map(|(name, on)| Some((name, on?)))
    }

    /// Whether code compiled for this target runs on `device`.
    pub fn runs_on(&self, device: &Target) -> bool {
        let agree = |code: Option<bool>, device: Option<bool>| code.is_none() || device.is_none() || code == device;
        (self.processor == device.processor || device.processor.generic == Some(self.processor.name))
            && agree(self.sramecc, device.sramecc)
            && agree(self.xnack, device.xnack)
    }

    fn state(&mut self, setting: &str) -> Result<(), TargetError> {
        let feature = setting.strip_suffix(['+', '-']).unwrap_or_default();
        let (slot, supported) = match feature {
            "sramecc" => (&mut self.sramecc, self.processor.has_sramecc),
            "xnack" => (&mut self.xnack, self.processor.has_xnack),
            _ => return Err(TargetError::UnknownFeature { feature: setting.into() }),
        };
        if !supported {
            return Err(TargetError::UnsupportedFeature { processor: self.processor.name, feature: feature.into() });
        }
        match slot.replace(setting.ends_with('+')) {
            Some(_) => Err(TargetError::RepeatedFeature { feature: feature.into() }),
            None => Ok(()),
        }
    }
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(id: &str) -> Result<Self, TargetError> {
        let mut parts = id.split(':');
        let name = parts.next().unwrap_or_default();
        if matches!(name, "gfx940" | "gfx941") {
            return Err(TargetError::Withdrawn { name: name.into() });
        }
        let processor = Processor::named(name)
            .ok_or_else(|| TargetError::Unknown { name: name.into(), nearest: nearest_names(name) })?;
        let mut target = Target { processor, sramecc: None, xnack: None };
        parts.try_for_each(|setting| target.state(setting))?;
        Ok(target)
    }
}

/// How the names of the Instinct products start, which people give in place of a processor's.
const PRODUCTS: [(&str, &str); 7] = [
    ("mi35", "gfx950"),
    ("mi3", "gfx942"),
    ("mi20", "gfx90a"),
    ("mi21", "gfx90a"),
    ("mi250", "gfx90a"),
    ("mi100", "gfx908"),
    ("mi50", "gfx906"),
];

fn nearest_names(name: &str) -> Vec<&'static str> {
    if let Some(&(_, processor)) = PRODUCTS.iter().find(|(start, _)| name.to_lowercase().starts_with(start)) {
        return vec![processor];
    }
    let name = name.to_lowercase();
    let mut names: Vec<_> = Processor::all().iter().map(|processor| processor.name).collect();
    // Among equally near names, one from the same series is the better guess.
    let shared_prefix = |other: &str| name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    names.sort_by_cached_key(|other| (strsim::damerau_levenshtein(&name, other), usize::MAX - shared_prefix(other)));
    names.truncate(3);
    names
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.processor.name)?;
        self.features().try_for_each(|(name, on)| write!(out, ":{name}{}", if on { '+' } else { '-' }))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
