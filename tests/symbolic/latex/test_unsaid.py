"""What CVXPY leaves unsaid is printed: symmetric parts, domains, shapes and multipliers' signs."""

import re

import cvxpy as cp
import numpy as np
import pytest
from formula_reader import Parser, column

import svm_cvx as svm

A = np.array([[2.0, 1], [1, 3], [1, 0], [0, 1]])
b, c = np.array([4.0, 7, 0.5, 0]), np.array([3.0, 4])
C = np.array([[1.0, 3], [0, 2]])
x, t = cp.Variable(2, name="x"), cp.Variable(name="t")


def least(objective, *constraints, **names):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    return svm.from_cvxpy(problem, names={"A": A, "b": b, "c": c, "C": C} | names)


def sides(row, env):
    formula = re.split(r"&&|\\qquad|\\\\", row.split("&", 1)[1])[0]
    ((left, _, right),) = Parser(formula).comparison()
    return left(env), right(env)


@pytest.mark.parametrize("kind", [{}, {"symmetric": True}])
def test_stationarity_holds_with_the_multipliers_that_cvxpy_reports(kind):
    X = cp.Variable((2, 2), name="X", **kind)
    cone, trace = X >> 0, cp.trace(X) == 1
    objective = cp.trace(C @ X) + cp.sum_squares(X)
    row = least(objective, cone, trace).kkt().splitlines()[2]
    cp.Problem(cp.Minimize(objective), [cone, trace]).solve(cp.CLARABEL)
    env = {"C": C, "X": X.value, r"\Lambda": cone.dual_value, r"\nu": column(trace.dual_value)}
    left, right = sides(row, env | {"I": np.eye(2)})
    assert left == pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize("attribute", ["symmetric", "PSD"])
@pytest.mark.parametrize(("M", "is_symmetric"), [(C, False), (C + C.T, True)])
def test_only_a_symmetric_matrix_is_called_semidefinite(attribute, M, is_symmetric):
    X = cp.Variable((2, 2), name="X", **{attribute: True})
    problem = least(cp.trace(M @ X), cp.trace(X) == 1, *[X >> 0] * (attribute != "PSD"))
    assert "{sym}" not in problem.latex()
    assert ("{sym}" not in problem.dual().latex()) == is_symmetric
    assert ("{sym}" not in problem.kkt()) == is_symmetric
    assert ("{sym}" not in least(t, t * M >> 0).latex()) == is_symmetric


@pytest.mark.parametrize(
    "term",
    [
        x**3,
        x**6,
        cp.inv_pos(x),
        x**-2,
        -(x ** (1 / 3)),
        -cp.geo_mean(x),
        -cp.pnorm(x, -1),
    ],
    ids=str,
)
def test_a_domain_is_shown_unless_it_is_stated(term):
    problem = least(cp.sum(term), x <= 1)
    for source in problem.latex(), problem.lagrangian():
        assert r"\text{domain} \quad & x \ge 0" in source
    assert re.search("domain|cone", problem.kkt())  # CVXPY's cones for an atom hold its domain
    assert "domain" in problem.latex(numbers=True)
    assert "domain" not in least(cp.sum(term), x >= 0).latex()


def test_other_domains():
    X = cp.Variable((2, 2), name="X")
    assert r"t \ge 0" in least(cp.quad_over_lin(x, t)).latex()
    assert r"x \ge 0" in least(cp.sum(cp.rel_entr(x, t))).latex()
    assert r"\mathrm{sym}(X) \succeq 0" in least(-cp.log_det(X)).latex()
    assert r"X = X^\top" in least(cp.lambda_max(X)).latex()
    assert r"\max(0, \lvert t \rvert - 1)" in least((cp.abs(t) - 1) ** 3).latex()
    for plain in x**4, cp.abs(x) ** 3, -cp.sqrt(x), -cp.log(x), -cp.entr(x):
        assert not re.search("domain|max", least(cp.sum(plain)).latex())


def test_a_row_is_written_as_a_vector():
    row = np.array([[np.pi, 1]])
    assert r"\in \mathbb{R}^{2}" in least(cp.sum_squares(x), row @ x == 1).latex()
    assert "column" in least(cp.sum_squares(x), cp.Parameter((1, 2), name="F") @ x == 1).latex()


def test_a_list_of_indices_suggests_no_false_pattern():
    z = cp.Variable(70, name="z")
    assert "(21, 42{:}63)" in least(cp.norm(z[[20, *range(41, 63)]])).latex()


@pytest.mark.parametrize(
    "problem",
    [
        cp.Problem(cp.Minimize(c @ x), [A @ x >= b]),
        cp.Problem(cp.Minimize(-c @ x), [A @ x <= b]),
        cp.Problem(cp.Maximize(c @ x), [A @ x <= b]),
        cp.Problem(cp.Maximize(-c @ x), [A @ x >= b]),
        cp.Problem(cp.Minimize(cp.norm1(A @ x - b))),
        cp.Problem(cp.Minimize(cp.norm1(b - A @ x))),
    ],
)
def test_a_variable_is_the_multiplier_of_the_equation_as_printed(problem):
    """With the dual's Lagrangian signed as CVXPY signs it, the terms in x are those of L."""
    stated = svm.from_cvxpy(problem, names={"A": A, "b": b, "c": c})
    source = stated.derivation()
    equation = re.search(r"is the multiplier of} \\ (.*)", source)[1]
    collected = re.search(r"Collect.*?L = (.*?)(&&|\\qquad)", source, re.DOTALL)[1]
    env = {"A": A, "c": column(c), "x": column([0.3, 0.9])}
    env |= dict.fromkeys([r"\lambda", "u"], column([1, 2, 3, 5]))
    left, right = sides("&" + equation.replace("= 0", "= 0 c"), env)
    sign = -1 if isinstance(problem.objective, cp.Minimize) else 1  # the dual is then a maximum
    assert sign * env["x"].T @ (left - right) == pytest.approx(Parser(collected).sum()(env))


def test_a_letter_means_one_thing():
    z, u = cp.Variable((2, 5), name="z"), cp.Variable((2, 4), name="u")
    problem = least(cp.sum_squares(z[:, 1:]) + cp.sum_squares(u), z[:, 1:] == C @ z[:, :-1] + u)
    in_kkt, in_dual = (
        set(re.findall(r"[ST] \w = \w_{\d{:}\d}", source))
        for source in (problem.kkt(), problem.dual().latex())
    )
    assert in_kkt == in_dual != set()
    source = least(cp.sum_squares(cp.kron(A, cp.Variable((2, 3), name="Z")))).latex()
    assert not re.search(r"\bA\b", source)  # the matrix of the product is not the user's A
    assert "stacks the columns" in source


def test_numbers_are_simplified():
    z = cp.Variable(3, name="z")
    assert r"1 \ge 0" not in least(t - x[0], cp.ExpCone(x[0], x[1], t), x[1] == 2).dual().latex()
    cone = cp.PowCone3D(z[0], z[1], z[2], 0.3)
    assert ")_" not in least(-z[2], cone, z[0] + 2 * z[1] <= 1).dual().latex()


def test_a_block_matrix_and_its_identities():
    Y = cp.Variable((4, 2), name="Y")
    problem = least(t, cp.bmat([[t * np.eye(4), A + Y], [(A + Y).T, 2 * np.eye(2)]]) >> 0)
    assert r"\begin{bmatrix} t I & A + Y \\ A^\top + Y^\top & 2 I \end{bmatrix}" in problem.latex()
    assert r"\Pi" not in problem.dual().latex()
    row = cp.reshape(x, (1, 2), order="C")
    source = least(t, cp.bmat([[C + C.T, row.T], [row, cp.reshape(t, (1, 1), "C")]]) >> 0).latex()
    assert r"& x \\ x^\top & t \end" in source


@pytest.mark.parametrize("is_trace", [True, False])
def test_a_standard_semidefinite_program(is_trace):
    X, Ms = cp.Variable((2, 2), name="X"), [C, C.T @ C, C + 1]
    products = [cp.trace(M @ X) if is_trace else cp.sum(cp.multiply(M, X)) for M in Ms]
    problem = least(cp.trace(X), X >> 0, *(e == k + 1 for k, e in enumerate(products)))
    wanted = r"\\mathrm{tr}\(A_. X\)" if is_trace else r"\\langle A_., X \\rangle"
    assert re.search(wanted, problem.latex().replace("B", "A"))
    adjoint = re.search(r"\\sum_. \\nu_. [AB]_.(\^\\top)?", problem.dual().latex())
    assert bool(adjoint[1]) == is_trace


def test_a_constant_problem_says_that_it_has_no_conditions():
    assert "no conditions" in least(3).kkt()
