"""The answer to an SVM problem, whichever way it was found."""

from svm_cvx.core.solution.solution import Solution, Training

__all__ = ["Solution", "Training"]
