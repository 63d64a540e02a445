//! Reductions, scans, selection and sorting.

use wavefit::{Algorithms, Array, Order, Reduction, Stream};

use crate::devices::{DeviceHandle, device};
use crate::pointers::{NewHandle, given};
use crate::status::{Failure, Outcome, Status, guard};

/// The one of these that a number of the header stands for. They are numbered from 1.
fn numbered<T: Copy>(all: &[T], number: i32, name: &str) -> Outcome<T> {
    let found = (number as usize).checked_sub(1).and_then(|place| all.get(place));
    found.copied().ok_or_else(|| Failure::call(format_args!("{number} is no `{name}`")))
}

fn on_stream(
    algorithms: Option<&Algorithms>,
    stream: Option<&Stream>,
    call: impl FnOnce(&Algorithms, &Stream) -> Outcome,
) -> Status {
    guard(|| {
        let algorithms = given(algorithms, "algorithms")?;
        call(algorithms, &stream.cloned().unwrap_or_else(|| algorithms.device().default_stream()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_algorithms_create(on: Option<&DeviceHandle>, algorithms: NewHandle<'_, Algorithms>) -> Status {
    algorithms.make(|| Ok(Algorithms::new(device(on)?)))
}

macro_rules! combining {
    ($($method:ident $output:ident;)*) => {$(
        #[unsafe(export_name = concat!("wavefit_algorithms_", stringify!($method)))]
        extern "C" fn $method(
            algorithms: Option<&Algorithms>,
            stream: Option<&Stream>,
            how: i32,
            x: Option<&Array>,
            $output: Option<&Array>,
        ) -> Status {
            on_stream(algorithms, stream, |algorithms, stream| {
                let how = numbered(&[Reduction::Sum, Reduction::Min, Reduction::Max], how, "wavefit_reduction")?;
                Ok(algorithms.$method(stream, how, given(x, "x")?, given($output, stringify!($output))?)?)
            })
        }
    )*};
}

combining! {
    reduce result;
    scan y;
    exclusive_scan y;
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_algorithms_select(
    algorithms: Option<&Algorithms>,
    stream: Option<&Stream>,
    x: Option<&Array>,
    flags: Option<&Array>,
    y: Option<&Array>,
    count: Option<&Array>,
) -> Status {
    on_stream(algorithms, stream, |algorithms, stream| {
        Ok(algorithms.select(stream, given(x, "x")?, given(flags, "flags")?, given(y, "y")?, given(count, "count")?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_algorithms_sort(
    algorithms: Option<&Algorithms>,
    stream: Option<&Stream>,
    order: i32,
    keys: Option<&Array>,
    values: Option<&Array>,
) -> Status {
    on_stream(algorithms, stream, |algorithms, stream| {
        let order = numbered(&[Order::Ascending, Order::Descending], order, "wavefit_order")?;
        Ok(algorithms.sort(stream, order, given(keys, "keys")?, values)?)
    })
}
