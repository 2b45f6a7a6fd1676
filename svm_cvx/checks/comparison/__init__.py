"""Solve formulations independently, and compare what they find."""

from svm_cvx.checks.comparison.check import CrossCheck, compare, cross_check

__all__ = ["CrossCheck", "compare", "cross_check"]
