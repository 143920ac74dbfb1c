"""A second opinion, from a fresh call that can only read."""

import uuid
from collections import deque
from collections.abc import Sequence
from typing import Literal

import msgspec

from nightloop.agents.agent import Call
from nightloop.engine.calls import call_agent
from nightloop.engine.context import Run
from nightloop.engine.steering import guidance
from nightloop.journal import events as ev
from nightloop.journal.file import read_steps
from nightloop.outcomes import Mishap, Rejected, Setback
from nightloop.prompts import prompt
from nightloop.sandboxes.sandbox import Sandbox
from nightloop.task import Task
from nightloop.text import one_line, paragraphs, shorten, some
from nightloop.workspaces.change import Change

_SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"enum": ["pass", "fail"]}, "reason": {"type": "string"}},
    "required": ["verdict", "reason"],
}


class _Verdict(msgspec.Struct):
    verdict: Literal["pass", "fail"]
    reason: str


def reason_to_review(mode: str, change: Change, gated: bool, doubts: dict[str, list[str]]) -> str | None:
    if mode == "never":
        return None
    if found := [f"{doubt} ({some(files)})" for doubt, files in doubts.items() if files]:
        return ", and ".join(found)
    if not change.paths:
        return "it changed no files"
    if not gated:
        return "no check gates it"
    return "every task is reviewed" if mode == "always" else None


async def review(
    run: Run, sandbox: Sandbox, task: Task, why: str, change: Change, checks: Sequence[ev.CheckEnded]
) -> Setback | None:
    answer = run.state.running[task.id].answer
    evidence = prompt(
        "evidence",
        why=why,
        task=shorten(paragraphs(task.text, task.context, run.source.instructions, guidance(run)), 20_000),
        summary=answer.summary if answer else "",
        transcript=_transcript(run, task.id),
        checks="\n".join(f"$ {c.command}\n{c.output[-1000:]}\n(exit code {c.code})" for c in checks) or "(none)",
        files=some(list(change.paths), 200) or "(none)",
        patch=change.patch or "(empty)",
    )
    model = run.settings.review_model or (
        task.model or run.settings.model if run.crew.reviewer is run.crew.main else None
    )
    call = Call(
        "review",
        evidence,
        prompt("review", landing=run.history.explanation),
        _SCHEMA,
        str(uuid.uuid4()),
        model=model,
        timeout=run.settings.timeout,
    )
    reply = await call_agent(run, sandbox, task.id, run.crew.reviewer, lambda _: call)
    if isinstance(reply.setback, Rejected | Mishap):  # the reviewer's failing, which the worker cannot put right
        return Mishap(f"no verdict from the reviewer: {reply.setback.reason}")
    if reply.setback:
        return reply.setback
    try:
        verdict = msgspec.convert(reply.output, _Verdict)
    except msgspec.ValidationError as error:
        return Mishap(f"no verdict from the reviewer: {error}")
    passed, reason = verdict.verdict == "pass", shorten(verdict.reason, 3000)
    run.journal.write(ev.Reviewed(task.id, why, passed, reason))
    return (
        None if passed else Rejected(f"the reviewer failed it: {one_line(reason)}", f"A reviewer failed it: {reason}")
    )


def _transcript(run: Run, task: str) -> str:
    steps = (step for step in read_steps(run.journal.folder, task) if step.role == "work" and step.kind != "prompt")
    return "\n".join(f"[{step.kind}] {step.text}" for step in deque(steps, 40))[-16_000:] or "(it did nothing)"
