"""Duals as students write them, with each mistake that they can hold, in several spellings.

Nothing here uses the library's derivation. A dual is a list of terms and of constraints, and a
mistake is an edit to one of them.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import svm_cvx as svm
from svm_cvx import formulations as family

SPELLINGS = ["plain", "gram", "loops", "attributes", "signed", "auxiliary", "named"]


class Line(NamedTuple):
    """The constraint left(alpha) relation bound(C), and a word of the step that gives it."""

    left: str
    relation: str
    bound: object
    origin: str
    labelled: bool = False


BALANCE = Line("sum", "==", lambda C: 0, "over b", labelled=True)
SIGN = Line("each", ">=", lambda C: 0, "sign of the multiplier")
BOX = Line("each", "<=", lambda C: C, "xi")


@dataclass(frozen=True)
class Dual:
    """Maximise linear·Σα − square·‖shape(v)‖² − own·‖α‖²/C, with v = Σαᵢyᵢxᵢ."""

    lines: dict = field(default_factory=dict)
    linear: float = 1
    square: float = 0.5
    own: float = 0
    shape: object = None
    labelled: bool = True
    negated: bool = False

    def build(self, spelling, X, y, C=1.0):
        n, lines, constraints = len(y), dict(self.lines), {}
        attributes = {}
        if spelling == "attributes" and lines.get("sign") == SIGN:
            attributes = {"nonneg": bool(lines.pop("sign"))}
        variable = cp.Variable(n, **attributes)
        a = cp.multiply(y, variable) if spelling == "signed" else variable  # the variable is yα
        signs = y if self.labelled else np.ones(n)
        v = (signs[:, None] * X).T @ a
        if spelling == "loops":
            v = sum(a[i] * signs[i] * X[i] for i in range(n))
        if spelling == "auxiliary":
            constraints["w"] = (w := cp.Variable(X.shape[1])) == v
            v = w
        if spelling == "gram" and not self.shape:
            square = cp.quad_form(a, cp.psd_wrap(np.outer(signs, signs) * (X @ X.T)))
        else:
            square = cp.sum_squares(self.shape(v) if self.shape else v)
        value = self.linear * (np.ones(n) @ a) - self.square * square
        value -= self.own / C * cp.sum(cp.square(a)) if self.own else 0
        for name, line in reversed(lines.items()):
            each = cp.multiply(y, a) if line.labelled else a
            left = {"each": each, "sum": cp.sum(each), "v": v, "size": cp.abs(v)}[line.left]
            parts = (
                [left[i] for i in range(n)] if (spelling, line.left) == ("loops", "each") else []
            )
            made = [_compared(e, line.relation, line.bound(C)) for e in parts or [left]]
            constraints[name] = made if parts else made[0]
        objective = cp.Minimize(-value) if self.negated else cp.Maximize(value)
        if spelling == "named":
            return svm.Formulation(svm.training_set(X, y, C), objective, constraints)
        listed = [c for v in constraints.values() for c in (v if isinstance(v, list) else [v])]
        return cp.Problem(objective, listed)

    def spelt(self, spelling):
        return lambda X, y, C=1.0: self.build(spelling, X, y, C)


def _compared(left, relation, bound):
    return {"==": bound == left, "<=": bound - left >= 0, ">=": -left <= -bound}[relation]


def no_intercept(X, y, C=1.0):
    w, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi))
    return cp.Problem(objective, [cp.multiply(y, X @ w) >= 1 - xi, xi >= 0])


def inline_hinge(X, y, C=1.0):
    data = svm.training_set(X, y, C)
    f = data.function()
    loss = data.C @ cp.pos(1 - cp.multiply(data.y, f(data.X)))
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + loss))


def least_squares(X, y, C=1.0):
    w, b, e = (
        cp.Variable(X.shape[1], name="w"),
        cp.Variable(name="b"),
        cp.Variable(len(y), name="e"),
    )
    objective = cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum_squares(e) / 2)
    return cp.Problem(objective, [cp.multiply(y, X @ w + b) == 1 - e])


def signed(X, y, C=1.0):
    primal = svm.soft_margin_primal(X, y, C=C)
    return primal.subject_to(sign=primal.variables["w"] >= 0)


def nu(X, y):
    w, b, rho = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(name="rho")
    xi = cp.Variable(len(y), name="xi", nonneg=True)
    objective = cp.Minimize(cp.sum_squares(w) / 2 - 3 * rho + cp.sum(xi))
    return cp.Problem(objective, [cp.multiply(y, X @ w + b) >= rho - xi])


USUAL = {"balance": BALANCE, "sign": SIGN, "box": BOX}
NO_BOX = {"balance": BALANCE, "sign": SIGN}
TOTAL = Line("sum", "==", lambda C: 3, "over rho")
SMALL_V = Line("size", "<=", lambda C: 1, "over w")

# Each primal, its dual, and the constraints that do not belong in it, with their own origins.
VARIANTS = {
    "soft": (svm.soft_margin_primal, Dual(USUAL), []),
    "hard": (svm.hard_margin_primal, Dual(NO_BOX), [BOX]),
    "inline": (inline_hinge, Dual(USUAL | {"sign": SIGN._replace(origin="non-linear")}), []),
    "no intercept": (
        no_intercept,
        Dual({"sign": SIGN, "box": BOX}),
        [BALANCE._replace(origin="intercept b")],
    ),
    "squared hinge": (family.squared_hinge_primal, Dual(NO_BOX, own=0.25), [BOX]),
    "least squares": (
        least_squares,
        Dual({"balance": BALANCE}, own=0.5),
        [SIGN._replace(origin="from e")],
    ),
    "signed": (signed, Dual(USUAL, shape=cp.pos), [Line("v", ">=", lambda C: 0, "from w")]),
    "nu": (nu, Dual(USUAL | {"total": TOTAL}, linear=0), []),
    "l1": (family.l1_primal, Dual(USUAL | {"small": SMALL_V}, square=0), []),
}


def _in_lines(dual):
    for name, line in dual.lines.items():
        edit = partial(lambda new, name: replace(dual, lines=dual.lines | {name: new}), name=name)
        rest = {key: other for key, other in dual.lines.items() if key != name}
        yield f"no {name}", replace(dual, lines=rest), ["missing", line.origin]
        if line.labelled:
            yield f"no y in {name}", edit(line._replace(labelled=False)), ["labels", line.origin]
        if line.relation != "==" and line.left == "each":
            turned = line._replace(relation="<=" if line.relation == ">=" else ">=")
            yield f"{name} turned", edit(turned), ["sign is wrong", line.origin]
        for factor in (0.5, 1.3) if line.bound(1) else ():
            scaled = line._replace(bound=lambda C, old=line.bound, k=factor: k * old(C))
            yield f"{factor} {name}", edit(scaled), ["bound is wrong", line.origin]
        if line.left == "each":
            yield f"y in {name}", edit(line._replace(labelled=True)), ["labels", line.origin]
        if line == SIGN and not dual.own:  # with a square, α ≥ −C hardly ever binds
            lower = line._replace(bound=lambda C: -C)
            yield f"{name} from -C", edit(lower), ["bound is wrong", line.origin]


def _in_objective(dual):
    yield "negated", replace(dual, negated=True), ["negated"]
    for name in "linear", "square", "own":
        if old := getattr(dual, name):
            yield f"2 {name}", replace(dual, **{name: 2 * old}), ["factor is wrong"]
    if dual.linear and "sign" in dual.lines:  # a free α may as well be negated
        yield "minus linear", replace(dual, linear=-1), ["each with its sign"]
    if dual.own:
        yield "no own", replace(dual, own=0), ["term is missing"]
    if dual.square:
        yield "no y in v", replace(dual, labelled=False), ["labels", "objective"]
    if dual.square and "balance" in dual.lines:
        lines = dual.lines | {"balance": BALANCE._replace(labelled=False)}
        yield "no y at all", replace(dual, labelled=False, lines=lines), ["labels"]
    if dual.shape:
        yield "no multiplier", replace(dual, shape=None), ["missing", "'sign'"]
        lines = dual.lines | {"more": Line("v", ">=", lambda C: 0, "")}
        yield "carried over", replace(dual, shape=None, lines=lines), ["carry over", "'sign'"]
        yield "negative part", replace(dual, shape=cp.neg), ["sign is wrong"]


def planted():
    """Yield a name, a primal, a wrong `Dual` of it, and the words that its hint must hold."""
    for variant, (primal, dual, extras) in VARIANTS.items():
        wrong = [*_in_lines(dual), *_in_objective(dual)]
        for line in extras:
            extended = replace(dual, lines=dual.lines | {"more": line})
            wrong.append(("extra", extended, ["is extra", line.origin]))
        for mistake, written, words in wrong:
            yield f"{variant}: {mistake}", primal, written, words
