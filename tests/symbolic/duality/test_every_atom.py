"""Every atom, cone and attribute of the installed CVXPY has a dual and a certificate.

`benchmarks/atoms.py` runs every case in every use. Here each case is run in one of them.
"""

import importlib
import inspect
import pkgutil

import atom_cases as cases
import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.atom import Atom
from cvxpy.transforms.partial_optimize import partial_optimize

import svm_cvx as svm
from svm_cvx.modelling.formulation import route_of
from svm_cvx.symbolic.duality import rules

ATOMS = list(cases.atoms())

# Base classes; atoms that are nowhere convex or concave, or take only Boolean or complex
# arguments; and what only CVXPY's own reductions make.
NOT_FOR_CONTINUOUS_DCP = """
    AffAtom AxisAtom BinaryOperator Elementwise LogicExpression _NaryLogicExpression UnaryOperator
    Wrap And Not Or Xor Prod cumprod asinh atan atan2 atanh cos sin sinh tan tanh normcdf ceil floor
    sign length condition_number dist_ratio eye_minus_inv gen_lambda_max gmatmul one_minus_pos
    pf_eigenvalue real imag SymbolicQuadForm Cone FiniteSet SvecPSD PowCone3DApprox
    OpRelEntrConeQuad
"""


def subclasses(cls):
    for own in cls.__subclasses__():
        yield own
        yield from subclasses(own)


def nodes(part):
    yield part
    for arg in getattr(part, "args", ()):
        yield from nodes(arg)


def test_no_atom_or_constraint_of_cvxpy_is_left_out():
    for module in pkgutil.walk_packages(cp.atoms.__path__, "cvxpy.atoms."):
        importlib.import_module(module.name)
    problems = [cases.with_atom(atom, centre, "objective") for _, atom, centre in ATOMS]
    problems += map(cases.with_cone, cases.CONES.values())
    parts = (part for problem in problems for part in (problem.objective, *problem.constraints))
    met = {type(node) for part in parts for node in nodes(part)}
    classes = {*subclasses(Atom), *subclasses(cp.Constraint)}
    own = (
        c for c in classes - met if c.__module__.startswith("cvxpy") and not inspect.isabstract(c)
    )
    assert {c.__name__ for c in own} <= set(NOT_FOR_CONTINUOUS_DCP.split())


def test_the_cases_use_every_rule():
    problems = [cases.with_atom(atom, centre, "objective") for _, atom, centre in ATOMS]
    problems += map(cases.with_cone, cases.CONES.values())
    descriptions = (route_of(svm.from_cvxpy(problem)).problem.description for problem in problems)
    assert {atom.name for d in descriptions for atom in d.atoms} >= rules.RULES.keys()


def one_use_of_each():
    """Yield each atom once, taking the shapes and the uses in turn."""
    seen = {}
    for name, atom, centre in ATOMS:
        seen.setdefault(name.split(" (")[0], []).append((name, atom, centre))
    for k, own in enumerate(seen.values()):
        name, atom, centre = own[k % len(own)]
        if name != "quantum_rel_entr":
            yield pytest.param(atom, centre, use := cases.USES[k % 3], id=f"{name}, {use}")


@pytest.mark.parametrize(("atom", "centre", "use"), list(one_use_of_each()))
@pytest.mark.sampled(13)
def test_an_atom(atom, centre, use):
    cases.check(cases.with_atom(atom, centre, use))


@pytest.mark.parametrize("name", ["entr", "sqrt", "power 1.5", "huber with a variable scale"])
def test_a_term_of_weight_zero_keeps_its_domain(name):
    problem = cases.with_atom(cases.ELEMENTWISE[name], np.ones(3), "weight 0")
    assert cases.check(problem).objective > 0.1


@pytest.mark.parametrize("name", cases.CONES)
@pytest.mark.sampled(9)
def test_a_cone_and_its_multipliers(name):
    cases.check(cases.with_cone(cases.CONES[name]), multipliers=True)


@pytest.mark.parametrize("name", cases.ATTRIBUTES)
def test_an_attribute(name):
    cases.check(cases.with_attribute(cases.ATTRIBUTES[name]))


def test_quantum_relative_entropy_has_a_dual():
    """That has no interior point, so no point of it is found that could be certified."""
    problem = cases.with_atom(cases.OF_A_MATRIX["quantum_rel_entr"], np.eye(3), "objective")
    dual = cases.plain_optimum(svm.from_cvxpy(problem).dual().problem)
    assert dual == pytest.approx(cases.plain_optimum(problem), abs=1e-5)


def test_a_partial_minimum():
    x, z = cp.Variable(3), cp.Variable(3)
    distance, inside = cp.norm1(x - z), [cp.sum(z) == 0, z <= 0.3]
    inner = partial_optimize(cp.Problem(cp.Minimize(distance), inside), opt_vars=[z])
    expected = cases.plain_optimum(
        cp.Problem(cp.Minimize(cp.sum_squares(x - 1) + distance), inside)
    )
    solution = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(x - 1) + inner))).solve()
    assert solution.objective == pytest.approx(expected)


@pytest.mark.parametrize(("atom", "is_rewritten"), [(cp.geo_mean, True), (cp.min, False)])
def test_the_certificate_says_when_it_relies_on_cvxpy(atom, is_rewritten):
    x = cp.Variable(2, name="x")
    solution = svm.from_cvxpy(cp.Problem(cp.Maximize(atom(x)), [cp.sum(x) <= 2])).solve()
    assert ("rely on CVXPY's rewriting of geo_mean" in str(solution.certificate)) == is_rewritten
    assert list(solution.values) == ["x"]
    assert x.value == pytest.approx([1, 1], abs=1e-5)


def test_a_semidefinite_program_has_the_textbook_dual():
    X = cp.Variable((3, 3), symmetric=True, name="X")
    problem = cp.Problem(cp.Minimize(cp.trace(cases.P @ X)), [X >> 0, cp.trace(X) == 1])
    solution = cases.check(problem, multipliers=True)
    assert solution.objective == pytest.approx(np.linalg.eigvalsh(cases.P)[0])
    assert [x.shape for x in svm.from_cvxpy(problem).dual().variables.values()] == [()]


WRONG = {  # a rule, and a case in which it binds
    "log": cp.log,
    "log_sum_exp": cp.log_sum_exp,
    "pnorm": cases.OF_A_VECTOR["pnorm 3"],
    "power": cp.inv_pos,
    "norm_nuc": cp.normNuc,
    "lambda_max": cp.lambda_max,
    "log_det": cases.OF_A_MATRIX["log_det"],
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_fails_these_checks(monkeypatch, name):
    rule = rules.RULES[name]

    def wrong(step):
        step.weight = step.weight * 0.99
        rule.conjugate(step)

    monkeypatch.setitem(rules.RULES, name, rule._replace(conjugate=wrong))
    problem = cases.with_atom(WRONG[name], 2 * np.eye(3) + 1, "objective")
    dual = cases.plain_optimum(svm.from_cvxpy(problem).dual().problem)
    assert dual != pytest.approx(cases.plain_optimum(problem), rel=1e-4)
