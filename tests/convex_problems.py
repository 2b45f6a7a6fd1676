"""Plain convex problems, as people write them in CVXPY. Each returns a `Formulation`."""

import cvxpy as cp
import numpy as np

import svm_cvx as svm

PROBLEMS = {}

_rng = np.random.default_rng(0)
A, b, c = _rng.normal(size=(7, 5)), _rng.normal(size=7), _rng.normal(size=5)
F, g = _rng.normal(size=(2, 5)), _rng.normal(size=2)
P, signal = A.T @ A, _rng.normal(size=8)
labels, M = np.sign(b), _rng.normal(size=(4, 3))
cost = P[:3, :3]


def problem(state):
    """The function gets the variable x and a parameter, and returns what `cp.Problem` takes."""

    def formulation():
        x, tau = cp.Variable(5, name="x"), cp.Parameter(name="tau", pos=True, value=0.3)
        stated = state(x, tau)
        stated = cp.Problem(*stated) if isinstance(stated, tuple) else cp.Problem(stated)
        names = {"A": A, "b": b, "c": c, "F": F, "g": g, "P": P, "M": M, "y": labels}
        return svm.from_cvxpy(stated, names=names)

    PROBLEMS[state.__name__] = formulation
    return formulation


def residual(x):
    return cp.sum_squares(A @ x - b) / 2


@problem
def linear_program(x, tau):
    return cp.Minimize(c @ x), [A @ x >= b]


@problem
def standard_form(x, tau):
    return cp.Minimize(c @ x), [F @ x == g, x >= 0]


@problem
def box_and_maximum(x, tau):
    return cp.Maximize(c @ x), [A @ x <= b, x >= -1, x <= 2]


@problem
def quadratic_program(x, tau):
    return cp.Minimize(cp.quad_form(x, P) / 2 + c @ x), [A @ x <= abs(b), F @ x == g / 9]


@problem
def lasso(x, tau):
    return cp.Minimize(residual(x) + tau * cp.norm1(x))


@problem
def ridge_with_signs(x, tau):
    return cp.Minimize(residual(x) + tau * cp.sum_squares(x)), [x >= 0]


@problem
def least_norm(x, tau):
    return cp.Minimize(cp.sum_squares(x)), [F @ x == g]


@problem
def fused(_, tau):
    x = cp.Variable(8, name="x")
    return cp.Minimize(cp.sum_squares(x - signal) / 2 + tau * cp.norm1(x[1:] - x[:-1]))


@problem
def trend_filter(_, tau):
    x = cp.Variable(8, name="x")
    return cp.Minimize(cp.sum_squares(x - signal) / 2 + tau * cp.norm1(cp.diff(x, 2)))


@problem
def group_lasso(x, tau):
    return cp.Minimize(residual(x) + tau * sum(cp.norm(x[g]) for g in ([0, 1], [2, 3, 4])))


@problem
def equal_groups(_, tau):
    x, wide = cp.Variable(12, name="x"), np.hstack([A, A**2, A[:, :2] ** 3])
    groups = sum(cp.norm(x[k : k + 2]) for k in range(0, 12, 2))
    return cp.Minimize(cp.sum_squares(wide @ x - b) / 2 + tau * groups)


@problem
def control(_, tau):
    x, u = cp.Variable((3, 6), name="x"), cp.Variable((2, 5), name="u")
    steps = [x[:, t + 1] == cost @ x[:, t] / 9 + M[:3, :2] @ u[:, t] for t in range(5)]
    limits = [cp.norm_inf(u[:, t]) <= 1 for t in range(5)]
    return cp.Minimize(cp.sum_squares(x[:, 1:]) + cp.sum_squares(u)), [
        x[:, 0] == 1,
        *steps,
        *limits,
    ]


@problem
def worst_losses(x, tau):
    losses = cp.pos(1 - cp.multiply(labels, A @ x))
    return cp.Minimize(cp.sum_squares(x) / 2 + cp.sum_largest(losses, 3))


@problem
def smallest_ball(x, tau):
    r = cp.Variable(name="r")
    return cp.Minimize(r), [cp.sum_squares(point - x) <= r for point in A]


@problem
def huber_regression(x, tau):
    return cp.Minimize(cp.sum(cp.huber(A @ x - b, 0.1)) + cp.sum_squares(x))


@problem
def chebyshev_fit(x, tau):
    return cp.Minimize(cp.norm_inf(A @ x - b))


@problem
def logistic_regression(x, tau):
    return cp.Minimize(cp.sum(cp.logistic(-cp.multiply(labels, A @ x))) + tau * cp.norm(x))


@problem
def maximum_entropy(x, tau):
    return cp.Maximize(cp.sum(cp.entr(x))), [F @ x <= F.mean(axis=1) - 0.1, cp.sum(x) == 1]


@problem
def portfolio(x, tau):
    return cp.Maximize(c @ x - tau * cp.quad_form(x, P)), [cp.sum(x) == 1, cp.abs(x) <= 0.6]


@problem
def transport(_, tau):
    T = cp.Variable((4, 3), name="T")
    supply, demand = np.arange(1.0, 5), np.array([2.0, 3, 5])
    margins = [cp.sum(T, axis=1) == supply, cp.sum(T, axis=0) == demand]
    return cp.Minimize(cp.sum(cp.multiply(M, T))), [*margins, T >= 0]


@problem
def second_order_cone(x, tau):
    return cp.Minimize(c @ x), [cp.SOC(x[0] + 9, A @ x - b), cp.norm(x, 3) <= 2]


@problem
def semidefinite(_, tau):
    S = cp.Variable((3, 3), name="S", symmetric=True)
    return cp.Minimize(cp.trace(cost @ S)), [S >> 0, cp.diag(S) == 1]


@problem
def matrix_completion(_, tau):
    W = cp.Variable((4, 3), name="W")
    return cp.Minimize(cp.sum_squares(cp.multiply(M > 0, W - M)) + tau * cp.normNuc(W))


@problem
def covariance_selection(_, tau):
    S = cp.Variable((3, 3), name="S", PSD=True)
    return cp.Maximize(cp.log_det(S) - cp.trace(S @ cost) - tau * cp.sum(cp.abs(S)))


@problem
def multi_task(_, tau):
    W, targets = cp.Variable((5, 3), name="W"), A @ A[:5, :3]
    return cp.Minimize(cp.sum_squares(A @ W - targets) + tau * cp.sum(cp.norm(W, 2, axis=1)))


@problem
def analytic_centre(x, tau):
    return cp.Maximize(cp.sum(cp.log(b + 3 - A @ x)))


@problem
def soft_maximum(x, tau):
    return cp.Minimize(cp.log_sum_exp(A @ x + b)), [cp.norm1(x) <= 1]


@problem
def powers(x, tau):
    return cp.Minimize(cp.sum(cp.inv_pos(x)) + cp.sum(cp.power(x, 3)) - cp.sqrt(c @ x + 4))


@problem
def geometric_mean(x, tau):
    return cp.Maximize(cp.geo_mean(x) + cp.harmonic_mean(x)), [cp.sum(x) <= 1]


@problem
def stacked_and_picked(x, tau):
    t = cp.Variable(name="t")
    joined = cp.hstack([t, x[[4, 0, 2]], F @ x])
    return cp.Minimize(cp.norm(joined - signal[:6]) + cp.sum(x[:3])), [x[1:] >= x[:-1], x[0] == 1]


@problem
def image(_, tau):
    U = cp.Variable((4, 3), name="U")
    edges = cp.sum(cp.abs(U[1:] - U[:-1])) + cp.sum(cp.abs(U[:, 1:] - U[:, :-1]))
    return cp.Minimize(cp.sum_squares(U - M) + tau * edges), [U[0] == U[3], U[:, 1] >= 0]


@problem
def long_objective(x, tau):
    terms = [cp.norm(A[k:] @ x - b[k:], p) * (k + 1.25) for k in range(3) for p in (1, 2, "inf")]
    return cp.Minimize(sum(terms) + cp.quad_over_lin(A @ x - 3 * b + 2, x[0] + x[1] + 4))
