//! Compiling text.

use wavefit::Kernel;
pub use wavefit::{Module, Options};

use crate::devices::{DeviceHandle, device};
use crate::kernels::KernelHandle;
use crate::pointers::{NewHandle, Text, given};
use crate::status::{Failure, Status, guard};
use crate::values::Value;

#[unsafe(no_mangle)]
extern "C" fn wavefit_module_parse(file_name: Text, text: Text, module: NewHandle<'_, Module>) -> Status {
    module.make(|| Ok(Module::parse(file_name.get("file_name")?, text.get("text")?).map_err(wavefit::Error::from)?))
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
    guard(|| {
        let (options, name) = (given(options, "options")?, name.get("name")?);
        let refuse = |takes: &str| Failure::call(format_args!("the option `{name}` takes {takes}, not {value}"));
        let switch = || matches!(value, 0 | 1).then_some(value == 1).ok_or_else(|| refuse("0 or 1"));
        let count =
            || u32::try_from(value).ok().filter(|&count| count > 0).ok_or_else(|| refuse("a positive 32-bit number"));
        match name {
            "fast_math" => options.fast_math = switch()?,
            "fuse" => options.fuse = switch()?,
            "checked" => options.checked = switch()?,
            "preload" => options.preload = switch()?,
            "cache" => options.cache = switch()?,
            "width" => options.width = count()?,
            "wave_size" => options.wave_size = Some(count()?),
            _ => {
                let known = "fast_math, fuse, checked, preload, cache, width and wave_size";
                return Err(Failure::call(format_args!("unknown option `{name}`; the options are {known}")));
            }
        }
        Ok(())
    })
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
