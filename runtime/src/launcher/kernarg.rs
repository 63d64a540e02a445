//! Packs a task's arguments. A repeated launch writes only those that can have changed.

use wavefit_ir::Constant;
use wavefit_ir::plan::{self, ArgumentSource, KernelArgument};

use super::{Arguments, Launcher};
use crate::geometry::Geometry;

/// Whether it follows from more than the arrays and the geometry.
pub(super) fn can_change(source: ArgumentSource) -> bool {
    use ArgumentSource::*;
    match source {
        Register(_) | Multiplier(..) | Shift(..) | State(_) | Reports => true,
        Address(_) | Stride(..) | Extent(_) | Blocks(_) | Grid(_) => false,
    }
}

impl<T> Launcher<T> {
    #[inline]
    pub(super) fn pack(&mut self, task: usize, argument: Arguments<'_, '_>) {
        let mut kernarg = std::mem::take(&mut self.tasks[task].kernarg);
        if let Some((geometry, place)) = &self.tasks[task].launch {
            let loaded = &self.tasks[task].loaded[*place];
            let mut stale = &loaded.changing;
            if kernarg.is_empty() {
                stale = &loaded.entry.arguments;
                kernarg.resize(stale.last().map_or(0, |last| last.offset + last.size) as usize, 0);
            }
            for &KernelArgument { source, offset, size } in stale {
                let (bytes, place) =
                    (self.value(source, geometry, argument).to_le_bytes(), &mut kernarg[offset as usize..]);
                // Copies of a known length are single moves.
                match size as usize {
                    4 => place[..4].copy_from_slice(&bytes[..4]),
                    8 => place[..8].copy_from_slice(&bytes),
                    size => place[..size].copy_from_slice(&bytes[..size]),
                }
            }
        }
        self.tasks[task].kernarg = kernarg;
    }

    fn value(&self, source: ArgumentSource, geometry: &Geometry, argument: Arguments<'_, '_>) -> u64 {
        let reciprocal = |register, ty| plan::reciprocal(Constant::from_bits(ty, self.registers.get(register)));
        match source {
            ArgumentSource::Register(register) => self.registers.get(register),
            ArgumentSource::Multiplier(register, ty) => reciprocal(register, ty).0.into(),
            ArgumentSource::Shift(register, ty) => reciprocal(register, ty).1.into(),
            ArgumentSource::Address(parameter) => self.provisions.array(parameter, argument).address(),
            // A task gives an array of rank 0 an axis.
            ArgumentSource::Stride(parameter, axis) => {
                self.provisions.array(parameter, argument).strides().get(axis).map_or(0, |&stride| stride as u64)
            }
            ArgumentSource::State(offset) => self.state.as_ref().map_or(0, |state| state.address) + offset,
            ArgumentSource::Reports => self.reports.as_ref().map_or(0, |reports| reports.buffer.address),
            ArgumentSource::Extent(axis) => geometry.extents[axis],
            ArgumentSource::Blocks(axis) => geometry.blocks[axis],
            ArgumentSource::Grid(axis) => geometry.grid[axis].into(),
        }
    }
}
