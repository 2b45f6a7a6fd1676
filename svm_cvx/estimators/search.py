"""`SVCCV`: choose C and γ by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from svm_cvx.core.arrays import Array, ArrayLike, as_positive
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import KernelLike
from svm_cvx.estimators.classes import classes_of
from svm_cvx.estimators.classifiers import SVC
from svm_cvx.estimators.keywords import FormulationKeywords, as_side_data, names_keyword, takes
from svm_cvx.estimators.scoring import WITH_GAMMA, SearchData, fold_scores
from svm_cvx.estimators.validation import validated
from svm_cvx.modelling import Formulation
from svm_cvx.qp.engine.progress import counted

# The ends of the grid, as powers of 2, in Hsu, Chang and Lin's "A Practical Guide to Support Vector
# Classification".
_GUIDE = {"Cs": (-5, 15), "gammas": (-15, 3)}

_DEFAULT_GAMMAS = 10  # the guide's number of values, a factor of 4 from each to the next


class SVCCV(FormulationKeywords, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`SVC` with C and γ chosen by cross-validation, as by `GridSearchCV` but faster.

    Parameters
    ----------
    Cs, gammas
        The values to try, or how many to space evenly in the logarithm from 2⁻⁵ to 2¹⁵ and from
        2⁻¹⁵ to 2³. The defaults are the LIBSVM guide's grid. Only "rbf", "poly" and "sigmoid"
        have a γ.
    kernel, degree, coef0, tol, class_weight, formulation
        As for `SVC`. If the formulation takes no kernel, or a `partial` fixes it, only C is
        searched, and setting `gammas` is an error.
    cv, scoring
        As for `GridSearchCV`, with one score.
    n_jobs
        How many values of γ joblib tries at once. With a formulation, each fold is a job too.
    verbose
        Whether to show a progress bar. By default, a long search shows one on a terminal or in
        Jupyter.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_
        As in `GridSearchCV`. The best estimator is an `SVC`, fitted on all rows and certified.
    Cs_, gammas_, C_, gamma_
        The grid, and the values chosen. Without a γ, `gammas_` is [None].

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> search = SVCCV(Cs=[0.01, 10], gammas=[0.1, 100]).fit(*load_iris(return_X_y=True))
    >>> search.best_params_, round(search.best_score_, 2)
    ({'C': 10.0, 'gamma': 0.1}, 0.98)
    """

    def __init__(
        self,
        Cs: int | ArrayLike = 11,
        gammas: int | ArrayLike = _DEFAULT_GAMMAS,
        kernel: str | KernelLike = "rbf",
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        *,
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | None = None,
        formulation: Callable[..., Formulation] | None = None,
    ) -> None:
        self.Cs, self.gammas, self.kernel, self.cv = Cs, gammas, kernel, cv
        self.scoring, self.n_jobs, self.degree, self.coef0 = scoring, n_jobs, degree, coef0
        self.tol, self.class_weight, self.verbose = tol, class_weight, verbose
        self.formulation = formulation

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **side: ArrayLike,
    ) -> Self:
        """Score every pair of values, and refit with the best. Weights count in the score too.

        Any other argument has an entry for each row, and goes to the `formulation` function. So do
        the `groups`, if it has an argument of that name.
        """
        self.__dict__.pop("best_estimator_", None)
        given, (X, y) = X, validated(self, X, y)
        weights = None if sample_weight is None else as_weights(sample_weight, len(y))
        classes_of(y, as_weights(weights, len(y)), self.class_weight)  # refuse bad labels now
        if groups is not None and names_keyword(self.formulation, "groups"):
            side["groups"] = groups
        side = as_side_data(side, self.formulation, len(y))
        self.Cs_ = np.array(_grid(self.Cs, "Cs"))
        gammas = self._gammas()
        self.gammas_ = np.array(gammas, dtype=None if all(np.isreal(gammas)) else object)
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise InputError(f"scoring is {self.scoring!r}; it must be one name or one callable.")
        splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        self.n_splits_ = len(splits)

        # The folds of a plain SVC share one Gram matrix, so they stay in one job.
        batches, unit = (
            ([splits], "γ") if self.formulation is None else ([[s] for s in splits], "fold")
        )
        data = SearchData(X, y, weights, side)
        jobs = [
            delayed(fold_scores)(self._svc(gamma), data, batch, self.Cs_, self.scoring)
            for gamma in gammas
            for batch in batches
        ]
        results = Parallel(self.n_jobs, return_as="generator")(jobs)
        scores = np.hstack(list(counted(results, len(jobs), unit, self.verbose)))
        self._keep(scores.reshape(-1, len(splits)), gammas)
        best = self._svc(None).set_params(**self.best_params_)
        self.best_estimator_ = best.fit(given, y, weights, **side)
        self.classes_ = best.classes_
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the best estimator's decision values."""
        check_is_fitted(self)
        return self.best_estimator_.decision_function(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the best estimator's labels."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._svc(None).__sklearn_tags__().input_tags
        return tags

    def _gammas(self) -> list[Any]:
        """Return the values of γ to try, or [None] if the model has no γ."""
        if not (isinstance(self.kernel, str) and self.kernel in WITH_GAMMA):
            return [None]
        function = self.formulation
        is_fixed = isinstance(function, partial) and "kernel" in function.keywords
        if not callable(function) or (takes(function, "kernel") and not is_fixed):
            return _grid(self.gammas, "gammas")
        if isinstance(self.gammas, Integral) and self.gammas == _DEFAULT_GAMMAS:
            return [None]
        cause = "its kernel fixed by a partial" if is_fixed else "no argument named kernel"
        raise InputError(
            f"gammas would be ignored, because the formulation function has {cause}. Leave gammas "
            "out, or let the function take the estimator's kernel."
        )

    def _svc(self, gamma: Any) -> SVC:
        shared = ("kernel", "degree", "coef0", "tol", "class_weight", "formulation")
        settings = {name: getattr(self, name) for name in shared}
        return SVC(gamma="scale" if gamma is None else gamma, **settings)

    def _keep(self, scores: Array, gammas: list[Any]) -> None:
        """Set `GridSearchCV`'s attributes. `scores` has a row for each (C, γ), with C outermost."""
        choices = [{} if gamma is None else {"gamma": gamma} for gamma in gammas]
        grid = [{"C": C} | choice for C in self.Cs_.tolist() for choice in choices]
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise InputError("Every score is NaN. The fits failed, or a fold lacks a class.")
        ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
        self.cv_results_: dict[str, Any] = {
            **{f"param_{name}": np.array([point[name] for point in grid]) for name in grid[0]},
            "params": grid,
            **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
        self.best_index_ = best = int(ranks.argmin())
        self.best_params_, self.best_score_ = grid[best], float(means[best])
        self.C_, self.gamma_ = grid[best]["C"], grid[best].get("gamma")


def _grid(values: Any, name: str) -> list[Any]:
    if isinstance(values, Integral) and int(values) > 0:
        return list(np.logspace(*_GUIDE[name], int(values), base=2).tolist())
    if isinstance(values, str) or not np.iterable(values) or not (values := list(values)):
        raise InputError(f"{name} is {values!r}; it must be a list of values, or how many to try.")
    as_given = ("scale", "auto", 0) if name == "gammas" else ()
    return [v if v in as_given else as_positive(v, f"A value in {name}") for v in values]
