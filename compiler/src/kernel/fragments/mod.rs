//! Lowers fragments, so that no later pass meets one.
//!
//! On a GPU a fragment becomes each lane's own elements, in a layout that suits its uses. On the CPU it becomes an
//! array, which the wave's first lane works on.

mod arrays;
mod exchange;
mod lanes;
mod layouts;
mod memory;
mod products;

use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{Fragment, Scalar};

use crate::analysis::{Definitions, flows};
use crate::traits::Traits;
use crate::transform::Cursor;

/// What stands for fragments on a target.
trait Representation {
    /// Builds an operation on fragments, or a map.
    fn operate(&mut self, cursor: &mut Cursor<'_>, inst: InstId);
    /// Hands the first fragment of each pair to the second, all at once, and gives the scalars that carry them.
    fn send(&mut self, cursor: &mut Cursor<'_>, pairs: &[[ValueId; 2]]) -> Values;
    /// Defines a fragment that was sent, and gives the new scalars that take it.
    fn receive(&mut self, cursor: &mut Cursor<'_>, fragment: ValueId) -> Values;
}

pub fn has_fragments(function: &Function, insts: &[InstId]) -> bool {
    function.walk(insts).any(|inst| function.kind(inst).is_on_fragments())
}

pub fn lower_fragments(kernel: &mut Function, traits: Traits) {
    let (definitions, flows) = (Definitions::of(kernel), flows(kernel));
    let forms = if traits.claims_spans { HashMap::new() } else { layouts::choose(kernel, &flows, traits) };
    for_each_loop(kernel, |cursor, parallel, insts| {
        let body = cursor.region;
        // Whatever else is left of the fragments, their loop still needs whole waves.
        cursor.effect(Op::WaveBarrier, &[]);
        let mut representation: Box<dyn Representation> = match traits.claims_spans {
            true => Box::new(arrays::Arrays::shared(cursor, (parallel, body), &insts, traits)),
            false => Box::new(lanes::Lanes::new(cursor, &forms, &definitions, traits)),
        };
        Walker { representation: &mut *representation, flows: &flows }.insts(cursor, insts);
    });
}

/// Makes private arrays and plain loops of them, which are in the language and have derivatives.
pub fn spell_out_fragments(kernel: &mut Function) {
    let flows = flows(kernel);
    for_each_loop(kernel, |cursor, _, insts| {
        let representation = &mut arrays::Arrays::private(cursor, &insts);
        Walker { representation, flows: &flows }.insts(cursor, insts);
    });
}

/// Empties each parallel loop that has fragments. `rebuild` gets a cursor in it, the loop, and its instructions.
fn for_each_loop(kernel: &mut Function, mut rebuild: impl FnMut(&mut Cursor<'_>, InstId, Vec<InstId>)) {
    for parallel in Vec::from_iter(kernel.all_insts()) {
        if let InstKind::Parallel(region) = kernel.kind(parallel)
            && has_fragments(kernel, &[parallel])
        {
            let (insts, at) = (std::mem::take(&mut kernel.regions[region].insts), kernel.location(parallel).cloned());
            rebuild(&mut Cursor { function: kernel, region, at }, parallel, insts);
        }
    }
}

struct Walker<'a> {
    representation: &'a mut dyn Representation,
    flows: &'a HashMap<InstId, Values>,
}

impl Walker<'_> {
    fn insts(&mut self, cursor: &mut Cursor<'_>, insts: Vec<InstId>) {
        for inst in insts {
            let kind = cursor.function.kind(inst);
            cursor.at = cursor.function.location(inst).cloned().or(cursor.at.take());
            if kind.is_on_fragments() {
                self.representation.operate(cursor, inst);
                continue;
            }
            if let Some(receivers) = self.flows.get(&inst) {
                self.send(cursor, inst, receivers);
            }
            kind.regions().for_each(|region| self.region(cursor, region));
            cursor.function.regions[cursor.region].insts.push(inst);
            let results = self.receive(cursor, cursor.function.results(inst).into());
            cursor.function.set_results(inst, &results);
        }
    }

    fn region(&mut self, outer: &mut Cursor<'_>, region: RegionId) {
        let insts = std::mem::take(&mut outer.function.regions[region].insts);
        let cursor = &mut Cursor { function: outer.function, region, at: outer.at.clone() };
        cursor.function.regions[region].params = self.receive(cursor, cursor.function.regions[region].params.clone());
        self.insts(cursor, insts);
    }

    /// In each list, the scalars that stand for fragments come after the others.
    fn send(&mut self, cursor: &mut Cursor<'_>, inst: InstId, receivers: &[ValueId]) {
        let (function, mut operands) = (&*cursor.function, Values::from(cursor.function.operands(inst)));
        let sent = operands[operands.len() - receivers.len()..].iter().zip(receivers);
        let pairs =
            Vec::from_iter(sent.map(|(&from, &to)| [from, to]).filter(|pair| function.fragment(pair[0]).is_some()));
        operands.retain(|&mut value| function.fragment(value).is_none());
        operands.extend(self.representation.send(cursor, &pairs));
        cursor.function.rewrite(inst, cursor.function.kind(inst), &operands);
    }

    fn receive(&mut self, cursor: &mut Cursor<'_>, values: Values) -> Values {
        let (fragments, mut scalars): (Values, Values) =
            values.into_iter().partition(|&value| cursor.function.fragment(value).is_some());
        scalars.extend(fragments.into_iter().flat_map(|fragment| self.representation.receive(cursor, fragment)));
        scalars
    }
}

fn type_of(function: &Function, fragment: ValueId) -> Fragment {
    function.fragment(fragment).expect("the verifier has seen to it that it is a fragment")
}

/// Where a fragment lies in an array.
struct Window {
    /// The array, and its indices but for the last two.
    outer: Values,
    /// Those two, as `i64`, and the lengths of their axes.
    corner: [ValueId; 2],
    lengths: [ValueId; 2],
}

impl Window {
    fn of(cursor: &mut Cursor<'_>, access: InstId) -> Window {
        let (array, indices, _) = cursor.function.place(access);
        let (dims, first) = (cursor.function.dims(array), indices.len() - 2);
        let (outer, lengths) = ([&[array], &indices[..first]].concat().into(), [dims[first], dims[first + 1]]);
        let corner = [indices[first], indices[first + 1]].map(|mut index| {
            // Wrapping would bring it back to the array's start.
            if cursor.ty(index) == Scalar::U64 {
                index = cursor.binary(Op::Min, index, i64::MAX);
            }
            cursor.cast(index, Scalar::I64)
        });
        Window { outer, corner, lengths }
    }

    fn place(&self, indices: [ValueId; 2]) -> Values {
        [&self.outer[..], &indices].concat().into()
    }

    /// Whether so many indices from one on are all within an axis.
    fn has(&self, cursor: &mut Cursor<'_>, axis: usize, first: ValueId, count: u32) -> ValueId {
        let (starts_within, last_start) = (cursor.binary(Op::Ge, first, 0), cursor.sub(self.lengths[axis], count));
        let ends_within = cursor.op(Op::Le, &[first, last_start]);
        cursor.and(starts_within, ends_within)
    }

    /// Whether all of a fragment of this shape is within the array.
    fn is_whole(&self, cursor: &mut Cursor<'_>, shape: [u32; 2]) -> ValueId {
        let [rows, columns] = [0, 1].map(|axis| self.has(cursor, axis, self.corner[axis], shape[axis]));
        cursor.and(rows, columns)
    }
}

/// Copies a map's body for one element, and gives its value.
fn apply_map(cursor: &mut Cursor<'_>, body: RegionId, arguments: &[ValueId], ty: Scalar) -> ValueId {
    let (mut cloner, region) = (crate::transform::Cloner::default(), cursor.function.regions[body].clone());
    let (&end, others) = region.insts.split_last().expect("a region has a terminator");
    cloner.bind(&region.params, arguments);
    others.iter().for_each(|&inst| cloner.inst(cursor, inst));
    // After a loop that never ends, there is none.
    let element = cursor.function.operands(end).first().map(|&element| cloner.value(element));
    element.unwrap_or_else(|| cursor.function.zero(ty))
}

/// `sum + a * b`, in the type of the sum.
fn multiply_add(cursor: &mut Cursor<'_>, factors: [ValueId; 2], sum: ValueId) -> ValueId {
    let [a, b] = factors.map(|factor| cursor.cast(factor, cursor.ty(sum)));
    if cursor.ty(sum).is_float() {
        return cursor.op(Op::Fma, &[a, b, sum]);
    }
    let product = cursor.mul(a, b);
    cursor.add(sum, product)
}
