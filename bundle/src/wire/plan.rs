//! The stored form of a launch plan. Files in users' hands hold these names: add to them, and never change one.

use std::sync::Arc;

use wavefit_ir::op::Op;
use wavefit_ir::plan::{
    self, ArgumentSource, ArrayUse, Axis, Choice, Exceptions, Facts, Guesses, KernelArgument, Layout, Mapping, Plan,
    Provided, Provider, Range, Report, Shape, Step, Task, Variant,
};
use wavefit_ir::{Constant, Dim, Location, Message, Parameter, Scalar, Signature, Source};

use super::{Fields, Mismatch, Read, Stored, Value, choice, record, text};

// Stored code relies on these. To change one, the launcher must keep the old value for the old versions of the format.
const _: () = {
    use plan::reports::{CAPACITY, DROPPED, FAILURE, PRINTS, REQUESTED};
    assert!(plan::SMALL_LENGTH == 1 << 30 && plan::TABLE_ELEMENTS == 1024 && plan::ROW_ALIGNMENT == 16);
    assert!(REQUESTED == 0 && CAPACITY == 1 && DROPPED == 2 && FAILURE == 3 && PRINTS == 124);
};

record!(Signature { "kernel" kernel, "parameters" parameters, "sizes" sizes, "results" results }
    => Signature::new(kernel, parameters, sizes, results));

record!(Parameter { "name" name, "type" ty, "dims" dims, "mutable" mutable, "rank_zero" has_rank_zero = false }
    => Parameter::new(name, ty, dims, mutable, has_rank_zero));

choice!(Dim "dimension" {
    "constant" Constant(length),
    "size" Size(place),
    else _
});

record!(Plan {
    "signature" signature,
    "registers" registers,
    "pinned" pinned,
    "leanest" leanest,
    "narrows" narrows,
    "steps" steps,
    "tasks" tasks,
    "choices" choices = Vec::new(),
    "provided" provided = Vec::new(),
    "guesses" guesses = None,
    "state_slots" state_slots,
    "state_bytes" state_bytes,
});

record!(Provided { "name" name, "type" ty, "rank" rank, "location" location, "provider" provider });

choice!(Provider "provider" {
    "pool" Pool,
    "table" Table(contents),
    "alias" Alias(place),
    "field" Field(place),
});

impl Stored for Arc<[u64]> {
    fn write(&self) -> Value {
        self.to_vec().write()
    }

    fn read(value: &Value) -> Read<Self> {
        Vec::read(value).map(Into::into)
    }
}

record!(Guesses { "slot" slot, "next" next, "first_open" first_open });

record!(Exceptions { "apart" apart, "dense" dense });

record!(Choice { "inputs" inputs, "steps" steps, "mappings" mappings, "end" end });

record!(Mapping { "tasks" tasks, "facts" facts, "layout" layout, "right" is_right, "wanted" is_wanted });

/// The names of those in the set.
impl Stored for Facts {
    fn write(&self) -> Value {
        Facts::ROWS.iter().filter(|fact| self.contains(fact.alone)).map(|fact| fact.name).collect()
    }

    fn read(value: &Value) -> Read<Self> {
        Vec::<String>::read(value)?.iter().try_fold(Facts::NONE, |facts, name| {
            let fact = Facts::ROWS.iter().find(|fact| fact.name == name);
            Ok(facts | fact.ok_or_else(|| Mismatch::unknown("fact", name))?.alone)
        })
    }
}

choice!(Step "step" {
    "compute" Compute { op, operands, result },
    "move" Move { from, to },
    "jump" Jump(step),
    "jump_unless" JumpUnless(condition, step),
    "launch" Launch(task),
    "launch_merged" LaunchMerged { merged, otherwise },
    "choose" Choose(choice),
    "provide" Provide(array, shape),
    "guess" Guess { result, holds },
    "fetch" Fetch(slots),
    "return" Return(registers),
});

record!(Task {
    "symbol" symbol,
    "location" location,
    "range" range,
    "arrays" arrays,
    "reports" reports,
    "gated" is_gated = false,
    "variants" variants,
    "mapping" mapping = Vec::new(),
    "obstacles" obstacles = Vec::new(),
});

record!(Range {
    "axes" axes,
    "block" block,
    "cap" cap,
    "needs_whole_blocks" needs_whole_blocks,
    "may_shorten" may_shorten,
    "width" width,
    "wants_alignment" wants_alignment,
    "spread_below" spread_below,
    "can_reduce" can_reduce,
    "tables" tables,
    "tile" tile = Vec::new(),
    "conditions" conditions = Vec::new(),
} => Range {
    axes,
    block,
    cap,
    needs_whole_blocks,
    may_shorten,
    // No bundle has code for the CPU.
    claims_spans: false,
    width,
    wants_alignment,
    spread_below,
    can_reduce,
    tables,
    tile,
    conditions,
});

record!(Axis { "start" start, "end" end, "constant" is_constant });

record!(ArrayUse { "parameter" parameter, "written" written, "atomic" atomic });

record!(Report { "message" message, "types" types, "location" location });

/// Each row of the table of facts is a field too, which a bundle from before that row lacks.
impl Stored for Variant {
    fn write(&self) -> Value {
        let Variant { block, shapes, layout, facts, exceptions, width, ragged, short, reduces, has_tables, conditions } =
            *self;
        let first = [block.write(), shapes.write(), layout.write()];
        let facts = Facts::ROWS.iter().map(|fact| facts.contains(fact.alone).write());
        let last = [width.write(), ragged.write(), short.write(), reduces.write(), has_tables.write()];
        let values = first.into_iter().chain(facts).chain(last).chain([conditions.write(), exceptions.write()]);
        Value::Map(variant_fields().into_iter().map(Value::from).zip(values).collect())
    }

    fn read(value: &Value) -> Read<Self> {
        let (fields, mut facts) = (Fields::of(value, &variant_fields())?, Facts::NONE);
        for fact in Facts::ROWS {
            facts = (facts | fact.alone).keeping_if(fact.alone, fields.get(fact.name, Some(false))?);
        }
        Ok(Variant {
            block: fields.get("block", None)?,
            shapes: fields.get("shapes", None)?,
            layout: fields.get("layout", None)?,
            facts,
            exceptions: fields.get("exceptions", Some(Exceptions::default()))?,
            width: fields.get("width", None)?,
            ragged: fields.get("ragged", None)?,
            short: fields.get("short", None)?,
            reduces: fields.get("reduces", None)?,
            has_tables: fields.get("tabulates", None)?,
            conditions: fields.get("conditions", Some(0))?,
        })
    }
}

fn variant_fields() -> Vec<&'static str> {
    let facts = Facts::ROWS.iter().map(|fact| fact.name);
    ["block", "shapes", "layout"]
        .into_iter()
        .chain(facts)
        .chain(["width", "ragged", "short", "reduces", "tabulates", "conditions", "exceptions"])
        .collect()
}

choice!(Shape "shape" {
    "loop" Loop,
    "guard" Guard,
    "exact" Exact,
    "serial" Serial,
    else _
});

choice!(Layout "layout" {
    "strided" Strided,
    "rows" Rows,
    "dense" Dense,
});

record!(KernelArgument { "source" source, "offset" offset, "size" size });

choice!(ArgumentSource "argument source" {
    "register" Register(register),
    "multiplier" Multiplier(register, ty),
    "shift" Shift(register, ty),
    "address" Address(parameter),
    "stride" Stride(parameter, axis),
    "state" State(offset),
    "reports" Reports,
    "extent" Extent(axis),
    "blocks" Blocks(axis),
    "grid" Grid(axis),
});

/// Its name in the kernel language.
impl Stored for Scalar {
    fn write(&self) -> Value {
        self.name().into()
    }

    fn read(value: &Value) -> Read<Self> {
        text(value).and_then(|name| Scalar::named(name).ok_or_else(|| Mismatch::unknown("type", name)))
    }
}

/// The name of its builder method, which is public and so cannot change.
impl Stored for Op {
    fn write(&self) -> Value {
        self.facts().name.into()
    }

    fn read(value: &Value) -> Read<Self> {
        let name = text(value)?;
        Op::ALL.iter().copied().find(|op| op.facts().name == name).ok_or_else(|| Mismatch::unknown("operation", name))
    }
}

/// Its type and its bits.
impl Stored for Constant {
    fn write(&self) -> Value {
        (self.ty(), self.bits()).write()
    }

    fn read(value: &Value) -> Read<Self> {
        let (ty, bits) = Stored::read(value)?;
        let constant = Some(Constant::from_bits(ty, bits)).filter(|constant| constant.bits() == bits);
        constant.ok_or_else(|| Mismatch::new(format_args!("{bits:#x} does not fit `{ty}`")))
    }
}

/// Its template, in which `{}` is a hole.
impl Stored for Message {
    fn write(&self) -> Value {
        self.template().into()
    }

    fn read(value: &Value) -> Read<Self> {
        Message::parse(text(value)?).map_err(Mismatch::new)
    }
}

/// The file's name without its folder, which would differ between machines, and the line and column. No text is kept.
impl Stored for Location {
    fn write(&self) -> Value {
        let file = self.source().name().rsplit(['/', '\\']).next().unwrap_or_default();
        (file.to_owned(), [self.line(), self.column()]).write()
    }

    fn read(value: &Value) -> Read<Self> {
        let (file, [line, column]): (String, _) = Stored::read(value)?;
        Ok(Source::new(file, "").location(line, column, 0))
    }
}
