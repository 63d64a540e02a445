//! The arrays of a nest, and indices into them that are within bounds and do not race.

use fastrand::Rng;
use wavefit::{Constant, Scalar};
use wavefit_ir::interpret::{Argument, View};
use wavefit_ir::plan::row_major_strides;

use super::{Index, Nests, Size};
use crate::{Buffer, Launch};

/// What a task does with an array.
#[derive(Clone, PartialEq, Eq)]
pub enum Use {
    Read,
    /// It may write it. For each axis, the parallel index that it always has there, if any. Every such index has one.
    Owned(Vec<Option<usize>>),
    Atomic(&'static str),
}

pub struct Array {
    name: String,
    ty: Scalar,
    dims: Vec<usize>,
    pub in_task: Option<Use>,
    is_written: bool,
    has_atomics: bool,
    /// The size that its elements are indices of.
    keys_of: Option<usize>,
    /// The axes that some task's iterations tell apart.
    owned_axes: Vec<usize>,
}

impl Nests<'_> {
    fn add(&mut self, ty: Scalar, dims: Vec<usize>, usage: Use) -> usize {
        let name = self.name("x");
        let (is_written, has_atomics) = (usage != Use::Read, matches!(usage, Use::Atomic(_)));
        self.arrays.push(Array {
            name,
            ty,
            dims,
            in_task: Some(usage),
            is_written,
            has_atomics,
            keys_of: None,
            owned_axes: Vec::new(),
        });
        self.arrays.len() - 1
    }

    fn storage_type(&mut self) -> Scalar {
        let narrow = if self.ty.is_float() { Scalar::F16 } else { self.choices.pick(&[Scalar::U8, Scalar::I16]) };
        if self.choices.percent(12) && self.is_whole() { narrow } else { self.ty }
    }

    /// Some of the first `open` indices, mostly in their order, with the innermost the likeliest.
    fn some_indices(&mut self, open: usize, least: usize) -> Vec<usize> {
        let mut chosen = Vec::from_iter(
            (0..open).filter(|&index| index < least || self.choices.percent(if index + 1 == open { 85 } else { 65 })),
        );
        chosen.extend(chosen.is_empty().then_some(open - 1));
        if self.choices.percent(35) {
            let (a, last) = (self.choices.within(0..=chosen.len() - 1), chosen.len() - 1);
            chosen.swap(a, last);
        }
        chosen
    }

    fn sizes_of(&self, indices: &[usize]) -> Vec<usize> {
        indices.iter().map(|&index| self.indices[index].size).collect()
    }

    /// An index along an axis of this size.
    fn index(&mut self, size: usize, wanted: Option<usize>) -> String {
        let suits = Vec::from_iter((0..self.indices.len()).rev().filter(|&index| self.indices[index].size == size));
        let Some(Index { name, is_inner, .. }) =
            wanted.or_else(|| self.choices.pick_any(&suits)).map(|own| self.indices[own].clone())
        else {
            return "0".into();
        };
        match self.choices.weighted(&[(40, 0), (1, 1), (1, 2), (if is_inner { 10 } else { 0 }, 3)]) {
            1 => format!("{} - 1 - {name}", self.sizes[size].text),
            2 => format!("{name} / 2"),
            3 => format!("{name} {} 1", self.choices.pick(&["-", "+"])),
            _ => name,
        }
    }

    /// `wanted` are the indices of a new array.
    fn element(&mut self, array: usize, wanted: &[usize]) -> String {
        let owners =
            if let Some(Use::Owned(owners)) = &self.arrays[array].in_task { owners.clone() } else { Vec::new() };
        let dims = self.arrays[array].dims.clone();
        let mut indices = Vec::new();
        for (axis, size) in dims.into_iter().enumerate() {
            indices.push(match owners.get(axis) {
                Some(&Some(owner)) => self.indices[owner].name.clone(),
                _ => self.index(size, wanted.get(axis).copied()),
            });
        }
        format!("{}[{}]", self.arrays[array].name, indices.join(", "))
    }

    pub(super) fn load(&mut self) -> String {
        let is_readable = |array: &Array| array.keys_of.is_none() && !array.has_atomics;
        let old = Vec::from_iter((0..self.arrays.len()).filter(|&array| is_readable(&self.arrays[array])));
        let (array, wanted) = match self.choices.pick_any(&old).filter(|_| self.choices.percent(35)) {
            Some(array) => (array, Vec::new()),
            None => {
                let (wanted, ty) = (self.some_indices(self.indices.len(), 0), self.storage_type());
                (self.add(ty, self.sizes_of(&wanted), Use::Read), wanted)
            }
        };
        self.arrays[array].in_task.get_or_insert(Use::Read);
        format!("({} as {})", self.element(array, &wanted), self.ty)
    }

    /// A weighted sum of an element and its neighbours, along the axes that have some.
    pub(super) fn stencil(&mut self) -> String {
        let (indices, ty) = (self.indices.clone(), self.storage_type());
        let array = self.add(ty, indices.iter().map(|index| index.size).collect(), Use::Read);
        let at = |moved: usize, by: &str| {
            let all = indices
                .iter()
                .enumerate()
                .map(|(axis, index)| format!("{}{}", index.name, if axis == moved { by } else { "" }));
            format!("({}[{}] as {})", self.arrays[array].name, Vec::from_iter(all).join(", "), self.ty)
        };
        let inner = (0..indices.len()).filter(|&axis| indices[axis].is_inner);
        let sum = inner.fold(at(0, ""), |sum, axis| format!("{sum} + 2 * {} + {}", at(axis, " - 1"), at(axis, " + 1")));
        format!("({})", self.small(&sum))
    }

    /// An index of a size that is data, and follows from the first `open` indices.
    pub(super) fn key(&mut self, size: usize, open: usize) -> String {
        let (wanted, ty) = (self.some_indices(open, 0), self.choices.pick(&[Scalar::I32, Scalar::I64]));
        let array = self.add(ty, self.sizes_of(&wanted), Use::Read);
        self.arrays[array].keys_of = Some(size);
        format!("({} as i64)", self.element(array, &wanted))
    }

    /// An element that no other iteration of the parallel loop uses, and its type.
    pub(super) fn owned_place(&mut self) -> (String, Scalar) {
        let owners = |dims: &[usize]| {
            let mut owners = vec![None; dims.len()];
            for index in 0..self.rank {
                let axis =
                    (0..dims.len()).find(|&axis| owners[axis].is_none() && dims[axis] == self.indices[index].size)?;
                owners[axis] = Some(index);
            }
            Some(Use::Owned(owners))
        };
        let usage = |(number, array): (usize, &Array)| match &array.in_task {
            Some(usage @ Use::Owned(_)) => Some((number, usage.clone())),
            None if array.keys_of.is_none() && !array.has_atomics => Some((number, owners(&array.dims)?)),
            _ => None,
        };
        let old = Vec::from_iter(self.arrays.iter().enumerate().filter_map(usage));
        let (array, usage, wanted) = match self.choices.pick_any(&old).filter(|_| self.choices.percent(35)) {
            Some((array, usage)) => (array, usage, Vec::new()),
            None => {
                let least = if self.choices.percent(85) { self.indices.len() } else { self.rank };
                let (wanted, ty) = (self.some_indices(self.indices.len(), least), self.storage_type());
                let usage = Use::Owned(wanted.iter().map(|&index| (index < self.rank).then_some(index)).collect());
                (self.add(ty, self.sizes_of(&wanted), usage.clone()), usage, wanted)
            }
        };
        let own = &mut self.arrays[array];
        if let Use::Owned(owners) = &usage {
            own.owned_axes.extend((0..owners.len()).filter(|&axis| owners[axis].is_some()));
        }
        (own.in_task, own.is_written) = (Some(usage), true);
        (self.element(array, &wanted), self.arrays[array].ty)
    }

    /// An element of a new array, at an index that is data.
    pub(super) fn keyed_place(&mut self, usage: Use) -> String {
        let (text, length) = (self.name("n"), self.choices.pick(&[1100, 7]));
        self.sizes.push(Size { text, length });
        let size = self.sizes.len() - 1;
        let (array, key) = (self.add(self.ty, vec![size], usage), self.key(size, self.indices.len()));
        format!("{}[{key}]", self.arrays[array].name)
    }

    pub(super) fn atomic_place(&mut self, usage: Use) -> String {
        if self.choices.percent(30) {
            return self.keyed_place(usage);
        }
        let mut wanted = self.some_indices(self.indices.len(), 0);
        if wanted.len() > 1 && self.choices.percent(70) {
            wanted.remove(self.choices.within(0..=wanted.len() - 1));
        }
        let array = self.add(self.ty, self.sizes_of(&wanted), usage);
        match self.choices.percent(20) {
            true => format!("{}[{}]", self.arrays[array].name, vec!["0"; wanted.len()].join(", ")),
            false => self.element(array, &wanted),
        }
    }

    /// The text of the parameters, and their arguments.
    pub(super) fn launch(&mut self) -> (Vec<String>, Launch) {
        let (mut parameters, mut launch) = (Vec::new(), Launch::default());
        for (number, Size { text, length }) in self.sizes.iter().enumerate() {
            if text.starts_with('n') && self.arrays.iter().all(|array| !array.dims.contains(&number)) {
                parameters.push(format!("{text}: i64"));
                launch.arguments.push(Argument::Scalar((*length as i64).into()));
            }
        }
        let (is_varied, is_whole) = (self.choices.percent(30), self.is_whole());
        for array in &self.arrays {
            let dims = Vec::from_iter(array.dims.iter().map(|&size| self.sizes[size].text.as_str())).join(", ");
            parameters.push(format!(
                "{}: {}[{}; {dims}]",
                array.name,
                if array.is_written { "mut " } else { "" },
                array.ty
            ));
            let shape = Vec::from_iter(array.dims.iter().map(|&size| self.sizes[size].length));
            let mut random = Rng::with_seed(self.choices.seed());
            let view = array.view(launch.buffers.len(), shape, is_varied.then_some(&mut random));
            let length = view.offset
                + view
                    .shape
                    .iter()
                    .zip(&view.strides)
                    .map(|(&own, &stride)| (own - 1) * stride as usize)
                    .sum::<usize>()
                + 1;
            let (mut key, changes) = (0, 1 << random.u32(..7));
            let value = |_| match array.keys_of {
                Some(size) => {
                    key = if random.u32(..changes) == 0 { random.usize(..self.sizes[size].length) } else { key };
                    Constant::from(key as i64).cast(array.ty)
                }
                None if is_whole || array.has_atomics => Constant::from(random.i64(1..=9)).cast(array.ty),
                None => Constant::from(0.25 + 4.0 * random.f64()).cast(array.ty),
            };
            launch.buffers.push(Buffer::new(array.ty, (0..length).map(value)));
            launch.arguments.push(Argument::Array(view));
        }
        (parameters, launch)
    }
}

impl Array {
    fn view(&self, buffer: usize, shape: Vec<usize>, random: Option<&mut Rng>) -> View {
        let (mut view, last) = (View::row_major(buffer, self.ty, &shape), shape.len() - 1);
        let Some(random) = random else { return view };
        let axis = random.usize(..=last);
        match random.u32(..12) {
            0 | 1 => view.offset = 1,
            2 | 3 => view.strides = row_major_strides(&[&shape[..last], &[shape[last] + random.usize(1..=4)]].concat()),
            4 | 5 => {
                view.strides = row_major_strides(&Vec::from_iter(shape.iter().rev().copied()));
                view.strides.reverse();
            }
            // An iteration's own elements may be one, and then its writes must keep their order.
            6 if !self.owned_axes.contains(&axis) => view.strides[axis] = 0,
            _ => {}
        }
        view
    }
}
