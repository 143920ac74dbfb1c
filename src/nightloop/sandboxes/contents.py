"""What an image holds, learned by running it as the sandbox's own user."""

import os
import platform
import sys
from pathlib import Path

import msgspec

from nightloop.errors import Problem
from nightloop.sandboxes.backend import own_programs

SURVEY = """
import json, os, platform, sys
assert sys.version_info >= (3, 8), "its python3 is older than 3.8"
path = [folder for folder in os.get_exec_path() if os.path.isabs(folder) and os.access(folder, os.R_OK | os.X_OK)]
files = [entry for folder in reversed(path) if os.path.isdir(folder) for entry in os.scandir(folder)]
print(json.dumps({
    "path": path,
    "programs": {entry.name: entry.path for entry in files if os.access(entry, os.X_OK) and entry.is_file()},
    "python": os.path.realpath(sys.executable),
    "system": [sys.platform, platform.machine(), platform.libc_ver()[0]],
}), flush=True)
"""
_ALWAYS_NEEDED = ("git", "sh", "tar")
_MAY_HOLD_BINARIES = ("node_modules", "bundle")
_PASSED = ("TZ", "USER", "LOGNAME")


class Contents(msgspec.Struct, frozen=True):
    path: list[str]
    programs: dict[str, str]
    python: str
    system: list[str]

    def require(self, image: str, program: str) -> None:
        for name in (*_ALWAYS_NEEDED, program):
            if self._place(name) is None:
                raise lacks(image, name)

    def can_use(self, dependency: Path) -> bool:
        same_system = self.system == [sys.platform, platform.machine(), platform.libc_ver()[0]]
        if os.path.isfile(dependency / "pyvenv.cfg"):  # the interpreter's real name holds its version
            return same_system and os.path.realpath(dependency / "bin/python") == self.python
        return dependency.name not in (".venv", "venv") and (same_system or dependency.name not in _MAY_HOLD_BINARIES)

    def pinned(self, programs: tuple[str, ...]) -> dict[str, str]:
        return {name: place for name in programs if (place := self._place(name))}

    def environment(self, project: Path) -> dict[str, str]:
        path = ":".join([*map(str, own_programs(project)), *self.path])
        passed = {name: os.environ[name] for name in _PASSED if name in os.environ}
        return {"USER": "agent", **passed, "HOME": str(Path.home()), "PATH": path}

    def _place(self, program: str) -> str | None:
        """A program that is given by its path may be in the project or a mount, and is taken on trust."""
        return program if "/" in program else self.programs.get(program)


def read_contents(image: str, answer: bytes, complaints: str) -> Contents:
    try:
        return msgspec.json.decode(answer, type=Contents)
    except msgspec.DecodeError:
        if "python3" in complaints and "not found" in complaints:
            raise lacks(image, "python3") from None
        raise Problem(f"The image {image} did not start: {complaints.strip()}") from None


def lacks(image: str, program: str) -> Problem:
    return Problem(
        f"The image {image} has no `{program}` on its PATH that an ordinary user can run.",
        f"Install it outside any home folder. `nightloop image build --base {image} --tag NAME` adds python3, git, "
        "claude, codex and gemini to a Debian-like image; then pass --image NAME.",
    )
