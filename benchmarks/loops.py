"""Time from_cvxpy(problem).solve() beside problem.solve(), on problems written with loops."""

import argparse
import sys
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np

import svm_cvx as svm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from loop_spellings import check_answer, check_printing

FEATURES = 10


def margins(X, y):
    w, b, xi = cp.Variable(FEATURES), cp.Variable(), cp.Variable(len(y))
    rows = [y[i] * (X[i] @ w + b) >= 1 - xi[i] for i in range(len(y))]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), [*rows, xi >= 0])


def slack_variables(X, y):
    w, b, xi = cp.Variable(FEATURES), cp.Variable(), [cp.Variable(nonneg=True) for _ in y]
    rows = [y[i] * (X[i] @ w + b) >= 1 - xi[i] for i in range(len(y))]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + sum(xi)), rows)


def hinge_sum(X, y):
    w, b = cp.Variable(FEATURES), cp.Variable()
    loss = sum(cp.pos(1 - y[i] * (X[i] @ w + b)) for i in range(len(y)))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss))


def linear_program(X, y):
    x = cp.Variable(FEATURES)
    return cp.Problem(cp.Minimize(y @ X @ x), [row @ x <= 1 for row in X])


def smallest_ball(X, _):
    centre, radius = cp.Variable(FEATURES), cp.Variable()
    return cp.Problem(cp.Minimize(radius), [cp.norm(x - centre) <= radius for x in X])


def certified(problem):
    solution = svm.from_cvxpy(problem).solve()
    assert solution.certificate.ok
    return solution.objective


def timed(solve, problem):
    start = time.process_time()
    return solve(problem), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument(
        "--spellings", type=int, default=0, help="also check this many seeded loops"
    )
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*too many subexpressions")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(arguments.rows, FEATURES))
    y = np.sign(X[:, 0] + rng.normal(size=len(X)))
    print("| Loop | CVXPY with Clarabel, CPU s | from_cvxpy, CPU s | Ratio |\n|---|--:|--:|--:|")
    for build in margins, slack_variables, hinge_sum, linear_program, smallest_ball:
        # Each gets a new problem, since CVXPY remembers what it has worked out about one.
        optimum, theirs = timed(lambda problem: problem.solve(cp.CLARABEL), build(X, y))
        value, ours = timed(certified, build(X, y))
        assert np.isclose(value, optimum, rtol=1e-6)
        print(f"| {build.__name__} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.2f} |", flush=True)
    for seed in range(arguments.spellings):
        check_printing(seed)
        check_answer(seed)
    if arguments.spellings:
        print(f"{arguments.spellings} spellings print and solve as their vectorised forms do.")


if __name__ == "__main__":
    main()
