"""The former name of `PairExpansions`."""

from svm_cvx.estimators.expansions import PairExpansions

Shared = PairExpansions
