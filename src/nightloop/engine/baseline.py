from nightloop.engine import landing
from nightloop.engine.context import Run
from nightloop.engine.verify import Verifier
from nightloop.engine.worker import Worker
from nightloop.journal.events import Work
from nightloop.workspaces.change import Change


async def catch_up(run: Run, worker: Worker) -> None:
    """Takes in the user's commits, and measures them, so that no task is blamed for what it did not do.

    The caller holds `run.moving_tip`.
    """
    await landing.take_base(run, starting=False)
    if not run.state.baseline or run.state.baseline.measures != tuple(map(run.journal.secrets.mask, run.measures)):
        await worker.open()
        tip = run.state.tip
        run.journal.write(await Verifier(run, worker, None, Change()).baseline(Work(tip, tip.view)))
        run.queue.changed()
