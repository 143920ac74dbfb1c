"""Records unittest, and any runner built on it, by watching the result of the outermost suite."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import unittest
from collections.abc import Callable
from typing import Any

from .patching import quietly, wrap
from .records import KEEP_GOING, Run, describe, from_top

_CODES_AFTER_FAILURES = (1, 5)  # 5 says that no test ran, as after a failed setUpClass


class UnittestRun(Run):
    stage = "ready"  # then "loading", "ready" again, "running" and "finished"

    @property
    def is_excused(self) -> bool:
        return KEEP_GOING and self.stage == "finished" and bool(self.failures)


def install(module: Any) -> None:
    wrap(module.TestProgram, "__init__", _program)
    wrap(module.TestProgram, "createTests", load)
    wrap(module.TestLoader, "loadTestsFromName", _load_name)
    wrap(module.BaseTestSuite, "__call__", _run_suite)


def _program(program: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if not Run.is_outermost():
        return program(*args, **kwargs)
    run = UnittestRun("unittest")
    try:
        with run:
            return program(*args, **kwargs)
    except SystemExit as ending:
        if run.is_excused and ending.code in _CODES_AFTER_FAILURES:
            raise SystemExit(0) from None
        raise


def load(load_tests: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    run = _run_at("ready")
    if not run:
        return load_tests(*args, **kwargs)
    run.begin()
    run.stage = "loading"
    try:
        return load_tests(*args, **kwargs)
    finally:
        run.stage = "ready"


def _load_name(load_name: Callable[..., Any], loader: Any, name: str, module: Any = None) -> Any:
    run = _run_at("loading")
    if not run:
        return load_name(loader, name, module)
    full_name = f"{module.__name__}.{name}" if module else name
    try:
        suite = load_name(loader, name, module)
    except unittest.SkipTest:
        raise
    except Exception as error:  # here unittest survives only an ImportError
        if not KEEP_GOING:
            _add(run, full_name, "broken", describe(error))
            raise
        suite = loader.suiteClass([vars(unittest.loader)["_FailedTest"](name, error)])
    for test in getattr(suite, "_tests", ()):
        if type(test).__name__ == "_FailedTest":
            test.nightloop_name = full_name  # it keeps only one part of the name
    return suite


def _run_suite(run_suite: Callable[..., Any], suite: Any, *args: Any, **kwargs: Any) -> Any:
    if Run.is_outermost():  # a script with a runner of its own
        with UnittestRun("unittest"):
            return _run_suite(run_suite, suite, *args, **kwargs)
    run = _run_at("ready") or _run_at("finished")
    if not run:
        return run_suite(suite, *args, **kwargs)
    run.begin()
    run.stage = "running"
    with contextlib.ExitStack() as undo:
        _Watcher(run).watch(args[0] if args else kwargs.get("result"), undo)
        result = run_suite(suite, *args, **kwargs)
    run.stage = "finished"
    return result


def _run_at(stage: str) -> UnittestRun | None:
    run = Run.current
    return run if isinstance(run, UnittestRun) and run.stage == stage else None


class _Watcher:
    """Each method that is named as one of TestResult's is called after it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._running: Any = None
        self._outcome = ""

    @quietly
    def watch(self, result: Any, undo: contextlib.ExitStack) -> None:
        if KEEP_GOING:
            result.failfast = False
        for name in dir(self):
            if name.startswith(("start", "stop", "add")) and hasattr(result, name):
                original = getattr(result, name)
                wrap(result, name, functools.partial(_then, quietly(getattr(self, name))))
                undo.callback(setattr, result, name, original)

    def startTest(self, test: Any) -> None:
        self._running = test
        self._outcome = "skipped"
        self._add(test, "started")

    def stopTest(self, test: Any) -> None:
        if test is self._running and self._outcome:
            self._add(test, self._outcome)
        self._running = None

    def addSuccess(self, test: Any) -> None:
        self._outcome = "passed"

    def addSkip(self, test: Any, reason: str) -> None:
        is_subtest = hasattr(test, "test_case")
        if not is_subtest:
            self._outcome = "skipped"
            self._add(test, "skipped")

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self._outcome = "skipped"

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._add(test, "failed", "Unexpected success: the test is marked as an expected failure.")

    def addFailure(self, test: Any, err: Any) -> None:
        self._add(getattr(test, "test_case", test), "failed", _failure(test, err))

    addError = addFailure

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self._add(test, "failed", f"{subtest}\n{_failure(test, err)}")
        else:
            self._outcome = "passed"  # there is no addSuccess if another subtest is skipped

    def _add(self, test: Any, outcome: str, detail: str = "") -> None:
        dotted = _stands_in_for(test)
        if not dotted:
            _add(self._run, test.id(), outcome, detail, getattr(test, "_testMethodName", ""))
        elif outcome == "failed":
            _add(self._run, dotted, "broken", detail)
        elif outcome == "skipped":
            _add(self._run, dotted, "skipped")


def _then(observe: Callable[..., None], call: Callable[..., Any], *args: Any, **named: Any) -> Any:
    returned = call(*args, **named)
    observe(*args, **named)
    return returned


def _failure(test: Any, err: Any) -> str:
    plain_result: Any = unittest.TestResult()
    return str(plain_result._exc_info_to_string(err, test))


def _stands_in_for(test: Any) -> str:
    """The module or the fixture that unittest has made up this test for, if any."""
    if type(test).__module__ == "unittest.loader":
        return str(getattr(test, "nightloop_name", test._testMethodName))
    if type(test).__name__ == "_ErrorHolder":
        return re.sub(r"^(\w+) \((.*)\)$", r"\2.\1", test.id())
    return ""


@quietly
def _add(run: Run, dotted: str, outcome: str, detail: str = "", name: str = "") -> None:
    """Names the module from the top of the project, since unittest may call it `__main__`."""
    module = dotted
    while module and not _module_file(module):
        module = module.rpartition(".")[0]
    file = from_top(_module_file(module)) if module else ""
    if file:
        from_the_top = re.sub(r"(/__init__)?\.py$", "", file).replace("/", ".")
        dotted = from_the_top + dotted[len(module) :]
    if name == "runTest" and not dotted.endswith(name):  # a doctest
        name = dotted.rpartition(".")[2]
    run.add(dotted, outcome, name, file, detail)


def _module_file(module: str) -> str:
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None) or ""
    parent, _, last = module.rpartition(".")
    folders = getattr(sys.modules.get(parent), "__path__", ()) if parent else sys.path
    for folder in folders:  # a module that could not be imported
        for file in (f"{last}/__init__.py", f"{last}.py"):
            if os.path.isfile(os.path.join(folder, file)):
                return os.path.join(folder, file)
    return ""
