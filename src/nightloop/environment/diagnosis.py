"""Why a command fails in the sandbox, from what it says and what the host has that the sandbox lacks."""

import asyncio
import os
import re
import shlex
from pathlib import Path

from nightloop.environment.stacks.recipe import Recipe
from nightloop.git import Git
from nightloop.host_path import find_for_sandbox
from nightloop.network import known_hosts
from nightloop.project import Project
from nightloop.sandboxes.sandbox import Command
from nightloop.secrecy import Secrets, is_secret_variable, looks_secret
from nightloop.text import some
from nightloop.verify.checker import Checker
from nightloop.verify.evidence import CheckRun
from nightloop.workspaces import survey
from nightloop.workspaces.kinds import BUILD_CACHES, DEBRIS, DEPENDENCIES

MOST_PATHS = 200
_NO_PROGRAM = re.compile(
    r"([\w.+-]+): (?:command )?not found|spawn(?:Sync)? ([\w.+-]+) ENOENT|make(?:\[\d+])?: ([\w.+-]+): No such file"
    r"|env: .?([\w.+-]+).?: No such file|exec: \"([\w.+-]+)\": executable file not found"
)
_NO_MODULE = re.compile(r"No module named '?([\w.]+)|Cannot find (?:module|package) '([^']+)'")
_NO_SERVER = re.compile(
    r"(?i)connection refused|ECONNREFUSED|could not connect to|Is the server running|Can't connect to"
)
_QUOTED = re.compile(r"""'([^'\n]{2,300})'|"([^"\n]{2,300})\"""")
_WORD = re.compile(r"[\w~./@+$-]{2,300}")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
# Every shell has these, and no test misses them.
_EVERYONES = re.compile(r"(OLD)?PWD|SHLVL|TERM|EDITOR|PAGER|DISPLAY|(XDG|SSH|LC|ANTHROPIC|CLAUDE|NIGHTLOOP)_.*")
_KEYS = re.compile(r"(?i)token|secret|credential|keyring|^\.(ssh|gnupg|claude)$")
_READABLE = "The agent could then read it, so take care if it holds a login."


def lacks_program(program: str, sandbox: str) -> str:
    if sandbox not in ("bwrap", "none"):
        build = "nightloop image build --base IMAGE --tag mine"
        return f"The image has no `{program}`. Build one on a base that has it (`{build}`), and pass --image mine."
    if place := find_for_sandbox(program):
        return (
            f"`{program}` is outside the sandbox's view. Pass --mount {shlex.quote(str(Path(place).resolve().parent))}"
        )
    return f"`{program}` is not on your PATH. Install it, or have --setup CMD install it."


class Diagnosis:
    def __init__(self, project: Project, recipe: Recipe, sandbox: str) -> None:
        self._project = project
        self._recipe = recipe
        self.sandbox = sandbox

    async def explain(self, checker: Checker, run: CheckRun) -> str:
        """The cause and the flag that cures it; empty if nothing points to one. What it said outranks what it is."""
        said = "\n".join([run.output, *(test.detail for test in run.results.tests.values() if test.detail)])[:200_000]
        if self.sandbox == "none":
            return self._missing_program(said) or _too_slow(run)
        source = await asyncio.to_thread(self._source_of, run.command)
        return (
            self._refused_host(checker, said)
            or await self._lacking(checker, said)
            or self._missing_package(said)
            or self._missing_program(said)
            or _no_server(said)
            or await self._lacking(checker, source)
            or self._refused_host(checker, None)
            or _too_slow(run)
        )

    async def guess(self) -> str:
        """For when nothing points to a cause."""
        left_out = await asyncio.to_thread(self._left_out)
        if secret := next((path for path in left_out if _is_env_file(path)), None):
            return f"{secret} was withheld, and it may need that. If so, pass --copy {shlex.quote(secret)}"
        others = "--setup, --env, --mount, --service or --allow-host"
        if left_out:
            return f"If it passes in your checkout, it may need --copy for one of {some(left_out, 8)}; or {others}."
        return f"If it passes in your checkout, it needs one of {others}."

    def _refused_host(self, checker: Checker, said: str | None) -> str:
        hosts = checker.journal.state.noticed("refused", "")
        if not hosts or (said is not None and not any(host.partition(":")[0] in said for host in hosts)):
            return ""
        needed = dict.fromkeys(each for host in hosts[:10] for each in (host, *known_hosts.DOWNLOADS.get(host, ())))
        flags = " ".join(f"--allow-host {shlex.quote(host)}" for host in needed)
        return f"The sandbox may not reach {some(hosts)}. Pass {flags}"

    async def _lacking(self, checker: Checker, text: str) -> str:
        """A file or a variable that the text names, and that is there only outside."""
        paths = await asyncio.to_thread(self._paths_in, text)
        missing = await _missing_inside(checker, paths)
        if missing:
            return await self._cure_for_path(checker, missing[0])
        unset = [name for name in dict.fromkeys(_VARIABLE.findall(text)) if name not in checker.sandbox.env]
        for file, names in (await asyncio.to_thread(self._env_files)).items():
            needed = [name for name in unset if name in names]
            if needed and await _missing_inside(checker, [self._project.root / file]):
                return f"{needed[0]} is set in {file}, which was withheld. Pass --copy {shlex.quote(file)}"
        if exported := [name for name in unset if name in os.environ and not _EVERYONES.fullmatch(name)]:
            flags = " ".join(f"--env {name}" for name in exported[:10])
            is_secret = any(is_secret_variable(name, os.environ[name]) for name in exported)
            caution = "The agent could read it, so prefer a made-up value, as NAME=VALUE. " if is_secret else ""
            return f"{some(exported)} is set in your shell, but not in the sandbox. {caution}Pass {flags}"
        return ""

    async def _cure_for_path(self, checker: Checker, path: Path) -> str:
        """Its neighbours may be needed too, so this names the missing folder, unless that holds much else."""
        crowded = _crowded_folders()
        folders = [folder for folder in reversed(path.parents) if folder not in crowded and not _holds_secrets(folder)]
        if _is_settings(path):
            return f"{path} is not in the sandbox. {_READABLE} Pass --mount {shlex.quote(str(path))}"
        missing = await _missing_inside(checker, [] if looks_secret(path.name) else folders)
        top = missing[0] if missing else path
        if name := self._project.name_of(top):
            why = (
                "was withheld, as it may hold secrets"
                if looks_secret(top.name)
                else "is not in git, so it was left out"
            )
            return f"{name} {why}. Pass --copy {shlex.quote(name)}"
        return f"{top} exists on your machine, but not in the sandbox. Pass --mount {shlex.quote(str(top))}"

    def _paths_in(self, text: str) -> list[Path]:
        """Those that exist on the host."""
        quoted = [single or double for single, double in _QUOTED.findall(text)]
        modules = [python.replace(".", "/") or node for python, node in _NO_MODULE.findall(text)]
        words = dict.fromkeys(word.rstrip(".:").replace("$HOME", "~") for word in (*quoted, *_WORD.findall(text)))
        paths = [
            self._project.folder / os.path.expanduser(word) for word in list(words)[:5000] if "/" in word or "." in word
        ]
        if modules:
            stems = {Path(module).stem for module in modules} | {
                part for module in modules for part in module.split("/")
            }
            paths += [self._project.root / path for path in self._left_out() if Path(path).stem in stems]
        normal = (Path(os.path.normpath(path)) for path in paths if os.path.exists(path))
        return [path for path in dict.fromkeys(normal) if self._may_suggest(path)][:MOST_PATHS]

    def _may_suggest(self, path: Path) -> bool:
        name = self._project.name_of(path)
        if name is None:
            return _may_mount(path)
        return not any(
            survey.is_named(part, (*DEBRIS, *DEPENDENCIES, *BUILD_CACHES, ".git")) for part in name.split("/")
        )

    def _missing_program(self, said: str) -> str:
        found = _NO_PROGRAM.search(said)
        return lacks_program(next(filter(None, found.groups())), self.sandbox) if found else ""

    def _missing_package(self, said: str) -> str:
        found = _NO_MODULE.search(said)
        if not found:
            return ""
        lacking = f"{found[1] or found[2]} is not installed."
        if stale := [install for install in self._recipe.installs if not install.is_needed]:
            commands = " ".join(f"--setup {shlex.quote(install.command)}" for install in stale)
            return f"{lacking} Your own dependencies came along, and may be behind the manifest. Pass {commands}"
        return f"{lacking} Declare it in the project's manifest, or install it with --setup CMD."

    def _source_of(self, command: str) -> str:
        """The command and the scripts that it names, for one that fails without a word."""
        files = [self._project.folder / word for word in _WORD.findall(command)[:50]]
        scripts = [file for file in files if os.path.isfile(file) and file.stat().st_size < 100_000]
        return "\n".join(
            [command, *(file.read_text(errors="replace") for file in scripts if not looks_secret(file.name))]
        )

    def _left_out(self) -> list[str]:
        if not self._project.has_git:
            return []
        git = Git(self._project.root)
        paths = [*survey.untracked(git, Secrets()).withheld, *survey.ignored(git)]
        return [path for path in paths if self._may_suggest(self._project.root / path) and path != ".claude"]

    def _env_files(self) -> dict[str, list[str]]:
        """The names that each sets."""
        files = {path: self._project.root / path for path in self._left_out() if _is_env_file(path)}
        return {
            path: re.findall(r"^\s*(?:export\s+)?(\w+)\s*=", file.read_text("utf-8-sig", errors="replace"), re.M)
            for path, file in files.items()
            if file.is_file() and os.access(file, os.R_OK)
        }


def _is_env_file(path: str) -> bool:
    name = Path(path).name
    return "env" in name and looks_secret(name)


def _crowded_folders() -> set[Path]:
    """To show one of these would be to show too much."""
    home = Path.home()
    below_home = (".cache", ".config", ".local", ".local/share", "Library", "Library/Caches", "Documents", "Downloads")
    system = ("/tmp", "/var", "/var/tmp", "/var/lib", "/var/run", "/run", "/opt", "/srv", "/mnt", "/media", "/home")
    return {home, *home.parents, *(home / name for name in below_home), *map(Path, system)}


def _may_mount(path: Path) -> bool:
    """A repository can print any path that it likes, so never a key, a server's socket or a folder that has one."""
    is_kernels = path.parts[1:2] in (("proc",), ("sys",), ("dev",))
    if is_kernels or path in _crowded_folders() or any(map(_KEYS.search, path.parts)):
        return False
    if path.is_dir():
        return not _holds_secrets(path) and not _is_settings(path)
    return path.is_file() and not looks_secret(path.name)


def _is_settings(path: Path) -> bool:
    """Programs keep their logins in the home folder's dot files."""
    home = Path.home()
    top = path.relative_to(home).parts[:1] if path.is_relative_to(home) else ()
    return any(name.startswith(".") and name != ".cache" for name in top)


def _holds_secrets(folder: Path) -> bool:
    if not os.access(folder, os.R_OK | os.X_OK):
        return True
    return any(looks_secret(each.name) or _KEYS.search(each.name) or each.is_socket() for each in folder.iterdir())


async def _missing_inside(checker: Checker, paths: list[Path]) -> list[Path]:
    """In place, a withheld file is there, but is /dev/null."""
    script = 'number=0; for path; do [ -e "$path" ] && [ ! -c "$path" ] || echo $number; number=$((number + 1)); done'
    listed = await checker.sandbox.run(Command(["/bin/sh", "-c", script, "sh", *map(str, paths)], cwd="/"))
    return [path for number, path in enumerate(paths) if str(number) in listed.output.split()]


def _no_server(said: str) -> str:
    if not _NO_SERVER.search(said):
        return ""
    return (
        "It found no server to connect to: the sandbox has its own localhost. Start a throwaway one with --service CMD."
    )


def _too_slow(run: CheckRun) -> str:
    if run.code is not None:
        return ""
    return "If it is only slow, raise --check-timeout. If it watches for changes, name one that ends with --check CMD."
