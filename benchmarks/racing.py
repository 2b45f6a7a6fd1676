"""Time contenders in turn, and print Markdown tables."""

import time
from statistics import geometric_mean

import numpy as np

# The contenders take turns, for this many rounds or as many as start within this many seconds.
_ROUNDS, _SECONDS = 30, 6.0

# A library's threads spin for a while after its work, which would slow the next contender.
_PAUSE = 0.02


def race(*works, seconds=_SECONDS):
    """Return the best time of each of `works`, and the result of each."""
    best, results, began = [np.inf] * len(works), [None] * len(works), time.perf_counter()
    for _ in range(_ROUNDS):
        for k, work in enumerate(works):
            time.sleep(min(_PAUSE, best[k]))
            start = time.perf_counter()
            results[k] = work()
            best[k] = min(best[k], time.perf_counter() - start)
        if time.perf_counter() - began > seconds:
            break
    return best, results


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def compared(times):
    """Return our time, and each peer's with our speed-up over it."""
    return duration(times[0]), *(f"{duration(t)} ({t / times[0]:.1f}×)" for t in times[1:])


def speed_ups(peer, ratios):
    if ratios:
        print(f"\nAgainst {peer}: mean {geometric_mean(ratios):.1f}×, least {min(ratios):.1f}×.")
