//! The arrays that a run provides by itself: temporaries, constant tables, and views of bytes as other types.
//!
//! Each is kept while its shape and its address stay the same, so a repeated run works no facts out again.

use std::sync::Arc;

use smallvec::SmallVec;
use wavefit_ir::plan::{Plan, Provided, Provider, Register, row_major_strides};
use wavefit_ir::{ErrorKind, Scalar};

use super::{Arguments, Launcher, array};
use crate::array::dense_bytes;
use crate::pool::Lease;
use crate::{Array, ArrayError, Grain, Pool, RunError, Stream, facts};

pub(super) struct Provisions {
    /// The place of the first.
    first: usize,
    /// Only a table keeps its memory alive. One that has not been provided is empty.
    arrays: Vec<Array>,
    /// What each was last made from: a temporary's address, or the identity of an alias's array.
    origins: Vec<Option<u64>>,
    leases: Vec<Option<Lease>>,
    /// Where the current run's leases come from.
    pool: Option<Arc<Pool>>,
}

impl Provisions {
    pub fn new(driver: &Arc<dyn crate::driver::Driver>, plan: &Plan) -> Result<Provisions, RunError> {
        let empty = |own: &Provided| Array::allocate(driver, own.ty, &vec![0; own.rank.max(1)]);
        Ok(Provisions {
            first: plan.signature.parameters.len(),
            arrays: plan.provided.iter().map(empty).collect::<Result<_, _>>()?,
            origins: vec![None; plan.provided.len()],
            leases: plan.provided.iter().map(|_| None).collect(),
            pool: None,
        })
    }

    /// The array at a place among the parameters and then these.
    #[inline]
    pub fn array<'s, 'a: 's>(&'s self, place: usize, argument: Arguments<'_, 'a>) -> &'s Array {
        place.checked_sub(self.first).map_or_else(|| array(argument(place)), |number| &self.arrays[number])
    }

    pub fn all(&self) -> &[Array] {
        &self.arrays
    }

    /// Whether their lengths leave tasks free to be small.
    pub fn are_small(&self) -> bool {
        self.arrays.iter().flat_map(Array::shape).all(|&length| facts::are_small(&[length as u64]))
    }

    #[inline]
    pub fn end_run(&mut self) {
        if let Some(pool) = self.pool.take() {
            self.leases.iter_mut().filter_map(Option::take).for_each(|lease| pool.give_back(lease));
        }
    }
}

impl<T> Launcher<T> {
    fn shape_in(&self, registers: &[Register]) -> SmallVec<[usize; 4]> {
        registers.iter().map(|&register| self.registers.get(register) as usize).collect()
    }

    /// Whether providing an array would change its shape.
    pub(super) fn reshapes(&self, number: usize, shape: &[Register]) -> bool {
        self.provisions.arrays[number].shape() != &self.shape_in(shape)[..]
    }

    pub(super) fn provide(
        &mut self,
        plan: &Plan,
        (number, shape): (usize, &[Register]),
        argument: Arguments<'_, '_>,
        stream: &Stream,
    ) -> Result<(), RunError> {
        let (own, shape) = (&plan.provided[number], self.shape_in(shape));
        let at_place = |error: RunError| match error {
            RunError::Device(error) => RunError::Task(error, own.location.clone()),
            RunError::Array(ArrayError::View { reason }) => ErrorKind::failed(reason).at(own.location.as_ref()).into(),
            other => {
                ErrorKind::failed(format!("`{}` cannot be made: {other}", own.name)).at(own.location.as_ref()).into()
            }
        };
        let origin = match own.provider {
            Provider::Pool => self.lease(number, own.ty, &shape, stream).map_err(at_place)?,
            Provider::Table(_) => 0,
            Provider::Alias(base) | Provider::Field(base) => self.provisions.array(base, argument).identity,
        };
        if self.provisions.origins[number] != Some(origin) || self.provisions.arrays[number].shape() != &shape[..] {
            self.provisions.arrays[number] = self.make(own, origin, &shape, argument).map_err(at_place)?;
            self.provisions.origins[number] = Some(origin);
            self.forget_facts();
        }
        Ok(())
    }

    /// The address of memory for a temporary, which is the run's until it ends.
    fn lease(&mut self, number: usize, ty: Scalar, shape: &[usize], stream: &Stream) -> Result<u64, RunError> {
        let (bytes, Provisions { leases, pool, .. }) = (dense_bytes(ty, shape)? as u64, &mut self.provisions);
        if let Some(held) = leases[number].as_ref().filter(|held| held.buffer.bytes >= bytes) {
            return Ok(held.buffer.address);
        }
        let pool = pool.get_or_insert_with(|| {
            if self.captured.is_some() { stream.pool_of_capture() } else { Arc::clone(&self.pool) }
        });
        leases[number].take().into_iter().for_each(|outgrown| pool.give_back(outgrown));
        let is_for_graph = self.captured.is_some() || stream.is_captured_by_host()?;
        Ok(leases[number].insert(pool.take(&self.driver, stream.order(), bytes, is_for_graph)?).buffer.address)
    }

    #[cold]
    fn make(
        &self,
        own: &Provided,
        origin: u64,
        shape: &[usize],
        argument: Arguments<'_, '_>,
    ) -> Result<Array, RunError> {
        match own.provider {
            // SAFETY: the lease has these bytes, and the array is used only while a lease with this address is held.
            Provider::Pool => unsafe {
                Array::borrow(&self.driver, origin, own.ty, shape, &row_major_strides(shape), Grain::Coarse, None)
            },
            Provider::Table(ref contents) => {
                let bytes = contents.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(own.ty.bytes()));
                let table = Array::allocate(&self.driver, own.ty, shape)?;
                table.write_bytes(&Vec::from_iter(bytes)).map(|()| table)
            }
            Provider::Alias(place) | Provider::Field(place) => {
                let base = self.provisions.array(place, argument);
                // SAFETY: it is used only in runs that are given that array.
                let mut alias = unsafe { base.unowned() }.reinterpret(&own.name, own.ty)?;
                alias.facts = base.facts.of_alias(alias.facts, place, matches!(own.provider, Provider::Field(_)));
                Ok(alias)
            }
        }
    }
}
