"""The explorer and the typeset problems in a real JupyterLab, on loopback, in headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.browser

PATIENCE = 60  # seconds, for any one thing to happen

EXPLORER = """
import svm_cvx as svm
svm.widgets.explore([[-3, -2], [-3, 2], [3, -2], [3, 2]], ["$5-$10", "$5-$10", "<b>", "<b>"])
"""
DISPLAY = r"""
X, y = svm.datasets.separable(8)
primal = svm.soft_margin_primal(X, ["<b>" if label > 0 else "$5-$10" for label in y])
shown = [primal.subject_to(**{"<b> $5-$10 _x \\ ^{~%": primal.variables["w"] >= 0})]
for name in svm.formulations.__all__:
    if name.endswith(("_primal", "_dual")):
        shown.append(getattr(svm.formulations, name)(*([X] if "one_" in name else [X, y])))
for formulation in shown:
    display(formulation, formulation.lagrangian(), formulation.kkt())
primal.solve()
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Serve one notebook, with settings of its own."""
    folder = tmp_path_factory.mktemp("lab")
    cells = [nbformat.v4.new_code_cell(source.strip()) for source in (EXPLORER, DISPLAY)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "try.ipynb")
    for name, values in {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }.items():
        file = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"]
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            # The server writes its port first, and then the page that would open a browser.
            while not any(folder.glob("runtime/jpserver-*-open.html")):
                assert server.poll() is None, "JupyterLab stopped"
                assert time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.1)
            port = json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())["port"]
            yield f"http://127.0.0.1:{port}/doc/tree/try.ipynb?token={token}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def page(address):
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (chromium := next(found, None)) is None:
        pytest.fail("These tests need chromium on PATH.")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.goto(address)
        expect(page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")).to_be_visible()
        run_cell(page, 0)
        expect(page.get_by_text("4 points: certified optimal")).to_be_visible()
        yield page
        browser.close()


def run_cell(page, index):
    page.locator(".jp-CodeCell .jp-InputPrompt").nth(index).click()
    page.keyboard.press("Control+Enter")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=10)
    page.mouse.up()


def test_the_explorer_follows_the_mouse(page):
    cell = page.locator(".jp-CodeCell").first
    canvas = cell.locator(".jupyter-matplotlib-canvas-div canvas").first
    primal = cell.locator("td").first

    def picture_after(before):
        """Wait for a frame that differs from `before` in the middle of the plane."""
        strip = "c.getContext('2d').getImageData(100, 150, 360, 1).data"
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

    cell.get_by_role("checkbox").check()
    drag(page, at(0.335), at(0.10))  # behind the other class
    expect(cell.get_by_text("the two convex hulls meet")).to_be_visible()
    page.mouse.click(*at(0.10), button="right")
    expect(primal).to_have_text("0.055555556")
    assert "Traceback" not in cell.inner_text()


def test_mathjax_reads_every_problem_and_leaves_labels_alone(page):
    run_cell(page, 1)
    cell = page.locator(".jp-CodeCell").nth(1)
    expect(cell.get_by_role("cell", name="$5-$10, <b>")).to_be_attached()
    blocks = cell.locator(".jp-RenderedLatex")
    assert blocks.count() >= 48
    expect(blocks.locator("mjx-container")).to_have_count(blocks.count())
    assert cell.locator("mjx-merror, [mathcolor=red], table mjx-container").count() == 0
