"""The explorer and the typeset problems in a real JupyterLab, on loopback, in headless Chromium."""

import re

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
display(svm.datasets.exercise(C=1, level=2).solution())
display(shown[0].dual(), primal.latex(numbers=True))
svm.plot.losses()
primal.solve()
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with lab.opened(tmp_path_factory.mktemp("lab"), [EXPLORER, DISPLAY]) as page:
        lab.run_cell(page, 0)
        expect(page.get_by_text("4 points: certified optimal")).to_be_visible()
        yield page


def at(page, across, up=0.5):
    """Return the place on the screen that lies these shares across and up the plane."""
    page.locator(".svm-plane").scroll_into_view_if_needed()
    box = page.locator(".svm-plane").bounding_box()
    return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=10)
    page.mouse.up()


def press(page, name):
    page.locator(".svm-explorer").get_by_role("button", name=name).click()


def number(page, name):
    expect(page.locator(".svm-explorer")).to_have_attribute("aria-busy", "false")
    return page.locator(f"[data-number='{name}']")


def test_the_explorer_follows_the_mouse(page):
    expect(number(page, "primal")).to_have_text("0.055555556")  # the classes are 6 apart: 2/6²
    expect(page.get_by_role("button", name="add $5-$10")).to_be_visible()
    expect(page.locator(".svm-legend")).to_contain_text("class <b>")
    expect(page.locator(".svm-still")).to_be_hidden()
    page.mouse.click(*at(page, 0.5))  # so the classes are now 3 apart
    expect(page.get_by_text("5 points: certified optimal")).to_be_visible()
    assert float(number(page, "primal").inner_text()) == pytest.approx(2 / 9, rel=0.05)

    page.get_by_role("checkbox").check()
    drag(page, at(page, 0.5), at(page, 0.03))  # behind the other class
    expect(page.get_by_text("the two convex hulls meet")).to_be_visible()
    page.mouse.click(*at(page, 0.03), button="right")
    expect(number(page, "primal")).to_have_text("0.055555556")
    page.get_by_role("checkbox").uncheck()


def test_a_release_outside_the_picture_ends_a_drag_and_undo_takes_it_back(page):
    drag(page, at(page, 0.6), (at(page, 0.6)[0], 3))
    expect(page.get_by_text("5 points: certified optimal")).to_be_visible()
    page.mouse.move(*at(page, 0.3), steps=5)
    top = page.locator(".svm-points > :last-child").evaluate("p => p.getBoundingClientRect().y")
    assert top == pytest.approx(at(page, 0.6, 1)[1], abs=15)
    press(page, "undo")
    expect(page.get_by_text("4 points: certified optimal")).to_be_visible()


def test_clear_and_undo(page):
    press(page, "clear")
    expect(page.get_by_text("0 points: add a point")).to_be_visible()
    press(page, "undo")
    expect(number(page, "primal")).to_have_text("0.055555556")


@pytest.mark.parametrize("size", [(1280, 720), (1024, 768)])
def test_it_fits_a_projector(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.wait_for_timeout(300)
    page.locator(".svm-controls").first.evaluate("bar => bar.scrollIntoView()")
    for part in ".widget-dropdown", ".widget-toggle-buttons", ".svm-picture", ".svm-numbers":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.95)


def test_the_notebook_keeps_its_keys_after_a_click(page):
    page.mouse.click(*at(page, 0.5), button="right")
    page.mouse.click(*at(page, 0.8))
    page.keyboard.press("Escape")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".jp-CodeCell").nth(1)).to_have_class(re.compile("jp-mod-active"))
    expect(page.locator(".jp-InputPrompt").first).to_have_text("[2]:")


def test_mathjax_reads_every_problem_and_leaves_labels_alone(page):
    lab.run_cell(page, 1)
    cell = page.locator(".jp-CodeCell").nth(1)
    expect(cell.get_by_role("cell", name="$5-$10, <b>")).to_be_attached()
    blocks = cell.locator(".jp-RenderedLatex")
    assert blocks.count() >= 69
    expect(blocks.locator("mjx-container")).to_have_count(blocks.count())
    assert cell.locator("mjx-merror, [mathcolor=red], table mjx-container").count() == 0
    expect(cell.locator(".jp-RenderedImage")).to_have_count(1)  # beside an explorer, still static


def test_without_its_kernel_it_shows_a_still_picture(page):
    page.keyboard.press("Control+s")
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    page.get_by_role("menuitem", name="Kernel").click()
    page.locator(".lm-Menu").get_by_text("Shut Down Kernel", exact=True).click()
    expect(page.get_by_text("No Kernel").first).to_be_visible()
    page.reload()
    expect(page.locator(".svm-still img")).to_be_visible()
    expect(page.get_by_text("model not found")).to_be_hidden()
