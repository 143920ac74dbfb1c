"""Stands in for one run of go, cargo or ctest."""

from __future__ import annotations

import importlib
import os
import signal
import sys

from .process import run
from .records import Records
from .wrapper import Wrapper


def main(locale: str, program: str, arguments: list[str]) -> None:
    _undo_pythons_changes(locale)
    runner = os.path.basename(program)
    module = importlib.import_module(f".{runner}", __package__)
    keep_going = bool(os.environ.get("NIGHTLOOP_TESTS_KEEP_GOING"))
    wrapper: Wrapper | None = module.wrap(program, arguments, keep_going)
    if not wrapper:
        os.execv(program, [program, *arguments])

    records = Records(runner, os.environ.pop("NIGHTLOOP_TESTS_OUTPUT"))
    wrapper.note = records.note
    code = run([program, *wrapper.arguments], wrapper)
    results = wrapper.finish(code)
    records.replace(results)

    explained = code in wrapper.failure_codes and any(result.failed for result in results)
    if keep_going and explained:
        code = 0
    _exit_with(code)


def _undo_pythons_changes(locale: str) -> None:
    """Python ignores two signals, and sets LC_CTYPE in the C locale. Tests would inherit both."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.environ.pop("LC_CTYPE", None)
    if locale:
        os.environ["LC_CTYPE"] = locale


def _exit_with(code: int) -> None:
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
