"""What the agents other than Claude Code have in common: they run only unattended, and answer in text."""

import contextlib
import shlex
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from nightloop.agents.agent import Activity, Call, Reply
from nightloop.agents.personal import copies
from nightloop.errors import Problem
from nightloop.outcomes import Fatal, Mishap, Rejected, Setback, Unavailable
from nightloop.project import Project
from nightloop.sandboxes.sandbox import Command, Result
from nightloop.secrecy import Secrets
from nightloop.text import one_line, shorten

NO_ANSWER_TOOL = "There is no StructuredOutput tool here. Wherever you are told to call it,"


class Headless:
    def cost_query(self, session: str, env: Mapping[str, str]) -> None:
        return None

    def interactive(self, arguments: list[str], env: Mapping[str, str]) -> NoReturn:
        raise Problem("Only Claude Code can be run interactively.", "Leave out --agent.")


def instruction_files(project: Project, names: Sequence[str], secrets: Secrets) -> dict[str, Path | bytes]:
    tops = [folder / name for folder in (project.root, project.folder) for name in names]
    return copies(project.root, tops, secrets)


def message(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def json_object(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(text, type=dict[str, Any])
    return None


class Scratch:
    """A folder that lasts for one command, so no earlier command can have left anything in it."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.path = f"{env.get('TMPDIR') or '/tmp'}/nightloop-{uuid.uuid4().hex[:12]}"

    def command(self, argv: list[str], env: dict[str, str], stdin: str, files: Mapping[str, str | Path]) -> Command:
        """A Path among the files becomes a link. So does `project`, to the folder that the command starts in."""
        steps = ['mkdir -m 700 "$0"', "trap 'rm -rf \"$0\"' EXIT", "trap 'exit 143' TERM", 'ln -s "$PWD" "$0/project"']
        for name, source in files.items():
            write = "ln -s {}" if isinstance(source, Path) else "printf %s {} >"
            steps += [f'mkdir -p "$0/{Path(name).parent}"', f'{write.format(shlex.quote(str(source)))} "$0/{name}"']
        script = "\n".join([*steps, '"$@"'])
        return Command(["/bin/sh", "-ec", script, self.path, *argv], env, stdin=stdin.encode(), leave_nothing=True)


def own_programs_first(env: Mapping[str, str], project: Path) -> dict[str, str]:
    """For a reviewer, which must not be started by a `node` or a `codex` that the worker left in the project."""
    entries = sorted(env.get("PATH", "").split(":"), key=lambda entry: Path(entry).is_relative_to(project))
    return {"PATH": ":".join(entries)}


class EventDecoder:
    """For a CLI that prints a JSON event on each line."""

    program: str

    def __init__(self, call: Call, credential_remedy: str) -> None:
        self.reply = Reply()
        self._call, self._credential_remedy = call, credential_remedy
        self._started = False
        self._tools_running: set[str] = set()

    def finish(self, result: Result) -> None:
        if self.reply.finished:
            return
        complaint = one_line(result.stderr[-400:], 400) or f"exit code {result.code}"
        if self._started or result.code > 128:
            self.reply.setback = Mishap(f"{self.program} ended unexpectedly: {complaint}", fresh=not self._started)
        elif self._call.resume:
            self.reply.setback = Mishap("the conversation could not be resumed", fresh=True)
        else:
            remedy = f"Check that `{self.program}` works from this shell, and is logged in and up to date."
            self.reply.setback = Fatal(f"{self.program} did not start: {complaint}", remedy)

    def _tool_started(self, key: str, description: str) -> Iterator[Activity]:
        if key not in self._tools_running:
            self._tools_running.add(key)
            self.reply.heard = self.reply.in_tool = True
            yield Activity("tool", shorten(description.strip(), 2000))

    def _tool_ended(self, key: str, output: str) -> Iterator[Activity]:
        self._tools_running.discard(key)
        self.reply.in_tool = bool(self._tools_running)
        yield Activity("output", shorten(output, 2000))

    def _said(self, text: str) -> Iterator[Activity]:
        if text.strip():
            yield Activity("say", shorten(text.strip(), 16_000))

    def _conclude(self, answer: dict[str, Any] | None) -> None:
        self.reply.finished, self.reply.output = True, answer
        if answer is None:
            feedback = "You ended without your answer in JSON. Finish the work, then give it as instructed."
            self.reply.setback = Rejected("the agent gave no structured answer", feedback)

    def _failure(self, status: int, text: str) -> Setback:
        """What an HTTP status means at any provider."""
        if status in (401, 403):
            return Fatal(f"The provider rejected {self.program}'s credentials: {text}", self._credential_remedy)
        if status == 404:
            remedy = f"Choose another with --model, --review-model or {self.program}'s settings; check any base URL."
            return Fatal(f"The model is not available to {self.program}: {text}", remedy)
        if status >= 500 or status in (408, 429):
            return Unavailable(text)
        return Rejected(f"the agent failed: {text}", fresh=True)
