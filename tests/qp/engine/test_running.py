"""Stopping, threads, repeatability and the progress bar."""

import importlib
import itertools
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from problems import blobs
from threadpoolctl import threadpool_info, threadpool_limits

import svm_cvx as svm
from svm_cvx.core import threads
from svm_cvx.qp.engine import progress

GAUSSIAN = svm.Gaussian(gamma=0.3)
KERNELS = pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)


@pytest.fixture
def ticking(monkeypatch):
    """A clock on which a second passes each time it is read."""
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count().__next__))


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


@KERNELS
@pytest.mark.usefixtures("ticking")
def test_the_time_limit_gives_the_best_answer_so_far(kernel):
    X, y = blobs(0, 4000)
    optimum, gaps = svm.fit(X, y, kernel=kernel).objective, []
    for limit in 0, 6:
        with pytest.raises(svm.SolveError, match=f"time limit of {limit} s") as caught:
            svm.fit(X, y, kernel=kernel, time_limit=limit)
        certificate = caught.value.certificate
        assert not certificate.ok
        assert certificate.dual <= optimum <= certificate.primal
        assert caught.value.solution.predict(X).shape == y.shape
        gaps.append(certificate.gap)
    assert gaps[1] < gaps[0]


@KERNELS
@pytest.mark.parametrize("n", [100, 1200])
def test_a_gap_below_rounding_is_a_stall(kernel, n):
    with pytest.raises(svm.SolveError, match="stalled") as caught:
        svm.fit(*blobs(1, n), kernel=kernel, tol=1e-18)
    assert 0 < caught.value.certificate.gap < 1e-11


@KERNELS
def test_ctrl_c_stops_a_fit_and_leaves_nothing_behind(monkeypatch, kernel):
    X, y = blobs(2, 4000)
    reference, before, calls = svm.fit(X, y, kernel=kernel), blas_threads(), itertools.count()

    def proceed(self, gap):
        if next(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return True

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(progress.Watch, "proceed", proceed)
            with pytest.raises(KeyboardInterrupt):
                svm.fit(X, y, kernel=kernel)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert blas_threads() == before
    assert np.array_equal(svm.fit(X, y, kernel=kernel).alpha, reference.alpha)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_error_in_one_piece_stops_the_others(error):
    done, failed = [], threading.Event()

    def task(piece):
        if piece == 0:
            failed.set()
            raise error
        failed.wait(10)
        done.append(sum(range(10_000)))

    with threadpool_limits(2), pytest.raises(error):
        threads.for_each(task, range(10_000), 1e12)
    assert len(done) < 9_999


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_as_many_threads_work_as_blas_is_allowed(limit):
    meeting, seen = threading.Barrier(limit, timeout=30), set()

    def task(_):
        seen.add((threading.get_ident(), max(blas_threads())))
        meeting.wait()

    with threadpool_limits(limit):
        if max(blas_threads(), default=0) != limit:
            pytest.skip("threadpoolctl cannot set this BLAS's threads")
        before = blas_threads()
        threads.for_each(task, range(2 * limit), 1e12)
        assert blas_threads() == before
    assert [blas for _, blas in seen] == [1] * limit


def test_a_callable_kernel_is_called_from_one_thread():
    callers = set()

    def kernel(X, Z):
        callers.add(threading.get_ident())
        return GAUSSIAN(X, Z)

    X, y = blobs(3, 1500)
    with threadpool_limits(2):
        svm.fit(X, y, kernel=kernel).predict(X)
    assert callers == {threading.get_ident()}


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN, svm.Laplacian(0.3)], ids=repr)
def test_every_bit_repeats_on_any_number_of_threads(kernel):
    X, y = blobs(4, 4000, d=6, apart=1.5)
    answers = []
    for limit in 1, 2, 2, 3:
        with threadpool_limits(limit):
            found = svm.fit(X, y, kernel=kernel)
            answers.append((found.alpha.tobytes(), found.b, found.decision_function(X).tobytes()))
    assert len(set(answers)) == 1


def test_fits_in_several_threads_and_processes():
    X, y = blobs(5, 3200, apart=1.5)
    settings = [{"C": C, "kernel": k} for C in (0.1, 1, 5) for k in (svm.Linear(), GAUSSIAN)]
    alone, before = [svm.fit(X, y, **s) for s in settings], blas_threads()
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda s: svm.fit(X, y, **s), settings))
    assert blas_threads() == before
    # With max_nbytes=0 the workers get X as a read-only memory map.
    jobs = (joblib.delayed(svm.fit)(X, y, **s) for s in settings)
    for found in threaded, joblib.Parallel(n_jobs=2, max_nbytes=0)(jobs):
        assert [s.alpha.tobytes() for s in found] == [s.alpha.tobytes() for s in alone]


@KERNELS
@pytest.mark.usefixtures("ticking")
@pytest.mark.parametrize(
    ("progress", "where", "shown"),
    [
        (True, "file", True),
        (None, "file", False),
        (None, "terminal", True),
        (None, "jupyter", True),
        (False, "terminal", False),
    ],
)
def test_the_progress_bar(monkeypatch, capsys, kernel, progress, where, shown):
    pytest.importorskip("tqdm.auto")  # before it can take the stand-in below for a notebook
    monkeypatch.setattr(sys.stderr, "isatty", lambda: where == "terminal")
    if where == "jupyter":
        shell = SimpleNamespace(kernel=None)
        monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    svm.fit(*blobs(6, 2000), kernel=kernel, progress=progress)
    out, err = capsys.readouterr()
    assert not out
    assert "gap about" in err if shown else not err


def test_numba_loads_only_for_a_kernel_fit():
    script = (
        "import sys, svm_cvx as svm\n"
        "svm.fit([[0], [1], [3]], [0, 0, 1]).predict([[2]])\n"
        "svm.kernel_dual([[0], [1]], [0, 1], kernel=svm.Gaussian(gamma=1)).solve().predict([[2]])\n"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("SVC", "estimators.batched.certify_batch"),
        ("LinearSVC", "qp.engine.liblinear.driver.by_newton"),
    ],
)
def test_an_estimator_holds_blas_to_one_thread(name, step, monkeypatch):
    """On small matrices BLAS's threads cost more than they save, and far more on a busy machine."""
    module, _, function = f"svm_cvx.{step}".rpartition(".")
    original, counts = getattr(importlib.import_module(module), function), set()

    def recorded(*arguments):
        counts.update(i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas")
        return original(*arguments)

    monkeypatch.setattr(f"svm_cvx.{step}", recorded)
    with threadpool_limits(2):
        getattr(svm.estimators, name)().fit(*svm.datasets.overlapping())
    assert counts == {1}
