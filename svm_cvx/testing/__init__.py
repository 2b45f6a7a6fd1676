"""A kit for regression tests: hard cases with exact answers, assertions, and a check of duals."""

from svm_cvx.testing.assertions import assert_agree, assert_optimal
from svm_cvx.testing.duals import check_dual
from svm_cvx.testing.known import cases

__all__ = ["assert_agree", "assert_optimal", "cases", "check_dual"]
