"""Check a hand-derived dual by strong duality, on problems where every constraint matters."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx._util.arrays import Array, ArrayLike, as_number, as_vector
from svm_cvx._util.tables import Report, Reported, listing
from svm_cvx.certificate import DEFAULT_RTOL
from svm_cvx.errors import InputError, SVMError
from svm_cvx.modelling import Formulation, Statement
from svm_cvx.modelling.running import Raw, run
from svm_cvx.modelling.variants import TIGHTER

Builder = Callable[[Array, Array], Formulation | cp.Problem]
Formula = Callable[[Array, Array, dict[str, Array]], ArrayLike]

# The solver's own accuracy. Two optimal values may differ by this much however small they are.
_FLOOR = 1e-8

# A constraint binds if dropping it moves the optimum well clear of what counts as agreement.
_BINDS = 100 * DEFAULT_RTOL


class Problem(NamedTuple):
    """A data set."""

    X: Array
    y: Array


@dataclass(frozen=True, repr=False, eq=False)
class DualCheck(Reported):
    """The outcome of `check_dual`. Truthy exactly when the verdict is "agrees".

    Attributes
    ----------
    verdict, reason
        "agrees", "disagrees" or "inconclusive", and why.
    counterexample
        For "disagrees", a small `(X, y)` that shows it. Otherwise None.
    never_bound
        The inequality constraints that changed no optimum.
    """

    verdict: Literal["agrees", "disagrees", "inconclusive"]
    reason: str
    counterexample: Problem | None = None
    never_bound: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.verdict == "agrees"

    def _report(self) -> Report:
        tables = []
        if self.counterexample is not None:
            rows = zip(*self.counterexample, strict=True)
            tables = [
                [
                    ("x", "y"),
                    *((listing(f"{v:g}" for v in x), str(y).removesuffix(".0")) for x, y in rows),
                ]
            ]
        return Report(f"check_dual: {self.verdict}. {self.reason}", tables)


def check_dual(
    primal: Builder,
    dual: Builder,
    *,
    trials: int = 50,
    seed: int = 0,
    generator: Callable[[np.random.Generator], tuple[ArrayLike, ArrayLike]] | None = None,
    w: Formula | None = None,
) -> DualCheck:
    """Test whether `dual` has the same optimal value as `primal`, on many seeded problems.

    Parameters
    ----------
    primal, dual
        Functions of (X, y) that return a `Formulation` or a `cp.Problem`.
    trials, seed
        How many problems to try, and their seed.
    generator
        A function of a NumPy generator that returns (X, y). The default gives 6 to 24 rows of
        2 to 4 features, labelled ±1, and varies their balance, overlap, scale, sign and offset.
    w
        A formula to check too: `w(X, y, values)`, where `values` holds the dual's variables and
        multipliers by name, must equal the primal's variable `w`.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> check_dual(svm.soft_margin_primal, svm.kernel_dual, trials=10).verdict
    'agrees'
    >>> check_dual(svm.soft_margin_primal, lambda X, y: svm.kernel_dual(X, y, C=2)).verdict
    'disagrees'
    """
    as_number(trials, "trials", "a whole number from 1", lambda k: k >= 1 and k.is_integer())
    rng, pair = np.random.default_rng(seed), _Pair(primal, dual, w)
    bound: dict[str, bool] = {}
    solved, refusal = 0, None
    for _ in range(int(trials)):
        problem = Problem(*map(np.asarray, (generator or _random_problem)(rng)))
        try:
            sides = pair.solve(problem)
        except SVMError as error:  # such as a ν that these class sizes do not allow
            refusal = error
            continue
        if pair.fault(problem, sides):
            problem = _shrunk(pair, problem)
            return DualCheck("disagrees", str(pair.fault(problem, pair.solve(problem))), problem)
        if all(math.isfinite(side.value) for side in sides):
            solved += 1
            for title, side in zip(("primal", "dual"), sides, strict=True):
                for name, constraint in side.statement.constraints.items():
                    key = name if title == "primal" else f"{name} (dual)"
                    always = isinstance(constraint, cp.constraints.Equality)
                    bound[key] = bound.get(key) or always or side.depends_on(name)
    if not solved:
        if refusal:
            raise refusal
        return DualCheck("inconclusive", "No problem had a finite optimum. Pass a generator.")
    agreed = f"The optima agree on all {solved} problems that have one"
    if never := tuple(name for name, binds in bound.items() if not binds):
        reason = f"{agreed}, but {listing(never)} never bound. Pass a generator on which it does."
        return DualCheck("inconclusive", reason, never_bound=never)
    return DualCheck("agrees", f"{agreed}, and every constraint bound on some of them.")


class _Side(NamedTuple):
    statement: Statement
    raw: Raw

    @classmethod
    def of(cls, statement: Statement) -> _Side:
        return cls(statement, run(statement, cp.CLARABEL, TIGHTER))

    @property
    def value(self) -> float:
        """The optimal value, ±∞ as the convention has it, or NaN if the solver is unsure."""
        worst = math.inf if isinstance(self.statement.objective, cp.Minimize) else -math.inf
        if self.raw.status == cp.OPTIMAL:
            return float(self.raw.values["objective"])
        return {cp.INFEASIBLE: worst, cp.UNBOUNDED: -worst}.get(self.raw.status, math.nan)

    def depends_on(self, name: str) -> bool:
        rest = {key: c for key, c in self.statement.constraints.items() if key != name}
        whole, relaxed = (
            _Side.of(Statement(self.statement.objective, constraints)).value
            for constraints in (self.statement.constraints, rest)
        )
        return _differ(whole, relaxed, _BINDS)


@dataclass(frozen=True)
class _Pair:
    primal: Builder
    dual: Builder
    w: Formula | None

    def solve(self, problem: Problem) -> tuple[_Side, _Side]:
        primal, dual = (_statement(build, problem) for build in (self.primal, self.dual))
        return _Side.of(primal), _Side.of(dual)

    def fault(self, problem: Problem, sides: tuple[_Side, _Side]) -> str | None:
        """Say what is wrong on this problem, if anything is."""
        primal, dual = sides
        if _differ(primal.value, dual.value, DEFAULT_RTOL):
            hint = (
                "" if _differ(primal.value, -dual.value, DEFAULT_RTOL) else " Is the dual negated?"
            )
            p, d = (side.value * (abs(side.value) > _FLOOR) + 0.0 for side in sides)
            return f"The primal's optimum is {p:.8g} and the dual's {d:.8g}.{hint}"
        if self.w is None or not math.isfinite(primal.value + dual.value):
            return None
        if "w" not in primal.raw.values:
            raise InputError("To check a formula for w, the primal needs a variable named 'w'.")
        true = primal.raw.values["w"]
        claimed = self.w(*problem, dual.raw.multipliers | dual.raw.values)
        claimed = as_vector(claimed, "The formula's w", true.size, "entry of the primal's w")
        # The objective is quadratic in w, so w is good to the square root of its tolerance.
        allowed = math.sqrt(DEFAULT_RTOL * max(float(true @ true), abs(primal.value), _FLOOR))
        if np.abs(claimed - true).max() > allowed:
            return f"The primal's w is {true.round(6)}, but the formula gives {claimed.round(6)}."
        return None


def _differ(first: float, second: float, rtol: float) -> bool:
    if math.isnan(first) or math.isnan(second):
        return False
    if math.isinf(first + second) and min(abs(first), abs(second)) > 1 / _FLOOR:
        return False  # such as 1/distance², where the solver cannot tell the distance from 0
    return not math.isclose(first, second, rel_tol=rtol, abs_tol=_FLOOR * rtol / DEFAULT_RTOL)


def _statement(build: Builder, problem: Problem) -> Statement:
    stated = build(problem.X.copy(), problem.y.copy())
    if isinstance(stated, Formulation):
        return stated._statement
    if not isinstance(stated, cp.Problem):
        raise InputError(
            f"primal and dual must return a Formulation or cp.Problem, not {type(stated).__name__}."
        )
    if not stated.is_dcp():
        raise InputError("A cp.Problem given to check_dual is not convex by CVXPY's rules (DCP).")
    return Statement(
        stated.objective, {f"constraint {k}": c for k, c in enumerate(stated.constraints)}
    )


def _random_problem(rng: np.random.Generator) -> tuple[Array, Array]:
    n, d = int(rng.integers(6, 25)), int(rng.integers(2, 5))
    y = np.where(rng.random(n) < rng.uniform(0.2, 0.8), 1.0, -1.0)
    y[:4] = 1, -1, 1, -1
    apart = rng.normal(size=d) * rng.choice([0.3, 1, 3])
    X = rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / 2) + np.outer(y, apart)
    X += rng.normal(size=d) * rng.choice([0, 3])
    return X * 10 ** rng.uniform(-0.7, 0.7) * 2 ** rng.uniform(-1, 1, d), y


def _shrunk(pair: _Pair, problem: Problem) -> Problem:
    """Drop every row, and then every digit, that the disagreement survives without."""

    def still_wrong(smaller: Problem) -> bool:
        if len(np.unique(smaller.y)) < 2:
            return False
        try:
            return pair.fault(smaller, pair.solve(smaller)) is not None
        except (SVMError, ValueError, IndexError):  # the caller's code may need every row
            return False

    for row in reversed(range(len(problem.y))):
        smaller = Problem(np.delete(problem.X, row, axis=0), np.delete(problem.y, row))
        problem = smaller if still_wrong(smaller) else problem
    rounded = (Problem(problem.X.round(digits) + 0.0, problem.y) for digits in range(4))
    return next(filter(still_wrong, rounded), problem)
