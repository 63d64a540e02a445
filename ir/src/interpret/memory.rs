//! The interpreter's arrays.

use hashbrown::HashMap;

use super::bounds::Bounded;
use super::doubts::Cell;
use crate::function::{Array, InstId, Space};
use crate::rules::Checked;
use crate::{Constant, ErrorKind, Message, Scalar};

/// An array in one of a run's buffers. The offset and the strides count elements. With no shape it stands for an
/// address, which thread IR indexes.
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

/// The value in an element's bytes.
pub(super) fn decode(ty: Scalar, element: &[u8]) -> Constant {
    let mut bytes = [0; 8];
    bytes[..element.len()].copy_from_slice(element);
    let bits = u64::from_le_bytes(bytes);
    if ty == Scalar::Bool { (bits != 0).into() } else { Constant::from_bits(ty, bits) }
}

/// Tells one local array from another: the thread that owns it, if one does, and the calls that lead to it.
pub(super) type LocalKey = (Option<usize>, Vec<InstId>);

/// The largest local array that is stored whole.
const DENSE_BYTES: usize = 1024;

/// The elements of a local array. Of a large one only the words that were accessed exist, so zeroing it costs nothing.
enum Local {
    Dense(Vec<u8>),
    Sparse(HashMap<usize, [u8; 8]>),
}

pub(super) struct Memory<'a> {
    given: &'a mut [Vec<u8>],
    /// The buffers of local arrays, numbered after the given ones.
    local: Vec<Local>,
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

    pub fn view(&self, view: usize) -> &View {
        &self.views[view]
    }

    pub fn shape(&self, view: usize) -> &[usize] {
        &self.views[view].shape
    }

    pub fn buffer(&self, view: usize) -> usize {
        self.views[view].buffer
    }

    /// The view of a local array, which is zeroed if it is private, and about how many bytes were newly taken for it.
    pub fn declare(&mut self, key: LocalKey, array: &Array, shape: &[usize]) -> (usize, usize) {
        let bytes = shape.iter().fold(array.element.bytes(), |bytes, &length| bytes.saturating_mul(length));
        let known = self.local_views.get(&key).copied();
        if let Some(view) = known.filter(|&view| array.space != Space::Private && self.views[view].shape == shape) {
            return (view, 0);
        }
        let local = match &array.contents {
            Some(contents) => {
                let encoded = |bits: &u64| bits.to_le_bytes().into_iter().take(array.element.bytes());
                Local::Dense(contents.iter().flat_map(encoded).collect())
            }
            None if bytes <= DENSE_BYTES => Local::Dense(vec![0; bytes]),
            None => Local::Sparse(HashMap::new()),
        };
        if let Some(view) = known {
            let buffer = self.views[view].buffer;
            self.local[buffer - self.given.len()] = local;
            if self.views[view].shape != shape {
                self.views[view] = View::row_major(buffer, array.element, shape);
            }
            return (view, 0);
        }
        let dense = if let Local::Dense(bytes) = &local { bytes.len() } else { 0 };
        let taken = dense + size_of::<(LocalKey, View, Local)>() + size_of_val(&key.1[..]) + 2 * size_of_val(shape);
        let view = self.add_view(View::row_major(self.given.len() + self.local.len(), array.element, shape));
        self.local.push(local);
        self.local_views.insert(key, view);
        (view, taken)
    }

    /// The place and the bytes of an element of the array that the source calls `name`.
    pub fn element(&mut self, view: usize, indices: &[Bounded], name: &str) -> Checked<(Cell, &mut [u8])> {
        let view = &self.views[view];
        let mut position = view.offset as i128;
        if let ([], [(index, _)]) = (&view.shape[..], indices) {
            position += index.integer();
        }
        for (((index, _), &length), &stride) in indices.iter().zip(&view.shape).zip(&view.strides) {
            if !(0..length as i128).contains(&index.integer()) {
                let values = indices
                    .iter()
                    .map(|&(index, _)| index)
                    .chain(view.shape.iter().map(|&length| (length as u64).into()));
                return Err(ErrorKind::failed(Message::out_of_bounds(name, indices.len()).fill(values)));
            }
            position += index.integer() * stride as i128;
        }
        let element = usize::try_from(position).ok().and_then(|position| {
            let bytes = view.element.bytes();
            let buffer = match view.buffer.checked_sub(self.given.len()) {
                None => &mut self.given[view.buffer],
                Some(local) => match self.local.get_mut(local)? {
                    Local::Dense(buffer) => buffer,
                    Local::Sparse(words) => {
                        let byte = position.checked_mul(bytes)?;
                        return Some(&mut words.entry(byte / 8).or_default()[byte % 8..][..bytes]);
                    }
                },
            };
            buffer.chunks_exact_mut(bytes).nth(position)
        });
        let element = element.map(|bytes| ((view.buffer, position as usize), bytes));
        element.ok_or_else(|| ErrorKind::failed(format!("the view `{name}` reaches outside its buffer")))
    }
}
