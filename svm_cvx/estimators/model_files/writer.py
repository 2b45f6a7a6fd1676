"""From a fitted estimator or a `Solution` to a model file."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Indices
from svm_cvx.core.errors import InputError
from svm_cvx.core.solution.solution import Solution
from svm_cvx.core.tables import listing
from svm_cvx.estimators.model_files.export import model_of_estimator, model_of_solutions
from svm_cvx.estimators.model_files.header import LARGEST_INT
from svm_cvx.estimators.model_files.libsvm_format import text_of
from svm_cvx.estimators.one_class import OneClassSVM

_TARGET = "A LIBSVM model"

# Our one-class models take a row for an inlier if f ≥ −|ρ| times this (see `onto_boundary`), which
# includes the free support vectors. svm-predict asks for f > 0, so we write a ρ lower by as much.
_INLIER_ALLOWANCE = 1e-12


def write_libsvm_model(
    model: Any, path: str | os.PathLike[str], *, zero_based: bool | None = None
) -> None:
    """Write a `Solution`, or a fitted SVM of ours or scikit-learn's, for `svm-predict` to read.

    Features count from 1, or as in the file that the model was read from. Pass `zero_based=True`
    for data that counts from 0, as `dump_svmlight_file` writes it by default.

    What the format cannot hold, such as a label that is not a whole number, raises an error that
    names it, and nothing is written. `read_libsvm_model` has an example.
    """
    if isinstance(model, Solution):
        stored, classes = model_of_solutions([model], _TARGET), model.classes
    else:
        model = getattr(model, "best_estimator_", model)
        stored, classes = model_of_estimator(model, _TARGET), getattr(model, "classes_", None)
        if hasattr(model, "predict_proba") and len(stored.rho) and not stored.probability:
            warnings.warn(
                "The model is written without its probabilities, as it has no sigmoid for each "
                "pair of classes. Fit it again to get them.",
                stacklevel=2,
            )
    is_ours = isinstance(model, Solution | OneClassSVM) and not getattr(
        model, "is_from_file", False
    )
    if stored.svm_type == "one_class" and is_ours:
        stored = stored._replace(rho=stored.rho - _INLIER_ALLOWANCE * np.abs(stored.rho))
    if stored.labels is not None:
        stored = stored._replace(labels=_whole_labels(classes))
        if hasattr(model, "label_order_"):
            stored = stored.reordered(model.label_order_)
    if getattr(model, "zero_based_", False) if zero_based is None else zero_based:
        stored = stored._replace(first_index=0)
    Path(path).write_text(text_of(stored), "ascii", newline="\n")


def _whole_labels(classes: Any) -> Indices:
    is_whole = classes.dtype.kind in "biuf" and (classes % 1 == 0).all()
    if not (is_whole and (np.abs(1.0 * classes) <= LARGEST_INT).all()):
        raise InputError(
            f"{_TARGET} cannot hold the labels {listing(classes)}. They must be whole numbers."
        )
    return np.asarray(classes, dtype=np.intp)
