//! The builder's straight-line statements: the table's operations, calls and messages.

use super::{Builder, Formal, Interface, Value};
use crate::function::{InstKind, ValueId, Values};
use crate::op::{Effect, Op, Outcome};
use crate::rules::{self, Checked};
use crate::{Callee, ErrorKind, Message, Result, Scalar, op_table};

macro_rules! method {
    ($op:ident $name:ident Read $($rest:tt)*) => { method!(@place $op $name $($rest)*); };
    ($op:ident $name:ident Write $($rest:tt)*) => { method!(@place $op $name $($rest)*); };
    ($op:ident $name:ident WaveRead $($rest:tt)*) => { method!(@place $op $name $($rest)*); };
    ($op:ident $name:ident WaveWrite $($rest:tt)*) => { method!(@place $op $name $($rest)*); };
    ($op:ident $name:ident AtomicRead $($rest:tt)*) => { method!(@place $op $name $($rest)*); };
    ($op:ident $name:ident Atomic $($rest:tt)*) => { method!(@place $op $name $($rest)*); };
    (@place $op:ident $name:ident ($($operand:ident)*) Nothing $doc:literal) => {
        #[doc = $doc]
        pub fn $name(&mut self, array: Value, indices: &[Value], $($operand: impl Into<Value>),*) -> Result<()> {
            self.operate(Op::$op, &[&[array], indices, &[$($operand.into()),*]].concat(), None).map(drop)
        }
    };
    (@place $op:ident $name:ident ($($operand:ident)*) $result:ident $doc:literal) => {
        #[doc = $doc]
        pub fn $name(&mut self, array: Value, indices: &[Value], $($operand: impl Into<Value>),*) -> Result<Value> {
            self.compute(Op::$op, &[&[array], indices, &[$($operand.into()),*]].concat(), None)
        }
    };
    ($op:ident $name:ident $effect:ident () Nothing $doc:literal) => {
        #[doc = $doc]
        pub fn $name(&mut self) -> Result<()> {
            self.operate(Op::$op, &[], None).map(drop)
        }
    };
    ($op:ident $name:ident $effect:ident ($operand:ident) Given $doc:literal) => {
        #[doc = $doc]
        pub fn $name(&mut self, $operand: impl Into<Value>, ty: Scalar) -> Result<Value> {
            self.compute(Op::$op, &[$operand.into()], Some(ty))
        }
    };
    ($op:ident $name:ident $effect:ident ($($operand:ident)*) $result:ident $doc:literal) => {
        #[doc = $doc]
        pub fn $name(&mut self, $($operand: impl Into<Value>),*) -> Result<Value> {
            self.compute(Op::$op, &[$($operand.into()),*], None)
        }
    };
}

macro_rules! methods {
    (public {$(
        $op:ident $name:ident $_syntax:ident $(($_symbol:literal))? $_class:ident $effect:ident $([$_combiner:ident])?
        ($($operand:ident: $_rule:ident),*) -> $result:ident $(per $_level:ident)? $doc:literal;
    )*} internal $_internal:tt) => {
        /// The operators and built-in functions of the kernel language. Those of arithmetic take vectors and fragments too, by
        /// elements.
        #[allow(clippy::wrong_self_convention, reason = "the names are the language's")]
        impl Builder<'_> {
            $(method!($op $name $effect ($($operand)*) $result $doc);)*
        }
    };
}
op_table!(methods);

impl Builder<'_> {
    /// Applies the built-in function of this name, and gives its result if it has one.
    ///
    /// An element is passed as its array and then its indices.
    pub fn builtin(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let op =
            self.checked(|_| Op::builtin(name).ok_or_else(|| ErrorKind::unknown("function", name, Op::builtins())))?;
        self.operate(op, arguments, None)
    }

    /// As [`Builder::builtin`], for operators too, by the names of their methods: `add`, `lt`, `load` and so on.
    /// The conversions are left out, since they take a type.
    pub fn operation(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let all = || Op::ALL.iter().copied().filter(|op| op.facts().result != Outcome::Given);
        let unknown = || ErrorKind::unknown("operation", name, all().map(|op| op.facts().name));
        let op = self.checked(|_| all().find(|op| op.facts().name == name).ok_or_else(unknown))?;
        self.operate(op, arguments, None)
    }

    /// Calls a device function of the same module, and gives its results.
    pub fn call(&mut self, callee: Callee, arguments: &[Value]) -> Result<Vec<Value>> {
        self.checked(|this| {
            if callee.owner != this.module.owner {
                return Err(ErrorKind::misplaced("the function that is called", "belongs to another module"));
            }
            let (name, Interface { params, results: types }) =
                (&this.module.function(callee.id).name, this.module.interface(callee.id));
            let (types, mut parts) = (types.clone(), Vec::new());
            if !this.module.function(callee.id).is_kernel {
                rules::count(format_args!("arguments to `{name}`"), params.len(), arguments.len())?;
            }
            for (Formal { name: own, ty, is_array }, &argument) in params.iter().zip(arguments) {
                match ty.is_aggregate() || argument.is_aggregate() {
                    true => parts.extend(this.parts_as(
                        argument,
                        *ty,
                        *is_array,
                        format_args!("the argument `{own}` of `{name}`"),
                    )?),
                    false => parts.push(argument),
                }
            }
            let arguments = this.resolve_all(&parts)?;
            let function = this.module.function(callee.id);
            rules::call(&this.function, function, &arguments)?;
            let results: Values = function.results.iter().map(|&ty| this.function.new_value(ty)).collect();
            this.emit(InstKind::Call(callee.id), &arguments, &results)?;
            let results = Vec::from_iter(results.iter().map(|&result| this.handle(result)));
            Ok(this.assemble_all(&types, results))
        })
    }

    /// Prints a line on the host. Each `{}` in the template takes a value.
    pub fn print(&mut self, template: &str, values: &[Value]) -> Result<()> {
        self.checked(|this| {
            let (message, values) = this.message(template, values)?;
            let message = this.function.messages.push(message);
            this.emit(InstKind::Print(message), &values, &[])
        })
    }

    /// Makes the launch fail with a message unless the condition holds. Each `{}` in the template takes a value.
    pub fn assert(&mut self, condition: impl Into<Value>, template: &str, values: &[Value]) -> Result<()> {
        self.checked(|this| {
            let condition = this.resolve(condition.into())?;
            rules::typed(&this.function, condition, Scalar::Bool, "the condition of `assert`")?;
            let (message, mut operands) = this.message(template, values)?;
            operands.insert(0, condition);
            let message = this.function.messages.push(message);
            this.emit(InstKind::Assert(message), &operands, &[])
        })
    }

    pub(crate) fn operate(&mut self, op: Op, operands: &[Value], given: Option<Scalar>) -> Result<Option<Value>> {
        if operands.iter().any(|operand| operand.is_aggregate()) {
            return self.operate_on_parts(op, operands, given);
        }
        self.checked(|this| {
            let operands = this.resolve_all(operands)?;
            Ok(this.apply(op, &operands, given)?.map(|result| this.handle(result)))
        })
    }

    pub(crate) fn compute(&mut self, op: Op, operands: &[Value], given: Option<Scalar>) -> Result<Value> {
        let result = self.operate(op, operands, given)?;
        self.checked(|_| {
            result.ok_or_else(|| ErrorKind::misplaced(format_args!("`{}`", op.spelling()), "has no result"))
        })
    }

    pub(super) fn apply(&mut self, op: Op, operands: &[ValueId], given: Option<Scalar>) -> Checked<Option<ValueId>> {
        if let (Op::Select, &[condition, a, b]) = (op, operands)
            && self.function.array(a).or(self.function.array(b)).is_some()
        {
            return self.select_array([condition, a, b]).map(Some);
        }
        if op.effect() == Effect::Pure && operands.iter().any(|&operand| self.function.fragment(operand).is_some()) {
            return self.apply_to_elements(op, operands, given).map(Some);
        }
        let ty = rules::op(&self.function, op, operands, given)?;
        if let Some(folded) = ty.and_then(|ty| self.function.fold(op, operands, ty.element())) {
            return Ok(Some(folded));
        }
        let result = ty.map(|ty| self.function.new_value(ty));
        self.emit(InstKind::Op(op), operands, result.as_slice())?;
        if op == Op::Max && self.function.constant(operands[1]) == Some(0i64.into()) {
            self.lengths.extend(result);
        }
        Ok(result)
    }

    fn message(&mut self, template: &str, values: &[Value]) -> Checked<(Message, Values)> {
        let mut message = Message::parse(template)?;
        rules::count("values for the message", message.holes(), values.len())?;
        let mut parts = Vec::new();
        for &value in values {
            // An array stays whole, to be refused by its name.
            let is_expanded = value.is_aggregate() && !self.is_array(value);
            let first = parts.len();
            parts.extend(if is_expanded { self.parts(value)? } else { vec![value] });
            message.expand(first, if is_expanded { value.whole_type() } else { Scalar::Bool.into() });
        }
        let values = self.resolve_all(&parts)?;
        rules::message(&self.function, &message, &values)?;
        Ok((message, values))
    }
}
