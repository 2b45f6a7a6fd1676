"""Seeded ways to write one SVM in CVXPY, each with the built-in formulation that it must equal.

    python tests/spellings.py FIRST LAST

checks that range of seeds, and prints every one whose model is wrong or absent.
"""

import sys
from collections import Counter
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

import svm_cvx as svm
from svm_cvx import formulations as family


class Spelling(NamedTuple):
    formulation: svm.Formulation
    reference: svm.Formulation
    choices: list  # what was drawn, for the report of a failure
    is_plain: bool  # whether the model is wᵀφ(x) + b on the rows as they are
    rule: object  # the decision function at the variables' values, from rows to an expression


class Draw:
    def __init__(self, seed):
        self.rng, self.choices = np.random.default_rng(seed), []
        self.names = list(
            self.rng.permutation(["w", "b", "beta", "v", "theta", "a", "xi", "alpha"])
        )
        self.named = self.pick("named", "unnamed") == "named"

    def pick(self, *options):
        self.choices.append(options[self.rng.integers(len(options))])
        return self.choices[-1]

    def variable(self, shape=(), **attributes):
        name = str(self.names.pop()) if self.named and self.names else None
        return cp.Variable(shape, name=name, **attributes)


def spelling(seed):
    draw = Draw(seed)
    task = draw.pick("classification", "classification", "regression", "one-class")
    kernel = draw.pick(
        svm.Linear(), svm.Linear(), svm.Gaussian(gamma=0.4), svm.Polynomial(2, coef0=1)
    )
    X, y = _points(draw, task)
    C = draw.pick(0.3, 1.0, 4.0)
    data = svm.training_set(X, y, C=C, kernel=kernel, task=task)
    if task == "classification":
        reference = svm.kernel_dual(X, y, C=C, kernel=kernel)
    elif task == "regression":
        reference = family.svr_dual(X, y, C=C, epsilon=0.2, kernel=kernel)
    else:
        reference, C = family.one_class_dual(X, nu=0.37, kernel=kernel), 1.0
    is_primal = draw.pick("primal", "primal", "dual") == "primal"
    objective, constraints, is_plain, rule = (_primal if is_primal else _dual)(draw, data, C)

    scale = draw.pick(1, 1, 2, 1 / (C * len(X)))
    sense = draw.pick(cp.Minimize, cp.Maximize)
    objective = sense(scale * objective if sense is cp.Minimize else -objective * scale)
    way = draw.pick("list", "dict", "from_cvxpy")
    if way == "from_cvxpy":
        formulation = svm.from_cvxpy(cp.Problem(objective, constraints), data)
    else:
        named = {f"c{k}": constraint for k, constraint in enumerate(constraints)}
        formulation = svm.Formulation(data, objective, named if way == "dict" else constraints)
    return Spelling(formulation, reference, draw.choices, is_plain, rule)


def _points(draw, task):
    rng, n, d = draw.rng, draw.pick(2, 4, 7, 12), draw.pick(1, 2, 3, 4)
    labels = rng.permutation(np.arange(n) % 2)
    X = rng.normal(size=(n, d)) + draw.pick(0.5, 2) * labels[:, None] + draw.pick(0, 0, 3)
    kind = draw.pick("general", "general", "grid", "symmetric")
    if kind == "grid":  # with repeated rows, and rows of zeros
        X = np.round(X)
    if kind == "symmetric":
        X[n - n // 2 :] = -X[: n // 2]
    if task == "regression":
        return X, X @ rng.normal(size=d) + rng.normal(size=n) + 2
    if task == "one-class":
        return np.abs(X) + 1, None
    return X, np.array(draw.pick((-1, 1), (0, 1), ("no", "yes")))[labels]


def _function(draw, data):
    """Return ‖w‖², f at some of the training rows, and f at new rows. One-class f has no b."""
    X, y, (n, d), kernel = data.X, data.y, data.X.shape, data.kernel
    has_b, linear = data.task != "one-class", kernel == svm.Linear()
    ways = ["function", "beta", "signed beta"]
    ways += ["vector", "vector", "column", "row", "ones", "scalars", "split", "sparse"] * linear
    way, sign = draw.pick(*ways), draw.pick(1, 1, -1)
    if way == "function":
        f = data.function(intercept=has_b)
        draw.names = [name for name in draw.names if name not in ("w", "b", "beta")]
        return f.squared_norm, lambda i: f(data.X[i]), f
    if way == "ones" and has_b:
        theta, first = draw.variable(d + 1), draw.pick(True, False)

        def padded(Z):
            ones = sign * np.ones((len(Z), 1))
            return np.hstack([ones, Z] if first else [Z, ones]) @ theta

        return cp.sum_squares(theta[1:] if first else theta[:-1]), lambda i: padded(X[i]), padded
    b = draw.variable(draw.pick((), (), (1,))) if has_b else 0
    if way.endswith("beta"):
        K = draw.pick("gram", "by hand")
        K = data.gram if K == "gram" else kernel(X, X) * (1 + 2e-16)
        signs = y if way == "signed beta" and data.task == "classification" else np.ones(n)
        beta = draw.variable(n)
        norm = cp.quad_form(beta, cp.psd_wrap(signs[:, None] * K * signs))
        return (
            norm,
            lambda i: (K * signs)[i] @ beta + sign * b,
            lambda Z: kernel(Z, X) @ cp.multiply(signs, beta) + sign * b,
        )
    if way == "scalars":
        parts = [cp.Variable() for _ in range(d)]
        w, times = cp.hstack(parts), lambda Z: sum(Z[:, j] * parts[j] for j in range(d))
    elif way == "split":
        w = draw.variable(d) - draw.variable(d, nonneg=True)
        times = lambda Z: Z @ w  # noqa: E731
    else:
        w = draw.variable({"column": (d, 1), "row": (1, d)}.get(way, (d,)))
        times = {
            "column": lambda Z: (Z @ w)[:, 0],
            "row": lambda Z: cp.vec(w @ Z.T, order="C"),
            "sparse": lambda Z: sparse.csr_array(Z) @ w,
        }.get(way, draw.pick(lambda Z: Z @ w, lambda Z: w @ Z.T, lambda Z: -(-Z @ w)))
    norms = cp.sum_squares(w), cp.sum(cp.square(w)), cp.norm(cp.vec(w, order="C")) ** 2
    norm = norms[draw.pick(0, 1, 2)]
    return norm, lambda i: times(X[i]) + sign * b, lambda Z: times(Z) + sign * b


def _primal(draw, data, C):
    n, y = data.n_rows, data.y
    norm, own, rule = _function(draw, data)
    at, extra = own, 0
    twist = draw.pick(*["plain"] * 6, "transformed", "semiparametric", "by group")
    # On the values 0 and ±1 alone, an odd function has the numbers of a linear one.
    if (
        twist == "transformed"
        and data.kernel == svm.Linear()
        and len(set(abs(data.X).flat) - {0}) > 1
    ):
        change = draw.pick(np.tanh, lambda Z: Z - 1.5, lambda Z: Z**3 + Z, lambda Z: Z[:, ::-1] / 3)
        rule = lambda Z, f=rule: f(change(Z))  # noqa: E731
        at = lambda i: rule(data.X[i])  # noqa: E731
    # A feature that is the same for all points, or for none, has the numbers of b or of slack.
    elif (
        twist in ("semiparametric", "by group")
        and n > len(set(np.sin(3 * data.X[:, 0] + 1) > 0)) > 1
    ):
        c = draw.variable(2)
        waves = lambda Z: np.c_[np.sin(3 * Z[:, 0] + 1), np.cos(Z[:, -1] + 1)]  # noqa: E731
        features = waves if twist != "by group" else lambda Z: np.eye(2)[1 * (waves(Z)[:, 0] > 0)]
        rule = lambda Z, f=rule: f(Z) + features(Z) @ c  # noqa: E731
        at, extra = lambda i: own(i) + features(data.X[i]) @ c, cp.sum_squares(c) / 20
    is_plain, constraints = at is own, []

    order = draw.pick("whole", "whole", "by class", "loop", "shuffled")
    groups = {
        "by class": [np.flatnonzero(y == v) for v in (1, -1)]
        if data.task == "classification"
        else None,
        "loop": [np.array([i]) for i in range(n)],
        "shuffled": [draw.rng.permutation(n)],
    }.get(order) or [np.arange(n)]
    if order == "whole" and draw.pick("inline", "inline", "defined") == "defined":
        scores = draw.variable(n)
        constraints.append(scores == at(groups[0]))
        at = lambda i: scores  # noqa: E731
    rho = draw.variable() if data.task == "one-class" else 0
    if data.task == "one-class":
        extra, rule = extra - 0.37 * n * rho, lambda Z, f=rule: f(Z) - rho
    labels = draw.pick("multiply", "diag", "inside")

    def shortfalls(i):
        if data.task == "one-class":
            return [rho - at(i)]
        if data.task == "regression":
            if labels == "inside":
                return [cp.abs(at(i) - y[i]) - 0.2]
            return [y[i] - at(i) - 0.2, at(i) - y[i] - 0.2]
        if labels == "inside":
            return [cp.multiply(y[i], y[i] - at(i))]
        return [1 - (cp.multiply(y[i], at(i)) if labels == "multiply" else np.diag(y[i]) @ at(i))]

    pieces = [(i, side, e) for i in groups for side, e in enumerate(shortfalls(i))]
    if draw.pick("slack", "slack", "hinge") == "hinge":
        return (
            norm / 2 + extra + C * sum(cp.sum(cp.pos(e)) for *_, e in pieces),
            constraints,
            is_plain,
            rule,
        )
    nonneg, factor, turned = draw.pick(True, False), draw.pick(1, 1, 3), draw.pick(True, False)
    slacks = [
        draw.variable(n, nonneg=nonneg) for _ in range(draw.pick(1, len(pieces) // len(groups)))
    ]
    for i, side, e in pieces:
        xi = slacks[side % len(slacks)][i]
        constraints.append(factor * (xi - e) >= 0 if turned else factor * e <= factor * xi)
    constraints += [] if nonneg else [xi >= 0 for xi in slacks]
    return norm / 2 + extra + C * n * sum(map(cp.mean, slacks)), constraints, is_plain, rule


def _dual(draw, data, C):
    X, y, n, task = data.X, data.y, data.n_rows, data.task
    unit, nonneg = draw.pick(1, 1, C), draw.pick(True, False)
    variables = [draw.variable(n, nonneg=nonneg) for _ in range(1 + (task == "regression"))]
    alphas = [variable if unit == 1 else unit * variable for variable in variables]
    signs = y if task == "classification" else np.ones(n)
    a = alphas[0] - alphas[1] if task == "regression" else alphas[0]
    tube = sum(map(cp.sum, alphas))
    if task == "regression" and draw.pick("two variables", "one") == "one":
        a = unit * draw.variable(n)
        alphas, tube, nonneg = [a, -a], cp.norm1(a), True
    way = draw.pick("gram", "Q", "K", *["X", "yX"] * (data.kernel == svm.Linear()))
    if way in ("X", "yX"):
        w = X.T @ cp.multiply(signs, a) if way == "X" else a @ (signs[:, None] * X)
        norm = cp.sum_squares(w)
    else:
        K = data.gram if way == "gram" else data.kernel(X, X) * (1 + 2e-16)
        vector, K = (a, K * np.outer(signs, signs)) if way == "Q" else (cp.multiply(signs, a), K)
        norm = cp.quad_form(vector, cp.psd_wrap(K))
    total = 0.37 * n if task == "one-class" else 0
    balance = [
        signs @ a == total,
        (total - cp.sum(cp.multiply(a, signs))) / 7 == 0,
        sum(signs[i] * a[i] for i in range(n)) == total,
    ][draw.pick(0, 1, 2)]
    entries = range(n) if draw.pick("whole", "whole", "loop") == "loop" else [slice(None)]
    constraints = [balance, *(alpha[i] <= C for alpha in alphas for i in entries)]
    constraints += [] if nonneg else [alpha[i] >= 0 for alpha in alphas for i in entries]
    gain = {"classification": cp.sum(a), "regression": y @ a - 0.2 * tube}
    return norm / 2 - gain.get(task, 0), constraints, True, None


def verdict(seed):
    """Return "right", or "absent" for a twisted model that is refused. Anything else is a fault."""
    formulation, reference, _, is_plain, rule = spelling(seed)
    data, solution = formulation.data, formulation.solve()
    Z = np.vstack([data.X, np.random.default_rng(0).normal(size=(5, data.n_features)) + data.X[0]])
    if not solution.certificate.ok:
        return "not certified"
    try:
        f = solution.decision_function(Z)
    except svm.InputError as error:
        return "absent" if not is_plain and "predict=" in str(error) else f"no model: {error}"
    if rule is not None and not _near(f, np.ravel(rule(Z).value), 1e-6):
        return "not the scores in the loss"
    if not is_plain:
        return "right"

    expected = reference.solve()
    low, high = expected.b_interval
    if not _near(f - solution.b, expected.decision_function(Z) - expected.b):
        return "wrong w"
    if not low - 1e-3 * (1 + abs(low)) <= solution.b <= high + 1e-3 * (1 + abs(high)):
        return "wrong b"
    margins = {"classification": 1 - data.y * f[: data.n_rows], "one-class": -f[: data.n_rows]}
    slack = margins.get(data.task, np.abs(data.y - f[: data.n_rows]) - 0.2)
    if not _near(solution.slack, np.maximum(slack, 0)):
        return "wrong slack"
    # α is not always unique, so the built-in certificate decides whether it is optimal.
    if not reference.certify(dual_coef=solution.dual_coef, rtol=1e-4).ok:
        return "wrong alpha"
    clear = (expected.alpha > 1e-3) | (np.abs(slack) > 1e-3)  # of points that only touch a margin
    same_support = ((solution.alpha != 0) == (expected.alpha != 0))[clear].all()
    return "right" if same_support or not _near(solution.alpha, expected.alpha) else "wrong support"


def _near(actual, expected, rtol=1e-3):
    return np.abs(actual - expected).max() <= rtol * (1 + np.abs(expected).max())


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            found = verdict(seed)
        except svm.SVMError as error:
            found = f"{type(error).__name__}: {error}"
        counts[found.partition(":")[0]] += 1
        if found not in ("right", "absent"):
            print(
                seed,
                found[:150],
                [
                    c
                    for c in spelling(seed).choices
                    if not callable(c) or isinstance(c, svm.Linear | svm.Gaussian | svm.Polynomial)
                ],
            )
    print(dict(counts))
