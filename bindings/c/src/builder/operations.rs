//! A function for each row of the table of operations. A test holds their part of the header to the same rows.

use wavefit::Value;

use super::{BuilderHandle, Id, make, step};
use crate::pointers::List;
use crate::status::Status;
use crate::values::Type;

/// Each has the shape of the Rust builder's method, to which it hands its operands.
macro_rules! function {
    ($name:ident Read $($rest:tt)*) => { function!(@place $name $($rest)*); };
    ($name:ident Write $($rest:tt)*) => { function!(@place $name $($rest)*); };
    ($name:ident WaveRead $($rest:tt)*) => { function!(@place $name $($rest)*); };
    ($name:ident WaveWrite $($rest:tt)*) => { function!(@place $name $($rest)*); };
    ($name:ident AtomicRead $($rest:tt)*) => { function!(@place $name $($rest)*); };
    ($name:ident Atomic $($rest:tt)*) => { function!(@place $name $($rest)*); };
    (@place $name:ident $operands:tt Nothing) => { function!(@access $name $operands step Status); };
    (@place $name:ident $operands:tt $result:ident) => { function!(@access $name $operands make Id); };
    (@access $name:ident ($($operand:ident)*) $run:ident $gives:ty) => {
        #[unsafe(export_name = concat!("wavefit_builder_", stringify!($name)))]
        extern "C" fn $name(
            builder: Option<&mut BuilderHandle>, array: Id, indices: List<Id>, count: usize, $($operand: Id),*
        ) -> $gives {
            $run(builder, |open, items| {
                let (array, indices) = (items.get(array, "array")?, items.values(&indices, count, "indices")?);
                Ok(open.$name(array, &indices, $(items.get::<Value>($operand, stringify!($operand))?),*)?)
            })
        }
    };
    ($name:ident $effect:ident () Nothing) => {
        #[unsafe(export_name = concat!("wavefit_builder_", stringify!($name)))]
        extern "C" fn $name(builder: Option<&mut BuilderHandle>) -> Status {
            step(builder, |open, _| Ok(open.$name()?))
        }
    };
    ($name:ident $effect:ident ($operand:ident) Given) => {
        #[unsafe(export_name = concat!("wavefit_builder_", stringify!($name)))]
        extern "C" fn $name(builder: Option<&mut BuilderHandle>, $operand: Id, ty: Type) -> Id {
            make(builder, |open, items| Ok(open.$name(items.get::<Value>($operand, stringify!($operand))?, ty.scalar()?)?))
        }
    };
    ($name:ident $effect:ident ($($operand:ident)*) $result:ident) => {
        #[unsafe(export_name = concat!("wavefit_builder_", stringify!($name)))]
        extern "C" fn $name(builder: Option<&mut BuilderHandle>, $($operand: Id),*) -> Id {
            make(builder, |open, _items| Ok(open.$name($(_items.get::<Value>($operand, stringify!($operand))?),*)?))
        }
    };
}

macro_rules! functions {
    (public {$(
        $op:ident $name:ident $_syntax:ident $(($_symbol:literal))? $_class:ident $effect:ident $([$_combiner:ident])?
        ($($operand:ident: $_rule:ident),*) -> $result:ident $(per $_level:ident)? $doc:literal;
    )*} internal $_internal:tt) => {
        $(function!($name $effect ($($operand)*) $result);)*

        /// Each operation with the names of its operands, and its description.
        #[cfg(test)]
        const ROWS: &[(wavefit_ir::op::Op, &[&str], &str)] =
            &[$((wavefit_ir::op::Op::$op, &[$(stringify!($operand)),*], $doc)),*];
    };
}
wavefit_ir::op_table!(functions);

#[cfg(test)]
mod tests {
    use wavefit_ir::op::{Op, Outcome};

    const HEADER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../include/wavefit.h");
    const MARKS: [&str; 2] = ["/* The operations begin. */\n", "/* The operations end. */\n"];
    const WIDTH: usize = 120;

    fn declaration(&(op, operands, doc): &(Op, &[&str], &str)) -> String {
        let facts = op.facts();
        let gives = if facts.result == Outcome::Nothing { "wavefit_status" } else { "wavefit_id" };
        let place = ["wavefit_id array", "const wavefit_id *indices", "size_t count"].map(String::from);
        let mut parameters = Vec::from_iter(place.into_iter().filter(|_| op.effect().has_place()));
        parameters.extend(operands.iter().map(|name| format!("wavefit_id {name}")));
        parameters.extend((facts.result == Outcome::Given).then(|| "wavefit_type ty".into()));
        let head = format!("{gives} wavefit_builder_{}(", facts.name);
        let mut lines = vec![format!("{head}wavefit_builder *builder")];
        for parameter in parameters {
            let last = lines.last_mut().unwrap();
            last.push(',');
            match last.len() + parameter.len() + " );".len() <= WIDTH {
                true => *last += &format!(" {parameter}"),
                false => lines.push(" ".repeat(head.len()) + &parameter),
            }
        }
        format!("/* {} */\n{});\n", doc.replace('`', ""), lines.join("\n"))
    }

    #[test]
    fn the_header_declares_the_table() {
        let header = std::fs::read_to_string(HEADER).unwrap();
        let (before, rest) = header.split_once(MARKS[0]).unwrap();
        let ((found, after), expected) =
            (rest.split_once(MARKS[1]).unwrap(), String::from_iter(super::ROWS.iter().map(declaration)));
        if std::env::var_os("WAVEFIT_UPDATE_HEADER").is_some() {
            return std::fs::write(HEADER, [before, MARKS[0], &expected, MARKS[1], after].concat()).unwrap();
        }
        assert!(found == expected, "include/wavefit.h is out of date; run this test with WAVEFIT_UPDATE_HEADER=1");
    }
}
