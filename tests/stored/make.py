"""Store one of each thing that users may pickle, under the name of this release."""

import pickle
import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy import sparse

import svm_cvx as svm
from svm_cvx import estimators, formulations


def models():
    """Yield (model, rows to predict), for every kind of kernel, predictor and task."""
    X = np.array([[0, 1], [1, 0], [2, 3], [3, 1], [4, 4], [5, 2.0]])
    y, three = np.array([0, 0, 1, 0, 1, 1]), np.array([0, 0, 1, 1, 2, 2])
    gaussian = svm.Gaussian(gamma=0.5)
    for kernel in (
        svm.Linear(),
        svm.Polynomial(2, coef0=1),
        svm.Gaussian(gamma=1e-4),
        svm.Linear() + 2.0 * gaussian * svm.Laplacian(1),
        np.inner,
    ):
        yield svm.fit(X, y, kernel=kernel), X
    yield svm.fit(gaussian(X), y, kernel=svm.Precomputed()), gaussian(X)
    yield formulations.l1_dual(X, y).solve(), X
    primal = svm.soft_margin_primal(X, y)
    yield primal.subject_to(sign=primal.variables["w"] >= 0).solve(), X
    yield primal.subject_to(sign=primal.variables["w"] >= 0).fit(), X
    data = svm.training_set(X, three, kernel=gaussian, task="multiclass")
    f = data.function()
    loss = cp.sum_squares(f(data.X) - np.eye(3)[three])
    yield svm.Formulation(data, cp.Minimize(f.squared_norm + loss), {}).solve(), X
    data = svm.training_set(X, y, kernel=gaussian)
    g, c = data.function(), cp.Variable(2)
    loss = cp.sum(cp.pos(1 - cp.multiply(data.y, g(X) + X @ c)))
    objective = cp.Minimize(g.squared_norm + cp.sum_squares(c) + loss)
    yield svm.Formulation(data, objective, predict=lambda Z: g(Z) + Z @ c).solve(), X
    for name in sorted(set(estimators.__all__) - {"SVCCV", "register_onnx"}):
        yield getattr(estimators, name)().fit(X, three), X
    yield estimators.LinearSVC(penalty="l1").fit(X, three), X
    yield estimators.LinearSVC(multi_class="crammer_singer").fit(X, three), X
    yield estimators.SVCCV(2, 2, cv=2).fit(X, three), X
    yield estimators.SVC(kernel="linear", probability=True).fit(X, three), X
    with tempfile.TemporaryDirectory() as folder:
        svm.write_libsvm_model(estimators.SVC().fit(X, three), Path(folder, "model"))
        yield svm.read_libsvm_model(Path(folder, "model")), X
    yield estimators.SVC().fit(sparse.csr_array(X), three), X
    yield estimators.SVC(kernel="precomputed").fit(gaussian(X), three), gaussian(X)


def without_a_model():
    """Return the solution of a problem with no data. Its optimum is 5, at x = (1, 2)."""
    x = cp.Variable(2, name="x")
    return svm.from_cvxpy(
        cp.Problem(cp.Minimize(cp.sum_squares(x)), [x >= np.array([1, 2])])
    ).solve()


if __name__ == "__main__":
    stored = {
        "models": [
            (model, X, model.predict(X), str(getattr(model, "solutions_", model)))
            for model, X in models()
        ],
        "cross_check": svm.cross_check([[0], [1], [3]], [0, 0, 1]),
        "exact_path": svm.exact_path([[0], [1], [3], [5]], [0, 0, 1, 1]),
        "problem": without_a_model(),
        "exercise": svm.datasets.exercise(level=2),
    }
    with Path(__file__).with_name(f"{svm.__version__}.pickle").open("xb") as file:
        pickle.dump(stored, file, protocol=5)
