"""One attempt at a task: workspace, agent, verification, landing."""

import asyncio
import functools
import uuid

import msgspec

from nightloop.agents.agent import Call
from nightloop.engine.baseline import catch_up
from nightloop.engine.calls import call_agent
from nightloop.engine.context import Run
from nightloop.engine.merging import verify_and_land
from nightloop.engine.steering import guidance
from nightloop.engine.worker import Worker
from nightloop.journal import events as ev
from nightloop.journal.events import Answer
from nightloop.journal.state import TaskState
from nightloop.outcomes import Blocked, Discarded, Outcome, Rejected, Setback
from nightloop.prompts import prompt
from nightloop.task import Task
from nightloop.text import one_line, paragraphs, shorten, some
from nightloop.workspaces.change import Change
from nightloop.workspaces.script import FilesUnusable

_TEXT = {"type": "string"}
_SCHEMA = {
    "type": "object",
    "properties": {"status": {"enum": ["done", "blocked"]}, "summary": _TEXT, "notes": _TEXT, "question": _TEXT},
    "required": ["status", "summary"],
}


async def attempt(run: Run, worker: Worker, task: Task) -> Outcome:
    """Picks up wherever the journal says that the task has got to."""
    progress = run.state.running[task.id]
    await worker.open()
    if not progress.answer and (setback := await _let_agent_work(run, worker, task, progress)):
        return setback
    assert progress.answer and progress.work
    if progress.answer.status == "blocked":
        return Blocked(progress.answer.question or progress.answer.summary or "The agent gave no reason.")
    change = await worker.workspace.inspect(progress.work)
    for path in sorted(change.leaking):
        run.journal.write(ev.Notice("secret", path, task.id))
    return _objection(run, change) or await verify_and_land(run, worker, task, progress.work, change)


async def _let_agent_work(run: Run, worker: Worker, task: Task, progress: TaskState) -> Setback | None:
    if not progress.work:
        if not run.publishing or run.publishing.done():  # otherwise a task has only just landed, and caught up
            async with run.moving_tip:
                await catch_up(run, worker)
        run.journal.write(ev.Saved(task.id, await worker.workspace.begin(run.state.tip)))
    assert progress.work
    if not progress.unsaved:
        await worker.workspace.show(progress.work)
    reply = await call_agent(run, worker.sandbox, task.id, run.crew.main, functools.partial(_call, run, task, progress))
    setback, answer = reply.setback, None
    if not setback:
        try:
            given = msgspec.convert(reply.output, Answer)
            answer = Answer(
                given.status, *(shorten(text, 4000) for text in (given.summary, given.notes, given.question))
            )
        except msgspec.ValidationError as error:
            setback = Rejected(f"the agent's answer was not valid: {error}")
    try:
        await save(run, worker, progress, answer)
    except FilesUnusable as error:
        return setback or Rejected("git cannot take the files", f"Git cannot record your files:\n{error}")
    return setback


async def save(run: Run, worker: Worker, progress: TaskState, answer: Answer | None = None) -> None:
    assert progress.work
    try:
        async with asyncio.timeout(max(run.settings.check_timeout, 20)):  # a named pipe can stall git for ever
            collected = await worker.workspace.collect(progress.id, progress.work.base, finished=answer is not None)
    except TimeoutError:
        raise FilesUnusable("git did not finish; is there a named pipe among the files?") from None
    for notice in collected.notices:
        run.journal.write(msgspec.structs.replace(notice, task=progress.id))
    if not (collected.complaint and answer):
        run.journal.write(ev.Saved(progress.id, collected.work, answer))
        return
    run.journal.write(ev.Saved(progress.id, collected.work))
    raise FilesUnusable(collected.complaint)


def _call(run: Run, task: Task, progress: TaskState, agent: str) -> Call:
    title, session = one_line(task.title), progress.session if progress.session_agent == agent else None
    if run.crew.main.plain and agent == run.crew.main.name:
        session = None
    if session:
        text, briefing = (
            prompt("retry" if progress.feedback else "continue", title=title, feedback=progress.feedback),
            "",
        )
    else:
        assert progress.work
        begun = progress.feedback or progress.work.tree != progress.work.base.view
        parts = (
            run.source.briefing(task, run.state),
            _listed("This task's own checks, which must pass", task.checks),
            _listed("Already failing before this task", tuple(c for c in run.checks if run.is_failing(c))),
            prompt("earlier", feedback=progress.feedback) if begun else "",
        )
        text, briefing = task.text, paragraphs(*parts)
    return Call(
        role="work",
        prompt=text,
        briefing=f"{briefing}\n\n{guidance(run)}".strip(),
        instructions=prompt(
            "work",
            landing=run.history.explanation,
            checks=_listed("The project's checks", run.checks),
            instructions=run.source.instructions,
        ),
        schema=_SCHEMA,
        session=session or str(uuid.uuid4()),
        resume=bool(session),
        model=task.model or run.settings.model,
        timeout=task.timeout or run.settings.timeout,
    )


def _listed(heading: str, commands: tuple[str, ...]) -> str:
    return f"{heading}: {', '.join(f'`{command}`' for command in commands)}" if commands else ""


def _objection(run: Run, change: Change) -> Setback | None:
    if change.objections:
        found = [f"{path} {why}" for path, why in change.objections.items()]
        return Rejected(some(found, 2), "This cannot be committed:\n" + "\n".join(found[:20]))
    if not change.paths and run.settings.discard_empty:
        return Discarded("nothing changed")
    if not change.paths and run.settings.review == "never" and not run.settings.accept_empty:
        return Rejected("nothing changed", "You said it was done, but no file has changed.")
    return None
