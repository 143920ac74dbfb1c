"""The commands that take a plan."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nightloop.errors import Problem
from nightloop.plans.file import PlanFile
from nightloop.plans.find import find_plan
from nightloop.task import Status
from nightloop.text import one_line, printable, some
from nightloop.views.lines import Line, Style, print_lines, print_text

if TYPE_CHECKING:
    from nightloop.journal.state import State
    from nightloop.settings import Settings

_STYLES: dict[Status, Style] = {"done": "quiet", "failed": "bad", "blocked": "warning", "running": "heading"}


def run_plan(named: Path | None, flags: dict[str, Any]) -> int:
    from nightloop.cli.start import Mode, start
    from nightloop.project import find_project
    from nightloop.sources.ordering import Ordering
    from nightloop.sources.plan import PlanSource, Selection, plan_key

    project = find_project(Path.cwd())
    path = (named or find_plan(project.folder)).absolute()
    only = tuple(name.strip() for names in flags["only"] for name in names.split(",") if name.strip())
    selection = Selection(only, flags["start"], flags["limit"])

    def source(settings: "Settings", state: "State", folder: Path) -> PlanSource:
        plan = PlanFile(path, {task.id: task.title for task in state.tasks.values()})
        ordering = Ordering(project, path) if settings.jobs > 1 else None
        return PlanSource(plan, os.path.relpath(path), settings.patience, selection, ordering)

    return start(project, Mode(plan_key(path), source, preset={"finds_check": True}), flags)


def matching_ids(named: Path | None, typed: str) -> list[str]:
    try:
        entries = PlanFile(named or find_plan(Path.cwd())).entries
    except Problem:
        return []
    return [entry.task.id for entry in entries if entry.task.id.startswith(typed)]


def list_tasks(named: Path | None, as_json: bool) -> None:
    plan = PlanFile(named or find_plan(Path.cwd()))
    for warning in plan.warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    if as_json:
        rows = [
            {"id": e.task.id, "title": e.task.title, "status": e.status, "after": e.task.after} for e in plan.entries
        ]
        print_text(json.dumps(rows) + "\n")
        return
    width = max(len(entry.task.id) for entry in plan.entries)
    lines = []
    for entry in plan.entries:
        task, margin = entry.task, " " * (width + 11)
        lines.append(
            Line(f"{entry.status:<8} {task.id:<{width}}  {one_line(task.title)}", _STYLES.get(entry.status, "plain"))
        )
        if entry.status != "done":
            lines += [Line(f"{margin}after: {some(list(task.after))}", "quiet")] if task.after else []
            lines += [Line(f"{margin}check: {command}", "quiet") for command in task.checks]
    done = sum(entry.status == "done" for entry in plan.entries)
    lines += [Line(""), Line(f"{os.path.relpath(plan.path)}: {done} of {len(plan.entries)} done", "heading")]
    print_lines([*lines, *(Line(f"Check for every task: {command}", "quiet") for command in plan.checks)])
