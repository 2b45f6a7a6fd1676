"""Small problems for every atom, cone and variable attribute of CVXPY."""

import warnings

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import wraps
from scipy import sparse

import svm_cvx as svm

_rng = np.random.default_rng(0)
A, B, T = (_rng.normal(size=shape) for shape in [(3, 3), (2, 3), (2, 3, 2)])
P = A @ A.T + np.eye(3)


def _parameter(value, **attributes):
    return cp.Parameter(np.shape(value), value=value, **attributes)


def _support(x):
    z = cp.Variable(x.shape)
    return cp.suppfunc(z, [cp.norm(z - 0.3, 2) <= 1])(x)


def _perspective(x):
    z, s = cp.Variable(x.shape), cp.Variable(nonneg=True)
    return cp.perspective(cp.sum_squares(z), s) + s + cp.sum_squares(z - x)


def _symmetric(M):
    return wraps.symmetric_wrap((M + M.T) / 2)


# Each takes an array of any shape, near 1.
ELEMENTWISE = {
    "abs": lambda x: cp.abs(x - 1),
    "entr": cp.entr,
    "exp": cp.exp,
    "huber": lambda x: cp.huber(x - 1, 0.2),
    "huber with a variable scale": lambda x: cp.huber(x - 1, 0.2, t=cp.sum(x) / x.size),
    "inv_pos": cp.inv_pos,
    "kl_div": lambda x: cp.kl_div(x, cp.sum(x) / x.size + 0.5),
    "log": cp.log,
    "log of a root": lambda x: cp.log(cp.sqrt(x)),
    "log1p": cp.log1p,
    "log_normcdf": cp.log_normcdf,
    "loggamma": cp.loggamma,
    "logistic": cp.logistic,
    "maximum": lambda x: cp.maximum(x, 2 - x[..., :1], 0.9),
    "minimum": lambda x: cp.minimum(cp.sqrt(x), 2 - x[..., :1]),
    "power 1": lambda x: cp.power(x, 1),
    "power 0.3": lambda x: cp.power(x, 0.3),
    "power 1.5": lambda x: cp.power(x - 0.8, 1.5),
    "power 3 of abs": lambda x: cp.power(cp.abs(x - 1), 3),
    "power 4": lambda x: cp.power(x - 1, 4),
    "power 6": lambda x: cp.power(x - 0.8, 6),
    "power -2": lambda x: cp.power(x, -2),
    "power pi": lambda x: cp.power(x, np.pi, approx=False),
    "rel_entr": lambda x: cp.rel_entr(cp.sum(x) / x.size, x + 0.5),
    "scalene": lambda x: cp.scalene(x - 1, 2, 3),
    "sqrt": cp.sqrt,
    "square": cp.square,
    "xexp": lambda x: cp.xexp(cp.pos(x)),
}

# Each takes `axis` and `keepdims` too.
REDUCTIONS = {
    "sum": cp.sum,
    "mean": cp.mean,
    "max": cp.max,
    "min": cp.min,
    "ptp": cp.ptp,
    "geo_mean": cp.geo_mean,
    "log_sum_exp": cp.log_sum_exp,
    "norm1": cp.norm1,
    "norm2": lambda x, **axis: cp.pnorm(x - 1, 2, **axis),
    "norm_inf": cp.norm_inf,
    "sum_squares": cp.sum_squares,
    "quad_over_lin": lambda x, **axis: cp.quad_over_lin(x, cp.sum(x) / x.size + 1, **axis),
    "sum_largest": lambda x, **axis: cp.sum_largest(x, 1.5, **axis),
    "sum_smallest": lambda x, **axis: cp.sum_smallest(x, 2, **axis),
}

OF_A_VECTOR = {
    "pnorm 3": lambda x: cp.pnorm(x - 1, 3),
    "pnorm 1.37": lambda x: cp.pnorm(x - 1, 1.37, approx=False),
    "pnorm 0.5": lambda x: cp.pnorm(x, 0.5),
    "harmonic_mean": cp.harmonic_mean,
    "geo_mean with weights": lambda x: cp.geo_mean(x, [1, np.pi, 0], approx=False),
    "inv_prod": cp.inv_prod,
    "cummax": cp.cummax,
    "cvar": lambda x: cp.cvar(x, 0.5),
    "dotsort": lambda x: cp.dotsort(cp.exp(x), np.array([0.5, 2])),
    "tv": cp.tv,
    "std": cp.std,
    "var": cp.var,
    "quad_form": lambda x: cp.quad_form(x, P),
    "concave quad_form": lambda x: cp.quad_form(x, -P),
    "sparse quad_form": lambda x: cp.quad_form(x, sparse.csc_array(P)),
    "quad_form with a parameter": lambda x: cp.quad_form(x, _parameter(P, PSD=True)),
    "suppfunc": _support,
    "perspective": _perspective,
    "indicator": lambda x: cp.transforms.indicator([cp.norm(x - 1) <= 0.2]),
    "convolve": lambda x: cp.convolve(B[0], x),
    "convolve with a parameter": lambda x: cp.convolve(_parameter(B[0, :2]), x),
    "conv": lambda x: cp.conv(B[0], x),
    "outer": lambda x: cp.outer(B[0], x) + cp.diag(x) + cp.broadcast_to(x, (3, 3)),
    "stacks": lambda x: cp.hstack([x[[2, 0]], 1, cp.concatenate([x, cp.diff(x)])]) / 2,
    "conj": cp.conj,
    "signs": lambda x: wraps.nonneg_wrap(x) - wraps.nonpos_wrap(-x),
}

OF_A_MATRIX = {  # which is near the identity
    "normNuc": lambda M: cp.normNuc(M[:2]),
    "sigma_max": lambda M: cp.sigma_max(M[:, :2]),
    "lambda_max": cp.lambda_max,
    "lambda_min": lambda M: cp.lambda_min(_symmetric(M)),
    "lambda_max of each": lambda M: cp.lambda_max(cp.stack([M + M.T, P - M - M.T])),
    "lambda_sum_largest": lambda M: cp.lambda_sum_largest(_symmetric(M), 2),
    "log_det": lambda M: cp.log_det(_symmetric(M)),
    "matrix_frac": lambda M: cp.matrix_frac(M[0], _symmetric(M)),
    "tr_inv": lambda M: cp.tr_inv(_symmetric(M)),
    "von_neumann_entr": lambda M: cp.von_neumann_entr(_symmetric(M)),
    "quantum_rel_entr": lambda M: cp.quantum_rel_entr(_symmetric(M[:2, :2]), P[:2, :2] / 2),
    "mixed_norm": lambda M: cp.mixed_norm(M, 2, 1),
    "pnorm of a matrix": lambda M: cp.pnorm(M, 3),
    "tv of a matrix": cp.tv,
    "trace": lambda M: cp.trace(M) + cp.diag(M) + cp.vec(cp.upper_tri(M), order="F"),
    "kron": lambda M: cp.kron(B, M) + cp.kron(M, B),
    "kron with a parameter": lambda M: cp.kron(_parameter(B), M),
    "cumsum": lambda M: cp.cumsum(cp.square(M), axis=1),
    "batched product": lambda M: cp.swapaxes(T, 1, 2) @ M + _parameter(B) @ cp.stack([M, M.T]),
    "einsum": lambda M: cp.einsum("ij,kjl->ikl", M, T),
    "partial_trace": lambda M: cp.partial_trace(cp.bmat([[M, M], [M.T, A]]), (2, 3), 0),
    "wraps": lambda M: (
        (wraps.psd_wrap(M) + wraps.nsd_wrap(M) + wraps.hermitian_wrap(M))
        + wraps.skew_symmetric_wrap(M - M.T)
    ),
}

CONES = {  # each takes a 3 × 3 matrix, and cuts off the identity
    "SOC": lambda M: cp.SOC(M[0, 0] - 1, M[1]),
    "SOC by columns": lambda M: cp.SOC(M[0], M[1:] + 0.2),
    "SOC by rows": lambda M: cp.SOC(M[2, :2], M[:2] + 0.2, axis=1),
    "RSOC": lambda M: cp.RSOC(M[0, 0], M[0, 1], M[1]),
    "RSOC by columns": lambda M: cp.RSOC(M[0], M[1], B + M[2]),
    "RSOC by rows": lambda M: cp.RSOC(M[0], M[1], (B + M[2]).T, axis=1),
    "ExpCone": lambda M: cp.ExpCone(M[0], M[1] + 0.5, M[2]),
    "ExpCone of matrices": lambda M: cp.ExpCone(M[:2], np.ones((2, 3)), M[1:] + 1),
    "PowCone3D": lambda M: cp.PowCone3D(M[0] + 0.5, M[1] + 0.5, M[2] + 1, 0.25),
    "PowCone3D with exponents": lambda M: cp.PowCone3D(M[0], M[1], M[2] - 2, [0.2, 0.5, 0.71]),
    "PowConeND": lambda M: cp.PowConeND(M[0], M[1, 1] + 1, np.array([0.2, 0.3, 0.5])),
    "PowConeND by rows": lambda M: cp.PowConeND(
        M[:, :2], M[:, 2] + 1, np.array([[0.2, 0.8], [0.5, 0.5], [0.6, 0.4]]), axis=1
    ),
    "PSD": lambda M: M >> P / 2,
    "NSD": lambda M: M << A,
    "PSD of each": lambda M: cp.PSD(cp.stack([M - P / 2, 3 * P - M])),
    "RelEntrConeQuad": lambda M: cp.RelEntrConeQuad(M[0] + 1, M[1] + 1, M[2] - 0.5, 2, 2),
    "NonPos": lambda M: cp.NonPos(M - 0.3),
    "equality": lambda M: M[0] == 2 * M[1],
    "NonNeg": lambda M: cp.NonNeg(M - 0.3),
    "Zero": lambda M: cp.Zero(M[0] - M[1]),
    "partly infinite": lambda M: np.array([0.5, np.inf, -0.1]) >= M,
}

ATTRIBUTES = {
    "nonneg": {"nonneg": True},
    "neg": {"neg": True},
    "bounds": {"bounds": [-0.1, np.where(A > 0, 0.2, np.inf)]},
    "symmetric": {"symmetric": True},
    "PSD": {"PSD": True},
    "NSD": {"NSD": True},
    "diag": {"diag": True},
    "sparsity": {"sparsity": [(0, 1, 2), (1, 1, 0)]},
}

USES = ("objective", "zero weights", "constraint", "weight 0")


def atoms():
    """Yield each case's name, its function, and the point near which its argument stays."""
    for name, atom in ELEMENTWISE.items():
        for shape in (3,), (2, 3), (2, 1, 2):
            yield f"{name} {shape}", atom, np.ones(shape)
    for name, atom in REDUCTIONS.items():
        for shape, axis, keepdims in [
            ((3,), None, False),
            ((2, 3), 0, False),
            ((2, 3), 1, True),
            ((2, 3, 2), 1, False),
            ((2, 3, 2), (0, 2), True),
        ]:
            if not (name.startswith("norm") and isinstance(axis, tuple)):  # which CVXPY lacks

                def along(x, atom=atom, axis=axis, keepdims=keepdims):
                    return atom(x, axis=axis, keepdims=keepdims)

                yield f"{name} {shape} along {axis}", along, np.ones(shape)
    yield from ((name, atom, np.ones(3)) for name, atom in OF_A_VECTOR.items())
    yield from ((name, atom, np.eye(3)) for name, atom in OF_A_MATRIX.items())


def with_atom(atom, centre, use, seed=0):
    """Return a problem in which the atom pulls x away from a target."""
    rng = np.random.default_rng(seed)
    x = cp.Variable(centre.shape, name="x")
    with warnings.catch_warnings(action="ignore"):  # some atoms are deprecated
        g = atom(x)
    g = g if g.is_convex() else -g
    distance = cp.sum_squares(x - centre - 0.3 * rng.normal(size=centre.shape))
    weights = rng.uniform(0.2, 1, g.shape)
    if use == "zero weights" and g.size > 1:
        weights.flat[::2] = 0
    if use == "weight 0":  # only the domain is left, and the target is outside it
        return cp.Problem(
            cp.Minimize(cp.sum_squares(x - A.flat[:3] @ A[0] + centre) + cp.sum(0 * g))
        )
    if use != "constraint":
        return cp.Problem(cp.Minimize(distance + cp.sum(cp.multiply(weights, g))))
    # The bound is met with room at the best point, so that it binds in only some entries.
    plain_optimum(cp.Problem(cp.Minimize(3 * cp.sum_squares(x - centre) + cp.sum(g))))
    return cp.Problem(cp.Maximize(-distance), [g <= g.value + 0.01])


def with_cone(cone, seed=0):
    M, rng = cp.Variable((3, 3), name="M"), np.random.default_rng(seed)
    target = np.eye(3) + 0.1 * rng.normal(size=(3, 3))
    with warnings.catch_warnings(action="ignore"):  # NonPos is deprecated
        return cp.Problem(cp.Minimize(cp.sum_squares(M - target)), [cone(M)])


def with_attribute(attribute, seed=0):
    M, rng = cp.Variable((3, 3), name="M", **attribute), np.random.default_rng(seed)
    objective = cp.sum_squares(M - rng.normal(size=(3, 3))) + cp.norm1(B @ M - 1)
    return cp.Problem(cp.Minimize(objective), [cp.sum(M) <= 0.5])


def plain_optimum(problem):
    """Return what plain CVXPY finds."""
    with warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL, ignore_dpp=True)
    return problem.solution.opt_val


def check(problem, *, multipliers=False):
    """Hold the certified optimum, and plain CVXPY's optimum of our dual, to plain CVXPY's."""
    best = plain_optimum(problem)
    leaves = [leaf for constraint in problem.constraints for leaf in constraint.dual_variables]
    expected = [leaf.value for leaf in leaves]
    for leaf in (*leaves, *problem.variables()):
        leaf.save_value(None)
    model = svm.from_cvxpy(problem)
    solution, size = model.solve(), max(1, abs(best))
    assert solution.certificate.ok
    assert abs(solution.objective - best) <= 2e-6 * size, (solution.objective, best)
    for leaf, theirs in zip(leaves, expected, strict=True):
        if multipliers and theirs is not None:
            assert np.shape(leaf.value) == np.shape(theirs)
            assert np.allclose(leaf.value, theirs, atol=1e-3), (leaf.value, theirs)
    dual = plain_optimum(model.dual().problem)
    assert abs(dual - best) <= 1e-5 * size, (dual, best)
    return solution
