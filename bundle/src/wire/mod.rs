//! How values are stored: as MessagePack, under names that are spelled out here and in no derived layout.
//!
//! A record is a map, and a choice is its name or an array of its name and its values. A reader refuses a name that it
//! does not know, since it could not tell what it would miss.

mod plan;

use std::fmt;

pub(crate) use rmpv::Value;

/// Stored values nest ten deep, and the decoder counts two for each. The limit keeps a wrong file off the stack's end.
const DEPTH: usize = 48;

/// What is wrong, and where in the value.
#[derive(Debug)]
pub(crate) struct Mismatch {
    path: String,
    problem: String,
}

pub(crate) type Read<T> = Result<T, Mismatch>;

impl Mismatch {
    pub fn new(problem: impl ToString) -> Mismatch {
        Mismatch { path: String::new(), problem: problem.to_string() }
    }

    fn expected(what: &str) -> Mismatch {
        Mismatch::new(format_args!("expected {what}"))
    }

    fn unknown(what: &str, name: &str) -> Mismatch {
        Mismatch::new(format_args!("unknown {what} `{}`, perhaps of a newer Wavefit", name.escape_debug()))
    }

    fn within(self, step: impl fmt::Display) -> Mismatch {
        Mismatch { path: format!("{step}{}", self.path), ..self }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.trim_start_matches('.') {
            "" => out.write_str(&self.problem),
            path => write!(out, "{path}: {}", self.problem),
        }
    }
}

/// A type that has a stored form.
pub(crate) trait Stored: Sized {
    fn write(&self) -> Value;
    fn read(value: &Value) -> Read<Self>;
}

pub(crate) fn encode(value: &impl Stored) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &value.write()).expect("a vector takes any bytes");
    bytes
}

/// Takes one value off the front of `bytes`.
pub(crate) fn decode<T: Stored>(bytes: &mut &[u8]) -> Read<T> {
    T::read(&rmpv::decode::read_value_with_max_depth(bytes, DEPTH).map_err(Mismatch::new)?)
}

/// The fields of a record that is being read.
pub(crate) struct Fields<'a>(&'a [(Value, Value)]);

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value, names: &[&str]) -> Read<Fields<'a>> {
        let fields = value.as_map().ok_or_else(|| Mismatch::expected("a map"))?;
        for (place, (key, _)) in fields.iter().enumerate() {
            let name = text(key)?;
            if !names.contains(&name) {
                return Err(Mismatch::unknown("field", name));
            }
            if fields[..place].iter().any(|(earlier, _)| earlier == key) {
                return Err(Mismatch::new(format_args!("`{name}` is there twice")));
            }
        }
        Ok(Fields(fields))
    }

    /// `absent` is the value of a field that older files lack.
    pub fn get<T: Stored>(&self, name: &str, absent: Option<T>) -> Read<T> {
        match self.0.iter().find(|(key, _)| key.as_str() == Some(name)) {
            Some((_, value)) => T::read(value).map_err(|mismatch| mismatch.within(format_args!(".{name}"))),
            None => absent.ok_or_else(|| Mismatch::new(format_args!("`{name}` is missing"))),
        }
    }
}

/// Stores a struct as a map. It must list every field, so a new one does not compile until it is given a name here;
/// that one is written `"name" field = VALUE`, with the value that older files mean.
macro_rules! record {
    ($type:ident { $($name:literal $field:ident $(= $absent:expr)?),* $(,)? }) => {
        record!($type { $($name $field $(= $absent)?),* } => $type { $($field),* });
    };
    ($type:ident { $($name:literal $field:ident $(= $absent:expr)?),* $(,)? } => $make:expr) => {
        impl $crate::wire::Stored for $type {
            fn write(&self) -> $crate::wire::Value {
                $crate::wire::Value::Map(vec![$(($name.into(), self.$field.write())),*])
            }

            fn read(value: &$crate::wire::Value) -> $crate::wire::Read<Self> {
                let fields = $crate::wire::Fields::of(value, &[$($name),*])?;
                $(let $field = fields.get($name, None $(.or(Some($absent)))?)?;)*
                Ok($make)
            }
        }
    };
}
pub(crate) use record;

/// Stores an enum. One that is not exhaustive ends with `else _`, and a variant that is not listed then fails to read back.
macro_rules! choice {
    ($type:ident $what:literal {
        $($name:literal $variant:ident $(($($unnamed:ident),*))? $({$($named:ident),*})?,)* $(else $others:pat_param)?
    }) => {
        impl Stored for $type {
            fn write(&self) -> Value {
                match self {
                    $($type::$variant $(($($unnamed),*))? $({$($named),*})? => {
                        super::tagged($name, vec![$($($unnamed.write()),*)? $($($named.write()),*)?])
                    })*
                    $($others => Value::Nil)?
                }
            }

            fn read(value: &Value) -> Read<Self> {
                match super::untagged(value)? {
                    $(($name, [$($($unnamed),*)? $($($named),*)?]) => {
                        Ok($type::$variant $(($(Stored::read($unnamed)?),*))? $({$($named: Stored::read($named)?),*})?)
                    })*
                    ($($name)|*, _) => Err(Mismatch::expected("another number of values")),
                    (name, _) => Err(Mismatch::unknown($what, name)),
                }
            }
        }
    };
}
use choice;

fn tagged(name: &str, values: Vec<Value>) -> Value {
    if values.is_empty() { name.into() } else { Value::Array([name.into()].into_iter().chain(values).collect()) }
}

fn untagged(value: &Value) -> Read<(&str, &[Value])> {
    match value.as_array().and_then(|values| values.split_first()) {
        Some((name, values)) => Ok((text(name)?, values)),
        None => Ok((text(value)?, &[])),
    }
}

fn text(value: &Value) -> Read<&str> {
    value.as_str().ok_or_else(|| Mismatch::expected("a text"))
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            fn write(&self) -> Value {
                (*self).into()
            }

            fn read(value: &Value) -> Read<Self> {
                let number = value.as_u64().and_then(|number| number.try_into().ok());
                number.ok_or_else(|| Mismatch::new(format_args!("expected a number from 0 to {}", <$type>::MAX)))
            }
        }
    )*};
}
numbers!(u32, u64, usize);

impl Stored for bool {
    fn write(&self) -> Value {
        (*self).into()
    }

    fn read(value: &Value) -> Read<Self> {
        value.as_bool().ok_or_else(|| Mismatch::expected("true or false"))
    }
}

impl Stored for String {
    fn write(&self) -> Value {
        self.as_str().into()
    }

    fn read(value: &Value) -> Read<Self> {
        text(value).map(String::from)
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self) -> Value {
        self.as_ref().map_or(Value::Nil, T::write)
    }

    fn read(value: &Value) -> Read<Self> {
        (!value.is_nil()).then(|| T::read(value)).transpose()
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }

    fn read(value: &Value) -> Read<Self> {
        let values = value.as_array().ok_or_else(|| Mismatch::expected("an array"))?;
        let read = |(place, value)| T::read(value).map_err(|mismatch| mismatch.within(format_args!("[{place}]")));
        values.iter().enumerate().map(read).collect()
    }
}

impl<T: Stored, const N: usize> Stored for [T; N] {
    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }

    fn read(value: &Value) -> Read<Self> {
        Vec::read(value)?.try_into().map_err(|_| Mismatch::new(format_args!("expected {N} values")))
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self) -> Value {
        Value::Array(vec![self.0.write(), self.1.write()])
    }

    fn read(value: &Value) -> Read<Self> {
        match value.as_array().map(Vec::as_slice) {
            Some([first, second]) => Ok((A::read(first)?, B::read(second)?)),
            _ => Err(Mismatch::expected("a pair")),
        }
    }
}
