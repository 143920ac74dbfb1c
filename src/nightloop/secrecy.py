"""Recognising secrets, so that they neither enter a sandbox nor leave one."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

_ENV_FILE = re.compile(
    r"(?!.*\.(example|sample|template|dist|defaults?|schema|md|[cm]?[jt]s)$)(\.env([.-].*)?|.*\.env)"
)
_LOGIN_FILE = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?|\.(netrc|pypirc|pgpass|git-credentials|credentials\.json)|.*\.(p12|pfx|ppk)"
)
_OFTEN_SECRET = re.compile(
    r"\.(envrc|npmrc|dev\.vars)|credentials|(credentials|secrets?|token|client_secret.*)\.(json|ya?ml|toml)"
    r"|.*\.(key|jks|keystore|tfvars|tfstate)"
)
_SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!S)|SECRET|PASS(WORD|WD|PHRASE)?\b|_PWD\b|CREDENTIAL|AUTH(?!OR(?!IZ))|_PAT\b|DSN", re.I
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")
_OPAQUE = re.compile(r"sk-\S+|(?=.*\d)[^\s/~.]\S{15,}")
_NOT_PLAIN_WORDS = re.compile(r"(?![a-z_-]{0,19}$).*", re.S)
PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----.{0,200}?[A-Za-z0-9+/]{40}", re.S)
SHORTEST = 8  # anything shorter turns up in ordinary text


def is_secret_name(path: str) -> bool:
    """Whether a file of this name must never be added by a task."""
    name = path.rpartition("/")[2].lower()
    return bool(_ENV_FILE.fullmatch(name) or _LOGIN_FILE.fullmatch(name))


def looks_secret(name: str) -> bool:
    """Whether a file of this name is hidden from the agent, unless git tracks it."""
    return is_secret_name(name) or bool(_OFTEN_SECRET.fullmatch(name.lower()))


def is_secret_variable(name: str, value: str) -> bool:
    return bool(value) and not value.isdigit() and bool(_SECRET_NAME.search(name) or _URL_PASSWORD.search(value))


class Secrets:
    """The secret values that this run knows of."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: list[bytes] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        known = {*self._values, *(os.fsencode(value) for value in values if len(value) >= SHORTEST)}
        self._values = sorted(known, key=len, reverse=True)

    def add_from(self, variables: Mapping[str, str], named: bool = False) -> None:
        """Only values that cannot turn up by chance, as "postgres" would, since they are barred from every commit.

        Variables that the user has named for the sandbox get the benefit of the doubt.
        """
        shape = _NOT_PLAIN_WORDS if named else _OPAQUE
        self.add(
            value for name, value in variables.items() if is_secret_variable(name, value) and shape.fullmatch(value)
        )

    def found_in(self, data: bytes) -> bool:
        return any(value in data for value in self._values)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(os.fsdecode(value), "[secret]")
        return text

    def withholds(self, file: Path) -> bool:
        """Whether an untracked file stays out of the sandbox."""
        if looks_secret(file.name):
            return True
        if file.is_symlink() or not file.is_file() or not os.access(file, os.R_OK):
            return False
        with file.open("rb") as opened:
            start = opened.read(1 << 16)
        return self.found_in(start) or bool(PRIVATE_KEY.search(start))
