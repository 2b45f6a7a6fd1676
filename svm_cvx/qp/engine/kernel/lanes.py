"""A SIMD vector of `LANES` floats that compiled code keeps in registers.

The compiler vectorises a loop over an array, but writes the array back after every pass. A sum of
many short vectors is twice as fast when it stays in registers, which takes an explicit type.
LLVM splits that type into whatever registers the processor has. In the interpreter it is an array.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from svm_cvx.core.arrays import Array

LANES = 32  # eight AVX2 registers

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOWEST = -400.0  # x is clamped here: 2ˣ is as good as 0, and its square is not yet subnormal


def _series() -> list[float]:
    """Return a polynomial for 2ʳ on [−½, ½]: Taylor's, shortened by Chebyshev economisation."""
    taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 18)])
    shortened = taylor.convert(domain=[-0.5, 0.5], kind=Chebyshev).cutdeg(10)
    return [1.0, *map(float, shortened.convert(kind=Polynomial).coef)]  # so that 2⁰ is exactly 1


_SERIES = _series()


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)  # type: ignore[no-untyped-call]


def load(array: Array, start: Any) -> Array:
    """Read from a contiguous array's memory. Compiled code makes no check of bounds."""
    return array.reshape(-1)[start : start + LANES].copy()


def save(array: Array, start: Any, lanes: Array) -> None:
    """Do the reverse of `load`."""
    array.reshape(-1)[start : start + LANES] = lanes


def add_times(total: Array, factor: float, lanes: Array) -> Array:
    """Return total + factor·lanes."""
    return total + factor * lanes


def exp2(lanes: Array) -> Array:
    """Return 2ˣ, for x up to about 0."""
    return np.asarray(np.exp2(np.fmax(lanes, _LOWEST)))


def _compiles(function: Callable[..., Any], signature: Callable[..., Any]) -> Callable[..., Any]:
    """Register the LLVM form of `function`. `signature` maps its arguments' types to Numba's."""
    type_callable(function)(lambda _: signature)
    return lower_builtin(function, types.VarArg(types.Any))  # type: ignore[no-any-return, no-untyped-call]


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@_compiles(load, lambda array, start: _Lanes()(array, types.intp))
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


@_compiles(save, lambda array, start, lanes: types.none(array, types.intp, lanes))
def _save(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)


@_compiles(add_times, lambda total, factor, lanes: total(total, types.float64, lanes))
def _add_times(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), arguments[1], _INDEX(0))
    factors = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))
    return _multiply_add(builder, factors, arguments[2], arguments[0])


@_compiles(exp2, lambda lanes: lanes(lanes))
def _exp2(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Compute 2ˣ as 2ᵏ·2ʳ, with no branch and no table."""
    lowest, rounder = _VECTOR(_LOWEST), _VECTOR(_ROUNDER)
    x = builder.select(builder.fcmp_ordered(">", arguments[0], lowest), arguments[0], lowest)
    k = builder.fadd(x, rounder)
    r = builder.fsub(x, builder.fsub(k, rounder))
    series = _VECTOR(_SERIES[-1])
    for coefficient in _SERIES[-2::-1]:
        series = _multiply_add(builder, series, r, _VECTOR(coefficient))
    exponent = builder.shl(builder.bitcast(k, _BITS), _BITS(52))
    return builder.bitcast(builder.add(builder.bitcast(series, _BITS), exponent), _VECTOR)
