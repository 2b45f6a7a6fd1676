"""Seeded toy sets, exercises for work by hand, the notebooks' checks, and the file reader."""

from svm_cvx.datasets.course.answers import check_answer
from svm_cvx.datasets.exercises import exercise, problem_sheet
from svm_cvx.datasets.files.contents import read_file
from svm_cvx.datasets.toy import circles, moons, overlapping, separable, wave, xor

__all__ = [
    "check_answer",
    "circles",
    "exercise",
    "moons",
    "overlapping",
    "problem_sheet",
    "read_file",
    "separable",
    "wave",
    "xor",
]
