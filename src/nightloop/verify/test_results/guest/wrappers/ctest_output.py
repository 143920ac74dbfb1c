"""Reads what ctest prints. Its wrapper and the reader of a check's output both use this."""

from __future__ import annotations

import re

from .records import Detail, Record, without_colour

OPENING = "Test project "
_CLOSING = ("Total Test time (real)", "No tests were found!!!", "Total Tests: ")
_START = re.compile(r" +Start +(\d+): (.+?)(?: \(run \d+/\d+\))?$")
_RESULT = re.compile(r" *(?:\d+/\d+ +)?Test +#(\d+): .*?(   Passed |\*\*\*.*)")
_SUMMARY = re.compile(r"\d+% tests passed")
_GOOGLE_TEST = re.compile(r"(?:\w+/)?[A-Z]\w*(?:/\w+)?\.(\w+)")
_MOST_TESTS = 200_000
_MOST_DETAILS = 200


class CtestOutput:
    def __init__(self) -> None:
        self.folders: list[str] = []  # one for each run
        self.depth = 0  # more than 1 in the output of a failed test that ran ctest itself
        self._tests: dict[tuple[int, str], Record] = {}  # by run and number
        self._details: dict[tuple[int, str], Detail] = {}
        self._failure: Detail | None = None  # the one whose output is being printed

    def read(self, line: str) -> None:
        text = without_colour(line).rstrip("\r\n")
        if text.startswith(OPENING):
            self._open(text[len(OPENING) :])
        elif self.depth and text.startswith(_CLOSING):
            self._close(text)
        elif self.depth == 1:
            self._read_progress(text)
        if self._failure:
            self._failure.add(text + "\n")

    def results(self) -> list[tuple[str, Record]]:
        """Each with the folder of its run."""
        results = []
        for key, test in self._tests.items():
            if test.failed:
                test = test._replace(detail=str(self._details.get(key, test.detail)))
            results.append((self.folders[key[0]], test))
        return results

    def _open(self, folder: str) -> None:
        if self._failure:
            self.depth += 1
        elif len(self.folders) < _MOST_TESTS:
            self.depth = 1
            self.folders.append(folder)

    def _close(self, text: str) -> None:
        self.depth -= 1
        if self.depth:
            return
        self._failure = None
        only_listed = text.startswith("Total Tests: ")
        if only_listed:
            self.folders[-1] = ""

    def _read_progress(self, text: str) -> None:
        start = _START.match(text)
        result = _RESULT.match(text)
        if start:
            self._start(start[1], start[2])
        elif result:
            self._end(result[1], result[2])
        elif _SUMMARY.match(text):
            self._failure = None

    def _start(self, number: str, test: str) -> None:
        self._failure = None
        google_test = _GOOGLE_TEST.match(test)
        name = google_test[1] if google_test else test
        if len(self._tests) < _MOST_TESTS:
            unfinished = Record(test, "failed", name, detail="ctest ended during this test.")
            self._tests[len(self.folders) - 1, number] = unfinished

    def _end(self, number: str, verdict: str) -> None:
        key = (len(self.folders) - 1, number)
        test = self._tests.get(key)
        is_running = test and test.detail
        if not test or not is_running:
            return
        self._failure = None
        outcome = _outcome(verdict)
        self._tests[key] = test._replace(outcome=outcome, detail="")
        if outcome == "failed":
            self._failure = Detail()
            if len(self._details) < _MOST_DETAILS:
                self._details[key] = self._failure


def _outcome(verdict: str) -> str:
    if verdict.startswith("   Passed"):
        return "passed"
    if verdict.startswith(("***Skipped", "***Not Run (Disabled)")):
        return "skipped"
    return "failed"
