"""ONNX's SVM and linear operators, filled in from models in LIBSVM's layout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, Precomputed
from svm_cvx.estimators.file_model import with_width
from svm_cvx.estimators.model_files.libsvm_format import KERNEL_TYPES, LibsvmModel, kernel_type_of

TARGET = "An ONNX model"

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Graph:
    """Adds nodes to the graph that skl2onnx is building. A tensor is given by its name."""

    scope: Any
    container: Any

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a standard operator, and return its output. An input may be a NumPy constant."""
        output: str = self.scope.get_unique_variable_name(operator.lower())
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._add(operator, names, [output], **attributes)
        return output

    def ml_node(self, operator: str, X: str, n_outputs: int, **attributes: Any) -> list[str]:
        """Add an operator of the domain ai.onnx.ml, and return its outputs."""
        outputs = [self.scope.get_unique_variable_name(operator.lower()) for _ in range(n_outputs)]
        self._add(operator, [X], outputs, op_domain="ai.onnx.ml", op_version=1, **attributes)
        return outputs

    def cast(self, tensor: str, dtype: Any) -> str:
        return self.node("Cast", tensor, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def finish(self, tensor: str, variable: Any) -> None:
        """Make the tensor one of the estimator's outputs."""
        self._add("Identity", [tensor], [variable.full_name])

    def _add(self, operator: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        name = self.scope.get_unique_operator_name(operator)
        self.container.add_node(operator, inputs, outputs, name=name, **attributes)

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), self.scope.get_unique_variable_name("constant")
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        kind = np_dtype_to_tensor_dtype(array.dtype)
        entries = [v.encode() if isinstance(v, str) else v for v in array.ravel().tolist()]
        self.container.add_initializer(name, kind, list(array.shape), entries)
        return str(name)


def linear_values(graph: Graph, X: str, w: Matrix, b: Any) -> str:
    """Return wᵀx + b, with a column for each row of `w`."""
    intercepts = _floats(np.broadcast_to(b, w.shape[0]))
    attributes = {"coefficients": _floats(w), "intercepts": intercepts, "targets": w.shape[0]}
    return graph.ml_node("LinearRegressor", X, 1, **attributes)[0]


def kernel_values(
    graph: Graph, X: str, kernel: Kernel, vectors: Matrix, coef: Array, b: float
) -> str:
    """Return Σcoef·K(x, vector) + b, as one column."""
    if not len(coef):  # the operator would take a model without vectors for a linear one
        vectors, coef = np.zeros((1, vectors.shape[1])), np.zeros(1)
    attributes = _expansion(kernel, vectors, coef, np.array([b]))
    return graph.ml_node("SVMRegressor", X, 1, n_supports=len(coef), **attributes)[0]


def one_against_one(graph: Graph, X: str, model: LibsvmModel) -> list[str]:
    """Return the place in `model.labels` of the class with the most votes, and the scores.

    The scores are the probabilities, if the model has them. Otherwise they are LIBSVM's decision
    value d for each pair, or (−d, d) if there is only one pair.
    """
    vectors, coef, counts = model.vectors, model.coef, model.counts.tolist()
    if not sum(counts):  # as in `kernel_values`
        vectors, coef, counts[0] = np.zeros((1, vectors.shape[1])), np.zeros((len(coef), 1)), 1
    attributes = _expansion(model.kernel, vectors, coef, -model.rho)
    if model.probability:
        attributes["prob_a"] = _floats(model.probability["probA"])
        attributes["prob_b"] = _floats(model.probability["probB"])
    attributes |= {"classlabels_ints": list(range(len(counts))), "vectors_per_class": counts}
    return graph.ml_node("SVMClassifier", X, 2, **attributes)


def for_input(rows: Matrix, n_features: int | None) -> Matrix:
    """Pad support vectors or weights to the input's width. A model file may omit last columns."""
    if n_features is None:
        return rows
    if n_features < rows.shape[1]:
        raise InputError(f"The input has {n_features} columns; the model needs {rows.shape[1]}.")
    return with_width(rows, n_features)


def require_kernel(kernel: Kernel) -> None:
    """Refuse a kernel that ONNX lacks."""
    if isinstance(kernel, Precomputed):
        raise InputError(f"{TARGET} cannot hold a precomputed kernel, which has no formula.")
    kernel_type_of(kernel, TARGET)


def _expansion(kernel: Kernel, vectors: Matrix, coef: Array, b: Array) -> dict[str, Any]:
    kernel_type, settings = kernel_type_of(kernel, TARGET)
    return {
        "kernel_type": KERNEL_TYPES[kernel_type].name.upper(),
        "kernel_params": _floats([settings.get(key, 0) for key in ("gamma", "coef0", "degree")]),
        "support_vectors": _floats(vectors),
        "coefficients": _floats(coef),
        "rho": _floats(b),  # ONNX adds its rho, where LIBSVM subtracts it
    }


def _floats(values: Any) -> list[float]:
    array = np.ravel(dense(values)).astype(np.float64)
    if (largest := np.abs(array).max(initial=0)) > _FLOAT32_MAX:
        raise InputError(f"{TARGET} has float32 numbers, and cannot hold {largest:.3g}. Scale X.")
    return list(array.tolist())
