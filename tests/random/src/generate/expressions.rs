//! Expressions of a given type, whose every bit the language defines, but for those of a NaN.

use wavefit::Scalar;
use wavefit_ir::op::Class;

use super::arithmetic::Arithmetic;
use super::scope::{Binding, Leaves, Scope};
use super::values::{literal, whole_number};
use super::{Generator, when};
use crate::{Feature, Kind};

type TypedRule<'c> = fn(&mut Generator<'c>, Scalar) -> String;

pub(super) fn convert(text: String, from: Scalar, to: Scalar) -> String {
    match to {
        _ if from == to => text,
        Scalar::Bool if from.is_float() => format!("(({text} as f32) > 1.0)"),
        Scalar::Bool => format!("(({text} & 1) == 1)"),
        _ => format!("({text} as {to})"),
    }
}

/// Either zero may win a tie of a minimum or a maximum. Adding zero makes both positive.
pub(super) fn without_negative_zero(text: String, ty: Scalar) -> String {
    if ty.is_float() { format!("({text} + 0.0)") } else { text }
}

impl<'c> Generator<'c> {
    pub(super) fn expression(&mut self, ty: Scalar) -> String {
        let Scope { leaves, depth_left, .. } = self.scope;
        let (deeper, is_bool) = (depth_left > 0, ty == Scalar::Bool);
        // Under fast math a float is only moved, or made of whole numbers.
        let computes = deeper && !(ty.is_float() && self.arithmetic == Arithmetic::Fast);
        let is = |class: Class| computes && class.admits(ty);
        let (in_kernel, reads) = (self.scope.in_kernel(), leaves >= Leaves::Streams);
        let has_arguments = in_kernel && leaves >= Leaves::Arguments;
        // Leaves are rare at the top, or most expressions would be one.
        let leaf = if depth_left >= 2 { 1 } else { 3 };
        let rules: [(u32, TypedRule<'c>); _] = [
            (leaf, |this, ty| literal(this.value(ty))),
            (when(reads, 8 * leaf), Self::variable),
            (when(has_arguments, 2 * leaf), Self::scalar_argument),
            (when(reads, self.new_input_weight() * leaf), Self::new_input),
            (when(reads && self.scope.in_task(), 6 * leaf), Self::stream_load),
            (when(deeper && leaves == Leaves::Anything, 10), Self::load),
            (when(computes && leaves > Leaves::Literals, 1), Self::constant),
            (when(reads && !self.scope.block.is_empty(), leaf), Self::position_in_block),
            (when(is(Class::Ordered), if is_bool { 6 } else { 30 }), Self::binary),
            (when(deeper && is_bool, 40), |this, _| this.comparison()),
            (when(deeper && is_bool, 10), |this, _| this.predicate()),
            (when(deeper && !is_bool, if ty.is_storage_only() { 30 } else { 8 }), Self::cast),
            (when(deeper, 4), Self::select),
            (when(is(Class::Ordered), 8), Self::unary),
            (when(is(Class::Number), 5), Self::extreme),
            (when(is(Class::Float), 4), Self::float_function),
            (when(computes && (ty.is_float() || is(Class::Unsigned)), 2), Self::reinterpretation),
            (when(is(Class::Integer) && has_arguments, 5), Self::division_by_argument),
            (when(is(Class::Integer), 6), Self::bit_field),
            (when(deeper && self.has_idioms(ty), 5), Self::idiom),
            (when(deeper && Class::Float.admits(ty) && self.arithmetic != Arithmetic::Strict, 10), Self::exact_product),
            (when(deeper && self.choices.kind() == Kind::Program && self.may_call(), 2), Self::call_expression),
        ];
        self.scope.depth_left = depth_left.saturating_sub(1);
        let text = self.part(|this| this.choices.weighted(&rules)(this, ty));
        self.scope.depth_left = depth_left;
        text
    }

    /// An expression at most `depth` deep, of at most these leaves.
    pub(super) fn limited(&mut self, ty: Scalar, depth: usize, leaves: Leaves) -> String {
        let outer = (self.scope.depth_left, self.scope.leaves);
        (self.scope.depth_left, self.scope.leaves) = (depth.min(outer.0), leaves.min(outer.1));
        let text = self.expression(ty);
        (self.scope.depth_left, self.scope.leaves) = outer;
        text
    }

    pub(super) fn shallow(&mut self, ty: Scalar) -> String {
        self.limited(ty, 1, Leaves::Anything)
    }

    pub(super) fn condition(&mut self) -> String {
        self.limited(Scalar::Bool, 2, Leaves::Anything)
    }

    /// A value of the type `ty` in `0..count`, where `count` is at most 128.
    pub(super) fn below(&mut self, count: usize, ty: Scalar, leaves: Leaves) -> String {
        convert(format!("({} % {count})", self.limited(Scalar::U32, 1, leaves)), Scalar::U32, ty)
    }

    /// A float that is a whole number of at most this magnitude, so that sums of such are exact in any order.
    pub(super) fn whole_float(&mut self, ty: Scalar, magnitude: usize) -> String {
        format!("(({} % {}) as {ty})", self.limited(Scalar::I32, 2, Leaves::Anything), magnitude + 1)
    }

    /// A value that is no NaN, for where its bits would show.
    pub(super) fn number(&mut self, ty: Scalar) -> String {
        match ty {
            _ if ty.is_storage_only() => format!("({} as {ty})", self.number(Scalar::F32)),
            _ if ty.is_float() => format!("max({}, -inf)", self.expression(ty)),
            _ => self.expression(ty),
        }
    }

    pub(super) fn right_operand(&mut self, operator: &str, ty: Scalar) -> String {
        let ty = if matches!(operator, "<<" | ">>") { self.ty(Class::Integer) } else { ty };
        if ty != Scalar::Bool && self.choices.percent(12) {
            // With no suffix, it takes its type from the left operand.
            return self.choices.pick(&["1", "2", "3", "4", "7", "8", "16", "24", "31", "0x7f"]).into();
        }
        self.expression(ty)
    }

    fn variable(&mut self, ty: Scalar) -> String {
        let any_type = self.choices.percent(40);
        let mut candidates = self.scope.variables_that(|variable| any_type || variable.ty == ty);
        if candidates.is_empty() {
            candidates = self.scope.variables_that(|_| true);
        }
        let Some(variable) = self.choices.pick_any(&candidates) else {
            return if self.scope.in_kernel() { self.scalar_argument(ty) } else { literal(self.value(ty)) };
        };
        self.note_if(variable.binding == Binding::Inherited, Feature::ValueFromSerialCode);
        convert(variable.name, variable.ty, ty)
    }

    fn scalar_argument(&mut self, ty: Scalar) -> String {
        let scalars = self.scalars.iter().filter(|(_, value)| value.ty() == ty).map(|(name, _)| name.clone());
        let sizes = self.sizes.iter().map(|size| convert(size.text.clone(), Scalar::I64, ty));
        let known: Vec<_> = scalars.chain(sizes.filter(|_| ty.is_integer())).collect();
        let (old, value) = (self.choices.pick_any(&known), self.value(ty));
        old.filter(|_| !self.choices.percent(35)).unwrap_or_else(|| self.argument(value))
    }

    fn constant(&mut self, ty: Scalar) -> String {
        self.note(Feature::Const);
        if let Some((name, _)) = self.constants.iter().find(|constant| constant.1 == ty) {
            return name.clone();
        }
        let (name, value) = (self.name("C"), self.limited(ty, 2, Leaves::Literals));
        self.items.push(format!("const {name}: {ty} = {value};\n"));
        self.constants.push((name.clone(), ty));
        name
    }

    fn binary(&mut self, ty: Scalar) -> String {
        let operator = self.choices.pick(self.arithmetic.operators(ty));
        format!("({} {operator} {})", self.expression(ty), self.right_operand(operator, ty))
    }

    /// The float idioms have products.
    pub(super) fn has_idioms(&self, ty: Scalar) -> bool {
        ty.is_integer() || (Class::Float.admits(ty) && self.arithmetic == Arithmetic::Strict)
    }

    /// Even `bf16` holds it and its sum exactly. No factor is negative, so no zero is.
    fn exact_product(&mut self, ty: Scalar) -> String {
        let [a, b, c] = [(); 3].map(|()| format!("({} as {ty})", self.below(15, Scalar::U32, Leaves::Anything)));
        format!("({a} * {b} + {c})")
    }

    fn division_by_argument(&mut self, ty: Scalar) -> String {
        self.note(Feature::DivisionByArgument);
        let (operator, depth) = (self.choices.pick(&["/", "%"]), self.choices.weighted(&[(3, 0), (1, 1)]));
        let divisor = if depth == 0 { self.scalar_argument(ty) } else { self.limited(ty, depth, Leaves::Arguments) };
        format!("({} {operator} {divisor})", self.expression(ty))
    }

    /// A value with only some bits that count. Knowing that, LLVM picks narrower instructions and drops masks.
    fn bit_field(&mut self, ty: Scalar) -> String {
        let widths = [8, 1, 4, 7, 15, 16, 23, 24, 24, 30, 31, 32].into_iter().filter(|&width| width < ty.bits());
        let (width, value) = (self.choices.pick(&widths.collect::<Vec<_>>()), self.expression(ty));
        let spare = ty.bits() - width;
        match self.choices.weighted(&[(3, "masked"), (1, "high"), (1, "extended"), (1, "remainder")]) {
            "masked" => format!("({value} & {:#x})", (1u64 << width) - 1),
            "high" => format!("({value} >> {spare})"),
            "extended" => format!("({value} << {spare} >> {spare})"),
            _ => format!("({value} % {})", (1u64 << width) - 1),
        }
    }

    fn comparison(&mut self) -> String {
        let (ty, operator) = (self.ty(Class::Ordered), self.choices.pick(&["<", ">", "<=", ">=", "!=", "=="]));
        format!("({} {operator} {})", self.expression(ty), self.right_operand(operator, ty))
    }

    fn predicate(&mut self) -> String {
        match self.choices.weighted(&[(3, "&&"), (3, "||"), (1, "is_nan"), (1, "is_inf")]) {
            operator @ ("&&" | "||") => {
                format!("({} {operator} {})", self.expression(Scalar::Bool), self.expression(Scalar::Bool))
            }
            function => {
                let ty = self.ty(Class::Float);
                format!("{function}({})", self.expression(ty))
            }
        }
    }

    fn cast(&mut self, ty: Scalar) -> String {
        let from = super::values::any_type(self.choices, Class::Any);
        format!("({} as {ty})", self.expression(from))
    }

    fn select(&mut self, ty: Scalar) -> String {
        format!("select({}, {}, {})", self.expression(Scalar::Bool), self.expression(ty), self.expression(ty))
    }

    fn unary(&mut self, ty: Scalar) -> String {
        let functions: &[&str] = match ty {
            Scalar::Bool => &["!"],
            _ if ty.is_integer() => &["-", "!", "abs", "count_ones", "leading_zeros", "trailing_zeros"],
            _ => &["-", "abs", "sqrt", "floor", "ceil", "trunc", "round"],
        };
        match self.choices.pick(functions) {
            operator @ ("-" | "!") => {
                // A minus right before an unsigned literal would be part of it, and not fit.
                let operand = self.expression(ty);
                let is_literal = operand.starts_with(|first: char| first.is_ascii_digit() || first == '(');
                if is_literal { format!("({operator}({operand} as {ty}))") } else { format!("({operator}{operand})") }
            }
            function => format!("{function}({})", self.expression(ty)),
        }
    }

    fn extreme(&mut self, ty: Scalar) -> String {
        let (function, first) = (self.choices.pick(&["min", "max", "clamp"]), self.expression(ty));
        let others = if function == "clamp" { 2 } else { 1 };
        if self.choices.percent(30) {
            // No bound is zero, so no tie is between zeros and the result can be used as it is.
            let mut bound = || literal(whole_number(ty, self.choices.pick(&[1, -1, 6, 100])));
            return format!("{function}({first}, {})", (0..others).map(|_| bound()).collect::<Vec<_>>().join(", "));
        }
        let others: Vec<_> = (0..others).map(|_| self.expression(ty)).collect();
        without_negative_zero(format!("{function}({first}, {})", others.join(", ")), ty)
    }

    fn float_function(&mut self, ty: Scalar) -> String {
        if self.choices.percent(40) {
            format!("copysign({}, {})", self.expression(ty), self.number(ty))
        } else {
            format!("fma({}, {}, {})", self.expression(ty), self.expression(ty), self.expression(ty))
        }
    }

    fn reinterpretation(&mut self, ty: Scalar) -> String {
        if ty.is_float() {
            return format!("{ty}_from_bits({})", self.expression(ty.unsigned()));
        }
        let floats: Vec<_> = Scalar::ALL.iter().copied().filter(|own| own.is_float() && own.unsigned() == ty).collect();
        let float = self.choices.pick(&floats);
        format!("to_bits({})", self.number(float))
    }
}
