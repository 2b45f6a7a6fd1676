"""LIBSVM's model files: read them, write them, and judge them."""

from svm_cvx.libsvm.reading import read_libsvm_model
from svm_cvx.libsvm.writing import write_libsvm_model

__all__ = ["read_libsvm_model", "write_libsvm_model"]
