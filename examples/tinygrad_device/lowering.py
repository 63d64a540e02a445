"""From tinygrad's linear list of micro-operations to a kernel, through `wf.Builder`."""

# The lints run without tinygrad.
# mypy: disable-error-code="import-not-found"

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from tinygrad.dtype import AddrSpace, DType, dtypes, truncate
from tinygrad.uop.ops import Ops, UOp

import wavefit as wf

TYPES: dict[DType, Any] = {
    dtypes.bool: wf.bool_,
    **{getattr(dtypes, f"int{bits}"): getattr(wf, f"i{bits}") for bits in (8, 16, 32, 64)},
    **{getattr(dtypes, f"uint{bits}"): getattr(wf, f"u{bits}") for bits in (8, 16, 32, 64)},
    **{getattr(dtypes, f"float{bits}"): getattr(wf, f"f{bits}") for bits in (16, 32, 64)},
    dtypes.bfloat16: wf.bf16,
}
# The name of each in the kernel language.
OPERATIONS: dict[Ops, str] = {
    **{op: op.name.lower() for op in (Ops.SQRT, Ops.NEG, Ops.EXP2, Ops.LOG2, Ops.SIN, Ops.TRUNC, Ops.SHL, Ops.SHR)},
    **{op: op.name.lower() for op in (Ops.ADD, Ops.SUB, Ops.MUL, Ops.AND, Ops.OR, Ops.XOR)},
    Ops.CDIV: "div",
    Ops.CMOD: "rem",
    Ops.FDIV: "div",
    Ops.RECIPROCAL: "div",
    Ops.WHERE: "select",
    Ops.CMPLT: "lt",
    Ops.CMPNE: "ne",
    Ops.CMPEQ: "eq",
}
_OF_TRUTH_VALUES = {"add": "or", "mul": "and", "sub": "xor"}
_SIDE = 16


class Pointer(NamedTuple):
    array: wf.Value
    offset: Any = 0


def lower(uops: list[UOp]) -> wf.Module:
    """Its kernel takes the buffers, the variables, and the number of blocks along x, y and z."""
    builder = wf.Builder()
    with builder.kernel(uops[-1].arg.function_name):
        Lowering(builder, uops)
    return builder.finish()


def _type_of(uop: UOp) -> Any:
    return TYPES[uop.dtype] if uop.max_numel() == 1 else wf.Vector[TYPES[uop.dtype], uop.max_numel()]  # type: ignore[misc]


class Lowering:
    def __init__(self, builder: wf.Builder, uops: list[UOp]) -> None:
        self.b = builder
        self.values: dict[UOp, Any] = {}
        stored = UOp.sink(*(uop.src[0] for uop in uops if uop.op is Ops.STORE)).toposort(lambda uop: uop.op != Ops.END)
        parameters = [uop for uop in uops if uop.op is Ops.PARAM]
        for uop in sorted(parameters, key=lambda uop: uop.addrspace is AddrSpace.ALU):
            name, kind = f"p{len(self.values)}", TYPES[uop.dtype]
            if uop.addrspace is AddrSpace.ALU:
                self.values[uop] = builder.parameter(name, kind)
            else:
                self.values[uop] = Pointer(builder.array_parameter(name, kind, [f"{name}_length"], uop in stored))
        blocks = [builder.parameter(f"blocks_{axis}", wf.i64) for axis in "xyz"]
        threads = {uop.arg: int(uop.src[0].vmax) for uop in uops if uop.op is Ops.SPECIAL and uop.arg[0] == "l"}
        self.block = [threads.get(f"lidx{axis}", 1) for axis in range(3)]
        # Where tinygrad has chosen no block, Wavefit does.
        self.has_block = bool(threads) or any(uop.op is Ops.BARRIER for uop in uops)
        extents = list(map(operator.mul, blocks, self.block))
        with builder.parallel(*extents[::-1], block=self.block[::-1] if self.has_block else ()) as self.grid:
            self.tiles = self._declare_tiles(uops)
            for uop in uops:
                if uop.op is not Ops.PARAM:
                    self.values[uop] = self._lower(uop, *(self.values[source] for source in uop.src))

    def _lower(self, uop: UOp, *sources: Any) -> Any:
        if uop.op in OPERATIONS:
            return self._arithmetic(uop, *sources)
        if uop.op in (Ops.SINK, Ops.NOOP, Ops.GROUP):
            return None
        method: Callable[..., Any] | None = getattr(self, f"_{uop.op.name.lower()}", None)
        if method is None:
            raise NotImplementedError(f"this device has no {uop.op}")
        return method(uop, *sources)

    def _arithmetic(self, uop: UOp, *sources: Any) -> wf.Value:
        name = OPERATIONS[uop.op]
        if uop.dtype == dtypes.bool:
            name = _OF_TRUTH_VALUES.get(name, name)
        return self.b.apply(name, *[1] * (uop.op is Ops.RECIPROCAL), *sources)

    def _constant(self, number: Any, dtype: DType) -> wf.Value:
        return self.b.constant(truncate[dtype](dtype.const(number)), TYPES[dtype])

    def _const(self, uop: UOp) -> Any:
        """One that has no type yet gets that of its use."""
        return self._constant(uop.val, uop.dtype) if uop.dtype in TYPES else uop.val

    def _cast(self, uop: UOp, value: Any) -> wf.Value:
        if not isinstance(value, wf.Value):
            return self._constant(value, uop.dtype)
        return (
            value != 0 if uop.dtype == dtypes.bool and value.dtype is not wf.bool_ else value.astype(TYPES[uop.dtype])
        )

    def _bitcast(self, uop: UOp, value: Any) -> Any:
        if isinstance(value, Pointer):
            return Pointer(value.array[value.offset :].view(TYPES[uop.dtype]))
        return value.view(TYPES[uop.dtype])

    def _after(self, uop: UOp, value: Any, *_: Any) -> Any:
        return value

    def _special(self, uop: UOp, _: Any) -> wf.Value:
        kind, axis = uop.arg[0], 2 - int(uop.arg[-1])
        place = self.b.apply("thread_id" if kind == "l" else "block_id", axis) if self.has_block else None
        return (self.grid.indices[axis] if place is None else place).astype(TYPES[uop.dtype])

    def _buffer(self, uop: UOp, *_: Any) -> Pointer:
        declare = self.b.shared if uop.addrspace is AddrSpace.LOCAL else self.b.local
        return Pointer(declare("buffer", TYPES[uop.dtype], [uop.max_numel()]))

    def _index(self, uop: UOp, whole: Any, index: Any, *_: Any) -> Any:
        if not isinstance(whole, Pointer):
            return whole[index] if uop.src[0].max_numel() > 1 else whole
        index = index.astype(wf.i64) if isinstance(index, wf.Value) else index
        return Pointer(whole.array, whole.offset + index)

    _shrink = _index

    def _stack(self, uop: UOp, *components: Any) -> Any:
        return self.b.compose(_type_of(uop), *components) if len(components) > 1 else next(iter(components), None)

    def _place(self, uop: UOp, pointer: Pointer) -> wf.Value:
        """The array of rank 0 that an access goes to."""
        array, offset = pointer
        if uop.max_numel() == 1 and array.dtype is TYPES[uop.dtype]:
            return self.b.view(array, offset)
        length = math.ceil(uop.max_numel() * uop.dtype.itemsize / array.dtype.itemsize)
        piece = array[offset : offset + length].view(_type_of(uop))
        return piece if uop.max_numel() > 1 else self.b.view(piece, 0)

    def _load(self, uop: UOp, pointer: Pointer, otherwise: Any = None, gate: Any = None) -> wf.Value:
        if gate is None:
            return self._place(uop, pointer)[()]
        result = self.b.variable(otherwise)
        with self.b.if_(gate):
            result.set(self._place(uop, pointer)[()])
        return result.get()

    def _store(self, uop: UOp, pointer: Pointer, value: Any) -> None:
        self._place(uop.src[1], pointer)[()] = value

    def _range(self, uop: UOp, *sources: Any) -> Any:
        return self.b.loop() if uop.dtype == dtypes.void else self.b.range(sources[0]).index

    def _end(self, uop: UOp, _: Any, loop: Any, goes_on: Any = None) -> None:
        if goes_on is not None:
            with self.b.if_(~goes_on):
                loop.break_()
        self.b.end()

    def _if(self, uop: UOp, condition: Any, *_: Any) -> None:
        self.b.if_(condition)

    def _endif(self, uop: UOp, *_: Any) -> None:
        self.b.end()

    def _barrier(self, uop: UOp, *_: Any) -> None:
        self.b.apply("barrier")

    def _declare_tiles(self, uops: list[UOp]) -> dict[Any, wf.Value]:
        """For each wave, room in shared memory for the three operands of a matrix product."""
        products = [uop for uop in uops if uop.op is Ops.WMMA]
        waves = math.prod(self.block) // products[0].arg[3] if products else 0
        wanted = dict.fromkeys((side, source.dtype) for uop in products for side, source in enumerate(uop.src))
        return {key: self.b.shared("tile", TYPES[key[1]], [waves, _SIDE, _SIDE]) for key in wanted}

    def _wmma(self, uop: UOp, *operands: Any) -> wf.Value:
        """tinygrad says which lane has which element, and a fragment hides that, so they meet in shared memory."""
        b, lanes = self.b, uop.arg[3]
        x, y, z = (b.apply("thread_id", axis) for axis in (2, 1, 0))
        wave, lane = ((z * self.block[1] + y) * self.block[0] + x) / lanes, b.apply("lane_id")
        across, group, count = lane % _SIDE, lane / _SIDE, _SIDE * _SIDE // lanes
        tiles = [self.tiles[side, source.dtype] for side, source in enumerate(uop.src)]
        for element in range(count):
            # Factors come in runs of four along the sum.
            term = (element // 4 * (lanes // _SIDE) + group) * 4 + element % 4
            places = (across, term), (term, across), (group * count + element, across)
            for tile, place, operand in zip(tiles, places, operands, strict=True):
                tile[(wave, *place)] = operand[element]
        b.apply("barrier")
        fragments = [b.apply("fragment_load", tile, wave, 0, 0, _SIDE, _SIDE) for tile in tiles]
        b.apply("fragment_store", tiles[2], wave, 0, 0, b.apply("fragment_mma", *fragments))
        b.apply("barrier")
        return b.compose(_type_of(uop), *(tiles[2][wave, group * count + element, across] for element in range(count)))
