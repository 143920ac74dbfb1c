"""What sandboxes have installed and built, kept on the host for other workers and later runs.

It is held as parcels, which only sandboxes ever open: one from set-up, and one from each landed task that installed.
"""

import functools
import hashlib
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from nightloop.files import remove_tree
from nightloop.git import Git

SETUP = "0.landed"  # which sorts first
BUILD = "build.tar"


class SavedEnvironment:
    def __init__(self, top: Path, git: Git, *, made_from: object, manifests: Sequence[str], saves_setup: bool) -> None:
        """It holds for as long as `made_from` and the manifests stay the same."""
        self._top = top
        self._git = git
        self._made_from = made_from
        self._manifests = manifests
        self.saves_setup = saves_setup
        self.folder_for = functools.lru_cache(8)(self._folder_for)
        self.current = top  # the tip's folder

    def use(self, tree: str) -> None:
        self.current = self.folder_for(tree)

    def parcels(self) -> list[Path]:
        found = sorted(self.current.glob("*.landed"))
        return [parcel for parcel in found if self.saves_setup or parcel.name != SETUP]

    def stop_saving_setup(self) -> None:
        self.saves_setup = False
        for name in (SETUP, BUILD):
            (self.current / name).unlink(missing_ok=True)

    def carry_over(self, tree: str, pending: Sequence[Path]) -> list[str]:
        """For a task that lands as that tree: it passed with these packages. Returns its parcels' new names."""
        folder = self.folder_for(tree)
        if folder != self.current:
            remove_tree(folder)
            if self.current.exists():
                shutil.copytree(self.current, folder, copy_function=os.link)
        self.current = folder
        names = [f"{time.time_ns() + number}.landed" for number in range(len(pending))]
        for parcel, name in zip(pending, names, strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.move(parcel, folder / name)
        return names

    def remove_others(self) -> None:
        for folder in self._top.glob("*") if self.current != self._top else ():
            if folder != self.current:
                remove_tree(folder)

    def _folder_for(self, tree: str) -> Path:
        listing = self._git("ls-tree", tree, "--", *self._manifests) if self._manifests else ""
        return self._top / hashlib.sha256(ascii((self._made_from, listing)).encode()).hexdigest()[:16]
