//! Writes the IR in the kernel language, one operation a line.
//!
//! Values that flow through terminators are written as variables, assigned just before each terminator. Reading
//! the text gives a function that prints the same.

use std::fmt::{self, Display, Formatter, Write};

use cranelift_entity::SecondaryMap;
use hashbrown::{HashMap, HashSet};

use crate::external::{Effects, External};
use crate::function::{FuncId, Function, InstId, InstKind, NO_GRID_CAP, Provision, RegionId, Space, ValueId};
use crate::op::{Op, Syntax};
use crate::signature::array_type;
use crate::views::Part;
use crate::{Constant, Location, Module, Scalar, Type, parse};

/// A function that calls none, displayed in the kernel language. Thread IR has forms that the parser does not take.
pub struct Printed<'a>(pub &'a Function);

impl Display for Printed<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(self.0, &HashMap::new(), out).function(&self.0.name, None)
    }
}

pub(crate) fn print_module(module: &Module, out: &mut Formatter<'_>) -> fmt::Result {
    let mut names = HashMap::new();
    for (id, function) in module.functions() {
        // A `fn` named like a built-in would hide it from the operations that are written as calls.
        let hides = |name: &str| {
            Op::builtin(name).is_some()
                || parse::from_bits_type(name).is_some()
                || Type::named(name).is_some_and(Type::is_aggregate)
                || parse::SPECIAL_FUNCTIONS.contains(&name)
        };
        let (mut name, external) = (function.name.clone(), module.externals.get(id));
        while !function.is_kernel && (hides(&name) || (name != function.name && module.named(&name).is_some())) {
            name.push('_');
        }
        out.write_str(if names.is_empty() { "" } else { "\n" })?;
        Printer::new(function, &names, out).function(&name, external)?;
        names.insert(id, name);
    }
    Ok(())
}

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// One item, or several in parentheses.
fn tuple(items: impl ExactSizeIterator<Item = impl Display>) -> String {
    if items.len() == 1 { join(items) } else { format!("({})", join(items)) }
}

fn literal(constant: Constant) -> String {
    let ty = constant.ty();
    match ty {
        _ if constant.to_f64().is_nan() && constant != Constant::round(ty, f64::NAN) => {
            format!("{ty}_from_bits({:#x})", constant.bits())
        }
        Scalar::Bool | Scalar::I64 | Scalar::F32 => constant.to_string(),
        _ => format!("{constant}{ty}"),
    }
}

/// A text as a string literal.
pub(crate) fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\0' => character.escape_debug().to_string(),
        _ => character.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

fn zero(ty: Type) -> String {
    let element = literal(Constant::from_bits(ty.element(), 0));
    match ty {
        Type::Fragment(fragment) => format!("fragment_splat({element}, {})", join(fragment.shape())),
        _ => element,
    }
}

struct Printer<'a, 'f> {
    function: &'a Function,
    callees: &'a HashMap<FuncId, String>,
    out: &'a mut Formatter<'f>,
    names: SecondaryMap<ValueId, String>,
    taken: HashSet<String>,
    numbered: usize,
    /// The loops that some jump reaches from an inner one.
    labelled: HashSet<RegionId>,
    /// The loops around the current line, each with its body.
    loops: Vec<(RegionId, InstId)>,
    depth: usize,
    /// The source of the lines that are written next.
    place: Option<&'a Location>,
}

impl<'a, 'f> Printer<'a, 'f> {
    fn new(function: &'a Function, callees: &'a HashMap<FuncId, String>, out: &'a mut Formatter<'f>) -> Self {
        let (names, taken, labelled) = (SecondaryMap::new(), HashSet::new(), HashSet::new());
        Printer {
            function,
            callees,
            out,
            names,
            taken,
            numbered: 0,
            labelled,
            loops: Vec::new(),
            depth: 0,
            place: function.location.as_ref(),
        }
    }

    fn function(&mut self, name: &str, external: Option<&External>) -> fmt::Result {
        let function = self.function;
        function.inputs().for_each(|input| self.name_as(input.value, &input.name));
        for local in function.all_insts().filter(|&inst| function.kind(inst) == InstKind::Local) {
            let value = function.results(local)[0];
            self.name_as(value, function.array(value).map_or("", |array| &array.name));
        }
        self.find_labels(function.body, None);

        let params =
            join(function.params.iter().map(|param| format!("{}: {}", self.names[param.value], self.ty(param.value))));
        let results =
            if function.results.is_empty() { String::new() } else { format!(" -> {}", tuple(function.results.iter())) };
        if let Some(External { symbol, effects, .. }) = external {
            let pure = if *effects == Effects::Pure { "pure " } else { "" };
            let symbol = if symbol == name { String::new() } else { format!(" = {}", quoted(symbol)) };
            return self.line(format_args!("extern {pure}fn {name}({params}){results}{symbol};"));
        }
        self.line(format_args!("{} {name}({params}){results} {{", if function.is_kernel { "kernel" } else { "fn" }))?;
        self.region(function.body, &[])?;
        self.line("}")
    }

    fn find_labels(&mut self, region: RegionId, innermost: Option<RegionId>) {
        for &inst in &self.function.regions[region].insts {
            match self.function.kind(inst) {
                InstKind::Break(body) | InstKind::Continue(body) if innermost != Some(body) => {
                    self.labelled.insert(body);
                }
                kind @ (InstKind::If(..) | InstKind::Map(_)) => {
                    kind.regions().for_each(|nested| self.find_labels(nested, innermost))
                }
                kind => kind.regions().for_each(|body| self.find_labels(body, Some(body))),
            }
        }
    }

    fn name_as(&mut self, value: ValueId, wanted: &str) {
        let mut name = wanted.to_owned();
        let mut attempt = self.taken.len();
        while !self.taken.insert(name.clone()) {
            name = format!("{wanted}_{attempt}");
            attempt += 1;
        }
        self.names[value] = name;
    }

    fn define(&mut self, value: ValueId) -> String {
        loop {
            let name = format!("v{}", self.numbered);
            self.numbered += 1;
            if !self.taken.contains(&name) {
                self.names[value] = name.clone();
                return name;
            }
        }
    }

    fn value(&self, value: ValueId) -> String {
        self.function.constant(value).map_or_else(|| self.names[value].clone(), literal)
    }

    fn list(&self, values: &[ValueId]) -> String {
        join(values.iter().map(|&value| self.value(value)))
    }

    fn tuple(&self, values: &[ValueId]) -> String {
        tuple(values.iter().map(|&value| self.value(value)))
    }

    fn ty(&self, value: ValueId) -> String {
        let Some(array) = self.function.array(value) else { return self.function.whole_type(value).to_string() };
        let is_passed = matches!(array.space, Space::Parameter | Space::Global);
        let mutable = if array.mutable && is_passed { "mut " } else { "" };
        format!("{mutable}{}", array_type(array.element, array.dims.iter().map(|&dim| self.value(dim))))
    }

    fn line(&mut self, text: impl Display) -> fmt::Result {
        write!(self.out, "{:indent$}", "", indent = 4 * self.depth)?;
        if let Some(place) = self.place.take().filter(|_| self.out.alternate()) {
            write!(self.out, "@{}:{}:{} ", quoted(place.source().name()), place.line(), place.column())?;
        }
        writeln!(self.out, "{text}")
    }

    /// `yields_to` are the variables that a `Yield` assigns.
    fn region(&mut self, region: RegionId, yields_to: &[ValueId]) -> fmt::Result {
        self.depth += 1;
        for &inst in &self.function.regions[region].insts {
            self.inst(inst, region, yields_to)?;
        }
        self.place = None;
        self.depth -= 1;
        Ok(())
    }

    fn inst(&mut self, inst: InstId, region: RegionId, yields_to: &[ValueId]) -> fmt::Result {
        let function = self.function;
        let (operands, results) = (function.operands(inst), function.results(inst));
        self.place = function.location(inst);
        let with_message = |message, values: &[ValueId]| {
            join(
                [function.messages[message].to_string()]
                    .into_iter()
                    .chain(values.iter().map(|&value| self.value(value))),
            )
        };
        match function.kind(inst) {
            InstKind::Op(op) => self.statement(results, self.operation(op, inst)),
            InstKind::Call(callee) => {
                let name = self.callees.get(&callee).cloned().unwrap_or_else(|| callee.to_string());
                self.statement(results, format!("{name}({})", self.list(operands)))
            }
            InstKind::View(axes) => {
                let part = |part: Part<&ValueId>| match part.map(|&number| self.value(number)) {
                    Part::Index(index) => index,
                    Part::Range(start, end) => format!("{start}..{end}"),
                    Part::All => "..".into(),
                };
                let parts = join(axes.parts(function.rank(operands[0]), &operands[1..]).into_iter().map(part));
                let (name, of_element) =
                    (self.define(results[0]), if function.rank(results[0]) == 0 { "&" } else { "" });
                self.line(format!("let {name} = {of_element}{}[{parts}];", self.names[operands[0]]))
            }
            InstKind::Reinterpret => {
                let name = self.define(results[0]);
                self.line(format!("let {name} = {} as [{}];", self.names[operands[0]], function.ty(results[0])))
            }
            InstKind::SelectArray => {
                let name = self.define(results[0]);
                self.line(format!("let {name} = select({});", self.list(operands)))
            }
            InstKind::Length(axis) => self.statement(results, format!("len({}, {axis})", self.names[operands[0]])),
            InstKind::Print(message) => self.line(format!("print({});", with_message(message, operands))),
            InstKind::Assert(message) => {
                self.line(format!("assert({}, {});", self.value(operands[0]), with_message(message, &operands[1..])))
            }
            InstKind::Local => self.local(results[0], operands),
            InstKind::If(then, otherwise) => {
                self.declare(results, &[])?;
                self.line(format!("if {} {{", self.value(operands[0])))?;
                self.region(then, results)?;
                if !results.is_empty() || function.kind(function.regions[otherwise].insts[0]) != InstKind::Yield {
                    self.line("} else {")?;
                    self.region(otherwise, results)?;
                }
                self.line("}")
            }
            InstKind::For(body) | InstKind::Loop(body) | InstKind::Parallel(body) => {
                let head = self.loop_head(inst, body)?;
                let label =
                    if self.labelled.contains(&body) { format!("'l{}: ", self.loops.len()) } else { String::new() };
                self.line(format_args!("{label}{head} {{"))?;
                self.loops.push((body, inst));
                self.region(body, &[])?;
                self.loops.pop();
                self.line("}")
            }
            InstKind::Map(body) => self.map(inst, body),
            InstKind::Yield => self.assign(yields_to, operands),
            InstKind::Break(body) | InstKind::Continue(body) => self.jump(inst, region, body),
            InstKind::Return if !operands.is_empty() => self.line(format!("return {};", self.tuple(operands))),
            InstKind::Return if region != function.body => self.line("return;"),
            InstKind::Return | InstKind::Unreachable => Ok(()),
        }
    }

    fn local(&mut self, value: ValueId, operands: &[ValueId]) -> fmt::Result {
        let array = self.function.array(value).ok_or(fmt::Error)?;
        let (keyword, rest) = match (array.space, &array.contents) {
            (_, Some(contents)) => {
                let entries = contents.iter().map(|&bits| literal(Constant::from_bits(array.element, bits)));
                ("const", format!(" = [{}]", join(entries)))
            }
            (Space::Shared, _) => ("shared", String::new()),
            (Space::Provided(Provision::Temporary), _) => ("temporary", String::new()),
            (Space::Provided(_) | Space::Owned, _) => ("var", format!(" at {}", self.value(operands[0]))),
            _ => ("var", String::new()),
        };
        self.line(format!("{keyword} {}: {}{rest};", self.names[value], self.ty(value)))
    }

    fn map(&mut self, inst: InstId, body: RegionId) -> fmt::Result {
        let (function, result) = (self.function, self.function.results(inst)[0]);
        let (name, fragments) = (self.define(result), self.list(function.operands(inst)));
        let params = join(function.regions[body].params.iter().map(|&param| self.define(param)));
        self.line(format!("let {name}: {} = fragment_map({fragments}, |{params}| {{", self.ty(result)))?;
        let (&end, others) = function.regions[body].insts.split_last().ok_or(fmt::Error)?;
        self.depth += 1;
        others.iter().try_for_each(|&own| self.inst(own, body, &[]))?;
        self.place = None;
        // After a loop that never ends, there is no value.
        let element = function.operands(end).first().map(|&element| self.value(element));
        self.line(element.unwrap_or_else(|| zero(function.ty(result).into())))?;
        self.depth -= 1;
        self.line("});")
    }

    fn statement(&mut self, results: &[ValueId], text: String) -> fmt::Result {
        if results.is_empty() {
            return self.line(format_args!("{text};"));
        }
        let names: Vec<_> = results.iter().map(|&result| self.define(result)).collect();
        let types = tuple(results.iter().map(|&result| self.function.whole_type(result)));
        self.line(format_args!("let {}: {types} = {text};", tuple(names.iter())))
    }

    fn operation(&self, op: Op, inst: InstId) -> String {
        let function = self.function;
        let mut operands: Vec<_> = function.operands(inst).iter().map(|&value| self.value(value)).collect();
        if op.effect().has_place() {
            let (array, indices, _) = function.place(inst);
            operands.splice(..=indices.len(), [format!("{}[{}]", self.names[array], self.list(indices))]);
        }
        let result = || function.ty(function.results(inst)[0]);
        match (op, op.facts().syntax) {
            (Op::Load, _) => join(operands),
            (Op::Store, _) => operands.join(" = "),
            (Op::Cast, _) => format!("{} as {}", operands[0], result()),
            (Op::FromBits, _) => format!("{}_from_bits({})", result(), operands[0]),
            (_, Syntax::Infix(symbol)) => format!("{} {symbol} {}", operands[0], operands[1]),
            (_, Syntax::Prefix(symbol)) => format!("{symbol}{}", operands[0]),
            (_, Syntax::Call | Syntax::Own) => format!("{}({})", op.spelling(), join(operands)),
        }
    }

    /// Declares variables. Those past the end of `initial` start as zero.
    fn declare(&mut self, variables: &[ValueId], initial: &[ValueId]) -> fmt::Result {
        // The place is that of the statement which they are for.
        let place = self.place.take();
        for (index, &variable) in variables.iter().enumerate() {
            let ty = self.function.whole_type(variable);
            let initial = initial.get(index).map_or_else(|| zero(ty), |&value| self.value(value));
            let name = self.define(variable);
            self.line(format_args!("var {name}: {ty} = {initial};"))?;
        }
        self.place = place;
        Ok(())
    }

    fn assign(&mut self, variables: &[ValueId], values: &[ValueId]) -> fmt::Result {
        if values.is_empty() {
            Ok(())
        } else {
            self.line(format!("{} = {};", self.tuple(variables), self.tuple(values)))
        }
    }

    /// Declares a loop's variables, and gives what stands before its `{`.
    fn loop_head(&mut self, inst: InstId, body: RegionId) -> Result<String, fmt::Error> {
        let function = self.function;
        let (operands, results, params) =
            (function.operands(inst), function.results(inst), &function.regions[body].params);
        match function.kind(inst) {
            InstKind::For(_) => {
                self.declare(&params[1..], &operands[2..])?;
                for (&result, &carried) in results.iter().zip(&params[1..]) {
                    self.names[result] = self.names[carried].clone();
                }
                Ok(format!(
                    "for {} in {}..{}",
                    self.define(params[0]),
                    self.value(operands[0]),
                    self.value(operands[1])
                ))
            }
            InstKind::Parallel(_) => {
                let operands = function.parallel(inst, body);
                let indices: Vec<_> = params.iter().map(|&index| self.define(index)).collect();
                let ranges =
                    operands.bounds.iter().map(|&[start, end]| format!("{}..{}", self.value(start), self.value(end)));
                let mut head = format!("parallel for {} in {}", tuple(indices.iter()), tuple(ranges));
                if !operands.block.is_empty() {
                    write!(head, " block({})", self.list(operands.block))?;
                }
                if function.constant(operands.cap) != Some(NO_GRID_CAP.into()) {
                    write!(head, " grid({})", self.value(operands.cap))?;
                }
                Ok(head)
            }
            _ => self.declare(params, operands).and_then(|()| self.declare(results, &[])).map(|()| "loop".into()),
        }
    }

    fn jump(&mut self, inst: InstId, region: RegionId, body: RegionId) -> fmt::Result {
        let function = self.function;
        let depth = self.loops.iter().rposition(|&(open, _)| open == body).ok_or(fmt::Error)?;
        let (is_break, values) = (function.kind(inst) == InstKind::Break(body), function.operands(inst));
        let receivers = if is_break { function.results(self.loops[depth].1) } else { &function.regions[body].params };
        self.assign(&receivers[receivers.len() - values.len()..], values)?;
        let label = if depth + 1 < self.loops.len() { format!(" 'l{depth}") } else { String::new() };
        match is_break {
            true => self.line(format_args!("break{label};")),
            false if region == body => Ok(()),
            false => self.line(format_args!("continue{label};")),
        }
    }
}
