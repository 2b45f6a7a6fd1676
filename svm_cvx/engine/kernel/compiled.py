"""How the inner loops are compiled. Importing this module loads Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Python's test for division by zero would keep a loop scalar. Of "fast math" we take only the
# fused multiply-add, which loses no accuracy.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def compiled(function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL."""
    try:
        return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder to cache in is writable
        return cast(F, numba.njit(nogil=True, **_OPTIONS)(function))


def inner(function: F) -> F:
    """Let compiled code call `function`. With no entry from Python, it compiles sooner."""
    return register_jitable(**_OPTIONS)(function)


def inner_sum(function: F) -> F:
    """Like `inner`, and let a sum be taken in any order, which it needs to vectorise."""
    return register_jitable(**{**_OPTIONS, "fastmath": {"contract", "reassoc"}})(function)
