"""Results, in the form that recording.py reads."""

from __future__ import annotations

import contextlib
import json
import os
import re
from typing import NamedTuple

_COLOUR = re.compile(r"\x1b(?:\[[0-9;]*m|\(B)")
_HALF_A_DETAIL = 6000


class Record(NamedTuple):
    id: str
    outcome: str
    name: str = ""
    file: str = ""
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.outcome in ("failed", "broken")


class Records:
    """This process's file. That it cannot be written must not break the check."""

    def __init__(self, runner: str, folder: str) -> None:
        self._runner = runner
        self._path = os.path.join(folder, f"{runner}-{os.urandom(8).hex()}")
        self.replace([])

    def note(self, record: Record) -> None:
        self._write("a", [record])

    def replace(self, records: list[Record]) -> None:
        # Of a test that ran twice the last record counts, so that is to be the worse one.
        ordered = sorted(records, key=lambda record: (record.failed, record.outcome == "passed"))
        self._write("w", [Record("", "started"), *ordered])

    def _write(self, mode: str, records: list[Record]) -> None:
        rows = ({"runner": self._runner, **record._asdict()} for record in records)
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        with contextlib.suppress(OSError):  # noqa: SIM117 (Python 3.8 cannot bracket the two)
            with open(self._path, mode, encoding="utf-8", errors="replace") as file:
                file.writelines(lines)


class Detail:
    """The start and the end of a text of any length."""

    def __init__(self) -> None:
        self._start = ""
        self._end = ""

    def add(self, text: str) -> None:
        room = _HALF_A_DETAIL - len(self._start)
        self._start += text[:room]
        self._end = (self._end + text[room:])[-_HALF_A_DETAIL:]

    def __str__(self) -> str:
        return (self._start + self._end).strip("\n")


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def in_project(path: str) -> str:
    """The path from the top of the project, or nothing if it is outside."""
    root = os.path.realpath(os.environ["NIGHTLOOP_TESTS_ROOT"])
    relative = os.path.relpath(os.path.realpath(path), root)
    return "" if relative.startswith("../") else relative
