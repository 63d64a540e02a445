//! Vector comparisons.

use crate::isa::vector::lane::{Denormals, Lane, Operation, op};
use crate::number::{Float, Half};

/// A predicate's place here has a bit for each relation that satisfies it: less, equal, greater, unordered.
const PREDICATES: [&str; 16] =
    ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "t"];

pub fn lookup(name: &str) -> Option<Operation> {
    let (predicate, kind) = name.strip_prefix("v_cmp_").or(name.strip_prefix("v_cmpx_"))?.split_once('_')?;
    let predicate = match (predicate, kind) {
        ("class", "f16") => return Some(class::<Half>()),
        ("class", "f32") => return Some(class::<f32>()),
        ("class", "f64") => return Some(class::<f64>()),
        ("ne", _) => "lg",
        ("tru", _) => "t",
        _ => predicate,
    };
    let relations = PREDICATES.iter().position(|&known| known == predicate)?;
    Some(match kind {
        "u16" => compare(relations, |a: u16| a),
        "i16" => compare(relations, |a: i16| a),
        "u32" => compare(relations, |a: u32| a),
        "i32" => compare(relations, |a: i32| a),
        "u64" => compare(relations, |a: u64| a),
        "i64" => compare(relations, |a: i64| a),
        "f16" => compare(relations, Half::wide),
        "f32" => compare(relations, |a: f32| a),
        "f64" => compare(relations, |a: f64| a),
        _ => return None,
    })
}

fn compare<T: Lane, K: PartialOrd>(relations: usize, key: impl Fn(T) -> K + Send + Sync + 'static) -> Operation {
    let [if_less, if_equal, if_greater, if_unordered] = [1, 2, 4, 8].map(|bit| relations & bit != 0);
    op(move |a: T, b: T| {
        let (a, b) = (key(a), key(b));
        let (less, equal, greater) = (a < b, a == b, a > b);
        less & if_less | equal & if_equal | greater & if_greater | !(less | equal | greater) & if_unordered
    })
}

fn class<T: Float + Lane>() -> Operation {
    let operation = match T::BITS {
        16 => op(|a: T, classes: u16| classes >> a.class() & 1 != 0),
        _ => op(|a: T, classes: u32| classes >> a.class() & 1 != 0),
    };
    operation.denormals(Denormals::Keep)
}
