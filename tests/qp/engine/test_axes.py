"""Constraints and penalties on single weights, which coordinate descent applies in closed form."""

import cvxpy as cp
import numpy as np
import pytest
from problems import documents

import svm_cvx as svm
from svm_cvx.qp.engine.linear import coordinate_descent

# For weights w and a random vector t: a penalty, constraints, and whether the axes leave a rest.
TERMS = {
    "signs": lambda w, t: (0, [cp.multiply(np.sign(t), w) >= 0], False),
    "some floors": lambda w, t: (0, [3 * w[::2] >= t[::2] / 50], False),
    "prior": lambda w, t: (cp.norm1(cp.multiply(t, w - t / 50)), [], False),
    "signs and lasso": lambda w, _: (0.3 * cp.norm1(w), [w <= 0], False),
    "two kinks": lambda w, _: (0.3 * cp.norm1(w), [w[:9] <= 0.5], True),
    "signs and a sum": lambda w, _: (0, [w >= 0, cp.sum(w[:40]) <= 1], True),
}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(TERMS)))
@pytest.mark.sampled(3)
def test_descent_alone_finds_the_optimum(seed, name, monkeypatch):
    X, y = documents(510, 2500, seed)
    data, t = svm.training_set(X, y, 2.0), np.random.default_rng(seed).normal(size=X.shape[1])
    f = data.function(intercept=seed != 2)
    penalty, constraints, has_rest = TERMS[name](f.w, t)
    loss = data.C @ cp.pos(1 - cp.multiply(data.y, f(data.X)))
    objective = cp.Minimize(f.squared_norm / 2 + loss + penalty)
    expected = cp.Problem(objective, constraints).solve("CLARABEL")

    sizes, sweep = set(), coordinate_descent._Descent._pass

    def counted(descent, active):
        sizes.add(len(descent.beta))
        return sweep(descent, active)

    monkeypatch.setattr(coordinate_descent._Descent, "_pass", counted)
    monkeypatch.delattr(coordinate_descent, "AugmentedLagrangian")
    solution = svm.Formulation(data, objective, constraints).fit()
    assert solution.certificate.gap <= 1e-9
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    assert len(y) + has_rest <= max(sizes) <= len(y) + 9 * has_rest
