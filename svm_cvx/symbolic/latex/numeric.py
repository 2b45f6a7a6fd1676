"""A small problem with its numbers filled in, one line for each entry of each constraint."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svm_cvx.core.arrays import EPS, dense
from svm_cvx.core.errors import TooLargeError
from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import positions
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.atoms import root, squared
from svm_cvx.symbolic.latex.blackboard import AND, Blackboard, cone
from svm_cvx.symbolic.latex.constraints import RELATIONS, label
from svm_cvx.symbolic.latex.domains import unstated
from svm_cvx.symbolic.latex.layout import LINE, Line, aligned, width
from svm_cvx.symbolic.latex.monomials import Monomial, Rank, Sum
from svm_cvx.symbolic.latex.symbols import text

# A longer vector, written out, no longer fits a blackboard.
MOST_ENTRIES = 12


def written_out(board: Blackboard, description: Description) -> Typeset:
    """Return the problem. Entries are numbered from 1."""
    evaluator = Evaluator(description)
    arrays = [*map(Expr.of, description.variables), *description.blocks.values()]
    if (longest := max(map(evaluator.length, arrays), default=0)) > MOST_ENTRIES:
        raise TooLargeError(
            f"latex(numbers=True) writes out variables and constraints of up to {MOST_ENTRIES} "
            f"entries; this problem has one of {longest:,}. Use fewer points, or latex()."
        )
    writer = _NumericWriter(board, evaluator)
    lines = [line for c in description.constraints for line in writer.constraint(c)]
    implied = unstated(description, board.glossary.symmetries)
    domain = [line for c in implied for line in writer.constraint(c)]
    variables = description.in_written_order
    over = ", ".join(board.glossary.variable(_name(x)) for x in variables)
    (objective,) = writer.entries(description.objective)
    head = board.head(description.sign, over, [Line(m.source(objective))])
    return aligned({**head, text("subject to"): lines, text("domain"): domain})


class _NumericWriter:
    def __init__(self, board: Blackboard, evaluator: Evaluator) -> None:
        self.board, self.evaluator = board, evaluator

    def constraint(self, c: Constraint | Cone) -> list[Line]:
        if isinstance(c, Cone):
            args = (", ".join(map(m.source, self.entries(arg))) for arg in c.args)
            lines = [rf"({'; '.join(args)}) \in {cone(c)}"]
        elif E := c.semidefinite:
            E = E if self.board.glossary.symmetries.holds(E) else (E + E.transposed()) / 2
            entries, n = list(map(m.source, self.entries(E))), E.shape[-1]
            rows = "; ".join(", ".join(entries[k : k + n]) for k in range(0, len(entries), n))
            lines = [rf"[{rows}] \succeq 0"]
        else:
            pairs = zip(self.entries(c.left), self.entries(c.right), strict=True)
            lines = [f"{m.source(a)} {RELATIONS[c.relation]} {m.source(b)}" for a, b in pairs]
            lines = [AND.join(lines)] if max(map(width, lines)) < LINE / 5 else lines
        return [Line(lines[0], label([c])), *map(Line, lines[1:])]

    def entries(self, expr: Expr) -> list[Sum]:
        """Return each entry as a sum, with like terms collected."""
        result: list[dict[Monomial, float]] = [{} for _ in range(self.evaluator.length(expr))]
        for term in expr.terms:
            leaves = self._leaf(term.leaf)
            for entry, row in zip(result, dense(self.evaluator.coefficients(term)), strict=True):
                for k in np.flatnonzero(row):
                    for part in leaves[k]:
                        key = part._replace(coef=1.0)
                        entry[key] = entry.get(key, 0.0) + float(row[k]) * part.coef
        return [[key._replace(coef=c) for key, c in entry.items() if c] for entry in result]

    def _leaf(self, leaf: Variable | Atom | None) -> list[Sum]:
        if leaf is None:
            return [[Monomial()]]
        if isinstance(leaf, Variable):
            flat = np.arange(self.evaluator.length(Expr.of(leaf))).reshape(leaf.shape)
            indices = ([str(i + 1) for i in at] for at in np.ndindex(flat.shape))
            names = (self.board.glossary.variable(_name(leaf), at) for at in indices)
            return [m.single(Rank.VARIABLE, name) for name in names]
        args, writer = [self.entries(arg) for arg in leaf.args], self.board.writer
        if leaf.elementwise:
            return [writer.elementwise(leaf, list(entry)) for entry in zip(*args, strict=True)]
        if leaf.name.startswith("sum_squares"):
            total = self._squared_norm(leaf.args[0], args[0])
            return [m.over(total, args[1][0]) if args[1:] else total]
        if math.prod(leaf.shape) > 1 and (leaf.axis is None or leaf.shape == leaf.args[0].shape):
            whole = writer.operator(leaf, [entry for arg in args for entry in arg])
            return [
                m.single(Rank.BRACKET, f"{whole}_{{{k + 1}}}") for k in positions(leaf.shape).flat
            ]
        groups = leaf.spread.index.ravel()
        members = (
            [args[0][j] for j in np.flatnonzero(groups == k)] for k in range(groups.max() + 1)
        )
        return [
            self._reduced(leaf, group + [e for arg in args[1:] for e in arg]) for group in members
        ]

    def _reduced(self, atom: Atom, entries: list[Sum]) -> Sum:
        sizes = [m.bars(entry) for entry in entries]
        if atom.name == "norm1":
            return [term for size in sizes for term in m.single(Rank.BRACKET, size)]
        if atom.name == "norm2":
            return root([term for entry in entries for term in squared(entry)])
        if atom.name in ("max", "norm_inf"):
            listed = sizes if atom.name == "norm_inf" else map(m.source, entries)
            written = r"\max" + m.bracket(", ".join(listed))
        else:
            written = self.board.writer.operator(atom, entries)
        return m.single(Rank.BRACKET, written)

    def _squared_norm(self, expr: Expr, entries: list[Sum]) -> Sum:
        """Multiply the square out, which is the form in which one differentiates it by hand."""
        parts = list(dict.fromkeys(t._replace(coef=1.0) for entry in entries for t in entry))
        A = np.zeros((len(entries), len(parts)))
        for row, entry in zip(A, entries, strict=True):
            for term in entry:
                row[parts.index(term._replace(coef=1.0))] = term.coef
        G: Any = np.eye(len(entries))
        if expr.space:
            G = np.kron(dense(self.evaluator.gram(expr.space)), np.eye(math.prod(expr.shape[1:])))
        Q, sizes = A.T @ G @ A, np.abs(A).T @ np.abs(G) @ np.abs(A)
        terms: Sum = []
        for i, j in zip(*np.nonzero(np.triu(np.abs(Q) > 4 * EPS * sizes)), strict=True):
            product = m.product([parts[i]], [parts[j]])
            product = squared([parts[i]]) if i == j and parts[i].factors else product
            terms += m.scaled(product, float(Q[i, j]) * (1 if i == j else 2))
        return terms


def _name(x: Variable) -> str:
    """A vector in feature space is written by its coefficients."""
    if not x.space:
        return x.name
    return "beta" + x.name[1:] if x.function else str(x.cvxpy.name())
