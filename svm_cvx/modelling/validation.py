"""Refuse a problem that is not convex, or that cannot mean what its author wanted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.quad_form import QuadForm
from scipy import sparse

from svm_cvx.core.errors import InputError, TooLargeError
from svm_cvx.symbolic.expressions.linear_maps import Gather, MatMul, Scale
from svm_cvx.symbolic.expressions.notation import own_name
from svm_cvx.symbolic.expressions.terms import Atom, Expr
from svm_cvx.symbolic.loops.patterns import arguments
from svm_cvx.symbolic.problem import ConvexProblem

# The deepest nesting of atoms. CVXPY and we both recurse through an expression, with several calls
# for each atom, and Python allows 1,000 calls. A sum is one atom, however many terms it has.
MAX_DEPTH = 100


def require_constraint(given: Any, what: str) -> None:
    """Require one CVXPY constraint."""
    if not isinstance(given, cp.Constraint):
        raise InputError(
            f"{what} is a {type(given).__name__}; it must be one CVXPY constraint, such as "
            "formulation.variables['w'] >= 0."
        )


def require_shallow(parts: Iterable[Any], what: str) -> None:
    """Require a nesting of at most `MAX_DEPTH`. This goes by layers, and so does not recurse."""
    layer = [e for p in parts for e in ([p] if isinstance(p, cp.Expression) else p.args)]
    for _ in range(MAX_DEPTH + 1):
        layer = list({id(arg): arg for node in layer for arg in arguments(node)}.values())
    if layer:
        raise TooLargeError(
            f"{what} has expressions nested more than {MAX_DEPTH} deep. Where a loop feeds each "
            "result into the next, as in m = cp.maximum(m, e), collect the terms in a list and "
            "combine them once, or give each step a variable and a constraint."
        )


def require_continuous(problem: cp.Problem, name_of: Callable[[Any], str]) -> None:
    """Require real numbers and no integer variable, without which the dual proves no optimum."""
    for leaf in (*problem.variables(), *problem.parameters(), *problem.constants()):
        is_variable = isinstance(leaf, cp.Variable)
        kinds = [key for key in ("integer", "boolean") if is_variable and leaf.attributes[key]]
        if not (kinds or leaf.is_complex()):
            continue
        name = "" if isinstance(leaf, cp.Constant) else own_name(leaf) or name_of(leaf)
        noun = type(leaf).__name__.lower()
        what = f"The {noun} {name!r}" if name else f"A {noun} of shape {leaf.shape}"
        if kinds:
            raise InputError(
                f"{what} is {kinds[0]}, and an integer problem is not convex. Leave out "
                f"{kinds[0]}=True to get the dual of its relaxation."
            )
        raise InputError(f"{what} is complex. Write its real and imaginary parts separately.")
    for value in (constant.value for constant in problem.constants()):
        if np.isnan(value.data if sparse.issparse(value) else value).any():
            raise InputError(f"The problem has NaN in a constant of shape {np.shape(value)}.")
    if any(isinstance(constraint, cp.FiniteSet) for constraint in problem.constraints):
        raise InputError("A FiniteSet constraint makes an integer problem, which is not convex.")


def require_convex(part: Any, what: str) -> None:
    """Require an objective or a constraint to follow CVXPY's rules."""
    if part.is_dcp():
        return
    advice = (
        "Minimise or bound above what is convex, maximise or bound below what is concave, and "
        "equate only what is affine."
    )
    if any(map(_is_refused_quadratic, _nodes(part))):
        advice = (
            "CVXPY cannot tell that one of its quadratic forms is convex: its test refuses most "
            "valid Gram matrices. Write aᵀQa as cp.quad_form(cp.multiply(data.y, a), data.gram, "
            "assume_PSD=True), since data.gram has passed our own test."
        )
    elif (culprit := next(filter(_is_first_to_break_dcp, _nodes(part)), None)) is not None:
        advice = f"The rules give no curvature to its {type(culprit).__name__}(…). {advice}"
        if isinstance(culprit, cp.log) and any(isinstance(n, cp.exp) for n in _nodes(culprit)):
            advice += " Write log(1 + exp(z)) as cp.logistic(z), and log Σexp as cp.log_sum_exp."
    raise InputError(f"{what} does not make a convex problem by CVXPY's rules (DCP). {advice}")


def require_sensible(problem: ConvexProblem) -> None:
    """Require names that tell the variables apart, and no broadcast of the points to n × n."""
    variables, n = problem.description.variables, problem.notation.n_points
    names = Counter(name for x in variables for name in problem.variables_of(x))
    if repeated := [key for key, count in names.items() if count > 1]:
        raise InputError(
            f"Two different variables are named {repeated[0]!r}. Take the variable from "
            "this formulation's own .variables, or give a new one another name."
        )
    parts = {
        f"The constraint {constraint.name!r}": constraint.expr
        for constraint in problem.description.effective_constraints
    }
    for what, part in {"The objective's loss": problem.description.objective, **parts}.items():
        inner = (a for term in part.walk() if isinstance(term.leaf, Atom) for a in term.leaf.args)
        if any(e.shape == (n, n) and _repeats_the_scores(e) for e in (part, *inner)):
            raise InputError(
                f"{what} has shape ({n}, {n}), where one margin per point makes ({n},). A column "
                f"of shape ({n}, 1), such as y[:, None], was broadcast against a vector of shape "
                f"({n},). Give both the shape ({n},)."
            )


def _repeats_the_scores(e: Expr) -> bool:
    """Return whether an n × n expression repeats the scores along one axis, as a broadcast does.

    A loss on pairs of points, f(xᵢ) − f(xⱼ), repeats them along both, and is no mistake.
    """
    ways = set()
    for term in e.terms:
        steps = [step for step in term.maps if not isinstance(step, Scale)]
        for outer, inner in pairwise(steps):
            if isinstance(outer, Gather) and outer.shape == e.shape and isinstance(inner, MatMul):
                ways |= {outer} if outer.index.max() < e.shape[0] == inner.shape[0] else set()
    return len(ways) == 1


def _nodes(part: Any) -> Iterator[Any]:
    yield part
    for arg in arguments(part):
        yield from _nodes(arg)


def _is_first_to_break_dcp(node: Any) -> bool:
    is_unknown = isinstance(node, cp.Expression) and not node.is_dcp()
    return is_unknown and all(arg.is_dcp() for arg in node.args)


def _is_refused_quadratic(node: Any) -> bool:
    if isinstance(node, QuadForm):
        return not (node.is_convex() or node.is_concave())
    is_product = isinstance(node, MulExpression) and node.is_scalar()
    return is_product and all(arg.variables() and arg.size > 1 for arg in node.args)
