"""Certify every atom, cone and attribute of CVXPY, in every shape and use, against plain CVXPY.

python benchmarks/atoms.py [SEED] [PATTERN]
"""

import re
import sys
from functools import partial
from pathlib import Path

import svm_cvx as svm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import atom_cases as cases


def problems(seed):
    for name, atom, centre in cases.atoms():
        for use in cases.USES:
            yield f"{name}, {use}", partial(cases.with_atom, atom, centre, use, seed)
    for name, cone in cases.CONES.items():
        yield name, partial(cases.with_cone, cone, seed)
    for name, attribute in cases.ATTRIBUTES.items():
        yield name, partial(cases.with_attribute, attribute, seed)


def main(seed="0", pattern=""):
    counts = dict.fromkeys(["agree", "differ", "not certified", "plain CVXPY fails"], 0)
    for name, make in problems(int(seed)):
        if not re.search(pattern, name):
            continue
        try:
            cases.check(problem := make(), multipliers=name in cases.CONES)
            outcome, detail = "agree", ""
        except AssertionError as error:
            outcome, detail = "differ", error
            if problem.status != cases.cp.OPTIMAL:
                outcome, detail = "plain CVXPY fails", problem.status
        except svm.SolveError as error:
            outcome, detail = "not certified", error
        except cases.cp.SolverError as error:
            outcome, detail = "plain CVXPY fails", error
        counts[outcome] += 1
        if outcome != "agree":
            print(f"{name}: {outcome}: {detail}", flush=True)
    print(counts)


if __name__ == "__main__":
    main(*sys.argv[1:])
