"""Compare a vectorised expression with the originals, at random values of the variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.quad_form import QuadForm

from svm_cvx.core.arrays import Array, Indices, dense
from svm_cvx.core.data.function import Scores
from svm_cvx.symbolic.loops.layout import acts_on_entries
from svm_cvx.symbolic.loops.patterns import arguments
from svm_cvx.symbolic.loops.rowwise import REDUCTIONS

# Vectorising changes only the order of additions. This allows for that, relative to the largest
# entry. A false alarm costs only time, since the loop is then kept as it was written.
_RTOL = 1e-10


class SpotCheck:
    """Evaluates with CVXPY's own formula for each atom, and sets no variable's value."""

    def __init__(self) -> None:
        # One test point is positive and one negative. A hinge that is 0 at one of them hides any
        # error in its argument, which the other then shows.
        self._points = _RandomPoint(1), _RandomPoint(-1)

    def agrees(self, vectorised: Any, originals: Sequence[Any], places: Indices) -> bool:
        """Return whether original i has the entries of `vectorised` at the flat `places[i]`."""
        if vectorised.size != places.size:
            return False
        with np.errstate(all="ignore"):
            for point in self._points:
                theirs = np.array([dense(point.value(e)).ravel() for e in originals], dtype=float)
                ours = dense(point.value(vectorised)).ravel()[places]
                largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
                if not np.allclose(ours, theirs, 0, _RTOL * largest, equal_nan=True):
                    return False
        return True


class _RandomPoint:
    """Gives every variable and parameter entries of one sign."""

    def __init__(self, sign: int) -> None:
        self._sign, self._random = sign, np.random.default_rng(0)
        self._values: dict[int, tuple[Any, Any]] = {}  # holds each key's object, to keep its id

    def value(self, e: Any) -> Any:
        if isinstance(e, cp.Constant):
            return e.value
        if isinstance(e, Scores):  # a linear function of the rows tells them apart, as f would
            return e.rows @ self._drawn(e.function, (e.rows.shape[1], *e.shape[1:]))
        if not arguments(e):
            return self._drawn(e, e.shape)
        if id(e) not in self._values:
            self._values[id(e)] = _applied(e, [self.value(arg) for arg in e.args]), e
        return self._values[id(e)][0]

    def _drawn(self, owner: Any, shape: tuple[int, ...]) -> Array:
        if id(owner) not in self._values:
            self._values[id(owner)] = (
                self._sign * np.array(self._random.uniform(0.5, 2, shape)),
                owner,
            )
        return self._values[id(owner)][0]  # type: ignore[no-any-return]


def _applied(atom: Any, args: list[Any]) -> Any:
    """Evaluate an atom. Outside its domain return a finite stand-in, as NaN would hide an error."""
    if isinstance(atom, AffAtom):
        return atom.numeric(args)
    args = [dense(arg) for arg in args]
    if acts_on_entries(atom):
        value, stand_in = atom.numeric(args), sum(args)
    elif isinstance(atom, (*REDUCTIONS, QuadForm)):
        value, stand_in = atom.numeric(args), 0.0
    else:  # we rewrite only its arguments, and it may not take random ones, as log_det does not
        return np.full(atom.shape, sum(np.arange(1, arg.size + 1) @ arg.ravel() for arg in args))
    return np.where(np.isfinite(value), value, stand_in)
