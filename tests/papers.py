"""The variants that papers state, in the spellings that people write, on small random data.

    python tests/papers.py FIRST LAST [ROWS]    fit those seeds, and print each one that fails

A seed fixes the variant, its spelling, the kernel, C, the weights and the data, which may have
repeated rows with conflicting labels.
"""

import sys

import cvxpy as cp
import numpy as np
from scipy import sparse

import svm_cvx as svm

KERNELS = svm.Gaussian(sigma=1.5), svm.Gaussian(sigma=5), svm.Linear(), svm.Polynomial(2, coef0=1)


def many_classes(spelling, data, intercept):
    f, (n, k) = data.function(intercept), (data.n_rows, len(data.classes))
    scores, own, rows = f(data.X), np.eye(k)[data.y], np.arange(n)
    mine = scores[rows, data.y]
    lead = scores - cp.sum(cp.multiply(own, scores), axis=1, keepdims=True)
    xi, plus, each = cp.Variable(n, "xi"), cp.Variable(n, "xi", nonneg=True), cp.Variable((n, k))
    i, c = np.nonzero(1 - own)
    loss, constraints = {
        "max": lambda: (cp.max(lead + 1 - own, axis=1), []),
        "max less own": lambda: (cp.max(scores + 1 - own, axis=1) - mine, []),
        "pos of max": lambda: (cp.pos(1 + cp.max(lead - 100 * own, axis=1)), []),
        "max of pos": lambda: (cp.max(cp.pos(lead + 1 - own), axis=1), []),
        "maximum": lambda: (
            cp.maximum(*(scores[:, j] + 1 - own[:, j] - mine for j in range(k))),
            [],
        ),
        "slack": lambda: (xi, [lead + 1 - own <= xi[:, None]]),
        "signed slack": lambda: (xi, [2 * (lead + 1 - own - xi[:, None]) <= 0, xi >= 0]),
        "other classes": lambda: (plus, [mine[i] - scores[i, c] >= 1 - plus[i]]),
        "by class": lambda: (xi, [mine - scores[:, j] >= 1 - own[:, j] - xi for j in range(k)]),
        "squared slack": lambda: (cp.square(xi), [lead + 1 - own <= xi[:, None]]),
        "Weston-Watkins": lambda: (cp.sum(cp.pos(lead + 1 - own), axis=1), []),
        "Weston-Watkins slack": lambda: (
            cp.sum(cp.multiply(1 - own, each), axis=1),
            [-lead >= 2 - each, each >= 0],
        ),
        "softmax": lambda: (cp.log_sum_exp(lead, axis=1), []),
        "softmax less own": lambda: (cp.log_sum_exp(scores, axis=1) - mine, []),
    }[spelling]()
    objective = cp.Minimize(f.squared_norm / 2 + data.C @ loss)
    return svm.Formulation(data, objective, constraints, predict=f)


def two_classes(spelling, data, intercept):
    f, n = data.function(intercept), data.n_rows
    g = data.function(False, kernel=svm.Laplacian(1.0))
    m, xi = cp.multiply(data.y, f(data.X)), cp.Variable(n, "xi")
    every = np.vstack([data.X, data.X[: n // 2] + 0.5])
    i, j = np.nonzero(
        np.triu(svm.Gaussian(gamma=0.2)(every) > 0.3, 1) | np.eye(len(every), k=1, dtype=bool)
    )
    B = (
        sparse.eye_array(len(every), format="csr")[i]
        - sparse.eye_array(len(every), format="csr")[j]
    )
    L, hinge, scale = B.T @ B, data.C @ cp.pos(1 - m), data.C.mean() / len(i)
    D = sparse.diags_array(L.diagonal() ** -0.5)

    def graph(L):
        return scale * cp.quad_form(f(every), cp.psd_wrap(L))

    loss, constraints = {
        "logistic": lambda: (data.C @ cp.logistic(-m), []),
        "logistic by labels": lambda: (
            data.C @ (cp.logistic(f(data.X)) - cp.multiply(data.y > 0, f(data.X))),
            [],
        ),
        "logistic slack": lambda: (data.C @ cp.logistic(3 * xi) / 3, [1 - m <= xi]),
        "logistic by log_sum_exp": lambda: (
            data.C @ cp.log_sum_exp(cp.vstack([np.zeros(n), -m]), axis=0),
            [],
        ),
        "fair logistic": lambda: (data.C @ cp.logistic(-m), [cp.abs(cp.mean(f(every[:3]))) <= 0.1]),
        "exponential": lambda: (data.C @ cp.exp(-m), []),
        "mixed": lambda: (data.C @ (cp.logistic(-m) + cp.exp(-m - 1)) + hinge, []),
        "Huber slack": lambda: (data.C @ cp.huber(xi, 0.4), [m >= 1 - xi]),
        "Huber signed slack": lambda: (data.C @ cp.huber(xi, 0.4), [m >= 1 - xi, xi >= 0]),
        "Huber of pos": lambda: (data.C @ cp.huber(cp.pos(1 - m), 0.4), []),
        "Laplacian": lambda: (hinge + graph(L), []),
        "Laplacian dense": lambda: (hinge + graph(L.toarray()), []),
        "Laplacian normalised": lambda: (hinge + graph(D @ L @ D), []),
        "Laplacian edges": lambda: (hinge + scale * cp.sum_squares(f(every)[i] - f(every)[j]), []),
        "Laplacian incidence": lambda: (hinge + scale * cp.sum_squares(B @ f(every)), []),
        "Laplacian least squares": lambda: (data.C @ cp.square(1 - m) + graph(L), []),
        "Laplacian logistic": lambda: (data.C @ cp.logistic(-m) + graph(L), []),
        "two kernels": lambda: (
            g.squared_norm + data.C @ cp.pos(1 - m - cp.multiply(data.y, g(data.X))),
            [],
        ),
    }[spelling]()
    predict = (lambda Z: f(Z) + g(Z)) if spelling == "two kernels" else f
    return svm.Formulation(
        data, cp.Minimize(f.squared_norm / 2 + loss), constraints, predict=predict
    )


def ball(spelling, data, _):
    f, r2, xi = data.function(False), cp.Variable(name="r2"), cp.Variable(data.n_rows, "xi")
    C = data.weights / data.weights.sum() * (1.5 + np.log1p(data.C.mean()))

    def depth(Z):
        return r2 - (data.kernel(Z).diagonal() - 2 * f(Z) + f.squared_norm)

    loss, constraints = {
        "SVDD": (xi, [depth(data.X) >= -xi, xi >= 0]),
        "SVDD scaled": (xi, [(depth(data.X) + xi) / 2 >= 0, xi >= 0]),
        "SVDD pos": (cp.pos(-depth(data.X)), []),
    }[spelling]
    return svm.Formulation(data, cp.Minimize(r2 + C @ loss), constraints, predict=depth)


SPELLINGS = {
    name: (state, task)
    for state, task, names in [
        (
            many_classes,
            "multiclass",
            "max, max less own, pos of max, max of pos, maximum, slack, signed slack, "
            "other classes, by class, squared slack, Weston-Watkins, Weston-Watkins slack, "
            "softmax, softmax less own",
        ),
        (
            two_classes,
            "classification",
            "logistic, logistic by labels, logistic slack, "
            "logistic by log_sum_exp, fair logistic, exponential, mixed, Huber slack, "
            "Huber signed slack, Huber of pos, Laplacian, Laplacian dense, Laplacian normalised, "
            "Laplacian edges, Laplacian incidence, Laplacian least squares, Laplacian logistic, "
            "two kernels",
        ),
        (ball, "one-class", "SVDD, SVDD scaled, SVDD pos"),
    ]
    for name in names.split(", ")
}


def drawn(seed, n=12, largest_C=1e4, kernels=KERNELS):
    """Return a formulation, and words that describe it. The seeds take the spellings in turn."""
    rng, name = np.random.default_rng(seed), list(SPELLINGS)[seed % len(SPELLINGS)]
    state, task = SPELLINGS[name]
    k = rng.integers(3, 5) if task == "multiclass" else 2
    y = np.arange(n) % k
    X = rng.normal(size=(n, 3)) + rng.choice([0, 1, 4]) * rng.normal(size=(k, 3))[y]
    if rng.random() < 0.4:
        X[n // 2 :] = X[rng.integers(n // 2, size=n - n // 2)]
    weights = np.append(np.ones(k), rng.choice([0, 0.5, 1, 3], n - k))
    C, kernel = largest_C ** rng.choice([-1, -0.5, 0, 0.5, 1]), kernels[rng.integers(len(kernels))]
    options = {"sample_weight": weights if rng.random() < 0.5 else None, "kernel": kernel}
    data = svm.training_set(X, None if task == "one-class" else y, C, task=task, **options)
    intercept = bool(rng.integers(2))
    return state(name, data, intercept), f"{name}, {kernel!r}, C = {C:g}, {intercept = }"


if __name__ == "__main__":
    first, last, *rows = map(int, sys.argv[1:])
    for seed in range(first, last):
        model, words = drawn(seed, *rows)
        try:
            model.fit(time_limit=10)
        except (svm.SolveError, svm.InputError) as error:
            print(seed, words, "::", error, flush=True)
