"""One call of an agent, from its first byte to the end of its last process."""

import asyncio
import contextlib
import time

from msgspec.structs import replace

from nightloop.agents.agent import Activity, Call, Decoder, Reply
from nightloop.engine import policy
from nightloop.engine.context import Run
from nightloop.journal import events as ev
from nightloop.outcomes import Rejected
from nightloop.sandboxes.sandbox import Command, Process, Sandbox
from nightloop.streams import lines
from nightloop.text import one_line, shorten
from nightloop.units import duration

GRACE = 3.0  # for the agent to exit by itself after its result
HEARTBEAT_GAP = 90.0  # a tool that is still running is reported every 30 s


async def call_agent(run: Run, sandbox: Sandbox, task: str, call: Call) -> Reply:
    agent = run.agent.agent
    async with run.pacer.clearance() as allowance:
        fallback = run.state.fallback
        model = fallback.model if fallback and fallback.until > time.time() else call.model
        call = replace(call, allowance=allowance, model=model)
        decoder = agent.decoder(call)
        run.journal.write(ev.CallStarted(task, call.role, call.session))
        run.journal.write(
            ev.Step(task, call.role, "prompt", shorten(f"{call.prompt}\n\n{call.briefing}".strip(), 8000))
        )
        async with sandbox.start(_in_folder(run, agent.command(call, sandbox.env))) as process:
            await _listen(run, task, call, process, decoder)
        reply = decoder.reply
        if reply.cost is None and reply.heard:
            reply.cost = await ask_cost(run, sandbox, call.session)
        run.journal.write(ev.CallEnded(task, call.role, call.session, reply.cost, reply.tokens, reply.heard))
    for denied in reply.denied[:20]:
        run.journal.write(ev.Notice("denied", one_line(denied), task))
    return reply


async def _listen(run: Run, task: str, call: Call, process: Process, decoder: Decoder) -> None:
    reply, clock = decoder.reply, asyncio.get_running_loop().time
    deadline, idle = clock() + call.timeout, run.settings.idle_timeout
    try:
        async with asyncio.timeout_at(min(deadline, clock() + idle)) as timer:
            async for line in lines(process.output()):
                was_finished = reply.finished
                for signal in decoder.feed(line):
                    if isinstance(signal, Activity):
                        run.journal.write(ev.Step(task, call.role, signal.kind, signal.text))
                        continue
                    if signal.window != "overage" and not _is_known(signal, run.state.quotas):
                        run.journal.write(signal)
                    if not reply.finished and (pause := policy.over_quota(signal, run.settings)):
                        reply.setback, reply.give_up, reply.heard = pause, True, True
                if reply.give_up:
                    return
                if not reply.finished:
                    timer.reschedule(min(deadline, clock() + (max(idle, HEARTBEAT_GAP) if reply.in_tool else idle)))
                elif not was_finished:
                    timer.reschedule(clock() + GRACE)
            decoder.finish(await process.result())
    except TimeoutError:
        if not reply.finished:
            late = clock() >= deadline - 0.01
            reason = f"timed out after {duration(call.timeout)}" if late else f"silent for {duration(idle)}"
            reply.setback = Rejected(reason, f"You were stopped ({reason}). Avoid commands that never end.")


def _is_known(quota: ev.Quota, known: dict[str, ev.Quota]) -> bool:
    return quota.window in known and replace(known[quota.window], at=quota.at) == quota


async def ask_cost(run: Run, sandbox: Sandbox, session: str) -> float | None:
    """A call that was cut off has no result, but its money was spent all the same."""
    agent = run.agent.agent
    decoder = agent.decoder(Call("review", "", "", {}, session))
    if command := agent.cost_query(session, sandbox.env):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(10), sandbox.start(_in_folder(run, command)) as process:
                async for line in lines(process.output()):
                    list(decoder.feed(line))
    return decoder.reply.cost


def _in_folder(run: Run, command: Command) -> Command:
    return replace(command, cwd=run.project.subfolder)
