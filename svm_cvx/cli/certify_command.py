"""`svm-cvx certify`."""

from __future__ import annotations

import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.checks.candidate import certify
from svm_cvx.cli.output import print_json
from svm_cvx.cli.problem import TwoClassProblem, from_file, reading_options
from svm_cvx.core.arrays import Array, Matrix
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import listing, report_of
from svm_cvx.datasets.files.contents import Contents, naming, read_contents
from svm_cvx.datasets.files.vectors import read_vector
from svm_cvx.estimators.model_files.certification import certify_model_file, type_of
from svm_cvx.estimators.model_files.libsvm_format import LibsvmModel
from svm_cvx.estimators.model_files.reader import load


def certify_command(args: Namespace) -> bool:
    """Certify the answer in the files, and return whether it is proved optimal."""
    if args.model is not None:
        return _certify_model(args)
    if args.nu is not None or args.epsilon is not None:
        raise InputError("--nu and --epsilon describe a model file. Give it with --model.")
    if args.alpha is None and args.w is None:
        raise InputError(
            "Give the answer to certify: --alpha FILE, or --w FILE and --b, or both, or --model."
        )
    problem = from_file(args)
    alpha = None if args.alpha is None else _alpha(args, problem)
    X, w = (problem.X, None) if args.w is None else _with_weights(args, problem)
    certificate = certify(
        X,
        problem.data.y,
        alpha=alpha,
        w=w,
        b=None if args.b is None else _intercept(args),
        C=problem.C,
        kernel=problem.kernel,
        rtol=args.rtol,
    )
    return _report(args, certificate, problem.data, problem.heading(), problem.facts())


def _certify_model(args: Namespace) -> bool:
    """Certify --model. It gives the type and the kernel; C, ν and ε default to svm-train's."""
    model = load(args.model)
    defaults = {"C": 1.0, "nu": 0.5, "epsilon": 0.1}
    svm_type, taken = type_of(model)
    options = ["alpha", "w", "b", "kernel", "gamma", "sigma", "degree", "coef0", *defaults]
    given = [name for name in options if name not in taken and getattr(args, name) is not None]
    if given := given + ["standardize"] * args.standardize:
        raise InputError(f"--{given[0]} has no place beside a {svm_type} model. Leave it out.")
    parameters = {n: defaults[n] if getattr(args, n) is None else getattr(args, n) for n in taken}
    data = read_contents(args.file, reading_options(args))
    with naming(args.model):
        certificate = certify_model_file(model, data.X, data.y, parameters, args.rtol)
    if not certificate.ok and (unset := [name for name in taken if getattr(args, name) is None]):
        note = f"A model file does not hold {' or '.join(unset)}; give --{unset[0]} if it was set."
        certificate = replace(certificate, notes=(*certificate.notes, note))
    n, d = data.X.shape
    settings = ", ".join(f"{name} = {value:g}" for name, value in parameters.items())
    heading = [f"{args.file}: {n:,} rows, {d:,} features", *data.notes]
    form = f"kernel {model.kernel!r}" if isinstance(model, LibsvmModel) else f"bias {model.bias:g}"
    heading.append(f"{args.model}: {svm_type}, {settings}, {form}")
    facts = {"data": str(args.file), "n_rows": n, "n_features": d, "svm_type": svm_type}
    return _report(args, certificate, data, "\n".join(heading), facts | parameters)


def _report(
    args: Namespace, certificate: Certificate, data: Contents, heading: str, facts: dict[str, Any]
) -> bool:
    rows = {name: list(certificate.worst_rows[name]) for name in certificate.broken}
    lines = {name: data.lines[worst] for name, worst in rows.items() if worst}
    if args.json:
        verdict = {
            "primal": certificate.primal,
            "dual": certificate.dual,
            "gap": certificate.gap,
            "residuals": certificate.residuals,
            "broken": certificate.broken,
            "worst_rows": {name: rows[name] for name in lines},
            "worst_lines": lines,
            "notes": [*data.notes, *certificate.notes],
            "message": report_of(certificate).title + ".",
        }
        print_json({"ok": certificate.ok} | facts | verdict)
    else:
        places = [
            f"Rows count from 0. The worst for {name}: line {listing(worst)} of {args.file}."
            for name, worst in lines.items()
        ]
        print(heading, end="\n\n")
        print(replace(certificate, notes=(*certificate.notes, *places)))
    return certificate.ok


def _alpha(args: Namespace, problem: TwoClassProblem) -> Array:
    n = len(problem.data.y)
    alpha = read_vector(args.alpha, "alpha", n, reading_options(args))
    if len(alpha) == n:
        return alpha
    advice = "Give one for each row that is used, in order, with 0 for all but the support vectors."
    if len(alpha) == n + 1 and alpha[0] == 0:
        advice += " If the first 0 is a header, as pandas writes, delete it."
    raise InputError(f"{args.alpha}: found {len(alpha):,} numbers for {n:,} rows. {advice}")


def _with_weights(args: Namespace, problem: TwoClassProblem) -> tuple[Matrix, Array]:
    """Return the rows and w, with the same columns."""
    d = problem.data.X.shape[1]
    w = read_vector(args.w, "w", d, reading_options(args))
    # LIBSVM text cannot show that its last features are zero throughout, so w may be longer.
    if len(w) < d or (len(w) > d and problem.data.features is not None):
        advice = " If one is the intercept, give it with --b." * (len(w) == d + 1)
        raise InputError(f"{args.w}: found {len(w):,} numbers for {d:,} features.{advice}")
    unused = np.delete(w, problem.used)
    if not unused.any():
        return problem.X, w[problem.used]
    # Weights of features that no row has still count in ‖w‖. One column of zeros stands for all
    # those features, with the norm of their weights.
    X = sparse.hstack([sparse.csr_array(problem.X), sparse.csr_array((len(problem.data.y), 1))])
    return X, np.append(w[problem.used], np.hypot.reduce(unused, initial=0))


def _intercept(args: Namespace) -> float:
    try:
        return float(args.b)
    except ValueError:
        if not os.path.exists(args.b):
            raise InputError(f"--b {args.b} is neither a number such as -1.5 nor a file.") from None
    b = read_vector(Path(args.b), "b", 1, reading_options(args))
    if len(b) != 1:
        raise InputError(f"{args.b}: found {len(b):,} numbers; b is one.")
    return float(b[0])
