"""From flags to a finished run, for every mode."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nightloop.cli.options import LOOP_ONLY, given
from nightloop.config import load_settings
from nightloop.journal.file import View, read_state
from nightloop.journal.runs import exclusive, new_run, unfinished_run
from nightloop.journal.state import State
from nightloop.project import Project
from nightloop.settings import Settings
from nightloop.sources.source import Source
from nightloop.text import one_line
from nightloop.units import count
from nightloop.views.displays import display
from nightloop.views.lines import Line, print_lines
from nightloop.views.log import EVERYTHING, Detail


@dataclass(frozen=True)
class Mode:
    key: str
    source: Callable[[Settings, State, Path], Source]  # given the run's state so far, and its folder
    defaults: Mapping[str, Any] = field(default_factory=dict)
    preset: Mapping[str, Any] = field(default_factory=dict)
    displays: Sequence[contextlib.AbstractContextManager[View]] = ()
    detail: Detail = field(default_factory=Detail)


def start(project: Project, mode: Mode, flags: dict[str, Any]) -> int:
    not_for_this_mode = {name: None for name in LOOP_ONLY if name not in flags}
    settings, warnings = load_settings(project, given(flags), mode.defaults, {**not_for_this_mode, **mode.preset})
    dry_run, as_json = flags.get("dry_run", False), flags.get("json", False)
    with contextlib.nullcontext() if dry_run else exclusive(project):
        resumed = None if flags.get("fresh") else unfinished_run(project, mode.key)
        state = read_state(resumed) if resumed else State()
        folder = resumed or new_run(project)
        source = mode.source(settings, state, folder)
        if dry_run:
            _preview(project, settings, source, resumed, warnings)
            return 0
        if not resumed and not source.outstanding(state):
            notes = [Line(warning, "warning") for warning in source.warnings()]
            print_lines(
                [] if as_json else [*notes, Line(f"Nothing to do: every task in {source.title} is done.", "good")]
            )
            return 0
        from nightloop.runner import carry_out

        displays = [display(as_json, EVERYTHING if flags.get("live") else mode.detail), *mode.displays]
        end = carry_out(project, settings, source, folder, displays, warnings).end
    assert end
    return end.code


def _preview(project: Project, settings: Settings, source: Source, resumed: Path | None, warnings: list[str]) -> None:
    state = State()
    tasks = source.outstanding(state)
    where = "in place" if settings.in_place or not project.has_git else "on a private copy"
    lines = [
        Line(
            f"Dry run of {one_line(source.title, 100)}: {count(source.remaining(tasks, state), 'task')} to do",
            "heading",
        ),
        Line(f"  Sandbox  {settings.sandbox}, {where}, network: {settings.network}", "quiet"),
        Line(f"  Checks   {'; '.join((*settings.check, *source.checks)) or 'none for the whole project'}", "quiet"),
        *([Line(f"  Resumes  run {resumed.name}", "quiet")] if resumed else []),
        *(Line(warning, "warning") for warning in (*warnings, *source.warnings())),
    ]
    for number, task in enumerate(tasks, 1):
        lines.append(Line(f"{number:>3}. {one_line(task.title)}"))
        lines += [Line(f"       check: {command}", "quiet") for command in task.checks]
    print_lines(lines)
