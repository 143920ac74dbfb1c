"""Dependencies that a model proposed for a plan that states none, kept from run to run."""

import contextlib
import graphlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nightloop.project import Project
from nightloop.task import Task

MOST_AT_ONCE = 200


class Ordering:
    def __init__(self, project: Project, plan: Path) -> None:
        self._file = project.state / f"order-{hashlib.sha256(os.fsencode(plan.resolve())).hexdigest()[:10]}.json"
        self.after: dict[str, tuple[str, ...]] = {}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self.after = msgspec.json.decode(self._file.read_bytes(), type=dict[str, tuple[str, ...]])

    def apply(self, tasks: Sequence[Task]) -> list[Task]:
        """A task that no proposal covers keeps to the plan's order."""
        return [
            replace(task, after=task.after or self.after[task.id])
            if task.id in self.after
            else replace(task, alone=True)
            for task in tasks
        ]

    def unordered(self, tasks: Sequence[Task]) -> Sequence[Task]:
        """The tasks to ask about, if any."""
        chosen = tasks[:MOST_AT_ONCE]
        return chosen if len(chosen) > 1 and any(task.id not in self.after for task in chosen) else ()

    def accept(self, tasks: Sequence[Task], proposal: dict[str, tuple[str, ...]]) -> None:
        """Raises ValueError unless it covers exactly these tasks, with no cycle."""
        ids = {task.id for task in tasks}
        if strays := ids ^ proposal.keys() | {name for names in proposal.values() for name in names} - ids:
            raise ValueError(f"it leaves out or makes up {min(strays)}")
        stated = {task.id: task.after for task in tasks if task.after and task.after != self.after.get(task.id)}
        try:
            graphlib.TopologicalSorter(proposal | stated).prepare()
        except graphlib.CycleError:
            raise ValueError("it goes round in a circle") from None
        self.after = proposal
        self._file.write_bytes(msgspec.json.encode(proposal))

    def forget(self) -> None:
        self.after = {}
        self._file.unlink(missing_ok=True)
