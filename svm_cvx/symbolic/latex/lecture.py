"""The derivation of a dual, with every step that a student would have to hand in."""

from __future__ import annotations

from collections.abc import Iterator

from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.duality.steps import Step
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.terms import Expr, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.blackboard import AND, Blackboard, continued, like
from svm_cvx.symbolic.latex.kkt import conjugate, stationarity
from svm_cvx.symbolic.latex.layout import (
    LINE,
    UNBREAKABLE,
    Line,
    aligned,
    broken,
    environment,
    width,
)
from svm_cvx.symbolic.latex.monomials import Sum
from svm_cvx.symbolic.latex.symbols import sentence, text

_INDENT = r"\quad "

_REDUCTIONS = {
    "distance": "Multiply out the squared distances:",
    "group": "A multiplier that has some entries of its equation to itself is given by those:",
    "divisor": "By the constraints, the divisor is a constant:",
    "gap": "One multiplier stands only in bounds and in a fixed sum. A value for it exists exactly "
    "if, at its lower bound, the other bounds hold and the sum is not too large. So put",
}


class Lecture:
    """Writes one derivation. Each step is a list of lines."""

    def __init__(self, board: Blackboard, derivation: Derivation) -> None:
        self.board, self.derivation = board, derivation
        self.lagrangian = derivation.lagrangian
        self.description = self.lagrangian.description
        self.sign = self.description.sign
        # A square of one variable is simply differentiated. Every other atom gets a multiplier.
        found = {x: derivation.removed_square(x) for x in derivation.stationarity}
        self.squares = {x: step for x, step in found.items() if step}
        self.defined: set[str] = set()

    def typeset(self, original: Description, note: str) -> Typeset:
        """Return the steps from the problem to its dual, and back. `note` goes under the dual."""
        problem, derivation = self._problem, self.derivation
        rewritten = text(", ".join(self.lagrangian.rewritten).replace("_", " "))
        steps = [("The problem", problem(original))]
        if rewritten:
            intro = sentence("CVXPY writes $ with more variables and constraints.", rewritten)
            steps.append(("The same problem in cones", problem(self.description, intro)))
        elif expansions := list(self._reductions("distance")):
            steps.append(("The same problem, expanded", self._block(expansions)))
        steps += [
            ("The Lagrangian", self._block(self._lagrangian())),
            ("Each non-linear term as a maximum of linear ones", self._block(self._conjugates())),
            ("Collect the terms in each variable", self._block(self._collected())),
            ("The dual function", self._block(self._dual_function())),
            ("The dual", problem(derivation.dual, note)),
            ("From the dual's answer back to the problem's", self._block(self._way_back())),
        ]
        shown = [(title, body) for title, body in steps if body]
        rows = []
        for k, (title, body) in enumerate(shown, start=1):
            space = r"\rule{0pt}{4ex}" * (k > 1)
            rows += [rf"& {space}\textbf{{{k}. {title}}}", *(rf"& \quad {line}" for line in body)]
        return environment(rows)

    def _problem(self, description: Description, note: str = "") -> list[str]:
        written = self.board.problem(description, note)
        self.defined |= set(self.board.glossary.definitions)
        return [written]

    def _block(self, steps: Iterator[Line | str] | list[str]) -> list[str]:
        """Set the lines of one step, and define the letters that are new in it.

        Lines without labels stay separate rows, so that a page can end between them.
        """
        self.board.glossary.begin()
        lines = list(steps)
        if new := [line for line in self.board.glossary.definitions if line not in self.defined]:
            lines.append(sentence("where $", AND.join(new)))
            self.defined.update(new)
        if any(isinstance(line, Line) for line in lines):
            return [aligned({"": lines}, gap="")]
        return [piece for line in lines for piece in broken(str(line), LINE - 1)]

    def _lagrangian(self) -> Iterator[Line | str]:
        board = self.board
        first, *others = board.lagrangian_lines(self.description)
        yield f"{board.L} = {first.formula}"
        yield from (Line(_INDENT + formula, label) for formula, label in others)
        steps = [step for step in self.lagrangian.steps if step.atom.name != "psd"]
        of_atoms = {c.name for step in steps for c in step.conditions}
        if signs := [c for c in self.lagrangian.conditions if c.name not in of_atoms]:
            yield sentence("with $", board.conditions(signs))

    def _conjugates(self) -> Iterator[str]:
        """Write λ·g(e) as the maximum of ⟨u, e⟩ − λ·g*(u/λ), where g* is g's conjugate."""
        board = self.board
        steps = [s for s in self.lagrangian.steps if s not in self.squares.values()]
        steps = [step for step in steps if step.atom.name != "psd"]
        for step in steps:
            atom, linear = conjugate(board, step)
            over = board.names(step.variables)
            over = f"_{{{over}}}" * (width(over) < UNBREAKABLE)
            yield rf"{atom} = \max{over} {m.bracket(linear)}"
            if conditions := board.conditions(step.conditions):
                yield _INDENT + sentence("subject to $", conditions)
        if steps:
            new = board.names(u for step in steps for u in step.variables)
            words = "Put these in $ without the max, and count $ among the multipliers."
            yield sentence(words, board.L, new)

    def _collected(self) -> Iterator[Line | str]:
        board, constant = self.board, self.lagrangian.constant
        for step in self.squares.values():
            constant = _without(constant, step)
        sums = [(self._terms_in(x), x) for x in self.lagrangian.slopes]
        lines = [(terms, sentence("(terms in $", board.names([x])) + ")") for terms, x in sums]
        lines.append((board.scalar(constant * self.sign), text("(the rest)")))
        for k, (terms, label) in enumerate(line for line in lines if line[0]):
            yield Line(_INDENT + continued(terms) if k else f"{board.L} = {m.source(terms)}", label)

    def _terms_in(self, x: Variable) -> Sum:
        """Return the square of x, if it is differentiated, and x times its coefficient."""
        terms: Sum = []
        if step := self.squares.get(x):
            square = Expr.of(step.atom)
            is_constant = step.weight.is_constant
            weighted = self.board.scalar((square * step.weight).total()) if is_constant else None
            terms = weighted or self.board.inner(step.weight, square)
        return m.scaled(terms + self.board.inner(self._coefficient(x), Expr.of(x)), self.sign)

    def _coefficient(self, x: Variable) -> Expr:
        slope = self.lagrangian.slopes[x]
        slope = _without(slope, self.squares[x]) if x in self.squares else slope
        return Expr(slope.shape, tuple(sorted(slope.terms, key=lambda term: term.coef < 0)))

    def _dual_function(self) -> Iterator[Line | str]:
        board, derivation = self.board, self.derivation
        hidden = {step.variables[0] for step in self.squares.values()}
        multipliers = (each.variable for each in self.lagrangian.multipliers)
        name = board.glossary.letter("dual function", "ghqD")
        arguments, variables = (
            board.names(u for u in multipliers if u not in hidden),
            board.names(derivation.stationarity),
        )
        extreme, bound = (r"\inf", "lower") if self.sign > 0 else (r"\sup", "upper")
        extreme += f"_{{{variables}}}" * (width(variables) < UNBREAKABLE)
        function = f"{name}({arguments})" if arguments else name
        words = f"$ is a{'n' * (bound == 'upper')} {bound} bound on the optimum."
        yield sentence(words, f"{function} = {extreme} {board.L}")
        for x in derivation.stationarity:
            yield from self._quadratic(x, self.squares[x]) if x in self.squares else self._linear(x)
        yield from self._reductions("group", "divisor", "gap")
        yield sentence("Where all these conditions hold, what is left of $ is", board.L)
        yield f"{_INDENT}{name} = {m.source(board.scalar(derivation.dual.objective))}"

    def _quadratic(self, x: Variable, step: Step) -> Iterator[Line | str]:
        """Write the steps that minimise L over an x that occurs in a square λe².

        The minimum of λe² − ue is at e = u/(2λ), where the two terms are u²/(4λ) and −u²/(2λ).
        """
        board, (_, _, value, absorbed, _) = self.board, self.derivation.stationarity[x]
        assert value
        name, u = board.names([x]), step.variables[0]
        yield sentence("$ is quadratic in $. Its gradient is 0 where", board.L, name)
        yield _INDENT + stationarity(board, x, self.lagrangian.explicit_slopes([step])).formula
        constants = (t.pull_back(Expr.of(u)) for t in step.atom.args[0].terms if t.leaf is None)
        half, shift = (
            e.substitute(u, value) * self.sign for e in (step.added, sum(constants, Expr(())))
        )
        yield sentence("Substitute that into the terms in $:", name)
        yield _INDENT + m.source(self._terms_in(x))
        if half.terms:
            both = board.scalar(-half) + board.scalar(half * 2 + shift)
            yield f"{_INDENT}{_INDENT}= {m.source(both)}"
        yield f"{_INDENT}{_INDENT}= {m.source(board.scalar(half + shift))}"
        if absorbed and (explicit := self.derivation.explicit_formula(x)):
            mu = board.names([absorbed.variable]) + r" \ge 0"
            yield sentence("$ stands nowhere else. Its best value gives", mu)
            yield _INDENT + board.equation(*explicit)

    def _linear(self, x: Variable) -> Iterator[Line | str]:
        board, (_, removed, value, _, name) = self.board, self.derivation.stationarity[x]
        slope, its = self._coefficient(x), board.names([x])
        if not slope.terms:
            yield sentence("$ does not depend on $.", board.L, its)
            return
        extreme, limit = ("infimum", r"{-}\infty") if self.sign > 0 else ("supremum", r"{+}\infty")
        yield sentence(f"If the coefficient of $ is not 0, the {extreme} is $. So", its, limit)
        equation = board.relation(Constraint("", slope, "==", Expr(slope.shape)))
        if not (removed and value):
            yield _INDENT + equation
            return
        u = Expr.of(removed.variable)
        yield _INDENT + sentence("$, which gives $", equation, board.equation(u, value))
        for c in self.derivation.dual.effective_constraints:
            if c.name == name:
                sign = board.relation(Constraint("", u, ">=", Expr(u.shape)))
                yield _INDENT + sentence("and turns $ into $", sign, board.relation(c))

    def _reductions(self, *kinds: str) -> Iterator[str]:
        for kind in kinds:
            if found := [each for each in self.derivation.reductions if each.kind == kind]:
                yield text(_REDUCTIONS[kind])
                yield _INDENT + AND.join(self.board.equation(old, new) for _, old, new in found)

    def _way_back(self) -> Iterator[str]:
        """Write how to recover each primal variable: by a formula, or from a dual multiplier."""
        board, derivation = self.board, self.derivation
        constraints = {c.name: c for c in derivation.dual.effective_constraints}
        blocks = {symbol: block for block, symbol in derivation.symbols.items()}
        for x in derivation.stationarity:
            formula, its = derivation.formulas[x], board.names([x])
            leaves = (term.leaf for term in formula.terms if isinstance(term.leaf, Variable))
            symbols = {leaf: blocks[leaf] for leaf in leaves if leaf in blocks}
            used = {
                leaf: constraints.get(block)
                for leaf, block in symbols.items()
                if block in constraints
            }
            if explicit := derivation.explicit_formula(x):
                yield board.equation(*explicit)
            elif len(used) < len(symbols):
                yield sentence("$ follows from the KKT conditions at these multipliers", its)
            elif isinstance(formula.bare, Variable) and (c := used.get(formula.bare)):
                yield sentence("$ is the multiplier of $", its, self._signed(c))
            else:
                meanings = []
                for leaf, c in used.items():
                    assert c
                    named = like(
                        Expr.of(leaf),
                        board.glossary.new_variable(leaf, ["pi", "sigma", "omega", "zeta"]),
                    )
                    formula = formula.substitute(leaf, named)
                    assert isinstance(named.bare, Variable)
                    words = board.names([named.bare]), self._signed(c)
                    meanings.append(_INDENT + sentence("$ is the multiplier of $", *words))
                yield board.equation(Expr.of(x), formula)
                yield from meanings

    def _signed(self, c: Constraint) -> str:
        """Write a constraint so that its multiplier is that of left − right, as in CVXPY."""
        if c.relation != "==" or c.mask is not None:
            return self.board.relation(c)
        return self.board.equation(
            *((-c.right, -c.left) if c.left.is_constant else (c.left, c.right))
        )


def _without(expr: Expr, square: Step) -> Expr:
    """Return the terms that do not hold the square's multiplier."""
    return expr.only(lambda term: not Expr(expr.shape, (term,)).contains(square.variables[0]))
