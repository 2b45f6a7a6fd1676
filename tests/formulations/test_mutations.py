"""Plant an error in each formulation's statement or recovery. `solve()` must refuse every one."""

import inspect
import re

import cvxpy as cp
import numpy as np
import pytest
from problems import blobs

import svm_cvx as svm
from svm_cvx import formulations as family
from svm_cvx import recover

# Each is applied at every place where it matches in a function that states a problem.
EDITS = [
    (r" / 2\b", ""),
    (r" / 2\b", " / 2.002"),
    (r"(?<=[\w)]) \+ (?=\w)", " - "),
    (r"(?<=[\w)]) - (?=\w)", " + "),
    (r"(?<=\S) >= ", " <= "),
    (r"(?<=\S) <= ", " >= "),
    (r">= 1\b", ">= 1.01"),
    (r"<= (data\.C|u|1)\b", r"<= 1.01 * \1"),
    (r"data\.C @", "1.01 * data.C @"),
    (r"data\.y(?=\)|, (data|f\(|K_))", "-data.y"),
    (r"cp\.multiply\(data\.y, (alpha|weight)\)", r"\1"),
    (r"\balpha\.value", "-7 * alpha.value"),
    (r"\balpha\.value", "1.01 * alpha.value"),
    (r"\b(beta|rho|weight)\.value", r"1.01 * \1.value"),
    (r"\.dual_value", ".dual_value * 1.01"),
    (r'(?m)^ +"\w+": [^\n]*(>=|<=|==)[^\n]*\n', ""),  # a dropped constraint
    (r'constraints\["(box|slack)"\] = ', "_ = "),
]
EQUALITIES = [(" == ", " <= "), (" == ", " >= ")]

GAUSSIAN = svm.Gaussian(gamma=0.3)


def problems(name):
    """Yield problems on which every constraint binds, with intercepts of both signs."""
    X, y = blobs(2, n=24, d=2, apart=4 if name.startswith(("hard", "hull")) else 1)
    X[:, 1] *= -1  # so that w has entries of both signs
    takes = inspect.signature(getattr(family, name)).parameters
    for offset, kernel in (3, {}), (-3, {}), (0, {"kernel": GAUSSIAN}):
        data = {"one": (X + offset,), "svr": (X + offset, X @ [1, 2] + y)}.get(name[:3])
        if kernel.keys() <= takes.keys():
            yield data or (X + offset, y), kernel | ({"nu": 0.7} if "nu" in takes else {})
    if "C" in takes and name != "soft_margin_primal":
        X, y = blobs(2, n=24, d=2, apart=4)
        yield (X + 3, X @ [1, 2] if name.startswith("svr") else y), {"C": np.inf}


def is_caught(name):
    for data, options in problems(name):
        try:
            getattr(family, name)(*data, **options).solve()
        except (svm.SVMError, cp.DCPError, KeyError):  # the last two: no longer convex, or whole
            return True
    return False


def mutants(edits):
    for name in family.__all__:
        module = inspect.getmodule(getattr(family, name))
        state = "state" if hasattr(module, "state") else "state_" + name.rpartition("_")[2]
        source = re.sub(r"  # .*", "", inspect.getsource(getattr(module, state)))
        for pattern, replacement in edits:
            for match in re.finditer(pattern, source):
                wrong = source[: match.start()] + match.expand(replacement) + source[match.end() :]
                assert wrong != source
                line = source[source.rfind("\n", 0, match.start() + 1) : match.end()].strip()
                yield pytest.param(name, module, state, wrong, id=f"{name}: {line} → {replacement}")


def plant(monkeypatch, module, state, source):
    namespace = dict(vars(module))
    exec("from __future__ import annotations\n" + source, namespace)
    monkeypatch.setattr(module, state, namespace[state])


def alternatives(pattern):
    """Split a pattern with a group such as (a|b) into one pattern for each branch."""
    group = re.search(r"\((?!\?)([^()]*\|(?:\\.|[^()])*)\)", pattern)
    if not group:
        return [pattern]
    return [f"{pattern[: group.start(1)]}{b}{pattern[group.end(1) :]}" for b in group[1].split("|")]


@pytest.mark.parametrize(("pattern", "replacement"), EDITS + EQUALITIES)
def test_every_pattern_still_matches(pattern, replacement):
    """After a renaming, a pattern or one branch of it would otherwise plant nothing, in silence."""
    assert not [p for p in alternatives(pattern) if not list(mutants([(p, replacement)]))]


def test_every_formulation_gets_errors_planted():
    assert {mutant.values[0] for mutant in mutants(EDITS)} == set(family.__all__)


@pytest.mark.parametrize("name", family.__all__)
@pytest.mark.sampled(9)
def test_the_unchanged_formulations_pass(name):
    assert not is_caught(name)


@pytest.mark.parametrize(("name", "module", "state", "source"), list(mutants(EDITS)))
@pytest.mark.sampled(13)
def test_a_wrong_statement_or_recovery_is_refused(monkeypatch, name, module, state, source):
    plant(monkeypatch, module, state, source)
    assert is_caught(name)


@pytest.mark.parametrize(("name", "module", "state", "source"), list(mutants(EQUALITIES)))
@pytest.mark.sampled(8)
def test_an_equality_turned_into_an_inequality_is_refused(monkeypatch, name, module, state, source):
    plant(monkeypatch, module, state, source)
    assert is_caught(name)


@pytest.mark.parametrize("spoil", [lambda v: -v, lambda v: 1.1 * v, lambda v: v + 123])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("b_from_balance", "kernel_dual"),
        ("b_from_balance", "svr_dual"),
        ("b_from_balance", "nu_dual"),
        ("b_from_balance", "l1_dual"),
        ("b_from_balance", "one_class_dual"),
        ("b_from_balance", "squared_hinge_dual"),
        ("w_from_beta", "kernel_dual"),
        ("beta_from_alpha", "kernel_dual"),
        ("alpha_from_margin", "hard_margin_primal"),
        ("alpha_from_margin", "soft_margin_primal"),
        ("alpha_from_margin", "representer_primal"),
        ("alpha_from_margin", "svr_primal"),
        ("alpha_from_margin", "squared_hinge_primal"),
        ("alpha_from_margin", "l1_primal"),
        ("alpha_from_margin", "nu_primal"),
        ("alpha_from_margin", "one_class_primal"),
    ],
)
@pytest.mark.sampled(8)
def test_the_pipeline_recovers_by_the_public_functions_and_checks_them(
    monkeypatch, function, name, spoil
):
    right = getattr(recover, function)
    monkeypatch.setattr(recover, function, lambda *args: spoil(right(*args)))
    assert is_caught(name)
