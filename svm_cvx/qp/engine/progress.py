"""The clock of a fit: its time limit and its progress bar."""

from __future__ import annotations

import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from svm_cvx.core.arrays import as_number

T = TypeVar("T")

_QUIET_SECONDS = 1.5  # a fit shorter than this shows no bar unless asked
_REFRESH_SECONDS = 0.2


class Watch:
    """A fit's time limit, step limit and progress bar. A method calls `proceed` between steps.

    The bar shows how many digits of the gap have been reached, out of those that `tol` asks for.
    """

    def __init__(
        self,
        tol: float,
        time_limit: float | None,
        progress: bool | None,
        max_steps: float = math.inf,
    ) -> None:
        self.steps, self.max_steps = 0, max_steps
        self.limit = math.inf
        if time_limit is not None:
            self.limit = as_number(time_limit, "time_limit", "0 or more seconds", lambda t: t >= 0)
        self.label = "fit"
        self._began, self._digits = time.monotonic(), max(-math.log10(tol), 1.0)
        self._bar: Any = None
        self._next_refresh = 0.0 if progress else math.inf
        if progress is None and _interactive():
            self._next_refresh = _QUIET_SECONDS

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.n = self._bar.total  # Jupyter leaves an unfinished bar standing, in red
            self._bar.close()

    @property
    def expired(self) -> bool:
        """Whether the time, or the number of steps, has run out."""
        return time.monotonic() - self._began >= self.limit or self.steps > self.max_steps

    def proceed(self, gap: Callable[[], float]) -> bool:
        """Count a step, and return False once `expired`. `gap` is called only to draw the bar."""
        self.steps += 1
        if (elapsed := time.monotonic() - self._began) >= self._next_refresh:
            self._next_refresh = elapsed + _REFRESH_SECONDS
            self._show(gap(), elapsed)
        return not self.expired

    def _show(self, gap: float, elapsed: float) -> None:
        if self._bar is None:
            self._bar = _bar(total=self._digits, bar_format="{desc} |{bar}|")
        digits = -math.log10(gap) if 0 < gap < 1 else math.inf if gap <= 0 else 0.0
        self._bar.n = min(digits, self._digits)
        self._bar.set_description_str(f"{self.label}: gap about {gap:.1e} after {elapsed:.0f} s")


def counted(items: Iterable[T], total: int, unit: str, progress: bool | None) -> Iterable[T]:
    """Return the items, with a bar that counts them. `progress` means what it does in `fit`."""
    if not (progress or (progress is None and _interactive())):
        return items
    bar: Iterable[T] = _bar(items, total=total, unit=unit, delay=0 if progress else _QUIET_SECONDS)
    return bar


def _bar(*arguments: Any, **options: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # without ipywidgets it warns, then draws in text
        from tqdm.auto import tqdm
    return tqdm(*arguments, leave=False, **options)


def _interactive() -> bool:
    """Whether somebody is watching: on a terminal, or in a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return True
    return bool(getattr(sys.stderr, "isatty", bool)())
