//! Chooses each fragment's layout. Any choice is right, since lanes exchange what an operation needs in another; a good
//! one leaves them nothing to exchange.
//!
//! Fragments that are combined by elements, or that flow into each other, make a class with one layout. That is a sum's
//! if the class has one, else a factor's, and else the one that moves through memory best.

use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, ValueId, Values};
use wavefit_ir::matrix::{Layout, Side, TILE};
use wavefit_ir::op::Op;
use wavefit_ir::plan::ROW_ALIGNMENT;

use super::products::Product;
use super::type_of;
use crate::traits::Traits;
use crate::transform::Factor;

#[derive(Clone, Copy)]
pub struct Form {
    pub layout: Layout,
    /// The factor that it is for, perhaps once it is transposed.
    pub factor: Option<Factor>,
}

/// A forest, in which each value that is no root has its parent.
#[derive(Default)]
struct Classes(HashMap<ValueId, ValueId>);

impl Classes {
    fn of(&mut self, value: ValueId) -> ValueId {
        let root = std::iter::successors(Some(value), |own| self.0.get(own).copied()).last().unwrap_or(value);
        self.0.entry(value).and_modify(|parent| *parent = root);
        root
    }

    fn join(&mut self, a: ValueId, b: ValueId) {
        let (a, b) = (self.of(a), self.of(b));
        if a != b {
            self.0.insert(a.max(b), a.min(b));
        }
    }
}

pub fn choose(kernel: &Function, flows: &HashMap<InstId, Values>, traits: Traits) -> HashMap<ValueId, Form> {
    let (mut classes, mut forms) = (classes(kernel, flows), HashMap::new());
    let with_op = |op: Op| kernel.all_insts().filter(move |&inst| kernel.kind(inst) == InstKind::Op(op));
    for (operand, factor) in [(2, None), (0, Some(Factor::Left)), (1, Some(Factor::Right))] {
        for operands in with_op(Op::FragmentMma).map(|inst| kernel.operands(inst)) {
            let layout = Product::of(kernel.ty(operands[0]), traits).layout(factor);
            forms.entry(classes.of(operands[operand])).or_insert(Form { layout, factor });
        }
    }
    let ends = |inst| [kernel.operands(inst)[0], kernel.results(inst)[0]].map(|value| classes.of(value));
    let transposes = Vec::from_iter(with_op(Op::FragmentTranspose).map(ends).flat_map(|[a, b]| [[a, b], [b, a]]));
    let spread = |forms: &mut HashMap<ValueId, Form>| {
        while let Some([from, to]) =
            transposes.iter().find(|[from, to]| forms.contains_key(from) && !forms.contains_key(to))
        {
            forms.insert(*to, Form { layout: forms[from].layout.transposed(), ..forms[from] });
        }
    };
    spread(&mut forms);

    let fragments =
        Vec::from_iter(kernel.values().map(|(value, _)| value).filter(|&own| kernel.fragment(own).is_some()));
    // A layout that crosses a transposition must divide the sides there too.
    let mut kin = Classes(classes.0.clone());
    transposes.iter().for_each(|&[a, b]| kin.join(a, b));
    let mut families = HashMap::<ValueId, Values>::new();
    fragments.iter().for_each(|&own| families.entry(kin.of(own)).or_default().push(own));
    for &fragment in &fragments {
        if let hashbrown::hash_map::Entry::Vacant(entry) = forms.entry(classes.of(fragment)) {
            let is_transposed = |&own: &ValueId| classes.of(own) != classes.of(fragment);
            let family = &families[&kin.of(fragment)];
            entry.insert(Form {
                layout: for_memory(kernel, family, family.iter().any(is_transposed), traits),
                factor: None,
            });
            spread(&mut forms);
        }
    }
    fragments.into_iter().map(|fragment| (fragment, forms[&classes.of(fragment)])).collect()
}

fn classes(kernel: &Function, flows: &HashMap<InstId, Values>) -> Classes {
    let mut classes = Classes::default();
    for inst in kernel.all_insts() {
        let (operands, results) = (kernel.operands(inst), kernel.results(inst));
        let mut pairs = Vec::from_iter(operands.iter().rev().zip(flows.get(&inst).into_iter().flatten().rev()));
        match kernel.kind(inst) {
            InstKind::For(body) => pairs.extend(kernel.regions[body].params[1..].iter().zip(results)),
            InstKind::Map(_) => pairs.extend(operands.iter().map(|operand| (operand, &results[0]))),
            InstKind::Op(Op::FragmentMma) => pairs.push((&operands[2], &results[0])),
            InstKind::Op(op) if op.is_on_fragments() && op.facts().combiner.is_some() => {
                pairs.push((&operands[0], &results[0]))
            }
            _ => {}
        }
        pairs.into_iter().filter(|&(&own, _)| kernel.fragment(own).is_some()).for_each(|(&a, &b)| classes.join(a, b));
    }
    classes
}

/// Each lane has as many neighbours as one access can move, and neighbouring lanes go on along the row.
fn for_memory(kernel: &Function, fragments: &[ValueId], may_be_transposed: bool, traits: Traits) -> Layout {
    let types = fragments.iter().map(|&fragment| type_of(kernel, fragment));
    let lengths = types.clone().flat_map(|own| own.shape().into_iter().skip(usize::from(!may_be_transposed)));
    let column_bits = lengths.filter(|&length| length > 1).map(u32::trailing_zeros).min().unwrap_or(TILE.ilog2());
    let bytes = types.map(|own| own.element().bytes() as u32).min().unwrap_or(1);
    let lane_bits = traits.lanes().ilog2();
    // The lanes that the rows cannot take must fit in a row.
    let run_bits = (ROW_ALIGNMENT as u32 / bytes).ilog2().min(column_bits + TILE.ilog2() - lane_bits);
    let along_row = (column_bits - run_bits).min(lane_bits);
    Layout::new(Side::OWN.with_range(0, along_row..lane_bits), Side::OWN.with_range(run_bits, 0..along_row))
}
