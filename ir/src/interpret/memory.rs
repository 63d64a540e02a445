//! The interpreter's arrays.

use hashbrown::HashMap;

use crate::function::{Function, InstId, Space, ValueId};
use crate::rules::Checked;
use crate::{Constant, ErrorKind, Message, Scalar};

/// An array in one of a run's buffers. The offset and the strides count elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// Which buffer.
    pub buffer: usize,
    /// The type of its elements.
    pub element: Scalar,
    /// Where the element with all indices zero is.
    pub offset: usize,
    /// Its length along each axis.
    pub shape: Vec<usize>,
    /// The step along each axis.
    pub strides: Vec<isize>,
}

impl View {
    /// The row-major array at the start of a buffer.
    pub fn row_major(buffer: usize, element: Scalar, shape: &[usize]) -> View {
        View { buffer, element, offset: 0, shape: shape.to_vec(), strides: crate::plan::row_major_strides(shape) }
    }
}

/// Tells one local array from another: the thread that owns it, if one does, and the calls that lead to it.
pub(super) type LocalKey = (Option<usize>, Vec<InstId>);

pub(super) struct Memory<'a> {
    given: &'a mut [Vec<u8>],
    /// The buffers of local arrays, numbered after the given ones.
    local: Vec<Vec<u8>>,
    local_views: HashMap<LocalKey, usize>,
    views: Vec<View>,
}

impl<'a> Memory<'a> {
    pub fn new(given: &'a mut [Vec<u8>]) -> Self {
        Memory { given, local: Vec::new(), local_views: HashMap::new(), views: Vec::new() }
    }

    pub fn add_view(&mut self, view: View) -> usize {
        self.views.push(view);
        self.views.len() - 1
    }

    pub fn shape(&self, view: usize) -> &[usize] {
        &self.views[view].shape
    }

    /// The view of a local array, which is zeroed if it is private.
    pub fn declare(&mut self, key: LocalKey, function: &Function, array: ValueId) -> usize {
        let view = *self.local_views.entry(key).or_insert_with(|| {
            let shape: Vec<_> = function
                .dims(array)
                .iter()
                .filter_map(|&dim| function.constant(dim))
                .map(|dim| dim.bits() as usize)
                .collect();
            self.views.push(View::row_major(self.given.len() + self.local.len(), function.ty(array), &shape));
            self.local.push(vec![0; function.array_bytes(array) as usize]);
            self.views.len() - 1
        });
        if function.array(array).is_some_and(|array| array.space == Space::Private) {
            self.local[self.views[view].buffer - self.given.len()].fill(0);
        }
        view
    }

    /// The bytes of an element of the array that the source calls `name`.
    pub fn element(&mut self, view: usize, indices: &[Constant], name: &str) -> Checked<&mut [u8]> {
        let view = &self.views[view];
        let mut position = view.offset as i128;
        for ((index, &length), &stride) in indices.iter().zip(&view.shape).zip(&view.strides) {
            if !(0..length as i128).contains(&index.integer()) {
                let values = indices.iter().copied().chain(view.shape.iter().map(|&length| (length as u64).into()));
                return Err(ErrorKind::failed(Message::out_of_bounds(name, indices.len()).fill(values)));
            }
            position += index.integer() * stride as i128;
        }
        let buffer = match view.buffer.checked_sub(self.given.len()) {
            Some(local) => self.local.get_mut(local),
            None => self.given.get_mut(view.buffer),
        };
        let element = || buffer?.chunks_exact_mut(view.element.bytes()).nth(usize::try_from(position).ok()?);
        element().ok_or_else(|| ErrorKind::failed(format!("the view `{name}` reaches outside its buffer")))
    }
}
