"""The real folder, with its git data read-only. Nothing is committed and nothing is undone."""

import os
import re
from pathlib import Path

from nightloop.journal import events as ev
from nightloop.journal.events import Position, Work
from nightloop.journal.state import State
from nightloop.project import Project
from nightloop.prompts import prompt
from nightloop.sandboxes.backend import Spec
from nightloop.sandboxes.sandbox import Sandbox
from nightloop.sandboxes.transfer import put_files
from nightloop.secrecy import Secrets
from nightloop.workspaces.change import PATCH_OPTIONS, Change, read_change
from nightloop.workspaces.exposure import in_place_spec
from nightloop.workspaces.kinds import BUILD_CACHES
from nightloop.workspaces.script import git_folder, literal_pattern, run_script, script
from nightloop.workspaces.workspace import Collected, Commit, Replay

_ADDED_TASK = re.compile(rb"(?!.*(<!--|```|~~~))(\s*$|\s*([-*+]|\d+[.)]) )")


class InPlace:
    def __init__(
        self, project: Project, secrets: Secrets, protected: tuple[Path, ...], named: tuple[str, ...], saved: Path
    ) -> None:
        self._project, self._secrets, self._named = project, secrets, named
        self._protected = {saved / f"{number}-{path.name}": path for number, path in enumerate(protected)}

    def spec(self, disk: Path) -> Spec:
        self._spec = in_place_spec(self._project, disk, self._secrets, self._named)
        return self._spec

    async def attach(self, sandbox: Sandbox) -> bool:
        self._sandbox = sandbox
        return bool((await run_script(sandbox, "known")).strip())

    async def fill(self, tip: Position) -> None:
        """Prepares a git folder in the sandbox, only so that changes can be shown to a reviewer."""
        hidden = [literal_pattern(str(file.relative_to(self._project.root))) for file in self._spec.hidden]
        files = git_folder("git", [*hidden, "claude_runs", "venv", *BUILD_CACHES])
        if self._project.has_git:
            files["git/objects/info/alternates"] = os.fsencode(f"{self._spec.mounts[0].path}/objects\n")
        await put_files(self._sandbox, self._sandbox.store, files)
        await run_script(self._sandbox, "ignore-large")

    async def restock(self, tip: Position) -> None:
        pass

    async def adopt(self) -> None:
        await put_files(self._sandbox, self._sandbox.store, {"known": b"in-place\n"})

    async def begin(self, tip: Position) -> Work:
        tree = await self._snapshot()
        return Work(Position(None, tree), tree)

    async def show(self, work: Work) -> None:
        for copy, path in self._protected.items():
            if path.is_file():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(path.read_bytes())

    async def collect(self, task: str, base: Position, finished: bool) -> Collected:
        notices = [notice for copy, path in self._protected.items() if (notice := _restore(copy, path))]
        return Collected(Work(base, await self._snapshot()), notices)

    async def inspect(self, work: Work) -> Change:
        command = script(self._sandbox, "patch", work.base.view, work.tree, *PATCH_OPTIONS)
        async with self._sandbox.start(command) as process:
            change = await read_change(process.output(), self._secrets)
            await process.result()
        change.objections.clear()  # they are all about committing
        return change

    def has_installed(self, task: str) -> bool:
        return False

    def share_installs(self, task: str) -> None:
        pass

    async def end(self, task: str) -> bool:
        return True

    async def _snapshot(self) -> str:
        return (await run_script(self._sandbox, "snapshot")).strip()[:64]


def _restore(copy: Path, path: Path) -> ev.Notice | None:
    """The agent's edits cannot be told from the user's, so the edited file is set aside rather than lost."""
    if not copy.exists() or path.parent.resolve() != path.parent or (path.is_dir() and not path.is_symlink()):
        return None
    edited = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    if _only_adds_bullets(copy.read_bytes(), edited):
        return None
    aside = copy.with_name(f"edited-{os.urandom(2).hex()}-{path.name}")
    aside.write_bytes(edited)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(copy.read_bytes())
    return ev.Notice(
        "warning", f"{path.name} changed during the attempt, and was put back. If that was you, see {aside}"
    )


def _only_adds_bullets(before: bytes, after: bytes) -> bool:
    """That can add work, but never complete or hide any."""
    old, kept = before.splitlines(), 0
    for line in after.splitlines():
        if kept < len(old) and line == old[kept]:
            kept += 1
        elif not _ADDED_TASK.match(line):
            return False
    return kept == len(old)


class NoHistory:
    explanation = prompt("in_place")

    def catch_up(self, state: State, starting: bool) -> None:
        return None

    def holds(self, work: Work) -> bool:
        return True

    def replay(self, work: Work, onto: str) -> Replay:
        return Replay(os.urandom(8).hex())  # ignored files count here, so no two states are known to be the same

    def commit(self, tip: Position, view: str, message: str) -> Commit:
        return Commit()

    def keep(self, task: str, work: Work, message: str) -> Commit:
        return Commit()

    def publish(self, state: State) -> None:
        return None
