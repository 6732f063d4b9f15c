"""Vectors of pixels for numba, and `exp` and `log` in a form that the compiler can vectorise.

A vector is one row of a tile: four of the processor's registers, which is enough independent
work to keep its multipliers busy.
"""

import functools
import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from specflow.compiling import FLAGS
from specflow.kernels import kernel

INLINED = {**FLAGS, "forceinline": True}


def _register_bytes() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


VECTOR_BYTES = 4 * _register_bytes()
GROUP = 16
"""Lanes in a short vector of float32, for the few pixels that share a cell."""
NARROW = _register_bytes() // 8
"""Lanes of float64 in one register."""


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int | None = None) -> None:
        self.element = element
        self.lanes = lanes or 8 * VECTOR_BYTES // element.bitwidth
        super().__init__(f"Vector({element}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _row(context: Any, builder: Any, tile_type: Any, tile: Any, row: Any, lanes: int) -> Any:
    """A pointer to one row of a C-contiguous tile that is `lanes` wide."""
    vector = ir.VectorType(context.get_value_type(tile_type.dtype), lanes)
    data = context.make_array(tile_type)(context, builder, tile).data
    start = builder.gep(data, [builder.mul(row, row.type(lanes))])
    return builder.bitcast(start, vector.as_pointer())


@intrinsic
def load(typing: Any, tile: Any, row: Any) -> Any:
    vector = Vector(tile.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, tile, args[0], args[1], vector.lanes), align=4)

    return vector(tile, types.intp), build


@intrinsic
def store(typing: Any, tile: Any, row: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[2], _row(context, builder, tile, args[0], args[1], vector.lanes), align=4
        )

    return types.void(tile, types.intp, vector), build


@intrinsic
def add_to(typing: Any, tile: Any, row: Any, vector: Any) -> Any:
    """Add to a row, which may be of float64 where the vector is of float32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _row(context, builder, tile, args[0], args[1], vector.lanes)
        before = builder.load(pointer, align=4)
        builder.store(builder.fadd(before, builder.fpext(args[2], before.type)), pointer, align=4)

    return types.void(tile, types.intp, vector), build


def _broadcast(builder: Any, number: Any, lanes: int) -> Any:
    empty = ir.VectorType(number.type, lanes)(ir.Undefined)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes)(None))


@intrinsic
def splat(typing: Any, tile: Any, number: Any) -> Any:
    """`number` in every lane, in the precision of `tile`."""
    vector = Vector(tile.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, args[1], vector.lanes)

    return vector(tile, tile.dtype), build


@intrinsic
def group_at(typing: Any, flat: Any, start: Any) -> Any:
    """`flat[start : start + GROUP]`, as a short vector."""
    vector = Vector(flat.dtype, GROUP)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _row(context, builder, flat, args[0], args[1], 1)
        pointer = builder.bitcast(first, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=4)

    return vector(flat, types.intp), build


@intrinsic
def put_group(typing: Any, flat: Any, start: Any, vector: Any) -> Any:
    """The reverse of `group_at`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = _row(context, builder, flat, args[0], args[1], 1)
        builder.store(args[2], builder.bitcast(first, args[2].type.as_pointer()), align=4)

    return types.void(flat, types.intp, vector), build


@intrinsic
def times(typing: Any, vector: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], _broadcast(builder, args[1], vector.lanes), flags=["contract"])

    return vector(vector, vector.element), build


@intrinsic
def prefetch(typing: Any, flat: Any, index: Any) -> Any:
    """Start bringing `flat[index]` into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        address = builder.bitcast(
            _row(context, builder, flat, args[0], args[1], 1), cgutils.voidptr_t
        )
        declared = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(flat, types.intp), build


def _lanewise(instruction: str) -> Any:
    def declare(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return left(left, right), build

    return intrinsic(declare)


add, subtract, multiply = _lanewise("fadd"), _lanewise("fsub"), _lanewise("fmul")


@intrinsic
def narrowed(typing: Any, vector: Any) -> Any:
    """One register with the same sum."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, indices = args[0], ir.VectorType(ir.IntType(32), NARROW)
        places = (
            indices([*range(start, start + NARROW)]) for start in range(0, vector.lanes, NARROW)
        )
        parts = (builder.shuffle_vector(whole, whole, place) for place in places)
        return functools.reduce(functools.partial(builder.fadd, flags=["contract"]), parts)

    return Vector(vector.element, NARROW)(vector), build


@register_jitable
def aligned(rows: int, lanes: int) -> Any:
    """Zeroed float64 rows that start on cache lines: a load that spans two lines is slower."""
    raw = np.zeros(rows * lanes + 8)
    skip = np.intp(-np.intp(raw.ctypes.data) % 64 // 8)
    return raw[skip : skip + rows * lanes].reshape(rows, lanes)


def loop_signature(real: Any) -> Any:
    """Of a kernel's loop: arguments, values, count, gamma, weight and mode."""
    pointer = types.CPointer(real)
    return types.void(pointer, pointer, types.intp, real, real, types.intp)


@intrinsic
def call_loop(
    typing: Any, address: Any, tile: Any, rows: Any, count: Any, numbers: Any, mode: Any
) -> Any:
    """Call the kernel's loop at `address`, from the row `rows[0]` of `tile` into `rows[1]`."""
    real, lanes = tile.dtype, Vector(tile.dtype).lanes

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        inputs = [context.get_value_type(each) for each in loop_signature(real).args]
        loop = builder.inttoptr(args[0], ir.FunctionType(ir.VoidType(), inputs).as_pointer())
        pointers = [
            builder.bitcast(_row(context, builder, tile, args[1], row, lanes), inputs[0])
            for row in cgutils.unpack_tuple(builder, args[2])
        ]
        builder.call(loop, [*pointers, args[3], *cgutils.unpack_tuple(builder, args[4]), args[5]])

    pairs = types.UniTuple(types.intp, 2), types.UniTuple(real, 2)
    return types.void(types.intp, tile, pairs[0], types.intp, pairs[1], types.intp), build


@intrinsic
def _power_of_two(typing: Any, biased: Any) -> Any:
    """The float whose exponent field is the low bits of `biased`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer = ir.IntType(biased.bitwidth)
        mantissa = integer(np.finfo(biased.name).nmant)
        return builder.bitcast(
            builder.shl(builder.bitcast(args[0], integer), mantissa), args[0].type
        )

    return biased(biased), build


@overload(kernel.exp, jit_options=INLINED, strict=False)
def _exp(x: Any) -> Any:
    """`2**n * e**r` with |r| <= ln(2) / 2, where a short series is exact to rounding."""
    real = np.float32 if x == types.float32 else np.float64
    info = np.finfo(real)
    # Adding this rounds to a whole number, and leaves the biased exponent in the low bits.
    rounder = real(1.5 * 2.0**info.nmant + info.maxexp - 1)
    ln2_high, ln2_low = real(0.693359375), real(-2.1219444005469057e-4)
    log2e, zero = real(math.log2(math.e)), real(0)
    # Smaller results are flushed to zero: products that underflow are a hundred times slower.
    least, most, degree = (real(-50), real(88), 6) if real is np.float32 else (-500.0, 709.0, 12)
    series = tuple(real(1 / math.factorial(power)) for power in range(degree, -1, -1))

    def exp(x: Any) -> Any:
        capped = most if x > most else real(x)
        biased = capped * log2e + rounder
        whole = biased - rounder
        rest = capped - whole * ln2_high - whole * ln2_low
        total = series[0]
        for index in range(1, degree + 1):
            total = total * rest + series[index]
        result = total * _power_of_two(biased)
        return zero if x < least else result

    return exp


@overload(kernel.log, jit_options=INLINED, strict=False)
def _log(x: Any) -> Any:
    """`n ln 2 + 2 atanh((m - 1) / (m + 1))` for `x = 2**n * m` with m near 1."""
    root_half = int(np.float64(math.sqrt(0.5)).view(np.int64))
    series = tuple(2 / odd for odd in range(21, 0, -2))
    ln2 = math.log(2)

    def log(x: Any) -> Any:
        bits = np.float64(x).view(np.int64)
        whole = (bits - root_half) >> 52
        mantissa = np.int64(bits - (whole << 52)).view(np.float64)
        ratio = (mantissa - 1) / (mantissa + 1)
        total = series[0]
        for index in range(1, 11):
            total = total * (ratio * ratio) + series[index]
        return np.int32(whole) * ln2 + total * ratio

    return log
