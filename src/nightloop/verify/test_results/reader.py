"""What a test runner's reader provides."""

from collections.abc import Mapping

from nightloop.sandboxes.sandbox import Sandbox
from nightloop.verify.test_results.results import Results


class Reader:
    """Made afresh for each run of a check. A runner needs only the steps that it has a use for."""

    def __init__(self, sandbox: Sandbox, command: str, hooks: str) -> None:
        """`hooks` is where the `guest` folder is in the sandbox."""
        self.sandbox = sandbox
        self.command = command
        self.hooks = hooks

    async def prepare(self) -> None:
        """Looks at the project, if `variables` depends on it."""

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """What to add to the check's environment, so that the runner loads its hook."""
        return {}

    def feed(self, output: bytes) -> None:
        """Takes the next piece of what the check prints."""

    async def finish(self, results: Results) -> None:
        """Adds what no hook has recorded."""
