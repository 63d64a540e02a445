//! Puts a derived kernel back in the language: aliases become views again, and external functions calls.

use hashbrown::HashMap;
use wavefit_ir::function::{Array, FuncId, Function, InstId, InstKind, Provision, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::views::{Axes, Part};
use wavefit_ir::{Module, Result, Scalar, sweep};

use crate::transform::{Cursor, inline_calls, rewrite};

pub fn finish(module: &Module, mut derived: Function) -> Result<Function> {
    sweep::drop_dead_code(&mut derived);
    // Copying folds branches on constants, and leaves the original's instructions behind.
    let mut kernel = inline_calls(module, &derived, &[], None)?;
    sweep::drop_dead_code(&mut kernel);
    let mut bases = HashMap::new();
    rewrite(&mut kernel, |cursor, inst| {
        let (kind, operands) = (cursor.function.kind(inst), Values::from(cursor.function.operands(inst)));
        match kind {
            InstKind::Op(Op::CallPure) => {
                let callee = FuncId::from_u32(cursor.known(operands[0])? as u32);
                cursor.function.rewrite(inst, InstKind::Call(callee), &operands[1..]);
            }
            InstKind::Local => {
                let array = cursor.function.results(inst)[0];
                if let Some(Space::Provided(Provision::Alias | Provision::Field)) = cursor.function.space(array) {
                    bases.insert(array, operands[0]);
                    return Some(Values::new());
                }
            }
            _ if kind.effect().is_some_and(Effect::has_place) => through_view(cursor, inst, *bases.get(&operands[0])?),
            _ => {}
        }
        None
    });
    Ok(kernel)
}

/// Makes an access to an alias one to a view of its base. A constant column is in the view, so that the compiler can tell
/// the fields of a struct apart again.
fn through_view(cursor: &mut Cursor<'_>, inst: InstId, base: ValueId) {
    let (kind, mut operands) = (cursor.function.kind(inst), Values::from(cursor.function.operands(inst)));
    let (alias, unknown) =
        (cursor.function.array(operands[0]).expect("it is an array").clone(), cursor.function.intern(false));
    let rank = alias.dims.len();
    let view = |cursor: &mut Cursor<'_>, kind, operands: &[ValueId], rank| {
        let dims = Values::from_elem(unknown, rank);
        let view = cursor.function.new_array(Array { dims, space: Space::View, ..alias.clone() });
        cursor.push(kind, operands, &[view]);
        view
    };
    operands[0] = view(cursor, InstKind::Reinterpret, &[base], rank);
    if rank > 0 && cursor.known(operands[rank]).is_some() {
        let column = cursor.cast(operands.remove(rank), Scalar::I64);
        let parts = Vec::from_iter(std::iter::repeat_n(Part::All, rank - 1).chain([Part::Index(column)]));
        operands[0] = view(cursor, InstKind::View(Axes::of(&parts)), &[operands[0], column], rank - 1);
    }
    cursor.function.rewrite(inst, kind, &operands);
}
