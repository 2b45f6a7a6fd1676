"""The explorer and the typeset problems in a real JupyterLab, on loopback, in headless Chromium.

The tests share one page, which is slow to load, and run in the order of this file.
"""

import re

import lab
import nbformat
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

EXPLORER = """
import svm_cvx as svm
corners = [[-3, -2], [-3, 2], [3, -2], [3, 2]]
explorer = svm.widgets.explore(corners, ["$5-$10", "$5-$10", "<b>", "<b>"])
explorer
"""
# JupyterLab may give widgets a thread of their own, so a cell that only sleeps would not stop them.
BUSY = """
import os, time
with explorer._updating:
    print("busy")
    while not os.path.exists("go"):
        time.sleep(0.02)
os.remove("go")
"""
SET_FROM_CODE = """
for C in 7, 12345.678, 3:
    explorer.controls["C"].value = C
explorer.controls["sigma"].value = 0.7
"""
READ_FROM_CODE = 'print("C and σ:", *(explorer.controls[name].value for name in ("C", "sigma")))'
LONG_LABELS = """
import pandas as pd
columns = [f"The concentration in the blood, as measured in the {t}" for t in ("morning", "night")]
labels = [f"Patients who were given the {what}" for what in ("drug", "drug", "placebo", "placebo")]
svm.widgets.explore(pd.DataFrame(corners, columns=columns), labels)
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


CELLS = [EXPLORER, BUSY, SET_FROM_CODE, READ_FROM_CODE, "explorer", LONG_LABELS, DISPLAY]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def page(folder):
    # As in a downloaded notebook, somebody else's output keeps this one from being trusted.
    output = nbformat.v4.new_output("display_data", {"text/html": "<i>stored</i>"})
    with lab.opened(folder, [*CELLS, nbformat.v4.new_code_cell("", outputs=[output])]) as page:
        run(page, EXPLORER)
        expect(page.get_by_text("4 points: certified optimal")).to_be_visible()
        yield page


def run(page, source):
    """Run the cell with this source, and return it."""
    lab.run_cell(page, CELLS.index(source))
    return page.locator(".jp-CodeCell").nth(CELLS.index(source))


def clear_output(page):
    """Clear the output of the cell that was last run, once it has all arrived."""
    expect(page.locator(".jp-Cell.jp-mod-active .jp-InputPrompt")).to_have_text(re.compile(r"\d"))
    lab.command(page, "Clear Cell Output")


def box(page, name):
    return page.locator(".svm-controls input[type=number]").nth(["σ", "C"].index(name))


def type_in(page, name, text):
    box(page, name).fill(text)
    box(page, name).press("Enter")


def slide(page, name, key):
    page.locator(".widget-slider", has_text=name).locator(".noUi-handle").press(key)


def choose(page, kernel):
    page.locator(".widget-dropdown select").select_option(kernel)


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


def test_an_answer_is_marked_as_out_of_date_while_the_kernel_is_busy(page, folder):
    choose(page, "Gaussian")
    expect(box(page, "σ")).to_be_enabled()
    first = number(page, "primal").inner_text()
    expect(run(page, BUSY).locator(".jp-OutputArea")).to_contain_text("busy")
    explorer, hard = page.locator(".svm-explorer"), page.get_by_role("checkbox")
    sigma = box(page, "σ").input_value()
    changes_and_ways_back = [
        (lambda: type_in(page, "C", "2"), lambda: type_in(page, "C", "1")),
        (lambda: type_in(page, "σ", "1"), lambda: type_in(page, "σ", sigma)),
        (lambda: slide(page, "C", "ArrowLeft"), lambda: slide(page, "C", "ArrowRight")),
        (lambda: slide(page, "σ", "ArrowLeft"), lambda: slide(page, "σ", "ArrowRight")),
        (hard.check, hard.uncheck),
        (lambda: press(page, "clear"), lambda: press(page, "undo")),
    ]
    for change, way_back in changes_and_ways_back:
        change()
        expect(explorer).to_have_attribute("aria-busy", "true")
        way_back()
        expect(explorer).to_have_attribute("aria-busy", "false")
    choose(page, "linear")
    expect(page.get_by_text("Out of date")).to_be_visible()
    expect(page.get_by_text("certified optimal")).to_be_hidden()
    expect(page.locator("[data-number='primal']")).to_have_text(first)

    (folder / "go").touch()
    expect(number(page, "primal")).to_have_text("0.055555556")
    expect(page.get_by_text("certified optimal")).to_be_visible()
    expect(page.get_by_text("Out of date")).to_be_hidden()


def test_the_notes_are_true_at_the_smallest_sigma(page):
    choose(page, "Gaussian")
    expect(box(page, "σ")).to_be_enabled()
    type_in(page, "C", "10")
    slide(page, "σ", "Home")
    expect(box(page, "σ")).to_have_value("0.16")
    expect(number(page, "primal")).to_have_text("2")  # the Gram matrix is I, so each α is 1
    expect(page.locator(".svm-points .svm-free")).to_have_count(4)
    expect(page.locator(".svm-notes")).to_contain_text("lies on its margin")

    type_in(page, "C", "0.5")
    expect(page.locator(".svm-points .svm-bounded")).to_have_count(4)
    expect(page.locator(".svm-notes")).to_contain_text("every point lies between")


def test_a_number_that_is_typed_or_set_from_code_is_the_one_used(page):
    choose(page, "Gaussian")
    expect(box(page, "σ")).to_be_enabled()
    type_in(page, "σ", "0.01")
    type_in(page, "C", "0.3")
    expect(number(page, "primal")).to_have_text("1.02")  # 4(C − C²/2), as each α is C
    expect(box(page, "C")).to_have_value("0.3")

    run(page, SET_FROM_CODE)
    expect(box(page, "σ")).to_have_value("0.7")
    expect(box(page, "C")).to_have_value("3")
    choose(page, "linear")  # its answer comes after anything that the browser sent back
    expect(number(page, "primal")).to_have_text("0.055555556")
    expect(run(page, READ_FROM_CODE)).to_contain_text("C and σ: 3.0 0.7\n")


@pytest.mark.parametrize("size", [(1280, 720), (1024, 768)])
def test_it_fits_a_projector(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.wait_for_timeout(300)
    page.locator(".svm-controls").first.evaluate("bar => bar.scrollIntoView()")
    for part in ".widget-dropdown", ".widget-toggle-buttons", ".svm-picture", ".svm-numbers":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.95)


def test_edits_and_their_history_outlive_a_reload_of_a_notebook_that_is_not_trusted(page):
    page.mouse.click(*at(page, 0.5))
    drag(page, at(page, 0.5), at(page, 0.7))
    page.mouse.click(*at(page, 0.7), button="right")
    page.mouse.click(*at(page, 0.6))
    expect(page.get_by_text("5 points: certified optimal")).to_be_visible()
    edited = number(page, "primal").inner_text()

    lab.save_and_reload(page)
    expect(page.locator(".svm-still")).to_contain_text("choose Trust Notebook")
    expect(page.get_by_text("| Idle")).to_be_visible()
    # The advice gives two ways back.
    expect(run(page, "explorer").locator("[data-number='primal']")).to_have_text(edited)
    clear_output(page)
    lab.command(page, "Trust Notebook")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(number(page, "primal")).to_have_text(edited)
    expect(page.locator(".svm-still")).to_be_hidden()

    for n_points in 4, 5, 5, 4:
        press(page, "undo")
        expect(page.get_by_text(f"{n_points} points: certified optimal")).to_be_visible()
    expect(number(page, "primal")).to_have_text("0.055555556")


def contrast(button):
    """Return the WCAG contrast ratio of a button's text, both colours laid over the white page."""

    def luminance(colour):
        *rgb, alpha = [*map(float, re.findall(r"[\d.]+", colour)), 1][:4]
        shares = [alpha * value / 255 + 1 - alpha for value in rgb]
        linear = [s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    colours = button.evaluate(
        "b => [getComputedStyle(b).color, getComputedStyle(b).backgroundColor]"
    )
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


def test_the_buttons_are_readable_in_the_dark_theme(page):
    run(page, EXPLORER)
    lab.command(page, "Use Theme: JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    undo, clear = (page.locator(".svm-headline button").nth(k) for k in range(2))
    expect(undo).to_be_disabled()
    expect(clear).to_be_enabled()
    assert min(contrast(undo), contrast(clear)) >= 4.5  # what WCAG asks of text


def test_the_notebook_keeps_its_keys_after_a_click(page):
    prompt = page.locator(".jp-InputPrompt").first
    count = int(prompt.inner_text().strip("[]:"))
    page.mouse.click(*at(page, 0.5), button="right")
    page.mouse.click(*at(page, 0.8))
    page.keyboard.press("Escape")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".jp-CodeCell").nth(1)).to_have_class(re.compile("jp-mod-active"))
    expect(prompt).to_have_text(f"[{count + 1}]:")


def test_long_labels_that_begin_alike_can_be_told_apart(page):
    cell = run(page, LONG_LABELS)
    for ending in "drug", "placebo":
        button = cell.get_by_role("button", name=re.compile(f"add .*{ending}"))
        assert button.evaluate("b => b.scrollWidth <= b.clientWidth")  # CSS cuts nothing off
        expect(cell.locator(".svm-legend")).to_contain_text(ending)
    for ending in "morning", "night":
        expect(cell.locator(".svm-picture")).to_contain_text(ending)
    clear_output(page)


def test_mathjax_reads_every_problem_and_leaves_labels_alone(page):
    cell = run(page, DISPLAY)
    expect(cell.get_by_role("cell", name="$5-$10, <b>")).to_be_attached()
    blocks = cell.locator(".jp-RenderedLatex")
    assert blocks.count() >= 69
    expect(blocks.locator("mjx-container")).to_have_count(blocks.count())
    assert cell.locator("mjx-merror, [mathcolor=red], table mjx-container").count() == 0
    expect(cell.locator(".jp-RenderedImage")).to_have_count(1)  # beside an explorer, still static
    clear_output(page)  # or the next test would typeset it all again


def test_without_its_kernel_it_shows_a_still_picture(page):
    page.get_by_role("menuitem", name="Kernel").click()
    page.locator(".lm-Menu").get_by_text("Shut Down Kernel", exact=True).click()
    expect(page.get_by_text("No Kernel").first).to_be_visible()
    choose(page, "polynomial")
    expect(page.get_by_text("Out of date")).to_be_visible()
    lab.save_and_reload(page)
    expect(page.locator(".svm-still img")).to_be_visible()
    expect(page.get_by_text("model not found")).to_be_hidden()
