"""Gathers the user's own Claude Code set-up, as copies that hold no secrets."""

import json
import os
import re
from pathlib import Path
from typing import Any

from nightloop.agents.agent import Installation
from nightloop.agents.claude.command import Claude
from nightloop.agents.claude.credentials import find_access, own_login
from nightloop.errors import Problem
from nightloop.files import walk
from nightloop.network.access import PLACEHOLDER
from nightloop.project import Project
from nightloop.secrecy import Secrets, is_secret_variable
from nightloop.settings import Settings

_PERSONAL = ("CLAUDE.md", "commands", "skills", "agents", "rules", "output-styles")
_IN_PROJECT = (".claude", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".mcp.json")
_NOT_COPIED = frozenset({".git", "node_modules", "worktrees", ".venv", "__pycache__"})
_LARGEST_FILE = 5 << 20
# These run the host's programs or choose credentials, so they would fail or mislead inside.
_HOST_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper")
_HOST_SETTINGS_TOO = ("statusLine", "forceLoginMethod", "forceLoginOrgUUID", "sandbox")
_HOST_VARIABLES = re.compile(r".*(BASE_URL|_PROXY|_HEADERS|_CA_CERTS)|CLAUDE_CODE_(USE|SKIP)_.*|AWS_PROFILE", re.I)
_MODEL_VARIABLES = re.compile(
    r"(ANTHROPIC|CLAUDE_CODE)_(\w+_)?(MODEL|EFFORT_LEVEL|MAX_OUTPUT_TOKENS)|MAX_THINKING_TOKENS"
)


def install(project: Project, settings: Settings, secrets: Secrets, confined: bool) -> Installation:
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    personal = _read_json(home / "settings.json")
    env = {**os.environ, **_variables(personal)}
    access = find_access(env) if confined else own_login(env)
    secrets.add((*access.secrets, *(value for name, value in env.items() if _is_credential(name, value))))
    models = {name: value for name, value in env.items() if _MODEL_VARIABLES.fullmatch(name)}
    personal = _for_sandbox(personal | {"env": _variables(personal) | models}, secrets)
    # Hooks and plugins in the user's own settings point at the host's programs and folders.
    personal = {key: value for key, value in personal.items() if key not in ("hooks", "enabledPlugins")}
    home_files: dict[str, Path | bytes] = {
        "settings.json": json.dumps(personal).encode(),
        ".claude.json": json.dumps(_no_dialogs(project)).encode(),
        **_copies(home, [home / name for name in _PERSONAL], secrets, follow_links=True),
        **_imported_by(home / "CLAUDE.md", secrets),
    }
    agent = Claude(
        access=access,
        default_model=_project_model(project) or env.get("ANTHROPIC_MODEL") or personal.get("model"),
        fallback_model=settings.fallback_model,
        skip_permissions=confined or settings.permissions != "ask",
        as_root=confined or settings.permissions == "skip-as-root",
        strict_commands=settings.strict_commands,
    )
    files = _project_files(project, secrets)
    return Installation(agent, "claude", access, ".claude", "CLAUDE_CONFIG_DIR", home_files if confined else {}, files)


def _is_credential(name: str, value: str) -> bool:
    """Whether a variable's value is long and odd enough to be treated as a secret wherever it turns up."""
    opaque = re.fullmatch(r"(?=.*\d)[^\s/~.][^\s]{15,}", value) or value.startswith("sk-")
    return bool(opaque) and is_secret_variable(name, value)


def _read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes().strip() or b"{}"))
    except (ValueError, TypeError) as error:
        raise Problem(f"{path} is not valid JSON: {error}", "Correct it, then run the same command again.") from None


def _variables(settings: dict[str, Any]) -> dict[str, str]:
    env = settings.get("env")
    return {name: str(value) for name, value in env.items()} if isinstance(env, dict) else {}


def _for_sandbox(settings: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key not in _HOST_SETTINGS + _HOST_SETTINGS_TOO}
    kept["env"] = {
        name: value
        for name, value in _variables(settings).items()
        if not is_secret_variable(name, value) and not _HOST_VARIABLES.fullmatch(name)
    }
    if isinstance(kept.get("permissions"), dict):  # nobody is there to ask, and allowed commands often quote a token
        kept["permissions"] = {"deny": kept["permissions"].get("deny", [])}
    return dict(json.loads(secrets.mask(json.dumps(kept))))


def _no_dialogs(project: Project) -> dict[str, Any]:
    return {
        "hasCompletedOnboarding": True,
        "bypassPermissionsModeAccepted": True,
        "customApiKeyResponses": {"approved": [PLACEHOLDER[-20:]]},
        "projects": {str(folder): {"hasTrustDialogAccepted": True} for folder in (project.root, project.folder)},
    }


def _copies(root: Path, tops: list[Path], secrets: Secrets, follow_links: bool = False) -> dict[str, Path | bytes]:
    return {
        file.relative_to(root).as_posix(): file
        for top in tops
        for file in walk(top, _NOT_COPIED, follow_links)
        if file.stat().st_size <= _LARGEST_FILE and not secrets.withholds(file)
    }


def _imported_by(memory: Path, secrets: Secrets) -> dict[str, Path | bytes]:
    """The Markdown files beside CLAUDE.md that it pulls in with @."""
    names = (
        re.findall(r"@(?:~/\.claude/|\./)?([\w/-]+\.md)", memory.read_text(errors="replace"))
        if memory.is_file()
        else []
    )
    return _copies(memory.parent, [memory.parent / name.lstrip("/") for name in names], secrets, follow_links=True)


def _project_model(project: Project) -> str | None:
    models = (
        _read_json(project.folder / ".claude" / name).get("model") for name in ("settings.local.json", "settings.json")
    )
    return next((str(model) for model in models if model), None)


def _project_files(project: Project, secrets: Secrets) -> dict[str, Path | bytes]:
    tops = [folder / name for folder in {project.root, project.folder} for name in _IN_PROJECT]
    files = _copies(project.root, [top for top in tops if not top.is_symlink()], secrets)
    for local in (top / "settings.local.json" for top in tops if top.name == ".claude" and not top.is_symlink()):
        if local.is_file() and not local.is_symlink():
            cleaned = json.dumps(_for_sandbox(_read_json(local), secrets), indent=2)
            files[local.relative_to(project.root).as_posix()] = cleaned.encode()
    return files
