"""Count right, loud and quietly wrong answers on hard input, beside textbook CVXPY and `SVC`.

python benchmarks/accuracy.py [--problems 500]
"""

import argparse
import math
import runpy
import warnings
from collections import Counter
from pathlib import Path

import cvxpy as cp
import numpy as np
from sklearn.svm import SVC

import svm_cvx as svm
from svm_cvx.datasets.rational_solver import exact_optimum

extreme = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "problems.py"))["extreme"]


def textbook(state):
    """The same statement, handed to Clarabel as it stands."""

    def solve(X, y, C):
        problem = state(X, y, C=C).problem
        value = problem.solve(cp.CLARABEL)
        if problem.status not in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
            raise cp.SolverError(problem.status)
        return abs(value) if math.isinf(value) else value

    return solve


def libsvm(X, y, C):
    """The dual objective of `SVC`, asked for its best. Reaching `max_iter` counts as loud."""
    model = SVC(kernel="linear", C=C, tol=1e-9, max_iter=10**6).fit(X, y)
    if model.fit_status_:
        raise ValueError("max_iter")
    w = model.dual_coef_[0] @ (model.support_vectors_ - X[0])
    return np.abs(model.dual_coef_).sum() - w @ w / 2


def ours(state):
    return lambda X, y, C: state(X, y, C=C).solve().objective


OURS = {
    "`soft_margin_primal`": ours(svm.soft_margin_primal),
    "`representer_primal`": ours(svm.representer_primal),
    "`kernel_dual`": ours(svm.kernel_dual),
    "`fit`": lambda X, y, C: svm.fit(X, y, C=C).objective,
}
PEERS = {
    "textbook primal, Clarabel": textbook(svm.soft_margin_primal),
    "textbook dual, Clarabel": textbook(svm.kernel_dual),
    "`SVC(tol=1e-9)`": libsvm,
}


def against_exact(count):
    outcomes = {name: Counter() for name in OURS | PEERS}
    for seed in range(count):
        X, y, C = extreme(seed, 6, 3)
        exact = exact_optimum(X.tolist(), y, C)
        optimum = math.inf if exact is None else float(exact.objective)
        for name, solve in (OURS | PEERS).items():
            try:
                value = solve(X, y, C)
            except svm.NotSeparableError:
                value = math.inf
            except (svm.SolveError, cp.SolverError, ValueError):
                outcomes[name]["loud"] += 1
                continue
            outcomes[name]["right" if math.isclose(value, optimum, rel_tol=1e-6) else "wrong"] += 1
    print("| Solver | Right | Loud | Quietly wrong |\n|---|--:|--:|--:|")
    for name, tally in outcomes.items():
        print(f"| {name} | {tally['right']} | {tally['loud']} | {tally['wrong']} |")


def certified(count):
    kernels = {
        "linear": lambda X: svm.Linear(),
        "Gaussian, σ the data's range": lambda X: svm.Gaussian(sigma=np.ptp(X, axis=0).max() or 1),
        "(xᵀz + 1)² on the raw features": lambda X: svm.Polynomial(2, coef0=1),
    }
    print("\n| Kernel | `cross_check` | `fit(tol=1e-6)` |\n|---|--:|--:|")
    for name, kernel in kernels.items():
        passed = Counter()
        for seed in range(count):
            X, y, C = extreme(seed, 40, 6)
            for solve, options in (svm.cross_check, {}), (svm.fit, {"tol": 1e-6}):
                try:
                    passed[solve] += bool(solve(X, y, C=C, kernel=kernel(X), **options))
                except svm.NotSeparableError:
                    passed[solve] += 1
                except svm.SolveError:
                    pass
        print(f"| {name} | {passed[svm.cross_check]} | {passed[svm.fit]} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    problems = parser.parse_args().problems
    warnings.simplefilter("ignore")  # the peers warn; we count their statuses instead
    against_exact(problems)
    certified(problems)
