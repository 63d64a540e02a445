//! How a matrix is spread over threads. Each bit of a row's or a column's number is a bit of the thread's number, or
//! tells a thread's own elements apart. Threads that differ only in bits that a layout leaves out hold the same.

/// The bits that a row's or a column's number can have.
const BITS: usize = 8;

/// The layout of one axis: for each bit of its index, the thread's bit that gives it, if one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side([Option<u8>; BITS]);

impl Side {
    /// Each thread has the whole axis.
    pub const OWN: Side = Side([None; BITS]);

    /// The side whose index has these bits of the thread from its bit `first` on, and is otherwise as this one.
    pub const fn with(mut self, first: u32, threads: &[u8]) -> Side {
        let mut place = 0;
        while place < threads.len() {
            self.0[first as usize + place] = Some(threads[place]);
            place += 1;
        }
        self
    }

    /// As [`Side::with`], for bits of the thread that are neighbours.
    pub fn with_range(self, first: u32, threads: std::ops::Range<u32>) -> Side {
        self.with(first, &Vec::from_iter(threads.map(|bit| bit as u8)))
    }

    /// The side of an axis of this length. A single row or column is with every thread.
    pub fn of_length(self, length: u32) -> Side {
        if length == 1 { Side::OWN } else { self }
    }

    /// Each bit of the index that a thread's bit gives, with that bit.
    pub fn bits(self) -> impl Iterator<Item = (u32, u32)> + Clone {
        (0..).zip(self.0).filter_map(|(index, thread)| Some((index, thread?.into())))
    }

    /// The bits of the index that the thread gives, as a mask.
    pub fn index_mask(self) -> u32 {
        self.bits().map(|(index, _)| 1 << index).sum()
    }

    /// The bits of the thread that give them, likewise.
    pub fn thread_mask(self) -> u32 {
        self.bits().map(|(_, thread)| 1 << thread).sum()
    }

    /// The threads among which the axis is divided.
    pub fn threads(self) -> u32 {
        1 << self.bits().count()
    }

    /// How many neighbours a thread has together, on an axis of this length.
    pub fn run(self, length: u32) -> u32 {
        1 << (self.index_mask() | length).trailing_zeros()
    }

    /// A thread's first index.
    pub fn first(self, thread: u32) -> u32 {
        self.bits().map(|(index, bit)| (thread >> bit & 1) << index).sum()
    }

    /// How far a thread's indices are from its first, on an axis of this length.
    pub fn offsets(self, length: u32) -> Vec<u32> {
        (0..length).filter(|index| index & self.index_mask() == 0).collect()
    }
}

/// The layout of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Those of its rows and its columns.
    pub sides: [Side; 2],
    /// The axis along which a thread's elements follow each other in its registers.
    pub minor: usize,
}

impl Layout {
    /// The layout in which a thread's elements go along its rows.
    pub const fn new(rows: Side, columns: Side) -> Layout {
        Layout { sides: [rows, columns], minor: 1 }
    }

    /// That of the transposed matrix in the same registers.
    pub fn transposed(self) -> Layout {
        Layout { sides: [self.sides[1], self.sides[0]], minor: 1 - self.minor }
    }

    /// That of a matrix of this shape.
    pub fn of_shape(self, shape: [u32; 2]) -> Layout {
        Layout { sides: [0, 1].map(|axis| self.sides[axis].of_length(shape[axis])), ..self }
    }

    /// The row and the column of each of a thread's elements, from its first, in the order of its registers.
    pub fn offsets(self, shape: [u32; 2]) -> Vec<[u32; 2]> {
        let [major, minor] = [1 - self.minor, self.minor].map(|axis| self.sides[axis].offsets(shape[axis]));
        let pair = |major: u32, minor: u32| if self.minor == 1 { [major, minor] } else { [minor, major] };
        major.iter().flat_map(|&major| minor.iter().map(move |&minor| pair(major, minor))).collect()
    }
}
