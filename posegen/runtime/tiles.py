"""Lets a kernel compute on a tile of 8x4 pixels at once, as a shader does.

A `Tile` holds a float32 or an int32 for each pixel. Its operators also take plain numbers. A comparison gives a mask:
-1 where it holds, and 0 elsewhere. LLVM turns all of this into the CPU's vector instructions, which numba alone does
not use where a loop reads from computed places. These functions work inside kernels only.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Tile = Any

WIDTH, HEIGHT = 8, 4
_LANES = WIDTH * HEIGHT
ALL_BITS = (1 << _LANES) - 1
_INT = ir.IntType(32)


class _TileType(types.Type):  # type: ignore[misc]
    """numba's type of a tile."""

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        super().__init__(f"tile({scalar})")


_FLOATS, _INTS = _TileType(types.float32), _TileType(types.int32)


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    """A tile is one of LLVM's vectors."""

    def __init__(self, manager: Any, tile: _TileType) -> None:
        super().__init__(manager, tile, ir.VectorType(manager[tile.scalar].get_value_type(), _LANES))


def _vector(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def _as_tile(context: Any, builder: Any, value: Any, given: Any, wanted: _TileType) -> Any:
    """A tile as it is, or a number in every pixel."""
    if isinstance(given, _TileType):
        return value
    first = builder.insert_element(
        context.get_constant_null(wanted), context.cast(builder, value, given, wanted.scalar), _INT(0)
    )
    return builder.shuffle_vector(first, first, _vector([0] * _LANES))


def _define(
    function: Any, floats: Callable[..., Any] | None, ints: Callable[..., Any] | None, mask: bool = False
) -> None:
    """Teach numba a function of two values, one at least a tile. An emitter is given a builder and both."""

    def tile_among(*given: Any) -> Any:
        tiles = {kind for kind in given if isinstance(kind, _TileType)}
        return tiles.pop() if len(tiles) == 1 else None

    def result_type(a: Any, b: Any) -> Any:
        tile = tile_among(a, b)
        return _INTS if tile and mask else tile

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tile = tile_among(*signature.args)
        a, b = (
            _as_tile(context, builder, value, given, tile) for value, given in zip(values, signature.args, strict=True)
        )
        emitter = floats if tile == _FLOATS else ints
        assert emitter is not None
        result = emitter(builder, a, b)
        return builder.sext(result, context.get_value_type(_INTS)) if mask else result

    type_callable(function)(lambda context: result_type)
    for pair in ((_TileType, _TileType), (_TileType, types.Number), (types.Number, _TileType)):
        lower_builtin(function, *pair)(emit)


def _fused(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _compared(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(relation, a, b)


def _chosen(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(relation, a, b), a, b)


def at_least(values: Tile, least: Tile) -> Tile:
    """The greater of two floats. NaN gives `least`."""


def at_most(values: Tile, most: Tile) -> Tile:
    """The lesser of two floats. NaN gives `most`."""


_define(operator.add, _fused("fadd"), ir.IRBuilder.add)
_define(operator.sub, _fused("fsub"), ir.IRBuilder.sub)
_define(operator.mul, _fused("fmul"), ir.IRBuilder.mul)
_define(operator.truediv, _fused("fdiv"), None)
_define(operator.and_, None, ir.IRBuilder.and_)
_define(operator.or_, None, ir.IRBuilder.or_)
_define(operator.xor, None, ir.IRBuilder.xor)
_define(operator.lshift, None, ir.IRBuilder.shl)
_define(operator.gt, _compared(">"), lambda builder, a, b: builder.icmp_signed(">", a, b), mask=True)
_define(operator.ge, _compared(">="), lambda builder, a, b: builder.icmp_signed(">=", a, b), mask=True)
_define(at_least, _chosen(">"), None)
_define(at_most, _chosen("<"), None)


def _llvm_function(name: str) -> Any:
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{_LANES}f32"), values)

    return intrinsic(lambda typing, values: (_FLOATS(_FLOATS), call))


floor = _llvm_function("floor")
sqrt = _llvm_function("sqrt")
magnitude = _llvm_function("fabs")


@intrinsic
def to_ints(typing: Any, values: Tile) -> Any:
    """Round floats towards zero. They must fit."""
    return _INTS(_FLOATS), lambda context, builder, _, given: builder.fptosi(given[0], context.get_value_type(_INTS))


@intrinsic
def to_floats(typing: Any, values: Tile) -> Any:
    return _FLOATS(_INTS), lambda context, builder, _, given: builder.sitofp(given[0], context.get_value_type(_FLOATS))


@intrinsic
def where(typing: Any, mask: Tile, first: Tile, second: Tile) -> Any:
    """The first value, a tile or a number, where the mask holds, and the second tile's elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        chosen = _as_tile(context, builder, given[1], first, second)
        return builder.select(builder.icmp_signed("<", given[0], _vector([0] * _LANES)), chosen, given[2])

    return second(_INTS, first, second), emit


@intrinsic
def bits(typing: Any, mask: Tile) -> Any:
    """A bit for each pixel in which a mask holds, row by row from the lowest. So it is true if there is any."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.bitcast(builder.icmp_signed("<", given[0], _vector([0] * _LANES)), ir.IntType(_LANES))

    return types.uint32(_INTS), emit


@intrinsic
def pixel(typing: Any, values: Tile, row: Any, column: Any) -> Any:
    """One pixel's value."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.extract_element(given[0], builder.add(builder.mul(given[1], given[1].type(WIDTH)), given[2]))

    return values.scalar(values, types.intp, types.intp), emit


def _row_pointers(context: Any, builder: Any, image_type: Any, image: Any, y: Any, x: Any) -> list[Any]:
    array = context.make_array(image_type)(context, builder, image)
    row_type = ir.VectorType(context.get_value_type(image_type.dtype), WIDTH).as_pointer()
    starts = ([builder.add(y, y.type(row)), x] for row in range(HEIGHT))
    return [
        builder.bitcast(cgutils.get_item_pointer(context, builder, image_type, array, start), row_type)
        for start in starts
    ]


def _tile_of(image: Any) -> Any:
    assert image.layout == "C"
    return _FLOATS if image.dtype == types.float32 else _INTS


@intrinsic
def load(typing: Any, image: Any, y: Any, x: Any) -> Any:
    """The tile of a C-contiguous image whose first pixel is at (x, y). It must lie inside."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        parts = [builder.load(row, align=1) for row in _row_pointers(context, builder, image, *given)]
        while len(parts) > 1:
            both = _vector(range(2 * parts[0].type.count))
            parts = [builder.shuffle_vector(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return builder.zext(parts[0], context.get_value_type(signature.return_type))

    return _tile_of(image)(image, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, image: Any, y: Any, x: Any, values: Tile) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        narrowed = builder.trunc(given[3], ir.VectorType(context.get_value_type(image.dtype), _LANES))
        for row, pointer in enumerate(_row_pointers(context, builder, image, *given[:3])):
            lanes = _vector(range(row * WIDTH, (row + 1) * WIDTH))
            builder.store(builder.shuffle_vector(narrowed, narrowed, lanes), pointer, align=1)

    return types.void(image, types.intp, types.intp, _tile_of(image)), emit


@intrinsic
def pairs_at(typing: Any, values: Any, offset: Any, indices: Tile) -> Any:
    """`values[offset + indices]` of a flat int32 array, and the values after those. Nothing checks the bounds."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        start = builder.gep(context.make_array(values)(context, builder, given[0]).data, [given[1]])
        pair = ir.DoubleType()  # One read gets both.
        pairs = ir.Constant(ir.VectorType(pair, _LANES), None)
        for lane in range(_LANES):
            index = builder.zext(builder.extract_element(given[2], _INT(lane)), ir.IntType(64))
            place = builder.bitcast(builder.gep(start, [index]), pair.as_pointer())
            pairs = builder.insert_element(pairs, builder.load(place, align=4), _INT(lane))
        both = builder.bitcast(pairs, ir.VectorType(_INT, 2 * _LANES))
        halves = [builder.shuffle_vector(both, both, _vector(range(first, 2 * _LANES, 2))) for first in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_INTS, 2)(values, types.intp, _INTS), emit
