"""pytest, unittest and Django's runner, whose hooks a sitecustomize on PYTHONPATH loads."""

import re
from collections.abc import Mapping

from nightloop.sandboxes.sandbox import Command
from nightloop.verify.test_results.reader import Reader

# `PYTHONPATH ?= src` and `${PYTHONPATH:-src}` would take our value for the user's, and lose `src`.
_DEFAULT = r"PYTHONPATH *\?=|\{PYTHONPATH:?[-=][^}]"
_FIND_DEFAULT = """
grep -Eqs "$1" [Mm]akefile GNUmakefile *.mk *.sh package.json */[Mm]akefile */*.mk */*.sh
"""


class Python(Reader):
    _has_default = False

    async def prepare(self) -> None:
        search = Command(["/bin/sh", "-c", _FIND_DEFAULT, "sh", _DEFAULT])
        found = await self.sandbox.run(search)
        self._has_default = found.code == 0

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        if env.get("PYTHONPATH"):
            return {"PYTHONPATH": f"{self.hooks}/python:{env['PYTHONPATH']}"}
        has_default = self._has_default or re.search(_DEFAULT, self.command)
        if has_default:
            return {}  # the scripts in guest/bin still reach most runners
        return {"PYTHONPATH": f"{self.hooks}/python/."}  # sitecustomize explains the dot
