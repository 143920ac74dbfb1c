"""Finds the file that defines a Go test."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess

from .records import in_project

_DEFINITION = re.compile(r"\bfunc\s+((?:Test|Example|Fuzz)\w*)\s*\(")


def modules(go: list[str]) -> dict[str, str]:
    """The folder of the main module, or of each one in a workspace."""
    command = [*go, "list", "-m", "-f", "{{.Path}}\t{{.Dir}}"]
    listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    rows = (line.partition("\t") for line in os.fsdecode(listed.stdout).splitlines())
    return {module: folder for module, _, folder in rows if folder}


def test_files(package: str, modules: dict[str, str]) -> dict[str, str]:
    """By test function. Empty for one that several files define, under different build tags."""
    owners = [module for module in modules if f"{package}/".startswith(f"{module}/")]
    if not owners:
        return {}
    module = max(owners, key=len)
    folder = modules[module] + package[len(module) :]
    files: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith("_test.go"):
                _add_tests(os.path.join(folder, name), files)
    return files


def _add_tests(path: str, files: dict[str, str]) -> None:
    file = in_project(path)
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as source:
        for function in set(_DEFINITION.findall(source.read())):
            files[function] = "" if function in files else file
