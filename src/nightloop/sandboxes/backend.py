"""What a sandbox must hold, and the little that a back end has to say about it."""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

STORE = "/nightloop"


class Mount(Struct, frozen=True):
    path: Path  # the same inside and out
    writable: bool = False


class Spec(Struct, frozen=True):
    disk: Path  # the worker's own folder; what it holds outlives a crash
    project: Path
    in_place: bool = False  # the real project folder, rather than an empty one at its path
    mounts: tuple[Mount, ...] = ()
    hidden: tuple[Path, ...] = ()  # files of a mounted folder that read as empty
    dependencies: tuple[Path, ...] = ()  # in place: the project's own, which may be built for the host alone
    cache: Path | None = None  # names the package caches that the project's runs share
    programs: tuple[str, ...] = ()  # what must be on the PATH inside


class Launch(Struct, frozen=True):
    argv: list[str]  # ends with a Python interpreter inside the sandbox
    env: dict[str, str]  # of that command line
    project: str
    store: str  # kept until the disk is discarded
    inside_env: dict[str, str] = {}  # added to the guest's own for every command
    programs: dict[str, str] = {}  # where each is inside, so that nothing on the PATH can stand in for it


class Backend(Protocol):
    name: str
    confined: bool  # False: commands see the user's own files, login and network

    def require(self, program: str) -> None:
        """Raises a Problem if commands will not find it."""

    def can_use(self, dependency: Path) -> bool:
        """Whether a dependency folder of the host, such as .venv, will work inside."""

    def launch(self, spec: Spec) -> Launch: ...

    def discard(self, disk: Path) -> None: ...
