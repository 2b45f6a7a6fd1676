"""The whole path of solutions in C."""

from svm_cvx.qp.path.exact import ExactPath, exact_path

__all__ = ["ExactPath", "exact_path"]
