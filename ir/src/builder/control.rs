//! The builder's control flow: branches, loops and the jumps out of them.

use super::{Builder, Value};
use crate::function::{InstKind, NO_GRID_CAP, RegionId, ValueId, Values};
use crate::op::Op;
use crate::rules::{self, Checked};
use crate::{ErrorKind, Result, Scalar, limits};

/// An open loop, for [`Builder::break_loop`] and [`Builder::continue_loop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    owner: u64,
    body: RegionId,
}

/// The range of a parallel loop, and how to launch it. Its numbers may be of any integer types.
#[derive(Clone, Debug)]
pub struct ParallelRange {
    bounds: Vec<Value>,
    block: Vec<Value>,
    cap: Value,
}

impl ParallelRange {
    /// The range `start..end`.
    pub fn new(start: impl Into<Value>, end: impl Into<Value>) -> Self {
        ParallelRange { bounds: vec![start.into(), end.into()], block: Vec::new(), cap: NO_GRID_CAP.into() }
    }

    /// Adds an axis, which varies faster than those before it.
    pub fn by(mut self, start: impl Into<Value>, end: impl Into<Value>) -> Self {
        self.bounds.extend([start.into(), end.into()]);
        self
    }

    /// Fixes the threads of a block: a number for each axis, or one for the last axis. Each is a constant, or follows
    /// from [`Builder::wave_size`] and pinned arguments.
    pub fn block(mut self, threads: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.block = threads.into_iter().map(Into::into).collect();
        self
    }

    /// Caps the number of blocks launched. Every iteration still runs.
    pub fn grid(mut self, blocks: impl Into<Value>) -> Self {
        self.cap = blocks.into();
        self
    }
}

/// What an open region belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Construct {
    Function,
    Then { otherwise: RegionId },
    Else { then_ends_normally: bool },
    For,
    Loop { is_left: bool },
    Parallel,
    Map { shape: [u32; 2] },
}

#[derive(Debug)]
pub(super) struct Scope {
    pub region: RegionId,
    pub construct: Construct,
    /// Whether the region has its terminator.
    pub ended: bool,
    /// Whether control can enter the region.
    reachable: bool,
}

impl Scope {
    pub fn new(region: RegionId, construct: Construct, reachable: bool) -> Scope {
        Scope { region, construct, ended: false, reachable }
    }
}

impl Builder<'_> {
    /// `if condition { then }`.
    pub fn if_then(&mut self, condition: Value, then: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.begin_if(condition)?;
        self.enclosed(then)
    }

    /// `if condition { then } else { otherwise }`.
    pub fn if_else(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<()>,
        otherwise: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.if_then(condition, |this| {
            then(this)?;
            this.begin_else()?;
            otherwise(this)
        })
    }

    /// `for index in start..end { body }`. The body gets the index.
    pub fn for_range(
        &mut self,
        start: impl Into<Value>,
        end: impl Into<Value>,
        body: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let index = self.begin_for(start, end)?;
        self.enclosed(|this| body(this, index))
    }

    /// `while condition { body }`.
    pub fn while_loop(
        &mut self,
        condition: impl FnOnce(&mut Self) -> Result<Value>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let target = self.begin_loop()?;
        self.enclosed(|this| {
            let condition = condition(this)?;
            this.break_unless(target, condition)?;
            body(this)
        })
    }

    /// `parallel for indices in range { body }`. The body gets an `i64` index for each axis.
    pub fn parallel(
        &mut self,
        range: ParallelRange,
        body: impl FnOnce(&mut Self, &[Value]) -> Result<()>,
    ) -> Result<()> {
        let indices = self.begin_parallel(range)?;
        self.enclosed(|this| body(this, &indices))
    }

    /// Opens the branch that runs if the condition holds.
    pub fn begin_if(&mut self, condition: Value) -> Result<()> {
        self.checked(|this| {
            let condition = this.resolve(condition)?;
            rules::typed(&this.function, condition, Scalar::Bool, "a condition")?;
            let (then, otherwise) = (this.function.new_region(&[]), this.function.new_region(&[]));
            this.open(InstKind::If(then, otherwise), &[condition], then, Construct::Then { otherwise })
        })
    }

    /// Closes the first branch of an `if`, and opens the other.
    pub fn begin_else(&mut self) -> Result<()> {
        self.checked(|this| {
            let Construct::Then { otherwise } = this.scope().construct else {
                return Err(ErrorKind::misplaced("`else`", "must follow the first branch of an `if`"));
            };
            let construct = Construct::Else { then_ends_normally: !this.scope().ended };
            this.emit(InstKind::Yield, &[], &[])?;
            *this.scope() = Scope::new(otherwise, construct, this.scope().reachable);
            Ok(())
        })
    }

    /// Opens a loop over `start..end`, and gives its index.
    pub fn begin_for(&mut self, start: impl Into<Value>, end: impl Into<Value>) -> Result<Value> {
        self.checked(|this| {
            let bounds = this.resolve_all(&[start.into(), end.into()])?;
            rules::serial_bounds(&this.function, bounds[0], bounds[1])?;
            let index = this.function.new_scalar(this.function.ty(bounds[0]));
            let body = this.function.new_region(&[index]);
            this.open(InstKind::For(body), &bounds, body, Construct::For)?;
            Ok(this.handle(index))
        })
    }

    /// Opens a loop that repeats until it is left.
    pub fn begin_loop(&mut self) -> Result<Loop> {
        self.checked(|this| {
            let body = this.function.new_region(&[]);
            this.open(InstKind::Loop(body), &[], body, Construct::Loop { is_left: false })?;
            Ok(Loop { owner: this.owner, body })
        })
    }

    /// Opens a parallel loop, and gives an `i64` index for each axis.
    pub fn begin_parallel(&mut self, range: ParallelRange) -> Result<Vec<Value>> {
        self.checked(|this| {
            let rank = range.bounds.len() / 2;
            let numbers = range.bounds.iter().chain([&range.cap]).chain(&range.block);
            let operands = numbers
                .map(|&number| this.widen(number, "a number in a parallel loop's head"))
                .collect::<Checked<Values>>()?;
            rules::launch_hints(&this.function, rank, operands[2 * rank], &operands[2 * rank + 1..])?;
            let indices: Values = (0..rank).map(|_| this.function.new_scalar(Scalar::I64)).collect();
            let body = this.function.new_region(&indices);
            this.open(InstKind::Parallel(body), &operands, body, Construct::Parallel)?;
            Ok(indices.iter().map(|&index| this.handle(index)).collect())
        })
    }

    /// Closes the innermost branch or loop.
    pub fn end(&mut self) -> Result<()> {
        if matches!(self.scope().construct, Construct::Then { .. }) {
            self.begin_else()?;
        }
        self.checked(|this| {
            let Scope { region, construct, ended, .. } = *this.scope();
            let (terminator, is_left) = match construct {
                Construct::Function | Construct::Then { .. } => {
                    return Err(ErrorKind::misplaced("`end`", "has no branch or loop to close"));
                }
                Construct::Map { .. } => {
                    return Err(ErrorKind::misplaced("`end`", "cannot close a map; `end_map` does"));
                }
                Construct::Else { then_ends_normally } => (InstKind::Yield, then_ends_normally || !ended),
                Construct::For | Construct::Parallel => (InstKind::Continue(region), true),
                Construct::Loop { is_left } => (InstKind::Continue(region), is_left),
            };
            this.emit(terminator, &[], &[])?;
            this.scopes.pop();
            if is_left { Ok(()) } else { this.emit(InstKind::Unreachable, &[], &[]) }
        })
    }

    /// The innermost open loop, of any kind.
    pub fn innermost_loop(&mut self) -> Result<Loop> {
        let is_loop =
            |scope: &&Scope| matches!(scope.construct, Construct::For | Construct::Loop { .. } | Construct::Parallel);
        self.checked(|this| match this.scopes.iter().rfind(is_loop) {
            Some(scope) => Ok(Loop { owner: this.owner, body: scope.region }),
            None => Err(ErrorKind::misplaced("this statement", "is in no loop")),
        })
    }

    /// Leaves a loop that is not parallel.
    pub fn break_loop(&mut self, target: Loop) -> Result<()> {
        self.checked(|this| {
            let depth = this.depth_of(target)?;
            let is_reached = this.is_reached();
            if let Construct::Loop { is_left } = &mut this.scopes[depth].construct {
                *is_left |= is_reached;
            }
            this.emit(InstKind::Break(target.body), &[], &[])
        })
    }

    /// Leaves a loop unless the condition holds, as a `while` does.
    pub fn break_unless(&mut self, target: Loop, condition: Value) -> Result<()> {
        if condition == Value::from(true) {
            return Ok(());
        }
        self.if_else(condition, |_| Ok(()), |this| this.break_loop(target))
    }

    /// Ends an iteration of a loop.
    pub fn continue_loop(&mut self, target: Loop) -> Result<()> {
        self.checked(|this| {
            this.depth_of(target)?;
            this.emit(InstKind::Continue(target.body), &[], &[])
        })
    }

    /// Leaves the function with values of the types given to [`Builder::returns`].
    pub fn return_values(&mut self, values: &[Value]) -> Result<()> {
        self.checked(|this| {
            let (what, mut parts) = (format!("a result of `{}`", this.function.name), Vec::new());
            rules::count(
                format_args!("results of `{}`", this.function.name),
                this.interface.results.len(),
                values.len(),
            )?;
            for (&value, &ty) in values.iter().zip(&this.interface.results) {
                let is_whole = ty.is_aggregate() || value.is_aggregate();
                parts.extend(if is_whole { this.parts_as(value, ty, false, &what)? } else { vec![value] });
            }
            let values = this.resolve_all(&parts)?;
            rules::returned(&this.function, &values)?;
            this.emit(InstKind::Return, &values, &[])
        })
    }

    /// Fills the region that was just opened, and closes it whatever happens.
    fn enclosed(&mut self, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let depth = self.scopes.len();
        let mut outcome = fill(self);
        if outcome.is_ok() && self.scopes.len() != depth {
            outcome =
                self.checked(|_| Err(ErrorKind::misplaced("a closure", "must call `end` once for each `begin_` call")));
        }
        while self.scopes.len() >= depth {
            self.end()?;
        }
        outcome
    }

    fn is_reached(&mut self) -> bool {
        self.scope().reachable && !self.scope().ended
    }

    pub(super) fn open(
        &mut self,
        kind: InstKind,
        operands: &[ValueId],
        region: RegionId,
        construct: Construct,
    ) -> Checked {
        rules::within("the nesting of branches and loops", self.scopes.len(), limits::NESTING)?;
        let reachable = self.is_reached();
        self.emit(kind, operands, &[])?;
        self.scopes.push(Scope::new(region, construct, reachable));
        self.settle(&self.function.regions[region].params.clone());
        Ok(())
    }

    fn depth_of(&self, target: Loop) -> Checked<usize> {
        let depth = self.scopes.iter().rposition(|scope| target.owner == self.owner && scope.region == target.body);
        depth.ok_or(ErrorKind::OutOfScope { what: "loop" })
    }

    /// A number of a range, as an `i64`.
    pub(super) fn widen(&mut self, number: Value, what: &str) -> Checked<ValueId> {
        let mut number = self.resolve(number)?;
        rules::integer(&self.function, number, what)?;
        if self.function.ty(number) == Scalar::U64 {
            // Wrapping to a negative start would turn an empty range into a vast one.
            let greatest = self.function.intern(i64::MAX as u64);
            number = self.apply(Op::Min, &[number, greatest], None)?.unwrap_or(number);
        }
        Ok(self.apply(Op::Cast, &[number], Some(Scalar::I64))?.unwrap_or(number))
    }
}
