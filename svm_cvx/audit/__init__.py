"""Judge an answer that somebody else found."""

from svm_cvx.audit.answer import certify
from svm_cvx.audit.estimator import certify_estimator

__all__ = ["certify", "certify_estimator"]
