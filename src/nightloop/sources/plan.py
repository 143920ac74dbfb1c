"""The tasks of a plan file."""

from collections.abc import Sequence
from pathlib import Path

from nightloop.errors import Problem
from nightloop.journal.state import State
from nightloop.plans.file import Entry, PlanFile
from nightloop.sources.source import Source, recent_notes
from nightloop.task import Status, Task
from nightloop.units import count


def plan_key(path: Path) -> str:
    return f"run {path.resolve()}"


class PlanSource(Source):
    def __init__(self, plan: PlanFile, title: str, patience: int) -> None:
        self.key, self.title = plan_key(plan.path), title
        self.checks = plan.checks
        self.protected = (plan.path.resolve(),)
        self.instructions = plan.instructions
        self._plan, self._patience = plan, patience
        self._unreadable = ""

    def outstanding(self, state: State) -> Sequence[Task]:
        try:
            self._plan.refresh()
            self._unreadable, self.instructions = "", self._plan.instructions
        except Problem as problem:  # perhaps the user is half-way through an edit
            self._unreadable = f"Going on with the plan as it was. {problem}"
        tasks = [
            entry.task for entry in list(self._plan.entries) if entry.status != "done" and self._is_due(entry, state)
        ]
        return [task for task in tasks if task.id in state.running] if self._out_of_patience(state) else tasks

    def warnings(self) -> Sequence[str]:
        return [*self._plan.warnings, *filter(None, [self._unreadable])]

    def briefing(self, task: Task, state: State) -> str:
        return "\n\n".join(filter(None, (task.context, recent_notes(state))))

    def record(self, task: str, status: Status, question: str = "") -> None:
        self._plan.set_status(task, status, question)

    def ending(self, state: State) -> tuple[int, str]:
        if self._unreadable:
            raise Problem(self._unreadable.partition(". ")[2])
        if self._out_of_patience(state):
            return 1, f"Stopped after {count(self._patience, 'failed task')} in a row."
        if unfinished := state.with_fate("failed", "blocked", "skipped"):
            return 1, f"{count(len(unfinished), 'task')} did not get done."
        return 0, "Every task is done."

    def _is_due(self, entry: Entry, state: State) -> bool:
        earlier = state.tasks.get(entry.task.id)
        if not earlier or not earlier.ended or earlier.ended.fate in ("skipped", "discarded"):
            return True
        if earlier.id in state.unrecorded:
            return False
        if earlier.ended.fate != "done":
            return entry.status == "open"  # the user has answered its question, or reset it
        if earlier.digest == entry.task.digest and not self._unreadable:
            self.record(entry.task.id, "done")  # an editor saved an old copy of the plan over our status
            return False
        return not self._unreadable

    def _out_of_patience(self, state: State) -> bool:
        return state.ended_in_a_row("failed") >= self._patience
