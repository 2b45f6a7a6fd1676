"""When a loop that has not been compiled yet runs as plain Python instead.

After an install, compiling takes about ten seconds. The interpreter is several hundred times slower
than compiled code, but it still finishes a small fit long before the compiler would. So small fits
are interpreted until the process has spent `seconds_left` that way, and then it compiles.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import numpy as np

# The CPU seconds that this process may still spend in interpreted loops.
seconds_left = 3.0

# A fit is small if its problems' Gram matrices have at most this many entries in all. The
# interpreter then takes up to about a second.
_MOST_ENTRIES = 400**2

_is_small = ContextVar("is_small", default=False)
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)  # while interpreting


class _OutOfTimeError(Exception):
    """Ends an interpreted loop, so that its compiled form carries on."""


@contextmanager
def allowed_if_small(gram_entries: int) -> Iterator[None]:
    """Mark the block as one fit, of this size."""
    token = _is_small.set(gram_entries <= _MOST_ENTRIES)
    try:
        yield
    finally:
        _is_small.reset(token)


def is_allowed() -> bool:
    """Return whether a loop may be interpreted here."""
    return _is_small.get() and seconds_left > 0


def is_running() -> bool:
    """Return whether the caller is an interpreted loop."""
    return _deadline.get() is not None


@contextmanager
def running() -> Iterator[None]:
    """Charge the block's time to `seconds_left`. A `checkpoint` may end the block early."""
    global seconds_left
    began = time.thread_time()
    token = _deadline.set(began + seconds_left)
    try:
        with suppress(_OutOfTimeError), np.errstate(all="ignore"):  # compiled code never warns
            yield
    finally:
        _deadline.reset(token)
        seconds_left -= time.thread_time() - began


def checkpoint() -> None:
    """Leave the interpreter if its time is up. In compiled code this does nothing.

    A loop whose work has no bound calls this wherever it could start again on the same arguments.
    """
    if (deadline := _deadline.get()) is not None and time.thread_time() > deadline:
        raise _OutOfTimeError
