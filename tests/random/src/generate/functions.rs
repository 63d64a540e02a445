//! Device functions. Each is made at its first call, to suit the arguments there.

use wavefit::Scalar;
use wavefit_ir::op::Class;

use super::arrays::{Access, Array};
use super::expressions::convert;
use super::scope::{Binding, Dim, Leaves, Level, Scope, Together};
use super::values::literal;
use super::{Generator, when};
use crate::Feature;

#[derive(Clone, Debug)]
enum Parameter {
    Scalar(Scalar),
    Array { ty: Scalar, rank: usize, access: Access },
}

#[derive(Clone, Debug)]
pub(super) struct Function {
    name: String,
    parameters: Vec<Parameter>,
    results: Vec<Scalar>,
    /// The most calls that its loops were sized for.
    repeats: usize,
}

pub(super) fn result_types(types: &[Scalar]) -> String {
    match types {
        [] => String::new(),
        [ty] => format!(" -> {ty}"),
        _ => format!(" -> ({})", types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ")),
    }
}

impl Generator<'_> {
    pub(super) fn may_call(&self) -> bool {
        self.scope.leaves == Leaves::Anything
            && self.scope.repeats <= 1100
            && self.statements_left > 0
            && !matches!(self.scope.level, Level::Function(2..))
    }

    pub(super) fn call_expression(&mut self, ty: Scalar) -> String {
        match self.call_again(|function| function.results.len() == 1) {
            Some((call, results)) => convert(call, results[0], ty),
            None => self.call_new(vec![ty], Together::Alone),
        }
    }

    pub(super) fn call_statement(&mut self) -> String {
        let (call, results) = self.call_again(|_| true).unwrap_or_else(|| {
            let results = self.several(70, 3, |this| this.ty(Class::Any));
            (self.call_new(results.clone(), Together::Alone), results)
        });
        self.bind_results(&call, &results)
    }

    /// Calls a function that may hold barriers and block or wave operations.
    pub(super) fn cooperative_call(&mut self) -> String {
        self.note(Feature::CooperativeFunction);
        let results = vec![self.ty(Class::Any)];
        let call = self.call_new(results.clone(), self.scope.together);
        self.bind_results(&call, &results)
    }

    fn bind_results(&mut self, call: &str, results: &[Scalar]) -> String {
        match results {
            [] => format!("{call};\n"),
            [ty] => self.bind(*ty, call),
            _ => {
                self.note(Feature::SeveralResults);
                let names: Vec<_> = results.iter().map(|_| self.name("v")).collect();
                names.iter().zip(results).for_each(|(name, &ty)| self.scope.bind(name, ty, Binding::Let));
                format!("let ({}) = {call};\n", names.join(", "))
            }
        }
    }

    /// A call of a function that is already there, and its result types.
    fn call_again(&mut self, wanted: impl Fn(&Function) -> bool) -> Option<(String, Vec<Scalar>)> {
        let suits = |function: &&Function| wanted(function) && self.scope.repeats <= function.repeats;
        let candidates: Vec<_> = self.functions.iter().filter(suits).cloned().collect();
        let function = self.choices.pick_any(&candidates).filter(|_| !self.choices.percent(30))?;
        let arguments = function.parameters.iter().map(|parameter| match *parameter {
            Parameter::Scalar(ty) => Some(self.shallow(ty)),
            Parameter::Array { ty, rank, access } => self.whole_array(ty, Some(rank), access).map(|array| array.name),
        });
        let arguments = arguments.collect::<Option<Vec<_>>>()?;
        self.note(Feature::FunctionCalledTwice);
        Some((format!("{}({})", function.name, arguments.join(", ")), function.results))
    }

    fn new_argument(&mut self) -> (Parameter, String) {
        let (ty, (word, combine)) = (self.ty(Class::Any), self.combination());
        let wanted = self.choices.weighted(&[
            (10, None),
            (3, Some((ty, Access::Read))),
            (3, Some((ty, Access::Exclusive))),
            (when(self.scope.in_task(), 1), Some((word, Access::Combine(combine)))),
        ]);
        match wanted.and_then(|(ty, access)| self.whole_array(ty, None, access)) {
            Some(Array { name, ty, dims, access, .. }) => {
                self.note(if access == Access::Read {
                    Feature::ArrayParameter
                } else {
                    Feature::MutableArrayParameter
                });
                (Parameter::Array { ty, rank: dims.len(), access }, name)
            }
            None => (Parameter::Scalar(ty), self.shallow(ty)),
        }
    }

    fn call_new(&mut self, results: Vec<Scalar>, together: Together) -> String {
        self.statements_left = self.statements_left.saturating_sub(1);
        let (parameters, arguments): (Vec<_>, Vec<_>) = self.several(80, 4, Self::new_argument).into_iter().unzip();
        let function = Function { name: self.name("f"), parameters, results, repeats: self.scope.repeats.max(300) };
        let text = self.scoped(|this| this.define(&function, together));
        self.items.push(text);
        let call = format!("{}({})", function.name, arguments.join(", "));
        // A cooperative one is right only for the block that it was made in.
        self.functions.extend((together == Together::Alone).then_some(function));
        call
    }

    fn define(&mut self, function: &Function, together: Together) -> String {
        let caller = std::mem::take(&mut self.scope);
        let depth = if let Level::Function(depth) = caller.level { depth + 1 } else { 1 };
        self.scope = Scope { level: Level::Function(depth), repeats: function.repeats, ..Scope::default() };
        if together == Together::Alone {
            self.scope.results = Some(function.results.clone());
        } else {
            (self.scope.block, self.scope.has_waves) = (caller.block, caller.has_waves);
            (self.scope.together, self.scope.in_loop) = (together, caller.in_loop);
        }
        let parameters: Vec<_> = function.parameters.iter().map(|parameter| self.declare(parameter)).collect();
        // With no scalar parameter, expressions would be made of literals alone.
        let mut body = String::new();
        if self.scope.variables.is_empty() {
            let value = literal(self.value(Scalar::I32));
            body += &self.bind(Scalar::I32, &value);
        }
        body += &self.statements(70, 4);
        self.scope.results = Some(function.results.clone());
        if function.results.is_empty() {
            body += &self.keep_latest(&[]);
        } else {
            body += &self.return_statement();
        }
        format!("fn {}({}){} {{\n{body}}}\n", function.name, parameters.join(", "), result_types(&function.results))
    }

    fn declare(&mut self, parameter: &Parameter) -> String {
        let name = self.name("p");
        match *parameter {
            Parameter::Scalar(ty) => {
                self.scope.bind(&name, ty, Binding::Let);
                format!("{name}: {ty}")
            }
            Parameter::Array { ty, rank, access } => {
                let dims: Vec<_> = (0..rank).map(|_| Dim { text: self.name("m"), length: 1 }).collect();
                dims.iter().for_each(|dim| self.scope.bind(&dim.text, Scalar::I64, Binding::Index));
                let array = Array::local(name, ty, dims, access);
                self.scope.arrays.push(array.clone());
                array.parameter(access != Access::Read)
            }
        }
    }
}
