"""The graph of each estimator, and the outputs that skl2onnx is to expect of it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx.common import data_types
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from svm_cvx.core.arrays import dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear
from svm_cvx.estimators.classes import tie_order
from svm_cvx.estimators.classifiers import SVC, NuSVC
from svm_cvx.estimators.linear import LinearSVC, LinearSVR
from svm_cvx.estimators.model_files.export import (
    expansion_of,
    model_of_estimator,
    probability_lines,
)
from svm_cvx.estimators.model_files.libsvm_format import LibsvmModel
from svm_cvx.estimators.model_files.linear_estimators import FileLinearSVC, FileLinearSVR
from svm_cvx.estimators.model_files.one_class_estimator import FileOneClassSVM
from svm_cvx.estimators.one_class import OneClassSVM
from svm_cvx.estimators.onnx_export.operators import (
    TARGET,
    Graph,
    for_input,
    kernel_values,
    linear_values,
    one_against_one,
    require_kernel,
)
from svm_cvx.estimators.pairs import pairs_of
from svm_cvx.estimators.probability import SMALLEST_PROBABILITY
from svm_cvx.estimators.regression import SVR, NuSVR
from svm_cvx.estimators.search import SVCCV

_CLASSIFIERS = SVC, NuSVC, SVCCV, LinearSVC, FileLinearSVC
_OTHERS = SVR, NuSVR, LinearSVR, FileLinearSVR, OneClassSVM, FileOneClassSVM

# skl2onnx's options. "zipmap" makes each row's probabilities a map from the labels, and
# "raw_scores" gives the decision values in their place. "nocl" would drop the class labels; we
# accept only its default.
_OPTIONS = {"zipmap": [True, False], "raw_scores": [True, False], "nocl": [False]}

# A one-class SVM's free support vectors lie on its boundary, and are inliers. To keep them so
# under float32's rounding, a row is an outlier only if f is below −|ρ| times this.
_ON_BOUNDARY = 2e-6


def register_converters() -> None:
    """Tell skl2onnx about every estimator."""
    for each in *_CLASSIFIERS, *_OTHERS:
        options = _OPTIONS if each in _CLASSIFIERS else None
        update_registered_converter(
            each, f"SvmCvx{each.__name__}", _set_types, _convert, parser=_parse, options=options
        )


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    """Declare the outputs, under the names that skl2onnx gives those of `sklearn.svm`."""
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs, estimator = inputs, _fitted(model)
    numbers = data_types.guess_tensor_type(inputs[0].type)
    outputs = {"variable": numbers}
    if is_outlier_detector(estimator):
        outputs = {"label": data_types.Int64TensorType(), "scores": numbers}
    elif is_classifier(estimator):
        outputs = {"label": _label_type(estimator)(), "probabilities": numbers}
    for name, kind in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, kind))
    if not is_classifier(estimator):
        return list(operator.outputs)

    options = scope.get_options(model, {"zipmap": True, "raw_scores": False})
    if not (options["zipmap"] and _gives_probabilities(estimator, options)):
        return list(operator.outputs)
    operator.outputs[1].type = numbers = data_types.FloatTensorType()  # all that ZipMap takes
    zipmap, label = scope.declare_local_operator("SklearnZipMap"), _label_type(estimator)
    keys = "classlabels_strings" if label is data_types.StringTensorType else "classlabels_int64s"
    setattr(zipmap, keys, _labels(estimator).tolist())
    maps = data_types.SequenceType(data_types.DictionaryType(label([None]), numbers))
    zipmap.inputs = list(operator.outputs)
    zipmap.outputs.append(scope.declare_local_variable("output_label", label([None])))
    zipmap.outputs.append(scope.declare_local_variable("output_probability", maps))
    return list(zipmap.outputs)


def _set_types(operator: Any) -> None:
    estimator, n = _fitted(operator.raw_operator), operator.inputs[0].get_first_dimension()
    if not is_classifier(estimator):
        for output in operator.outputs:
            output.type.shape = [n, 1]
        return
    operator.outputs[0].type = _label_type(estimator)([n])
    is_by_pairs = getattr(estimator, "decision_function_shape", "") == "ovo"
    operator.outputs[1].type.shape = [n, None if is_by_pairs else len(estimator.classes_)]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    graph, estimator = Graph(scope, container), _fitted(operator.raw_operator)
    parts = [graph.cast(each.full_name, np.float32) for each in operator.inputs]
    X = parts[0] if len(parts) == 1 else graph.node("Concat", *parts, axis=1)
    widths = [each.type.shape[-1] for each in operator.inputs]
    width = None if None in widths else sum(widths)
    if width is not None and width != getattr(estimator, "n_features_in_", width):
        raise InputError(
            f"The input has {width} columns; the model has {estimator.n_features_in_}."
        )

    if is_classifier(estimator):
        options = container.get_options(operator.raw_operator, {"raw_scores": False})
        label, scores = _classify(graph, X, width, estimator, options)
        graph.finish(label, operator.outputs[0])
    else:
        scores = _one_function(graph, X, width, estimator)
    if is_outlier_detector(estimator):
        is_outlier = graph.node("Less", scores, -_ON_BOUNDARY * np.abs(estimator.offset_))
        graph.finish(
            graph.node("Where", is_outlier, np.int64(-1), np.int64(1)), operator.outputs[0]
        )

    is_double = isinstance(operator.outputs[-1].type, data_types.DoubleTensorType)
    graph.finish(graph.cast(scores, np.float64) if is_double else scores, operator.outputs[-1])


def _one_function(graph: Graph, X: str, width: int | None, estimator: Any) -> str:
    if hasattr(estimator, "coef_"):
        w = for_input(np.atleast_2d(dense(estimator.coef_)), width)
        return linear_values(graph, X, w, estimator.intercept_)
    model = _model(estimator, width)
    return kernel_values(graph, X, model.kernel, model.vectors, model.coef[0], -model.rho[0])


def _classify(
    graph: Graph, X: str, width: int | None, estimator: Any, options: dict[str, Any]
) -> tuple[str, str]:
    """Return the labels, and the probabilities or else the decision values."""
    labels, order = _labels(estimator), tie_order(estimator).astype(np.int64)
    k, with_probabilities = len(labels), _gives_probabilities(estimator, options)
    if k == 1:
        raise InputError(f"{TARGET} needs two classes; this model has only {labels[0]!r}.")

    def label_of_largest(scores: str) -> str:
        in_order = graph.node("Gather", scores, order, axis=1)
        return graph.node(
            "Gather", labels[order], graph.node("ArgMax", in_order, axis=1, keepdims=0)
        )

    if isinstance(estimator, LinearSVC):
        scores = linear_values(graph, X, for_input(estimator.coef_, width), estimator.intercept_)
        scores = graph.node("Mul", scores, [-1.0, 1.0]) if k == 2 else scores
        return label_of_largest(scores), scores

    by_class, model = _pairs(graph, X, width, estimator)
    X = by_class or X
    if with_probabilities and k > 2:
        place, coupled = one_against_one(graph, X, model.reordered(order))
        label = graph.node("Gather", labels[order], place)
        probabilities = graph.node("Gather", coupled, np.argsort(order).astype(np.int64), axis=1)
        if not estimator.break_ties:
            return label, probabilities

    place, scores = one_against_one(graph, X, model._replace(probability={}))
    if k == 2:
        scores = graph.node("Neg", scores)  # (−f, f)
        if with_probabilities:  # the operator's own would only come near the sigmoid
            A, B = model.probability["probA"][0], model.probability["probB"][0]
            odds = graph.node("Add", graph.node("Mul", scores, -A), [-B, B])
            scores = graph.node("Max", graph.node("Sigmoid", odds), SMALLEST_PROBABILITY)
        return graph.node("Gather", labels, place), scores

    votes, ranked = _votes(graph, scores, k)
    label = label_of_largest(ranked if estimator.break_ties else votes)
    if with_probabilities:
        return label, probabilities
    return label, scores if estimator.decision_function_shape == "ovo" else by_class or ranked


def _pairs(
    graph: Graph, X: str, width: int | None, estimator: Any
) -> tuple[str | None, LibsvmModel]:
    """Return None and the one-against-one model, for an ordinary classifier.

    A multiclass formulation has one function for each class. For it, return the tensor of their
    values, and a linear one-against-one model on that tensor: pair (i, j) has fᵢ − fⱼ.
    """
    solution = getattr(estimator, "solutions_", [None])[0] if estimator.formulation else None
    if solution is None or not np.ndim(solution.b):
        return None, _model(estimator, width)
    require_kernel(solution.kernel)
    (vectors, coef), k = expansion_of(solution, TARGET), len(solution.b)
    columns = [
        kernel_values(graph, X, solution.kernel, vectors, coef[:, c], solution.b[c])
        for c in range(k)
    ]
    signs = np.where(np.arange(k - 1)[:, None] >= np.arange(k), 1.0, -1.0)
    ones, rho, lines = np.ones(k, np.intp), np.zeros(len(pairs_of(k))), probability_lines(estimator)
    differences = LibsvmModel("c_svc", Linear(), np.arange(k), ones, np.eye(k), signs, rho, lines)
    return graph.node("Concat", *columns, axis=1), differences


def _votes(graph: Graph, values: str, k: int) -> tuple[str, str]:
    """Return each class's votes and "ovr" decision value, from LIBSVM's value for each pair."""
    first, second = np.eye(k)[pairs_of(k).T]
    first_wins = graph.cast(graph.node("Greater", values, 0.0), np.float32)
    votes = graph.node("Add", graph.node("MatMul", first_wins, first - second), second.sum(axis=0))
    favour = graph.node("MatMul", values, first - second)
    return votes, graph.node("Add", votes, graph.node("Div", graph.node("Softsign", favour), 3.0))


def _model(estimator: Any, width: int | None) -> LibsvmModel:
    model = model_of_estimator(estimator, TARGET, by_weights=True)
    require_kernel(model.kernel)
    return model._replace(vectors=for_input(model.vectors, width))


def _fitted(model: Any) -> Any:
    check_is_fitted(model)
    return getattr(model, "best_estimator_", model)


def _gives_probabilities(estimator: Any, options: dict[str, Any]) -> bool:
    if options["raw_scores"] or not hasattr(estimator, "predict_proba"):
        return False
    if not probability_lines(estimator):
        raise InputError(
            f"{TARGET} needs a sigmoid for each pair of classes, which this estimator was fitted "
            "without. Fit it again, or pass options={'raw_scores': True}."
        )
    return True


def _labels(estimator: Any) -> NDArray[Any]:
    """ONNX's labels are strings or integers. scikit-learn's other labels are whole numbers."""
    is_text = isinstance(estimator.classes_[0], str)
    return np.array(estimator.classes_.tolist(), dtype=object if is_text else np.int64)


def _label_type(estimator: Any) -> Any:
    is_text = _labels(estimator).dtype == object
    return data_types.StringTensorType if is_text else data_types.Int64TensorType
