"""Check a hand-derived dual by strong duality, on problems where every constraint matters."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Literal, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.checks.kit.evidence import Exhibit, gathered
from svm_cvx.checks.kit.hints import hint_on_dual, hint_on_w
from svm_cvx.checks.kit.trials import (
    ATOL,
    Builder,
    Sample,
    SolvedSide,
    default_generator,
    differ,
    optimum,
    random_problem,
    shared_keywords,
    varied,
)
from svm_cvx.core.arrays import Array, ArrayLike, as_number, as_vector
from svm_cvx.core.certificate import DEFAULT_RTOL
from svm_cvx.core.errors import InputError, SVMError
from svm_cvx.core.tables import Report, Reported, listing

Formula = Callable[[Array, Array, dict[str, Array]], ArrayLike]
Draw = Callable[[], tuple[ArrayLike, ArrayLike]]

# Here a constraint "binds" if dropping it changes the optimal value by more than this, relatively.
# Being active is not enough. It is far above the tolerance within which primal and dual agree.
_BINDING_RTOL = 100 * DEFAULT_RTOL

# A hint rests on at most this many more samples.
_SAMPLES_FOR_HINT = 15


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
        The inequality constraints that no trial tested: dropping one never changed the optimum.
    keywords
        The values that both functions were given for the counterexample, if not their defaults.
    unsolved
        How many trials gave no verdict, because the solver failed, or `primal` or `dual` raised.
    hint
        For "disagrees", the kind of mistake and the step to redo, without its result. Otherwise "".
    """

    verdict: Literal["agrees", "disagrees", "inconclusive"]
    reason: str
    counterexample: Sample | None = None
    never_bound: tuple[str, ...] = ()
    keywords: dict[str, float] | None = None
    unsolved: int = 0
    _duals: tuple[tuple[str, str], ...] = ()  # titles and LaTeX
    hint: str = ""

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
        notes = [f"Hint: {self.hint}"] if self.hint else []
        return Report(f"check_dual: {self.verdict}. {self.reason}", tables, notes)

    def __repr__(self) -> str:
        return "\n\n".join(
            [super().__repr__(), *(f"{title}:\n{latex}" for title, latex in self._duals)]
        )

    def _repr_html_(self) -> str:
        panels = (f"<div><p>{title}</p>$${escape(latex)}$$</div>" for title, latex in self._duals)
        row = '<div style="display:flex;flex-wrap:wrap;gap:3em">'
        return f"{super()._repr_html_()}{row}{''.join(panels)}</div>"


def check_dual(
    primal: Builder,
    dual: Builder,
    *,
    trials: int = 50,
    seed: int = 0,
    generator: Callable[[np.random.Generator], tuple[ArrayLike, ArrayLike]] | None = None,
    w: Formula | None = None,
    reveal: bool = True,
) -> DualCheck:
    """Test whether `dual` has the same optimal value as `primal`, on many seeded problems.

    Parameters
    ----------
    primal, dual
        Functions of (X, y) that return a `Formulation` or a `cp.Problem`. A numeric keyword that
        both take with the same default, such as C, is varied. `functools.partial` holds one fixed.
    trials, seed
        How many problems to try, and their seed.
    generator
        A function of a NumPy generator that returns (X, y). The default gives 6 to 24 rows of
        2 to 4 features, labelled ±1, and varies their balance, overlap, scale, sign and centre.
        If a `Formulation` says that it is a regression, y has real targets.
    w
        A formula to check too: `w(X, y, values)`, where `values` holds the dual's variables and
        multipliers by name, must equal the primal's variable `w`.
    reveal
        Whether a disagreement shows the derived dual. If not, the result holds no trace of it.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> check_dual(svm.soft_margin_primal, svm.kernel_dual, trials=10).verdict
    'agrees'
    >>> check = check_dual(svm.soft_margin_primal, lambda X, y: svm.kernel_dual(X, y, C=2))
    >>> check.verdict, check.hint
    ('disagrees', 'A bound is wrong, in the constraint that comes from minimising L over xi.')
    """
    as_number(trials, "trials", "a whole number from 1", lambda k: k >= 1 and k.is_integer())
    rng, keyword_rng = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    defaults = shared_keywords(primal, dual)
    bound: dict[str, bool] = {}  # whether each constraint has bound in some trial
    outcomes: Counter[str] = Counter()
    refusal, default = None, random_problem if generator else default_generator(primal, dual)
    for trial in range(int(trials)):
        sample = Sample(*map(np.asarray, (generator or default)(rng)))
        # Every fourth trial keeps the defaults.
        claim = _Claim(primal, dual, w, varied(defaults, keyword_rng) if trial % 4 else {})
        try:
            sides = claim.solve(sample)
        except (SVMError, ValueError) as error:  # such as a ν that these class sizes do not allow
            if not (claim.keywords or isinstance(error, SVMError)):
                raise
            outcomes["refused"], refusal = outcomes["refused"] + 1, error
            continue
        if claim.discrepancy(sample, sides):
            # Samples of one size, so that a mistake such as α ≤ C/n has the same size on all.
            draw = partial(generator or partial(default, n=len(sample.y)), rng)
            hint = claim.hint(sample, sides, draw)
            return _disagreement(*_simplified(claim, sample), hint, reveal)
        values = np.array([side.value for side in sides])
        if not np.isfinite(values).all():
            outcomes["failed" if np.isnan(values).any() else "infinite"] += 1
            continue
        outcomes["solved"] += 1
        for suffix, side in zip(("", " (dual)"), sides, strict=True):
            for name in side.statement.constraints:
                bound[name + suffix] = bound.get(name + suffix) or _binds(side, name)
    if refusal and not outcomes["solved"]:
        raise refusal
    return _agreement(outcomes, bound, list(defaults), refusal)


def _agreement(
    outcomes: Counter[str], bound: dict[str, bool], keywords: list[str], refusal: Exception | None
) -> DualCheck:
    solved, unsolved = outcomes["solved"], outcomes["failed"] + outcomes["refused"]
    causes = {
        "infinite": "had no finite optimum",
        "failed": "could not be solved",
        "refused": f"were refused ({refusal})",
    }
    others = [f"{outcomes[key]} {words}" for key, words in causes.items() if outcomes[key]]
    rest = f" Of the others, {' and '.join(others)}." if others else ""
    if not solved:
        reason = f"No trial was solved: {' and '.join(others)}. Pass a generator."
        return DualCheck("inconclusive", reason, unsolved=unsolved)
    agreed = f"The optima agree on {solved} of {outcomes.total()} problems"
    agreed += f", with {' and '.join(keywords)} varied" * bool(keywords)
    if never := tuple(name for name, binds in bound.items() if not binds):
        reason = f"{agreed}, but {listing(never)} never bound. Pass a generator on which it does."
        return DualCheck("inconclusive", reason + rest, never_bound=never, unsolved=unsolved)
    if outcomes["failed"] > solved:
        reason = f"{agreed}, which is too few.{rest} Pass a generator of better scaled problems."
        return DualCheck("inconclusive", reason, unsolved=unsolved)
    reason = f"{agreed}, and every constraint bound on some of them.{rest}"
    return DualCheck("agrees", reason, unsolved=unsolved)


def _disagreement(claim: _Claim, sample: Sample, hint: str, reveal: bool) -> DualCheck:
    sides = claim.solve(sample)
    reason = str(claim.discrepancy(sample, sides))
    if claim.keywords:
        reason += f" Both had {', '.join(f'{k}={v:g}' for k, v in claim.keywords.items())}."
    duals = []
    with suppress(InputError):  # an atom cannot be dualised
        duals.append(("Your dual", sides[1].formulation(sample).latex()))
        if reveal:
            duals.append(("Derived from your primal", sides[0].formulation(sample).dual().latex()))
    keywords = claim.keywords or None
    return DualCheck("disagrees", reason, sample, keywords=keywords, _duals=tuple(duals), hint=hint)


def _binds(side: SolvedSide, name: str) -> bool:
    """Whether dropping the constraint moves the optimum. An equality always counts."""
    constraints = side.statement.constraints
    if isinstance(constraints[name], cp.constraints.Equality):
        return True
    rest = {key: constraint for key, constraint in constraints.items() if key != name}
    plain = side.statement._replace(reported=float)
    return differ(optimum(plain), optimum(plain._replace(constraints=rest)), _BINDING_RTOL)


class _Claim(NamedTuple):
    """That `dual` is the dual of `primal` at these keywords, and that `w` gives its weights."""

    primal: Builder
    dual: Builder
    w: Formula | None
    keywords: dict[str, float]

    def solve(self, sample: Sample) -> tuple[SolvedSide, SolvedSide]:
        primal, dual = (
            SolvedSide.of(build(sample.X.copy(), sample.y.copy(), **self.keywords))
            for build in (self.primal, self.dual)
        )
        return primal, dual

    def discrepancy(self, sample: Sample, sides: tuple[SolvedSide, SolvedSide]) -> str | None:
        """Say what is wrong on this sample, if anything is."""
        primal, dual = sides
        if differ(primal.value, dual.value, DEFAULT_RTOL):
            hint = (
                "" if differ(primal.value, -dual.value, DEFAULT_RTOL) else " Is the dual negated?"
            )
            p, d = (side.value * (abs(side.value) > ATOL) + 0.0 for side in sides)
            return f"The primal's optimum is {p:.8g} and the dual's {d:.8g}.{hint}"
        if self.w is None or not math.isfinite(primal.value + dual.value):
            return None
        if "w" not in primal.values:
            raise InputError("To check a formula for w, the primal needs a variable named 'w'.")
        true, claimed = primal.values["w"], self._claimed_w(sample, primal, dual.values)
        # The objective is quadratic in w, so an error of ε in it allows one of √ε in w.
        allowed = math.sqrt(DEFAULT_RTOL * max(float(true @ true), abs(primal.value), ATOL))
        if np.abs(claimed - true).max() > allowed:
            return f"The primal's w is {true.round(6)}, but the formula gives {claimed.round(6)}."
        return None

    def hint(self, sample: Sample, sides: tuple[SolvedSide, SolvedSide], draw: Draw) -> str:
        """Name the mistake behind the discrepancy on this sample. `draw` gives more samples."""
        primal, dual = sides
        if differ(primal.value, dual.value, DEFAULT_RTOL):
            return hint_on_dual(gathered(self._exhibits(sample, sides, draw)))
        y = sample.signs
        signed = {k: v * y if v.shape == y.shape else v for k, v in dual.values.items()}
        formulas = (self._claimed_w(sample, primal, values) for values in (dual.values, signed))
        return hint_on_w(primal.values["w"], *formulas)

    def _exhibits(
        self, sample: Sample, sides: tuple[SolvedSide, SolvedSide], draw: Draw
    ) -> Iterator[Exhibit]:
        try:
            yield Exhibit.of(sample, *sides)
        except InputError:  # no dual can be derived
            return
        for _ in range(_SAMPLES_FOR_HINT):
            sample = Sample(*map(np.asarray, draw()))
            with suppress(SVMError, ValueError):  # as in `check_dual`
                yield Exhibit.of(sample, *self.solve(sample))

    def _claimed_w(self, sample: Sample, primal: SolvedSide, values: dict[str, Array]) -> Array:
        assert self.w is not None
        claimed, size = self.w(*sample, values), primal.values["w"].size
        return as_vector(claimed, "The formula's w", size, "entry of the primal's w")


def _simplified(claim: _Claim, sample: Sample) -> tuple[_Claim, Sample]:
    """Simplify a counterexample: drop keywords, points and decimals, while it still disagrees."""

    def still_wrong(claim: _Claim, smaller: Sample) -> bool:
        if len(np.unique(smaller.y)) < 2:
            return False
        try:
            return claim.discrepancy(smaller, claim.solve(smaller)) is not None
        except (SVMError, ValueError, IndexError):  # the caller's code may need every row
            return False

    for name in list(claim.keywords):
        simpler = claim._replace(keywords={k: v for k, v in claim.keywords.items() if k != name})
        claim = simpler if still_wrong(simpler, sample) else claim
    for row in reversed(range(len(sample.y))):
        smaller = Sample(np.delete(sample.X, row, axis=0), np.delete(sample.y, row))
        sample = smaller if still_wrong(claim, smaller) else sample
    rounded = (Sample(sample.X.round(digits) + 0.0, sample.y) for digits in range(4))
    return claim, next((short for short in rounded if still_wrong(claim, short)), sample)
