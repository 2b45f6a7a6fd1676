"""A notebook in a JupyterLab of its own, on loopback, in headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 60  # seconds, for any one thing to happen


@contextmanager
def opened(folder, cells):
    """Yield the page of a notebook, once its kernel is ready. A cell may be given as its code."""
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (chromium := next(found, None)) is None:
        raise FileNotFoundError("This needs chromium on PATH.")
    cells = [nbformat.v4.new_code_cell(c.strip()) if isinstance(c, str) else c for c in cells]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "try.ipynb")
    expect.set_options(timeout=PATIENCE * 1000)
    with _served(folder) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1024, "height": 768})
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(address)
        expect(page.get_by_text("| Idle")).to_be_visible()  # the status bar
        yield page
        browser.close()


def run_cell(page, index):
    page.locator(".jp-CodeCell .jp-InputPrompt").nth(index).click()
    page.keyboard.press("Control+Enter")


def command(page, name):
    """Choose this in JupyterLab's command palette."""
    page.keyboard.press("Control+Shift+C")
    page.locator(".lm-CommandPalette-input").fill(name)
    page.locator(".lm-CommandPalette-itemLabel").get_by_text(name, exact=True).first.click()


def save_and_reload(page):
    page.keyboard.press("Control+s")
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    page.reload()


@contextmanager
def _served(folder):
    for name, values in {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none", "maxNumberOutputs": 200},
    }.items():
        file = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),  # where the signatures of trusted notebooks go
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
    }
    environment.pop("MPLBACKEND", None)  # the kernel then draws inline, as it does for a user
    arguments = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    arguments += ["--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"]
    arguments += ["--log-level=ERROR"]
    with subprocess.Popen(arguments, cwd=folder, env=environment) as server:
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
            try:
                server.wait(5)
            except subprocess.TimeoutExpired:  # a worker thread can keep it from exiting
                server.kill()
