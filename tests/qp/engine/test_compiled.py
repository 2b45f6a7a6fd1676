"""Numba's disk cache can be stale, cut short or unwritable. None of that may show in an answer."""

import importlib
import os
import sys

import numba
import numpy as np
import pytest

from svm_cvx.qp import engine
from svm_cvx.qp.engine import interpreter
from svm_cvx.qp.engine.kernel import compilation

HEAD = "from svm_cvx.qp.engine.kernel.compilation import compiled, inner\n"
SOURCES = {
    "constant": "STEP = 1\n",
    "helper": HEAD + "from constant import STEP\n@inner\ndef helper(x):\n    return x + STEP\n",
    "loop": HEAD
    + "from svm_cvx.qp.engine.helper import helper\n"
    + "@compiled\ndef loop(x):\n    if x < 0:\n        raise ValueError('negative')\n"
    + "    return helper(x)\n",
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that imports a small loop as a new process would."""
    names = "constant", "svm_cvx.qp.engine.helper", "svm_cvx.qp.engine.loop"
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(engine, "__path__", [*engine.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def forget():
        for name in names:
            sys.modules.pop(name, None)

    yield lambda: forget() or importlib.import_module(names[-1]).loop
    forget()


def stored(folder):
    return {path: (path.stat().st_ino, path.stat().st_size) for path in folder.rglob("*.nb?")}


def test_an_unchanged_loop_is_compiled_once_and_keeps_its_own_errors(start, tmp_path):
    assert start()(1) == 2
    before = stored(tmp_path)
    with pytest.raises(ValueError, match="negative"):
        start()(-1)
    assert len(before) == 2
    assert stored(tmp_path) == before


@pytest.mark.parametrize(("name", "old", "new"), [("helper", "x +", "9 +"), ("constant", "1", "9")])
def test_an_edit_to_what_a_loop_imports_takes_effect(start, tmp_path, name, old, new):
    assert start()(1) == 2
    (tmp_path / f"{name}.py").write_text(SOURCES[name].replace(old, new))
    assert start()(1) == 10


@pytest.mark.parametrize(("suffix", "kept"), [("nbi", 0), ("nbi", 0.5), ("nbc", 0), ("nbc", 0.9)])
@pytest.mark.sampled(3)
def test_a_truncated_file_is_replaced(start, tmp_path, suffix, kept):
    start()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    size = path.stat().st_size
    os.truncate(path, int(kept * size))
    assert [start()(1), start()(1)] == [2, 2]
    assert path.stat().st_size > 0.95 * size


def test_a_full_disk_does_not_stop_a_loop(start, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    loop = start()
    monkeypatch.setattr(os, "replace", refuse)
    assert loop(1) == 2


def test_a_loop_needs_neither_a_folder_to_write_to_nor_a_c_compiler(start, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # a file, so that not even root can store anything in it
    for name in "XDG_CACHE_HOME", "HOME", "PATH":
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    monkeypatch.setattr(interpreter, "seconds_left", 1)
    loop = start()
    with interpreter.allowed_if_small(100):
        assert (loop(1), interpreter.seconds_left < 1) == (2, True)
    assert (loop(1), stored(tmp_path)) == (2, {})


def test_borrowed_arrays_are_the_callers_own_and_leak_nothing(start, tmp_path):
    (tmp_path / "loop.py").write_text(
        HEAD + "from svm_cvx.qp.engine.kernel.compilation import borrowed\n"
        "@compiled\ndef loop(given):\n    (x, step), y = borrowed(given)\n"
        "    x[1:] += step * y[::2]\n"
    )
    x, loop = np.zeros(3), start()
    loop(((np.zeros(3), 1.0), np.ones(4)))  # the compiler would keep a reference of its own
    references = sys.getrefcount(x)
    loop(((x, 2.0), np.arange(4.0)))
    assert (x.tolist(), sys.getrefcount(x) - references) == ([0, 0, 4], 0)


def test_small_fits_are_interpreted_until_their_time_is_spent(start, tmp_path, monkeypatch):
    monkeypatch.setattr(interpreter, "seconds_left", 0.01)
    loop = start()
    with interpreter.allowed_if_small(100):
        assert (loop(1), stored(tmp_path)) == (2, {})
        assert any(loop(1) == 2 and stored(tmp_path) for _ in range(10**5))
        monkeypatch.setattr(interpreter, "seconds_left", 1)
        assert (start()(1), interpreter.seconds_left) == (2, 1)  # what is stored is used


def test_a_long_loop_leaves_the_interpreter_and_carries_on(start, tmp_path, monkeypatch):
    (tmp_path / "loop.py").write_text(
        HEAD + "from svm_cvx.qp.engine.interpreter import checkpoint\n@compiled\ndef loop(x):\n"
        "    while x[0] < 1e8:\n        checkpoint()\n        x[0] += 1\n"
    )
    monkeypatch.setattr(interpreter, "seconds_left", 0.01)
    with interpreter.allowed_if_small(100):
        start()(x := np.zeros(1))
    assert (x[0], len(stored(tmp_path))) == (1e8, 2)


def test_a_large_fit_compiles_and_says_so_once(start, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(interpreter, "seconds_left", 1)
    monkeypatch.setattr(compilation._notice, "is_given", False)
    with interpreter.allowed_if_small(10**6):
        assert [start()(1), start()(1.5)] == [2, 2.5]
    assert ["is compiling" in message for message in caplog.messages] == [True]
    monkeypatch.setattr(compilation._notice, "is_given", False)
    start()(1)  # from the cache
    assert len(caplog.messages) == 1
