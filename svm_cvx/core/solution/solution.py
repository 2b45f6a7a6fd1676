"""The answer to an SVM problem, whichever way it was found."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, ArrayLike, Indices, as_matrix
from svm_cvx.core.certificate import Certificate, verdict_of
from svm_cvx.core.data.training import Task, column_names
from svm_cvx.core.errors import InputError, NoModelError
from svm_cvx.core.kernels import Kernel, Precomputed
from svm_cvx.core.solution.predictors import Predictor
from svm_cvx.core.tables import Report, Reported, listing

if TYPE_CHECKING:
    import pandas as pd

# A one-class SVM's free support vectors lie on its boundary. If |f| is at most this times |b|,
# f is set to 0, so that rounding does not make outliers of some of them.
_ON_BOUNDARY = 1e-12


class Frozen:
    """Makes the arrays of a frozen dataclass read-only, after unpickling too."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()


@dataclass(frozen=True, eq=False)
class Training(Frozen):
    """What a solution remembers of its training rows, for tables and figures."""

    task: Task
    y: Array  # ±1, or the regression targets
    f: Array  # the decision values
    upper: Array  # the bound on each α
    X: Array | None  # kept only when it can be drawn: one or two features
    n_features: int
    columns: tuple[Any, ...] | None
    epsilon: float = 0.0
    standard: bool = True  # whether it is one of our own models, whose KKT conditions are known
    unchecked: frozenset[str] = frozenset()  # the quantities that the certificate does not check
    is_expansion: bool = True  # whether f(x) = Σ dual_coefᵢ·K(xᵢ, x) + b
    f_in_loss: bool = True  # whether f is the score in the loss, which a `predict` need not be
    vectors: Any = None  # the support vectors, if the predictor has only a polynomial's weights


@dataclass(frozen=True, eq=False)
class Raw(Frozen):
    """The solver's answer in the scale of the caller's data, before any refinement.

    Attributes
    ----------
    solver, status
        As CVXPY names them.
    objective, w, b, alpha
        As in `Solution`.
    """

    solver: str
    status: str
    objective: float
    w: Array | None
    b: float
    alpha: Array
    _f: Array = field(repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Frozen, Reported):
    """An SVM and the evidence for it. Immutable, picklable, and free of CVXPY objects.

    Attributes
    ----------
    objective
        The optimal value.
    w
        The weights for the linear kernel, otherwise None.
    b, b_interval
        The intercept, and (lowest, highest) of all that are optimal. `b` is the middle one.
    alpha, slack
        α and ξ ≥ 0, one entry per input row. Only a user's own formulation may give α < 0.
    dual_coef
        α with its sign, so that f(x) = Σ dual_coefᵢ·K(xᵢ, x) + b for the standard models.
    margin
        1/‖w‖.
    classes
        The labels of −1 and +1. None for regression.
    kernel, certificate
        The kernel, and the `Certificate`.
    raw
        `solver`, `status`, `objective`, `w`, `b` and `alpha` before refinement. None from `fit`.
    """

    objective: float
    w: Array | None
    b: float
    b_interval: tuple[float, float]
    alpha: Array
    dual_coef: Array
    slack: Array
    margin: float
    classes: NDArray[Any] | None
    kernel: Kernel
    certificate: Certificate
    _predictor: Predictor
    _training: Training
    _multipliers: dict[str, Array] = field(default_factory=dict)
    raw: Raw | None = None
    _values: dict[str, Array] | None = None

    @property
    def support(self) -> Indices:
        """The rows whose α is not 0."""
        return np.flatnonzero(np.abs(self.alpha) > 0)

    @property
    def multipliers(self) -> dict[str, Array]:
        """The Lagrange multiplier of each named constraint. Empty for `fit`, which names none."""
        return {name: np.array(value) for name, value in self._multipliers.items()}

    @property
    def values(self) -> dict[str, Array]:
        """The value of each of the formulation's variables, by name. Empty for `svm_cvx.fit`."""
        return {name: np.array(value) for name, value in (self._values or {}).items()}

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) for each row of `X`."""
        given, trained = column_names(X), self._training.columns
        if given and trained and given != trained and set(given) & set(trained):
            raise InputError(
                f"X has the columns {listing(given)}; the model was trained on {listing(trained)}, "
                "in that order."
            )
        X = as_matrix(X)
        if X.shape[1] != (needed := self._training.n_features):
            if isinstance(self.kernel, Precomputed):
                raise InputError(
                    f"X has shape {X.shape}; with Precomputed() it must hold K(new, training), "
                    f"with one column for each of the {needed} training rows."
                )
            raise InputError(f"X has {X.shape[1]} features; the model was trained on {needed}.")
        f = self._predictor(X)
        return onto_boundary(f, self.b) if self._training.task == "one-class" else f

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the larger label where f(x) ≥ 0, else the smaller. For regression, f(x).

        With many classes, return the one whose column of f is largest. Otherwise an f with
        several columns gives a prediction for each.
        """
        f = self.decision_function(X)
        if self.classes is not None and self._training.task == "multiclass":
            return np.asarray(self.classes[f.argmax(axis=1)])
        return f if self.classes is None else self.classes[(f >= 0).astype(np.intp)]

    def points(self) -> pd.DataFrame:
        """Return a table of the training rows.

        A row's role is "inactive" (α = 0), "free" (0 < α < C), "bounded" (α = C) or "ignored"
        (weight 0).
        """
        import pandas as pd  # slow to import, and needed only here

        y, f = self._training.y, self._training.f
        if self.classes is None:
            first, last = {"y": y}, {"prediction": f}
        else:
            first = {"label": self.classes[(y if f.ndim > 1 else y > 0).astype(np.intp)]}
            m = class_margins(y, f) if f.ndim > 1 else y * f
            with np.errstate(invalid="ignore"):  # 0·∞ when w = 0
                last = {"functional_margin": m, "geometric_margin": m * self.margin}
        columns = {
            **first,
            "alpha": self.alpha,
            "slack": self.slack,
            **last,
            "role": roles_of(self),
        }
        return pd.DataFrame(columns).rename_axis("row")

    def _report(self) -> Report:
        low, high = self.b_interval
        b = b_text(self) + (f"  (any of [{low:.8g}, {high:.8g}])" if np.any(low < high) else "")
        bounded = int((roles_of(self) == "bounded").sum())
        rows = [("quantity", "value"), ("objective", f"{self.objective:.10g}")]
        if self.w is None or self.w.ndim > 1:
            rows.append(("kernel", repr(self.kernel)))
        else:
            rows.append(("w", _entries(self.w)))
        rows += [
            ("b", b),
            ("margin", f"{self.margin:.8g}"),
            (
                "support vectors",
                f"{len(self.support)} of {len(self.alpha)}, {bounded} at the bound",
            ),
        ]
        if self.classes is not None and self._training.task == "classification":
            rows.append(("classes (−1, +1)", listing(self.classes)))
        if self.classes is not None and self._training.task == "multiclass":
            rows.append(("classes", listing(self.classes)))
        return Report(f"Solution: {verdict_of(self.certificate)}", [rows], self.certificate.notes)


class BareSolution(Solution):
    """The solution of a problem with no data. Whatever needs a model raises `NoModelError`."""

    def __init__(
        self,
        objective: float,
        certificate: Certificate,
        values: dict[str, Array],
        multipliers: dict[str, Array],
    ) -> None:
        vars(self).update(
            objective=objective, certificate=certificate, _values=values, _multipliers=multipliers
        )

    def __getattr__(self, name: str) -> Any:
        if name not in {field.name for field in fields(self)}:
            raise AttributeError(f"'Solution' object has no attribute {name!r}")
        raise NoModelError

    def _report(self) -> Report:
        rows = [("quantity", "value"), ("objective", f"{self.objective:.10g}")]
        rows += [(name, _entries(value)) for name, value in self.values.items()]
        return Report(f"Solution: {verdict_of(self.certificate)}", [rows], self.certificate.notes)


def _entries(array: Array) -> str:
    entries = listing(f"{value + 0:.6g}" for value in array.flat[:7])
    return f"[{entries}]" if array.ndim else entries


def onto_boundary(f: Array, b: float) -> Array:
    """Return a one-class SVM's decision values, with 0 for those that are only rounding."""
    return np.where(np.abs(f) <= _ON_BOUNDARY * abs(b), 0.0, f)


def training_of(solution: Solution) -> Training:
    """Return what the solution remembers of its training rows."""
    return solution._training


def predictor_of(solution: Solution) -> Predictor:
    """Return the decision function, which takes validated rows."""
    return solution._predictor


def raw_f(raw: Raw) -> Array:
    """Return the unrefined answer's decision values on the training rows."""
    return raw._f


def b_text(solution: Solution) -> str:
    """Return b for a table. With many classes there is one for each."""
    if not np.ndim(solution.b):
        return f"{solution.b:.8g}"
    return f"[{listing(f'{b:.4g}' for b in np.ravel(solution.b))}]"


def class_margins(y: Array, f: Array) -> Array:
    """Return the multiclass margin: f of each row's own class minus the largest other f."""
    own = y[:, None] == np.arange(f.shape[1])
    return np.asarray(f[own] - np.where(own, -np.inf, f).max(axis=1))


def roles_of(solution: Solution) -> NDArray[np.str_]:
    """Return each row's role, as in `Solution.points`."""
    upper = solution._training.upper
    cases = [upper == 0, solution.alpha >= upper, np.abs(solution.alpha) > 0]
    return np.select(cases, ["ignored", "bounded", "free"], "inactive")
