"""The figure that `--plot` saves."""

from __future__ import annotations

import math
import os
import sys
from pathlib import Path

from matplotlib.figure import Figure

from svm_cvx.cli.problem import TwoClassProblem
from svm_cvx.cli.solvers import Outcome
from svm_cvx.core.errors import InputError
from svm_cvx.plot import boundary, staircase

_FORMATS = [".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps"]


def require_writable(path: Path) -> None:
    """Refuse a path now, not after a long solve."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"--plot {path}: end the name with one of {', '.join(_FORMATS)}.")
    if not path.parent.is_dir():
        raise InputError(f"--plot {path}: there is no folder {path.parent}.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"--plot {path}: that file cannot be written.")


def save(path: Path, problems: list[TwoClassProblem], outcomes: list[Outcome]) -> None:
    """Draw each solution's boundary if it has two features, otherwise α against the margin."""
    if any(outcome.solution is None for outcome in outcomes):
        print(f"svm-cvx: {path} was not written: there is no solution to draw.", file=sys.stderr)
        return
    figure = Figure(figsize=(6 * len(problems), 5.6), layout="compressed")
    for k, (problem, outcome) in enumerate(zip(problems, outcomes, strict=True), start=1):
        assert outcome.solution is not None
        draw = boundary if problem.data.X.shape[1] == 2 == len(problem.used) else staircase
        ax = draw(outcome.solution, ax=figure.add_subplot(1, len(problems), k))
        margin = "hard margin" if math.isinf(problem.C) else f"C = {problem.C:g}"
        parts = [Path(problem.name).name, type(problem.kernel).__name__, margin]
        ax.set_title(", ".join(parts + ["NOT certified"] * (not outcome.ok)), parse_math=False)
    try:
        figure.savefig(path, dpi=150, bbox_inches="tight")
    except OSError as error:
        raise InputError(f"--plot {path}: {error.strerror or error}.") from None
