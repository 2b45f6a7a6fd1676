"""Read, dualise and certify large sparse problems, beside plain CVXPY's solve.

    python benchmarks/large_problems.py [--variables 100000] [--terms 10000] [NAME ...]

Each measurement runs in a process of its own. Time is CPU seconds, and memory is the growth of
the process's peak while it works.
"""

import argparse
import multiprocessing
import resource
import time
from itertools import pairwise

import cvxpy as cp
import numpy as np
from scipy import sparse

import svm_cvx as svm


def banded(rng, rows, columns):
    """Return a matrix with five entries a row, near the diagonal, so its factors are sparse."""
    i = np.repeat(np.arange(rows), 5)
    j = (i * columns // rows + rng.integers(20, size=len(i))) % columns
    return sparse.csr_array((rng.normal(size=len(i)), (i, j)), shape=(rows, columns))


def linear_program(rng, n):
    A, x = banded(rng, n // 2, n), cp.Variable(n)
    cost = A.T @ rng.normal(size=n // 2) + rng.uniform(size=n)
    return cp.Problem(cp.Minimize(cost @ x), [A @ x == A @ rng.uniform(size=n), x >= 0])


def lasso(rng, n):
    A, x = banded(rng, n // 2, n), cp.Variable(n)
    return cp.Problem(cp.Minimize(cp.sum_squares(A @ x - rng.normal(size=n // 2)) + cp.norm1(x)))


def portfolio(rng, n):
    F, x = banded(rng, n // 10, n), cp.Variable(n)
    risk = cp.quad_form(x, sparse.csc_array(F.T @ F + sparse.eye_array(n)), assume_PSD=True)
    return cp.Problem(cp.Maximize(rng.normal(size=n) @ x - risk), [cp.sum(x) == n / 10, x >= 0])


def group_lasso(rng, n):
    A, W = banded(rng, n // 2, n), cp.Variable((n // 4, 4))
    error = cp.sum_squares(A @ cp.vec(W, order="C") - rng.normal(size=n // 2))
    return cp.Problem(cp.Minimize(error + 2 * cp.sum(cp.norm(W, axis=1))))


def logistic(rng, n):
    A, x = banded(rng, n // 2, n), cp.Variable(n)
    return cp.Problem(cp.Minimize(cp.sum(cp.logistic(A @ x)) + cp.sum_squares(x)))


def inventory(rng, n):
    x, demand = cp.Variable(n), rng.uniform(size=n)
    stock = cp.cumsum(x - demand)
    return cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum(x) / 10), [stock >= 0])


def unlike_terms(rng, k):
    """Return k terms, no two of which have the same form."""
    x, atoms = cp.Variable(200), [cp.abs, cp.square, cp.pos, cp.huber]
    terms = []
    for i in range(k):
        used = rng.choice(200, 1 + i % 50, replace=False)
        terms.append(cp.sum(atoms[i % 4](x[used] - rng.normal(size=len(used)))))
    return x, terms


def long_sum(rng, k):
    return cp.Problem(cp.Minimize(cp.sum(cp.hstack(unlike_terms(rng, k)[1]))))


def many_constraints(rng, k):
    x, terms = unlike_terms(rng, k)
    x.value = np.zeros(200)
    return cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [g <= g.value + 1 for g in terms])


LARGE = [linear_program, lasso, portfolio, group_lasso, logistic, inventory]
LONG = [long_sum, many_constraints]


def measure(make, size, who):
    """Return the times of each stage, the memory in MB, and the optimal value."""
    problem = make(np.random.default_rng(0), size)
    before, times = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, [time.process_time()]
    if who == "CVXPY":
        value = problem.solve(cp.CLARABEL)
    else:
        model = svm.from_cvxpy(problem)
        times.append(time.process_time())
        if who == "reading":
            return [times[1] - times[0]], 0, 0
        model.dual()
        times.append(time.process_time())
        solution = model.solve()
        assert solution.certificate
        value = solution.objective
    times.append(time.process_time())
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return [later - earlier for earlier, later in pairwise(times)], memory, value


def in_own_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--variables", type=int, default=100_000)
    parser.add_argument("--terms", type=int, default=10_000)
    options = parser.parse_args()

    def chosen(problems):
        return [make for make in problems if not options.names or make.__name__ in options.names]

    print("| Problem | CVXPY, s | Read | Dual | Solve and certify | CVXPY, MB | Ours, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    sizes = dict.fromkeys(LARGE, options.variables) | dict.fromkeys(LONG, options.terms // 10)
    for make in chosen(sizes):
        (plain,), plain_memory, expected = in_own_process(make, sizes[make], "CVXPY")
        times, memory, value = in_own_process(make, sizes[make], "ours")
        assert abs(value - expected) <= 1e-5 * abs(expected), (value, expected)
        cells = [f"{t:.1f}" for t in (plain, *times)] + [f"{m:.0f}" for m in (plain_memory, memory)]
        print(f"| {make.__name__}, {sizes[make]:,} | {' | '.join(cells)} |", flush=True)
    for make in chosen(LONG):
        for k in options.terms // 4, options.terms:
            (seconds,), _, _ = in_own_process(make, k, "reading")
            print(f"Reading {make.__name__} of {k:,}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
