"""Modules: kernels from text in the kernel language, from the builder, or from stored code."""

import inspect
import keyword
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._annotations import ArrayType
from .._dtypes import as_dtype
from .._errors import ArgumentError
from .._front import parameters
from .._front.reading import Reading
from .kernels import Kernel, Options, listed, settle_options


class _TextKernel(Kernel):
    def __init__(self, module: _native.Module, name: str, options: Options) -> None:
        self.__name__, self._module, self._parameters = name, module, module.parameters(name)
        every = []
        for own, dtype, dims, _ in self._parameters:
            lengths = tuple(int(dim) if dim.isdigit() else dim for dim in dims or ())
            note = ArrayType(as_dtype(dtype), lengths) if dims is not None else as_dtype(dtype)
            own += "_" * keyword.iskeyword(own)
            every.append(inspect.Parameter(own, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=note))
        super().__init__(inspect.Signature(every), options)

    def _with(self, options: Options) -> Kernel:
        return _TextKernel(self._module, self.__name__, options)

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any] | None) -> tuple[Any, ...]:
        """An array of structs is passed as their bytes."""
        return tuple(
            own[..., None].view(np.uint8) if isinstance(own, np.ndarray) and own.dtype.names else own
            for own in super()._bind(arguments, named)
        )

    def _read(self, arguments: dict[str, Any]) -> Reading:
        every = self.__signature__.parameters
        matchers = parameters.match_all({name: (every[name].annotation, value) for name, value in arguments.items()})
        return Reading(self._module, self.__name__, matchers, [is_written for *_, is_written in self._parameters])


class Module(Mapping[str, Kernel]):
    """The kernels of a text, as attributes and by name. With just one, calling the module calls that."""

    __module__ = "wavefit"

    def __init__(self, native: _native.Module, options: Options) -> None:
        self._native, self._options = native, options
        self._kernels = {name: _TextKernel(native, name, options) for name in native.kernels()}
        # So that a kernel may be called `get` or `values`.
        vars(self).update({name: own for name, own in self._kernels.items() if not name.startswith("_")})

    def __getitem__(self, name: str) -> Kernel:
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def __getattr__(self, name: str) -> Any:
        kernels = vars(self).get("_kernels", {})
        if len(kernels) == 1 and name in ("ir", "llvm_ir", "isa", "resources"):
            return getattr(next(iter(kernels.values())), name)
        raise AttributeError(f"there is no kernel `{name}`; the kernels are {', '.join(kernels) or 'none'}")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if len(self) != 1:
            raise ArgumentError(f"there are {len(self)} kernels, so name one: {', '.join(self)}")
        return self[next(iter(self))](*arguments, **named)

    def __repr__(self) -> str:
        return self.text() if self._native.has_source else f"<wavefit.Module of {', '.join(self)}, compiled>"

    def text(self, places: bool = False) -> str:
        """In the kernel language. With `places`, each statement names where in a DSL's source it came from."""
        return self._native.text(places)

    def to_bytes(self, targets: str | Sequence[str], sizes: Sequence[dict[str, int]] = ()) -> bytes:
        """Its kernels' code for some GPUs, as a bundle. That suits any launch, and is as fast as the JIT's at `sizes`."""
        return self._native.to_bytes(listed(targets), [(name, *self._options[1:]) for name in self], list(sizes))


def compile(text: str, name: str = "<text>", *, link: Sequence[bytes] = (), **options: Any) -> Module:
    """Reads the kernel language. Errors call the text `name`. The options are those of `wf.kernel`.

    `link` has the LLVM bitcode that defines its `extern` functions, for each kind of target.
    """
    return Module(_native.Module.parse(name, text, link), settle_options(options))


def load(bundle: bytes) -> Module:
    """The kernels of a bundle, from `to_bytes` or `wavefit bundle`. It holds machine code, so trust it as a library."""
    return Module(_native.Module.load(bytes(bundle)), settle_options({}))
