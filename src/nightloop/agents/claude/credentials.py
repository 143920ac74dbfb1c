"""Which of the user's credentials pays, and how it is kept out of the sandbox."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from nightloop.errors import Problem
from nightloop.network.access import PLACEHOLDER, Access, Route, fixed_headers

DEFAULT_UPSTREAM = "https://api.anthropic.com"
BASE_URL = "ANTHROPIC_BASE_URL"
_MODEL_ENDPOINTS = re.compile(r"POST /v1/messages(/count_tokens)?|GET /v1/models")
_NO_CREDENTIALS = """\
With a Claude subscription: run `claude setup-token` and export the result as CLAUDE_CODE_OAUTH_TOKEN.
With an API key: export ANTHROPIC_API_KEY."""


def find_access(env: Mapping[str, str]) -> Access:
    upstream = env.get(BASE_URL, "").strip().rstrip("/") or DEFAULT_UPSTREAM
    if urlsplit(upstream).scheme not in ("http", "https") or not urlsplit(upstream).hostname:
        raise Problem(f"{BASE_URL} is not a web address.", "Write it like https://gateway.example.com.")
    if token := _credential(env, "CLAUDE_CODE_OAUTH_TOKEN"):
        return Access(
            payer="your Claude subscription (CLAUDE_CODE_OAUTH_TOKEN)",
            metered=False,
            remedy="Run `claude setup-token` and export the new token as CLAUDE_CODE_OAUTH_TOKEN.",
            env={BASE_URL: upstream},
            tunnel=upstream,
            handed={"CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR": token},
            secrets=(token,),
        )
    key, bearer = _credential(env, "ANTHROPIC_API_KEY"), _credential(env, "ANTHROPIC_AUTH_TOKEN")
    if not key and not bearer:
        raise Problem("No credentials for Claude were found.", _NO_CREDENTIALS)
    custom = dict(re.findall(r"^ *([\w-]+): *(.*?) *$", env.get("ANTHROPIC_CUSTOM_HEADERS", ""), re.M))
    headers = custom | ({"x-api-key": key} if key else {}) | ({"authorization": f"Bearer {bearer}"} if bearer else {})
    variable = "ANTHROPIC_AUTH_TOKEN" if bearer else "ANTHROPIC_API_KEY"
    return Access(
        payer=f"your {'gateway token' if bearer else 'API key'} ({variable})",
        metered=True,
        remedy=f"Check {variable}, then run the same command again.",
        env={variable: PLACEHOLDER},
        routes=(Route(BASE_URL, upstream, _MODEL_ENDPOINTS, fixed_headers(headers)),),
        secrets=(key, bearer),
    )


def own_login(env: Mapping[str, str]) -> Access:
    """Without a sandbox, Claude Code finds its credentials as it always does."""
    names = ("CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
    metered = next((name for name in names if env.get(name)), None)
    remedy = "Run `claude` and log in, or check your key, then run the same command again."
    if env.get("CLAUDE_CODE_OAUTH_TOKEN") and metered in (None, "ANTHROPIC_API_KEY"):
        return Access("your Claude subscription (CLAUDE_CODE_OAUTH_TOKEN)", False, remedy, {"ANTHROPIC_API_KEY": ""})
    return Access(f"your {metered}" if metered else "Claude Code's own login", bool(metered), remedy)


def _credential(env: Mapping[str, str], name: str) -> str:
    value = env.get(name, "").strip()
    if not re.fullmatch(r"[!-~]{0,8192}", value):
        raise Problem(f"{name} holds a space, a line break or an unusual character.", "Copy it again, in one piece.")
    return value
