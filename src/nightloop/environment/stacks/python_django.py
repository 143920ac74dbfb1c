"""What a Django project runs before its tests."""

import re
import shlex

from nightloop.environment.stacks.folder import Folder
from nightloop.environment.stacks.python_tests import find_manage_py

_SETTINGS = r"(.*/)?settings(/(__init__|base|common|tests?|testing))?\.py"
# Only the storages that write to a folder: others upload.
_MANIFEST_STORAGE = r"^[^#\n]*\.storage\.(Compressed)?ManifestStaticFilesStorage"
_STATIC_ROOT = re.compile(r"""^STATIC_ROOT *=[^#\n]*["'/]([\w.-]+)/?["']""", re.M)


def django_checks(folder: Folder) -> list[str]:
    manage_py = find_manage_py(folder)
    if not manage_py:
        return []
    commands = ["makemigrations --check --dry-run"]
    if _needs_static_files(folder):
        commands.append("collectstatic --noinput")
    return [f"python3 {shlex.quote(manage_py)} {command}" for command in commands]


def _needs_static_files(folder: Folder) -> bool:
    """With a manifest storage, no page that names a static file renders until it is collected."""
    settings = folder.own(_SETTINGS)
    if not folder.says(_MANIFEST_STORAGE, settings):
        return False
    roots = _STATIC_ROOT.findall("\n".join(map(folder.text, settings)))
    # What is collected into a folder that is not ignored would land in a task's commit.
    ignore_files = [".gitignore", str(folder.top / ".gitignore")]
    patterns = [rf"^([^!#\n]*/)?{re.escape(root)}(/\*?)?\s*$" for root in roots]
    return bool(roots) and all(folder.says(pattern, ignore_files) for pattern in patterns)
