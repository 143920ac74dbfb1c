"""--save: keeps the flags that were typed, for this project, in the user's own file."""

import os
from pathlib import Path
from typing import Any

import click

from nightloop.cli.options import given, typed
from nightloop.config import GRANTS, user_file
from nightloop.files import read_text
from nightloop.project import Project
from nightloop.settings import OPTIONS

_FOR_ONE_NIGHT = ("allow_failing_check", "until")


def save_flags(project: Project, flags: dict[str, Any]) -> None:
    """The file has been read and found valid already. Its comments and layout stay."""
    import tomlkit

    file = user_file().resolve()
    document = tomlkit.parse(read_text(file) if file.exists() else "")
    projects = document.setdefault("projects", tomlkit.table(is_super_table=True))
    known = [folder for folder in projects if Path(folder).expanduser().resolve() == project.root]
    table = projects.setdefault(known[-1] if known else str(project.root), {})
    names = [name for name in given(flags) if name not in _FOR_ONE_NIGHT]
    for name in names:
        key = next((key for key in table if key.replace("-", "_") == name), name)
        table[key] = _value(name, table.get(key, []))
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f"{file.name}.partial")
    partial.touch(0o600)  # --env can hold a secret
    partial.write_text(tomlkit.dumps(document), "utf-8")
    partial.replace(file)
    left_out = [_flag(name) for name in given(flags) if name in _FOR_ONE_NIGHT]
    but = f", but not {' or '.join(left_out)}, which is for one night" if left_out else ""
    click.echo(f"Saved {', '.join(map(_flag, names)) or 'nothing'} for this project in {file}{but}.", err=True)


def _value(name: str, earlier: Any) -> Any:
    if not OPTIONS[name].metavar:
        return True
    texts = typed(name)
    if name == "mount":
        texts = [text if text.startswith("~") else os.path.abspath(text) for text in texts]
    if name in GRANTS:
        kept = [earlier] if isinstance(earlier, str) else list(earlier)
        return list(dict.fromkeys([*kept, *texts]))
    return texts if OPTIONS[name].many else texts[-1]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
