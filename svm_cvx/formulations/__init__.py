"""SVMs as CVXPY problems.

In each module, a public function validates the data, and a `state` function writes the objective
and the constraints as a textbook does. `builtin` pairs that with the class in `qp.models` which
certifies its answers.
"""

from svm_cvx.formulations.dual import kernel_dual
from svm_cvx.formulations.hard_margin import hard_margin_primal
from svm_cvx.formulations.hulls import hull_dual
from svm_cvx.formulations.l1 import l1_dual, l1_primal
from svm_cvx.formulations.nu import nu_dual, nu_primal
from svm_cvx.formulations.one_class import one_class_dual, one_class_primal
from svm_cvx.formulations.representer import representer_primal
from svm_cvx.formulations.soft_margin import soft_margin_primal
from svm_cvx.formulations.squared_hinge import squared_hinge_dual, squared_hinge_primal
from svm_cvx.formulations.svr import svr_dual, svr_primal

__all__ = [
    "hard_margin_primal",
    "hull_dual",
    "kernel_dual",
    "l1_dual",
    "l1_primal",
    "nu_dual",
    "nu_primal",
    "one_class_dual",
    "one_class_primal",
    "representer_primal",
    "soft_margin_primal",
    "squared_hinge_dual",
    "squared_hinge_primal",
    "svr_dual",
    "svr_primal",
]
