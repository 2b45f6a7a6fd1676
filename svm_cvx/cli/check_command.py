"""`svm-cvx check`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from svm_cvx.cli.examples import examples
from svm_cvx.cli.output import print_json
from svm_cvx.cli.problem import TwoClassProblem, from_file
from svm_cvx.cli.solvers import Outcome, solve, why_slow
from svm_cvx.core.errors import InputError
from svm_cvx.modelling.solvers import solver_name


def check_command(args: Namespace) -> bool:
    """Solve the file's problem, or the examples, and return whether all is proved."""
    if args.solver and args.method == "fit":
        raise InputError("--solver names a CVXPY solver, and --method fit uses none. Drop one.")
    solver = solver_name(args.solver)
    if args.plot:
        from svm_cvx.cli.figure import require_writable, save  # loads Matplotlib, which is slow

        require_writable(args.plot)
    problems = [from_file(args)] if args.file else examples(args)

    outcomes: list[Outcome] = []
    records: list[dict[str, Any]] = []
    for problem in problems:
        method, notes = _method(problem, args)
        if not args.json:
            rule = f"\n{'=' * 80}\n\n" if outcomes else ""
            print(rule + problem.heading(), *notes, sep="\n", flush=True)
        outcome = solve(problem, method, args.rtol, solver)
        if not args.json:
            print(f"\n{outcome.text}", flush=True)
        outcomes.append(outcome)
        how = {"method": method, "notes": [*problem.data.notes, *notes]}
        records.append({"ok": outcome.ok} | problem.facts() | how | outcome.fields)

    ok = all(outcome.ok for outcome in outcomes)
    if args.json:
        print_json(records[0] | {"ok": ok} | ({} if args.file else {"checks": records}))
    elif len(outcomes) > 1:
        print(f"\n{sum(outcome.ok for outcome in outcomes)} of {len(outcomes)} checks pass.")
    if args.plot:
        save(args.plot, problems, outcomes)
    return ok


def _method(problem: TwoClassProblem, args: Namespace) -> tuple[str, list[str]]:
    """Return the method to use, and a note if it was chosen for the user."""
    if args.method != "auto":
        return args.method, []
    if args.solver or not (reason := why_slow(problem)):
        return "formulations", []
    note = (
        f"Too large for the formulations to be quick ({reason}): using fit and its certificate. "
        "--method formulations overrides this."
    )
    return "fit", [note]
