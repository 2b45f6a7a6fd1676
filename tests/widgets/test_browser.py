"""The explorer and the typeset problems in a real JupyterLab, on loopback, in headless Chromium."""

import lab
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

EXPLORER = """
import svm_cvx as svm
svm.widgets.explore([[-3, -2], [-3, 2], [3, -2], [3, 2]], ["$5-$10", "$5-$10", "<b>", "<b>"])
"""
DISPLAY = r"""
import cvxpy as cp
X, y = svm.datasets.separable(8)
primal = svm.soft_margin_primal(X, ["<b>" if label > 0 else "$5-$10" for label in y])
shown = [primal.subject_to(**{"<b> $5-$10 _x \\ ^{~%": primal.variables["w"] >= 0})]
for name in svm.formulations.__all__:
    if name.endswith(("_primal", "_dual")):
        shown.append(getattr(svm.formulations, name)(*([X] if "one_" in name else [X, y])))
w = primal.variables["w"]
shown.append(primal.plus(lasso=cp.norm1(w)).subject_to(ball=cp.norm(w) <= 1))
for formulation in shown:
    display(formulation, formulation.lagrangian(), formulation.kkt(), formulation.derivation())
display(shown[0].dual(), primal.latex(numbers=True))
svm.plot.losses()
primal.solve()
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with lab.opened(tmp_path_factory.mktemp("lab"), [EXPLORER, DISPLAY], pixel_ratio=1.5) as page:
        lab.run_cell(page, 0)
        expect(page.get_by_text("4 points: certified optimal")).to_be_visible()
        yield page


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=10)
    page.mouse.up()


def test_the_explorer_follows_the_mouse(page):
    cell = page.locator(".jp-CodeCell").first
    canvas = cell.locator(lab.CANVAS).first
    primal = cell.locator("td").first

    def picture_after(before):
        """Wait for a frame that differs from `before` in the middle of the plane."""
        strip = "c.getContext('2d').getImageData(150, 225, 540, 1).data"
        check = f"([c, old]) => (s => s != old && /[1-9]/.test(s) && s)({strip}.join())"
        return page.wait_for_function(check, arg=[canvas.element_handle(), before]).json_value()

    picture = picture_after("")
    expect(primal).to_have_text("0.055555556")  # the classes are 6 apart, and 2/6² = 1/18
    expect(cell.get_by_role("button", name="add $5-$10")).to_be_visible()
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()

    def at(across):
        return box["x"] + across * box["width"], box["y"] + 0.44 * box["height"]

    page.mouse.click(*at(0.335))  # the middle of the plane, so the classes are now 3 apart
    expect(cell.get_by_text("5 points: certified optimal")).to_be_visible()
    assert float(primal.inner_text()) == pytest.approx(2 / 9, rel=0.05)
    picture = picture_after(picture)

    before = primal.inner_text()
    handle = cell.locator(".widget-slider", has_text="C").locator(".noUi-handle").bounding_box()
    x, y = handle["x"] + handle["width"] / 2, handle["y"] + handle["height"] / 2
    drag(page, (x, y), (x - 45, y))
    expect(primal).not_to_have_text(before)
    picture_after(picture)
    corner = "c => c.getContext('2d').getImageData(c.width - 9, c.height - 9, 1, 1).data[3]"
    assert canvas.evaluate(corner) > 0, "the picture does not fill a dense screen's canvas"

    cell.get_by_role("checkbox").check()
    drag(page, at(0.335), at(0.10))  # behind the other class
    expect(cell.get_by_text("the two convex hulls meet")).to_be_visible()
    page.mouse.click(*at(0.10), button="right")
    expect(primal).to_have_text("0.055555556")
    assert "Traceback" not in cell.inner_text()


def test_mathjax_reads_every_problem_and_leaves_labels_alone(page):
    lab.run_cell(page, 1)
    cell = page.locator(".jp-CodeCell").nth(1)
    expect(cell.get_by_role("cell", name="$5-$10, <b>")).to_be_attached()
    blocks = cell.locator(".jp-RenderedLatex")
    assert blocks.count() >= 69
    expect(blocks.locator("mjx-container")).to_have_count(blocks.count())
    assert cell.locator("mjx-merror, [mathcolor=red], table mjx-container").count() == 0
    expect(cell.locator(".jp-RenderedImage")).to_have_count(1)  # beside an explorer, still static
