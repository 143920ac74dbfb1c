"""Where the user's own package managers download from, learned by asking them."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import platformdirs
from msgspec import Struct

from nightloop.network.dial import Destination, trust
from nightloop.network.rules import HostRule

_URL = r"https?://[^\s,|'\"<>()]+"


class _Question(Struct, frozen=True):
    command: str
    pattern: str  # its group finds addresses in the answer, with white space removed
    variables: str = ""  # tell the same tool inside


_QUESTIONS = (
    _Question("pip3 download --help", rf"--index-url<url>.*?\(default:?({_URL})", "PIP_INDEX_URL"),
    _Question("pip3 config list", r"extra-index-url='([^']*)'", "PIP_EXTRA_INDEX_URL"),
    _Question("uv pip install --help", rf"(?:default:<|UV_(?:DEFAULT_INDEX|INDEX_URL)=)({_URL}?)[>\]]"),
    _Question("npm config get registry", f"({_URL})", "npm_config_registry YARN_NPM_REGISTRY_SERVER"),
    _Question("yarn config get registry", f"({_URL})", "YARN_REGISTRY"),
    _Question("go env GOPROXY", f"({_URL})", "GOPROXY"),
    _Question("gem sources", rf"({_URL}?)(?=https?://|$)"),
)
_SETTINGS_FILES = (
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    "/etc/pip.conf",
    ".npmrc",
    ".yarnrc",
    ".config/go/env",
    ".gemrc",
)
_SETTINGS_VARIABLES = re.compile(r"(PIP|UV|NPM_CONFIG|YARN|XDG_CONFIG)_.*|GOPROXY", re.I)
_PASSED = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_TRUSTED_HOST")
_TRUSTED_FOR = 86400


class Registries:
    def __init__(self, answers: dict[str, list[str]] | None = None) -> None:
        answers = answers or {}
        self.env = {
            variable: " ".join(answers[question.command])
            for question in _QUESTIONS
            for variable in question.variables.split()
            if answers.get(question.command)
        }
        self.urls = [url for urls in answers.values() for url in urls]
        self._rules = {HostRule.parse(url) for url in self.urls}
        self._indexes = [url for command, urls in answers.items() if command.startswith(("pip", "uv")) for url in urls]
        self._visited: set[str] = set()
        self._file_hosts: dict[str, set[HostRule]] = {}
        self._asking = asyncio.Lock()

    @classmethod
    def learn(cls) -> "Registries":
        """The tools take a second to answer, so answers are kept until their settings change."""
        cache = platformdirs.user_cache_path("nightloop") / f"registries-{_fingerprint()}.json"
        try:
            answers = json.loads(cache.read_bytes()) if time.time() - cache.stat().st_mtime < _TRUSTED_FOR else None
        except (OSError, ValueError):
            answers = None
        if answers is None:
            with ThreadPoolExecutor() as pool:
                answers = dict(zip((q.command for q in _QUESTIONS), pool.map(_ask, _QUESTIONS), strict=True))
            with contextlib.suppress(OSError):
                cache.parent.mkdir(parents=True, exist_ok=True)
                cache.write_text(json.dumps(answers))
        registries = cls(answers | {"cargo": _cargo(), "npm scopes": _urls(npm_scopes())})
        registries.env |= {name: _without_login(os.environ[name]) for name in _PASSED if name in os.environ}
        return registries

    async def serve_from(self, host: str, port: int) -> bool:
        if any(rule.matches(host, port) for rule in self._rules):
            self._visited.add(host)
            return True
        # A Python index keeps its files on other hosts, and only its pages say which.
        for index in (url for url in self._indexes if urlsplit(url).hostname in self._visited):
            async with self._asking:
                if not self._file_hosts.get(index):
                    self._file_hosts[index] = await asyncio.to_thread(_hosts_linked_by, index)
            if any(rule.matches(host, port) for rule in self._file_hosts[index]):
                return True
        return False


def _fingerprint() -> str:
    files = [Path.home() / name for name in _SETTINGS_FILES] + [Path(os.environ.get("PIP_CONFIG_FILE", "/dev/null/x"))]
    facts = (
        [(question.command, shutil.which(question.command.split()[0])) for question in _QUESTIONS],
        sorted(item for item in os.environ.items() if _SETTINGS_VARIABLES.fullmatch(item[0])),
        [os.path.getmtime(file) for file in files if os.path.exists(file)],
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _ask(question: _Question) -> list[str]:
    # From the root folder, where no repository's own configuration can widen the answer.
    env = {**os.environ, "COLUMNS": "1000", "NO_COLOR": "1", "COREPACK_ENABLE_NETWORK": "0", "GOTOOLCHAIN": "local"}
    try:
        answer = subprocess.run(
            question.command.split(), cwd="/", env=env, input="", capture_output=True, text=True, timeout=20
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    found = " ".join(re.findall(question.pattern, "".join(answer.split())))
    return _urls(re.sub(r"\\n|(?=https?://)", " ", found))


def _urls(text: str) -> list[str]:
    urls = []
    for url in map(_without_login, re.findall(_URL, text)):
        with contextlib.suppress(ValueError):
            if HostRule.parse(url).exact:
                urls.append(url)
    return list(dict.fromkeys(urls))


def _without_login(url: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", url)


def npm_scopes() -> str:
    """Lines for an .npmrc. Without them, a company's packages would be looked for in the public registry."""
    npmrc = Path.home() / ".npmrc"
    text = npmrc.read_text(errors="replace") if npmrc.is_file() else ""
    return _without_login("".join(re.findall(r"^@[\w.-]+:registry *=.*\n", f"{text}\n", re.M)))


def _cargo() -> list[str]:
    """Cargo cannot be asked, but keeps a folder for each index that it has used."""
    cargo = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    found = []
    for config in cargo.glob("registry/index/*/config.json"):
        downloads = re.findall(r'"dl" *: *"([^"{]+)', config.read_text(errors="replace"))
        found += [f"https://{config.parent.name.rpartition('-')[0]}", *downloads]
    return _urls(" ".join(found))


def _hosts_linked_by(index: str) -> set[HostRule]:
    from http.client import HTTPException
    from urllib.request import urlopen

    context = trust() if Destination.of(index).tls else None
    try:
        with urlopen(f"{index.rstrip('/')}/pip/", timeout=20, context=context) as page:
            links = [urljoin(page.url, link) for link in re.findall(r'href="([^"]+)"', str(page.read(1 << 20)))]
    except (OSError, HTTPException):
        return set()
    return set(map(HostRule.parse, _urls(" ".join(links))))
