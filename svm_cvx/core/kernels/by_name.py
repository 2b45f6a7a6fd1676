"""Now `names`."""

from svm_cvx.core.kernels.names import kernel_by_name

__all__ = ["kernel_by_name"]
