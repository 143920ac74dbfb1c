"""Keeps a private copy's dependencies right: the user's own, and then what landed tasks have installed."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator
from pathlib import Path

from nightloop.journal.events import Notice
from nightloop.sandboxes.sandbox import Sandbox
from nightloop.sandboxes.transfer import put_files, put_folders
from nightloop.text import some
from nightloop.workspaces.origin import Origin, Seed
from nightloop.workspaces.script import run_script, script, succeeded
from nightloop.workspaces.survey import stamp

_INSTALLERS_MARK = re.compile(r"/(RECORD|package\.json|modules\.txt|installed\.json|.*\.gemspec|.*[-.]lock(\.json)?)$")


class Supplies:
    """What a task installs or removes travels as a parcel, which only sandboxes ever open."""

    def __init__(self, origin: Origin, sandbox: Sandbox, parcels: Path) -> None:
        self._origin, self._sandbox, self._parcels = origin, sandbox, parcels
        self._opened: set[Path] = set()
        self.wrecked = False  # a whole package folder has gone

    async def restock(self, seed: Seed) -> None:
        root = self._origin.project.root
        stamped = [f"{stamp(root / name)} {name}" for name in seed.folders]
        listed = (await run_script(self._sandbox, "stale", *stamped)).splitlines() if stamped else []
        if stale := [name for name in seed.folders if name in listed]:
            await put_folders(self._sandbox, root, stale)
            unnamed = [name for name in stale if name in seed.dependencies]
            await run_script(self._sandbox, "stocked", *unnamed, stdin=os.fsencode("\n".join(stamped)))
            self._opened.clear()

    async def open_parcels(self) -> bool:
        for parcel in (new := sorted(set(self._parcels.glob("*.landed")) - self._opened)):
            await run_script(self._sandbox, "unpack", stdin=_content(parcel))
            self._opened.add(parcel)
        return bool(new)

    async def take_stock(self, task: str, seed: Seed) -> list[Notice]:
        """Packs up what the agent installed, and undoes its edits to the other files that git does not see."""
        copied = [name for name in seed.files if name != self._origin.work_log]
        changed = (await run_script(self._sandbox, "changed", *copied)).splitlines()
        notices = []
        if edited := [name for name in copied if f"copied ./{name}" in changed]:
            await put_files(self._sandbox, self._sandbox.project, {name: seed.files[name] for name in edited})
            notices.append(Notice("dropped", some(edited, 10)))
        self.wrecked |= "wrecked" in changed
        written = [line.removeprefix("written ./") for line in changed if line.startswith("written ")]
        if written or "removed" in changed:
            await self._pack(task)
        if written and not any(map(_INSTALLERS_MARK.search, written)):
            notices.append(Notice("patched", some(written)))
        return notices

    def pending(self, task: str) -> list[Path]:
        return sorted(parcel for parcel in self._parcels.glob("*.pending") if parcel.stem.partition("-")[2] == task)

    def share(self, task: str) -> None:
        for parcel in self.pending(task):
            self._opened.add(parcel.rename(self._parcels / f"{time.time_ns()}.landed"))

    async def _pack(self, task: str) -> None:
        self._parcels.mkdir(parents=True, exist_ok=True)
        partial = self._parcels / f"{time.time_ns()}-{task}.partial"
        with partial.open("wb") as file:
            async with self._sandbox.start(script(self._sandbox, "pack")) as process:
                async for chunk in process.output():
                    file.write(chunk)
                succeeded(await process.result())
        partial.rename(partial.with_suffix(".pending"))


async def _content(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while chunk := await asyncio.to_thread(file.read, 1 << 20):
            yield chunk
