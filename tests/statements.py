"""Random convex statements, composed from the atoms, with variables that equalities define."""

import cvxpy as cp
import numpy as np
from problems import blobs

import svm_cvx as svm

# Each takes an affine vector. Those in RISING also take a convex one that is not negative.
RISING = [
    lambda e: cp.pos(e - 0.2),
    cp.abs,
    cp.square,
    lambda e: cp.huber(e, 0.7),
    cp.logistic,
    lambda e: cp.exp(e / 4),
    lambda e: cp.maximum(e, e / 2 + 0.3, 0.1),
    lambda e: cp.maximum(e, e[::-1], 0),
]
ELEMENTWISE = [
    *RISING,
    cp.pos,
    cp.neg,
    lambda e: cp.maximum(e, -0.4 * e),
    lambda e: -cp.minimum(e, 0),
]
REDUCTIONS = [
    cp.sum,
    cp.mean,
    cp.norm1,
    cp.norm2,
    cp.norm_inf,
    cp.sum_squares,
    cp.max,
    lambda e: cp.norm(e) ** 2,
    lambda e: cp.sum_largest(e, 2),
    lambda e: np.linspace(0, 1, e.size) @ e,
    lambda e: cp.sum(cp.max(cp.vstack([e, 2 * e[::-1]]), axis=0)),
    lambda e: cp.sum(cp.norm(cp.vstack([e, e / 2]), 2, axis=1)),
]
# These need cones beyond the second-order one in the dual, or are rewritten by CVXPY.
CONIC = [
    cp.log_sum_exp,
    lambda e: cp.pnorm(e, 3),
    lambda e: cp.sum(cp.power(e, 1.5)),
    lambda e: cp.sum(cp.power(e, 4)) / 10,
    lambda e: cp.sum(cp.inv_pos(50 - e)),
    lambda e: -cp.sum(cp.sqrt(50 - e)),
    lambda e: -cp.sum(cp.log(50 - e)),
    lambda e: -cp.geo_mean(50 - e),
    lambda e: cp.dotsort(e, np.array([1, 0.5])),
]


def random_statement(seed):
    """Return a bounded, strictly feasible formulation."""
    rng, extra = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    defined = {}  # variables, with the expressions that they must equal

    def pick(options):
        return options[rng.integers(len(options))]

    X, y = blobs(seed, n=12, d=3)
    kernel = pick([svm.Linear(), svm.Linear(), svm.Gaussian(sigma=1.5)])
    data = svm.training_set(X, y, C=pick([0.3, 2.0]), kernel=kernel)
    f = data.function(intercept=pick([True, False]))
    attribute = pick([{}, {"nonneg": True}, {"nonpos": True}, {"bounds": [-0.2, 0.3]}])
    v, M = cp.Variable(4, name="v", **attribute), cp.Variable((3, 2), name="M")
    scale = cp.Parameter(nonneg=True, value=0.7, name="s")

    def affine():
        e = pick(
            [
                lambda: 1 - cp.multiply(data.y, f(data.X)),
                lambda: f(rng.normal(size=(4, 3))) - v,
                lambda: f(data.X)[[0, 3, 3, 5]] + v[::-1],
                lambda: rng.normal(size=(5, 4)) @ v + f.b,
                lambda: cp.vec(X[:4] @ M + v[:2][None], order="F"),
                lambda: cp.hstack([cp.sum(M, axis=0), cp.cumsum(v)]),
                lambda: rng.normal(size=2) @ M.T + scale * v[1:],
            ]
        )()
        return e + rng.normal(size=e.shape) / 2

    def named(e):
        """Now and then, return a new variable that an equality ties to e."""
        if extra.random() > 0.3:
            return e
        z, factor = cp.Variable(e.shape, name=f"r{len(defined)}"), extra.choice([1, -1, 2.5])
        defined[z] = factor * e
        return z / factor

    def convex():
        if rng.random() < 0.15:
            e = named(affine())
            root = rng.normal(size=(e.size, 2))  # so P is singular
            return cp.quad_form(e, root @ root.T, assume_PSD=True)
        loss, e = pick(ELEMENTWISE), affine()
        e = cp.maximum(named(e), named(-0.3 * e)) if extra.random() < 0.15 else loss(named(e))
        e = cp.pos(e) if not e.is_nonneg() else e
        reduce, e = pick(REDUCTIONS), pick(RISING)(e) if rng.random() < 0.3 else e
        return CONIC[extra.integers(len(CONIC))](e) if seed % 4 == 3 else reduce(e)

    penalty = f.squared_norm + cp.sum_squares(v - 1) + cp.sum_squares(M + 1) + cp.square(f.b)
    objective = penalty / 2 + convex() + scale * convex()
    constraints = {f"c{k}": convex() for k in range(rng.integers(3))}
    weights = f.w if kernel == svm.Linear() else f.beta
    for variable in v, M, weights, *f.b.variables():  # 0 is to meet every constraint with room
        variable.value = np.zeros(variable.shape)
    for z, e in defined.items():
        z.value = e.value
    constraints = {name: g <= g.value + 0.1 for name, g in constraints.items()}
    constraints |= {f"{z.name()} defined": z == e for z, e in defined.items()}
    if rng.random() < 0.3:
        constraints["tied"] = pick([lambda: cp.sum(M) == v[0], lambda: 2 * M[0] == M[1]])()
    sense = pick([cp.Minimize(objective), cp.Maximize(-objective)])
    return svm.Formulation(data, sense, constraints, predict=f)
