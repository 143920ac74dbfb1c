"""Hooks a test runner when it is imported. This runs in every Python, so it imports nothing.

The package is loaded without file names, or coverage would measure it and add it to its report.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

FOLDER: str = globals()["FOLDER"]  # our entry in PYTHONPATH, as sitecustomize gives it
FILE_NAME = "<nightloop>"
_HOOKS = {
    "_pytest.config": "for_pytest",
    "unittest": "for_unittest",
    "django.test.runner": "for_django",
    "tox.execute.request": "for_tox",
}


class _Importer:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.startswith(f"{__name__}."):
            spec_class: Any = type(sys.__spec__)
            return spec_class(name, self)
        if name not in _HOOKS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            find = getattr(finder, "find_spec", None)
            spec = find and find(name, path, target)
            if spec:
                _hook_after_loading(name, spec.loader)
                return spec
        return None

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        with open(f"{FOLDER}/{module.__name__.replace('.', '/')}.py", "rb") as source:
            exec(compile(source.read(), FILE_NAME, "exec"), vars(module))


def _hook_after_loading(name: str, loader: Any) -> None:
    def exec_module(module: ModuleType) -> None:
        del loader.exec_module
        loader.exec_module(module)
        _hook(name)

    # Only a source file's loader is sure to serve this one module alone.
    if type(loader).__name__ == "SourceFileLoader":
        loader.exec_module = exec_module


def _hook(name: str) -> None:
    try:
        __import__(f"{__name__}.{_HOOKS[name]}", fromlist=["install"]).install(sys.modules[name])
    except Exception:
        return  # the check goes on, with no results


# launch.sh took the scripts off the PATH, and a runner that this Python starts may need one.
if "NIGHTLOOP_TESTS_SCRIPTS" in os.environ:
    os.environ["PATH"] = os.environ.pop("NIGHTLOOP_TESTS_SCRIPTS") + ":" + os.environ["PATH"]

sys.meta_path.insert(0, _Importer())
for _name in _HOOKS.keys() & sys.modules.keys():  # imported by a .pth file
    _hook(_name)
