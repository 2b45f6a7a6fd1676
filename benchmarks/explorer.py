"""Time the explorer at 60 points: `python -m benchmarks.explorer`.

Run it from the checkout's root. An update runs from the mouse or key event in Chromium to the new
boundary in the page.
"""

import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from tests import lab

UPDATES = 20
CELL = "import svm_cvx as svm\nsvm.widgets.explore(*svm.datasets.overlapping(59))"
STOPWATCH = """() => {
    for (const kind of ["pointermove", "keydown"])
        addEventListener(kind, event => { window.started = event.timeStamp }, true);
    const boundary = document.querySelector(".svm-answer > g");
    new MutationObserver(() => { window.took ||= performance.now() - window.started })
        .observe(boundary, { childList: true });
}"""


def timed(page, act):
    """Return the median and the 90th percentile, in milliseconds, of act(0), act(1), …"""
    times = []
    for k in range(UPDATES):
        page.wait_for_timeout(200)  # so that no earlier frame is still on its way
        page.evaluate("window.took = 0")
        act(k)
        times.append(page.wait_for_function("window.took", polling=100).json_value())
    return np.percentile(times, [50, 90])


def measure(page):
    lab.run_cell(page, 0)
    expect(page.get_by_text("59 points: certified")).to_be_visible()
    page.evaluate(STOPWATCH)
    page.wait_for_timeout(1000)
    page.locator(".svm-controls").first.evaluate("bar => bar.scrollIntoView()")
    box = page.locator(".svm-plane").first.bounding_box()
    x, y = box["x"] + 0.2 * box["width"], box["y"] + 0.15 * box["height"]
    page.mouse.click(x, y)  # the 60th point, on the wrong side, so that moving it moves the SVM
    expect(page.get_by_text("60 points: certified")).to_be_visible()
    handle = page.locator(".widget-slider", has_text="C").locator(".noUi-handle")

    print(f"{'kernel':12}{'action':8}{'median':>10}{'90th percentile':>18}")
    for kernel in ("linear", "polynomial", "Gaussian", "Laplacian"):
        page.locator(".widget-dropdown select").select_option(kernel)
        page.wait_for_timeout(3000)
        page.mouse.move(x, y)
        page.mouse.down()
        drag = timed(page, lambda k: page.mouse.move(x + 20 * (1 - k % 2), y))
        page.mouse.up()
        handle.focus()
        slide = timed(page, lambda k: page.keyboard.press(["ArrowRight", "ArrowLeft"][k % 2]))
        for action, (median, slow) in {"drag": drag, "slide C": slide}.items():
            print(f"{kernel:12}{action:8}{median:7.0f} ms{slow:15.0f} ms", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, lab.opened(Path(folder), [CELL]) as page:
        measure(page)
