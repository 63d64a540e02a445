//! Prints, asserts, and indices that checked mode must catch.

use wavefit::Scalar;
use wavefit_ir::op::Class;

use super::arrays::Access;
use super::{Generator, when};
use crate::Feature;

impl Generator<'_> {
    /// A message and its values, as the arguments of a call.
    fn message(&mut self) -> String {
        let values = self.several(70, 4, |this| {
            let ty = this.ty(Class::Any);
            format!(", {}", this.shallow(ty))
        });
        let ending = self.choices.weighted(&[(6, ""), (1, " {{braces}}"), (1, r#" \"é\\"#)]);
        format!("\"{}{}{ending}\"{}", self.name("message "), " {}".repeat(values.len()), values.concat())
    }

    pub(super) fn print(&mut self) -> String {
        self.note(Feature::Print);
        format!("print({});\n", self.message())
    }

    pub(super) fn assertion(&mut self) -> String {
        // Of two failures, either might be the one reported.
        let risks = [Feature::FallibleAssert, Feature::IndexOutOfBounds];
        let may_fail = self.scope.in_kernel() && !risks.iter().any(|risk| self.features.contains(risk));
        let feature = self.choices.weighted(&[
            (5, Feature::PassingAssert),
            (when(may_fail, 3), risks[0]),
            (when(may_fail, 1), risks[1]),
        ]);
        self.note(feature);
        match feature {
            Feature::PassingAssert => {
                // True of every number, though not in a way that LLVM sees.
                let (name, value) = (self.name("u"), self.shallow(Scalar::U32));
                format!("let {name} = {value};\nassert({name} * {name} % 8 != 5, {});\n", self.message())
            }
            Feature::FallibleAssert => {
                format!("assert(!({}) || {}, {});\n", self.in_one_iteration(), self.condition(), self.message())
            }
            _ => {
                let array = self.cells(Scalar::I32, 0..1, Access::Read);
                let length = &array.dims[0].text;
                let index = self.choices.pick(&[format!("{length} + 0"), "-1".into(), "1 << 32".into()]);
                let (name, outside) = (self.argument(0i64.into()), self.in_one_iteration());
                format!("if {outside} {{\nprint(\"{{}}\", {}[{name} + ({index})]);\n}}\n", array.name)
            }
        }
    }

    /// A condition that holds in at most one iteration of the task, so that a failure's values are defined.
    fn in_one_iteration(&mut self) -> String {
        let axes = self.scope.axes.clone();
        let terms = axes.iter().map(|axis| {
            format!("{} == {}", axis.text, axis.low + self.choices.within(0..=axis.width().saturating_sub(1)) as i64)
        });
        terms.reduce(|all, term| format!("{all} && {term}")).unwrap_or("true".into())
    }
}
