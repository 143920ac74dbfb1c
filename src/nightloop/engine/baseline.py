"""Keeps the baseline in step with the tip."""

import asyncio

from nightloop.engine import landing
from nightloop.engine.context import Run
from nightloop.engine.worker import Worker
from nightloop.journal import events as ev
from nightloop.verify import gate
from nightloop.verify.evidence import save_baseline


async def catch_up(run: Run, worker: Worker) -> None:
    """Takes in the user's commits, and measures them, so that no task is blamed for what it did not do.

    The caller holds `run.moving_tip`.
    """
    await landing.take_base(run, starting=False)
    known, tip = run.baseline, run.state.tip
    if known and known.tree == tip.view and known.commands == gate.commands_of(run.gates):
        return
    await worker.open()
    baseline = await gate.measure(run.gates, worker.checker(), tip, known)
    failing = tuple(command for command in baseline.checks if command not in baseline.passing)
    run.journal.write(ev.Baseline(baseline.commands, failing, baseline.metric, baseline.goal_met))
    await asyncio.to_thread(save_baseline, baseline, run.journal.folder)
    run.baseline = baseline
    run.queue.changed()
