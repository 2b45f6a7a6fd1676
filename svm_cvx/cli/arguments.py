"""The commands and their options."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from svm_cvx.core.certificate import DEFAULT_RTOL
from svm_cvx.core.errors import InputError

_KERNELS = ["linear", "gaussian", "polynomial", "laplacian", "sigmoid"]
_LIBSVM_NAMES = {"rbf": "gaussian", "poly": "polynomial"}

_STATUS = "Exit status: 0 proved optimal; 1 not proved, or no hard margin exists; 2 bad input."
_FILE = "LIBSVM text or a CSV or TSV table, plain or as .gz, .bz2, .xz or .zip"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Return the command and its options, or raise `InputError`."""
    parser = _Parser(
        prog="svm-cvx",
        description="Solve support vector machines, and prove the answers.",
        epilog=_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"svm-cvx {version('svm-cvx')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, epilog: str | None = _STATUS) -> argparse.ArgumentParser:
        # No abbreviations: one that works today would become ambiguous when an option is added.
        return commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, allow_abbrev=False
        )

    check = command("check", "Solve the primal and the dual separately, and compare the optima.")
    check.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help=f"{_FILE} (default: bundled examples)"
    )
    check.add_argument(
        "--method",
        choices=["auto", "formulations", "fit"],
        default="auto",
        help="cross-check the CVXPY formulations, or certify the fast solver (default: by size)",
    )
    check.add_argument("--solver", metavar="NAME", help="the CVXPY solver (default: Clarabel)")
    check.add_argument("--plot", type=Path, metavar="FILE", help="save a figure: .png, .svg, .pdf")
    _add_shared(check)

    certify = command(
        "certify", "Certify another solver's answer: alpha, w and b, or a model file."
    )
    certify.add_argument("file", type=Path, metavar="FILE", help=_FILE)
    certify.add_argument("--alpha", type=Path, metavar="FILE", help="one number for each row")
    certify.add_argument("--w", type=Path, metavar="FILE", help="one number for each feature")
    certify.add_argument("--b", help="the intercept, or a file with it (default: the best one)")
    add = certify.add_argument_group("a LIBSVM or LIBLINEAR model").add_argument
    add("--model", type=Path, metavar="FILE", help="the model file; it gives type and kernel")
    add("--nu", type=_positive, help="svm-train's -n (default: 0.5)")
    add("--epsilon", type=float, metavar="E", help="svm-train's -p (default: 0.1)")
    _add_shared(certify)

    command("cases", "Print small hard problems with their exact answers, as JSON.", None)

    notebooks = command("notebooks", "Copy the course into a folder, and overwrite nothing.", None)
    notebooks.add_argument("folder", type=Path, metavar="FOLDER", help="made if it does not exist")
    notebooks.add_argument(
        "--student", action="store_true", help="leave out the solutions and the stored outputs"
    )
    return parser.parse_args(_attach_negatives(argv))


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument(
        "--rtol",
        type=_positive,
        default=DEFAULT_RTOL,
        metavar="R",
        help="the relative tolerance (default: %(default)g)",
    )

    add = parser.add_argument_group("the problem").add_argument
    add("--C", type=float, help="the cost of slack; inf is the hard margin (default: 1)")
    add("--kernel", type=_kernel_name, choices=_KERNELS, help="default: linear")
    add("--gamma", type=_positive, metavar="G", help="default: 1/features; 1 for polynomial")
    add("--sigma", type=_positive, metavar="S", help="the Gaussian's width; gamma = 1/(2 sigma^2)")
    add("--degree", type=int, metavar="P", help="of the polynomial kernel (default: 3)")
    add("--coef0", type=float, metavar="R", help="of polynomial and sigmoid kernels (default: 0)")
    add(
        "--standardize",
        "--standardise",
        action="store_true",
        help="give each feature mean 0 and variance 1",
    )

    add = parser.add_argument_group("reading the file").add_argument
    add("--label", metavar="COLUMN", help="a name, or a number from 1 (default: the last)")
    add("--columns", nargs="+", metavar="COLUMN", help="the features: names, numbers, or like 3-6")
    add("--classes", nargs="+", metavar="LABEL", help="the two classes to keep")
    add("--drop-incomplete", action="store_true", help="leave out rows with a missing value")
    add("--header", action=argparse.BooleanOptionalAction, help="default: told from the cells")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , (default: likewise)")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")


def _kernel_name(text: str) -> str:
    return _LIBSVM_NAMES.get(text.lower(), text.lower())


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive, finite number such as 0.5")


def _attach_negatives(argv: Sequence[str]) -> list[str]:
    """Turn `--b -1e-3` into `--b=-1e-3`: argparse mistakes -1e-3, or -1,1, for an option."""
    words: list[str] = []
    for word in argv:
        negative = word[:1] == "-" and word[1:2] in tuple(".0123456789")
        option = words[-1] if words else ""
        if negative and (option in ("--b", "--coef0") or (option == "--classes" and "," in word)):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words
