"""The figures of a path and of a search show what those hold."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import svm_cvx as svm

X, Y = svm.datasets.overlapping(16)


def test_the_ringed_point_is_the_one_that_changes():
    path = svm.exact_path(X, Y)
    change = path.changes().iloc[-1]
    roles, plane = svm.plot.breakpoints(path, 1.01 * change.C, ax=Figure().subplots(1, 2))
    assert X[change.row].tolist() in plane.collections[-1].get_offsets().tolist()
    assert f"from {change.before} to {change.after}" in plane.get_title()
    assert np.unique(roles.lines[0].get_xdata()).tolist() == path.breakpoints.tolist()


def test_the_star_is_on_the_best_score_whatever_the_grids_order():
    found = svm.estimators.SVCCV([10, 0.01, 1], [100, 0.3], cv=2).fit(X, Y)
    ax = svm.plot.search(found, ax=Figure().subplots())
    ((across, up),) = ax.lines[0].get_xydata().astype(int)
    assert ax.images[0].get_array()[up, across] == found.best_score_
    assert float(ax.get_xticklabels()[across].get_text()) == found.C_
    with pytest.raises(svm.InputError, match="fitted"):
        svm.plot.search(svm.estimators.SVCCV())


def test_the_path_names_each_point_in_both_panels():
    roles, plane = svm.plot.breakpoints(svm.exact_path(X, Y), ax=Figure().subplots(1, 2))
    assert {int(text.get_text()): tuple(text.xy) for text in plane.texts} == dict(
        enumerate(map(tuple, X))
    )
    labels = [*roles.get_yticklabels(), *plane.texts]
    assert len(labels) == 2 * len(X)
    assert min(label.get_fontsize() for label in labels) >= 10
