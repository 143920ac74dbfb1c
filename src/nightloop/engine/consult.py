"""Asking a read-only agent a question that belongs to no task."""

import random
import time
import uuid
from typing import Any, TypeVar

import msgspec

from nightloop.agents.agent import Call
from nightloop.engine import policy
from nightloop.engine.calls import call_agent
from nightloop.engine.context import Run
from nightloop.engine.pacing import Halt
from nightloop.engine.worker import Worker
from nightloop.journal import events as ev
from nightloop.journal.state import TaskState, advance
from nightloop.outcomes import Rejected
from nightloop.prompts import prompt
from nightloop.text import one_line, some

T = TypeVar("T")
_IDS = {"type": "array", "items": {"type": "string"}}


class _Needs(msgspec.Struct):
    id: str
    after: tuple[str, ...] = ()


def list_schema(properties: dict[str, Any]) -> dict[str, Any]:
    item = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "object", "properties": {"tasks": {"type": "array", "items": item}}, "required": ["tasks"]}


async def consult(
    run: Run, worker: Worker, instructions: str, question: str, schema: dict[str, Any], row: type[T]
) -> list[T]:
    """Waits and retries as a task would. Raises ValueError if no answer of the right shape comes."""
    await worker.open()
    progress, settings = TaskState("", ""), run.settings

    def compose(agent: str) -> Call:
        return Call(
            "plan", question, instructions, schema, str(uuid.uuid4()), model=settings.model, timeout=settings.timeout
        )

    while True:
        reply = await call_agent(run, worker.sandbox, "", run.crew.main, compose)
        progress.last_call = run.state.last_call
        if not (setback := reply.setback):
            try:
                return [msgspec.convert(each, row) for each in (reply.output or {})["tasks"]]
            except (msgspec.ValidationError, KeyError, TypeError) as error:
                setback = Rejected(f"the answer was not valid: {error}")
        decision = policy.decide(setback, progress, run.state, settings, time.time(), random.random())
        if isinstance(decision, policy.Stop):
            raise Halt(decision)
        if isinstance(decision, policy.Park):
            raise ValueError(decision.reason)
        run.journal.write(decision)
        advance(progress, decision)


async def propose_order(run: Run, worker: Worker) -> None:
    if not (ordering := run.source.ordering()):
        return
    if tasks := ordering.to_ask_about():
        listed = "\n".join(f"{task.id}: {one_line(task.text, 300)}" for task in tasks)
        schema = list_schema({"id": {"type": "string"}, "after": _IDS})
        try:
            rows = await consult(run, worker, prompt("order"), f"The plan's tasks:\n{listed}", schema, _Needs)
            ordering.accept(tasks, {row.id: row.after for row in rows})
        except ValueError as error:
            run.journal.write(ev.Notice("warning", f"Keeping to the plan's order; the proposed one is no use: {error}"))
    if proposed := ordering.proposed():
        shown = [f"{name} after {some(list(after))}" for name, after in proposed.items() if after]
        run.journal.write(ev.Notice("info", "\n".join(["Proposed dependencies:", *(shown or ["none"])])))
