"""The Lagrange dual of a description, as a person would write it.

`lagrangian` gives every constraint and every non-linear atom a multiplier, by the table in `rules`.
`simplifying` then removes the multipliers that stationarity fixes.
"""

from svm_cvx.duality.lagrangian import obstacles
from svm_cvx.duality.simplifying import Derivation, derive

__all__ = ["Derivation", "derive", "obstacles"]
