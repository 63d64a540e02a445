//! Declarations, assignments and control flow, the same in a task, between tasks and in a function.

use wavefit::Scalar;
use wavefit_ir::op::Class;

use super::arrays::{Access, Array};
use super::expressions::convert;
use super::indices::Place;
use super::scope::{Binding, Counter, Dim, Leaves, Level, Loop, Together, Variable};
use super::values::{literal, whole_number};
use super::{Generator, Rule, when};
use crate::Feature;

const MOST_TASKS: usize = 4;

impl<'c> Generator<'c> {
    /// Up to `most` statements, in the current scope.
    pub(super) fn statements(&mut self, chance: u32, most: usize) -> String {
        self.several(chance, most.min(self.statements_left), Self::statement).concat()
    }

    fn statement(&mut self) -> String {
        self.statements_left = self.statements_left.saturating_sub(1);
        let scope = &self.scope;
        let (is_serial, is_free) = (scope.level == Level::Serial, scope.leaves == Leaves::Anything);
        let may_nest = scope.nesting < 3 && self.statements_left > 0;
        let may_loop = may_nest && scope.most_trips() >= 3;
        let has_variable = scope.variables.iter().any(|variable| variable.binding == Binding::Var);
        let may_combine =
            scope.in_kernel() || scope.arrays.iter().any(|array| matches!(array.access, Access::Combine(_)));
        let rules: [(u32, Rule<'c>); _] = [
            (if scope.nesting == 0 { 24 } else { 8 }, Self::declaration),
            (when(has_variable, if scope.nesting == 0 { 10 } else { 30 }), Self::assignment),
            (16, Self::store),
            (when(may_nest, if is_free { 12 } else { 5 }), Self::branches),
            (when(may_loop, 9), Self::for_loop),
            (when(may_loop && is_free, 5), Self::counted_loop),
            (when(is_free && !scope.loops.is_empty(), if scope.in_loop { 14 } else { 3 }), |this| {
                this.guarded(Self::jump)
            }),
            (when(is_free && scope.results.is_some(), 4), |this| this.guarded(Self::early_return)),
            (when(is_free && scope.repeats < 1500, 5), Self::private_array),
            (when(self.may_call(), 5), Self::call_statement),
            (when(may_combine, if is_serial { 2 } else { 12 }), Self::combining_atomic),
            (when(is_free && scope.in_kernel(), 4), Self::exclusive_atomic),
            (when(scope.in_task(), 3), Self::append),
            (when(is_free, 1), Self::fence),
            (when(is_free && scope.repeats <= 600, 3), Self::print),
            (when(is_free, 3), Self::assertion),
            (when(scope.together > Together::Alone, 70), Self::cooperation),
            (when(is_serial && self.tasks < MOST_TASKS, if scope.nesting == 0 { 2 } else { 45 }), Self::task),
        ];
        self.choices.weighted(&rules)(self)
    }

    /// The statements of a branch or a loop that threads may go through apart.
    pub(super) fn body(&mut self) -> String {
        self.scoped(|this| {
            this.scope.nesting += 1;
            this.scope.together = Together::Alone;
            let outer = this.scope.variables.clone();
            let text = this.statements(97, 1) + &this.statements(45, 3) + &this.keep_latest(&outer);
            text + &this.last_exit()
        })
    }

    /// Stores the last value that a body bound, or folds it into an outer variable. Unused, it would test nothing.
    pub(super) fn keep_latest(&mut self, outer: &[Variable]) -> String {
        let is_outer = |variable: &Variable| outer.iter().any(|own| own.name == variable.name);
        let bound = self.scope.variables_that(|variable| variable.binding != Binding::Index && !is_outer(variable));
        let Some(Variable { name, ty, .. }) = bound.into_iter().next() else { return String::new() };
        let targets = self.scope.variables_that(|variable| variable.binding == Binding::Var && is_outer(variable));
        let keep = |this: &mut Self| {
            let variable = this.choices.pick_any(&targets).map(|target| Place { text: target.name, ty: target.ty });
            let Some(place) = variable.or_else(|| this.exclusive_element(ty)) else { return String::new() };
            let operator = this.arithmetic.operators(place.ty).first().unwrap_or(&"");
            format!("{} {operator}= {};\n", place.text, convert(name.clone(), ty, place.ty))
        };
        self.several(90, 1, keep).concat()
    }

    /// Binds a value to a new name.
    pub(super) fn bind(&mut self, ty: Scalar, value: &str) -> String {
        let name = self.name("v");
        self.scope.bind(&name, ty, Binding::Let);
        format!("let {name} = {value};\n")
    }

    fn declaration(&mut self) -> String {
        let ty = self.ty(Class::Any);
        let value = self.expression(ty);
        let (keyword, binding) =
            self.choices.pick(&[("let", Binding::Let), ("var", Binding::Var), ("var", Binding::Var)]);
        let older = self.scope.variables_that(|variable| variable.binding != Binding::Index).into_iter().next();
        let shadowed = older.filter(|_| self.choices.percent(6));
        self.note_if(shadowed.is_some(), Feature::Shadowing);
        let name = shadowed.map_or_else(|| self.name("v"), |variable| variable.name);
        self.scope.bind(&name, ty, binding);
        let annotation = if self.choices.percent(20) { format!(": {ty}") } else { String::new() };
        format!("{keyword} {name}{annotation} = {value};\n")
    }

    /// `place = value;` or one of its compound forms.
    pub(super) fn assign(&mut self, place: &str, ty: Scalar) -> String {
        match self.choices.pick_any(self.arithmetic.operators(ty)).filter(|_| self.choices.percent(45)) {
            Some(operator) => format!("{place} {operator}= {};\n", self.right_operand(operator, ty)),
            None => format!("{place} = {};\n", self.expression(ty)),
        }
    }

    fn assignment(&mut self) -> String {
        let variable = self.choices.pick(&self.scope.variables_that(|variable| variable.binding == Binding::Var));
        self.assign(&variable.name, variable.ty)
    }

    pub(super) fn store(&mut self) -> String {
        let ty = self.ty(Class::Any);
        match self.exclusive_element(ty) {
            Some(place) => self.assign(&place.text, place.ty),
            None => self.declaration(),
        }
    }

    fn private_array(&mut self) -> String {
        self.note(if self.scope.level == Level::Serial {
            Feature::PrivateArrayBetweenTasks
        } else {
            Feature::PrivateArray
        });
        let shapes: [&[usize]; _] = [&[2], &[1], &[3], &[4], &[7], &[16], &[37], &[2, 3], &[4, 4], &[2, 3, 2]];
        let dims = self.choices.pick(&shapes).iter().map(|&length| Dim::constant(length)).collect();
        let array = Array::local(self.name("w"), self.ty(Class::Any), dims, Access::Exclusive);
        self.scope.arrays.push(array.clone());
        let stores = self.several(80, 3, |this| {
            let place = this.any_element(&array);
            format!("{} = {};\n", place.text, this.shallow(array.ty))
        });
        let element = self.any_element(&array);
        format!("var {}: {};\n{}{}", array.name, array.type_text(), stores.concat(), self.bind(array.ty, &element.text))
    }

    fn branches(&mut self) -> String {
        let mut text = format!("if {} {{\n{}", self.condition(), self.body());
        // A chain of more than eight arms is lowered in another way.
        let (chance, most) = self.choices.weighted(&[(30, (25, 2)), (1, (95, 10))]);
        for arm in self.several(chance, most, |this| format!("}} else if {} {{\n{}", this.condition(), this.body())) {
            self.note(Feature::ElseIf);
            text += &arm;
        }
        text + &self.several(40, 1, |this| format!("}} else {{\n{}", this.body())).concat() + "}\n"
    }

    /// Opens a loop that jumps may name, and gives the text of its label.
    pub(super) fn open_loop(&mut self, is_parallel: bool) -> String {
        let label = self.choices.percent(if is_parallel { 10 } else { 40 }).then(|| self.name("'l"));
        self.scope.loops.push(Loop { label: label.clone(), is_parallel });
        label.map_or(String::new(), |label| format!("{label}: "))
    }

    fn most_trips(&self) -> usize {
        self.scope.most_trips().min(if self.scope.level == Level::Serial { 3 } else { 8 })
    }

    fn for_loop(&mut self) -> String {
        self.note(Feature::For);
        let (name, most) = (self.name("k"), self.most_trips());
        let dim = if self.scope.in_kernel() { self.dim(0, most) } else { Dim::constant(self.choices.within(1..=most)) };
        let (mut ty, mut text) = (Scalar::I64, name.clone());
        let range = match self.choices.weighted(&[(5, "plain"), (3, "computed"), (2, "shifted")]) {
            "plain" => format!("0..{}", dim.text),
            "computed" => {
                ty = self.ty(Class::Integer);
                text = convert(text, ty, Scalar::I64);
                let start = if self.choices.percent(40) { self.below(3, ty, Leaves::Anything) } else { "0".into() };
                format!("{start}..{}", self.below(dim.length + 1, ty, Leaves::Anything))
            }
            _ => {
                // Next to the ends of the type, where a wrong comparison or a wrapped index shows.
                ty = self.ty(Class::Integer);
                let (half, length) = (1i64 << (ty.bits() - 1), dim.length as i64);
                let starts = if ty.is_signed() {
                    [-2, half.wrapping_neg(), half.wrapping_sub(1 + length)]
                } else {
                    [1, half.wrapping_sub(2), -1 - length]
                };
                let start = self.choices.pick(&starts);
                let [start, end] = [start, start.wrapping_add(length)].map(|bound| literal(whole_number(ty, bound)));
                text = convert(format!("({name} - {start})"), ty, Scalar::I64);
                format!("{start}..{end}")
            }
        };
        self.scoped(|this| {
            let label = this.open_loop(false);
            this.scope.enter_loop(dim.length);
            this.scope.bind(&name, ty, Binding::Index);
            this.scope.counters.push(Counter { text, low: 0, high: dim.length as i64, dim });
            format!("{label}for {name} in {range} {{\n{}}}\n", this.body())
        })
    }

    /// A `while` or a `loop`. It counts its trips first of all, so that it ends whatever its body does.
    fn counted_loop(&mut self) -> String {
        let (name, trips) = (self.name("t"), self.choices.within(1..=self.most_trips()));
        self.scope.bind(&name, Scalar::I32, Binding::Index);
        let is_while = !self.choices.percent(40);
        self.note(if is_while { Feature::While } else { Feature::Loop });
        self.scoped(|this| {
            this.scope.enter_loop(trips);
            let also = this.several(60, 1, |this| format!(" && {}", this.condition())).concat();
            let (goes_on, label) = (format!("{name} < {trips}{also}"), this.open_loop(false));
            let head = match is_while {
                true => format!("while {goes_on} {{\n"),
                false => format!("loop {{\nif !({goes_on}) {{\nbreak;\n}}\n"),
            };
            format!("var {name} = 0i32;\n{label}{head}{name} += 1;\n{}}}\n", this.body())
        })
    }

    /// `if c { ... exit }`, with the exit made in the branch's scope.
    fn guarded(&mut self, exit: impl FnOnce(&mut Self) -> String) -> String {
        let condition = self.condition();
        self.scoped(|this| {
            this.scope.nesting += 1;
            this.scope.together = Together::Alone;
            format!("if {condition} {{\n{}{}}}\n", this.statements(30, 1), exit(this))
        })
    }

    /// Now and then a jump or a return with no condition, so that a body has no normal end.
    fn last_exit(&mut self) -> String {
        let exits: [(u32, Rule<'c>); _] = [
            (when(!self.scope.loops.is_empty(), 3), Self::jump),
            (when(self.scope.results.is_some(), 1), Self::early_return),
        ];
        let is_possible = self.scope.leaves == Leaves::Anything && exits.iter().any(|exit| exit.0 > 0);
        self.several(when(is_possible, 8), 1, |this| this.choices.weighted(&exits)(this)).concat()
    }

    fn jump(&mut self) -> String {
        let innermost = self.scope.loops.last().map(|own| Loop { label: None, ..*own });
        let labelled = self.scope.loops.iter().filter(|own| own.label.is_some()).cloned();
        let Loop { label, is_parallel } = self.choices.pick(&innermost.into_iter().chain(labelled).collect::<Vec<_>>());
        let (keyword, feature) = match self.choices.percent(55) {
            _ if is_parallel => ("continue", Feature::SkippedIteration),
            true => ("break", Feature::Break),
            false => ("continue", Feature::Continue),
        };
        self.note(feature);
        self.note_if(label.is_some(), Feature::LabelledJump);
        format!("{keyword}{};\n", label.map_or(String::new(), |label| format!(" {label}")))
    }

    fn early_return(&mut self) -> String {
        self.note(if self.scope.in_kernel() { Feature::ReturnBetweenTasks } else { Feature::ReturnFromFunction });
        self.return_statement()
    }

    pub(super) fn return_statement(&mut self) -> String {
        let types = self.scope.results.clone().unwrap_or_default();
        match &types.into_iter().map(|ty| self.limited(ty, 2, Leaves::Anything)).collect::<Vec<_>>()[..] {
            [] => "return;\n".into(),
            [value] => format!("return {value};\n"),
            values => format!("return ({});\n", values.join(", ")),
        }
    }
}
