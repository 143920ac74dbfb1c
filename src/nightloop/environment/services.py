"""Throwaway servers that run in each sandbox, for the agent and the checks."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from nightloop.errors import Problem
from nightloop.sandboxes.sandbox import Process, Sandbox, python_script
from nightloop.streams import lines

PATIENCE = 30  # seconds, for it to listen
_KEEPER = Path(__file__).with_name("guest") / "keep_service.py"


class _Start(msgspec.Struct):
    state: Literal["listening", "silent", "ended"]
    output: str


class Services:
    def __init__(self, commands: Sequence[str], folder: str, warn: Callable[[str], None]) -> None:
        self._commands = commands
        self._folder = folder
        self._warn = warn
        self._silent: set[str] = set()  # not worth waiting for again

    async def start(self, sandbox: Sandbox, set_up: Callable[[], Awaitable[None]]) -> list[Process]:
        """Set-up may need a service, or a service set-up. So one that fails before it is tried again after it."""
        running: list[Process] = []
        waiting = list(self._commands)
        while waiting and not await self._try(sandbox, waiting[0], running):
            waiting.pop(0)
        await set_up()
        for command in waiting:
            if failure := await self._try(sandbox, command, running):
                remedy = (
                    "It must keep running, as an ordinary user, with its data in /tmp. Correct --service and run again."
                )
                raise Problem(f"The service ended at once: {command}\n{failure}", remedy)
        return running

    async def _try(self, sandbox: Sandbox, command: str, running: list[Process]) -> str:
        """What it printed, if it failed."""
        patience = 1 if command in self._silent else PATIENCE
        process = sandbox.start_lasting(python_script(sandbox, _KEEPER, command, str(patience), cwd=self._folder))
        report = await anext(lines(process.output()), b"")
        if not report:
            return (await process.result()).stderr or "(no output)"
        start = msgspec.json.decode(report, type=_Start)
        if start.state == "ended":
            return start.output.strip() or "(no output)"
        if start.state == "silent" and command not in self._silent:
            self._silent.add(command)
            self._warn(f"The service `{command}` opened no port or socket in {PATIENCE}s, so it may not be ready.")
        running.append(process)
        return ""
