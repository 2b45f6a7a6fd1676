"""Exercises on paper: LaTeX for a problem sheet, and for its key."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from svm_cvx.core.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial
from svm_cvx.core.kernels.base import Product, Scaled, Sum
from svm_cvx.datasets.picture import picture
from svm_cvx.datasets.sampler import exact_gram
from svm_cvx.datasets.solved_problem import SolvedProblem
from svm_cvx.datasets.worked_answer import number, table, worked_steps

# These packages come with every LaTeX. The figures need none.
_PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1.5ex}
\raggedbottom"""

# α depends on how the objective is scaled, and books differ in that.
_CONVENTIONS = r"""The soft margin minimises $\tfrac12 \lVert w \rVert^2 + C \sum_i \xi_i$
subject to $y_i f(x_i) \ge 1 - \xi_i$, whose multiplier is $\alpha_i$, and $\xi_i \ge 0$.
The hard margin has $\xi = 0$."""

# A setting such as γ or C is written as a fraction if one with a denominator up to this equals it.
_LARGEST_DENOMINATOR = 1000


def document(tasks: Sequence[SolvedProblem], solutions: bool) -> str:
    """Return a whole .tex file. In a key, each exercise starts a page."""
    title = "Support vector machines: " + ("solutions" if solutions else "problem sheet")
    parts = [
        rf"\subsection*{{Exercise {k}}}" + "\n" + exercise_latex(task, solutions)
        for k, task in enumerate(tasks, start=1)
    ]
    body = ("\n\\newpage\n" if solutions else "\n\n").join(parts)
    heading = rf"\section*{{{title}}}"
    lines = [_PREAMBLE, r"\begin{document}", heading, _CONVENTIONS, body, r"\end{document}"]
    return "\n".join(lines) + "\n"


def exercise_latex(task: SolvedProblem, solution: bool) -> str:
    """Return the question and its points beside their figure, and then perhaps the answer."""
    rows = [
        [str(i), f"({x[0]}, {x[1]})", f"{label:+d}"]
        for i, (x, label) in enumerate(zip(task.X, task.y, strict=True))
    ]
    lines = [
        r"\noindent\begin{minipage}[t]{0.56\linewidth}\vspace{0pt}\raggedright",
        _question(task),
        rf"\[ {table(['i', 'x_i', 'y_i'], rows)} \]",
        r"\end{minipage}\hfill",
        r"\begin{minipage}[t]{0.42\linewidth}\vspace{0pt}\centering",
        picture(task, solution),
        r"\end{minipage}\par",
    ]
    steps = worked_steps(task) if solution else {}
    for k, (title, formulas) in enumerate(steps.items(), start=1):
        # Formulas in running text, since there LaTeX breaks a long one into lines.
        body = "\\\\*[0.5ex]\n".join([rf"\textbf{{{k}. {title}}}", *(f"${f}$" for f in formulas)])
        lines += ["", rf"{{\small\raggedright\renewcommand{{\arraystretch}}{{1.25}} {body}\par}}"]
    return "\n".join(lines) + "\n"


def _question(task: SolvedProblem) -> str:
    is_linear = task.w is not None
    wanted = r"$w$, $b$ and $\alpha$" if is_linear else r"$\alpha$ and $b$"
    margin = "the hard margin"
    if math.isfinite(task.C):
        margin = f"the soft margin with $C = {_setting(task.C)}$"
    if is_linear:
        return rf"Find {wanted} for {margin}, where $f(x) = w^\top x + b$."
    model = r"$f(x) = \sum_j \alpha_j y_j K(x_j, x) + b$"
    if formula := _formula(task.kernel):
        return rf"Find {wanted} for {margin}, where {model} and \[ K(x, z) = {formula}. \]"
    # A kernel that is a Python function can be given only by its values.
    names = [f"x_{i}" for i in range(len(task.X))]
    gram = exact_gram(task.kernel, task.X) or []
    rows = [[name, *map(number, row)] for name, row in zip(names, gram, strict=True)]
    values = rf"{{\scriptsize\arraycolsep=3pt \[ {table(['K', *names], rows)} \]}}"
    return f"Find {wanted} for {margin}, where {model} and $K$ has these values. {values}"


def _formula(kernel: Kernel) -> str | None:
    """Return K(x, z) in LaTeX, if the kernel has a formula."""
    match kernel:
        case Linear():
            return r"x^\top z"
        case Polynomial(degree=degree, gamma=gamma, coef0=coef0):
            constant = f" {'+' if coef0 > 0 else '-'} {_setting(abs(coef0))}" if coef0 else ""
            return rf"\left({_factor(gamma)}x^\top z{constant}\right)^{{{degree}}}"
        case Gaussian(gamma=gamma):
            return _exponential(gamma, r"\lVert x - z \rVert^2")
        case Laplacian(gamma=gamma):
            return _exponential(gamma, r"\lVert x - z \rVert_1")
        case Scaled(factor=factor, kernel=inner) if formula := _formula(inner):
            return rf"{_setting(factor)} \left({formula}\right)"
        case Sum() | Product():
            left, right = _formula(kernel.left), _formula(kernel.right)
            if left and right:
                is_sum = isinstance(kernel, Sum)
                return (
                    f"{left} + {right}" if is_sum else rf"\left({left}\right)\left({right}\right)"
                )
    return None


def _exponential(gamma: float, distance: str) -> str:
    """Write exp(−γ·distance) as a power of exp(γ), which is a fraction in an exercise."""
    base = _setting(math.exp(gamma))
    return (base if base.isdigit() else rf"\left({base}\right)") + f"^{{-{distance}}}"


def _factor(value: float) -> str:
    return "" if value == 1 else rf"{_setting(value)} \, "


def _setting(value: float) -> str:
    near = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return number(near) if math.isclose(near, value) else f"{value:.15f}".rstrip("0")
