//! The builder, for a DSL in C or C++. Its calls give numbers in place of handles, and keep their first failure, so
//! that they can be nested.

mod aggregates;
mod control;
mod declarations;
mod operations;

use std::collections::HashMap;
use std::ptr::NonNull;

use wavefit::{Builder, Callee, Effects, KernelError, Loop, Module, Source, Type as WholeType, Value, Variable};

use crate::pointers::{List, NewHandle, Text, given};
use crate::status::{Failure, Outcome, Status, caught, guard, left_out};

/// `wavefit_id`: a place among a builder's items, from 1.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Id(u32);

/// What an [`Id`] can stand for.
trait Kind: Sized {
    const NAME: &str;
    fn into_item(self) -> Item;
    fn of(item: &Item) -> Option<Self>;
}

macro_rules! kinds {
    ($($kind:ident $name:literal,)*) => {
        enum Item {
            $($kind($kind),)*
        }

        impl Item {
            fn name(&self) -> &'static str {
                match self {
                    $(Item::$kind(_) => $name,)*
                }
            }
        }

        $(impl Kind for $kind {
            const NAME: &str = $name;

            fn into_item(self) -> Item {
                Item::$kind(self)
            }

            fn of(item: &Item) -> Option<Self> {
                if let Item::$kind(own) = item { Some(Clone::clone(own)) } else { None }
            }
        })*
    };
}
kinds! {
    Value "a value",
    Variable "a variable",
    Loop "a loop",
    Callee "a function",
    Source "a source",
    WholeType "a type",
}

#[derive(Default)]
struct Items {
    all: Vec<Item>,
    /// The id of each vector's and struct's type.
    types: HashMap<WholeType, Id>,
}

impl Items {
    fn add(&mut self, item: impl Kind) -> Outcome<Id> {
        self.all.push(item.into_item());
        u32::try_from(self.all.len()).map(Id).map_err(|_| Failure::call("the builder has run out of ids"))
    }

    fn get<T: Kind>(&self, Id(id): Id, name: &str) -> Outcome<T> {
        let item = id.checked_sub(1).and_then(|place| self.all.get(place as usize));
        let item =
            item.ok_or_else(|| Failure::call(format_args!("`{name}` is {id}, which is no id of this builder")))?;
        T::of(item).ok_or_else(|| Failure::call(format_args!("`{name}` must be {}, not {}", T::NAME, item.name())))
    }

    fn values(&self, ids: &List<Id>, count: usize, name: &str) -> Outcome<Vec<Value>> {
        ids.get(count, name)?.iter().map(|&id| self.get(id, name)).collect()
    }
}

/// Fills a caller's list with new ids, or after a failure with zeros.
fn hand_back(
    builder: Option<&mut BuilderHandle>,
    mut to: List<Id>,
    count: usize,
    make: impl FnOnce(&mut BuilderHandle) -> Outcome<Vec<Value>>,
) -> Status {
    let status = act(builder, |own| {
        // In this order, since the list may be the one that the operands came in.
        let (values, room) = (make(own)?, to.room(count, "results")?);
        if values.len() != count {
            return Err(Failure::call(format_args!("there are {} results, and room for {count}", values.len())));
        }
        room.iter_mut().zip(values).try_for_each(|(place, value)| own.items.add(value).map(|id| _ = place.write(id)))
    });
    if status != Status::Ok {
        to.room(count, "results").into_iter().flatten().for_each(|place| _ = place.write(Id::default()));
    }
    status
}

pub struct BuilderHandle {
    /// The function under way. It borrows the module, which nothing else touches meanwhile.
    open: Option<Builder<'static>>,
    /// From a `Box`, which would claim to be the only way to it.
    module: NonNull<Module>,
    items: Items,
    failure: Option<Failure>,
}

impl Drop for BuilderHandle {
    fn drop(&mut self) {
        self.open = None;
        // SAFETY: it was leaked for this handle, and its one borrower is gone.
        drop(unsafe { Box::from_raw(self.module.as_ptr()) });
    }
}

impl BuilderHandle {
    fn new() -> BuilderHandle {
        BuilderHandle {
            open: None,
            module: Box::leak(Box::new(Module::new())).into(),
            items: Items::default(),
            failure: None,
        }
    }

    /// The module, unless a function is under way. The caller must not let the borrow outlive the handle.
    fn module(&mut self) -> Outcome<&'static mut Module> {
        if self.open.is_some() {
            return Err(Failure::call("a function is still open; close it with `wavefit_builder_end_function`"));
        }
        // SAFETY: it lives as long as the handle, and nothing borrows it now.
        Ok(unsafe { self.module.as_mut() })
    }

    fn parts(&mut self) -> Outcome<(&mut Builder<'static>, &mut Items)> {
        let open = self.open.as_mut().ok_or_else(|| Failure::call("no kernel or function has been begun"))?;
        Ok((open, &mut self.items))
    }
}

impl From<KernelError> for Failure {
    fn from(error: KernelError) -> Failure {
        Failure(Status::InvalidKernel, error.to_string())
    }
}

/// Runs the body of a call, unless an earlier one has failed.
fn act(builder: Option<&mut BuilderHandle>, body: impl FnOnce(&mut BuilderHandle) -> Outcome) -> Status {
    guard(|| {
        // The small library then has none of the builder's code.
        let own = if cfg!(feature = "jit") { given(builder, "builder")? } else { left_out()? };
        if own.failure.is_none() {
            own.failure = caught(|| body(own)).err();
        }
        own.failure.clone().map_or(Ok(()), Err)
    })
}

/// The same within a function.
fn step(builder: Option<&mut BuilderHandle>, body: impl FnOnce(&mut Builder<'_>, &Items) -> Outcome) -> Status {
    act(builder, |own| own.parts().and_then(|(open, items)| body(open, items)))
}

/// The same for a call that gives something, which is 0 after a failure.
fn ask<T: Default>(builder: Option<&mut BuilderHandle>, body: impl FnOnce(&mut BuilderHandle) -> Outcome<T>) -> T {
    let mut answer = T::default();
    act(builder, |own| body(own).map(|given| answer = given));
    answer
}

/// The same for one that gives an id.
fn make<T: Kind>(builder: Option<&mut BuilderHandle>, body: impl FnOnce(&mut Builder<'_>, &Items) -> Outcome<T>) -> Id {
    ask(builder, |own| own.parts().and_then(|(open, items)| items.add(body(open, items)?)))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_create(builder: NewHandle<'_, BuilderHandle>) -> Status {
    builder.make(|| if cfg!(feature = "jit") { Ok(BuilderHandle::new()) } else { left_out() })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_status(builder: Option<&mut BuilderHandle>) -> Status {
    act(builder, |_| Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_finish(mut builder: Option<&mut BuilderHandle>, module: NewHandle<'_, Module>) -> Status {
    module.make(|| {
        let own = given(builder.take(), "builder")?;
        // The items stay, so that an id of this module is never taken for one of the next.
        let (failure, built) = (own.failure.take(), own.module().map(std::mem::take));
        own.open = None;
        *own.module()? = Module::new();
        failure.map_or(built, Err)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_kernel(builder: Option<&mut BuilderHandle>, name: Text) -> Status {
    act(builder, |own| {
        own.open = Some(own.module()?.build_kernel(name.get("name")?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_begin_function(builder: Option<&mut BuilderHandle>, name: Text) -> Status {
    act(builder, |own| {
        own.open = Some(own.module()?.build_function(name.get("name")?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_end_function(builder: Option<&mut BuilderHandle>) -> Id {
    ask(builder, |own| {
        let open = own.open.take().ok_or_else(|| Failure::call("no kernel or function has been begun"))?;
        own.items.add(open.finish()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_end_external(builder: Option<&mut BuilderHandle>, symbol: Text, is_pure: i32) -> Id {
    ask(builder, |own| {
        let open = own.open.take().ok_or_else(|| Failure::call("no kernel or function has been begun"))?;
        let effects = if is_pure != 0 { Effects::Pure } else { Effects::Memory };
        own.items.add(open.finish_external(symbol.get("symbol")?, effects)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_source(builder: Option<&mut BuilderHandle>, file_name: Text, text: Text) -> Id {
    ask(builder, |own| own.items.add(Source::new(file_name.get("file_name")?, text.get("text")?)))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_builder_at(
    builder: Option<&mut BuilderHandle>,
    source: Id,
    line: u32,
    column: u32,
    length: u32,
) -> Status {
    step(builder, |open, items| {
        open.at(items.get::<Source>(source, "source")?.location(line, column, length));
        Ok(())
    })
}
