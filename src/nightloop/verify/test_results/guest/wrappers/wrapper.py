"""What the wrapper of a test runner provides."""

from __future__ import annotations

from collections.abc import Callable

from .records import Record

STDOUT = 1
STDERR = 2


class Wrapper:
    failure_codes: tuple[int, ...]  # what the runner exits with when tests have failed
    prompt = b"\n"  # an unfinished line that ends like this is read without waiting for the rest
    arguments: list[str]
    note: Callable[[Record], None]  # for what is known so far, in case the check is killed

    def read(self, line: str, stream: int) -> None:
        """Takes a line of the runner's, and prints what the user would have seen of it."""
        raise NotImplementedError

    def finish(self, code: int) -> list[Record]:
        raise NotImplementedError
