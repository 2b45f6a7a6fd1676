"""*Probes*: random values of a problem's variables, at which to compare linear functions."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.modelling.model.entries import Entries
from svm_cvx.symbolic.expressions.terms import Variable

# A probe in feature space has this many non-zero coefficients, each of which costs a kernel row.
_PROBE_POINTS = 8


def random_values(entries: Entries, seed: int = 0) -> Array:
    """Return a random value for each column of `entries.matrix`. A kernel's β is mostly 0."""
    rng, parts = np.random.default_rng(seed), [np.zeros(0)]
    for leaf, place in entries.columns.items():
        size, in_space = place.stop - place.start, isinstance(leaf, Variable) and leaf.space
        parts.append(few_random_values(size, rng) if in_space else rng.normal(size=size))
    return np.concatenate(parts)


def few_random_values(size: int, rng: np.random.Generator) -> Array:
    """Return random coefficients, most of them 0."""
    values = rng.normal(size=size)
    values[rng.permutation(size)[_PROBE_POINTS:]] = 0
    return values
