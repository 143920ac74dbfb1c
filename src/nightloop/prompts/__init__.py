"""What agents are told, and the shape of their answers."""

import functools
import json
from importlib import resources
from typing import Any


def prompt(name: str, **values: object) -> str:
    return _read(f"{name}.md").format(**values).strip()


def schema(name: str) -> dict[str, Any]:
    return dict(json.loads(_read(f"{name}.json")))


@functools.cache
def _read(file: str) -> str:
    return resources.files(__name__).joinpath(file).read_text("utf-8")
