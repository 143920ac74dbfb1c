"""Reads a task's patch, of any size, for what must stop it or be looked at."""

import os
import re
import shlex
from collections.abc import AsyncIterable, Iterable

from msgspec import Struct

from nightloop.git import Difference, parse_raw
from nightloop.secrecy import PRIVATE_KEY, Secrets, is_secret_name
from nightloop.streams import Excerpt, lines

# --text: a file could otherwise hide from the scan by looking binary.
PATCH_OPTIONS = ("-r", "-z", "--raw", "-p", "--text", "--no-renames", "--no-ext-diff", "--no-textconv")
CONFLICT_LABEL = "landed meanwhile"
PATCH_KEPT, FILE_KEPT = 60_000, 12_000
_GITLINK = "160000"

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/(?!.*\.md$)|(^|/)(test_[^/]*|tests?\.\w+)$"
    r"|[._-](test|spec)s?\.\w+$|[a-z]Tests?\.\w+$"
)
_CHECK_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|(site|user)customize\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|(GNU)?[Mm]akefile|[Jj]ustfile"
    r"|(jest|vitest|playwright|eslint)\.config\.\w+|\.(mocharc|eslintrc|coveragerc|flake8|rspec)[.\w]*|\.?ruff\.toml"
    r"|\.?mypy\.ini|tsconfig\.json|(pytest|unittest)(\.py|/__(init|main)__\.py))$"
)
_MANIFEST = re.compile(r"(^|/)(package\.json|pyproject\.toml|setup\.cfg|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?)$")
_ABOUT_CHECKS = re.compile(
    rb'"(pre|post)?(test|lint|check|typecheck|scripts|jest)[\w:-]*" *:|tool[.:]|addopts|(?i:skip)|(?i:(?<!la)test)'
)
_DISABLING = re.compile(
    rb"(?i)skip|xfail|\.only\b|\.todo\b|\b[xf](it|describe|test)\(|ignore\b|@disabled|\bexit\(|__test__|^\s*return;?\s*$"
    rb"|^\s*(\"\"\"|'''|/\*)\s*$|^\s*if (False|0)\b|^del "
)
_HARMLESS_TO_REMOVE = re.compile(rb"\s*($|(import|from|use) |.*\brequire\()")
_INLINE_TEST = re.compile(rb"\s*(#\[(\w+::)?test\]|#\[cfg\(test\)\]|assert(_eq|_ne)?!)")
_RUNS_ON_HOST = re.compile(
    r"(^|/)(\.(husky|githooks|circleci|devcontainer|idea)/|\.github/(workflows|actions)/|\.vscode/(tasks|settings|launch)\.json$"
    r"|\.claude/(settings|hooks/)|\.(envrc|mcp\.json|gitlab-ci\.yml|pre-commit-config\.yaml|gitattributes)$|lefthook\.ya?ml$)"
)


class Change(Struct):
    paths: dict[str, Difference] = {}
    patch: str = ""  # cut to what a reviewer can take in
    objections: dict[str, str] = {}  # path -> why it cannot land
    leaking: set[str] = set()  # files that hold a secret of the run's
    weakened: set[str] = set()  # tests or check settings that were removed or rewritten

    def touching_checks(self, commands: Iterable[str], folder: str) -> list[str]:
        """Adds the existing scripts that a check runs by name. What a check merely reads is the task's to change."""
        named = {os.path.normpath(f"{folder}/{word}") for command in commands for word in _programs(command)}
        return sorted(self.weakened | {path for path in named if path in self.paths and self.paths[path].old.exists})

    def running_on_host(self) -> list[str]:
        return [path for path in self.paths if _RUNS_ON_HOST.search(path)]


def _programs(command: str) -> Iterable[str]:
    runners = re.compile(r"(.*/)?((ba|z|da)?sh|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|source|\.|run|env|\w+=.*)")
    for part in re.split(r"[;&|()\n]+", command):
        try:
            words = shlex.split(part)
        except ValueError:
            words = part.split()
        yield from [word for word in words if not runners.fullmatch(word) and not word.startswith("-")][:1]


async def read_change(output: AsyncIterable[bytes], secrets: Secrets) -> Change:
    """From diff-tree with PATCH_OPTIONS: raw records, an empty record, then each file's patch in that order."""
    change, patch, raw = Change(), Excerpt(PATCH_KEPT), bytearray()
    file, header, sign, paths = None, b"", b"", None
    async for line in lines(output):
        if paths is None:
            raw += line
            records, separator, rest = raw.partition(b"\0\0")
            if not separator:
                continue
            change.paths = parse_raw(os.fsdecode(bytes(records)).split("\0"))
            paths, line = iter(change.paths), bytes(rest)
        if not sign and line.startswith(b"diff --git ") and line != header:  # a change of type has its header twice
            if file:
                patch.add(file.shown())
            file, header = _FileScan(next(paths), change, secrets), line
        if file:
            file.read(sign + line)
        sign = b"" if line.endswith(b"\n") else sign or line[:1]  # the next piece continues an overlong line
    if file:
        patch.add(file.shown())
    change.patch = str(patch)
    return change


class _FileScan:
    def __init__(self, path: str, change: Change, secrets: Secrets) -> None:
        self._path, self._change, self._secrets = path, change, secrets
        old, new = change.paths[path]
        self._text, self._binary, self._in_hunks = Excerpt(FILE_KEPT), False, False
        self._key_so_far = b""
        self._old_test = old.exists and bool(_TEST_FILE.search(path))
        self._manifest = bool(_MANIFEST.search(path)) and (old.exists or not path.endswith("package.json"))
        if _CHECK_SETTINGS.search(path) or (not new.exists and (self._old_test or self._manifest)):
            change.weakened.add(path)
        if not old.exists and is_secret_name(path):
            change.objections[path] = "is a file for secrets"
        if new.mode == _GITLINK:
            change.objections[path] = "is a git repository of its own; remove its .git folder"

    def read(self, line: bytes) -> None:
        self._binary |= b"\0" in line
        self._text.add(line)
        if not self._in_hunks:
            self._in_hunks = line.startswith(b"@@")
            return
        sign, content = line[:1], line[1:]
        if sign == b"+":
            self._read_added(content)
        if (
            (self._manifest and _ABOUT_CHECKS.search(content))
            or (self._old_test and sign == b"+" and _DISABLING.search(content))
            or (self._old_test and sign == b"-" and not _HARMLESS_TO_REMOVE.match(content))
            or (sign == b"-" and self._path.endswith(".rs") and _INLINE_TEST.match(content))
        ):
            self._change.weakened.add(self._path)

    def shown(self) -> bytes:
        return f"(binary file {self._path})\n".encode(errors="replace") if self._binary else str(self._text).encode()

    def _read_added(self, content: bytes) -> None:
        if self._key_so_far or b"PRIVATE KEY" in content:
            recent = self._key_so_far + content
            self._key_so_far = recent if len(recent) < 400 else content[-100:] if b"PRIVATE KEY" in content else b""
            if PRIVATE_KEY.search(recent):
                self._change.objections[self._path] = "holds a private key"
        if self._secrets.found_in(content):
            self._change.objections[self._path] = "holds one of the user's secrets"
            self._change.leaking.add(self._path)
        if content.startswith(f"<<<<<<< {CONFLICT_LABEL}".encode()):
            self._change.objections[self._path] = "still has conflict markers"
