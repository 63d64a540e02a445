"""Kernels, and the decorators that make them of Python functions."""

import functools
import inspect
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, overload

from .. import _native
from .._dtypes import as_dtype, f32, f64
from .._errors import ArgumentError, CompileError, Place
from .._front import parameters
from .._front.guards import History, Matcher
from .._front.reading import Reading, read_kernel
from .._front.source import definition_of, file_of
from .._front.stored import Shelf
from .._memory import devices, staging
from .listings import Listing, Resources
from .plain import plain_function

# A call may have to try them all.
_MOST_SPECIALIZATIONS = 64
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SERIAL = "this long loop runs on one thread of the GPU; loop over `wf.parallel(...)` if its iterations are independent"

Function = TypeVar("Function", bound=Callable[..., Any])


class Options(NamedTuple):
    default_float: Any
    # The compiler's options, by name.
    settings: dict[str, Any]
    # The values that `Kernel.pin` has built in, by name.
    pins: dict[str, Any]


def settle_options(given: dict[str, Any]) -> Options:
    settings = dict(given)
    default_float = settings.pop("default_float", None)
    _native.check_options(settings)
    if default_float is not None and as_dtype(default_float) not in (f32, f64):
        raise ArgumentError(f"`default_float` must be f32 or f64, not {default_float}")
    if os.environ.get("WAVEFIT_CHECKED", "0") not in ("", "0"):
        settings["checked"] = True
    return Options(default_float, settings, {})


class Kernel(_native.Dispatcher):
    """What `@wf.kernel` and `wf.compile` make. Calling it launches it.

    The methods that show code take a target, by default the current device's. Given arguments too, they show what a
    call with those would run; without, the code that suits any call.
    """

    __module__ = "wavefit"
    __name__: str

    def __new__(cls, *_: Any) -> Any:
        return super().__new__(cls, devices.chosen.get)

    def __init__(self, signature: inspect.Signature, options: Options) -> None:
        self.__signature__, self._options = signature, options
        # One for each process, since a forked child may find its parent's held.
        self._locks: dict[int, threading.RLock] = {}
        self._warned: set[Place] = set()

    def __repr__(self) -> str:
        return f"<wavefit.Kernel {self.__name__}{self.__signature__}>"

    def _read(self, arguments: dict[str, Any]) -> Reading:
        raise NotImplementedError

    def _with(self, options: Options) -> "Kernel":
        raise NotImplementedError

    def pin(self, **values: Any) -> "Kernel":
        """The same kernel with some sizes or numbers built into its code. A call must still give just those."""
        return self._with(self._options._replace(pins=self._options.pins | values))

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any] | None) -> tuple[Any, ...]:
        if not named and len(arguments) == len(self.__signature__.parameters):
            return arguments
        try:
            bound = self.__signature__.bind(*arguments, **named or {})
        except TypeError as error:
            raise ArgumentError(f"this call does not suit `{self.__name__}`: {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _specialize(self, arguments: tuple[Any, ...]) -> tuple[_native.Specialization, list[Any]]:
        """With the values that it passes after the arguments."""
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if found := self._find(arguments):
                return found
            shelf = self._shelf(arguments)
            if shelf and (stored := shelf.load()):
                self._add(self._built(stored), _MOST_SPECIALIZATIONS)
                if found := self._find(arguments):
                    self._warn(stored)
                    return found
            reading = self._read(dict(zip(self.__signature__.parameters, arguments, strict=True)))
            self._warn(reading)
            if shelf:
                shelf.store(reading)
            new, passed = self._built(reading), reading.first_passed
            reading.first_passed = []
            if not any(own is parameters.ABSENT for own in arguments):
                self._add(new, _MOST_SPECIALIZATIONS)
            return new, passed

    def _shelf(self, arguments: tuple[Any, ...]) -> Shelf | None:
        """Where another process may have left the reading for this call."""
        return None

    def _warn(self, reading: Reading) -> None:
        for place, message in reading.warnings.items():
            _warn_once(self._warned, place, message)

    def _built(self, reading: Reading) -> _native.Specialization:
        warn = functools.partial(functools.partial, _warn_once, self._warned)
        loops = [(parameter, axis, warn(at, _SERIAL)) for parameter, axis, at in reading.serial_loops]
        (_, settings, pins), name, blueprint = self._options, reading.name, reading.blueprint
        reading.blueprint, twin = None, None
        if blueprint and blueprint.has_twin():
            twin = functools.cache(lambda: _native.Program(blueprint.build(is_twin=True), name, [], settings, pins))
        return _native.Specialization(_native.Program(reading.module, name, loops, settings, pins, twin), reading)

    def _call_slowly(self, given: tuple[Any, ...], named: dict[str, Any] | None) -> Any:
        """Takes the calls that need code to be made, or arrays to be copied or wrapped."""
        __tracebackhide__ = True
        given = self._bind(given, named)
        arguments = tuple(map(staging.adopted, given))
        code, passed = self._specialize(arguments)
        reading: Reading = code.reading
        # An argument that is not passed itself has no say in the device.
        values = (
            *(None if own[0] == "any" else value for own, value in zip(reading.matchers, arguments, strict=True)),
            *map(staging.adopted, passed),
        )
        pairs = zip(self.__signature__.parameters, reading.matchers, strict=True)
        names = [f"`{name}`" * (matcher[0] == "array") for name, matcher in pairs]
        names += ["an array that the kernel names" * (matcher[0] == "array") for matcher in reading.passed_matchers]
        device = staging.device_for(values, [name or "an argument" for name in names])
        staged = staging.Staged(device, values, reading.written, names)
        count = len(arguments)
        result = code.launch(device._current_stream(), tuple(staged.values[:count]), tuple(staged.values[count:]))
        staged.copy_back()
        staging.hand_back((*given, *passed), device)
        return result

    def _looked_at(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[_native.Specialization, list[Any]]:
        """The specialization, and the number or the shape that is known for each parameter of the IR."""
        every = list(self.__signature__.parameters.values())
        # A method's object alone counts as no arguments.
        if not named and (not given or (len(given) == 1 and every[1:] and every[0].name == "self")):
            rest = (parameters.ABSENT if own.default is own.empty else own.default for own in every[len(given) :])
            return self._specialize((*given, *rest))[0], []
        arguments = tuple(map(staging.adopted, self._bind(given, named)))
        code, passed = self._specialize(arguments)
        matchers, values = (*code.reading.matchers, *code.reading.passed_matchers), (*arguments, *passed)
        return code, [own for pair in zip(matchers, values, strict=True) for own in _known(*pair)]

    def _code(self, target: str | None, given: tuple[Any, ...], named: dict[str, Any]) -> _native.Code:
        if not isinstance(target, str | None):
            raise ArgumentError("the target comes first, as in `kernel.isa('gfx942', x, y)`")
        code, known = self._looked_at(given, named)
        program, reading = code.program, code.reading
        # A launch takes no mapping that drops atomics where the arrays that they update overlap.
        if any(how == "partly" or (how == "same" and a != b) for a, b, how in reading.overlaps):
            settings = self._options.settings | {"without": [*self._options.settings.get("without", ()), "map"]}
            program = _native.Program(reading.module, reading.name, [], settings, self._options.pins)
        return program.compile(target or devices.device().target, known)

    def ir(self, *arguments: Any, **named: Any) -> Listing:
        """Its text in the kernel language."""
        return Listing(self._looked_at(arguments, named)[0].reading.module.text(False))

    def to_bytes(self, targets: str | Sequence[str], *arguments: Any, **named: Any) -> bytes:
        """Its code for some GPUs, as a bundle that `wf.load` and the other languages can run with no compiler.

        The bundle's kernel takes what the kernel of `ir` does. Arguments tell the kinds where annotations do not.
        """
        reading = self._looked_at(arguments, named)[0].reading
        return reading.module.to_bytes(listed(targets), [(reading.name, *self._options[1:])], [])

    def llvm_ir(self, target: str | None = None, *arguments: Any, **named: Any) -> Listing:
        """The LLVM IR that goes into code generation."""
        return Listing(self._code(target, arguments, named).llvm_ir())

    def isa(self, target: str | None = None, *arguments: Any, **named: Any) -> Listing:
        """Its machine code, or for an NVIDIA GPU its PTX. For a target that has no listing, its LLVM IR."""
        code = self._code(target, arguments, named)
        try:
            return Listing("\n".join(code.assembly()))
        except CompileError as error:
            return Listing(f"; {error.message}, so this is its LLVM IR\n{code.llvm_ir()}")

    def resources(self, target: str | None = None, *arguments: Any, **named: Any) -> Resources:
        """Each task's launch shape, and for an AMD GPU its registers, memory and occupancy."""
        return Resources(self._code(target, arguments, named).tasks())


def _warn_once(warned: set[Place], place: Place, message: str) -> None:
    if place not in warned and not place.filename.startswith(_PACKAGE):
        warned.add(place)
        warnings.warn_explicit(message, RuntimeWarning, place.filename, place.line)


def listed(targets: str | Sequence[str]) -> list[str]:
    return [targets] if isinstance(targets, str) else list(targets)


def _known(matcher: Matcher, value: Any) -> Iterator[Any]:
    if matcher[0] == "items":
        for pair in zip(matcher[1], value, strict=True):
            yield from _known(*pair)
    elif matcher[0] != "any":
        yield tuple(value.shape) if matcher[0] == "array" else value


class _PythonKernel(Kernel):
    def __init__(self, function: FunctionType, options: Options) -> None:
        functools.update_wrapper(self, function)
        super().__init__(inspect.signature(function, follow_wrapped=False), options)
        self._python_function, self._history = function, History()
        self._shelves: set[bytes | None] = {None}
        self.__wrapped__ = plain_function(function)

    def _with(self, options: Options) -> Kernel:
        return _PythonKernel(self._python_function, options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else _BoundKernel(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def _shelf(self, arguments: tuple[Any, ...]) -> Shelf | None:
        """Each serves once. Further readings come from changes, which the history must see."""
        default_float, settings, _ = self._options
        if not settings.get("cache", True) or any(own is parameters.ABSENT for own in arguments):
            return None
        shelf = Shelf(self._python_function, arguments, (default_float, settings.get("checked", False)))
        if shelf.key in self._shelves:
            return None
        self._shelves.add(shelf.key)
        return shelf

    def _read(self, arguments: dict[str, Any]) -> Reading:
        function, options = self._python_function, self._options
        default_float = options.default_float and as_dtype(options.default_float)
        checked = options.settings.get("checked", False)
        return read_kernel(function, definition_of(function), arguments, default_float, checked, self._history)


class _BoundKernel(functools.partial[Any]):
    """A kernel that is a method, with its object."""

    @property
    def __self__(self) -> Any:
        return self.args[0]

    @property
    def __func__(self) -> Any:
        return self.func

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BoundKernel) and self.func is other.func and self.args[0] is other.args[0]

    def __hash__(self) -> int:
        return hash((self.func, id(self.args[0])))

    def __reduce__(self) -> Any:
        return getattr, (self.args[0], self.func.__name__)

    def __getattr__(self, name: str) -> Any:
        own = getattr(self.func, name)
        if name == "ir":
            return functools.partial(own, self.args[0])
        if name == "pin":
            return lambda **values: _BoundKernel(own(**values), self.args[0])
        if name in ("llvm_ir", "isa", "resources", "to_bytes"):
            return lambda target=None, *arguments, **named: own(target, self.args[0], *arguments, **named)
        return own


def _prepare(function: Any, decorator: str) -> FunctionType:
    """Keeps what may be gone by the first call: the file as it is now, and the names that annotations may use."""
    if not isinstance(function, FunctionType) or inspect.iscoroutinefunction(function):
        raise ArgumentError(f"`{decorator}` takes a plain function, not {function!r}")
    function._wavefit_file = function.__code__, file_of(function)  # type: ignore[attr-defined]
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    if frame.f_locals is not frame.f_globals:
        named = re.findall(r"\w+", " ".join(own for own in function.__annotations__.values() if isinstance(own, str)))
        function._wavefit_scope = {name: value for name, value in frame.f_locals.items() if name in named}  # type: ignore[attr-defined]
    return function


@overload
def kernel(function: Callable[..., Any], /, **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Makes a kernel of a function. It is compiled when it is first called, and again for other kinds of arguments.

    The options are `fast_math`, `reorder`, `checked`, `fuse`, `cache`, `default_float`, `wave_size`, `waves`, `shape`,
    `width`, `tune`, `without`, `preload`, `attributes` and `verify`.
    """
    settled = settle_options(options)
    if function is None:
        return lambda function: kernel(function, **options)
    function = getattr(function, "_python_function", function) if isinstance(function, FunctionType) else function
    code = _prepare(function, "@wf.kernel").__code__
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        place = Place(code.co_filename, code.co_firstlineno, 1, 0, "")
        raise CompileError("a kernel's parameters must each have a name; only a `wf.func` can take `*` and `**`", place)
    return _PythonKernel(function, settled)


def func(function: Function) -> Function:
    """Marks a function that kernels call. It stays an ordinary function, which Python can call too."""
    _prepare(function, "@wf.func")
    return function
