"""How the inner loops are compiled. Importing this module loads Numba."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# The prefix of the modules whose code may be compiled into a loop.
_ENGINE = __name__.removesuffix("kernel.compilation")

# Python's test for division by zero would keep a loop scalar. Of "fast math" we take only the
# fused multiply-add, which loses no accuracy.
_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract"}}


def compiled(function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL."""
    jit: Callable[..., Any] = partial(numba.njit, function, nogil=True, **_OPTIONS)
    try:
        # Numba names the cache files after it.
        function.__qualname__ += "_" + _fingerprint(function.__module__)
        loop = jit(cache=True)
    except (OSError, RuntimeError):  # there is no source to read, or no folder to write to
        loop = jit()

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal loop
        tried = loop
        try:
            return tried(*arguments)
        except Exception as error:
            loaded = tuple(map(numba.typeof, arguments)) in tried.signatures
            if tried.stats.cache_path is None or (loaded and not isinstance(error, OSError)):
                raise
        # The cache could not be read or written, so the loop has not run. The next process
        # writes these files afresh, and this one does without them.
        for path in Path(tried.stats.cache_path).glob(f"*.{function.__qualname__}-*"):
            with suppress(OSError):
                path.unlink()
        loop = jit() if loop is tried else loop
        return loop(*arguments)

    overload(call, jit_options=_OPTIONS, strict=False)(lambda *_: function)  # for compiled callers
    return cast(F, call)


def inner(function: F) -> F:
    """Let compiled code call `function`. It compiles sooner, with no wrapper for Python."""
    return register_jitable(**_OPTIONS)(function)


def inner_sum(function: F) -> F:
    """Like `inner`, and let a sum be taken in any order, which it needs to vectorise."""
    return register_jitable(**{**_OPTIONS, "fastmath": {"contract", "reassoc"}})(function)


def _fingerprint(name: str) -> str:
    """Return a hash of a module, the engine's modules that it draws on, and their constants.

    Numba looks only at a function's own file, though what that imports is compiled in too.
    """
    digest, names = hashlib.sha256(), [name]
    for module in map(sys.modules.__getitem__, names):  # the list grows as we go
        digest.update(Path(inspect.getfile(module)).read_bytes())
        for value in vars(module).values():
            origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if isinstance(value, int | float):
                digest.update(repr(value).encode())
            elif str(origin).startswith(_ENGINE) and origin not in names:
                names.append(origin)
    return digest.hexdigest()[:12]
