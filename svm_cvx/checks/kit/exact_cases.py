"""Small problems that break textbook code, with answers confirmed in rational arithmetic."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import numpy as np

from svm_cvx import formulations
from svm_cvx.checks.kit.planted_problems import planted
from svm_cvx.core.arrays import Array
from svm_cvx.core.data import training_set
from svm_cvx.core.errors import InputError, NotPSDError, NotSeparableError, SVMError
from svm_cvx.core.kernels import Gaussian, Kernel, Linear, Polynomial
from svm_cvx.core.tables import listing
from svm_cvx.formulations.liblinear import liblinear_primal
from svm_cvx.modelling import Formulation

_KERNELS = {"linear": Linear, "rbf": Gaussian, "poly": Polynomial}
_ERRORS = {"not_separable": NotSeparableError, "not_psd": NotPSDError}


def _without_intercept(X: Array, y: Array, **options: Any) -> Formulation:
    return liblinear_primal(training_set(X, y, **options), scaling=None)


_KINDS: dict[str, Callable[..., Formulation]] = {
    "classification": formulations.kernel_dual,
    "nu": formulations.nu_dual,
    "regression": formulations.svr_dual,
    "one-class": formulations.one_class_dual,
    "no-intercept": _without_intercept,
}


@dataclass(frozen=True, repr=False, eq=False)
class Case:
    """One problem.

    Attributes
    ----------
    name, why
        What it is called, and the fault that it exposes.
    X, y, C, kernel, sample_weight
        The problem. `options` holds C, kernel, sample_weight and `parameters` as keywords. For a
        ν-SVM it leaves out C.
    kind, parameters
        Which SVM it is, as `cases` names them, and its "nu" or "epsilon".
    expect
        The expected values, keyed by `Solution` attribute, of those parts of the optimum that are
        unique. For a problem with no answer it holds only "error", the kind of fault.
    error
        The class of error that this package raises for it, or None.
    """

    name: str
    why: str
    X: Array
    y: Any
    C: float
    kernel: Kernel
    sample_weight: Array | None
    expect: dict[str, Any]
    kind: str = "classification"
    parameters: dict[str, float] = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        C = {} if "nu" in self.parameters else {"C": self.C}
        return {**C, "kernel": self.kernel, "sample_weight": self.sample_weight, **self.parameters}

    def formulation(self) -> Formulation:
        """State the problem, so that its `certify` can check an answer."""
        data = [self.X] if self.y is None else [self.X, self.y]
        return _KINDS[self.kind](*data, **self.options)

    @property
    def error(self) -> type[SVMError] | None:
        return _ERRORS.get(self.expect["error"], InputError) if "error" in self.expect else None

    @property
    def __name__(self) -> str:  # pytest takes the test's id from it
        return self.name

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"parameters": {}} | state)  # version 0.1.0 stored no parameters

    def __repr__(self) -> str:
        return self.name


def cases(kind: str = "classification") -> list[Case]:
    """Return the cases, ready for `pytest.mark.parametrize("case", cases())`.

    `kind` is "classification", "nu", "regression", "one-class" or "no-intercept", for small cases.
    "planted" gives cases of hundreds of rows, of several kinds, built around a chosen optimum.

    Examples
    --------
    >>> case = cases()[0]
    >>> case.name, case.expect["w"]
    ('triangle_hard', [0.5, 1])
    """
    if kind == "planted":
        return [Case(**fields) for fields in planted()]
    if kind not in _KINDS:
        raise InputError(f"kind is {kind!r}; it must be {listing(map(repr, _KINDS))} or 'planted'.")
    name = "cases.json" if kind == "classification" else "family.json"
    stored = json.loads(resources.files(__package__).joinpath(name).read_text("utf-8"))
    return [
        Case(
            name=case["name"],
            why=case["why"],
            X=np.array(case["X"], dtype=np.float64),
            y=None if case["y"] is None else np.array(case["y"]),
            C=math.inf if case["C"] is None else float(case["C"]),
            kernel=_KERNELS[case["kernel"].pop("name")](**case["kernel"]),
            sample_weight=np.array(case["sample_weight"], float)
            if "sample_weight" in case
            else None,
            expect=case["expect"],
            kind=kind,
            parameters=case.get("parameters", {}),
        )
        for case in stored
        if case.get("kind", kind) == kind
    ]
