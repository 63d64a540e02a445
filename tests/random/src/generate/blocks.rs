//! What the threads of a block or a wave do together. It is made only where all of them are sure to arrive.

use wavefit::Scalar;
use wavefit_ir::op::Class;

use super::arrays::{Access, Array, Combine, Content, Part};
use super::expressions::{convert, without_negative_zero};
use super::scope::{Binding, Dim, Leaves, Together};
use super::{Generator, Rule, when};
use crate::Feature;

/// Up to here every whole number is a value of the float type.
fn exact_limit(ty: Scalar) -> usize {
    match ty {
        Scalar::BF16 => 256,
        Scalar::F16 => 2048,
        _ => 1 << 24,
    }
}

impl<'c> Generator<'c> {
    pub(super) fn position_in_block(&mut self, ty: Scalar) -> String {
        let (axis, waves) = (self.choices.within(0..=self.scope.block.len() - 1), self.scope.has_waves);
        let text = self.choices.weighted(&[
            (3, format!("thread_id({axis})")),
            (2, format!("block_id({axis})")),
            (when(waves, 2), "lane_id()".into()),
            (when(waves, 1), "wave_size()".into()),
        ]);
        convert(text, Scalar::I64, ty)
    }

    pub(super) fn cooperation(&mut self) -> String {
        let (scope, is_block) = (&self.scope, self.scope.together == Together::Block);
        let may_nest = scope.nesting < 2 && self.statements_left > 0;
        let rules: [(u32, Rule<'c>); _] = [
            (when(is_block, 8), |this| this.reduction("block", this.scope.block.iter().product())),
            (when(scope.has_waves, 6), |this| this.reduction("wave", 64)),
            (when(scope.has_waves, 6), Self::wave_exchange),
            (when(is_block, 7), Self::shared_array),
            (when(is_block && scope.in_task(), 1), Self::global_exchange),
            (when(may_nest, 2), Self::uniform_branch),
            (when(may_nest && scope.most_trips() >= 3, 3), Self::uniform_loop),
            (when(self.may_call(), 2), Self::cooperative_call),
        ];
        self.choices.weighted(&rules)(self)
    }

    fn reduction(&mut self, group: &str, threads: usize) -> String {
        let function =
            self.choices.weighted(&[(2, "sum"), (1, "min"), (1, "max"), (when(group == "block", 2), "scan_add")]);
        let ty = Some(self.ty(Class::Number)).filter(|&ty| exact_limit(ty) >= threads).unwrap_or(Scalar::F32);
        let value = match function {
            "min" | "max" => without_negative_zero(format!("{group}_{function}({})", self.shallow(ty)), ty),
            _ if ty.is_float() => {
                format!("{group}_{function}({})", self.whole_float(ty, (exact_limit(ty) / threads).min(100)))
            }
            _ => format!("{group}_{function}({})", self.shallow(ty)),
        };
        self.bind(ty, &value)
    }

    fn wave_exchange(&mut self) -> String {
        let (ty, value) = match self.choices.weighted(&[(3, "shuffle"), (1, "ballot"), (1, "any"), (1, "all")]) {
            "shuffle" => {
                let (ty, lane_type) = (self.ty(Class::Any), self.ty(Class::Integer));
                let lane = match self.choices.pick_any(&["lane_id() ^ 1", "lane_id() + 1", "lane_id() ^ 32", "0"]) {
                    Some(lane) if !self.choices.percent(60) => lane.into(),
                    _ => self.shallow(lane_type),
                };
                (ty, format!("wave_shuffle({}, {lane})", self.shallow(ty)))
            }
            "ballot" => (Scalar::U64, format!("wave_ballot({})", self.condition())),
            vote => (Scalar::Bool, format!("wave_{vote}({})", self.condition())),
        };
        self.bind(ty, &value)
    }

    /// The statements of a branch or a loop that the threads go through together. No jump may leave it.
    fn body_together(&mut self, together: Together) -> String {
        self.scoped(|this| {
            this.scope.nesting += 1;
            this.scope.together = together;
            this.scope.loops.clear();
            let outer = this.scope.variables.clone();
            this.statements(85, 3) + &this.keep_latest(&outer)
        })
    }

    fn uniform_branch(&mut self) -> String {
        let is_block = self.scope.together == Together::Block;
        let forms = [(2, "arguments"), (when(is_block, 2), "block"), (when(self.scope.has_waves, 2), "wave")];
        let (condition, together) = match self.choices.weighted(&forms) {
            "arguments" => (self.limited(Scalar::Bool, 2, Leaves::Arguments), self.scope.together),
            "block" => (format!("block_id({}) % 2 == 0", self.scope.block.len() - 1), Together::Block),
            _ => (format!("wave_any({})", self.condition()), Together::Wave),
        };
        let otherwise = self.several(30, 1, |this| format!("}} else {{\n{}", this.body_together(together))).concat();
        format!("if {condition} {{\n{}{otherwise}}}\n", self.body_together(together))
    }

    fn uniform_loop(&mut self) -> String {
        let name = self.name("k");
        let end = if self.choices.percent(50) { self.below(4, Scalar::I64, Leaves::Arguments) } else { "2".into() };
        self.scoped(|this| {
            this.scope.enter_loop(3);
            this.scope.bind(&name, Scalar::I64, Binding::Index);
            format!("for {name} in 0..{end} {{\n{}}}\n", this.body_together(this.scope.together))
        })
    }

    /// A barrier, where a loop's last trip may still be reading what this one is about to write.
    fn barrier_between_trips(&mut self) -> &'static str {
        self.note_if(self.scope.in_loop, Feature::BarrierInLoop);
        if self.scope.in_loop { "barrier();\n" } else { "" }
    }

    /// Declares a shared array, fills it, changes it between barriers, and leaves it to be read.
    fn shared_array(&mut self) -> String {
        self.note(Feature::SharedArray);
        let combination = self.choices.percent(40).then(|| self.combination());
        let ty = combination.map_or_else(|| self.ty(Class::Any), |(ty, _)| ty);
        let dims = self.scope.block.iter().map(|&threads| Dim::constant(threads)).collect();
        let mut array = Array::local(self.name("s"), ty, dims, Access::Read);
        let ids: Vec<_> = (0..array.dims.len()).map(|axis| format!("thread_id({axis})")).collect();
        let own = format!("{}[{}]", array.name, ids.join(", "));

        let is_summed = ty.is_float() && matches!(combination, Some((_, Combine::Sum)));
        let first = match combination {
            Some(_) if is_summed => self.whole_float(ty, 15),
            Some(_) => self.number(ty),
            None => self.shallow(ty),
        };
        let wait = self.barrier_between_trips();
        let mut text = format!("shared {}: {};\n{wait}{own} = {first};\n", array.name, array.type_text());
        if (combination.is_none() || ty.is_integer()) && Class::Atomic.admits(ty) {
            text += &self.several(20, 1, |this| this.atomic_with_result(&own, ty)).concat();
        }
        text += "barrier();\n";
        if let Some((_, combine)) = combination {
            self.note(Feature::SharedAtomic);
            array.access = Access::Combine(combine);
            text += &self.scoped(|this| {
                this.scope.arrays.push(array.clone());
                format!("{{\n{}{}}}\nbarrier();\n", this.combining_atomic(), this.statements(30, 1))
            });
            array.access = Access::Read;
        }
        let rounds = self.several(25, 2, |this| {
            let (name, other) = (this.name("u"), this.any_element(&array).text);
            format!("let {name} = {other};\nbarrier();\n{own} = {name};\nbarrier();\n")
        });
        let element = self.any_element(&array).text;
        self.scope.arrays.push(array);
        text + &rounds.concat() + &self.bind(ty, &element)
    }

    /// Passes a value to another thread of the block through global memory.
    fn global_exchange(&mut self) -> String {
        self.note(Feature::GlobalExchangeInBlock);
        let (ty, axes) = (self.ty(Class::Any), self.scope.axes.clone());
        let global = self.add_global(ty, axes.iter().map(|axis| axis.dim.clone()).collect(), Content::Any);
        let array = self.claim(global, Access::Exclusive, Part::Whole);
        let mut indices: Vec<_> = axes.into_iter().map(|axis| axis.text).collect();
        let own = self.place(&array, indices.clone()).text;
        let axis = self.scope.block.len() - 1;
        if let Some(last) = indices.last_mut() {
            *last += &format!(" + {} - 2 * thread_id({axis})", self.scope.block[axis] - 1);
        }
        let (mirrored, wait) = (self.place(&array, indices).text, self.barrier_between_trips());
        format!("{wait}{own} = {};\nbarrier();\n{}", self.shallow(ty), self.bind(ty, &mirrored))
    }
}
