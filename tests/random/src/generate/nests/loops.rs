//! The inner loops of a nest.

use super::Nests;
use crate::generate::when;

impl Nests<'_> {
    /// A loop around what `body` makes, which may be in a second loop.
    fn in_loop(&mut self, body: impl FnOnce(&mut Self) -> String) -> String {
        let (outer, mut heads) = (self.indices.len(), String::new());
        for chance in [100, 20] {
            if self.choices.percent(chance) {
                let (name, mut range) = self.open("j");
                if self.choices.percent(10) {
                    // It may be empty or reversed.
                    let [start, end] = [(); 2].map(|()| self.key(self.indices[self.indices.len() - 1].size, outer));
                    let last = self.indices.len() - 1;
                    (range, self.indices[last].is_inner) = (format!("{start}..{end}"), false);
                }
                heads += &format!("for {name} in {range} {{\n");
            }
        }
        let (body, depth) = (body(self), self.indices.len() - outer);
        self.indices.truncate(outer);
        format!("{heads}{body}{}", "}\n".repeat(depth))
    }

    pub(super) fn independent_loop(&mut self) -> String {
        self.in_loop(|this| this.statements(2))
    }

    pub(super) fn recurrence(&mut self) -> String {
        let (ty, value, other) = (self.ty, self.name("s"), self.name("p"));
        let kinds =
            [(8, "sum"), (3, "extreme"), (3, "argmax"), (1, "last"), (2, "ordered"), (3, "element"), (1, "private")];
        let (kind, first) = (self.choices.weighted(&kinds), self.leaf());
        let (target, declaration) = match kind {
            "element" => (
                Some(self.owned_place())
                    .filter(|own| own.1 == ty && !(self.reorders && ty.is_float()))
                    .map(|own| own.0),
                None,
            ),
            "private" => (Some(format!("{value}[1]")), Some(format!("var {value}: [{ty}; 2];\n"))),
            _ => (None, None),
        };
        let declaration = declaration.unwrap_or(format!("var {value}: {ty} = {first};\n"));
        let target = target.unwrap_or(value);
        let body = self.in_loop(|this| {
            let (term, index) = (this.term(), this.indices[this.indices.len() - 1].name.clone());
            let operator = this.choices.weighted(&[(6, "+="), (when(ty.is_integer(), 1), "-="), (when(ty.is_integer(), 1), "^=")]);
            let mut text = match kind {
                "extreme" => format!("{target} = {}({target}, {term});\n", this.choices.pick(&["max", "min"])),
                "argmax" => {
                    let comparison = this.choices.pick(&[">", ">=", "<", "<="]);
                    format!("let t = {term};\nif t {comparison} {target} {{\n{target} = t;\n{other} = ({index} % 97) as {ty};\n}}\n")
                }
                "last" => format!("if {term} > 3 {{\n{target} = ({index} % 97) as {ty};\n}}\n"),
                "ordered" if ty.is_integer() => format!("{target} = {target} * 3 + {term};\n"),
                "ordered" if !this.is_whole() => format!("{target} = {target} * 0.75 + {term};\n"),
                _ => this.perhaps_conditional(format!("{target} {operator} {term};\n")),
            };
            if this.choices.percent(15) {
                text += &format!("{other} += {};\n", this.leaf());
            }
            if this.choices.percent(15) {
                // A store of the running value makes a scan.
                let outer = this.values.len();
                text += &if this.choices.percent(50) { this.bind(&target) } else { String::new() };
                text += &this.store();
                this.values.truncate(outer);
            }
            text
        });
        format!("{declaration}var {other}: {ty} = 1;\n{body}{}", self.bind(&format!("{target} + {other}")))
    }
}
