"""Passes the hooks on to the commands of tox 4, which gives them an environment of its own."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from . import FOLDER
from .patching import quietly, wrap


def install(module: Any) -> None:
    wrap(module.ExecuteRequest, "__init__", _request)


def _request(create: Callable[..., None], request: Any, *args: Any, **kwargs: Any) -> None:
    create(request, *args, **kwargs)
    _add_hooks(request)


@quietly
def _add_hooks(request: Any) -> None:
    ours = {name: os.environ[name] for name in os.environ if name.startswith("NIGHTLOOP_TESTS_")}
    entries = filter(None, [FOLDER, request.env.get("PYTHONPATH")])
    request.env = {**request.env, **ours, "PYTHONPATH": ":".join(entries)}
