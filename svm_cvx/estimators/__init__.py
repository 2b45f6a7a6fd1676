"""scikit-learn's SVMs, with a certificate for every fit. Changing the import is enough.

>>> from svm_cvx.estimators import SVC
>>> model = SVC(kernel="linear").fit([[0], [1], [4], [5], [8], [9]], list("aabbcc"))
>>> model.predict([[3], [7]]).tolist(), all(model.certificates_)
(['b', 'c'], True)
"""

from svm_cvx.estimators.classifiers import SVC, NuSVC
from svm_cvx.estimators.linear import LinearSVC, LinearSVR
from svm_cvx.estimators.one_class import OneClassSVM
from svm_cvx.estimators.onnx_export import register_onnx
from svm_cvx.estimators.regression import SVR, NuSVR
from svm_cvx.estimators.search import SVCCV

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "register_onnx",
]
