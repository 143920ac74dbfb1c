"""What the runner saw for itself, in the order it happened."""

from collections import defaultdict
from typing import NamedTuple

from nightloop.journal import events as ev
from nightloop.units import duration
from nightloop.views.notices import describe


class Finding(NamedTuple):
    """A check, a verdict, a retry or a wait."""

    at: float
    tone: str
    what: str
    command: str = ""
    text: str = ""
    output: str = ""


def findings_by_task(events: list[ev.AnyEvent]) -> dict[str, list[Finding]]:
    found = defaultdict(list)
    for event in events:
        if finding := _finding(event):
            found[getattr(event, "task", "")].append(finding)
    return found


def _finding(event: ev.AnyEvent) -> Finding | None:
    match event:
        case ev.CheckEnded():
            tone, what = _check_result(event)
            return Finding(event.at, tone, f"{what} ({duration(event.seconds)})", event.command, output=event.output)
        case ev.Reviewed():
            tone, verdict = ("done", "passed") if event.passed else ("failed", "failed")
            return Finding(event.at, tone, f"Review {verdict}", text=f"{event.reason}\nReviewed because {event.why}.")
        case ev.Retrying() if event.reason:
            return Finding(event.at, "retry", "Tried again", text=event.reason)
        case ev.Waiting():
            return Finding(event.at, "wait", f"Paused for {duration(event.until - event.at)}", text=event.reason)
        case ev.Notice() if event.task:
            return Finding(event.at, "note", "Note", text=describe(event))
    return None


def _check_result(check: ev.CheckEnded) -> tuple[str, str]:
    if check.role == "goal":
        return ("done", "Goal met") if check.code == 0 else ("skipped", "Goal not met yet")
    if check.code == 0:
        return ("note", "Measured") if check.role == "metric" else ("done", f"{check.role.capitalize()} passed")
    if check.task and not check.gates:
        return "skipped", "Check still fails, as it did before the run"
    how = "timed out" if check.code is None else f"failed with exit code {check.code}"
    return "failed", f"{check.role.capitalize()} {how}"
