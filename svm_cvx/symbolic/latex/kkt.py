"""The KKT conditions. A non-linear term has a multiplier of its own, which is its derivative."""

from __future__ import annotations

from collections.abc import Mapping

from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.duality.lagrangian import Lagrangian
from svm_cvx.symbolic.duality.names import multiplier_names
from svm_cvx.symbolic.duality.steps import Step
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.cones import symmetry
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import (
    Gather,
    Map,
    MatMul,
    Scale,
    Scatter,
    is_scalar_factor,
)
from svm_cvx.symbolic.expressions.terms import Expr, Term, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.atoms import logarithm
from svm_cvx.symbolic.latex.blackboard import AND, NONE_USED, Blackboard, cone, like
from svm_cvx.symbolic.latex.glossary import dotted
from svm_cvx.symbolic.latex.layout import LINE, Line, width
from svm_cvx.symbolic.latex.matrix_notation import Index
from svm_cvx.symbolic.latex.monomials import Monomial, Rank, Sum
from svm_cvx.symbolic.latex.symbols import sentence, text

# An argument that is wider than this many ems is given a letter, since each case repeats it.
_WIDEST_ARGUMENT = 4.0


def kkt(board: Blackboard, description: Description) -> Typeset:
    """Return the four groups of conditions, and the derivatives of the non-linear terms."""
    if not (description.variables or description.constraints):
        return board.display({"": [Line(text("The problem is constant, and has no conditions."))]})
    derivatives: list[Line] = []
    if obstacles(description):
        equations = [Line(rf"0 \in \partial {board.L}")]
    else:
        lagrangian = Lagrangian(description)
        description, slopes = lagrangian.description, lagrangian.explicit_slopes()
        # The Z of X ⪰ 0 has a skew part, for X = Xᵀ. Here Z is symmetric, as CVXPY reports it, so
        # only the symmetric part of ∂L/∂X is 0.
        cones = [step for step in lagrangian.steps if step.atom.name == "psd"]
        board.glossary.symmetries.note(symmetry("", Expr.of(s.variables[0])) for s in cones)
        board.glossary.symmetries.note(lagrangian.conditions)
        symmetric = {t.leaf for s in cones if s.atom.parameters[0] for t in s.atom.args[0].terms}
        equations = [stationarity(board, x, slopes, symmetric=x in symmetric) for x in slopes]
        steps = [s for s in lagrangian.steps if not (s.is_explicit or s.atom.name == "psd")]
        derivatives = [line for step in steps for line in _derivative(board, step)]
    names = multiplier_names(description)[0]
    inequalities = [c for c in description.constraints if getattr(c, "relation", "") != "=="]
    signs = AND.join(_sign(board, c, names[c.name]) for c in inequalities)
    products = (board.weighted(c, names[c.name], summed=False) for c in inequalities)
    return board.display(
        {
            text("stationarity"): equations,
            text("derivatives of the non-linear terms"): derivatives,
            text("feasibility"): board.lines(description.constraints),
            **board.domain(description),
            text("multiplier signs"): [Line(signs)] * bool(signs),
            text("complementary slackness"): [Line(f"{m.source(p)} = 0") for p in products],
        }
    )


def stationarity(
    board: Blackboard, x: Variable, slopes: Mapping[Variable, Expr], *, symmetric: bool = False
) -> Line:
    """Return ∂L/∂x = 0 or, for a `symmetric` x, the symmetric part of that."""
    sides = _sides(slopes[x], x)
    if symmetric and not all(map(board.glossary.symmetries.holds, sides)):
        index: Index = ()
        left, right = (board.writer.symmetric_part(side, NONE_USED) for side in sides)
    else:
        index, (left, right) = board.side_by_side(*sides, whole=True)
    at = board.glossary.variable(x, index if x.per_feature else dotted(index))
    return Line(f"{m.source(left)} = {m.source(right)}", rf"(\partial {board.L} / \partial {at})")


def conjugate(board: Blackboard, step: Step) -> tuple[str, str]:
    """Return both sides of λ·g(e) = ⟨u, e⟩ − λ·g*(u/λ)."""
    linear = [t for _, e, weight in step.weighted for t in board.inner(weight, e)]
    term = Expr.of(step.atom)
    if step.weight.is_constant:
        atom = board.scalar((term * step.weight).total())
    else:
        atom = board.inner(step.weight, term, whole=False)
    return m.source(atom), m.source(linear + board.scalar(step.added))


def _sign(board: Blackboard, c: Constraint | Cone, multiplier: str) -> str:
    if isinstance(c, Cone):
        return rf"{board.glossary.variable(multiplier)} \in {cone(c)}^*"
    if c.semidefinite:
        return rf"{board.glossary.variable(multiplier)} \succeq 0"
    return board.relation(Constraint("", like(c.expr, multiplier), ">=", Expr(c.expr.shape)))


def _derivative(board: Blackboard, step: Step) -> list[Line]:
    """Give the step's multiplier u outright, or by cases, or else as a subgradient.

    u is a subgradient of λ·g at e exactly if it attains the maximum in `conjugate`.
    """
    lines = _by_cases(board, step) if len(step.variables) == 1 else []
    if lines and width(lines[0].formula) < LINE - 1:
        return lines
    conditions = board.conditions(step.conditions)
    return [Line(" = ".join(conjugate(board, step))), *[Line(conditions)] * bool(conditions)]


def _by_cases(board: Blackboard, step: Step) -> list[Line]:
    atom, writer = step.atom, board.writer
    (multiplier,) = (each for each in step.lagrangian.multipliers if each.origin is step)
    u, e, name = Expr.of(multiplier.variable), multiplier.weighs, atom.name
    is_one_sided = step.weighted[0][0] != (atom.key, 0) and name != "maximum"  # g(max(0, e))
    is_norm = name == "norm2" and atom.axis is None and not is_one_sided
    if name == "maximum":
        e = atom.args[0] - atom.args[1]
    elif name in ("log", "power"):  # the multiplier is that of −e
        e = atom.args[0]
    if e.space or not (atom.elementwise or is_norm or name == "norm1"):
        return []

    index = tuple(None if is_norm and i else i for i in writer.letters(e, NONE_USED))

    def entry(expr: Expr) -> Sum:
        is_whole = is_norm and expr.shape
        return (
            writer.listed(expr, NONE_USED)
            if is_whole
            else writer.entry(expr, index[: len(expr.shape)], NONE_USED)
        )

    where, argument = [], entry(e)
    if width(m.source(argument)) > _WIDEST_ARGUMENT:
        short = entry(like(e, board.glossary.new_variable(step, "erzq")))
        where, argument = (
            [Line(sentence("with $", f"{m.source(short)} = {m.source(argument)}"))],
            short,
        )
    weight = entry(step.weight if is_norm else step.spread(step.weight))
    at, zero = m.source(argument), Expr(e.shape)

    def times(factor: float | Sum) -> str:
        terms = m.product(weight, factor) if isinstance(factor, list) else m.scaled(weight, factor)
        return m.source(terms if factor else [])

    def kink(above: float, below: float) -> list[tuple[str, str]]:
        low, high = sorted([above, below])
        between = sentence("any value in $", f"[{times(low)}, {times(high)}]")
        return [(times(above), f"{at} > 0"), (between, f"{at} = 0"), (times(below), f"{at} < 0")]

    match name:
        case "maximum":
            shares = dict(multiplier.sources)
            cases = kink(*(shares.get((atom.key, j), 0) for j in (0, 1)))
        case "abs" | "norm1":
            cases = kink(1, 0 if is_one_sided else -1)
        case "huber":
            M = board.scalar(atom.parameters[0])
            least, most = "0" if is_one_sided else m.source(m.scaled(M, -1)), m.source(M)
            cases = [
                (times(m.scaled(M, 2)), f"{at} > {most}"),
                (times(m.scaled(argument, 2)), rf"{least} \le {at} \le {most}"),
                (times(0 if is_one_sided else m.scaled(M, -2)), f"{at} < {least}"),
            ]
        case "norm2" if is_norm:
            size = m.bars(argument, "Vert") + "_F" * (index.count(None) > 1)
            unit = m.single(Rank.VECTOR, m.fraction(at, size))
            inside = sentence("any with $", board.conditions(step.conditions[-1:]))
            cases = [(times(unit), rf"{at} \ne 0"), (inside, f"{at} = 0")]
        case "square":
            cases = [
                (
                    times(m.scaled(entry(atoms.maximum(e, zero)) if is_one_sided else argument, 2)),
                    "",
                )
            ]
            where *= not is_one_sided
        case "exp":
            cases = [(times(m.single(Rank.BRACKET, r"\exp" + m.bracket(at))), "")]
        case "logistic":
            below = r"1 + \exp" + m.bracket(m.source(m.scaled(argument, -1)))
            cases = [(m.fraction(times(1), below), "")]
        case "log":
            cases = [(m.fraction(times(-1), at), "")]
        case "power" if (p := atom.parameters[0]) < 1:
            cases = [(times(m.scaled(writer.power(argument, p - 1), -float(p))), "")]
        case "rel_entr" if atom.args[1].as_number == 1:
            cases = [(times([Monomial(), *logarithm(argument)]), "")]
        case _:
            return []
    rows = r" \\ ".join(rf"{value} & \text{{if }} {condition}" for value, condition in cases)
    value = rf"\begin{{cases}} {rows} \end{{cases}}" if len(cases) > 1 else cases[0][0]
    return [Line(f"{m.source(entry(u))} = {value}"), *where]


def _sides(slope: Expr, x: Variable) -> tuple[Expr, Expr]:
    """Split ∂L/∂x = 0 into left = right.

    The left gets the data terms with their brackets, unless x is a weight vector; else x itself,
    as in w = Σαᵢyᵢxᵢ; then the terms with a data matrix; and last those that are not constant.
    """

    def outermost(term: Term) -> Map | None:
        return next((step for step in term.maps if not is_scalar_factor(step)), None)

    def is_x(term: Term) -> bool:
        return term.leaf is x and all(isinstance(step, Scale) for step in term.maps)

    with_data = slope.only(lambda term: any(isinstance(step, MatMul) for step in term.maps))
    brackets = [outermost(term) for term in with_data.terms]

    def beside_data(term: Term) -> bool:
        shifts = isinstance(outermost(term), Gather) and isinstance(brackets[0], MatMul)
        shifts |= isinstance(outermost(term), Scatter) and not getattr(term.leaf, "shape", True)
        return term.leaf is not None and (outermost(term) in brackets or shifts)

    if brackets and not slope.per_feature:
        left = slope.only(beside_data)
    elif slope.only(is_x).terms:
        left = slope.only(is_x)
    else:
        left = with_data if brackets else slope.only(lambda term: term.leaf is not None)
    left = Expr(left.shape, tuple(sorted(left.terms, key=lambda t: t not in with_data.terms)))
    sign = -1 if left.terms and left.terms[0].coef < 0 else 1
    right = sorted(((left - slope) * sign).terms, key=lambda term: term.coef < 0)
    return left * sign, Expr(slope.shape, tuple(right))
