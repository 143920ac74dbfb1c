"""Gives a sandbox the network that the settings allow."""

from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from nightloop.network.access import Access
from nightloop.network.dial import LOOPBACK, Destination, ca_files, dial
from nightloop.network.gateway import gateway
from nightloop.network.proxy import Proxy
from nightloop.network.registries import Registries, npm_scopes
from nightloop.network.rules import HostRule
from nightloop.network.wire import Channel, splice
from nightloop.sandboxes.sandbox import Sandbox, Service
from nightloop.sandboxes.transfer import put_files
from nightloop.settings import Settings


class Network:
    def __init__(self, settings: Settings, accesses: Sequence[Access], on_refusal: Callable[[str], None]) -> None:
        self._routes = [route for access in accesses for route in access.routes]
        self._registries = Registries() if settings.network == "none" else Registries.learn()
        tunnels = [Destination.of(access.tunnel) for access in accesses if access.tunnel]
        rules = [*settings.allow_host, *(HostRule(tunnel.host, tunnel.port) for tunnel in tunnels)]
        if settings.network != "none":
            rules += [HostRule.parse(host) for access in accesses for host in access.hosts]
        barred = {host for access in accesses for host in access.barred}
        self._proxy = Proxy(rules, barred, self._registries, settings.network in ("public", "open"), on_refusal)
        # A database client knows nothing of proxies, and nobody proxies loopback, so these ports appear inside.
        local = [HostRule.parse(url) for url in self._registries.urls if urlsplit(url).hostname in LOOPBACK]
        self._forwarded = {rule.port: rule.pattern for rule in (*local, *rules) if rule.exact and rule.port}

    async def connect(self, sandbox: Sandbox) -> None:
        for port, host in self._forwarded.items():
            await sandbox.listen(_forward(Destination(host, port)), port)
        proxy = f"http://127.0.0.1:{await sandbox.listen(self._proxy)}"
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(LOOPBACK)}
        sandbox.env |= self._registries.env | proxies | {name.upper(): value for name, value in proxies.items()}
        sandbox.env |= {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": proxy, "YARN_HTTPS_PROXY": proxy}
        for route in self._routes:
            sandbox.env[route.variable] = f"http://127.0.0.1:{await sandbox.listen(gateway(route))}"
        if scopes := npm_scopes():
            await put_files(sandbox, sandbox.env["HOME"], {".npmrc": scopes.encode()})
        await _share_certificates(sandbox)


def _forward(destination: Destination) -> Service:
    async def carry(channel: Channel) -> None:
        await splice(channel, await dial(destination, tunnel=True))

    return carry


async def _share_certificates(sandbox: Sandbox) -> None:
    folder, variables = f"{sandbox.store}/certificates", ca_files()
    names = {file: f"{number}.pem" for number, file in enumerate(sorted(set(variables.values())))}
    await put_files(sandbox, folder, {name: Path(file) for file, name in names.items()})
    sandbox.env |= {variable: f"{folder}/{names[file]}" for variable, file in variables.items()}
