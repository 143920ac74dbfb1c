"""Takes finished work through the merge queue: replayed on what will be the tip, judged there, and landed in turn."""

import asyncio

from msgspec.structs import replace

from nightloop.engine import landing
from nightloop.engine.baseline import catch_up
from nightloop.engine.context import Run
from nightloop.engine.verify import Evidence, Verifier
from nightloop.engine.worker import Worker
from nightloop.journal import events as ev
from nightloop.journal.events import Position, Work
from nightloop.outcomes import Conflicted, Landed, Outcome, Rejected, Setback, Superseded
from nightloop.prompts import prompt
from nightloop.task import Task
from nightloop.text import some
from nightloop.workspaces.change import Change
from nightloop.workspaces.workspace import Replay


async def verify_and_land(run: Run, worker: Worker, task: Task, work: Work, change: Change) -> Outcome:
    verifier, installs = Verifier(run, worker, task, change), worker.workspace.has_installed(task.id)
    async with run.moving_tip:
        await catch_up(run, worker)
    with run.queue.join() as place:
        while True:
            onto, baseline = await place.base(), run.state.baseline
            replay = await asyncio.to_thread(run.history.replay, work, onto)
            if not installs:  # otherwise those behind wait, since they cannot have its packages until it has landed
                place.put_forward(None if replay.conflicts else replay.tree)
            candidate = Work(Position(run.state.tip.commit, onto), replay.tree)
            verdict = _conflict(replay) or await verifier.judge(candidate, reuse_passes=not installs)
            if not isinstance(verdict, Evidence | Rejected | Conflicted):
                return verdict
            if not isinstance(verdict, Evidence):
                place.put_forward(None)
            if not await place.turn(onto):
                continue
            async with run.moving_tip:
                await catch_up(run, worker)
                if onto != run.state.tip.view or baseline is not run.state.baseline or _now_gated(verdict, run):
                    continue
                if run.source.has_changed(task):
                    return Superseded()
                if not isinstance(verdict, Evidence):
                    return _rebased(run, task, work, replay, verdict)
                if installs:
                    worker.workspace.share_installs(task.id)
                    run.passes.clear()
                await landing.land(run, task, replay.tree, change, verdict)
                return Landed()


def _conflict(replay: Replay) -> Conflicted | None:
    files = some(list(replay.conflicts), 20)
    return Conflicted(f"conflict in {files}", prompt("conflict", files=files)) if files else None


def _now_gated(verdict: Evidence | Setback, run: Run) -> bool:
    """A check that was allowed to fail may have become a gate while this waited its turn."""
    return isinstance(verdict, Evidence) and not all(map(run.is_failing, verdict.failing))


def _rebased(run: Run, task: Task, work: Work, replay: Replay, verdict: Rejected | Conflicted) -> Setback:
    """The agent must see what failed, which is its work on the new tip."""
    if not run.state.based or work.base == run.state.tip:
        return verdict
    if replay.unmarked:
        run.journal.write(ev.Notice("overwritten", some(list(replay.unmarked), 10), task.id))
    run.journal.write(ev.Saved(task.id, Work(run.state.tip, replay.tree)))
    return replace(verdict, feedback=f"Your files now include work that landed meanwhile.\n\n{verdict.feedback}")
