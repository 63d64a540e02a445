//! Compiling text.

use wavefit::settings::Setting;
pub use wavefit::{Algorithms, Options};
use wavefit::{Differentiation, Kernel, Mode, Module};

use crate::devices::{DeviceHandle, device};
use crate::kernels::KernelHandle;
use crate::pointers::{List, NewHandle, Out, Text, given};
use crate::status::{Failure, Outcome, Status, guard};
use crate::values::Value;

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_parse(file_name: Text, text: Text, module: NewHandle<'_, Module>) -> Status {
    module.make(|| Ok(Module::parse(file_name.get("file_name")?, text.get("text")?).map_err(wavefit::Error::from)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_text(
    module: Option<&Module>,
    mut to: List<u8>,
    capacity: usize,
    length: Out<'_, usize>,
) -> Status {
    length.set(|| write_text(&given(module, "module")?.to_string(), &mut to, capacity))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_text_with_places(
    module: Option<&Module>,
    mut to: List<u8>,
    capacity: usize,
    length: Out<'_, usize>,
) -> Status {
    length.set(|| write_text(&format!("{:#}", given(module, "module")?), &mut to, capacity))
}

fn write_text(text: &str, to: &mut List<u8>, capacity: usize) -> Outcome<usize> {
    let kept = text.bytes().take(capacity.saturating_sub(1)).chain([0]);
    to.room(capacity, "to")?.iter_mut().zip(kept).for_each(|(place, byte)| _ = place.write(byte));
    Ok(text.len())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_link(module: Option<&mut Module>, name: Text, bitcode: List<u8>, length: usize) -> Status {
    guard(|| {
        given(module, "module")?.link(name.get("name")?, bitcode.get(length, "bitcode")?);
        Ok(())
    })
}

const FORWARD_MODE: u32 = 1;
const REVERSE_MODE: u32 = 2;
const ARRAYS_APART: u32 = 4;

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_differentiate(
    module: Option<&Module>,
    kernel: Text,
    flags: u32,
    constants: List<Text>,
    constant_count: usize,
    derived: NewHandle<'_, Module>,
) -> Status {
    derived.make(|| {
        let mut request = Differentiation::new(match flags & !ARRAYS_APART {
            FORWARD_MODE => Mode::Forward,
            REVERSE_MODE => Mode::Reverse,
            _ => {
                return Err(Failure::call(format_args!(
                    "`flags` is {flags}, but must have one mode and no unknown flag"
                )));
            }
        });
        request.arrays_are_apart = flags & ARRAYS_APART != 0;
        for name in constants.get(constant_count, "constants")? {
            request.constants.push(name.get("constants")?.into());
        }
        let derivative = wavefit::differentiate(given(module, "module")?, kernel.get("kernel")?, &request);
        Ok(derivative.map_err(wavefit::Error::from)?.module)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_kernel(
    module: Option<&Module>,
    on: Option<&DeviceHandle>,
    name: Text,
    options: Option<&Options>,
    kernel: NewHandle<'_, KernelHandle>,
) -> Status {
    kernel.make(|| {
        let options = options.cloned().unwrap_or_default();
        Ok(Kernel::new(device(on)?, given(module, "module")?, name.get("name")?, &options)?.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_create(options: NewHandle<'_, Options>) -> Status {
    options.make(|| Ok(Options::default()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_set(options: Option<&mut Options>, name: Text, value: i64) -> Status {
    guard(|| set(options, name, &value.to_string()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_set_text(options: Option<&mut Options>, name: Text, value: Text) -> Status {
    guard(|| set(options, name, value.get("value")?))
}

fn set(options: Option<&mut Options>, name: Text, value: &str) -> Outcome {
    let (options, name) = (given(options, "options")?, name.get("name")?);
    let unknown = || Failure::call(format_args!("unknown option `{name}`; the options are {}", Setting::names()));
    Setting::named(name).ok_or_else(unknown)?.set(options, value).map_err(Failure::call)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_options_pin(options: Option<&mut Options>, name: Text, value: Option<&Value<'_>>) -> Status {
    guard(|| {
        let (pinned, name, value) =
            (&mut given(options, "options")?.pinned, name.get("name")?, given(value, "value")?.constant()?);
        pinned.retain(|(earlier, _)| earlier != name);
        pinned.push((name.into(), value));
        Ok(())
    })
}
