"""`from_cvxpy` takes a problem as it is, names its parts, and says why it refuses one."""

import pickle
import re

import cvxpy as cp
import numpy as np
import pytest
from problems import assert_close
from scipy import sparse

import svm_cvx as svm
from svm_cvx.modelling.formulation import route_of
from svm_cvx.modelling.validation import MAX_DEPTH

rng = np.random.default_rng(0)
X = rng.normal(size=(12, 3))
y = np.sign(X[:, 0] + rng.normal(size=12))
DATA = svm.training_set(X, y)


def nearest(x, *constraints):
    return cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), constraints)


def constants_of(model):
    """Return the names of the constants as the reader has them."""
    steps = [s for term in route_of(model).problem.description.walk() for s in term.maps]
    found = (getattr(step, "datum", None) or getattr(step, "matrix", None) for step in steps)
    return {datum.name for datum in found if datum}


def test_true_and_repeated_constraints_count_for_nothing():
    x = cp.Variable(3)
    problem = nearest(x, True, cap := x <= 0, cap, cp.Constant(1) == 1)
    solution = svm.from_cvxpy(problem).solve()
    assert list(solution.multipliers) == ["constraint 1"]
    assert_close(cap.dual_value, [2, 2, 2])
    assert problem.constraints[0].dual_value == problem.constraints[3].dual_value == 0
    assert (len(problem.constraints), problem.value) == (4, None)


@pytest.mark.parametrize("false", [False, np.False_])
def test_a_false_constraint_is_infeasible(false):
    with pytest.raises(svm.SolveError, match="infeasible"):
        svm.Formulation(None, nearest(cp.Variable()).objective, [false]).solve()


def test_a_variable_that_cancels_gets_a_value():
    x, z, free = cp.Variable(), cp.Variable(2, bounds=[1, 2]), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.square(x - 1) + 1 + 0 * cp.sum(z)), [free <= np.inf])
    solution = svm.from_cvxpy(problem, names=locals()).solve()
    assert solution.certificate.ok
    assert ((z.value >= 1) & (z.value <= 2)).all()
    assert free.value == solution.values["free"] == 0


def test_unnamed_variables_get_plain_letters():
    x, t, Z, p = cp.Variable(2), cp.Variable(), cp.Variable((2, 2)), cp.Parameter(value=1)
    objective = cp.Minimize(cp.sum_squares(x) + cp.square(t - p) + cp.sum_squares(Z))
    for model in svm.from_cvxpy(cp.Problem(objective)), svm.Formulation(None, objective, {}):
        assert dict(model.variables) == {"x": x, "t": t, "Z": Z}
        assert model.variables[t.name()] is model.variables.get(t.name()) is t
        variant = model.subject_to(more=cp.Variable(2) == x)
        assert list(variant.solve().values) == ["x", "t", "Z", "z"]
        assert not re.search(r"(var|param)\d", variant.latex() + variant.dual().latex())


def test_a_variant_may_use_a_name_that_we_had_chosen():
    old, new = cp.Variable(), cp.Variable(name="t")
    model = svm.Formulation(None, cp.Minimize(cp.square(old)), {"low": old >= 1})
    variant = model.subject_to(link=new == 2 * old)
    assert variant.variables["t"] is new
    assert model.variables["t"] is variant.variables[old.name()] is old
    assert_close([variant.solve().values[name] for name in "rt"], [1, 2])


def test_a_formulation_with_a_loop_pickles():
    x = cp.Variable(3)
    model = svm.from_cvxpy(nearest(x, *(x[i] <= i for i in range(3))))
    assert_close(pickle.loads(pickle.dumps(model)).solve().values["x"], [0, 1, 1])


def test_a_shared_name_gets_a_number():
    first, second = cp.Variable(name="a"), cp.Variable(2, name="a")
    model = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.square(first) + cp.sum_squares(second - 1))))
    assert_close(model.solve().values["a_2"], [1, 1])


def test_an_unnamed_svm_gets_the_usual_letters():
    slack, v, beta = cp.Variable(12), cp.Variable(), cp.Variable(3)
    objective = cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(slack))
    problem = cp.Problem(objective, [slack >= 0, cp.multiply(y, X @ beta + v) >= 1 - slack])
    model = svm.from_cvxpy(problem, DATA)
    assert dict(model.variables) == {"w": beta, "xi": slack, "b": v}
    assert list(model.constraints) == ["slack", "margin"]
    assert list(model.dual().variables) == ["alpha"]
    assert_close(model.fit().w, svm.fit(X, y).w)


def test_a_rule_may_use_a_list_of_variables():
    w, b = [cp.Variable() for _ in range(3)], cp.Variable()

    def score(Z):
        return sum(Z[:, j] * w[j] for j in range(3)) + b

    loss = cp.sum(cp.square(cp.pos(1 - cp.multiply(y, score(X)))))
    problem = cp.Problem(cp.Minimize(sum(v**2 for v in w) + loss))
    solution = svm.from_cvxpy(problem, DATA, predict=score, names={"w": w}).solve()
    assert_close(solution.w, [v.value for v in w])
    assert_close(solution.decision_function(2 * X), score(2 * X).value)


def test_locals_name_variables_parameters_arrays_and_constraints():
    _ = _12 = z = cp.Variable(3)
    weight = cp.Parameter(nonneg=True, value=1)
    S, B, c, h = sparse.csr_array(X[:5]), X[5:9].T, [1, 2, 3], 1 + np.c_[0:5]
    huge = np.broadcast_to(0.0, (10**6, 10**6))
    text, nothing, ragged = "text", None, [[1], [1, 2]]
    cap, rows = S @ z <= h.ravel(), [B[:, j] @ z <= 1 for j in range(4)]
    objective = cp.Minimize(-np.array(c) @ z + weight * cp.sum_squares(z))
    model = svm.from_cvxpy(cp.Problem(objective, [*rows, cap]), names=locals())
    assert (list(model.variables), list(model.constraints)) == (["z"], ["rows", "cap"])
    assert constants_of(model) == {"S", "B", "c", "h", "weight"}
    before = model.solve().objective
    h *= 0
    assert model.solve().objective == before


@pytest.mark.parametrize(
    ("names", "value", "expected"),
    [
        ({"tau": 0.3}, 0.3, {"tau"}),
        ({"C": 10}, 10, {"C"}),
        ({"noise": 0.3}, 0.3, set()),
        ({"n": 3, "i": 3}, 3, set()),
        ({"tau": 0.3, "rho": 0.3}, 0.3, set()),
        ({"tau": 0.5}, 0.5, set()),
    ],
)
def test_a_number_takes_only_the_name_of_a_weight(names, value, expected):
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - 9) + value * cp.norm1(x)))
    model = svm.from_cvxpy(problem, names=names)
    assert constants_of(model) == expected
    assert_close(model.solve().values["x"], [9 - value / 2] * 3)


def test_parts_with_names_of_their_own_are_no_loop():
    x, (A, B, E) = cp.Variable(3), np.split(X, 3)
    low, middle, high = x[0] <= 0, x[1] <= 1, x[2] <= 2
    problem = nearest(x, low, middle, high, A @ x <= 1, B @ x <= 1, E @ x <= 1)
    model = svm.from_cvxpy(problem, names=locals())
    assert list(model.constraints)[:4] == ["low", "middle", "high", "constraint 1"]
    assert constants_of(model) == {"A", "B", "E"}


def test_the_name_that_a_loop_leaves_behind_splits_no_family():
    x, constraints = cp.Variable(3), []
    for row in X:
        constraints.append(last := row @ x <= 1)
    model = svm.from_cvxpy(nearest(x, *constraints), names=locals())
    assert list(model.constraints) == ["constraint 1"]


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (nearest(cp.Variable(2, name="k", integer=True)), "'k' is integer"),
        (nearest(cp.Variable(2, boolean=True)), r"shape \(2,\) is boolean"),
        (nearest(cp.Variable(2, name="k", integer=[(0,)])), "'k' is integer"),
        (nearest(cp.Variable(name="z", complex=True)), "'z' is complex"),
        (nearest(1j * cp.Variable()), "constant .* is complex"),
        (nearest(v := cp.Variable(), cp.FiniteSet(v, [1, 2])), "FiniteSet"),
        (nearest(v, v >= 0, cp.abs(v) >= 1), "index 1 .*DCP"),
        (nearest(v, *(k * cp.abs(v) <= 1 for k in (1, 2, -3))), "index 2 "),
        (cp.Problem(cp.Maximize(cp.abs(v))), "objective .*DCP"),
        (cp.Problem(cp.Minimize(v + cp.log(1 + cp.exp(v)))), r"its log\(.*cp.logistic"),
        (nearest(v, v <= np.array([1, np.nan])), r"NaN in a constant of shape \(2,\)"),
        (cp.Minimize(v), "is a Minimize; it must be a cp.Problem"),
    ],
    ids=range(12),
)
def test_what_is_refused(problem, message):
    with pytest.raises(svm.InputError, match=message):
        svm.from_cvxpy(problem)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": X}, "training_set"),
        ({"names": ["x"]}, "names is a list"),
        ({"names": {v: "x"}}, "keys are the names"),
        ({"predict": lambda Z: Z}, "pass data="),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(svm.InputError, match=message):
        svm.from_cvxpy(nearest(v), **arguments)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [(v >= 0, "must be a list"), ([v >= 0, v], "index 1"), ({"a": [v >= 0, None]}, "1 of 'a'")],
    ids=range(3),
)
def test_what_is_no_list_of_constraints(constraints, message):
    with pytest.raises(svm.InputError, match=message):
        svm.Formulation(None, cp.Minimize(v), constraints)


def nested(x, depth):
    for _ in range(depth):
        x = -x
    return x


def test_the_limit_of_nesting():
    x = cp.Variable()
    model = svm.Formulation(None, cp.Minimize(cp.square(nested(x, MAX_DEPTH - 1))))
    assert model.solve().objective == pytest.approx(0)
    deep = nested(x, MAX_DEPTH + 1)
    for refused in [
        lambda: svm.Formulation(None, cp.Minimize(deep)),
        lambda: svm.from_cvxpy(cp.Problem(cp.Minimize(x), [cp.NonNeg(deep)])),
        lambda: model.subject_to(low=deep >= 0),
        lambda: model.plus(term=nested(x, 5000)),  # CVXPY itself could not minimise this
    ]:
        with pytest.raises(svm.TooLargeError, match=f"{MAX_DEPTH} deep"):
            refused()
