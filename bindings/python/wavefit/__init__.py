"""Python kernels for AMD GPUs, NVIDIA GPUs and the CPU, compiled just in time.

@wf.kernel
def saxpy(a: wf.f32, x: wf.Array[wf.f32, 1], y: wf.Array[wf.f32, 1]):
    for i in wf.parallel(x.shape[0]):
        y[i] = a * x[i] + y[i]
"""

# ruff: noqa: PYI042

from typing import TYPE_CHECKING, TypeAlias

from . import _native
from ._dtypes import DType
from ._errors import ArgumentError, CompileError, DeviceError, Error, KernelAssertionError
from ._front.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_store,
    atomic_sub,
    atomic_xor,
)
from ._front.calls import static
from ._front.cooperation import (
    barrier,
    block_fence,
    block_id,
    block_max,
    block_min,
    block_scan_add,
    block_sum,
    device_fence,
    lane_id,
    local,
    shared,
    thread_id,
    wave_all,
    wave_any,
    wave_ballot,
    wave_max,
    wave_min,
    wave_shuffle,
    wave_size,
    wave_sum,
)
from ._front.fragment_functions import fragment_load, fragment_map, fragment_splat, fragment_store
from ._front.randomness import random, random_below, random_bits, random_normal
from ._front.ranges import parallel
from ._host.algorithms import argsort, compact, cumsum, reduce, scan, sort, sort_in_place
from ._host.arrays import Array, from_address, from_dlpack
from ._host.builder import Branch, Builder, Function, Loop, Value, Variable
from ._host.gradients.autograd import autograd
from ._host.gradients.tape import Tape, tape
from ._host.kernels import Kernel, func, kernel
from ._host.struct_arrays import StructArray, array, empty, full, ones, zeros
from ._host.text import Module, compile, load
from ._library.hash_grid import HashGrid
from ._library.rotations import Quaternion, Transform
from ._memory.devices import (
    Device,
    Graph,
    Profile,
    Stream,
    capture,
    device,
    devices,
    profile,
    set_default_device,
    synchronize,
)
from ._native import Event
from ._values.decompositions import polar, signed_svd
from ._values.derivatives import stop_gradient, with_slope
from ._values.fragment import Fragment, fragment_mma
from ._values.functions import absolute as abs
from ._values.functions import (
    acos,
    asin,
    atan,
    atan2,
    bit_cast,
    cast,
    cbrt,
    ceil,
    clamp,
    copysign,
    cos,
    cosh,
    count_ones,
    cross,
    dot,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    fma,
    fmod,
    hypot,
    isfinite,
    isinf,
    isnan,
    leading_zeros,
    log,
    log1p,
    log2,
    log10,
    norm,
    normalized,
    outer,
    rsqrt,
    select,
    sign,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trailing_zeros,
    trunc,
)
from ._values.functions import greatest as max
from ._values.functions import least as min
from ._values.functions import power as pow
from ._values.functions import rint as round
from ._values.matrix import Matrix, Vector

if TYPE_CHECKING:
    from typing import Annotated, Any

    from typing_extensions import TypeVar

    _Value = TypeVar("_Value", default=Any)
    Const: TypeAlias = Annotated[_Value, "built into the code"]
    # To a type checker, a kernel's numbers are Python's.
    bool_: TypeAlias = bool
    i8: TypeAlias = int
    i16: TypeAlias = int
    i32: TypeAlias = int
    i64: TypeAlias = int
    u8: TypeAlias = int
    u16: TypeAlias = int
    u32: TypeAlias = int
    u64: TypeAlias = int
    f16: TypeAlias = float
    bf16: TypeAlias = float
    f32: TypeAlias = float
    f64: TypeAlias = float
    f8e4m3: TypeAlias = float
    f8e5m2: TypeAlias = float
    f8e4m3fnuz: TypeAlias = float
    f8e5m2fnuz: TypeAlias = float
    vec2: TypeAlias = Vector
    vec3: TypeAlias = Vector
    vec4: TypeAlias = Vector
    dvec2: TypeAlias = Vector
    dvec3: TypeAlias = Vector
    dvec4: TypeAlias = Vector
    ivec2: TypeAlias = Vector
    ivec3: TypeAlias = Vector
    ivec4: TypeAlias = Vector
    mat2: TypeAlias = Matrix
    mat3: TypeAlias = Matrix
    mat4: TypeAlias = Matrix
    dmat2: TypeAlias = Matrix
    dmat3: TypeAlias = Matrix
    dmat4: TypeAlias = Matrix
else:
    from ._annotations import Const
    from ._dtypes import (
        bf16,
        bool_,
        f8e4m3,
        f8e4m3fnuz,
        f8e5m2,
        f8e5m2fnuz,
        f16,
        f32,
        f64,
        i8,
        i16,
        i32,
        i64,
        u8,
        u16,
        u32,
        u64,
    )

    vec2, vec3, vec4 = (Vector[f32, n] for n in (2, 3, 4))
    dvec2, dvec3, dvec4 = (Vector[f64, n] for n in (2, 3, 4))
    ivec2, ivec3, ivec4 = (Vector[i32, n] for n in (2, 3, 4))
    mat2, mat3, mat4 = (Matrix[f32, n, n] for n in (2, 3, 4))
    dmat2, dmat3, dmat4 = (Matrix[f64, n, n] for n in (2, 3, 4))

__version__ = _native.VERSION

__all__ = [
    "ArgumentError",
    "Array",
    "Branch",
    "Builder",
    "CompileError",
    "Const",
    "DType",
    "Device",
    "DeviceError",
    "Error",
    "Event",
    "Fragment",
    "Function",
    "Graph",
    "HashGrid",
    "Kernel",
    "KernelAssertionError",
    "Loop",
    "Matrix",
    "Module",
    "Profile",
    "Quaternion",
    "Stream",
    "StructArray",
    "Tape",
    "Transform",
    "Value",
    "Variable",
    "Vector",
    "abs",
    "acos",
    "argsort",
    "array",
    "asin",
    "atan",
    "atan2",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_load",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_store",
    "atomic_sub",
    "atomic_xor",
    "autograd",
    "barrier",
    "bf16",
    "bit_cast",
    "block_fence",
    "block_id",
    "block_max",
    "block_min",
    "block_scan_add",
    "block_sum",
    "bool_",
    "capture",
    "cast",
    "cbrt",
    "ceil",
    "clamp",
    "compact",
    "compile",
    "copysign",
    "cos",
    "cosh",
    "count_ones",
    "cross",
    "cumsum",
    "device",
    "device_fence",
    "devices",
    "dmat2",
    "dmat3",
    "dmat4",
    "dot",
    "dvec2",
    "dvec3",
    "dvec4",
    "empty",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "f8e4m3",
    "f8e4m3fnuz",
    "f8e5m2",
    "f8e5m2fnuz",
    "f16",
    "f32",
    "f64",
    "floor",
    "fma",
    "fmod",
    "fragment_load",
    "fragment_map",
    "fragment_mma",
    "fragment_splat",
    "fragment_store",
    "from_address",
    "from_dlpack",
    "full",
    "func",
    "hypot",
    "i8",
    "i16",
    "i32",
    "i64",
    "isfinite",
    "isinf",
    "isnan",
    "ivec2",
    "ivec3",
    "ivec4",
    "kernel",
    "lane_id",
    "leading_zeros",
    "load",
    "local",
    "log",
    "log1p",
    "log2",
    "log10",
    "mat2",
    "mat3",
    "mat4",
    "max",
    "min",
    "norm",
    "normalized",
    "ones",
    "outer",
    "parallel",
    "polar",
    "pow",
    "profile",
    "random",
    "random_below",
    "random_bits",
    "random_normal",
    "reduce",
    "round",
    "rsqrt",
    "scan",
    "select",
    "set_default_device",
    "shared",
    "sign",
    "signed_svd",
    "sin",
    "sinh",
    "sort",
    "sort_in_place",
    "sqrt",
    "static",
    "stop_gradient",
    "synchronize",
    "tan",
    "tanh",
    "tape",
    "thread_id",
    "trailing_zeros",
    "trunc",
    "u8",
    "u16",
    "u32",
    "u64",
    "vec2",
    "vec3",
    "vec4",
    "wave_all",
    "wave_any",
    "wave_ballot",
    "wave_max",
    "wave_min",
    "wave_shuffle",
    "wave_size",
    "wave_sum",
    "with_slope",
    "zeros",
]
