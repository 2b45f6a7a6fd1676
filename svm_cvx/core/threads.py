"""Run independent tasks on as many threads as the caller allows BLAS.

BLAS's thread count follows OMP_NUM_THREADS, `threadpoolctl.threadpool_limits` and joblib's workers,
so ours does too. While our threads run, BLAS is limited to one, or its threads would compete with
ours for the cores.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# Use threads only for at least this much work, in nanoseconds. Less is needed if the pool exists.
_WORTH_STARTING = 2e6
_WORTH_WAKING = 4e5


def _default_thread_count() -> int:
    """Return the threads allowed where threadpoolctl sees no BLAS, as with Apple's."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(asked) if asked.isdecimal() else 0) or os.cpu_count() or 1


class _BlasLimit:
    """Keeps BLAS at one thread while any `own_threads` block is open, and owns our thread pool.

    BLAS's thread count is process-wide, so the first block to open lowers it, and the last to close
    restores it. The pool starts when it is first needed, and ends with that last block.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: list[int] = []  # the id of the thread in each open block
        self.counts: list[int] = []  # the thread count that each BLAS library had before
        self.allowed = 1  # the smallest of those
        self.executor: ThreadPoolExecutor | None = None

    def apply(self) -> None:
        self.counts = [library.num_threads or 1 for library in _blas().lib_controllers]
        self.allowed = min(self.counts, default=_default_thread_count())
        self._set_counts([1] * len(self.counts))

    def restore(self) -> None:
        if self.executor is not None:
            self.executor.shutdown(wait=False)
        self._set_counts(self.counts)
        self.counts, self.executor = [], None

    def reset(self) -> None:
        """Start afresh in a forked child, which has none of the threads that held the limit."""
        self.lock, self.holders, self.executor = threading.Lock(), [], None
        self.restore()

    def pool(self) -> ThreadPoolExecutor:
        with self.lock:
            self.executor = self.executor or ThreadPoolExecutor(self.allowed, "svm_cvx")
            return self.executor

    def _set_counts(self, counts: list[int]) -> None:
        if max(self.counts, default=1) > 1:
            # Once a thread sets a count, threadpoolctl bars other threads from doing so, until a
            # `with` block ends. Another thread may have to restore the count, so set it inside a
            # `with` block that itself limits nothing.
            with _blas().select(user_api=[]).limit(limits=None):
                for library, count in zip(_blas().lib_controllers, counts, strict=True):
                    library.set_num_threads(count)


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.reset)


@cache
def _blas() -> Any:
    """Return the BLAS libraries that can use threads. SCS brings one that always reports 1."""
    found = ThreadpoolController().select(user_api="blas")
    serial = ("disabled", "sequential")
    paths = [info["filepath"] for info in found.info() if info.get("threading_layer") not in serial]
    return found.select(filepath=paths)


@contextmanager
def own_threads() -> Iterator[int]:
    """Limit BLAS to one thread, and yield how many threads the caller may use instead.

    That is BLAS's former count, divided among the threads that are inside such a block.
    """
    me = threading.get_ident()
    with _limit.lock:
        if not _limit.holders:
            _limit.apply()
        _limit.holders.append(me)
        share = max(_limit.allowed // len(set(_limit.holders)), 1)
    try:
        yield share
    finally:
        with _limit.lock:
            with suppress(ValueError):  # a fork has cleared the list
                _limit.holders.remove(me)
            if not _limit.holders:
                _limit.restore()


def for_each(task: Callable[[T], None], pieces: Iterable[T], nanoseconds: float) -> None:
    """Run `task` on every piece, in no set order. `nanoseconds` is a guess at the whole cost."""
    waiting = deque(pieces)
    errors: list[BaseException] = []

    def work() -> None:
        while not errors:
            try:
                piece = waiting.popleft()
            except IndexError:
                return
            try:
                task(piece)
            except BaseException as error:  # Ctrl-C too: the others stop after their piece
                errors.append(error)

    worth = _WORTH_STARTING if _limit.executor is None else _WORTH_WAKING
    if nanoseconds < worth or (n_pieces := len(waiting)) < 2:
        work()
    else:
        with own_threads() as share:
            futures = []
            try:
                with suppress(RuntimeError):  # no thread can start, as at exit: work alone
                    for _ in range(min(share, n_pieces) - 1):
                        # A copy of the context carries np.errstate into each thread.
                        futures.append(_limit.pool().submit(copy_context().run, work))
                work()
            finally:
                waiting.clear()
            for future in futures:
                if not future.cancel():
                    future.result()
    if errors:
        raise errors[0]
