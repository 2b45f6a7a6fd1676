"""Conversion to ONNX through skl2onnx, which is loaded only by `register_onnx`."""

from importlib.util import find_spec

__all__ = ["register_onnx"]


def register_onnx() -> None:
    """Let `skl2onnx.to_onnx` convert these estimators, alone or in a pipeline.

    It needs the extra "onnx". The outputs are those of scikit-learn's classes: the label, and then
    the probabilities if there are any, or else the decision values. ONNX's SVM operators compute in
    float32, and have only the linear, polynomial, Gaussian and sigmoid kernels.

    Examples
    --------
    >>> import numpy as np, skl2onnx
    >>> from svm_cvx.estimators import SVR
    >>> register_onnx()
    >>> X = np.array([[0], [1], [2]], dtype=np.float32)
    >>> graph = skl2onnx.to_onnx(SVR().fit(X, [0, 1, 4]), X).graph
    >>> "SVMRegressor" in [node.op_type for node in graph.node]
    True
    """
    if find_spec("skl2onnx") is None:
        raise ModuleNotFoundError(
            "register_onnx needs skl2onnx. Install svm-cvx with its extra: "
            'pip install ".[onnx]" in the checkout.',
            name="skl2onnx",
        )
    from svm_cvx.estimators.onnx_export.converters import register_converters

    register_converters()
