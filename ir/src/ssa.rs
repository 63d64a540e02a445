//! Turns the builder's variables into SSA values.
//!
//! The builder records a variable as a private array with no dimensions. Here each read becomes the value last
//! written, and each `if` or loop that assigns a variable from outside it hands that on through its terminators:
//!
//! ```text
//! var s = 0; for i in 0..n { s += i; }     becomes     s2 = for i in 0..n carrying s1 = 0 { continue s1 + i }
//! ```
//!
//! A loop's every jump lists all of its variables, and so does every level of a nest. Where both are many, the variables
//! become elements of a private array instead, so that the IR grows with their sum and not their product.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
use hashbrown::{HashMap, HashSet};

use crate::function::{Array, Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use crate::op::Op;
use crate::{Scalar, sweep};

/// A loop may have more variables than this, or more jumps, but not both.
const MOST_OF_BOTH: usize = 128;
/// The levels through which more variables than that are handed on.
const MOST_LEVELS: usize = 16;

/// The function must hand no values on yet. `arrays` are the private ones of rank 0 that are no variables.
pub fn promote_variables(function: &mut Function, arrays: &HashSet<ValueId>) {
    let (body, mut promoter) = (function.body, Promoter::new(function, arrays));
    let crowded = promoter.crowded_variables();
    if !crowded.is_empty() {
        keep_in_arrays(function, &crowded);
        promoter = Promoter::new(function, arrays);
    }
    promoter.rewrite(body);
    sweep::drop_unused_flows(function);
}

/// Makes variables elements of arrays: one for each type, in each region that declares some.
fn keep_in_arrays(function: &mut Function, variables: &HashSet<ValueId>) {
    let mut places = HashMap::new();
    for region in Vec::from_iter(function.regions.keys()) {
        let (mut by_type, mut insts) = (Vec::<(Scalar, Vec<ValueId>)>::new(), Vec::new());
        for inst in std::mem::take(&mut function.regions[region].insts) {
            let Some(&variable) = function.results(inst).first().filter(|result| variables.contains(*result)) else {
                insts.push(inst);
                continue;
            };
            match by_type.iter_mut().find(|(ty, _)| *ty == function.ty(variable)) {
                Some((_, members)) => members.push(variable),
                None => by_type.push((function.ty(variable), vec![variable])),
            }
        }
        for (element, members) in by_type {
            let length = function.intern(members.len() as i64);
            let array = function.new_array(Array::new("variables", element, &[length], Space::Private));
            function.append(region, InstKind::Local, &[], &[array], function.location(insts[0]).cloned().as_ref());
            places.extend(
                members.into_iter().zip(0i64..).map(|(variable, index)| (variable, [array, function.intern(index)])),
            );
        }
        function.regions[region].insts.extend(insts);
    }
    for inst in Vec::from_iter(function.all_insts()) {
        if let Some(place) = function.operands(inst).first().and_then(|first| places.get(first)) {
            function.rewrite(inst, function.kind(inst), &[place, &function.operands(inst)[1..]].concat());
        }
    }
}

/// The bodies of the loops whose carried values some jump sets. Any other loop would only carry its first values, and
/// its text, which assigns nothing, would read back as a loop that carries none.
fn loops_that_carry(function: &Function) -> EntitySet<RegionId> {
    let (mut carrying, mut counted) = (EntitySet::new(), EntitySet::new());
    for inst in function.all_insts() {
        match function.kind(inst) {
            InstKind::For(body) => counted.insert(body),
            InstKind::Continue(body) => carrying.insert(body),
            // A `for` has one list for its carried values and its results.
            InstKind::Break(body) => counted.contains(body) && carrying.insert(body),
            _ => false,
        };
    }
    carrying
}

struct Promoter<'a> {
    function: &'a mut Function,
    arrays: &'a HashSet<ValueId>,
    carrying: EntitySet<RegionId>,
    /// For each region, the outer variables that its owner assigns, in the order of their declarations.
    assigned: HashMap<RegionId, Values>,
    /// The variables that too many levels would hand on. They are in none of the outer lists.
    too_deep: HashSet<ValueId>,
    /// The variables that hold fragments, which no array can.
    of_fragments: HashSet<ValueId>,
    /// How deep in regions each variable is declared.
    depths: SecondaryMap<ValueId, usize>,
    /// The value that a variable holds, or that stands for a read or a folded result.
    current: SecondaryMap<ValueId, PackedOption<ValueId>>,
}

impl<'a> Promoter<'a> {
    fn new(function: &'a mut Function, arrays: &'a HashSet<ValueId>) -> Self {
        let (body, carrying, (assigned, too_deep, depths, current)) =
            (function.body, loops_that_carry(function), Default::default());
        let of_fragment = |inst| match (function.kind(inst), function.operands(inst)) {
            (InstKind::Op(Op::Store), &[variable, value]) => function.fragment(value).map(|_| variable),
            _ => None,
        };
        let of_fragments = function.all_insts().filter_map(of_fragment).collect();
        let mut promoter = Promoter { function, arrays, carrying, assigned, too_deep, of_fragments, depths, current };
        promoter.find_assigned(body, 0);
        promoter
    }

    /// The variables that too many terminators would list.
    fn crowded_variables(&self) -> HashSet<ValueId> {
        let (function, mut crowded) = (&*self.function, self.too_deep.clone());
        for inst in function.all_insts() {
            let (InstKind::For(body) | InstKind::Loop(body)) = function.kind(inst) else { continue };
            // The compiler turns what leaves a kernel's serial loop into a `break`, so that counts too.
            let mut inner = HashSet::new();
            let leaves = |&jump: &InstId| match function.kind(jump) {
                InstKind::Break(target) | InstKind::Continue(target) => !inner.contains(&target),
                InstKind::Return => function.is_kernel,
                kind => {
                    inner.extend(kind.regions());
                    false
                }
            };
            let variables = &self.assigned[&body];
            if variables.len() > MOST_OF_BOTH
                && function.walk(&function.regions[body].insts).filter(leaves).count() > MOST_OF_BOTH
            {
                crowded.extend(variables.iter().filter(|&own| !self.of_fragments.contains(own)));
            }
        }
        crowded
    }

    fn variable(&self, values: &[ValueId]) -> Option<ValueId> {
        let is_cell = |array: &Array| array.space == Space::Private && array.dims.is_empty();
        let first = values.first().copied().filter(|&value| self.function.array(value).is_some_and(is_cell));
        first.filter(|value| !self.arrays.contains(value))
    }

    fn resolve(&self, values: &[ValueId]) -> Values {
        values.iter().map(|&value| self.current[value].expand().unwrap_or(value)).collect()
    }

    /// The variables that a region assigns just before it jumps, with the loop that it jumps to. Nothing between
    /// the two sees those values, so nothing there has to hand them on.
    fn parting_assignments(&self, region: RegionId) -> Option<(RegionId, Values)> {
        let function = &*self.function;
        let (&last, others) = function.regions[region].insts.split_last()?;
        let (InstKind::Break(target) | InstKind::Continue(target)) = function.kind(last) else { return None };
        let stores = others.iter().rev().take_while(|&&inst| function.kind(inst) == InstKind::Op(Op::Store));
        Some((target, stores.map_while(|&inst| self.variable(function.operands(inst))).collect()))
    }

    /// The variables from outside a region that may have new values at its end, or at a jump to it.
    fn find_assigned(&mut self, region: RegionId, depth: usize) -> Values {
        let (mut assigned, insts) = (Values::new(), self.function.regions[region].insts.clone());
        let mut ordinary = insts.len() - 1;
        if let Some((target, variables)) = self.parting_assignments(region) {
            ordinary -= variables.len();
            self.assigned.entry(target).or_default().extend(variables);
        }
        for &inst in &insts[..ordinary] {
            match self.function.kind(inst) {
                InstKind::Local => self.depths[self.function.results(inst)[0]] = depth,
                InstKind::Op(Op::Store) => assigned.extend(self.variable(self.function.operands(inst))),
                kind => {
                    let mut nested: Values =
                        kind.regions().flat_map(|region| self.find_assigned(region, depth + 1)).collect();
                    nested.sort_unstable();
                    nested.dedup();
                    if nested.len() > MOST_OF_BOTH {
                        let scalars = nested.iter().filter(|&own| !self.of_fragments.contains(own));
                        self.too_deep.extend(scalars.filter(|&&own| self.depths[own] + MOST_LEVELS <= depth));
                        nested.retain(|variable| !self.too_deep.contains(variable));
                    }
                    self.assigned.extend(kind.regions().map(|region| (region, nested.clone())));
                    assigned.extend(nested);
                }
            }
        }
        assigned.extend(self.assigned.remove(&region).unwrap_or_default());
        assigned.retain(|&mut variable| self.depths[variable] < depth);
        assigned
    }

    fn rewrite(&mut self, region: RegionId) {
        let parting = self.parting_assignments(region).map(|(_, variables)| variables).unwrap_or_default();
        let before = self.resolve(&parting);
        let mut insts = std::mem::take(&mut self.function.regions[region].insts);
        insts.retain(|&inst| self.rewrite_inst(inst, region));
        self.function.regions[region].insts = insts;
        self.assign(&parting, &before);
    }

    /// Whether the instruction stays.
    fn rewrite_inst(&mut self, inst: InstId, region: RegionId) -> bool {
        let kind = self.function.kind(inst);
        let mut operands = self.resolve(self.function.operands(inst));
        let result = self.function.results(inst).first().copied();
        let variable = self.variable(self.function.operands(inst));
        let replacement = match (kind, variable, result) {
            (InstKind::Local, ..) if self.variable(self.function.results(inst)).is_some() => return false,
            (InstKind::Op(Op::Store), Some(variable), _) => Some((variable, operands[1])),
            (InstKind::Op(Op::Load), Some(_), Some(result)) => Some((result, operands[0])),
            (InstKind::Op(op), _, Some(result)) => {
                let ty = self.function.ty(result);
                self.function.fold(op, &operands, ty).map(|folded| (result, folded))
            }
            _ => None,
        };
        if let Some((old, new)) = replacement {
            self.current[old] = new.into();
            return false;
        }
        match kind {
            InstKind::Yield => operands.extend(self.resolve(&self.assigned[&region])),
            InstKind::Map(body) => self.rewrite(body),
            InstKind::Break(body) | InstKind::Continue(body) => {
                operands = self.assigned.get(&body).map(|variables| self.resolve(variables)).unwrap_or_default();
            }
            InstKind::If(first, _) | InstKind::For(first) | InstKind::Loop(first) | InstKind::Parallel(first) => {
                let variables = self.assigned[&first].clone();
                let before = self.resolve(&variables);
                for nested in kind.regions() {
                    if self.carrying.contains(nested) {
                        operands.extend_from_slice(&before);
                        let carried = self.assign_fresh(&variables);
                        self.function.regions[nested].params.extend(carried);
                    } else {
                        self.assign(&variables, &before);
                    }
                    self.rewrite(nested);
                }
                if matches!(kind, InstKind::For(body) if !self.carrying.contains(body)) {
                    // Control gets past it only when its range is empty.
                    self.assign(&variables, &before);
                } else {
                    let results = self.assign_fresh(&variables);
                    self.function.set_results(inst, &results);
                }
            }
            _ => {}
        }
        self.function.rewrite(inst, kind, &operands);
        true
    }

    fn assign(&mut self, variables: &[ValueId], values: &[ValueId]) {
        for (&variable, &value) in variables.iter().zip(values) {
            self.current[variable] = value.into();
        }
    }

    fn assign_fresh(&mut self, variables: &[ValueId]) -> Values {
        let like = self.resolve(variables);
        let values: Values = like.iter().map(|&old| self.function.new_value(self.function.whole_type(old))).collect();
        self.assign(variables, &values);
        values
    }
}
