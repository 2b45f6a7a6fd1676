"""Derive and certify every test variant on the breast-cancer data, and many random statements."""

import argparse
import sys
import warnings
from collections import Counter
from pathlib import Path

import cvxpy as cp

import svm_cvx as svm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from problems import bundled, extreme
from statements import random_statement
from variants import ANY_KERNEL, VARIANTS, hinge, targets


def plain_error(formulation, optimum):
    """Return how far plain CVXPY on the derived dual is from the optimum, relatively."""
    problem = formulation.dual().problem
    problem.solve(cp.CLARABEL, ignore_dpp=True)
    return abs(problem.solution.opt_val / optimum - 1)


def breast_cancer():
    print("| Features | Kernel | Certified | Widest gap | Plain CVXPY on the dual, worst error |")
    print("|---|---|--:|--:|--:|")
    for features in "standardised", "raw":
        X, y = bundled("breast_cancer", features != "raw")
        gaussian = {"kernel": svm.Gaussian(gamma=1 / (X.shape[1] * X.var()))}
        for kernel, options, states in ("linear", {}, VARIANTS), ("Gaussian", gaussian, ANY_KERNEL):
            rows = []
            for name, state in states.items():
                formulation = state(X, targets(name, X, y), **options)
                solution = formulation.solve()
                proof = solution.certificate
                rows.append((proof.ok, proof.gap, plain_error(formulation, solution.objective)))
            ok, gaps, errors = zip(*rows, strict=True)
            print(
                f"| {features} | {kernel} | {sum(ok)} of {len(ok)} | {max(gaps):.0e} | "
                f"{max(errors):.0e} |",
                flush=True,
            )


def count(title, seeds, check):
    tally = Counter()
    for seed in seeds:
        try:
            tally[check(seed)] += 1
        except (svm.SolveError, cp.SolverError):
            tally["refused"] += 1
    print(f"{title}: {dict(tally)}", flush=True)


def strong_duality(seed):
    formulation = random_statement(seed)
    solution, dual = formulation.solve(), formulation.dual().solve()
    return (
        "right"
        if solution.certificate and abs(dual.objective / solution.objective - 1) < 1e-6
        else "wrong"
    )


def against_the_built_in_model(seed):
    X, y, C = extreme(seed, 40, 6)
    if float("inf") == C:
        return "hard margin, left out"
    ours, exact = hinge(X, y, C).solve().certificate, svm.fit(X, y, C=C, tol=1e-6).certificate
    return "right" if ours and ours.dual <= exact.primal and exact.dual <= ours.primal else "wrong"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    problems = range(parser.parse_args().problems)
    warnings.simplefilter("ignore")  # plain CVXPY warns of inaccuracy; we measure it instead
    breast_cancer()
    count("Random statements and their duals", problems, strong_duality)
    count("An inline hinge at extreme scales", problems, against_the_built_in_model)
