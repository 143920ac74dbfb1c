"""Keeps the baseline in step with the tip."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from nightloop.engine import landing
from nightloop.engine.context import Run
from nightloop.engine.worker import Worker
from nightloop.journal import events as ev
from nightloop.verify import gate
from nightloop.verify.checker import Checker
from nightloop.verify.evidence import save_baseline
from nightloop.workspaces.kinds import BUILD_CACHES


async def catch_up(run: Run, worker: Worker) -> None:
    """Takes in the user's commits, and measures them, so that no task is blamed for what it did not do.

    The caller holds `run.moving_tip`.
    """
    await landing.take_base(run, starting=False)
    known, tip = run.baseline, run.state.tip
    if known and known.tree == tip.view and known.commands == gate.commands_of(run.gates):
        return
    is_first = not known or known.commands != gate.commands_of(run.gates)
    async with _unspoilt(run, worker) as checker:
        baseline = await gate.measure(run.gates, checker, tip, known)
        if is_first:
            await run.preflight.inspect(checker, baseline)
            await _save_build(run, checker)
    failing = tuple(command for command in baseline.checks if command not in baseline.passing)
    run.journal.write(ev.Baseline(baseline.commands, failing, baseline.metric, baseline.goal_met))
    await asyncio.to_thread(save_baseline, baseline, run.journal)
    run.baseline = baseline
    run.queue.changed()


@contextlib.asynccontextmanager
async def _unspoilt(run: Run, worker: Worker) -> AsyncIterator[Checker]:
    """What a task under way has installed, or left in /tmp, must not pass for the base's."""
    has_task = any(
        task.work and task.worker % run.settings.jobs == worker.number for task in run.state.running.values()
    )
    if has_task and worker.workspace.is_copy and gate.commands_of(run.gates):
        async with worker.spare("") as checker:
            yield checker
    else:
        supplies = worker.workspace.supplies if worker.has_files else None
        if supplies and run.environment.commands and supplies.saved.wants_setup:
            await worker.discard()  # the user has changed the lock files
        await worker.open()
        yield worker.checker()


async def _save_build(run: Run, checker: Checker) -> None:
    if supplies := checker.workspace.supplies:
        configured = ("build",) if run.environment.recipe.setup and not run.settings.setup else ()
        await supplies.save_build([*BUILD_CACHES, *configured])
