"""Solve a problem by the formulations or by `fit`, and say how it came out."""

from __future__ import annotations

import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from tqdm import tqdm

from svm_cvx.checks.comparison.check import applicable, compare_each
from svm_cvx.cli.problem import TwoClassProblem
from svm_cvx.core.errors import NotSeparableError, SolveError, TooLargeError
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.solution import Solution
from svm_cvx.core.tables import listing, report_of
from svm_cvx.modelling import Formulation
from svm_cvx.qp.engine import fit

# Up to these two sizes, the CVXPY formulations take at most about half a minute. The first is the
# order of the dense matrix that the solver factorises: the rows with a kernel, and otherwise the
# smaller of rows and features. The second counts a linear problem's labels and nonzero entries.
_QUICK_ORDER = 1000
_QUICK_ENTRIES = 500_000

# `fit` aims at this relative gap, its default, or at --rtol if that is smaller.
_FIT_TOL = 1e-9


@dataclass(frozen=True)
class Outcome:
    """A verdict as text and as JSON fields, with the solution to draw if there is one."""

    ok: bool
    text: str
    fields: dict[str, Any]
    solution: Solution | None = None


def why_slow(problem: TwoClassProblem) -> str | None:
    """Say what makes the problem too large for the formulations to be quick, if anything."""
    X = problem.data.X
    n, d = X.shape[0], len(problem.used)
    if not isinstance(problem.kernel, Linear):
        return f"more than {_QUICK_ORDER:,} rows with a kernel" if n > _QUICK_ORDER else None
    if min(n, d) > _QUICK_ORDER:
        return f"more than {_QUICK_ORDER:,} rows and features"
    entries = X.nnz if sparse.issparse(X) else np.count_nonzero(X)
    if n + (n * d if problem.standardize else entries) > _QUICK_ENTRIES:
        return f"more than {_QUICK_ENTRIES:,} values"
    return None


def solve(problem: TwoClassProblem, method: str, rtol: float, solver: str) -> Outcome:
    """Solve by "formulations" or "fit". That no hard margin exists is an outcome, not an error."""
    try:
        return (
            _by_fit(problem, rtol) if method == "fit" else _by_formulations(problem, rtol, solver)
        )
    except NotSeparableError as error:
        return _not_separable(problem, error)


def _by_formulations(problem: TwoClassProblem, rtol: float, solver: str) -> Outcome:
    if len(problem.data.y) > MAX_GRAM_ROWS and not isinstance(problem.kernel, Linear):
        raise TooLargeError(
            f"With a kernel the formulations take at most {MAX_GRAM_ROWS:,} rows, and there are "
            f"{len(problem.data.y):,}. Use --method fit."
        )
    formulations = applicable(problem.X, problem.data.y, problem.C, problem.kernel, None)
    with closing(_with_progress(formulations)) as each:
        check = compare_each(each, rtol, solver)
    solutions = sorted(check.solutions.values(), key=lambda s: not s.certificate.ok)
    fields = _answer(problem, solutions) | {
        "formulations": {
            name: {"ok": s.certificate.ok, "objective": s.objective, "b": s.b}
            for name, s in check.solutions.items()
        },
        "differences": {name: d._asdict() for name, d in check.differences.items()},
        "message": " ".join([report_of(check).title + ".", *check.failures.values()]),
    }
    text = "\n\n".join(map(repr, [check, *(_in_full(problem, s) for s in solutions[:1])]))
    return Outcome(check.ok, text, fields, solutions[0] if solutions else None)


def _with_progress(formulations: list[Formulation]) -> Generator[Formulation, None, None]:
    """Yield each formulation under a progress bar. A thread keeps its elapsed time ticking."""
    layout = "{desc} {bar:20} {n}/{total} solved [{elapsed}]"
    done = threading.Event()
    with tqdm(
        total=len(formulations), bar_format=layout, disable=None, leave=False, delay=1, miniters=0
    ) as bar:

        def tick() -> None:
            while not done.wait(0.5):
                bar.update(0)

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            for k, formulation in enumerate(formulations):
                bar.n, bar.desc = k, formulation.name
                yield formulation
        finally:
            done.set()
            clock.join()


def _by_fit(problem: TwoClassProblem, rtol: float) -> Outcome:
    tol = min(rtol, _FIT_TOL)
    try:
        solution = fit(problem.X, problem.data.y, C=problem.C, kernel=problem.kernel, tol=tol)
    except SolveError as error:
        if error.solution is None:
            return Outcome(False, str(error), _answer(problem, []) | {"message": str(error)})
        solution = error.solution  # short of fit's own tolerance, it may still meet the caller's
    certificate = replace(solution.certificate, rtol=rtol)
    solution = replace(solution, certificate=certificate)
    fields = _answer(problem, [solution]) | {"message": report_of(certificate).title + "."}
    text = f"{certificate!r}\n\n{_in_full(problem, solution)!r}"
    return Outcome(certificate.ok, text, fields, solution)


def _not_separable(problem: TwoClassProblem, error: NotSeparableError) -> Outcome:
    point = problem.per_feature(error.point)
    where = "in feature space"
    if point is not None:
        where = f"at ({listing(f'{value + 0:.6g}' for value in point[:7])})"
    message = (
        f"No hard margin exists: the convex hulls of the two classes meet {where}. "
        "Use a finite C, such as --C 1."
    )
    proof = {"point": point, "weights": error.weights}
    return Outcome(False, message, _answer(problem, []) | {"message": message, "overlap": proof})


def _in_full(problem: TwoClassProblem, solution: Solution) -> Solution:
    """Return the solution for printing, with a weight for every feature of the file."""
    return replace(solution, w=problem.per_feature(solution.w))


def _answer(problem: TwoClassProblem, solutions: list[Solution]) -> dict[str, Any]:
    """Return JSON fields: the tightest bounds of any solution, and the first one's w, b and α."""
    if not solutions:
        return dict.fromkeys(["primal", "dual", "gap", "b", "margin", "n_support", "w", "alpha"])
    primal = min(s.certificate.primal for s in solutions)
    dual = max(s.certificate.dual for s in solutions)
    first = solutions[0]
    return {
        "primal": primal,
        "dual": dual,
        "gap": replace(first.certificate, primal=primal, dual=dual).gap,
        "b": first.b,
        "margin": first.margin,
        "n_support": len(first.support),
        "w": problem.per_feature(first.w),
        "alpha": first.alpha,
    }
