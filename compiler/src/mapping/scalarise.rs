//! Makes plain values of a private array that only straight code accesses, at constant indices. Promotion leaves many such.

use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, ValueId, Values};
use wavefit_ir::op::Op;

use crate::analysis::{accesses_by_array, is_private};
use crate::transform::rewrite;

pub fn scalarise_private_arrays(function: &mut Function) {
    let Some((parallel, body)) = function.parallel_loop() else { return };
    let element = |function: &Function, access: InstId| {
        let is_plain = matches!(function.kind(access), InstKind::Op(Op::Load | Op::Store));
        let indices = function.place(access).1.iter().map(|&index| Some(function.constant(index)?.integer()));
        indices.collect::<Option<Vec<_>>>().filter(|_| is_plain)
    };
    let insts = function.regions[body].insts.clone();
    let mut straight = HashMap::new();
    for (array, all) in accesses_by_array(function, &[parallel]) {
        let is_own = insts.iter().any(|&inst| function.results(inst) == [array]) && is_private(function, array);
        let elements =
            all.iter().map(|&access| Some((access, element(function, access).filter(|_| insts.contains(&access))?)));
        straight.extend(elements.collect::<Option<Vec<_>>>().filter(|_| is_own).unwrap_or_default());
    }
    let mut values = HashMap::<(ValueId, &[i128]), ValueId>::new();
    rewrite(function, |cursor, inst| {
        let (key, (array, _, stored)) = (&straight.get(&inst)?[..], cursor.function.place(inst));
        if let &[value] = stored {
            values.insert((array, key), value);
            return Some(Values::new());
        }
        let zero = cursor.function.zero(cursor.ty(array));
        Some(Values::from_slice(&[values.get(&(array, key)).copied().unwrap_or(zero)]))
    });
}
