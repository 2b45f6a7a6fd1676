"""SMO packs a variable's position into 13 bits."""

import numpy as np
import pytest

from svm_cvx.qp.engine.kernel.smo import MAX_VARIABLES, smo


def one_step(n):
    """Give the last variable a gradient above 0 and the first one below. Return what moved."""
    gradient, beta = np.zeros(n), np.zeros(n)
    gradient[[0, -1]] = -1, 1
    K = np.zeros((n, n))  # pages that are never written take no memory
    smo(K, gradient, beta, -np.ones(n), np.ones(n), np.zeros(n, np.intp), 1, 1e-9, 1, 1.0)
    return np.flatnonzero(beta).tolist()


def test_the_last_position_is_found_and_one_more_is_refused():
    assert one_step(MAX_VARIABLES) == [0, MAX_VARIABLES - 1]
    with pytest.raises(ValueError, match="more variables than SMO can number"):
        one_step(MAX_VARIABLES + 1)
