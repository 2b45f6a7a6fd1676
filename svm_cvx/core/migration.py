"""Where the modules of earlier releases have gone.

A pickle names each class and function by the module that defined it. Importing `svm_cvx` registers
a stand-in under every old path, which loads the new module when a name is asked of it.
"""

from __future__ import annotations

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# Old path: new path, both below svm_cvx.
MOVED_MODULES = {
    # 0.1.0
    "comparison": "checks.comparison",
    "differences": "checks.comparison.differences",
    "mercer": "core.kernels.mercer",
    "predictors": "core.solution.predictors",
    "solution": "core.solution",
    # 0.1.0 and 0.2.0
    "certificate": "core.certificate",
    "errors": "core.errors",
    "kernels": "core.kernels",
    "kernels.base": "core.kernels.base",
    "kernels.standard": "core.kernels.formulas",
    "testing.known": "checks.kit.exact_cases",
    # 0.2.0
    "audit.answer": "checks.candidate",
    "audit.estimator": "checks.estimator",
    "comparison.check": "checks.comparison.check",
    "comparison.differences": "checks.comparison.differences",
    "data.margins": "core.data.margins",
    "data.training": "core.data.training",
    "datasets.grading": "datasets.grader",
    "engine.fitting": "qp.engine.interface",
    "estimators.imported": "estimators.file_model",
    "estimators.shared": "estimators.expansions",
    "files.contents": "datasets.files.contents",
    "kernels.mercer": "core.kernels.mercer",
    "libsvm.reading": "estimators.model_files.reader",
    "libsvm.writing": "estimators.model_files.writer",
    "paths.exact": "qp.path.exact",
    "solution.predictors": "core.solution.predictors",
    "solution.solution": "core.solution.solution",
    "testing.assertions": "checks.kit.assertions",
    "testing.duals": "checks.kit.duals",
}

# (New path, old name): new name. Only a class whose module has also moved can be renamed here.
RENAMED_CLASSES: dict[tuple[str, str], str] = {
    ("checks.kit.duals", "Problem"): "Sample",
    ("estimators.expansions", "Shared"): "PairExpansions",
    ("estimators.file_model", "Imported"): "FileModel",
    ("core.solution.predictors", "Unknown"): "Absent",
}


def register_old_paths() -> None:
    """Make every old path importable, without importing what it stands for."""
    for old, new in MOVED_MODULES.items():
        stand_in = ModuleType(f"svm_cvx.{old}", f"Now svm_cvx.{new}.")
        vars(stand_in)["__getattr__"] = partial(_look_up, new)
        sys.modules[stand_in.__name__] = stand_in


def _look_up(path: str, name: str) -> Any:
    if name.startswith("__"):  # tools such as `inspect` ask every loaded module for these
        raise AttributeError(name)
    module = importlib.import_module(f"svm_cvx.{path}")
    return getattr(module, RENAMED_CLASSES.get((path, name), name))
