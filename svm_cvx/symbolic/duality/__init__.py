"""The Lagrange dual of a description, as a person would write it.

`lagrangian` gives every constraint and every non-linear atom a multiplier, by the table in `rules`.
`simplifier` then removes the multipliers that stationarity fixes, and `reductions` some more.
"""

from svm_cvx.symbolic.duality.derivation import Derivation, derive
from svm_cvx.symbolic.duality.lagrangian import obstacles

__all__ = ["Derivation", "derive", "obstacles"]
