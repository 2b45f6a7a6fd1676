"""Small problems that break textbook code, with answers confirmed in rational arithmetic."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from svm_cvx._util.arrays import Array
from svm_cvx.errors import InputError, NotPSDError, NotSeparableError, SVMError
from svm_cvx.kernels import Gaussian, Kernel, Linear, Polynomial

_KERNELS = {"linear": Linear, "rbf": Gaussian, "poly": Polynomial}
_ERRORS = {"not_separable": NotSeparableError, "not_psd": NotPSDError}


@dataclass(frozen=True, repr=False, eq=False)
class Case:
    """One problem.

    Attributes
    ----------
    name, why
        What it is called, and the fault that it exposes.
    X, y, C, kernel, sample_weight
        The problem. `options` holds the last three as keywords.
    expect
        What is unique in the answer, by `Solution` attribute. For a problem with no answer it
        holds only "error", the kind of fault.
    error
        The class of error that this package raises for it, or None.
    """

    name: str
    why: str
    X: Array
    y: Array
    C: float
    kernel: Kernel
    sample_weight: Array | None
    expect: dict[str, Any]

    @property
    def options(self) -> dict[str, Any]:
        return {"C": self.C, "kernel": self.kernel, "sample_weight": self.sample_weight}

    @property
    def error(self) -> type[SVMError] | None:
        return _ERRORS.get(self.expect["error"], InputError) if "error" in self.expect else None

    @property
    def __name__(self) -> str:  # pytest takes the test's id from it
        return self.name

    def __repr__(self) -> str:
        return self.name


def cases() -> list[Case]:
    """Return the cases, ready for `pytest.mark.parametrize("case", cases())`.

    Examples
    --------
    >>> case = cases()[0]
    >>> case.name, case.expect["w"]
    ('triangle_hard', [0.5, 1])
    """
    stored = json.loads(resources.files(__package__).joinpath("cases.json").read_text("utf-8"))
    return [
        Case(
            name=case["name"],
            why=case["why"],
            X=np.array(case["X"], dtype=np.float64),
            y=np.array(case["y"]),
            C=math.inf if case["C"] is None else float(case["C"]),
            kernel=_KERNELS[case["kernel"].pop("name")](**case["kernel"]),
            sample_weight=np.array(case["sample_weight"], float)
            if "sample_weight" in case
            else None,
            expect=case["expect"],
        )
        for case in stored
    ]
