"""What is drawn is read back from the axes, and checked against the mathematics."""

import io
import math
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import variants
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial import ConvexHull

import svm_cvx as svm
from svm_cvx import datasets, formulations, plot
from svm_cvx.plot.geometry import corners

X, y = datasets.overlapping(30)
GAUSSIAN = svm.Gaussian(sigma=1)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def soft():
    return svm.kernel_dual(X, y).solve()


def drawn(ax, gid):
    (artist,) = (child for child in ax.get_children() if child.get_gid() == gid)
    return artist


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def marks(ax):
    roles = ("inactive", "free", "bounded")
    return np.vstack([c.get_offsets() for c in ax.collections if c.get_gid() in roles])


def distance_to(polyline, point):
    starts, steps = polyline[:-1], np.diff(polyline, axis=0)
    t = np.clip(((point - starts) * steps).sum(axis=1) / (steps**2).sum(axis=1), 0, 1)
    return np.linalg.norm(starts + t[:, None] * steps - point, axis=1).min()


def test_importing_the_package_or_its_data_loads_no_matplotlib():
    code = "import sys, svm_cvx.datasets; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN])
def test_boundary_margins_and_slack_lie_where_f_says(ax, kernel):
    solution = svm.kernel_dual(X, y, C=3, kernel=kernel).solve()
    assert plot.boundary(solution, ax=ax) is ax
    for level in (-1, 0, 1):
        curve = np.vstack(drawn(ax, f"f = {level}").allsegs[0])
        assert solution.decision_function(curve) == pytest.approx(level, abs=2e-3)
    starts, ends = np.array(drawn(ax, "slack").get_segments()).transpose(1, 0, 2)
    short = solution.slack > 1e-6
    assert starts == pytest.approx(X[short])
    assert solution.decision_function(ends) == pytest.approx(y[short], abs=2e-3)
    if solution.w is not None:
        lengths = np.linalg.norm(ends - starts, axis=1)
        assert lengths == pytest.approx(solution.slack[short] * solution.margin)


def test_roles_are_told_apart_and_area_grows_with_alpha(ax, soft):
    plot.boundary(soft, ax=ax)
    roles = soft.points()["role"]
    areas = np.zeros(len(X))
    for role in ("inactive", "free", "bounded"):
        assert np.array(drawn(ax, role).get_offsets()) == pytest.approx(X[roles == role])
        areas[roles == role] = drawn(ax, role).get_sizes()
    assert np.corrcoef(areas, soft.alpha)[0, 1] == pytest.approx(1)
    assert (drawn(ax, "bounded").get_facecolor()[:, :3] == 1).all()
    assert not (drawn(ax, "free").get_facecolor()[:, :3] == 1).any()
    assert len({len(path.vertices) for path in drawn(ax, "bounded").get_paths()}) == 2


def test_one_feature_draws_slack_as_a_height(ax):
    solution = svm.kernel_dual([[0], [1], [4], [3], [5], [9]], [0, 0, 0, 1, 1, 1]).solve()
    segments = np.array(drawn(plot.boundary(solution, ax=ax), "slack").get_segments())
    assert np.ptp(segments[:, :, 1], axis=1) == pytest.approx([1.5, 1])


AWKWARD = {
    "w = 0": lambda: svm.kernel_dual([[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, 0, 0]),
    "one place": lambda: svm.kernel_dual([[1, 1], [1, 1]], [0, 1], kernel=GAUSSIAN),
    "a constant column": lambda: svm.hard_margin_primal([[0, 5], [1, 5]], [0, 1]),
    "unlike units": lambda: svm.kernel_dual(X * [1, 1e3] + [0, 1e9], y),
    "sparse": lambda: svm.kernel_dual(sparse.csr_array(X), y),
    "weights": lambda: svm.kernel_dual(X, y, sample_weight=np.arange(30) % 3),
    "one class on a line": lambda: formulations.one_class_dual(X[:, :1], kernel=GAUSSIAN),
    "a variant": lambda: (p := svm.soft_margin_primal(X, y)).subject_to(s=p.variables["w"][0] <= 0),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.sampled(4)
def test_awkward_solutions_show_every_row(name):
    solution = AWKWARD[name]().solve()
    figure = Figure()
    for draw, ax in zip((plot.boundary, plot.staircase), figure.subplots(1, 2), strict=True):
        points = marks(draw(solution, ax=ax))
        assert len(points) == (solution.points()["role"] != "ignored").sum()
        assert all(ax.viewLim.contains(*point) for point in points)
    figure.draw_without_rendering()


STAIRS = {
    "soft": lambda: svm.kernel_dual(X, y),
    "hard": lambda: svm.hard_margin_primal(*datasets.separable()),
    "weighted": lambda: svm.kernel_dual(X, y, sample_weight=1 + np.arange(30) % 3),
    "nu": lambda: formulations.nu_dual(X, y, nu=0.7),
    "squared hinge": lambda: formulations.squared_hinge_dual(X, y, C=2),
    "l1": lambda: formulations.l1_dual(X, y),
    "svr": lambda: formulations.svr_dual(*datasets.wave(), epsilon=0.3),
    "one class": lambda: formulations.one_class_dual(X, nu=0.3, kernel=GAUSSIAN),
}


@pytest.mark.parametrize("name", STAIRS)
def test_every_row_lies_on_its_models_staircase(ax, name):
    plot.staircase(STAIRS[name]().solve(), ax=ax)
    guide = drawn(ax, "guide").get_xydata()
    assert max(distance_to(guide, point) for point in marks(ax)) < 1e-6


def test_a_variant_is_not_given_its_parents_staircase(ax):
    assert "KKT conditions" not in keys(plot.staircase(AWKWARD["a variant"]().solve(), ax=ax))


def test_a_formulation_without_alpha_has_a_boundary_and_no_staircase(ax):
    data, w = svm.training_set(X, y), cp.Variable(2, name="w")
    distance = cp.sum_squares(w - data.y @ data.X)  # no point has a loss of its own
    solution = svm.Formulation(data, cp.Minimize(distance), predict=lambda Z: Z @ w).solve()
    assert "support" not in plot.boundary(solution, ax=ax).get_title()
    with pytest.raises(svm.InputError, match="needs α"):
        plot.staircase(solution)


def test_the_tube_leaves_out_exactly_the_slack(ax):
    x, target = datasets.wave()
    solution = formulations.svr_primal(x, target, epsilon=0.25, kernel=GAUSSIAN).solve()
    segments = np.array(drawn(plot.tube(solution, ax=ax), "slack").get_segments())
    assert np.ptp(segments[:, :, 1], axis=1) == pytest.approx(solution.slack[solution.slack > 1e-6])


def test_primal_dual_shows_each_sides_own_answer(soft):
    other = svm.kernel_dual(X, y, C=2).solve()
    left, right = plot.primal_dual(soft, other, ax=Figure().subplots(1, 2))
    assert f"{soft.objective:.8g}" in left.get_title()
    assert f"{other.objective:.8g}" in right.get_title()
    rows, alpha = marks(right).T
    assert np.array(alpha) == pytest.approx(other.alpha[rows.astype(int)])


def test_the_hulls_are_two_margins_apart(ax):
    X, y = datasets.separable()
    solution = svm.hard_margin_primal(X, y).solve()
    ends = line(plot.hulls(X, y, ax=ax), "nearest points")
    assert np.linalg.norm(ends[1] - ends[0]) == pytest.approx(2 * solution.margin)
    assert solution.decision_function(ends) == pytest.approx([-1, 1])


def test_the_shared_point_is_in_both_hulls(ax):
    (point,) = line(plot.hulls(X, y, ax=ax), "in both hulls")
    for sign in (-1, 1):
        assert (ConvexHull(X[y == sign]).equations @ [*point, 1]).max() < 1e-9


def test_the_nearest_points_lie_on_the_reduced_hulls(ax):
    ends = line(plot.hulls(X, y, nu=0.7, ax=ax), "nearest points")
    outlines = [patch.get_xy() for patch in ax.patches if patch.get_gid() == "hull"]
    assert max(map(distance_to, outlines, ends)) < 1e-7


def test_corners_of_whole_reduced_and_degenerate_hulls():
    square = np.array([[0.0, 0], [2, 0], [2, 2], [0, 2]])

    def found(points, cap):
        return {tuple(corner) for corner in corners(points, cap).round(9)}

    assert found(X, 1) == {tuple(corner) for corner in X[ConvexHull(X).vertices].round(9)}
    assert found(square, 0.5) == {(1, 0), (2, 1), (1, 2), (0, 1)}
    assert found(square, 0.25) == {(1, 1)}
    assert found(square[:2], 1) == {(0, 0), (2, 0)}


def test_the_objective_is_flat_on_the_interval_of_b_and_higher_outside(ax):
    solution = svm.kernel_dual([[0], [1], [4], [3], [5], [9]], [0, 0, 0, 1, 1, 1], C=0.1).solve()
    b, value = line(plot.intercept(solution, ax=ax), "primal objective").T
    inside = (b > -1.3 - 1e-9) & (b < -1 + 1e-9)
    assert inside.sum() >= 2
    assert value[inside] == pytest.approx(solution.objective)
    assert value[~inside].min() > solution.objective + 1e-3


def test_path_is_drawn_in_order_of_C():
    Cs = [10, 0.1, 1]
    solutions = [svm.kernel_dual(X, y, C=C).solve() for C in Cs]
    _, middle, right = plot.path(Cs, solutions, ax=Figure().subplots(1, 3))
    expected = sorted((C, s.margin, s.objective) for C, s in zip(Cs, solutions, strict=True))
    assert line(middle, "margin") == pytest.approx(np.array(expected)[:, :2])
    assert line(right, "dual") == pytest.approx(np.array(expected)[:, ::2])


@pytest.mark.parametrize("C", [1, math.inf])
def test_bounds_bracket_the_optimum(C):
    steps = [svm.certify([[-1], [1]], [0, 1], alpha=[a, a], C=C) for a in (0, 0.3, 0.5)]
    left, right = plot.bounds(steps, ax=Figure().subplots(1, 2))
    assert (line(left, "primal (upper bound)")[:, 1] >= 0.5).all()
    assert line(left, "dual (lower bound)")[:, 1] == pytest.approx([0, 0.42, 0.5])
    assert right.get_title() == "Certified at iterate 2"
    left.figure.draw_without_rendering()


def test_spectrum_marks_negative_eigenvalues_and_not_rounding(ax):
    kernel = svm.Sigmoid(1, -1)
    lowest = line(plot.spectrum(kernel, X, ax=ax), "negative")[-1, 1]
    assert lowest == pytest.approx(np.linalg.eigvalsh(kernel(X, X))[0])
    valid = plot.spectrum(svm.Linear(), X, ax=Figure().add_subplot())
    assert keys(valid) == ["positive", "zero, to rounding"]
    assert len(line(valid, "positive")) == 2


def test_lift_keeps_the_kernels_inner_products():
    ax = plot.lift(X, y, ax=Figure().add_subplot(projection="3d"))
    lifted = np.transpose(ax.lines[0].get_data_3d())
    assert lifted @ lifted.T == pytest.approx((X[y < 0] @ X[y < 0].T) ** 2)
    assert ax.get_title().startswith("No plane")


def test_every_loss_bounds_the_error(ax):
    plot.losses(ax=ax)
    for name in ("hinge", "squared hinge", "logistic, log₂(1 + e⁻ᵐ)"):
        margin, loss = line(ax, name).T
        assert (loss >= (margin < 0)).all()
        assert np.interp(0, margin, loss) == pytest.approx(1)


def test_weights_keeps_the_largest_of_many(ax):
    wide = np.outer([-1, 1], np.arange(100.0))
    solution = svm.hard_margin_primal(wide, [0, 1]).solve()
    bars = plot.weights(solution, ax=ax).patches
    assert [bar.get_width() for bar in bars] == pytest.approx(solution.w[60:])


def test_a_new_figure_holds_all_its_text(soft):
    figure = plot.boundary(soft).figure
    try:
        figure.savefig(io.BytesIO())
        ink = figure.get_tightbbox()
        assert all(figure.bbox_inches.contains(*corner) for corner in ink.corners())
    finally:
        pyplot.close(figure)


def test_labels_and_column_names_stay_text(ax):
    frame = pd.DataFrame(X, columns=[r"$\nonsense$", "<b>"])
    solution = svm.kernel_dual(frame, np.where(y > 0, "_x\\", "$5-$10")).solve()
    plot.boundary(solution, ax=ax).figure.draw_without_rendering()  # mathtext would raise here
    assert keys(ax)[:2] == [r"class \$5-\$10", "class _x\\"]
    assert ax.get_ylabel() == "<b>"


def test_more_features_get_the_figures_that_apply():
    wide = np.column_stack([X, X[:, 0] ** 2])
    solution = svm.kernel_dual(wide, y).solve()
    for call in (
        lambda: plot.boundary(solution),
        lambda: plot.primal_dual(solution, solution),
        lambda: plot.hulls(wide, y),
        lambda: plot.lift(wide, y),
    ):
        with pytest.raises(svm.InputError, match=r"given 3.*plot\.staircase"):
            call()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: plot.boundary(svm.kernel_dual(X, y)), r"solve\(\)"),
        (lambda s: plot.boundary(s, ax=Figure()), "ax is a Figure"),
        (lambda s: plot.boundary(STAIRS["svr"]().solve()), r"plot\.tube"),
        (
            lambda s: plot.boundary(svm.kernel_dual(X @ X.T, y, kernel=svm.Precomputed()).solve()),
            "precomputed",
        ),
        (lambda s: plot.tube(s), r"plot\.boundary"),
        (lambda s: plot.primal_dual(s, s, ax=Figure().add_subplot()), "2 panels"),
        (lambda s: plot.primal_dual(s, STAIRS["hard"]().solve()), "different rows"),
        (lambda s: plot.intercept(STAIRS["hard"]().solve()), "finite C"),
        (lambda s: plot.intercept(STAIRS["nu"]().solve()), "not this solution's objective"),
        (lambda s: plot.weights(STAIRS["one class"]().solve()), "needs w"),
        (lambda s: plot.path([1, 2, 3], [s, s]), "one entry per solution"),
        (lambda s: plot.bounds([s]), "Certificate"),
        (lambda s: plot.lift(X, y, ax=Figure().add_subplot()), "3d"),
    ],
)
def test_bad_input_names_its_cause_and_opens_no_figure(soft, call, cause):
    before = pyplot.get_fignums()
    with pytest.raises(svm.InputError, match=cause):
        call(soft)
    assert pyplot.get_fignums() == before


def test_a_certified_variant_does_not_get_its_parents_staircase(ax):
    parent = svm.soft_margin_primal(X, y)
    solution = parent.subject_to(sign=parent.variables["w"] <= 0.3).solve()
    assert solution.certificate
    assert "guide" not in [line.get_gid() for line in plot.staircase(solution, ax=ax).lines]
    with pytest.raises(svm.InputError, match="not this solution's objective"):
        plot.intercept(solution)


@pytest.mark.parametrize("width", [1, 2])
def test_many_classes_have_a_region_each(width, ax):
    labels = np.where(X[:, 0] > 1, "$c$", np.where(y > 0, "a", "b"))
    solution = variants.crammer_singer(X[:, :width], labels, intercept=True).solve()
    legend = plot.boundary(solution, ax=ax).get_legend()
    assert [text.get_text() for text in legend.texts][:3] == [r"class \$c\$", "class a", "class b"]
    assert "own class" in plot.staircase(solution, ax=ax).get_xlabel()


def test_the_tube_of_a_regression_stated_from_scratch(ax):
    model = variants.nu_regression(*datasets.wave(), kernel=GAUSSIAN, nu=0.43)
    title = plot.tube(model.solve(), ax=ax).get_title()
    assert title.endswith(f"ε = {model.variables['epsilon'].value:g}")
