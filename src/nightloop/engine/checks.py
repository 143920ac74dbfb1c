"""Runs the user's commands in a sandbox, and keeps the useful part of what they print."""

import asyncio
import math
import re
import time
from typing import Literal

from nightloop.engine.context import Run
from nightloop.journal import events as ev
from nightloop.sandboxes.sandbox import Sandbox, users_command
from nightloop.streams import Excerpt
from nightloop.text import printable
from nightloop.units import duration

HEAD, TAIL, MIDDLE = 1000, 4000, 2000
_TROUBLE = (b"FAIL", b"rror", b"ERROR", b"panic", b"not ok", b"Assert")
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")


class _Output:
    """The start, the end, and the lines from between them that look like trouble."""

    def __init__(self) -> None:
        self._ends = Excerpt(HEAD + TAIL, head=HEAD)
        self._trouble: dict[bytes, None] = {}

    def add(self, chunk: bytes) -> None:
        self._ends.add(chunk)
        if sum(map(len, self._trouble)) < MIDDLE and (signs := [sign for sign in _TROUBLE if sign in chunk]):
            for at in (chunk.find(sign) for sign in signs):
                start = max(chunk.rfind(b"\n", 0, at) + 1, at - 150)
                self._trouble[chunk[start : start + 300].partition(b"\n")[0]] = None

    def __str__(self) -> str:
        text = str(self._ends)
        lines = (line.decode(errors="replace") for line in self._trouble)
        missed = "".join(f"\n{line}" for line in lines if line not in text)
        gap = f" bytes cut, among them:{missed}\n...]" if missed else " bytes cut ...]"
        return printable(text.replace(" bytes cut ...]", gap, 1))


async def run_command(
    run: Run,
    sandbox: Sandbox,
    task: str,
    command: str,
    role: Literal["check", "setup", "metric", "goal"],
    gates: bool = True,
) -> ev.CheckEnded:
    run.journal.write(ev.CheckStarted(task, command))
    output, code, started = _Output(), None, time.monotonic()
    env = {"CI": sandbox.env.get("CI", "true")}  # or some test runners would watch for changes for ever
    shell = users_command(command, run.project.subfolder, env)
    try:
        async with asyncio.timeout(run.settings.check_timeout), sandbox.start(shell) as process:
            async for chunk in process.output():
                output.add(chunk)
            result = await process.result()
            code = result.code
            output.add(result.stderr.encode(errors="replace"))
    except TimeoutError:
        output.add(f"\n[stopped after {duration(run.settings.check_timeout)}]".encode())
    text = str(output).strip()
    seconds, number = (
        round(time.monotonic() - started, 3),
        _last_number(text) if role == "metric" and code == 0 else None,
    )
    ended = ev.CheckEnded(task, command, role, code, seconds, text[-1000:] if code == 0 else text, gates, number)
    run.journal.write(ended)
    return ended


def _last_number(output: str) -> float | None:
    numbers = _NUMBER.findall(output)
    value = float(numbers[-1].replace(",", "")) if numbers else math.nan
    return value if math.isfinite(value) else None
