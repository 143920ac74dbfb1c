"""Puts a run together from its parts."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from nightloop import pull_request
from nightloop.agents.choose import Crew, choose_crew
from nightloop.awake import stay_awake
from nightloop.config import project_file
from nightloop.engine.context import Run
from nightloop.engine.outfit import Outfitter
from nightloop.engine.policy import Stop
from nightloop.engine.supervise import Job, supervise
from nightloop.engine.worker import Worker
from nightloop.errors import Problem
from nightloop.journal import events as ev
from nightloop.journal.file import Journal, View
from nightloop.project import Project
from nightloop.sandboxes.choose import choose_backend
from nightloop.secrecy import Secrets
from nightloop.settings import DEFAULT_BUDGET, Settings
from nightloop.sources.source import Source
from nightloop.views import notify
from nightloop.workspaces.history import GitHistory
from nightloop.workspaces.in_place import InPlace, NoHistory
from nightloop.workspaces.origin import Origin
from nightloop.workspaces.private import PrivateCopy
from nightloop.workspaces.workspace import History, Workspace

Display = contextlib.AbstractContextManager[View]


def carry_out(
    project: Project,
    settings: Settings,
    source: Source,
    folder: Path,
    displays: Sequence[Display],
    warnings: list[str],
    job: Job | None = None,
) -> int:
    """Returns the exit code."""
    secrets = Secrets()
    journal = Journal(folder, secrets)
    backend = choose_backend(settings)
    crew = choose_crew(project, settings, secrets, backend.confined)
    in_place = settings.in_place or not project.has_git
    if in_place and (settings.jobs > 1 or settings.branch or settings.pr):
        why = "With --in-place" if project.has_git else "In a folder without git"
        raise Problem(f"{why} there are no copies or commits.", "Leave out --jobs, --branch and --pr.")
    settings = dataclasses.replace(settings, budget=_budget(settings, crew))
    if settings.pr:
        pull_request.check_ready(project, settings.branch)
    if settings.notify:
        notify.check_addresses(settings.notify)
    workspace: Callable[[], Workspace]
    if in_place:
        history: History = NoHistory()
        protected = (*source.protected, project_file(project))
        workspace = lambda: InPlace(project, secrets, protected, settings.copy, folder / "protected")  # noqa: E731
    else:
        project_files = {name: source for each in crew.everyone for name, source in each.project_files.items()}
        origin = Origin(project, secrets, source.protected, project_files, settings.copy, backend.can_use)
        warnings += origin.warnings()
        history = GitHistory(origin, folder.name, settings.branch)
        workspace = lambda: PrivateCopy(origin, folder / "parcels")  # noqa: E731
    outfitter = Outfitter(
        backend, settings, crew.everyone, secrets, lambda host: journal.write(ev.Notice("refused", host))
    )
    run = Run(project, settings, journal, source, history, crew)
    with contextlib.ExitStack() as stack:
        journal.views += [stack.enter_context(display) for display in displays]
        journal.views.append(notify.notifier(settings))
        stack.enter_context(stay_awake())
        journal.write(
            ev.RunStarted(
                version=ev.VERSION,
                run=folder.name,
                key=source.key,
                title=source.title,
                project=str(project.root),
                sandbox=backend.name,
                payer=" and ".join(each.access.payer for each in crew.everyone),
                jobs=settings.jobs,
                checks=run.checks,
                budget=settings.budget,
                in_place=in_place,
                metered=crew.main.access.metered,
            )
        )
        for warning in (*warnings, *backend.warnings, *crew.warnings):
            journal.write(ev.Notice("warning", warning))
        if uncounted := [each.program for each in crew.everyone if each.access.metered and not each.reports_cost]:
            journal.write(ev.Notice("info", f"No budget covers {' or '.join(uncounted)}, which reports no dollars."))

        def worker(number: int) -> Worker:
            return Worker(number, run, outfitter, workspace(), folder / "workers" / str(number))

        return asyncio.run(supervise(run, worker, job, functools.partial(_hand_over, run))).code


def _hand_over(run: Run, stop: Stop) -> Stop:
    if not run.settings.pr or not any(task.ended and task.ended.commit for task in run.state.with_fate("done")):
        return stop
    ended = replace(run.state, end=ev.RunEnded(stop.code, stop.reason, resumable=stop.code > 1))
    try:
        address = pull_request.open_pull_request(run.project, ended, run.settings.branch)
    except Problem as problem:
        return Stop(2, f"{stop.reason}\n{problem}\nThe commits are safe. Run the same command to try again.")
    return Stop(stop.code, f"{stop.reason}\nPull request: {address}")


def _budget(settings: Settings, crew: Crew) -> float | None:
    """A budget is only ever claimed for what can be counted."""
    if settings.budget and not crew.main.reports_cost:
        raise Problem(
            f"The {crew.main.name} agent reports no dollars, so a budget cannot be enforced.",
            "Leave the budget out, and bound the run with --until or a spending limit at the provider.",
        )
    metered = any(each.access.metered and each.reports_cost for each in crew.everyone)
    return settings.budget or (DEFAULT_BUDGET if metered else None)
