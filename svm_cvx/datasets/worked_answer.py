"""An exercise's answer, step by step as on paper, in LaTeX and exact fractions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from svm_cvx.core.tables import Typeset
from svm_cvx.datasets.sampler import exact_gram
from svm_cvx.datasets.solved_problem import SolvedProblem


def worked_answer(task: SolvedProblem) -> Typeset:
    """Return all the steps as one formula."""
    blocks = [
        " \\\\[0.7ex]\n".join([rf"& \textbf{{{k}. {title}}}", *(rf"& \qquad {s}" for s in lines)])
        for k, (title, lines) in enumerate(worked_steps(task).items(), start=1)
    ]
    return Typeset("\\begin{aligned}\n" + " \\\\[2ex]\n".join(blocks) + "\n\\end{aligned}")


def worked_steps(task: SolvedProblem) -> dict[str, list[str]]:
    """Guess the active set, solve the KKT equations for it, and verify the guess.

    Return the formulas of each step, by its title.
    """
    K, y, alpha = np.array(exact_gram(task.kernel, task.X)), task.y, task.alpha
    coef = np.array(alpha) * y
    margins = (K @ coef + task.b) * y
    support = [i for i, a in enumerate(alpha) if a]
    free = [i for i in support if margins[i] == 1]
    bounded = [i for i in support if margins[i] < 1]
    product = r"K(x_j, x_i)" if task.w is None else r"x_j^\top x_i"

    roles = [rf"\text{{On their margins: }} {_points(free)}"]
    if bounded:
        C = number(alpha[bounded[0]])
        roles.append(rf"\text{{With slack, so }} \alpha_i = C = {C} \text{{: }} {_points(bounded)}")
    if rest := [i for i in range(len(y)) if i not in support]:
        roles.append(
            rf"\text{{Beyond their margins, so }} \alpha_i = 0 \text{{: }} {_points(rest)}"
        )

    gram = table(
        [product, *(f"x_{j}" for j in support)],
        [[f"x_{i}", *map(number, K[i, support])] for i in free],
    )

    def expansion(factors: Sequence[Fraction]) -> list[tuple[Fraction, str]]:
        """Return the terms of Σ factorⱼαⱼyⱼ, with a symbol for each free α."""
        constants = [(factors[j] * coef[j], "") for j in bounded]
        return [*((factors[j] * y[j], rf"\alpha_{j}") for j in free), *constants]

    equations = [rf"f(x_i) = \textstyle\sum_j \alpha_j y_j \, {product} + b"]
    equations += [f"f(x_{i}) = {_sum([*expansion(K[i]), (1, 'b')])} = {y[i]}" for i in free]
    balance = _sum(expansion([Fraction(1)] * len(y)))
    equations.append(rf"\textstyle\sum_j \alpha_j y_j = {balance} = 0")

    found = [rf"\alpha_{i} = {number(alpha[i])}" for i in free]
    answer = [r", \quad ".join([*found, f"b = {number(task.b)}"])]
    if task.w is not None:
        terms = _sum((coef[i], _vector(task.X[i])) for i in support)
        answer.append(rf"w = \textstyle\sum_j \alpha_j y_j x_j = {terms} = {_vector(task.w)}")

    return {
        "Guess each point's role": roles,
        "Work out the kernel's values" if task.w is None else "Work out the inner products": [gram],
        "Put those points on their margins, and balance the classes": equations,
        "Solve": answer,
        "Test the guess": _kkt_check(task, margins),
        "The two objectives agree": _objectives(task, coef @ K @ coef, margins),
    }


def _kkt_check(task: SolvedProblem, margins: Sequence[Fraction]) -> list[str]:
    rows = [[r"\alpha_i", *map(number, task.alpha)], ["y_i f(x_i)", *map(number, margins)]]
    rule = r"\alpha_i \ge 0 \text{ and } y_i f(x_i) \ge 1 \text{ for every point.}"
    if math.isfinite(task.C):
        rows.append([r"\xi_i", *(number(max(1 - m, Fraction(0))) for m in margins)])
        rule = r"0 \le \alpha_i \le C \text{, and only the points with } \alpha_i = C"
        rule += r" \text{ have slack.}"
    return [table(["i", *map(str, range(len(margins)))], rows), rule]


def _objectives(
    task: SolvedProblem, squared_norm: Fraction, margins: Sequence[Fraction]
) -> list[str]:
    half, total = number(squared_norm / 2), number(sum(task.alpha))
    regulariser = r"\tfrac12 \lVert w \rVert^2"
    primal = f"P = {regulariser} = {half}"
    if math.isfinite(task.C):
        slack = sum(max(1 - m, Fraction(0)) for m in margins)
        C = max(task.alpha)
        primal = rf"P = {regulariser} + C \textstyle\sum_i \xi_i = {half} + {number(C)} \cdot "
        primal += f"{number(slack)} = {number(squared_norm / 2 + C * slack)}"
    return [
        rf"\lVert w \rVert^2 = \textstyle\sum_i \alpha_i y_i f(x_i) = {number(squared_norm)}",
        primal,
        rf"D = \textstyle\sum_i \alpha_i - {regulariser} = {total} - {half} = "
        + number(task.objective),
    ]


def number(value: Fraction | int) -> str:
    """Write an integer or a fraction."""
    if value.denominator == 1:
        return str(value)
    return "-" * (value < 0) + rf"\frac{{{abs(value.numerator)}}}{{{value.denominator}}}"


def _vector(values: Iterable[Fraction | int]) -> str:
    return rf"\left({', '.join(map(number, values))}\right)"


def _points(indices: Iterable[int]) -> str:
    return ", ".join(f"x_{i}" for i in indices)


def _sum(terms: Iterable[tuple[Fraction | int, str]]) -> str:
    """Write a sum of multiples of symbols. An empty symbol stands for 1."""
    text = ""
    for factor, symbol in terms:
        if factor:
            size = "" if abs(factor) == 1 and symbol else number(abs(Fraction(factor)))
            text += f" {'-' if factor < 0 else '+'} {size}{symbol}"
    return text.removeprefix(" +").strip()


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Write an array with a header, and with a rule after its first column."""
    body = r" \\[0.5ex] ".join(" & ".join(row) for row in rows)
    columns = "c|" + "r" * (len(header) - 1)
    return rf"\begin{{array}}{{{columns}}} {' & '.join(header)} \\ \hline {body} \end{{array}}"
