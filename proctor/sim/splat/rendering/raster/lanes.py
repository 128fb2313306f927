"""Sixteen floats as one numba value, which LLVM maps to the machine's vector registers.

Left to itself, LLVM does not vectorise the rasteriser's short, branching loops. Arithmetic and comparisons
work as in numpy, and a scalar operand is repeated in every lane.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core.cgutils import get_or_insert_function, ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 16

type Lanes = NDArray[np.float32]
type Mask = NDArray[np.bool_]
type Floats = NDArray[np.float32]
type Ints = NDArray[np.int64]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile for calls from other kernels. It cannot allocate, and so counts no references."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(function, error_model="numpy", forceinline=True, **options))


_FLOATS, _INTS, _BITS = (
    ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(1))
)
_SHORT, _INDEX = ir.IntType(16), ir.IntType(64)
_VectorType: Any = type("_VectorType", (types.Type,), {"__module__": __name__})
_LANES, _MASK = _VectorType("lanes"), _VectorType("mask")
register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS if kind == _LANES else _BITS)
)


def _widened(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The operands, with each scalar repeated."""
    vectors = []
    for kind, value in zip(signature.args, values, strict=True):
        if kind not in (_LANES, _MASK):
            single = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(ir.Undefined), single, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, _INTS(None))
        vectors.append(value)
    return vectors


def _define_operator(function: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        return result if operand in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_widened(context, builder, signature, values))

    type_callable(function)(lambda _: typer)
    for kinds in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


for _function, _name in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _define_operator(_function, _LANES, _LANES, _arithmetic(_name))
for _function, _name in {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}.items():
    _define_operator(_function, _LANES, _MASK, _comparison(_name))
_define_operator(operator.and_, _MASK, _MASK, lambda builder, a, b: builder.and_(a, b))


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """A function of lanes, masks and scalars."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_widened(context, builder, signature, values))

    typers = {
        1: lambda _, a: (result(a), lower),
        2: lambda _, a, b: (result(a, b), lower),
        3: lambda _, a, b, c: (result(a, b, c), lower),
    }
    return intrinsic(typers[emit.__code__.co_argcount - 1])


def _call(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), [value])


def _exp2(builder: Any, power: Any) -> Any:
    """For powers from -126 to 126, to three parts in a million."""
    # Adding this leaves the nearest whole number in the lowest bits.
    rounder = _FLOATS([1.5 * 2**23] * WIDTH)
    shifted = builder.fadd(power, rounder)
    fraction = builder.fsub(power, builder.fsub(shifted, rounder))
    series, *terms = (_FLOATS([math.log(2) ** n / math.factorial(n)] * WIDTH) for n in range(5, -1, -1))
    for term in terms:
        series = builder.fadd(builder.fmul(series, fraction, flags=["contract"]), term, flags=["contract"])
    scaling = builder.shl(builder.bitcast(shifted, _INTS), _INTS([23] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTS), scaling), _FLOATS)


def _exponent(builder: Any, value: Any) -> Any:
    """The base-2 logarithm of a positive number, rounded down."""
    biased = builder.lshr(builder.bitcast(value, _INTS), _INTS([23] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTS([127] * WIDTH)), _FLOATS)


def _power_below(builder: Any, value: Any) -> Any:
    """A positive number, rounded down to a power of two."""
    return builder.bitcast(builder.and_(builder.bitcast(value, _INTS), _INTS([0xFF << 23] * WIDTH)), _FLOATS)


exponent = _operation(_LANES, _exponent)
power_below = _operation(_LANES, _power_below)
exp2 = _operation(_LANES, _exp2)
repeat = _operation(_LANES, lambda builder, a: a)
sqrt = _operation(_LANES, lambda builder, a: _call(builder, "sqrt", a))
floor = _operation(_LANES, lambda builder, a: _call(builder, "floor", a))
ceil = _operation(_LANES, lambda builder, a: _call(builder, "ceil", a))
magnitude = _operation(_LANES, lambda builder, a: _call(builder, "fabs", a))
where = _operation(_LANES, lambda builder, mask, a, b: builder.select(mask, a, b))
# Both give the second operand where the first is NaN, so clamping always gives a number.
least = _operation(_LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
most = _operation(_LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
bits = _operation(
    types.int64, lambda builder, mask: builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))
)


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [values[1]])


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_row_pointer(context, builder, signature, values), align=4)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], _row_pointer(context, builder, signature, values), align=4)


def _highest_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.xor(builder.ctlz(values[0], ir.IntType(1)(0)), ir.IntType(64)(63))


def _element_pointer(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    """The array's element of that number, as if the array were flat, seen as the start of a `kind`."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())


def _shuffled(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(list(order)))


def _transpose(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Interleaving the first half of the rows with the second, four times over, transposes them."""
    pointers = [_row_pointer(context, builder, signature, (values[0], _INDEX(row))) for row in range(WIDTH)]
    rows, half = [builder.load(pointer, align=4) for pointer in pointers], WIDTH // 2
    orders = [[start + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)] for start in (0, half)]
    for _ in range(4):
        rows = [
            _shuffled(builder, rows[row], rows[row + half], order) for row in range(half) for order in orders
        ]
    for row, pointer in zip(rows, pointers, strict=True):
        builder.store(row, pointer, align=4)


def _nonzero_square(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = _element_pointer(context, builder, signature, values, ir.VectorType(_SHORT, 4))
    rows = [builder.load(builder.gep(first, [_INDEX(row * WIDTH // 4)]), align=2) for row in range(4)]
    upper, lower = (_shuffled(builder, rows[row], rows[row + 1], range(8)) for row in (0, 2))
    square = _shuffled(builder, upper, lower, range(WIDTH))
    return builder.icmp_unsigned("!=", square, square.type(None))


def _store_sums(context: Any, builder: Any, signature: Any, values: Any) -> None:
    kind = ir.VectorType(_SHORT, 8)
    terms = context.make_array(signature.args[2])(context, builder, values[2]).data
    added = builder.insert_element(kind(ir.Undefined), builder.trunc(values[3], _SHORT), _INDEX(0))
    sums = builder.add(
        builder.load(builder.bitcast(terms, kind.as_pointer()), align=2),
        _shuffled(builder, added, added, [0] * 8),
    )
    builder.store(sums, _element_pointer(context, builder, signature, values, kind), align=2)


def _any_bit_between(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    words = ir.VectorType(_INDEX, WIDTH)
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    left, right, first, second = (builder.fptosi(value, _INTS) for value in values[1:])
    found = words(None)
    for numbers in (first, second):
        loaded = words(ir.Undefined)
        for lane in map(_INDEX, range(WIDTH)):
            number = builder.zext(builder.extract_element(numbers, lane), _INDEX)
            loaded = builder.insert_element(loaded, builder.load(builder.gep(data, [number])), lane)
        found = builder.or_(found, loaded)
    above = builder.shl(words([2] * WIDTH), builder.zext(right, words))
    columns = builder.sub(above, builder.shl(words([1] * WIDTH), builder.zext(left, words)))
    return builder.icmp_unsigned("!=", builder.and_(found, columns), words(None))


def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    pointer, number = _row_pointer(context, builder, signature, values), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
    for_reading, into_every_cache, as_data = number(0), number(3), number(1)
    function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, for_reading, into_every_cache, as_data])


def _bit_count(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.ctpop(values[0])


# `rows` is a contiguous float32 array, N x WIDTH.
load = intrinsic(lambda _, rows, row: (_LANES(rows, types.intp), _load))
store = intrinsic(lambda _, rows, row, value: (types.void(rows, types.intp, _LANES), _store))
prefetch = intrinsic(lambda _, rows, row: (types.void(rows, types.intp), _prefetch))
transpose = intrinsic(lambda _, rows: (types.void(rows), _transpose))
"""Transposes the first WIDTH rows in place."""
nonzero_square = intrinsic(lambda _, shorts, first: (_MASK(shorts, types.intp), _nonzero_square))
"""Which of 4 x 4 elements of an N x WIDTH uint16 array are not 0, from the flat index of the first."""
store_sums = intrinsic(
    lambda _, shorts, at, terms, added: (types.void(shorts, types.intp, terms, types.int64), _store_sums)
)
"""`shorts[at : at + 8] = terms + added`, for uint16 arrays."""
any_bit_between = intrinsic(
    lambda _, words, low, high, first, second: (_MASK(words, *[_LANES] * 4), _any_bit_between)
)
"""Whether either of two int64s, given by flat index, has a bit from `low` to `high`. All four are lanes."""
highest_bit = intrinsic(lambda _, number: (types.int64(types.int64), _highest_bit))
bit_count = intrinsic(lambda _, number: (types.int64(types.int64), _bit_count))


def aligned(*shape: int) -> Floats:
    """An unfilled array in which no row of lanes straddles two cache lines."""
    size = math.prod(shape)
    spare = np.empty(size + WIDTH, np.float32)
    start = -spare.ctypes.data // spare.itemsize % WIDTH
    return spare[start : start + size].reshape(shape)
