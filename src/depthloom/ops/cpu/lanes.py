"""A SIMD type for Numba: `Lanes` is 16 float32 values, which LLVM maps to the processor's vector registers.

Kernels use it for loops that LLVM cannot vectorise itself: those over rows that might overlap, or scattered pixels.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16
Lanes: TypeAlias = Any
# Retyped for mypy: Numba's annotation wrongly requires callers of an intrinsic to pass the typing context.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_INT = ir.IntType(32)
_VECTOR, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("depthloom.Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _call(builder: Any, name: str, result: Any, *values: Any, suffix: str = "") -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32{suffix}"), values
    )


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == _lanes else _repeat(builder, context.cast(builder, value, kind, types.float32))


def _define(operations: tuple[Callable[..., Any], ...], instruction: str) -> None:
    """Implement Python's `operations` by one LLVM `instruction`, between two `Lanes` or `Lanes` and a number."""

    def result(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (_widen(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        return getattr(builder, instruction)(left, right, flags=("contract",))

    for operation in operations:
        type_callable(operation)(lambda _: result)
        for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(operation, *kinds)(generate)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")


def _address(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    rows = context.make_array(kind)(context, builder, values[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, rows, values[1:3]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, rows: Any, row: Any, x: Any) -> Any:
    """Read `rows[row, x : x + LANES]`, with no bounds check."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, rows, values), align=4)

    return _lanes(rows, types.intp, types.intp), generate


@intrinsic
def repeated(_: Any, rows: Any, row: Any, x: Any) -> Any:
    """Broadcast `rows[row, x]` to every lane, with no bounds check."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, rows, values), ir.FloatType().as_pointer())
        return _repeat(builder, builder.load(address))

    return _lanes(rows, types.intp, types.intp), generate


@intrinsic
def store(_: Any, rows: Any, row: Any, x: Any, value: Any) -> Any:
    """Set `rows[row, x : x + LANES] = value`, with no bounds check."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, rows, values), align=4)

    return types.void(rows, types.intp, types.intp, _lanes), generate


def _row_end(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """Return the address of `array[index]`, whether LANES values fit in the rest of its row, and the lanes that do."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1])
    address = builder.bitcast(
        cgutils.get_item_pointer(context, builder, signature.args[0], array, index), _VECTOR.as_pointer()
    )
    room = builder.trunc(builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1]), _INT)
    inside = builder.icmp_signed("<", _INTS(list(range(LANES))), _repeat(builder, room))
    return address, builder.icmp_signed(">=", room, _INT(LANES)), inside


@intrinsic
def read(_: Any, array: Any, index: Any) -> Any:
    """Read LANES values along the last axis, starting at `array[index]`. Lanes past the end of the row are 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, whole, inside = _row_end(context, builder, signature, values)
        result = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(whole, likely=True) as (then, otherwise):
            with then:
                builder.store(builder.load(address, align=4), result)
            with otherwise:
                part = _call(builder, "masked.load", _VECTOR, address, _INT(4), inside, _VECTOR(None), suffix=".p0")
                builder.store(part, result)
        return builder.load(result)

    return _lanes(array, types.UniTuple(types.intp, array.ndim)), generate


@intrinsic
def write(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write LANES values along the last axis, starting at `array[index]`. Lanes past the row's end are dropped."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, whole, inside = _row_end(context, builder, signature, values)
        with builder.if_else(whole, likely=True) as (then, otherwise):
            with then:
                builder.store(values[2], address, align=4)
            with otherwise:
                _call(builder, "masked.store", ir.VoidType(), values[2], address, _INT(4), inside, suffix=".p0")

    return types.void(array, types.UniTuple(types.intp, array.ndim), _lanes), generate


def _cells(context: Any, builder: Any, kind: Any, values: Any, last: int) -> tuple[Any, Any, list[Any]]:
    """Return a grid's data pointer, its width, and each lane's flat index, with row and column ≤ size − `last`."""
    grid = context.make_array(kind)(context, builder, values[0])
    height, width = (builder.trunc(side, _INT) for side in cgutils.unpack_tuple(builder, grid.shape)[:2])
    whole = []
    for position, side in zip(values[1:3], (height, width), strict=True):
        index, limit = builder.fptosi(position, _INTS), _repeat(builder, builder.sub(side, _INT(last)))
        whole.append(builder.select(builder.icmp_unsigned("<", index, limit), index, limit))
    cells = builder.add(builder.mul(whole[0], _repeat(builder, width)), whole[1])
    indices = [builder.zext(builder.extract_element(cells, _INT(lane)), cgutils.intp_t) for lane in range(LANES)]
    return grid.data, width, indices


@intrinsic
def corners(_: Any, plane: Any, top: Any, left: Any) -> Any:
    """Each lane's `plane[top : top + 2, left : left + 2]`, in reading order. Positions must not be NaN.

    Two adjacent pixels are read as one 8-byte load, since gather instructions are slower on many processors.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, width, cells = _cells(context, builder, plane, values, 2)
        found = []
        for row in (data, builder.gep(data, [width])):
            pairs = ir.VectorType(ir.DoubleType(), LANES)(None)
            for lane, cell in enumerate(cells):
                address = builder.bitcast(builder.gep(row, [cell]), ir.DoubleType().as_pointer())
                pairs = builder.insert_element(pairs, builder.load(address, align=4), _INT(lane))
            pairs = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * LANES))
            found += [_shuffle(builder, pairs, pairs, list(range(side, 2 * LANES, 2))) for side in (0, 1)]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(_lanes, 4)(plane, _lanes, _lanes), generate


@intrinsic
def add_quads(_: Any, quads: Any, top: Any, left: Any, amounts: Any) -> Any:
    """`quads[top, left, :] += amounts` for each lane in turn. `quads` is H×W×4. Positions must not be NaN."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        data, _, cells = _cells(context, builder, quads, values, 1)
        data = builder.bitcast(data, ir.VectorType(ir.FloatType(), 4).as_pointer())
        parts, both = cgutils.unpack_tuple(builder, values[3]), list(range(2 * LANES))
        upper, lower = _shuffle(builder, parts[0], parts[1], both), _shuffle(builder, parts[2], parts[3], both)
        mixed = _shuffle(builder, upper, lower, [lane + LANES * part for lane in range(LANES) for part in range(4)])
        for lane, cell in enumerate(cells):
            address = builder.gep(data, [cell])
            quad = _shuffle(builder, mixed, mixed, list(range(4 * lane, 4 * lane + 4)))
            builder.store(builder.fadd(builder.load(address, align=4), quad), address, align=4)

    return types.void(quads, _lanes, _lanes, types.UniTuple(_lanes, 4)), generate


@intrinsic
def ramp(_: Any) -> Any:
    """Each lane's own index: 0, 1, …, LANES − 1."""
    return _lanes(), lambda *_: _VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: _VECTOR(None)


@intrinsic
def shift(_: Any, previous: Any, current: Any) -> Any:
    """Each lane's left neighbour: the last of `previous`, then all but the last of `current`."""
    order = list(range(LANES - 1, 2 * LANES - 1))
    return _lanes(_lanes, _lanes), lambda _, builder, __, values: _shuffle(builder, values[0], values[1], order)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _lanes(_lanes), lambda _, builder, __, values: _call(builder, "sqrt", _VECTOR, *values)


@intrinsic
def floor(_: Any, value: Any) -> Any:
    return _lanes(_lanes), lambda _, builder, __, values: _call(builder, "floor", _VECTOR, *values)


@intrinsic
def where_above(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then if value > limit else otherwise` in each lane. Any of them may be a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = [_widen(context, builder, *pair) for pair in zip(values, signature.args, strict=True)]
        return builder.select(builder.fcmp_ordered(">", *wide[:2]), *wide[2:])

    return _lanes(value, limit, then, otherwise), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums, distance = values[0], LANES
        while distance := distance // 2:
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, [lane ^ distance for lane in range(LANES)]))
        return builder.extract_element(sums, _INT(0))

    return types.float32(_lanes), generate
