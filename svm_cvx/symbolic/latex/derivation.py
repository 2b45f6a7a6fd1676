"""The derivation of a dual, step by step."""

from __future__ import annotations

from collections.abc import Iterator

from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.duality.lagrangian import Step
from svm_cvx.symbolic.expressions.description import Constraint
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.blackboard import Blackboard, aligned, wrapped
from svm_cvx.symbolic.latex.monomials import Sum
from svm_cvx.symbolic.latex.symbols import symbol, text


def lecture(board: Blackboard, derivation: Derivation) -> Typeset:
    """Return the steps from a problem to its dual, and back."""
    lagrangian = derivation.lagrangian
    description = lagrangian.description
    # A square of one variable is simply differentiated. Every other atom gets a multiplier.
    squares = [step for x in description.variables if (step := derivation.removed_square(x))]
    steps = [step for step in lagrangian.steps if step not in squares]
    extreme = "least" if description.sign > 0 else "greatest"
    parts = {
        "The problem": board.problem(description),
        "Each non-linear term is a maximum over a new multiplier": _block(
            [line for step in steps for line in _as_maximum(board, step)]
        ),
        "The Lagrangian": _lagrangian(board, derivation, steps),
        f"Stationarity: where L is {extreme} in the problem's own variables": _block(
            board.stationarity(lagrangian.explicit_slopes(squares))
        ),
        "Substitute into L": _block(list(_substitutions(board, derivation))),
        "The dual": board.problem(derivation.dual),
        "From the dual's answer back to the problem's": _block(list(_way_back(board, derivation))),
    }
    shown = [(title, body) for title, body in parts.items() if body]
    lines = [
        rf"& \textbf{{{number}. {title}}} \\[1ex]" + "\n" + rf"& \qquad {body}"
        for number, (title, body) in enumerate(shown, start=1)
    ]
    return Typeset("\\begin{aligned}\n" + " \\\\[3ex]\n".join(lines) + "\n\\end{aligned}")


def _block(lines: list[str]) -> str:
    return aligned({"": lines}, gap="") if lines else ""


def _as_maximum(board: Blackboard, step: Step) -> list[str]:
    atom, conjugate = board.conjugate(step)
    over = rf"\max_{{{board.names(step.variables)}}}"
    conditions = r",\quad ".join(board.relation(c) for c in step.conditions)
    lines = [r"\rule{0pt}{4ex}" + atom, rf"\quad = {over} {m.bracket(conjugate)}"]
    return [*lines, rf"\qquad {text('subject to')} \ \ {conditions}"] if conditions else lines


def _lagrangian(board: Blackboard, derivation: Derivation, steps: list[Step]) -> str:
    """Write L, with each maximum replaced by what it is the maximum of."""
    lagrangian = derivation.lagrangian
    description, sign = lagrangian.description, lagrangian.description.sign
    replaced = {step.atom for step in steps}

    def rest(expr: Expr) -> Expr:
        return expr.only(lambda term: not (isinstance(term.leaf, Atom) and term.leaf in replaced))

    terms: Sum = board.writer.entry(rest(description.objective), (), frozenset())
    for step in steps:
        own = [t for _, e, weight in step.weighted for t in board.inner(weight, rest(e))]
        terms += m.scaled(own + board.writer.entry(step.added, (), frozenset()), sign)
    lines, signs = wrapped(terms), []
    for constraint in description.effective_constraints:
        multiplier = lagrangian.weights[constraint.name].bare
        assert isinstance(multiplier, Variable)
        linear = Constraint(
            constraint.name, rest(constraint.left), constraint.relation, rest(constraint.right)
        )
        if linear.expr.terms:
            plus = (sign > 0) == (constraint.relation == "==")
            term = board.priced(linear, multiplier.name, summed=True)
            lines.append(rf"{{}} {'+' if plus else '-'} {term} && {text(f'({constraint.name})')}")
        signs += [board.relation(r) for r in lagrangian.conditions if r.left.bare is multiplier]
    signs_line = r",\quad ".join(dict.fromkeys(signs))
    return aligned({"L =": lines, text("with"): [signs_line]}, gap=r"\ {}")


def _substitutions(board: Blackboard, derivation: Derivation) -> Iterator[str]:
    """Say what each stationarity equation does to L."""
    lagrangian = derivation.lagrangian
    rows = {c.name: c for c in derivation.dual.effective_constraints}
    for x in derivation.stationarity:
        _, removed, value, absorbed, name = derivation.stationarity[x]
        its_terms = rf"{text('the terms in')} \ {symbol(x.name)} \ "
        if removed is None or value is None:
            if name:
                kept = rf"{board.relation(rows[name])} \ {text('stays as a constraint')}"
                yield rf"{its_terms} {text('vanish, and')} \ {kept}"
            continue
        u = Expr.of(removed.unknown)
        if absorbed:
            mu, best = symbol(absorbed.unknown.name), _formula(board, derivation, x)
            yield rf"{text('the best')} \ {mu} \ge 0 \ {text('makes')} \ {best}"
        if square := derivation.removed_square(x):
            constants = (t.pull_back(u) for t in square.atom.args[0].terms if t.leaf is None)
            gained = sum(constants, square.added).substitute(removed.unknown, value)
            gained *= lagrangian.description.sign
            yield rf"{its_terms} {text('add up to')}"
            yield from (
                r"\qquad " + line for line in wrapped(board.writer.entry(gained, (), frozenset()))
            )
            continue
        equation = board.relation(Constraint("", u, "==", value))
        yield rf"{its_terms} {text('vanish, and')} \ {equation}"
        if name in rows:
            sign, becomes = (
                board.relation(Constraint("", u, ">=", Expr(u.shape))),
                board.relation(rows[name]),
            )
            yield rf"\qquad {text('which turns')} \ {sign} \ {text('into')} \ {becomes}"


def _way_back(board: Blackboard, derivation: Derivation) -> Iterator[str]:
    for x in derivation.stationarity:
        yield _formula(board, derivation, x)


def _formula(board: Blackboard, derivation: Derivation, x: Variable) -> str:
    """Give x outright where a square allows it, or else by the dual's own multipliers."""
    if (explicit := derivation.explicit_formula(x)) is not None:
        return board.relation(Constraint("", explicit[0], "==", explicit[1]))
    formula = derivation.formulas[x]
    blocks = {unknown: block for block, unknown in derivation.symbols.items()}
    used = [term.leaf for term in formula.terms if isinstance(term.leaf, Variable)]
    if not all(isinstance(blocks.get(leaf), str) for leaf in used):
        return rf"{symbol(x.name)} \ {text('is the one that minimises L, given the multipliers')}"
    if isinstance(formula.bare, Variable):
        return rf"{symbol(x.name)} = {text(f'the multiplier of ({blocks[formula.bare]})')}"
    meanings = []
    for k, leaf in enumerate(dict.fromkeys(used), start=1):
        named = Variable(
            "pi" if len(set(used)) == 1 else f"pi_{k}", leaf.cvxpy, leaf.space, leaf.per_feature
        )
        formula = formula.substitute(leaf, Expr.of(named))
        meanings.append(rf"{symbol(named.name)} \ {text(f'of ({blocks[leaf]})')}")
    equation = board.relation(Constraint("", Expr.of(x), "==", formula))
    with_them = rf", \ {text('with the multiplier' + 's' * (len(meanings) > 1))} \ " * bool(
        meanings
    )
    return equation + with_them + r", \ ".join(meanings)
