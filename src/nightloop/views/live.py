"""The terminal view: the log scrolls above a dashboard that stays in place."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from nightloop.journal import events as ev
from nightloop.journal.file import View
from nightloop.journal.state import State
from nightloop.views.dashboard import dashboard
from nightloop.views.lines import Line, Printer, print_lines, styled
from nightloop.views.log import Detail, log_lines
from nightloop.views.summary import summary_lines


@contextlib.contextmanager
def pinned(current: Callable[[], State]) -> Iterator[Printer]:
    """Keeps the dashboard at the bottom, and yields a way to print above it."""
    console = Console(highlight=False)

    def render() -> Group:
        lines = dashboard(current(), time.time(), *console.size) if current().start and not current().end else []
        return Group(*(Text.from_ansi(styled(line), no_wrap=True, overflow="ellipsis") for line in lines))

    def print_above(lines: Iterable[Line]) -> None:
        if texts := [Text.from_ansi(styled(line)) for line in lines]:
            with contextlib.suppress(OSError):
                console.print(*texts, sep="\n", soft_wrap=True)

    live = Live(console=console, get_renderable=render, refresh_per_second=8, transient=True, redirect_stdout=False)
    live.start()
    try:
        yield print_above
    finally:
        with contextlib.suppress(OSError):
            live.stop()


@contextlib.contextmanager
def live_display(detail: Detail) -> Iterator[View]:
    latest = State()

    def show(event: ev.AnyEvent, state: State) -> None:
        nonlocal latest
        latest = state
        # The dashboard has the current tool call, so the log keeps to what is worth scrolling back to.
        print_above(log_lines(event, state, detail._replace(brief=())))

    with pinned(lambda: latest) as print_above:
        yield show
    if latest.end:
        print_lines(summary_lines(latest))
