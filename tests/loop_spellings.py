"""Seeded ways to write one problem with loops, each beside its vectorised form."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

import svm_cvx as svm


class Spelling(NamedTuple):
    data: object
    looped: cp.Problem
    vectorised: cp.Problem


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def added_up(rng, terms):
    def accumulated():
        total = 0
        for term in terms:
            total += term
        return total

    ways = [lambda: sum(terms), lambda: cp.sum(terms), accumulated]
    return one_of(rng, *ways, lambda: cp.sum(cp.hstack([cp.vec(t, "C") for t in terms])))()


def mixed(rng, *families):
    """List the families one after another, or interleaved, or shuffled."""
    interleaved = [c for group in zip(*families, strict=True) for c in group]
    rest = [interleaved[k] for k in rng.permutation(range(len(families), len(interleaved)))]
    in_turn = [c for family in families for c in family]
    return one_of(rng, in_turn, interleaved, interleaved[: len(families)] + rest)


def points(rng):
    n, d = rng.integers(6, 12), rng.integers(2, 5)
    X = rng.normal(size=(n, d))
    y = np.where(rng.permutation(n) % 2, 1.0, -1.0)
    order = one_of(rng, np.arange(n), np.arange(n)[::-1], rng.permutation(n))
    return X + y[:, None] / 2, y, n, d, order.tolist()


def scorer(rng, X, w, b):
    """Return a function from i to the score of point i."""
    d, scores = X.shape[1], X @ w + b
    return one_of(
        rng,
        lambda i: X[i] @ w + b,
        lambda i: w @ X[i] + b,
        lambda i: w.T @ X[i, :] + b,
        lambda i: X[i : i + 1] @ w + b,
        lambda i: (X[i : i + 1] @ w)[0] + b,
        lambda i: cp.sum(cp.multiply(X[i], w)) + b,
        lambda i: cp.matmul(X[i].reshape(1, d), cp.reshape(w, (d, 1), "C")) + b,
        lambda i: scores[i],
        lambda i: (X @ w + b)[i],
        lambda i: sparse.csr_array(X[i : i + 1]) @ w + b,
        *[lambda i: sum(w[j] * X[i, j] for j in range(d)) + b] * int(d > 2),
    )


def soft_margin(rng):
    X, y, n, d, order = points(rng)
    w, b, xi = cp.Variable(d), cp.Variable(), cp.Variable(n)
    score = scorer(rng, X, w, b)
    slacks = one_of(rng, xi, xi, [cp.Variable() for _ in range(n)])
    margins = [y[i] * score(i) >= 1 - slacks[i] for i in order]
    loss = added_up(rng, [3 * slacks[i] for i in order])
    constraints = mixed(rng, margins, [slacks[i] >= 0 for i in order])
    return Spelling(
        svm.training_set(X, y),
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), constraints),
        cp.Problem(
            cp.Minimize(cp.sum_squares(w) / 2 + 3 * cp.sum(xi)),
            [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0],
        ),
    )


def inline_loss(rng):
    X, y, _, d, order = points(rng)
    w, b = cp.Variable(d), cp.Variable()
    score = scorer(rng, X, w, b)
    loss = one_of(
        rng,
        lambda m: cp.pos(1 - m),
        lambda m: cp.maximum(0, 1 - m),
        lambda m: cp.square(cp.pos(1 - m)),
        lambda m: cp.logistic(-m),
        lambda m: cp.huber(cp.pos(1 - m), 0.7),
    )
    looped = added_up(rng, [loss(y[i] * score(i)) for i in order])
    whole = cp.sum(loss(cp.multiply(y, X @ w + b)))
    problems = (cp.Problem(cp.Minimize(cp.sum_squares(w) + total)) for total in (looped, whole))
    return Spelling(svm.training_set(X, y), *problems)


def regression(rng):
    X, _, n, d, order = points(rng)
    y = rng.normal(size=n).round(1) * (rng.random(n) < 0.8)  # CVXPY drops the term + 0
    w, b, xi = cp.Variable(d), cp.Variable(), cp.Variable(n, nonneg=True)
    score, objective = scorer(rng, X, w, b), cp.Minimize(cp.sum_squares(w) + cp.sum(xi))
    above = [score(i) - y[i] <= 0.1 + xi[i] for i in order]
    below = [-score(i) + y[i] <= 0.1 + xi[i] for i in order]
    whole = [X @ w + b - y <= 0.1 + xi, -(X @ w + b) + y <= 0.1 + xi]
    return Spelling(
        svm.training_set(X, y, task="regression"),
        cp.Problem(objective, mixed(rng, above, below)),
        cp.Problem(objective, whole),
    )


def linear_program(rng):
    A, _, n, d, _ = points(rng)
    b, c, x = A @ rng.normal(size=d) - rng.random(n), rng.random(n) @ A, cp.Variable(d)
    score, objective = scorer(rng, A, x, 0), cp.Minimize(c @ x)
    rows = [score(i) >= b[i] for i in range(n)]
    return Spelling(None, cp.Problem(objective, rows), cp.Problem(objective, [A @ x >= b]))


def smallest_ball(rng):
    X, _, _, d, _ = points(rng)
    c, r = cp.Variable(d), cp.Variable()
    one, each = one_of(
        rng,
        (cp.norm, lambda E: cp.norm(E, axis=1)),
        (cp.norm1, lambda E: cp.norm1(E, axis=1)),
        (cp.norm_inf, lambda E: cp.norm_inf(E, axis=1)),
        (cp.sum_squares, lambda E: cp.sum_squares(E, axis=1)),
        (lambda e: cp.norm(e) ** 2, lambda E: cp.sum_squares(E, axis=1)),
    )
    return Spelling(
        None,
        cp.Problem(cp.Minimize(r), [one(x - c) <= r for x in X]),
        cp.Problem(cp.Minimize(r), [each(X - c[None]) <= r]),
    )


def group_lasso(rng):
    groups = np.arange(12).reshape(one_of(rng, (3, 4), (4, 3), (6, 2)))
    A, b, x = rng.normal(size=(15, 12)), rng.normal(size=15), cp.Variable(12)
    part = one_of(rng, lambda g: x[g], lambda g: x[g[0] : g[-1] + 1], lambda g: x[list(g)])
    looped = added_up(rng, [0.3 * cp.norm(part(g)) for g in groups])
    whole = 0.3 * cp.sum(cp.norm(x[groups], axis=1))
    fit = cp.sum_squares(A @ x - b)
    return Spelling(None, *(cp.Problem(cp.Minimize(fit + total)) for total in (looped, whole)))


def one_against_the_rest(rng):
    X, _, n, d, _ = points(rng)
    Y = np.where(np.c_[np.arange(n) % 3] == np.arange(3), 1.0, -1.0)
    W, xi = cp.Variable((d, 3)), cp.Variable((n, 3), nonneg=True)
    classes = rng.permutation(3)
    margins = [cp.multiply(Y[:, k], X @ W[:, k]) >= 1 - xi[:, k] for k in classes]
    looped = sum(cp.sum_squares(W[:, k]) for k in classes) + sum(cp.sum(xi[:, k]) for k in classes)
    whole = cp.sum_squares(W) + cp.sum(xi)
    return Spelling(
        None,
        cp.Problem(cp.Minimize(looped), margins),
        cp.Problem(cp.Minimize(whole), [cp.multiply(Y, X @ W) >= 1 - xi]),
    )


def pasted_dual(rng):
    X, y, n, _, order = points(rng)
    a = cp.Variable(n)
    w = sum(a[i] * y[i] * X[i] for i in order)
    box = mixed(rng, [a[i] >= 0 for i in order], [a[i] <= 3 for i in order])
    balance = added_up(rng, [y[i] * a[i] for i in order]) == 0
    whole = cp.sum(a) - cp.sum_squares(X.T @ cp.multiply(a, y)) / 2
    looped = added_up(rng, [a[i] for i in order]) - cp.sum_squares(w) / 2
    return Spelling(
        svm.training_set(X, y),
        cp.Problem(cp.Maximize(looped), [*box, balance]),
        cp.Problem(cp.Maximize(whole), [a >= 0, a <= 3, y @ a == 0]),
    )


def transport(rng):
    cost, Z = rng.random((3, 4)), cp.Variable((3, 4))
    supply, demand = 2 + rng.random(3), rng.random(4)
    cells = [divmod(k, 4) for k in one_of(rng, range(12), rng.permutation(12).tolist())]
    add = one_of(rng, sum, cp.sum, lambda terms: cp.sum(cp.hstack(terms)))
    looped = [add([Z[i, j] for j in range(4)]) <= supply[i] for i in range(3)]
    looped += [cp.sum(Z[:, j]) == demand[j] for j in range(4)]
    looped += [Z[i, j] >= 0 for i, j in cells]
    whole = [cp.sum(Z, axis=1) <= supply, cp.sum(Z, axis=0) == demand, Z >= 0]
    return Spelling(
        None,
        cp.Problem(cp.Minimize(added_up(rng, [cost[c] * Z[c] for c in cells])), looped),
        cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, Z))), whole),
    )


def crammer_singer(rng):
    X, _, n, d, _ = points(rng)
    y, W, xi = rng.permutation(n) % 3, cp.Variable((d, 3)), cp.Variable(n)
    pairs = [(i, k) for i in range(n) for k in range(3)]
    pairs = one_of(rng, pairs, sorted(pairs, key=lambda pair: pair[1]))
    looped = [X[i] @ W[:, y[i]] - X[i] @ W[:, k] >= float(k != y[i]) - xi[i] for i, k in pairs]
    scores, wrong = X @ W, 1.0 * (np.c_[y] != np.arange(3))
    whole = scores[np.arange(n), y][:, None] - scores >= wrong - xi[:, None]
    objective = cp.Minimize(cp.sum_squares(W) / 2 + cp.sum(xi))
    data = svm.training_set(X, y, task="multiclass")
    return Spelling(data, cp.Problem(objective, looped), cp.Problem(objective, [whole]))


KINDS = [
    soft_margin,
    inline_loss,
    regression,
    linear_program,
    smallest_ball,
    group_lasso,
    one_against_the_rest,
    pasted_dual,
    transport,
    crammer_singer,
]


def spelling(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))


def check_printing(seed):
    """The loop has the constraints and the printed dual of the vectorised problem."""
    data, *problems = spelling(seed)
    looped, whole = (svm.from_cvxpy(problem, data) for problem in problems)
    assert sorted(looped.constraints) == sorted(whole.constraints)
    assert looped.dual().latex() == whole.dual().latex()


def check_answer(seed):
    """Plain CVXPY confirms the optimum, and the values and multipliers in the caller's objects."""
    data, problem, _ = spelling(seed)
    solution = svm.from_cvxpy(problem, data).solve()
    assert solution.certificate.ok
    assert np.isclose(problem.objective.value, solution.objective, rtol=1e-9)
    assert all(np.max(c.violation()) < 1e-8 for c in problem.constraints)
    # The multipliers are optimal if the Lagrangian with them has the optimum as its minimum.
    # A box around the answer keeps their rounding from making a linear one unbounded.
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    terms = [cp.sum(cp.multiply(c.dual_value, c.expr)) for c in problem.constraints]
    box = [cp.abs(x - x.value) <= 1 for x in problem.variables()]
    lagrangian = cp.Problem(cp.Minimize(sign * problem.objective.expr + sum(terms)), box)
    assert np.isclose(sign * lagrangian.solve(cp.CLARABEL), solution.objective, 1e-5, 1e-6)
    assert np.isclose(problem.solve(cp.CLARABEL), solution.objective, 1e-6, 1e-7)


def random_loop(seed):
    """Return a function from i to a random convex expression, and how many i there are."""
    rng = np.random.default_rng(seed)
    m, d = rng.integers(3, 6), rng.integers(2, 5)
    w, t, x, W = cp.Variable(d), cp.Variable(), cp.Variable(m), cp.Variable((d, m))
    P, M = cp.Parameter((m, d), value=rng.normal(size=(m, d))), rng.normal(size=(d, d))

    def numbers(*shape):
        values = rng.normal(size=(m, *shape)) * (rng.random((m, *[1] * len(shape))) < 0.8)
        return lambda i: values[i]

    def joined(join, *parts):
        return lambda i: join(*(part(i) for part in parts))

    def vector(depth):
        if depth <= 0:
            return one_of(
                rng, lambda i: w, lambda i: W[:, i], lambda i: W.T[-i], lambda i: w - P[i]
            )
        v, s = vector(depth - 1), scalar(depth - 2)
        return one_of(
            rng,
            joined(lambda a, b: a + b, v, one_of(rng, numbers(d), numbers(), s, vector(0))),
            joined(cp.multiply, numbers(d), one_of(rng, v, s)),
            joined(lambda a: M @ a, v),
            joined(lambda a: a[::-1] @ M / 3, v),
            joined(lambda A: A @ w, numbers(d, d)),
            joined(lambda a, b: cp.hstack([a[1:], b]), v, s),
            joined(lambda a: cp.sum(a[:, None] + M, axis=0), v),
            joined(cp.cumsum, v),
            joined(lambda A, a: A @ a, numbers(d, d), v),
            joined(lambda a: (M @ cp.diag(a))[0], v),
        )

    def scalar(depth):
        if depth <= 0:
            return one_of(rng, lambda i: t, lambda i: x[i], lambda i: W[i % d, i], lambda i: x[[i]])
        v, s = vector(depth - 1), scalar(depth - 1)
        return one_of(
            rng,
            joined(lambda a, b: a - b, s, one_of(rng, numbers(), scalar(0))),
            joined(lambda a, b: a @ b, numbers(d), v),
            joined(lambda a, b: b @ a.T, numbers(1, d), v),
            joined(lambda a: cp.sum(a) + cp.mean(a), v),
            joined(lambda a: sum(a[j] * (j + 1) for j in range(d)), v),
            joined(cp.multiply, numbers(), s),
            lambda i: v(i)[i % d],
        )

    affine = one_of(rng, vector, scalar)(rng.integers(4))
    atom = one_of(
        rng,
        *[lambda e: e, cp.pos, cp.abs, cp.square, cp.exp, cp.huber, cp.logistic, cp.max, cp.norm1],
        *[cp.norm, cp.norm_inf, cp.sum_squares, cp.log_sum_exp, lambda e: cp.norm(e) ** 2],
        lambda e: -cp.log(e - 9) - cp.min(e),
        lambda e: cp.maximum(e, t, 1),
        lambda e: cp.pnorm(e, 3),
        lambda e: cp.quad_form(cp.vec(e, "C"), (M.T @ M)[: e.size, : e.size]),
        lambda e: cp.quad_over_lin(e, 4) + cp.sum_largest(cp.vec(w, "C"), 1),
        lambda e: cp.square(cp.reshape(e, (e.size, 1), "C") - cp.reshape(w, (1, d), "C")),
    )
    return joined(atom, affine), m
