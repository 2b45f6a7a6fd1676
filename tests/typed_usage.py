"""What a user's type checker should make of the lazily imported names. mypy checks this file.

In strict mode an unused `type: ignore` is an error, so the last lines fail if a typo is accepted.
"""

from collections.abc import Callable
from typing import assert_type

import svm_cvx as svm


def use() -> None:
    X, y = svm.datasets.moons()
    assert_type(svm.fit(X, y), svm.Solution)
    names: list[Callable[..., object]] = [
        svm.estimators.SVC,
        svm.formulations.nu_dual,
        svm.plot.boundary,
        svm.testing.check_dual,
        svm.widgets.explore,
        svm.read_libsvm_model,
    ]
    assert names
    svm.soft_margin_primel(X, y)  # type: ignore[attr-defined]
    svm.plot.boundry(X)  # type: ignore[attr-defined]
    svm.datasets.moon()  # type: ignore[attr-defined]
