"""What is shown is what is solved: the printed formulas, read back, have CVXPY's values."""

import os
import re
import warnings
from unittest import mock

import cvxpy as cp
import numpy as np
import pytest
from convex_problems import PROBLEMS
from formula_reader import Filler, NoLengthError, Parser, Rows, column, combine, over_indices
from problems import blobs
from statements import random_statement
from variants import ANY_KERNEL, VARIANTS, targets

import svm_cvx as svm
from svm_cvx.modelling.formulation import route_of
from svm_cvx.symbolic import latex
from svm_cvx.symbolic.duality.names import multiplier_names
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, Points
from svm_cvx.symbolic.expressions.writer import to_cvxpy
from svm_cvx.symbolic.latex import glossary, layout, lecture
from svm_cvx.symbolic.latex.symbols import symbol

N_DRAWS = int(os.environ.get("SVM_CVX_DRAWS", "6"))  # set it higher for a long sweep
y = np.resize([1, -1], 18)
X = np.random.default_rng(0).normal(size=(18, 4)) + y[:, None] * [1, 0.8, 0, -0.5]
SQUARE = svm.Polynomial(degree=2, gamma=1, coef0=0)  # whose φ we can write out
SOLVED = 1e-3  # how nearly a condition holds at a solver's answer, to which a smooth x is flat
TIGHT = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10}
WEIGHTS = np.linspace(1, 2, 18)


def with_square_kernel(seed):
    with mock.patch.object(svm, "Gaussian", return_value=SQUARE):
        return random_statement(seed)


def softmax():
    data = svm.training_set(X, np.arange(18) % 3, task="multiclass")
    f = data.function()
    loss = cp.log_sum_exp(f(X), axis=1) - f(X)[np.arange(18), data.y]
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + cp.sum(loss)))


CASES = {name: make for name, make in PROBLEMS.items() if name != "geometric_mean"}
for name, make in VARIANTS.items():
    CASES[name] = lambda make=make, name=name: make(X, targets(name, X, y), C=2)
for name in "hinge", "fair", "universum", "ranking", "svm_plus", "crammer_singer", "norm_ball":
    CASES[f"{name} kernel"] = lambda n=name: ANY_KERNEL[n](X, targets(n, X, y), 2, SQUARE)
for name in "svr_primal", "squared_hinge_primal", "l1_primal", "representer_primal", "kernel_dual":
    CASES[name] = lambda n=name: getattr(svm.formulations, n)(X, y, sample_weight=WEIGHTS)
CASES["softmax"] = softmax
CASES["hull_dual"] = lambda: svm.formulations.hull_dual(*blobs(n=16, apart=6))
for seed in range(N_DRAWS):
    CASES[f"random {seed}"] = lambda seed=seed: with_square_kernel(seed)

# A random statement can have a 𝟏 whose length only the variables' shapes would tell a reader.
UNSIZED = pytest.mark.xfail(raises=NoLengthError, strict=False)
everywhere = pytest.mark.parametrize(
    ("name", "form"),
    [
        pytest.param(name, form, marks=[UNSIZED] * name.startswith("random"))
        for name in CASES
        for form in ("matrix", "sums")
    ],
)


@pytest.fixture(autouse=True)
def boards(monkeypatch):
    """Break no line and cut no list, and keep each display's letters."""
    made, make = [], latex.Blackboard
    monkeypatch.setattr(latex, "Blackboard", lambda *a, **k: made.append(make(*a, **k)) or made[-1])
    for module, name in (layout, "LINE"), (lecture, "LINE"), (glossary, "_MOST_INDICES"):
        monkeypatch.setattr(module, name, 10_000)
    with warnings.catch_warnings(action="ignore"):  # a random point may be outside a domain
        yield made


def phi(points):
    return np.array([np.outer(x, x).ravel() for x in points])


def key(written):
    return "".join(t for t in Parser(written).tokens[:0:-1] if t not in "{}^")


def sections(source):
    """Return the formulas under each title, without their labels."""
    found, title = {}, ""
    for row in source.split("\n")[1:-1]:
        head, formula = row.removesuffix(r" \\").split("&&")[0].split("&", 1)
        if not head and formula.startswith(r" \text{") and not formula.startswith(r" \text{with"):
            title = formula
        else:
            found.setdefault(title := head or title, []).append(formula)
    return {re.sub(r"\\text|[{}]|\\quad|_.*", "", title).strip(): f for title, f in found.items()}


def meanings(board, description, values, source):
    """Return each letter's value. Lists and selections are read from their printed definitions."""
    letters, evaluator = board.glossary, Evaluator(description)
    env = {
        r"\phi()": lambda x: phi(x.T),
        "K()": lambda a, b: (a.T @ b if a.shape[1] == 1 else a @ b.T) ** 2,
    }

    def features(points):
        own = points.space.point_set
        rows = own.X if points.rows is None else points.rows
        return rows if isinstance(own.kernel, svm.Linear) else phi(rows)

    if own := letters.notation.point_set:
        classes = letters.notation.y_holds == "classes"
        env |= {"y": column(letters.notation.y + classes), "X": own.X, "K": own.gram}
        env["C"] = column(letters.notation.C[: 1 if letters.scalar_C else None])
    for other in letters.other_sets:
        env |= {"x*": Rows(other.X), "X*": other.X, "K*": other.gram}
    for thing, name in letters.names.items():
        match thing:
            case Datum() if key(symbol(name)) not in env:
                value = column(evaluator.datum(thing))
            case "identity":
                value = np.eye(*letters.identities)
            case Points():
                value = thing.rows
            case ("row", matrix):
                value = Rows(
                    matrix.rows if isinstance(matrix, Points) else column(evaluator.datum(matrix))
                )
            case ("features", points):
                value = features(points)
            case Gather():
                pytest.skip("a map that is described in words")
            case _:
                continue
        env[key(symbol(name))] = value
    for x, value in values.items():
        if getattr(x, "space", None) and x.space.point_set:
            value = np.vstack([features(p) for p in description.span(x.space)]).T @ value
        is_per_class = getattr(x, "per_feature", False) and column(value).shape[1] > 1
        env[key(letters.variable(x))] = Rows(value, axis=1) if is_per_class else column(value)

    def subset(written):
        if ends := re.fullmatch(r"(\d+){:}(\d+)", written):
            return np.arange(int(ends[1]), int(ends[2]) + 1)
        return env[key(written)]

    for name, listed in re.findall(r"\b([IJ][_{}\d]*) = \((.*?)\)", source):
        listed = re.sub(r"(\d+){:}(\d+)", r"*range(\1, \2 + 1)", listed)
        env[key(name)] = np.array(eval(f"[{listed}]"))
    for name, label in re.findall(r"\b([IJ][_{}\d]*) = \\{i : y_i = (-?1)", source):
        env[key(name)] = np.flatnonzero(env["y"] == int(label)) + 1
    for name, listed in re.findall(r"\b(G[_{}\d]*) = (?:\\{|\()(.*?)(?:\\}|\))", source):
        env[key(name)] = [subset(group) for group in listed.split(", ")]
    lengths = {
        symbol(name): thing[0] for thing, name in letters.names.items() if type(thing) is tuple
    }
    for name, z, formula in re.findall(r"\b([DST][_{}\d]*) (\w) = (.*?)(?:,|\\\\|\n)", source):
        env[key(name)] = Parser(formula).sum()(env | {z: np.eye(lengths[name])})
    return env


def gaps(formula, env):
    """Return, for each relation in a line, how far it is from being met: at most 0 if it is."""
    formula, *groups = re.split(r"\\text{for each} \\ (\w) \\in (\S+)", formula)
    envs = [env | {groups[0]: g} for g in env[key(groups[1])]] if groups else [env]

    def gap(left, relation, right, env):
        a, b = left(env), right(env)
        is_bound = relation != "=" and Filler not in (type(a), type(b)) and 1 in (a.size, b.size)
        difference = a - b if is_bound else combine(np.subtract, a, b)
        if relation == r"\succeq":
            is_symmetric = np.allclose(difference, difference.T)
            return -np.linalg.eigvalsh(difference)[0] if is_symmetric else np.inf
        return {"=": abs(difference), r"\le": difference, r"\ge": -difference}[relation].max()

    return [
        max(over_indices(lambda e, c=comparison: gap(*c, e), each))
        for each in envs
        for comparison in Parser(formula).comparison()
    ]


def at_a_random_point(description):
    """Put values into the variables at which the objective is finite, and return them."""
    objective, rng = to_cvxpy(description)[0], np.random.default_rng(0)
    for size in 0.5 ** np.arange(12):
        values = {}  # an inner atom's multiplier is made later, and may have to be the smaller
        for k, x in enumerate(sorted(description.variables, key=lambda x: x.cvxpy.id), start=1):
            parts = [x.coefficients(p) for p in description.span(x.space)] if x.space else [x.cvxpy]
            for part in parts:
                value = rng.uniform(0.2, 1, part.shape) * size**k
                is_square = part.ndim == 2 and part.shape[0] == part.shape[1]
                part.save_value(value @ value.T if is_square else value)
            values[x] = np.concatenate([p.value for p in parts]) if x.space else x.cvxpy.value
        if np.isfinite(objective.value):
            return values
    pytest.skip("no point was found in the objective's domain")


def worst(constraint):
    if isinstance(constraint, cp.SOC):
        return (cp.norm(constraint.args[1]) - constraint.args[0]).value.max()
    value = np.asarray(constraint.expr.value)
    if isinstance(constraint, cp.PSD):
        return -np.linalg.eigvalsh(value + value.T)[0] / 2
    return (abs(value) if isinstance(constraint, cp.constraints.Equality) else value).max()


def assert_prints(description, source, board):
    objective, constraints = to_cvxpy(description)
    env = meanings(board, description, at_a_random_point(description), source)
    shown = sections(source)
    lines = shown[r"\min" if description.sign > 0 else r"\max"]
    assert Parser(" ".join(lines)).sum()(env).item() == pytest.approx(objective.value, rel=1e-6)

    hidden = [
        c.name for c in description.constraints if c.attribute or c.is_symmetry or not c.applies
    ]
    theirs = [worst(c) for name, c in constraints.items() if name not in hidden]
    lines = shown.get("subject to", [])
    ours = [gap for line in lines for gap in gaps(line, env)]
    # Of −λ ≤ u ≤ λ, printed as one bound on a norm, only the worse side shows.
    n_joined = sum(bool(re.match(r" (\\Big)?\\l[Vv]ert", line)) for line in lines)

    def missing(these, those):
        return sum(not np.isclose(a, those, 1e-6, 1e-6, equal_nan=True).any() for a in these)

    assert missing(ours, theirs) <= len(hidden)
    assert missing(theirs, ours) <= n_joined
    assert len(ours) >= len(theirs) - n_joined


@everywhere
@pytest.mark.sampled(10)
def test_the_problem_and_its_dual(name, form, boards):
    primal = CASES[name]()
    problem = route_of(primal).problem
    source = primal.latex(form=form)
    assert_prints(problem.description, source, boards[-1])
    dual = primal.dual()
    source = dual.latex(form=form)
    assert_prints(route_of(dual).problem.primal[1].reduced.dual, source, boards[-1])


@everywhere
@pytest.mark.sampled(10)
def test_the_steps_of_the_derivation(name, form, boards, monkeypatch):
    """L has one value as it is stated and as it is collected, and each equation is stationarity."""
    problem = route_of(CASES[name]()).problem
    derivation = problem.derivation()
    monkeypatch.setattr(type(problem), "derivation", lambda _: derivation)
    source, derivation = latex.derivation_latex(problem, form), derivation.reduced
    lagrangian, board = derivation.lagrangian, boards[-1]
    description, rng = lagrangian.description, np.random.default_rng(1)
    evaluator = Evaluator(description)
    point = at_a_random_point(description)
    random = at_a_random_point(derivation.dual)
    for multiplier in lagrangian.multipliers:
        u = multiplier.variable
        size = evaluator.length(multiplier.weighs) or u.cvxpy.size
        value = rng.uniform(0.01, 0.02, size).reshape(u.shape)
        point[u] = random.get(u, value @ value.T if u.shape[1:] == u.shape[:1] != () else value)
    squares = [step for x in description.variables if (step := derivation.removed_square(x))]
    for step in squares:  # these are differentiated, and their multiplier is not shown
        point[step.variables[0]] = derivative(step, evaluator, point)

    expected = evaluator.value(lagrangian.constant, point)
    for x, slope in lagrangian.slopes.items():
        value = evaluator.value(slope, point) if slope.terms else 0
        expected += np.sum(point[x] * (evaluator.times_gram(x.space, value) if x.space else value))
    collected = re.search(r"Collect.*?\\begin{aligned}\n(.*?)\\end{aligned}", source, re.DOTALL)[1]
    rows = [
        row.split("&")[1] for row in collected.strip().split("\n") if r"\text{where}" not in row
    ]
    shown = {x: v for x, v in point.items() if not any(x in step.variables for step in squares)}
    env = meanings(board, description, shown, source)
    found = Parser(" ".join(rows).split("=", 1)[1]).sum()(env).item()
    assert found == pytest.approx(description.sign * expected, rel=1e-6)


def derivative(step, evaluator, point):
    return 2 * evaluator.value(step.weight, point) * evaluator.value(step.atom.args[0], point)


@everywhere
@pytest.mark.sampled(26)
def test_the_lagrangian(name, form, boards):
    formulation = CASES[name]()
    description = route_of(formulation).problem.description
    source, rng = formulation.lagrangian(form=form), np.random.default_rng(2)
    values, evaluator = at_a_random_point(description), Evaluator(description)
    expected, multipliers = evaluator.value(description.objective, values), {}
    for c in description.effective_constraints:
        g = evaluator.value(-c.semidefinite if c.semidefinite else c.expr, values)
        multipliers[multiplier_names(description)[0][c.name]] = u = rng.normal(size=g.shape)
        expected += description.sign * np.sum(u * g)
    env = meanings(boards[-1], description, values | multipliers, source)
    assert Parser(" ".join(sections(source)["L ="])).sum()(env).item() == pytest.approx(
        expected, rel=1e-6
    )


def holds(formula, env):
    """Return whether a KKT line holds. One by cases must hold in some case, at each index."""
    cases = re.fullmatch(r"(.*) = \\begin{cases}(.*)\\end{cases}\s*", formula)
    if not cases:
        return max(gaps(formula, env)) < SOLVED

    options = []
    for case in cases[2].split(r"\\"):
        value, condition = case.split(r"& \text{if }")
        if ends := re.search(r"\[(.*), (.*)\]", value):
            value = rf"{ends[1]} \le {cases[1]} \le {ends[2]}"
        else:
            value = (
                value.split(r"\text{any with}")[1] if "any" in value else f"{cases[1]} = {value}"
            )
        condition = condition.replace("<", r"\le").replace(">", r"\ge")
        options.append([value] + [condition] * (r"\ne" not in condition))
    u = Parser(cases[1]).sum()

    def in_some_case(env):
        u(env)  # this raises until each of its indices has a value
        return any(all(max(gaps(f, env)) < SOLVED for f in option) for option in options)

    return all(over_indices(in_some_case, env))


KINKED = """lasso huber_regression quadratic_program maximum_entropy portfolio logistic_regression
transport powers fused signs huber pinball robust exponential squared_hinge nu_regression
crammer_singer worst_three elastic_net""".split()  # noqa: SIM905


@pytest.mark.parametrize("form", ["matrix", "sums"])
@pytest.mark.parametrize("name", KINKED)
@pytest.mark.sampled(16)
def test_the_kkt_conditions_hold_at_the_optimum_and_not_beside_it(name, form, boards):
    formulation = CASES[name]()
    problem = route_of(formulation).problem
    derivation, description = problem.derivation(), problem.description
    for each in description, derivation.dual:
        objective, constraints = to_cvxpy(each)
        cp.Problem(objective, list(constraints.values())).solve(cp.CLARABEL, **TIGHT)
    dual = {u: u.cvxpy.value for u in derivation.dual.variables}
    multipliers = derivation.all_multipliers(Evaluator(description), dual)
    source = formulation.kkt(form=form)
    lines = [
        line for title, group in sections(source).items() if title != "where" for line in group
    ]

    def all_hold(stretch):
        values = {x: x.cvxpy.value * stretch for x in description.variables} | multipliers
        env = meanings(boards[-1], description, values, source)
        formulas = []
        for line in lines:
            if short := re.search(r"\\text{with} \\ (.*?) = (.*)", line):  # write it out again
                formulas[-1] = formulas[-1].replace(short[1], f"({short[2]})")
            else:
                formulas += line.split(r",\quad")
        return all(holds(formula, env) for formula in formulas)

    assert all_hold(1)
    assert not all_hold(1.05)
