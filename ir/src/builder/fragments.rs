//! Maps over fragments, stated or implied by an operator. The other operations on fragments are rows of the table.

use super::control::Construct;
use super::{Builder, Value};
use crate::function::{InstKind, ValueId, Values};
use crate::op::Op;
use crate::rules::{self, Checked};
use crate::{ErrorKind, Fragment, Result, Scalar};

impl Builder<'_> {
    /// Makes a fragment from the elements of others, whose sides are equal or 1. The body gets an element's row and
    /// column, as `i64`, and then that element of each. It may read memory, and has no other effect.
    pub fn fragment_map(
        &mut self,
        fragments: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Result<Value>,
    ) -> Result<Value> {
        let (depth, arguments) = (self.scopes.len(), self.begin_map(fragments)?);
        let outcome = body(self, &arguments).and_then(|element| self.end_map(element));
        while self.scopes.len() > depth {
            match self.scope().construct {
                Construct::Map { .. } => self.end_map(false).map(drop)?,
                _ => self.end()?,
            }
        }
        outcome
    }

    /// Opens the body of a [`Builder::fragment_map`], and gives its arguments.
    pub fn begin_map(&mut self, fragments: &[Value]) -> Result<Vec<Value>> {
        self.checked(|this| {
            let fragments = this.resolve_all(fragments)?;
            Ok(this.open_map(&fragments)?.iter().map(|&argument| this.handle(argument)).collect())
        })
    }

    /// Closes it with an element of the result, and gives the whole.
    pub fn end_map(&mut self, element: impl Into<Value>) -> Result<Value> {
        self.checked(|this| {
            let element = this.resolve(element.into())?;
            this.close_map(element).map(|result| this.handle(result))
        })
    }

    fn open_map(&mut self, fragments: &[ValueId]) -> Checked<Values> {
        let shape = rules::fragments::broadcast(&self.function, fragments)?;
        let types = [Scalar::I64; 2].into_iter().chain(fragments.iter().map(|&own| self.function.ty(own)));
        let params: Values = Vec::from_iter(types).into_iter().map(|ty| self.function.new_scalar(ty)).collect();
        let body = self.function.new_region(&params);
        self.open(InstKind::Map(body), fragments, body, Construct::Map { shape })?;
        Ok(params)
    }

    fn close_map(&mut self, element: ValueId) -> Checked<ValueId> {
        let (body, Construct::Map { shape: [rows, columns] }) = (self.scope().region, self.scope().construct) else {
            return Err(ErrorKind::misplaced("`end_map`", "has no map to close"));
        };
        let ty = rules::scalar(&self.function, element, "what a map gives")?;
        self.emit(InstKind::Yield, &[element], &[])?;
        self.scopes.pop();
        let (result, outer) = (self.function.new_value(Fragment::new(ty, rows, columns)), self.scope().region);
        self.settle(&[result]);
        // After a terminator, the map was dropped.
        let last = self.function.regions[outer].insts.last().copied();
        if let Some(map) = last.filter(|&last| self.function.kind(last) == InstKind::Map(body)) {
            self.function.set_results(map, &[result]);
        }
        Ok(result)
    }

    /// A pure operation with fragments among its operands, as a map.
    pub(super) fn apply_to_elements(
        &mut self,
        op: Op,
        operands: &[ValueId],
        given: Option<Scalar>,
    ) -> Checked<ValueId> {
        let is_fragment = Vec::from_iter(operands.iter().map(|&own| self.function.fragment(own).is_some()));
        let fragments: Values = operands.iter().zip(&is_fragment).filter(|own| *own.1).map(|own| *own.0).collect();
        let mut elements = self.open_map(&fragments)?.into_iter().skip(2);
        let own = |(&operand, &is_fragment)| if is_fragment { elements.next().unwrap_or(operand) } else { operand };
        let scalars: Values = operands.iter().zip(&is_fragment).map(own).collect();
        let element = self.apply(op, &scalars, given);
        // The map is closed after an error too, so that the builder can go on.
        let stand_in = self.function.intern(false);
        let result = self.close_map(element.as_ref().ok().copied().flatten().unwrap_or(stand_in));
        element.and(result)
    }
}
