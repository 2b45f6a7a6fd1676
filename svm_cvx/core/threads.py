"""Share independent pieces of work among as many threads as the caller allows BLAS.

That one number follows OMP_NUM_THREADS, `threadpoolctl.threadpool_limits` and joblib's workers.
BLAS threads inside our own would fight them for the cores, so BLAS is held to one meanwhile.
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

# Below this many nanoseconds of work, starting a thread costs more than it saves. And waking one.
_WORTH_STARTING, _WORTH_WAKING = 2e6, 4e5


def _without_blas() -> int:
    """Return the threads allowed where threadpoolctl sees no BLAS, as with Apple's."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(asked) if asked.isdecimal() else 0) or os.cpu_count() or 1


class _Hold:
    """The limit on BLAS is process-wide, so the first holder sets it and the last lifts it.

    The helper threads start when first needed, and end with the hold.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: list[int] = []
        self.counts: list[int] = []  # the threads that each BLAS library had
        self.allowed = 1
        self.helpers: ThreadPoolExecutor | None = None

    def set(self) -> None:
        self.counts = [library.num_threads or 1 for library in _blas().lib_controllers]
        self.allowed = min(self.counts, default=_without_blas())
        self._give([1] * len(self.counts))

    def lift(self) -> None:
        if self.helpers is not None:
            self.helpers.shutdown(wait=False)
        self._give(self.counts)
        self.counts, self.helpers = [], None

    def reset(self) -> None:
        """Forget the holders, whose threads a forked child does not have."""
        self.lock, self.holders, self.helpers = threading.Lock(), [], None
        self.lift()

    def pool(self) -> ThreadPoolExecutor:
        with self.lock:
            self.helpers = self.helpers or ThreadPoolExecutor(self.allowed, "svm_cvx")
            return self.helpers

    def _give(self, counts: list[int]) -> None:
        if max(self.counts, default=1) > 1:
            # threadpoolctl lets no other thread change a limit until a `with` block has ended.
            with _blas().select(user_api=[]).limit(limits=None):
                for library, count in zip(_blas().lib_controllers, counts, strict=True):
                    library.set_num_threads(count)


_hold = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.reset)


@cache
def _blas() -> Any:
    """Return the BLAS libraries that can use threads. SCS brings one that always reports 1."""
    found = ThreadpoolController().select(user_api="blas")
    serial = ("disabled", "sequential")
    paths = [info["filepath"] for info in found.info() if info.get("threading_layer") not in serial]
    return found.select(filepath=paths)


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the calling thread's share of those it had."""
    me = threading.get_ident()
    with _hold.lock:
        if not _hold.holders:
            _hold.set()
        _hold.holders.append(me)
        share = max(_hold.allowed // len(set(_hold.holders)), 1)
    try:
        yield share
    finally:
        with _hold.lock:
            with suppress(ValueError):  # forgotten by a fork
                _hold.holders.remove(me)
            if not _hold.holders:
                _hold.lift()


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

    worth = _WORTH_STARTING if _hold.helpers is None else _WORTH_WAKING
    if nanoseconds < worth or (n_pieces := len(waiting)) < 2:
        work()
    else:
        with own_threads() as share:
            calls = []
            try:
                with suppress(RuntimeError):  # no thread can start, as at exit, so we work alone
                    for _ in range(min(share, n_pieces) - 1):
                        # A copy of the context carries np.errstate into each thread.
                        calls.append(_hold.pool().submit(copy_context().run, work))
                work()
            finally:
                waiting.clear()
            for call in calls:
                if not call.cancel():
                    call.result()
    if errors:
        raise errors[0]
