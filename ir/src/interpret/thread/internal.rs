//! The operations of thread IR that a thread carries out alone.

use super::{Slot, Slots, Thread, access};
use crate::ErrorKind;
use crate::function::InstId;
use crate::interpret::Machine;
use crate::op::Op;
use crate::rules::Checked;

impl Thread<'_> {
    pub(super) fn operate_internally(
        &self,
        machine: &mut Machine<'_>,
        op: Op,
        inst: InstId,
        operands: &[Slot],
    ) -> Checked<Slots> {
        let ids = self.ids.as_ref().ok_or(ErrorKind::Malformed { problem: "thread IR runs outside a launch" })?;
        let first = || operands[0].scalar().bits();
        let result = match op {
            Op::LoadWide | Op::StoreWide => return self.access_neighbours(machine, op, inst, operands),
            Op::AtomicAddWide => {
                let unaligned = [&operands[..2], &[Slot::exact(1u32.into())], &operands[2..]].concat();
                return self.access_neighbours(machine, Op::AtomicAdd, inst, &unaligned);
            }
            Op::LocalId => (ids.thread[first() as usize] as u32).into(),
            Op::GroupId => (ids.block[first() as usize] as u32).into(),
            Op::PerLane | Op::Settle => operands[0].scalar(),
            Op::LanesBelow => (first() & ((1 << (ids.number % machine.wave_size as usize)) - 1)).count_ones().into(),
            Op::ThreadMemory => 0u64.into(),
            _ => unreachable!("a thread does not carry out `{}` alone", op.spelling()),
        };
        Ok([Slot::exact(result)].into_iter().collect())
    }

    fn access_neighbours(&self, machine: &mut Machine<'_>, op: Op, inst: InstId, operands: &[Slot]) -> Checked<Slots> {
        let function = self.frame.function;
        let &[Slot::Array(view), index, alignment, ref stored @ ..] = operands else {
            return Err(ErrorKind::Malformed { problem: "a wide access has no address" });
        };
        let array = function.operands(inst)[0];
        let (ty, name) = (function.ty(array), function.array(array).map_or("", |array| &array.name));
        let mut olds = Slots::new();
        for place in 0..stored.len().max(function.results(inst).len()) {
            let index = Slot::exact((index.scalar().to_i64() + place as i64).into()).bounded();
            let ((_, position), element) = machine.memory.element(view, &[index], name)?;
            if place == 0 && !(position * ty.bytes()).is_multiple_of(alignment.scalar().bits() as usize) {
                return Err(ErrorKind::failed(format!("a wide access to `{name}` is not aligned as it says")));
            }
            let value = stored.get(place).map(|value| value.bounded());
            olds.push(Slot::exact(access(op, element, ty, value.as_slice()).0));
        }
        Ok(olds)
    }
}
