"""Records Django's runner, whose suites are unittest's. With --parallel, workers report to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .for_unittest import UnittestRun, load
from .patching import wrap
from .records import KEEP_GOING, Run


def install(module: Any) -> None:
    wrap(module.DiscoverRunner, "run_tests", _run_tests)
    wrap(module.DiscoverRunner, "build_suite", load)


def _run_tests(run_tests: Callable[..., int], runner: Any, *args: Any, **kwargs: Any) -> int:
    if not Run.is_outermost():
        return run_tests(runner, *args, **kwargs)
    if KEEP_GOING:
        runner.failfast = False
    run = UnittestRun("django")
    with run:
        failures = run_tests(runner, *args, **kwargs)
    return 0 if run.is_excused else failures
