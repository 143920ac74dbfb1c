from nightloop.engine.context import Run
from nightloop.engine.verify import Verifier
from nightloop.engine.worker import Worker
from nightloop.journal.events import Work
from nightloop.workspaces.change import Change


async def take_baseline(run: Run, worker: Worker) -> None:
    """Before the first task, and again after the user commits, so that no task is blamed for what it did not do."""
    async with run.moving_tip:
        await worker.open()
        if not run.state.baseline or run.state.baseline.measures != tuple(map(run.journal.secrets.mask, run.measures)):
            tip = run.state.tip
            run.journal.write(await Verifier(run, worker, None, Change()).baseline(Work(tip, tip.view)))
