"""Judges a candidate: checks, then the metric, then the reviewer."""

from msgspec import Struct

from nightloop.engine.checks import run_command
from nightloop.engine.context import Run
from nightloop.engine.review import reason_to_review, review
from nightloop.engine.worker import Worker
from nightloop.errors import Problem
from nightloop.journal import events as ev
from nightloop.journal.events import Work
from nightloop.outcomes import Discarded, Rejected, Setback
from nightloop.task import Task
from nightloop.text import one_line, shorten
from nightloop.workspaces.change import Change

PASSES_REMEMBERED = 64


class Evidence(Struct):
    passing: list[str] = []
    failing: list[str] = []  # project checks that do not gate yet
    metric: float | None = None
    goal_met: bool = False


class Verifier:
    """For one answer of one task, which may be judged on several bases."""

    def __init__(self, run: Run, worker: Worker, task: Task | None, change: Change) -> None:
        self._run, self._worker, self._task, self._change = run, worker, task, change
        self._id = task.id if task else ""
        self._own = task.checks if task else ()
        self._commands = list(dict.fromkeys((*run.checks, *self._own)))
        self._approved = False
        self._shown: Work | None = None

    async def judge(self, candidate: Work, reuse_passes: bool) -> Evidence | Setback:
        run, task, evidence, results = self._run, self._task, Evidence(), []
        assert task
        self._shown = None
        reusable = reuse_passes and all((candidate.tree, command) in run.passes for command in self._commands)
        for command in self._commands:
            gates = command in self._own or not run.is_failing(command)
            ended = run.passes[candidate.tree, command] if reusable else await self._check(candidate, command, gates)
            results.append(ended)
            if ended.code != 0 and gates:
                return self._rejection(ended)
            (evidence.passing if ended.code == 0 else evidence.failing).append(command)
        if measured := await self._measure(candidate):
            results.append(measured)
            evidence.metric = measured.number
            if evidence.metric is None:
                return self._rejection(measured)
            best = run.state.metric
            if best is not None and not (evidence.metric > best if run.settings.maximize else evidence.metric < best):
                return Discarded(f"{evidence.metric:g} is no better than {best:g}")
        weakened = self._change.touching_checks((*self._own, *run.measures), run.project.subfolder)
        doubts = {
            "it removed or rewrote tests or check settings": weakened,
            "it edited installed packages by hand": self._noticed("patched"),
            "it may have undone other work that it conflicted with": self._noticed("overwritten"),
        }
        why = reason_to_review(run.settings.review, self._change, bool(evidence.passing or measured), doubts)
        if run.crew.main.plain and not (why or evidence.passing or measured):
            return Rejected(
                "only an exit code says it is done; add a --check that passes, or a --reviewer", hopeless=not results
            )
        if why and not self._approved:
            await self._show(candidate)
            if setback := await review(run, self._worker.sandbox, task, why, self._change, results):
                return setback
            self._approved = True
        evidence.goal_met = await self._goal_met(candidate)
        return evidence

    async def baseline(self, start: Work) -> ev.Baseline:
        results = [await self._check(start, command, gates=False) for command in self._run.checks]
        measured = await self._measure(start)
        if measured and measured.number is None:
            raise Problem(
                f"The metric gave no number to start from: {measured.command}\n{shorten(measured.output, 1000)}",
                "It must exit 0 and print a number; the last one counts.",
            )
        failing = tuple(ended.command for ended in results if ended.code != 0)
        return ev.Baseline(
            self._run.measures, failing, measured.number if measured else None, await self._goal_met(start)
        )

    async def _show(self, candidate: Work) -> None:
        """Once for each candidate, since one check may build what the next one tests."""
        if candidate != self._shown:
            await self._worker.workspace.show(candidate)
            self._shown = candidate

    async def _check(self, candidate: Work, command: str, gates: bool) -> ev.CheckEnded:
        """Only passes are remembered: a failure may be mended by installing something, with the same tree."""
        passes, key = self._run.passes, (candidate.tree, command)
        await self._show(candidate)
        ended = await run_command(self._run, self._worker.sandbox, self._id, command, "check", gates)
        if ended.code == 0:
            passes[key] = ended
            if len(passes) > PASSES_REMEMBERED:
                del passes[next(iter(passes))]
        return ended

    async def _measure(self, candidate: Work) -> ev.CheckEnded | None:
        if not (command := self._run.settings.maximize or self._run.settings.minimize):
            return None
        await self._show(candidate)
        return await run_command(self._run, self._worker.sandbox, self._id, command, "metric")

    async def _goal_met(self, candidate: Work) -> bool:
        if not (command := self._run.settings.until_check):
            return False
        await self._show(candidate)
        return (await run_command(self._run, self._worker.sandbox, self._id, command, "goal", gates=False)).code == 0

    def _noticed(self, kind: ev.NoticeKind) -> list[str]:
        return [text for noticed, task, text in self._run.state.notices if (noticed, task) == (kind, self._id)]

    def _rejection(self, ended: ev.CheckEnded) -> Rejected:
        how = {None: "timed out", 0: "printed no number"}.get(ended.code, f"failed with exit code {ended.code}")
        feedback = f"`{ended.command}` {how}:\n\n{ended.output}"
        if gone := self._noticed("ignored"):
            feedback += f"\n\nGit ignores these, so they were removed before the check: {gone[-1]}"
        return Rejected(f"`{one_line(self._run.journal.secrets.mask(ended.command), 60)}` {how}", feedback)
