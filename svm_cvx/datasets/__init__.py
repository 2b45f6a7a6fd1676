"""Seeded toy sets, exercises for work by hand, and the file reader."""

from svm_cvx.datasets.exercises import exercise
from svm_cvx.datasets.files.contents import read_file
from svm_cvx.datasets.toy import circles, moons, overlapping, separable, wave, xor

__all__ = ["circles", "exercise", "moons", "overlapping", "read_file", "separable", "wave", "xor"]
