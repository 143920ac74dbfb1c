"""Finds a project's test command."""

import json
import re
from pathlib import Path

from nightloop.host_path import find_for_sandbox
from nightloop.project import Project
from nightloop.settings import Settings


def check_to_use(project: Project, settings: Settings, plans_own: tuple[str, ...]) -> str | None:
    """Only if nobody has named one, and never one that would run on the host."""
    unwanted = settings.check or settings.no_check or plans_own or settings.sandbox == "none"
    return None if unwanted else find_check(project.folder)


def find_check(folder: Path) -> str | None:
    """Only a command that can really be run: one that cannot would keep the run from ever succeeding."""
    is_python = any(
        (folder / name).exists() for name in ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
    )
    for find in (_python, _node, _by_manifest) if is_python else (_node, _by_manifest, _python):
        if command := find(folder):
            return command
    return None


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() and file.stat().st_size < 1 << 20 else ""


def _python(folder: Path) -> str | None:
    patterns = (
        "test_*.py",
        "*_test.py",
        "test*/**/test_*.py",
        "test*/**/*_test.py",
        "*/tests/test_*.py",
        "src/*/tests/*.py",
    )
    if not (example := next((file for pattern in patterns for file in folder.glob(pattern)), None)):
        return None
    if any((folder / name / "bin/pytest").exists() for name in (".venv", "venv")) or find_for_sandbox("pytest"):
        return "pytest -q"
    start = example.parent.relative_to(folder).as_posix()
    if "unittest" in _text(example) and re.fullmatch(r"[\w./-]+", start):
        return "python3 -m unittest" + ("" if start == "." else f" discover -s {start}")
    return None


def _node(folder: Path) -> str | None:
    try:
        script = json.loads(_text(folder / "package.json").lstrip("\ufeff"))["scripts"]["test"]
    except (ValueError, KeyError, TypeError):
        return None
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
    tool = next((tool for lock, tool in locks.items() if (folder / lock).exists() and find_for_sandbox(tool)), "npm")
    return f"{tool} test" if "no test specified" not in str(script) and find_for_sandbox(tool) else None


def _by_manifest(folder: Path) -> str | None:
    candidates = (
        ("cargo test", (folder / "Cargo.toml").exists()),
        ("go test ./...", (folder / "go.mod").exists()),
        ("make test", re.search(r"^test *:(?!=)", _text(folder / "Makefile"), re.M)),
    )
    return next((command for command, fits in candidates if fits and find_for_sandbox(command.split()[0])), None)
