"""Time svm_cvx against its peers, and print the tables of docs/performance.md.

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
from statistics import geometric_mean

import numpy as np
import peers
import processes
from peers import on_faster_form, timed
from sklearn.svm import SVC
from suite import GAUSSIAN, LINEAR, SETTINGS, Suite

import svm_cvx as svm
from svm_cvx import estimators

PREDICTED_ROWS = 10_000
PATH = np.logspace(-1, 2, 20)
MANY_CLASS_C = 10

fit = partial(svm.fit, progress=False)


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def cell(seconds, gap):
    return f"{seconds:.3g} s ({gap:.0e})"


def at_least(work, ratios, mean, each=None):
    """Return a line of the summary, for speed-ups over several sets."""
    found, least = geometric_mean(ratios), min(ratios)
    target = f"mean ≥ {mean}×" + (f", each ≥ {each}×" if each else "")
    return (
        work,
        target,
        f"mean {found:.2f}×, least {least:.2f}×",
        found >= mean and least >= (each or 0),
    )


def each_at_least(work, ratios, each):
    return work, f"≥ {each}×", f"least {min(ratios):.2f}×", min(ratios) >= each


def at_most(work, found, limit, unit):
    return work, f"≤ {limit}{unit}", f"{found:.2f}{unit}", found <= limit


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
    for (peer, found), targets in zip(ratios.items(), [(6, 2), (2, 0.8)], strict=True):
        if found:
            yield at_least(f"Gaussian fit against {peer}", found, *targets)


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
    yield at_least("Linear fit against CVXPY with Clarabel", ratios[peers.textbook_primal], 10)
    yield at_least("Linear fit against LinearSVC", ratios[peers.liblinear], 1)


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
    yield each_at_least("Gaussian prediction against SVC", ratios, 10)


def path(suite):
    title = f"{len(PATH)} values of C from {PATH[0]:g} to {PATH[-1]:g}"
    header(title, "set", "fit_path (worst gap)", "cold fits (worst gap)", "speed-up")
    (X, y), kernel = suite.load("magic"), svm.Gaussian(gamma=SETTINGS["magic"][1])
    warm = timed(lambda: svm.fit_path(X, y, PATH, kernel=kernel, progress=False))
    cold = timed(lambda: [fit(X, y, C=C, kernel=kernel) for C in PATH])
    cells = (cell(r.seconds, max(s.certificate.gap for s in r.result)) for r in (warm, cold))
    row("magic", *cells, f"{cold.seconds / warm.seconds:.1f}×")
    yield each_at_least("fit_path against cold fits", [cold.seconds / warm.seconds], 2)


def classes(suite):
    columns = "estimators.SVC (worst gap)", "SVC (worst gap)", "speed-up", "same label"
    columns += "with n_jobs=-1", "speed-up"
    header("Many classes", "set", "pairs", *columns)
    ratios = []
    for name in "pendigits", "letter26":
        X, y = suite.load(name)
        settings = {"C": MANY_CLASS_C, "gamma": 1 / X.shape[1]}
        ours = timed(partial(estimators.SVC(**settings).fit, X, y))
        theirs = timed(partial(SVC(cache_size=peers.CACHE_MB, **settings).fit, X, y))
        gaps = [solution.certificate.gap for solution in ours.result.solutions_]
        ratios.append(theirs.seconds / ours.seconds)
        same = np.mean(ours.result.predict(X[::10]) == theirs.result.predict(X[::10]))
        their_gap = peers.worst_pair_gap(theirs.result, X, y)
        cells = cell(ours.seconds, max(gaps)), cell(theirs.seconds, their_gap)
        cells += f"{ratios[-1]:.1f}×", f"{same:.2%}"
        in_parallel = partial(estimators.SVC(n_jobs=-1, **settings).fit, X, y)
        in_parallel()  # starts joblib's workers
        shared = timed(in_parallel).seconds
        cells += f"{shared:.3g} s", f"{theirs.seconds / shared:.1f}×"
        row(name.removesuffix("26"), len(gaps), *cells)
    yield each_at_least("Many classes against SVC", ratios, 2)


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
    yield at_most("cross_check's time over hand-written CVXPY's", max(ratios), 1.5, "×")


def memory(suite):
    header("Memory and scaling", "problem", "rows", "fit (gap)", "peak of the process")
    runs = [peers.alone(processes.skin, suite)]
    runs += [peers.alone(processes.tall, rows, 50) for rows in (10**5, 10**6)]
    names = "skin, Gaussian", "50 generated features, linear", "the same"
    for name, (rows, seconds, gap, peak) in zip(names, runs, strict=True):
        row(name, f"{rows:,}", cell(seconds, gap), f"{peak / 1e9:.2f} GB")
    yield at_most("Memory on skin", runs[0][3] / 1e9, 3, " GB")
    yield at_most("Memory on 1,000,000 × 50, over the data's size", runs[2][3] / 4e8, 4, "×")
    yield at_most("Linear time for ten times the rows", runs[2][1] / runs[1][1], 15, "×")


def start_up(_):
    first, later = processes.first_fits()
    header("Start-up", "two kernel fits in a new process", "time")
    row("the first time ever", f"{first:.3g} s")
    row("afterwards", f"{later:.3g} s")
    yield at_most("Compiling, once", first - later, 15, " s")
    yield at_most("import svm_cvx after import cvxpy", processes.extra_import_seconds(), 0.3, " s")


SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (gaussian, linear, prediction, path, classes, cross_check, memory, start_up)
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
        print("The data is generated. The targets were set for the public data sets.")
    X, y = Suite(None).load("magic")
    fit(X, y, C=10, kernel=svm.Gaussian(gamma=0.1))  # compiling has a section of its own
    summary = [line for name in options.sections or SECTIONS for line in SECTIONS[name](suite)]
    header("Targets", "work", "target", "measured", "met")
    for *cells, met in summary:
        row(*cells, "yes" if met else "**no**")


if __name__ == "__main__":
    main()
