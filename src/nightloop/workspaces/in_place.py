"""The real folder, with its git data read-only. Nothing is committed and nothing is undone."""

import os
from pathlib import Path

from nightloop.files import walk
from nightloop.git import Git
from nightloop.journal import events as ev
from nightloop.journal.events import Position, Work
from nightloop.journal.state import State
from nightloop.project import Project
from nightloop.prompts import prompt
from nightloop.sandboxes.backend import Mount, Spec
from nightloop.sandboxes.sandbox import Sandbox
from nightloop.sandboxes.transfer import put_files
from nightloop.secrecy import Secrets
from nightloop.workspaces import survey
from nightloop.workspaces.change import PATCH_OPTIONS, Change, read_change
from nightloop.workspaces.kinds import BUILD_CACHES, DEPENDENCIES, NEVER_COMMITTED
from nightloop.workspaces.script import git_folder, literal_pattern, run_script, script
from nightloop.workspaces.workspace import Collected, Commit, Replay

_UNSEARCHED = frozenset({".git", *NEVER_COMMITTED, *DEPENDENCIES, *BUILD_CACHES, "site-packages"})


class InPlace:
    def __init__(
        self, project: Project, secrets: Secrets, protected: tuple[Path, ...], named: tuple[str, ...], saved: Path
    ) -> None:
        self._project, self._secrets, self._named = project, secrets, named
        self._protected = {saved / f"{number}-{path.name}": path for number, path in enumerate(protected)}
        self._git_data: list[Path] = []
        self._hidden: list[Path] = []

    def spec(self, disk: Path) -> Spec:
        root, withheld = self._project.root, []
        if self._project.has_git:
            git = Git(root)
            files = survey.untracked(git, self._secrets)
            withheld, outside_git = files.withheld, survey.ignored(git)
            folders = git("rev-parse", "--git-common-dir", "--git-dir").splitlines()
            nested = [f"{path}/.git" for path in files.repositories]
            self._git_data = list(dict.fromkeys((root / name).resolve() for name in (*folders, ".git", *nested)))
        else:
            outside_git = os.listdir(root)
        found = {root / path for path in outside_git if survey.is_dependency(root, path)}
        dependencies = tuple(sorted(path for path in found if found.isdisjoint(path.parents)))
        suspects = {root / path for path in (*withheld, *outside_git)}
        self._hidden = sorted(
            {
                file
                for suspect in suspects
                if suspect.name not in _UNSEARCHED and found.isdisjoint((suspect, *suspect.parents))
                for file in walk(suspect, _UNSEARCHED)
                if self._secrets.withholds(file) and not survey.is_named(str(file.relative_to(root)), self._named)
            }
        )
        mounts = tuple(map(Mount, self._git_data))
        return Spec(disk, root, True, mounts, tuple(self._hidden), dependencies, self._project.cache)

    async def attach(self, sandbox: Sandbox) -> bool:
        self._sandbox = sandbox
        return bool((await run_script(sandbox, "known")).strip())

    async def fill(self, tip: Position) -> None:
        """Prepares a git folder in the sandbox, only so that changes can be shown to a reviewer."""
        hidden = [literal_pattern(str(file.relative_to(self._project.root))) for file in self._hidden]
        files = git_folder("git", [*hidden, "claude_runs", "venv", *BUILD_CACHES])
        files["git/objects/info/alternates"] = b"".join(os.fsencode(f"{data}/objects\n") for data in self._git_data[:1])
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
    if edited == copy.read_bytes():
        return None
    aside = copy.with_name(f"edited-{os.urandom(2).hex()}-{path.name}")
    aside.write_bytes(edited)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(copy.read_bytes())
    return ev.Notice("dropped", f"{path.name} (the edited version is at {aside})")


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
