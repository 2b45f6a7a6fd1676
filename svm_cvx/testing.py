"""A kit for regression tests: hard cases with exact answers, assertions, and a check of duals."""

from svm_cvx.checks.kit.assertions import assert_agree, assert_optimal
from svm_cvx.checks.kit.duals import check_dual
from svm_cvx.checks.kit.exact_cases import cases

__all__ = ["assert_agree", "assert_optimal", "cases", "check_dual"]
