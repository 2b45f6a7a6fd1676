"""How the inner loops are compiled. Importing this module loads Numba."""

from __future__ import annotations

import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import event
from numba.extending import lower_builtin, overload, register_jitable, type_callable

from svm_cvx.qp.engine import interpreter

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

# The prefix of the modules whose code may be compiled into a loop.
_ENGINE = __name__.removesuffix("kernel.compilation")

# Python's test for division by zero would keep a loop scalar. Of "fast math" we take only the
# fused multiply-add, which loses no accuracy.
_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract"}}


class _Notice(event.Listener):
    """Says once that a fit is waiting for the compiler.

    It logs, which by default prints on standard error. A warning could be turned into an error.
    """

    is_given = False

    def on_start(self, started: Any) -> None:
        module = str(started.data["dispatcher"].py_func.__module__)
        if module.startswith(_ENGINE) and not self.is_given:
            self.is_given = True
            logging.getLogger("svm_cvx").warning(
                "svm_cvx is compiling its solver, which takes 10 to 20 seconds. The result is "
                "stored for later runs, if there is a folder to write to."
            )

    def on_end(self, ended: Any) -> None:
        """There is nothing more to say."""


_notice = _Notice()
event.register("numba:compile", _notice)  # type: ignore[no-untyped-call]
overload(interpreter.checkpoint)(lambda: lambda: None)


def compiled(function: F) -> F:
    """Compile when needed, cache on disk, and release the GIL.

    Until then a small fit runs `function` as it is, so it must be valid Python too.
    """
    jit: Callable[..., Any] = partial(numba.njit, function, nogil=True, **_OPTIONS)
    try:
        # Numba names the cache files after it.
        function.__qualname__ += "_" + _fingerprint(function.__module__)
        loop = jit(cache=True)
    except (OSError, RuntimeError):  # there is no source to read, or no folder to write to
        loop = jit()

    def stored() -> list[Path]:
        """Return the loop's files in the cache, for this version of Python."""
        folder, python = loop.stats.cache_path, "py{}{}".format(*sys.version_info)
        return [*Path(folder).glob(f"*.{function.__qualname__}-*.{python}*")] if folder else []

    has_run = False  # in compiled form

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal loop, has_run
        if interpreter.is_running():
            return function(*arguments)
        if interpreter.is_allowed() and not (has_run or stored()):
            with interpreter.running():
                return function(*arguments)
        tried, has_run = loop, True
        try:
            return tried(*arguments)
        except Exception as error:
            loaded = tuple(map(numba.typeof, arguments)) in tried.signatures
            if tried.stats.cache_path is None or (loaded and not isinstance(error, OSError)):
                raise
        # The cache could not be read or written, so the loop has not run. The next process
        # writes these files afresh, and this one does without them.
        for path in stored():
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


def inlined(function: F) -> F:
    """Like `inner_sum`, for a loop so short that counting references to its arrays would show."""
    options = {**_OPTIONS, "fastmath": {"contract", "reassoc"}, "forceinline": True}
    return register_jitable(**options)(function)


def borrowed(argument: T) -> T:
    """Return an array, or a tuple with arrays, as views whose references are not counted.

    Compiled code counts them with atomic instructions, which can take a third of a short step. The
    views do not keep their memory alive. So pass only a function's own argument, which its caller
    holds, and do not return them.
    """
    return argument


type_callable(borrowed)(lambda _: lambda argument: argument)


@lower_builtin(borrowed, types.Any)  # type: ignore[no-untyped-call, untyped-decorator]
def _borrowed(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def view(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):  # its first field points to the counter
            return builder.insert_value(value, value.type.elements[0](None), 0)
        for k, member in enumerate(getattr(kind, "types", ())):  # of a tuple
            value = builder.insert_value(value, view(member, builder.extract_value(value, k)), k)
        return value

    return view(signature.args[0], arguments[0])


def _fingerprint(name: str) -> str:
    """Return a hash of a module, the engine's modules that it draws on, and their constants.

    Numba looks only at a function's own file, though what that imports is compiled in too.
    """
    digest, names = hashlib.sha256(), [name]
    for module in map(sys.modules.__getitem__, names):  # the list grows as we go
        digest.update(Path(inspect.getfile(module)).read_bytes())
        for value in vars(module).values():
            origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if isinstance(value, int | float) and module is not interpreter:  # its clock runs
                digest.update(repr(value).encode())
            elif str(origin).startswith(_ENGINE) and origin not in names:
                names.append(origin)
    return digest.hexdigest()[:12]
