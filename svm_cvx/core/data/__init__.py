"""Validated training data, and the unknown function that a formulation fits to it."""

from svm_cvx.core.data.training import TrainingSet, training_set

__all__ = ["TrainingSet", "training_set"]
