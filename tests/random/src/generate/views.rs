//! Lays the kernel's arrays out in buffers, once it is known how each is used, and fills those.

use std::collections::BTreeSet;

use fastrand::Rng;
use wavefit::Constant;
use wavefit_ir::interpret::View;
use wavefit_ir::plan::row_major_strides;

use super::arithmetic::Arithmetic;
use super::arrays::{Content, Global};
use super::values::{random_value, whole_number};
use crate::{Buffer, Choices, Feature};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// Each array is row-major in a buffer of its own, so that the leanest code runs.
    Dense,
    /// Each array lies as its [`Placement`] says.
    Varied,
}

/// How an array would like to lie in memory.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    /// `None` for row-major.
    style: Option<Feature>,
    /// To share a buffer with an earlier array, starting this many elements in.
    shares_at: Option<usize>,
    data_seed: u64,
}

impl Placement {
    pub fn choose(choices: &mut Choices) -> Placement {
        let style = choices.weighted(&[
            (16, None),
            (5, Some(Feature::OffsetByOne)),
            (2, Some(Feature::PaddedRows)),
            (2, Some(Feature::Sliced)),
            (2, Some(Feature::Transposed)),
            (2, Some(Feature::Reversed)),
            (1, Some(Feature::Broadcast)),
        ]);
        let shares_at = choices.weighted(&[(6, None), (2, Some(0)), (1, Some(1)), (1, Some(4))]);
        Placement { style, shares_at, data_seed: choices.seed() }
    }
}

/// The arguments for an array and its twin.
pub(super) struct Views {
    pub own: View,
    pub twin: Option<View>,
}

pub(super) struct Memory {
    pub views: Vec<Views>,
    pub buffers: Vec<Buffer>,
}

/// The arrays in one buffer.
struct Group {
    members: Vec<usize>,
    /// Whether their elements alternate, which another array would upset.
    is_interleaved: bool,
}

pub(super) fn lay_out(
    globals: &[Global],
    layout: Layout,
    arithmetic: Arithmetic,
    features: &mut BTreeSet<Feature>,
) -> Memory {
    let all_dense = layout == Layout::Dense;
    features.extend(all_dense.then_some(Feature::AllDense));
    // Each is as wide as the array's twin, if it has one.
    let mut views: Vec<View> = Vec::new();
    let mut groups: Vec<Group> = Vec::new();
    for (number, global) in globals.iter().enumerate() {
        let style = global.placement.style.filter(|_| !all_dense);
        let mut view = styled(global, style, features);
        let offset = global.placement.shares_at.filter(|_| !all_dense);
        let mut earlier = groups.iter_mut().enumerate();
        let shared = offset.and_then(|offset| {
            earlier.find_map(|(buffer, group)| {
                features.insert(share(globals, number, group, offset, &mut view, &mut views)?);
                group.members.push(number);
                Some(buffer)
            })
        });
        view.buffer = shared.unwrap_or_else(|| {
            groups.push(Group { members: vec![number], is_interleaved: false });
            groups.len() - 1
        });
        views.push(view);
    }
    let buffers = groups.iter().map(|group| fill(&globals[group.members[0]], group, &views, arithmetic)).collect();
    let views = globals.iter().zip(views).map(|(global, view)| split_twin(global, view, features)).collect();
    Memory { views, buffers }
}

fn styled(global: &Global, style: Option<Feature>, features: &mut BTreeSet<Feature>) -> View {
    let widest = global.array.twin_array().unwrap_or_else(|| global.array.clone());
    let shape: Vec<_> = widest.dims.iter().map(|dim| dim.length).collect();
    let mut view = View::row_major(0, widest.ty, &shape);
    let last = shape.len() - 1;
    // The seed of the data serves for the details too, so that an array takes few decisions.
    let detail = global.placement.data_seed as usize;
    let axis = detail % shape.len();
    match style {
        Some(Feature::OffsetByOne) => view.offset = 1,
        Some(Feature::PaddedRows) if last > 0 => {
            view.strides = row_major_strides(&[&shape[..last], &[shape[last] + 1 + detail % 4]].concat());
        }
        Some(Feature::Sliced) => view.strides[..=axis].iter_mut().for_each(|stride| *stride *= 2),
        Some(Feature::Transposed) if last > 0 => {
            view.strides = row_major_strides(&shape.iter().rev().copied().collect::<Vec<_>>());
            view.strides.reverse();
        }
        Some(Feature::Reversed) => {
            view.offset = shape[axis].saturating_sub(1) * view.strides[axis] as usize;
            view.strides[axis] *= -1;
        }
        Some(Feature::Broadcast) if !global.written => view.strides[axis] = 0,
        _ => return view,
    }
    features.extend(style);
    view
}

/// Fits an array's view into a group's buffer if that makes no race, and says how.
fn share(
    globals: &[Global],
    number: usize,
    group: &mut Group,
    offset: usize,
    view: &mut View,
    views: &mut [View],
) -> Option<Feature> {
    let (new, first) = (&globals[number], group.members[0]);
    let old = &globals[first];
    let is_alike = (old.array.ty, old.content) == (new.array.ty, new.content);
    if !is_alike || group.is_interleaved || matches!(new.content, Content::Known(_) | Content::Reserved) {
        return None;
    }
    let is_compatible = |other: &Global, same_view: bool| {
        other.uses.iter().all(|theirs| new.uses.iter().all(|own| own.is_compatible(theirs, same_view)))
    };
    if group.members.iter().all(|&member| is_compatible(&globals[member], false)) {
        view.offset += offset;
        return Some(Feature::Overlapping);
    }
    if group.members.len() > 1 {
        return None;
    }
    let has_twin = old.array.twin.is_some() || new.array.twin.is_some();
    if is_compatible(old, true) && views[first].shape == view.shape && !has_twin && !views[first].strides.contains(&0) {
        *view = views[first].clone();
        return Some(Feature::PassedTwice);
    }
    // Strides are the commonest way to break the facts already, so most such pairs stay apart.
    if offset != 1 {
        return None;
    }
    group.is_interleaved = true;
    for (parity, view) in [&mut views[first], view].into_iter().enumerate() {
        view.offset = 2 * view.offset + parity;
        view.strides.iter_mut().for_each(|stride| *stride *= 2);
    }
    Some(Feature::Interleaved)
}

fn split_twin(global: &Global, whole: View, features: &mut BTreeSet<Feature>) -> Views {
    let Some(twin) = &global.array.twin else { return Views { own: whole, twin: None } };
    features.insert(if twin.shift == 0 { Feature::PassedTwice } else { Feature::PassedTwiceShifted });
    let (mut own, last) = (whole.clone(), whole.shape.len() - 1);
    own.shape[last] -= twin.shift;
    own.offset = own.offset.saturating_add_signed(twin.shift as isize * own.strides[last]);
    Views { own, twin: Some(whole) }
}

/// The elements from a buffer's start to past a view's highest.
fn end(view: &View) -> usize {
    let steps = view
        .shape
        .iter()
        .zip(&view.strides)
        .map(|(&length, &stride)| length.saturating_sub(1) * stride.max(0) as usize);
    if view.shape.contains(&0) { 0 } else { view.offset + steps.sum::<usize>() + 1 }
}

/// The buffer ends with its last array, so that the emulator stops even a read past that.
fn fill(first: &Global, group: &Group, views: &[View], arithmetic: Arithmetic) -> Buffer {
    let length = group.members.iter().map(|&member| end(&views[member])).max().unwrap_or(0);
    let (ty, seed) = (first.array.ty, first.placement.data_seed);
    let mut random = Rng::with_seed(seed);
    let odd_chance = [0, 10, 30, 90][random.usize(..4)];
    let values = (0..length as i64).map(|place| match first.content {
        Content::Known(number) => whole_number(ty, number),
        _ if seed == 0 => whole_number(ty, place % 100),
        Content::WholeNumbers => whole_number(ty, random.i64(-50..=50)),
        Content::QuietNans => match arithmetic.admit(random_value(&mut random, ty, odd_chance)) {
            value if value.to_f64().is_nan() => Constant::from(f32::NAN).cast(ty),
            value => value,
        },
        Content::Any | Content::Reserved => arithmetic.admit(random_value(&mut random, ty, odd_chance)),
    });
    Buffer::new(ty, values)
}
