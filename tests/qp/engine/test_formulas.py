"""The compiled kernel formulas, against NumPy's."""

import numpy as np

import svm_cvx as svm
from svm_cvx.qp.engine.kernel.formulas import dense_rows, formula_of


def test_the_sigmoid_keeps_its_digits_at_every_size():
    x = np.geomspace(1e-300, 1e300, 601)
    x = np.concatenate([[1, 0], x, -x, np.linspace(-25, 25, 2001)])
    n, first = len(x), np.zeros(1, np.intp)
    row, formula = np.zeros(n), formula_of(svm.Sigmoid(1, 0))
    no_store = np.empty((0, n))
    dense_rows(
        formula, x[:, None].copy(), first, np.ones(1), first - 1, np.arange(n), 0, n, row, no_store
    )
    np.testing.assert_allclose(row, np.tanh(x), rtol=2e-15)
