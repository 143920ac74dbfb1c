"""How an agent reaches its model, and who pays."""

import re
from collections.abc import Awaitable, Callable

from msgspec import Struct

PLACEHOLDER = "nightloop-placeholder-not-a-real-key"

# (method, url, body) -> the headers that authorise the request
Signer = Callable[[str, str, bytes], Awaitable[dict[str, str]]]


class Route(Struct, frozen=True):
    """A provider behind the gateway: the sandbox is told our address, and never sees the credential."""

    variable: str  # set to the gateway's URL inside
    upstream: str
    endpoints: re.Pattern[str]  # "METHOD /path" that may be called
    sign: Signer


class Access(Struct, frozen=True):
    payer: str
    metered: bool
    remedy: str  # for when the provider rejects the credential
    env: dict[str, str] = {}
    routes: tuple[Route, ...] = ()
    tunnel: str | None = None  # a URL that the agent talks to itself, unread
    handed: dict[str, str] = {}  # given to the agent's own process by file descriptor
    secrets: tuple[str, ...] = ()


def fixed_headers(headers: dict[str, str]) -> Signer:
    async def sign(method: str, url: str, body: bytes) -> dict[str, str]:
        return headers

    return sign
