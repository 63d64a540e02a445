//! Functions in the user's own LLVM bitcode.
//!
//! Each is a device function of its module, whose body is the call. So it is checked and inlined as any other.

use std::sync::Arc;

use crate::function::{FuncId, Function, InstKind, Values};
use crate::op::Op;
use crate::rules::{self, Checked};
use crate::{ErrorKind, Scalar};

/// What an external function may do, as its declaration states. No compiler checks that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effects {
    /// Nothing: its result follows from its arguments.
    Pure,
    /// It may read the arrays that it is given, write those that are `mut`, and ask which thread it is.
    Memory,
}

/// What a back end must know of one.
#[derive(Clone, Debug, Hash)]
pub struct External {
    /// Its number in calls.
    pub id: FuncId,
    /// Its name in the bitcode.
    pub symbol: String,
    /// Its parameters' types, with `None` for a pointer.
    pub params: Vec<Option<Scalar>>,
    /// Its result's, if it has one.
    pub result: Option<Scalar>,
    /// What it may do.
    pub effects: Effects,
}

/// A module's external functions, and the bitcode in which to find them.
#[derive(Clone, Debug, Default)]
pub struct Externals {
    /// In the order of their numbers.
    pub functions: Vec<External>,
    /// Each with its name for messages.
    pub libraries: Vec<(String, Arc<[u8]>)>,
}

impl Externals {
    /// The function that has this number.
    pub fn get(&self, id: FuncId) -> Option<&External> {
        self.functions.iter().find(|own| own.id == id)
    }
}

/// Gives a function that has only its signature the body that calls `symbol`.
pub(crate) fn define(function: &mut Function, id: FuncId, symbol: &str, effects: Effects) -> Checked<External> {
    let (symbol, body, at) = (symbol.to_owned(), function.body, function.location.clone());
    if symbol.is_empty() || symbol.contains('\0') || symbol.starts_with("llvm.") {
        return Err(ErrorKind::BadName { name: symbol });
    }
    if function.is_kernel || !function.regions[body].insts.is_empty() {
        return Err(ErrorKind::misplaced("an external function", "is a `fn` with no body"));
    }
    let result = match function.results[..] {
        [] => None,
        [crate::Type::Scalar(ty)] => Some(ty),
        _ => return Err(ErrorKind::bad_value(format_args!("what `{symbol}` returns"), "one scalar, or nothing")),
    };
    let (mut operands, mut params) = (Values::from_slice(&[function.intern(id.as_u32())]), Vec::new());
    for param in function.params.clone() {
        let what = format_args!("the parameter `{}` of `{symbol}`", param.name);
        let Some(array) = function.array(param.value) else {
            params.push(Some(rules::scalar(function, param.value, what)?));
            operands.push(param.value);
            continue;
        };
        if effects == Effects::Pure {
            return Err(ErrorKind::bad_value(what, "a scalar, since a `pure` function has no memory"));
        }
        if !array.dims.is_empty() {
            return Err(ErrorKind::bad_value(what, "of rank 0, as `[f32]` is: it is passed as a pointer"));
        }
        let lend = if array.mutable { Op::LendMut } else { Op::Lend };
        params.push(None);
        operands.push(function.compute(body, lend, &[param.value], Scalar::U64, at.as_ref()));
    }
    let call = if effects == Effects::Pure { Op::CallPure } else { Op::CallExternal };
    let value = function.compute(body, call, &operands, result.unwrap_or(Scalar::Bool), at.as_ref());
    function.append(body, InstKind::Return, result.map(|_| value).as_slice(), &[], at.as_ref());
    Ok(External { id, symbol, params, result, effects })
}
