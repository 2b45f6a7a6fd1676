"""Time svm_cvx against its peers, and print the results as tables.

    python benchmarks/speed.py --data FOLDER            the public data sets
    python benchmarks/speed.py                          generated stand-ins, a quarter of the size
    python benchmarks/speed.py linear path --data ...   some sections only

Our times include the certificate, at each function's default gap: 1e-9 for `fit`. Peers run at
their default tolerance, and their gaps are measured afterwards, off the clock.
"""

from __future__ import annotations

import argparse
import os
import platform
from functools import cache, partial
from importlib import metadata
from pathlib import Path

import numpy as np
import peers
import processes
from peers import on_faster_form, timed
from racing import header, row, speed_ups
from sklearn.svm import SVC
from suite import GAUSSIAN, LINEAR, SETTINGS, Suite

import svm_cvx as svm

PREDICTED_ROWS = 10_000
PATH = np.logspace(-1, 2, 20)

fit = partial(svm.fit, progress=False)


def cell(seconds, gap):
    return f"{seconds:.3g} s ({gap:.0e})"


@cache
def gaussian_fits(suite, name):
    """Return our run and SVC's, which two sections need."""
    (X, y), (C, gamma) = suite.load(name), SETTINGS[name]
    ours = timed(lambda: fit(X, y, C=C, kernel=svm.Gaussian(gamma=gamma)))
    return ours, on_faster_form(SVC(C=C, gamma=gamma, cache_size=peers.CACHE_MB).fit, X, y)


def gaussian(suite):
    columns = "SVC (gap)", "speed-up", "intelex (gap)", "speed-up"
    header("Gaussian kernel", "set", "rows × features", "fit (gap)", *columns)
    ratios = {"SVC": [], "scikit-learn-intelex": []}
    for name in GAUSSIAN:
        (X, y), (C, gamma) = suite.load(name), SETTINGS[name]
        ours, *others = gaussian_fits(suite, name)
        if peers.HAS_INTELEX:
            others.append(peers.intelex(X, y, C, gamma))
        cells = []
        for run, found in zip(others, ratios.values(), strict=False):
            gap = peers.svc_gap(run.result, X, y, C, ours.result.kernel)
            found.append(run.seconds / ours.seconds)
            cells += [cell(run.seconds, gap), f"{found[-1]:.1f}×"]
        cells += [] if peers.HAS_INTELEX else ["not installed", ""]
        shape = f"{X.shape[0]:,} × {X.shape[1]}"
        row(name, shape, cell(ours.seconds, ours.result.certificate.gap), *cells)
    for peer, found in ratios.items():
        speed_ups(peer, found)


def linear(suite):
    columns = "CVXPY (gap)", "speed-up", "LinearSVC (gap)", "speed-up"
    header("Linear kernel", "set", "fit (gap)", *columns)
    ratios = {peers.textbook_primal: [], peers.liblinear: []}
    for name in LINEAR:
        X, y = suite.load(name)
        ours, cells = timed(partial(fit, X, y)), []
        for peer, found in ratios.items():
            run = on_faster_form(peer, X, y)
            gap = peers.primal_gap(*run.result, X, y, ours.result.certificate.dual)
            found.append(run.seconds / ours.seconds)
            cells += [cell(run.seconds, gap), f"{found[-1]:.1f}×"]
        row(name, cell(ours.seconds, ours.result.certificate.gap), *cells)
    speed_ups("CVXPY with Clarabel", ratios[peers.textbook_primal])
    speed_ups("LinearSVC", ratios[peers.liblinear])


def prediction(suite):
    header("Gaussian prediction", "set", "rows", "ours", "SVC", "speed-up", "same label")
    ratios = []
    for name in GAUSSIAN:
        X, (solved, svc) = suite.load(name)[0], gaussian_fits(suite, name)
        rows = np.random.default_rng(0).permutation(X.shape[0])[:PREDICTED_ROWS]
        ours = timed(partial(solved.result.predict, X[rows]))
        theirs = timed(partial(svc.result.predict, svc.X[rows]))
        ratios.append(theirs.seconds / ours.seconds)
        times = (f"{run.seconds:.3g} s" for run in (ours, theirs))
        same = np.mean(ours.result == theirs.result)
        row(name, f"{len(rows):,}", *times, f"{ratios[-1]:.1f}×", f"{same:.2%}")


def path(suite):
    title = f"{len(PATH)} values of C from {PATH[0]:g} to {PATH[-1]:g}"
    header(title, "set", "fit_path (worst gap)", "cold fits (worst gap)", "speed-up")
    (X, y), kernel = suite.load("magic"), svm.Gaussian(gamma=SETTINGS["magic"][1])
    warm = timed(lambda: svm.fit_path(X, y, PATH, kernel=kernel, progress=False))
    cold = timed(lambda: [fit(X, y, C=C, kernel=kernel) for C in PATH])
    cells = (cell(r.seconds, max(s.certificate.gap for s in r.result)) for r in (warm, cold))
    row("magic", *cells, f"{cold.seconds / warm.seconds:.1f}×")


def cross_check(suite):
    columns = "cross_check (optima apart by)", "by hand (optima apart by)", "time ratio"
    header("cross_check on a sample of magic", "rows", "kernel", *columns)
    (X, y), ratios = suite.load("magic"), []
    for n in 200, 1000:
        rows = np.random.default_rng(0).permutation(len(y))[:n]
        for kernel in svm.Linear(), svm.Gaussian(gamma=SETTINGS["magic"][1]):
            ours = timed(partial(svm.cross_check, X[rows], y[rows], kernel=kernel))
            if not ours.result.ok:
                raise SystemExit(str(ours.result))
            hand = timed(partial(peers.textbook_cross_check, X[rows], y[rows], kernel))
            ratios.append(ours.seconds / hand.seconds)
            apart = np.ptp(hand.result) / max(hand.result)
            cells = cell(ours.seconds, ours.result.gap), cell(hand.seconds, apart)
            row(f"{len(rows):,}", type(kernel).__name__, *cells, f"{ratios[-1]:.2f}×")


def memory(suite):
    header("Memory and scaling", "problem", "rows", "fit (gap)", "peak of the process")
    runs = [peers.alone(processes.skin, suite)]
    runs += [peers.alone(processes.tall, rows, 50) for rows in (10**5, 10**6)]
    names = "skin, Gaussian", "50 generated features, linear", "the same"
    for name, (rows, seconds, gap, peak) in zip(names, runs, strict=True):
        row(name, f"{rows:,}", cell(seconds, gap), f"{peak / 1e9:.2f} GB")


def start_up(_):
    small, first, later = processes.first_fits()
    header("Start-up", "in a new process", "time")
    row("SVC and then NuSVC on iris, the first time ever", f"{small:.2g} s")
    row("two kernel fits on 4,000 rows, the first time ever", f"{first:.3g} s")
    row("the same, afterwards", f"{later:.3g} s")
    row("import svm_cvx, after import cvxpy", f"{processes.extra_import_seconds():.2g} s")


SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (gaussian, linear, prediction, path, cross_check, memory, start_up)
}


def machine():
    """Describe the hardware and the software."""
    processor, info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if info.exists() and "model name" in (text := info.read_text()):
        processor = text.split("model name")[1].splitlines()[0].strip(": \t")
    names = ["numpy", "scipy", "numba", "cvxpy", "clarabel", "scikit-learn"]
    names += ["scikit-learn-intelex"] if peers.HAS_INTELEX else []
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    return f"{processor}, {os.cpu_count()} cores. Python {platform.python_version()}, {versions}."


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the public data sets")
    parser.add_argument(
        "--fraction", type=float, default=Suite.fraction, help="the size of the generated sets"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is named {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    suite = Suite(options.data, options.fraction)
    print(machine())
    if options.data is None:
        print("The data is generated.")
    X, y = Suite(None).load("magic")
    fit(X, y, C=10, kernel=svm.Gaussian(gamma=0.1))  # compiling has a section of its own
    for name in options.sections or SECTIONS:
        SECTIONS[name](suite)


if __name__ == "__main__":
    main()
