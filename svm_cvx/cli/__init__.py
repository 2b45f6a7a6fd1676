"""The `svm-cvx` command."""

from __future__ import annotations

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import resources

from svm_cvx.cli.arguments import parse
from svm_cvx.cli.certify_command import certify_command
from svm_cvx.cli.check_command import check_command
from svm_cvx.cli.notebooks_command import notebooks_command
from svm_cvx.core.console import SPELL_OUT
from svm_cvx.core.errors import SVMError

__all__ = ["main"]

# Exit statuses. For SIGINT and SIGPIPE, a shell reports 128 plus the signal's number.
_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run `svm-cvx` with these arguments, or with the process's own, and return its exit status.

    The status is 0 if the answer is proved optimal, 1 if it is not or if no hard margin exists,
    and 2 for bad input.
    """
    if argv is None:
        _own_the_process()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (SVMError, MemoryError) as error:
        _say(str(error) if isinstance(error, SVMError) else "out of memory; use fewer rows.")
        return _BAD_INPUT
    except OSError as error:
        if argv is None:  # or Python's flush of stdout at exit would fail too
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        _say(str(error))
        return _BAD_INPUT
    return status


def _run(argv: Sequence[str]) -> int:
    try:
        args = parse(argv)
    except SystemExit:  # --help or --version has been printed
        return 0
    if args.command == "cases":
        print(
            resources.files("svm_cvx.checks.kit").joinpath("cases.json").read_text("utf-8").strip()
        )
        return 0
    if args.command == "notebooks":
        notebooks_command(args.folder, args.student)
        return 0
    ok = check_command(args) if args.command == "check" else certify_command(args)
    return 0 if ok else 1


def _own_the_process() -> None:
    """Make Ctrl-C stop at once, and spell out characters that the console lacks.

    Both affect the whole process, so `main` skips this when another program calls it.
    """
    # Python's own handler would wait until a compiled solver returns, which can take minutes.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELL_OUT)


def _say(message: str) -> None:
    print("svm-cvx:", *message.splitlines(), file=sys.stderr)
