"""Kernels from text in the kernel language."""

import inspect
import keyword
from collections.abc import Iterator, Mapping
from typing import Any

from .. import _native
from .._annotations import ArrayType
from .._dtypes import as_dtype
from .._errors import ArgumentError
from .._front import parameters
from .._front.reading import Reading
from .kernels import Kernel, Options, settle_options


class _TextKernel(Kernel):
    def __init__(self, module: _native.Module, name: str, options: Options) -> None:
        self.__name__, self._module, self._parameters = name, module, module.parameters(name)
        every = []
        for own, dtype, dims, _ in self._parameters:
            lengths = tuple(int(dim) if dim.isdigit() else dim for dim in dims)
            note = ArrayType(as_dtype(dtype), lengths) if dims else as_dtype(dtype)
            own += "_" * keyword.iskeyword(own)
            every.append(inspect.Parameter(own, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=note))
        super().__init__(inspect.Signature(every), options)

    def _read(self, arguments: dict[str, Any]) -> Reading:
        every = self.__signature__.parameters
        matchers = parameters.match_all({name: (every[name].annotation, value) for name, value in arguments.items()})
        return Reading(self._module, self.__name__, matchers, [is_written for *_, is_written in self._parameters])


class Module(Mapping[str, Kernel]):
    """The kernels of a text, as attributes and by name. With just one, calling the module calls that."""

    __module__ = "wavefit"

    def __init__(self, native: _native.Module, options: Options) -> None:
        self._text = str(native)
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
        return self._text


def compile(text: str, name: str = "<text>", **options: Any) -> Module:
    """Reads the kernel language. Errors call the text `name`. The options are those of `wf.kernel`."""
    return Module(_native.Module.parse(name, text), settle_options(options))
