//! Checks that the arrays of a derived kernel's launch overlap only as its derivation has assumed.

use wavefit_ir::ErrorKind;
use wavefit_ir::function::Shadows;
use wavefit_runtime::Array;

use crate::{Argument, Result, Signature};

/// Arguments that do not suit the signature are left for the launch to refuse.
pub(crate) fn check(shadows: &Shadows, signature: &Signature, arguments: &[Argument<'_>]) -> Result<()> {
    let Shadows { originals, ref parameters, are_apart, are_distinct } = *shadows;
    let array = |place: usize| arguments.get(place).and_then(|own| own.array());
    let shadow = |place: usize| array(originals + parameters.iter().position(|&own| own == place)?);
    let is_written = |place: usize| signature.parameters[place].mutable;
    let name = |place: usize| &signature.parameters[place].name;
    let arrays = Vec::from_iter((0..originals + parameters.len()).filter_map(|place| Some((place, array(place)?))));

    for (number, &(place, own)) in arrays.iter().enumerate() {
        let refuse =
            |expected: String| Err(ErrorKind::bad_value(format!("`{}`", name(place)), expected).at(None).into());
        let original = place.checked_sub(originals).map(|number| parameters[number]);
        let is_alike = match original.and_then(array) {
            Some(original) if !(own.has_distinct_elements() && original.has_distinct_elements()) => {
                original.strides() == own.strides()
            }
            _ => true,
        };
        if are_distinct && is_written(place) && !own.has_distinct_elements() {
            return refuse("an array in which no two indices name one element".into());
        }
        if let Some(original) = original.filter(|&original| is_written(original) && !is_alike) {
            return refuse(format!("an array that overlaps itself just as `{}` does", name(original)));
        }
        for &(earlier, other) in arrays[..number].iter().filter(|own| is_written(own.0) || is_written(place)) {
            let may_overlap = match (original, earlier.checked_sub(originals).map(|number| parameters[number])) {
                _ if are_apart => false,
                (None, None) => match (shadow(place), shadow(earlier)) {
                    (Some(first), Some(second)) => lie_alike([own, other], [first, second]),
                    shadows => shadows.0.is_none() && shadows.1.is_none(),
                },
                (Some(first), Some(second)) => {
                    let pair = array(first).zip(array(second));
                    pair.is_some_and(|(a, b)| {
                        !(is_written(first) || is_written(second)) || lie_alike([a, b], [own, other])
                    })
                }
                _ => false,
            };
            if !may_overlap && own.may_overlap(other) {
                let unless =
                    if are_apart { "as was promised" } else { "unless derivatives overlap as their arrays do" };
                return refuse(format!("apart from `{}`, {unless}", name(earlier)));
            }
        }
    }
    Ok(())
}

/// Whether one pair is the other, moved as a whole.
fn lie_alike([a, b]: [&Array; 2], [c, d]: [&Array; 2]) -> bool {
    (a.strides(), b.strides()) == (c.strides(), d.strides())
        && a.address().wrapping_sub(b.address()) == c.address().wrapping_sub(d.address())
}
