"""Seeded toy sets, exercises for work by hand, and the file reader."""

from svm_cvx.datasets.exercises import exercise
from svm_cvx.datasets.toy import circles, moons, overlapping, separable, wave, xor
from svm_cvx.files.contents import read_file

__all__ = ["circles", "exercise", "moons", "overlapping", "read_file", "separable", "wave", "xor"]
