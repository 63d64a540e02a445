//! Views: arrays that are a part of another, or one of two.
//!
//! However it was made, a view is one of a few [`Piece`]s of declared arrays, and scalars tell which. So variables that
//! hold arrays become scalars when a function is finished, and the compiler turns each access to a view into one to
//! its array.

pub(crate) mod variables;

use hashbrown::HashMap;

use crate::function::{Function, InstId, RegionId, ValueId, Values};
use crate::op::Op;
use crate::{ErrorKind, Location, Scalar};

/// What a view has of one axis of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<T> {
    /// One index, so that the view lacks the axis.
    Index(T),
    /// A range: in an instruction its start and its end, and in a [`Piece`] its start and its length.
    Range(T, T),
    /// All of it.
    All,
}

impl<T: Copy> Part<T> {
    /// Its numbers, in order.
    pub fn numbers(self) -> impl Iterator<Item = T> {
        let numbers = match self {
            Part::Index(index) => [Some(index), None],
            Part::Range(start, other) => [Some(start), Some(other)],
            Part::All => [None, None],
        };
        numbers.into_iter().flatten()
    }

    /// The same kind of part, with other numbers.
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Part<U> {
        match self {
            Part::Index(index) => Part::Index(change(index)),
            Part::Range(start, other) => Part::Range(change(start), change(other)),
            Part::All => Part::All,
        }
    }
}

/// The kind of each [`Part`] of a view, a bit an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Axes {
    indexed: u32,
    cut: u32,
    /// It is one of the things that a variable may hold, so its bounds were checked when it was assigned, if it was.
    pub is_recalled: bool,
}

impl Axes {
    /// Those of these parts.
    pub fn of<T>(parts: &[Part<T>]) -> Axes {
        let mask = |is: fn(&Part<T>) -> bool| (0..).zip(parts).map(|(axis, part)| u32::from(is(part)) << axis).sum();
        let (indexed, cut) =
            (mask(|part| matches!(part, Part::Index(_))), mask(|part| matches!(part, Part::Range(..))));
        Axes { indexed, cut, is_recalled: false }
    }

    /// How many numbers the parts have together.
    pub fn numbers(self) -> usize {
        (self.indexed.count_ones() + 2 * self.cut.count_ones()) as usize
    }

    /// The parts for an array of this rank, which take the numbers in turn.
    pub fn parts<T>(self, rank: usize, numbers: impl IntoIterator<Item = T>) -> Vec<Part<T>> {
        let mut numbers = numbers.into_iter();
        let mut next = || numbers.next().expect("the verifier has counted them");
        let part = |axis: usize| match (self.indexed >> axis & 1, self.cut >> axis & 1) {
            (1, _) => Part::Index(next()),
            (_, 1) => Part::Range(next(), next()),
            _ => Part::All,
        };
        (0..rank).map(part).collect()
    }
}

/// A view of a parameter or of a local array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece<T = ValueId> {
    /// That array.
    pub root: ValueId,
    /// What it has of each of the root's axes.
    pub parts: Vec<Part<T>>,
}

impl<T: Copy> Piece<T> {
    fn whole(function: &Function, root: ValueId) -> Piece<T> {
        Piece { root, parts: vec![Part::All; function.rank(root)] }
    }

    /// A view of it, with a part for each of its own axes.
    pub fn view(&self, parts: &[Part<T>], mut add: impl FnMut(T, T) -> T) -> Piece<T> {
        let mut parts = parts.iter().copied();
        let within = |&outer: &Part<T>| {
            let inner = if let Part::Index(_) = outer { Part::All } else { parts.next().unwrap_or(Part::All) };
            match (outer, inner) {
                (Part::Range(start, _), Part::Index(index)) => Part::Index(add(start, index)),
                (Part::Range(start, _), Part::Range(first, length)) => Part::Range(add(start, first), length),
                (Part::All, _) => inner,
                _ => outer,
            }
        };
        Piece { root: self.root, parts: self.parts.iter().map(within).collect() }
    }

    /// What is left of it without its numbers.
    fn form(&self) -> Piece<()> {
        Piece { root: self.root, parts: self.parts.iter().map(|part| part.map(drop)).collect() }
    }

    fn numbers(&self) -> impl Iterator<Item = T> {
        self.parts.iter().flat_map(|part| part.numbers())
    }
}

impl Piece {
    /// The lengths of its own axes.
    pub fn lengths(&self, function: &Function) -> Values {
        let length = |(part, &dim): (&Part<ValueId>, &ValueId)| match *part {
            Part::Index(_) => None,
            Part::Range(_, length) => Some(length),
            Part::All => Some(dim),
        };
        self.parts.iter().zip(function.dims(self.root)).filter_map(length).collect()
    }
}

/// The end of a region, where the arithmetic of views goes.
pub struct Site<'f> {
    /// Its function.
    pub function: &'f mut Function,
    /// The region.
    pub region: RegionId,
    /// The source of what is added.
    pub at: Option<Location>,
}

impl Site<'_> {
    /// An operation whose result has the type of its last operand.
    pub fn op(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        let ty = self.function.ty(operands[operands.len() - 1]);
        self.function.compute(self.region, op, operands, ty, self.at.as_ref())
    }

    fn select(&mut self, condition: ValueId, a: ValueId, b: ValueId) -> ValueId {
        if a == b { a } else { self.op(Op::Select, &[condition, a, b]) }
    }

    /// The length of the range from a start to an end.
    pub fn length(&mut self, start: ValueId, end: ValueId) -> ValueId {
        // In this order an empty range cannot overflow.
        let end = self.op(Op::Max, &[end, start]);
        self.op(Op::Sub, &[end, start])
    }
}

/// The pieces that an array may be, each with the condition under which it is. Exactly one holds, and no two pieces
/// have the same form.
#[derive(Clone, Debug)]
pub struct Choice(pub Vec<(ValueId, Piece)>);

impl Choice {
    /// A view of it, whose ranges have their starts and their lengths.
    pub fn view(&self, site: &mut Site<'_>, parts: &[Part<ValueId>]) -> Choice {
        let mut choice = Choice(Vec::new());
        for (holds, piece) in &self.0 {
            let piece = piece.view(parts, |a, b| site.op(Op::Add, &[a, b]));
            choice.add(site, *holds, piece);
        }
        choice
    }

    /// The first of two if a condition holds, and else the second.
    fn select(site: &mut Site<'_>, condition: ValueId, sides: [&Choice; 2]) -> Choice {
        let (mut choice, [yes, no]) = (Choice(Vec::new()), [true, false].map(|truth| site.function.intern(truth)));
        for (side, is_taken) in sides.into_iter().zip([condition, site.op(Op::Not, &[condition])]) {
            for (holds, piece) in &side.0 {
                let holds = if *holds == yes { is_taken } else { site.op(Op::Select, &[is_taken, *holds, no]) };
                choice.add(site, holds, piece.clone());
            }
        }
        choice.0.retain(|&(holds, _)| holds != no);
        choice
    }

    /// Adds a piece, which is the array if a condition holds.
    pub fn add(&mut self, site: &mut Site<'_>, holds: ValueId, piece: Piece) {
        let Some((either, known)) = self.0.iter_mut().find(|(_, known)| known.form() == piece.form()) else {
            return self.0.push((holds, piece));
        };
        let mut numbers = piece.numbers();
        let mut merged = |old| site.select(holds, numbers.next().expect("they have one form"), old);
        known.parts.iter_mut().for_each(|part| *part = part.map(&mut merged));
        *either = site.op(Op::Or, &[*either, holds]);
    }

    /// The lengths of its axes.
    pub fn lengths(&self, site: &mut Site<'_>) -> Values {
        let mut lengths = self.0[0].1.lengths(site.function);
        for (holds, piece) in &self.0[1..] {
            for (length, own) in lengths.iter_mut().zip(piece.lengths(site.function)) {
                *length = site.select(*holds, own, *length);
            }
        }
        lengths
    }
}

/// What each view of a function may be.
#[derive(Default)]
pub struct Choices(pub HashMap<ValueId, Choice>);

impl Choices {
    /// That of any array.
    pub fn of(&self, site: &mut Site<'_>, array: ValueId) -> Choice {
        let whole = || Choice(vec![(site.function.intern(true), Piece::whole(site.function, array))]);
        self.0.get(&array).cloned().unwrap_or_else(whole)
    }

    /// Adds the result of a `select`.
    pub fn select(&mut self, site: &mut Site<'_>, inst: InstId) {
        let (operands, result) = (Values::from(site.function.operands(inst)), site.function.results(inst)[0]);
        let [a, b] = [1, 2].map(|place| self.of(site, operands[place]));
        self.0.insert(result, Choice::select(site, operands[0], [&a, &b]));
    }
}

/// The shape and the strides that an array's bytes have as another type. `address` is that of its first element.
pub fn retyped(
    name: &str,
    (address, from): (u64, Scalar),
    (shape, strides): (&[usize], &[isize]),
    to: Scalar,
) -> Result<(Vec<usize>, Vec<isize>), ErrorKind> {
    let (mut shape, mut strides, [old, new]) = (shape.to_vec(), strides.to_vec(), [from, to].map(Scalar::bytes));
    let refuse = |why: &str| Err(ErrorKind::failed(format!("`{name}` cannot be viewed as `{to}`: {why}")));
    if old == new {
        return Ok((shape, strides));
    }
    let Some((length, step)) = shape.pop().zip(strides.pop()) else { return refuse("it has no axis") };
    let (is_empty, new_length) = (length == 0 || shape.contains(&0), length.saturating_mul(old) / new);
    if !is_empty && length > 1 && step != 1 {
        return refuse("its last axis has gaps");
    }
    strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(old as isize));
    let is_aligned = |(&length, stride): (&usize, &isize)| length == 1 || stride.unsigned_abs().is_multiple_of(new);
    let fits = address.is_multiple_of(new as u64) && shape.iter().zip(&strides).all(is_aligned);
    if !is_empty && !fits {
        return refuse(&format!("its rows do not start at multiples of {new} bytes"));
    }
    strides.iter_mut().for_each(|stride| *stride /= new as isize);
    shape.push(new_length);
    strides.push(1);
    Ok((shape, strides))
}
