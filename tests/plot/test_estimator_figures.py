"""A figure of an estimator shows what that estimator predicts, in the coordinates that it takes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import svm as peer
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PolynomialFeatures,
    PowerTransformer,
    StandardScaler,
)

import svm_cvx as svm
from svm_cvx import estimators as ours
from svm_cvx import plot

X, SIGNS = svm.datasets.moons(40)
X = X * [1, 3] + [5, -20]
FRAME = pd.DataFrame(X, columns=["bill", "wing"])
TWO = np.where(SIGNS > 0, "yes", "no")
THREE = np.where(X[:, 0] > 6, "far", TWO)
WAVE = svm.datasets.wave(25)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as of missing feature names


@pytest.fixture
def ax():
    return Figure().add_subplot()


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def artists(ax, *gids):
    return [child for child in ax.get_children() if child.get_gid() in gids]


def places(ax, *roles):
    marks = artists(ax, *roles or ("inactive", "free", "bounded"))
    return sorted(np.vstack([mark.get_offsets() for mark in marks]).round(6).tolist())


def same(points):
    return sorted(np.round(points, 6).tolist())


def assert_contours_are_true(ax, f, values=(-1, 0, 1)):
    for value in values:
        (contour,) = artists(ax, f"f = {value}")
        assert f(np.vstack(contour.allsegs[0])) == pytest.approx(value, abs=0.01)


WRAPPERS = {
    "bare": lambda svc: svc,
    "pipeline": scaled,
    "nested": lambda svc: make_pipeline("passthrough", scaled(PCA()), make_pipeline(svc)),
    "search": lambda svc: GridSearchCV(scaled(svc), {"svc__C": [1, 3]}, cv=2),
    "search in a pipeline": lambda svc: scaled(GridSearchCV(svc, {"C": [1, 3]}, cv=2)),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(("kind", "kernel"), [(ours, "linear"), (ours, "rbf"), (peer, "rbf")])
@pytest.mark.sampled(6)
def test_two_classes_in_input_coordinates(kind, kernel, wrapper):
    model = WRAPPERS[wrapper](kind.SVC(kernel=kernel, gamma=0.5)).fit(X, TWO)
    final = model
    while not hasattr(final, "support_"):
        final = getattr(final, "best_estimator_", None) or final[-1]
    for points in (), (X, TWO):
        ax = plot.boundary(model, *points, ax=Figure().add_subplot())
        assert_contours_are_true(ax, model.decision_function)
        assert places(ax, "free", "bounded") == same(X[final.support_])
        assert places(ax) == same(X if points or kind is ours else X[final.support_])


@pytest.mark.parametrize("kind", [ours, peer])
@pytest.mark.parametrize("make", ["SVC", "NuSVC", "LinearSVC"])
def test_each_region_is_where_its_class_is_predicted(ax, kind, make):
    options = {"SVC": {"decision_function_shape": "ovo"}, "NuSVC": {"nu": 0.2}}.get(make, {})
    model = scaled(getattr(kind, make)(**options)).fit(X, THREE)
    keeps_points = kind is ours and make != "LinearSVC"
    plot.boundary(model, *() if keeps_points else (X, THREE), ax=ax)
    probes = np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (200, 2))
    dots = [c for c in ax.collections if c.get_zorder() == 3]
    for k, label in enumerate(model.classes_):
        (outline,) = artists(ax, f"class {k}")[0].get_paths()
        inside = sum(type(outline)(ring).contains_points(probes) for ring in outline.to_polygons())
        assert np.mean((inside % 2 == 1) == (model.predict(probes) == label)) >= 0.99
        assert same(dots[k].get_offsets()) == same(X[label == THREE])
    if make != "LinearSVC":
        ringed = [dot.get_offsets()[dot.get_edgecolors()[:, 3] > 0] for dot in dots]
        assert same(np.vstack(ringed)) == same(X[model[-1].support_])


@pytest.mark.parametrize("kind", [ours, peer])
@pytest.mark.parametrize("make", ["SVR", "NuSVR", "LinearSVR"])
def test_a_regression_gets_a_tube_only_if_its_epsilon_is_known(ax, kind, make):
    model = scaled(getattr(kind, make)()).fit(*WAVE)
    x, f = plot.tube(model, *WAVE, ax=ax).lines[0].get_data()
    assert f == pytest.approx(model.predict(x[:, None]))
    assert places(ax) == same(np.column_stack(WAVE))
    assert ("ε" in ax.get_title()) == ((kind, make) != (peer, "NuSVR"))


@pytest.mark.parametrize("kind", [ours, peer])
def test_one_class(ax, kind):
    model = scaled(kind.OneClassSVM(nu=0.2)).fit(X)
    assert_contours_are_true(plot.boundary(model, ax=ax), model.decision_function, [0])


def test_a_model_file_shows_its_support_vectors_and_no_default_epsilon(tmp_path):
    fitted = ours.SVC(gamma=0.3).fit(X, SIGNS)
    svm.write_libsvm_model(fitted, tmp_path / "svc")
    for points in (), (X, SIGNS):
        model = svm.read_libsvm_model(tmp_path / "svc")
        ax = plot.boundary(model, *points, ax=Figure().add_subplot())
        assert_contours_are_true(ax, fitted.decision_function)
        assert places(ax, "free") == same(fitted.support_vectors_)
    svm.write_libsvm_model(ours.SVR(epsilon=0.3).fit(*WAVE), tmp_path / "svr")
    ax = plot.tube(svm.read_libsvm_model(tmp_path / "svr"), ax=Figure().add_subplot())
    assert "ε" not in ax.get_title()


@pytest.mark.parametrize(
    "step",
    [
        PolynomialFeatures(2),
        PCA(1),
        KBinsDiscretizer(4, encode="ordinal", strategy="uniform"),
        make_column_transformer((StandardScaler(), ["wing", "bill"])),
    ],
)
def test_points_that_cannot_be_recovered_are_asked_for(ax, step):
    model = make_pipeline(step, ours.SVC()).fit(FRAME, TWO)
    with pytest.raises(svm.InputError, match=r"plot\.boundary\(model, X, y\)"):
        plot.boundary(model)
    assert places(plot.boundary(model, FRAME, TWO, ax=ax)) == same(X)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("bill", "wing")


@pytest.mark.parametrize("kind", [ours, peer])
@pytest.mark.parametrize("form", [FRAME, sparse.csr_matrix(X)], ids=["frame", "sparse"])
def test_other_points_are_not_called_support_vectors(ax, kind, form):
    model = kind.SVC().fit(form, TWO)
    assert plot.boundary(model, X + 0.01, TWO, ax=ax).get_title().startswith("40 rows")
    assert "support" in plot.boundary(model, ax=Figure().add_subplot()).get_title()


def test_points_far_from_the_origin_are_told_from_each_other(ax):
    model = scaled(peer.SVC()).fit(X + 1e8, TWO)
    plot.boundary(model, X + 1e8, TWO, ax=ax)
    assert places(ax, "free") == same(X[model[-1].support_] + 1e8)
    bare = peer.SVC(gamma=1).fit(X + 1e8, TWO)
    assert plot.boundary(bare, X + 1e8 + 0.1, TWO, ax=ax).get_title() == "40 rows"


def test_equal_support_vectors_are_each_counted(ax):
    twice = np.vstack([X, X, X[:5]]), np.hstack([SIGNS, SIGNS, -SIGNS[:5]])
    model = peer.SVC().fit(*twice)
    title = plot.boundary(model, *twice, ax=ax).get_title()
    assert title == f"{len(model.support_)} support vectors of 85 rows"


def test_the_figures_of_any_number_of_features(ax):
    wide = FRAME.assign(tail=X[:, 0] ** 2)
    models = [scaled(ours.SVC(kernel="linear", C=C, tol=1e-9)).fit(wide, TWO) for C in (1, 2)]
    bars = plot.weights(models[0], ax=ax).patches
    assert [bar.get_width() for bar in bars] == pytest.approx(models[0][-1].coef_[0])
    assert [text.get_text() for text in ax.get_yticklabels()] == list(wide)
    assert "optimal" in plot.intercept(models[0], ax=Figure().add_subplot()).get_title()
    margins = plot.path([1, 2], models, ax=Figure().subplots(1, 3))[1].lines[0].get_ydata()
    assert margins == pytest.approx([1 / np.linalg.norm(model[-1].coef_) for model in models])

    theirs = scaled(peer.SVC(kernel="linear")).fit(wide, TWO)
    for model in models[0], theirs:
        support = model[-1].support_
        steps = [(SIGNS * model.decision_function(wide))[support], abs(model[-1].dual_coef_[0])]
        drawn = places(plot.staircase(model, ax=Figure().add_subplot()), "free", "bounded")
        assert drawn == same(np.transpose(steps))


def test_a_grid_search_is_drawn_as_svccv_is():
    Cs, gammas = [10, 0.1, 1], [2, 0.1]
    theirs = GridSearchCV(make_pipeline(ours.SVC()), {"svc__gamma": gammas, "svc__C": Cs}, cv=2)
    own = make_pipeline(ours.SVCCV(Cs, gammas, cv=2))
    images = [plot.search(s.fit(X, TWO), ax=Figure().subplots()).images[0] for s in (theirs, own)]
    assert images[0].get_array().tolist() == images[1].get_array().tolist()
    assert_contours_are_true(plot.boundary(own, ax=Figure().subplots()), own.decision_function, [0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: plot.boundary(scaled(ours.SVC())), "SVC is not fitted"),
        (lambda: plot.boundary(ours.SVCCV()), r"fit\(\) first"),
        (lambda: plot.boundary(LogisticRegression().fit(X, TWO)), "given a LogisticRegression"),
        (lambda: plot.boundary(ours.LinearSVC().fit(X, TWO)), "Pass them"),
        (lambda: plot.boundary(ours.SVC().fit(X, TWO), X), "without y"),
        (lambda: plot.boundary(ours.SVC().fit(X, TWO), X, THREE), "labels 'far'"),
        (lambda: plot.boundary(ours.SVC().fit(X, TWO), X[:, :1], TWO), "trained on 2"),
        (lambda: plot.boundary(ours.SVC().fit(FRAME, TWO), FRAME.iloc[:, ::-1], TWO), "that order"),
        (lambda: plot.boundary(peer.SVC(kernel="precomputed").fit(X @ X.T, TWO)), "precomputed"),
        (lambda: plot.boundary(make_pipeline(PCA(2), ours.SVC()).fit(X @ X.T, TWO)), "given 40"),
        (lambda: plot.staircase(ours.SVC().fit(X, THREE)), "3 pairs"),
        (lambda: plot.staircase(peer.SVR().fit(*WAVE)), "keeps none"),
        (lambda: plot.intercept(peer.SVC().fit(X, TWO)), "keeps none"),
        (lambda: plot.weights(peer.SVC().fit(X, TWO)), "needs w"),
        (lambda: plot.weights(peer.SVC(kernel="linear").fit(X, THREE)), "one for each"),
        (lambda: plot.search(GridSearchCV(peer.SVC(), {"tol": [1]}).fit(X, TWO)), "not tol"),
    ],
)
def test_what_is_missing_is_named_and_no_figure_opens(call, cause):
    before = pyplot.get_fignums()
    with pytest.raises(svm.InputError, match=cause):
        call()
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize("task", ["two", "three", "regression"])
@pytest.mark.parametrize(
    "steps",
    [
        [FunctionTransformer(np.log)],
        [FunctionTransformer(np.sqrt), PolynomialFeatures()],
        [PowerTransformer("box-cox")],
        [FunctionTransformer(lambda Z: np.log(Z.sum(axis=1, keepdims=True)))],
    ],
    ids=["log", "sqrt", "box-cox", "log of a sum"],
)
@pytest.mark.sampled(5)
def test_where_a_pipeline_is_not_defined_nothing_is_drawn(steps, task, ax):
    positive = X - X.min(axis=0) + 0.05
    if task == "regression":
        model = make_pipeline(*steps, ours.SVR()).fit(x := positive[:, :1], X[:, 1])
        at, f = plot.tube(model, x, X[:, 1], ax=ax).lines[0].get_data()
        assert at.min() < 0
        assert np.isnan(f[at < 0]).all()
        assert f[at > 0] == pytest.approx(model.predict(at[at > 0, None]))
        return
    labels = TWO if task == "two" else THREE
    model = make_pipeline(*steps, ours.SVC(C=10)).fit(positive, labels)
    plot.boundary(model, positive, labels, ax=ax)
    assert ax.get_xlim()[0] < 0
    drawn = artists(ax, "f = 0", "class 0", "class 1", "class 2")
    vertices = np.vstack([path.vertices for each in drawn for path in each.get_paths()])
    f = model.decision_function(vertices)  # which raises outside the domain
    if task == "two":
        assert np.median(np.abs(f)) < 0.01
