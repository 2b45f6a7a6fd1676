"""The model files of LIBSVM and LIBLINEAR: read them, write them, and certify them."""

from svm_cvx.estimators.model_files.reader import read_libsvm_model
from svm_cvx.estimators.model_files.writer import write_libsvm_model

__all__ = ["read_libsvm_model", "write_libsvm_model"]
