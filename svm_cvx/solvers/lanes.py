"""A vector of `LANES` floats that compiled code keeps in registers.

The compiler vectorises a loop over an array, but writes the array back after every pass. A sum of
many short vectors is twice as fast when it stays in registers, which takes an explicit type.
LLVM splits that type into whatever registers the processor has.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 32

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`load(array, start)` reads from a contiguous array's memory, with no check of bounds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _Lanes()(array, types.intp), emit


@intrinsic
def save(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`save(array, start, lanes)` is the reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, lanes), emit


@intrinsic
def add_times(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """`add_times(total, factor, lanes)` returns total + factor·lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[1], _INDEX(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))
        product = builder.fmul(factors, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, types.float64, lanes), emit
