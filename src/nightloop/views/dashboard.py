"""Where a run stands right now, in a few lines that fit the terminal."""

import statistics

from nightloop.journal.state import State, TaskState
from nightloop.text import one_line
from nightloop.units import duration
from nightloop.views.lines import Line, money
from nightloop.views.log import countdown

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def seconds_left(state: State, now: float) -> float | None:
    """From the usual time that a task has taken, which a night's one long wait does not move."""
    recent = [t.ended.at - t.started_at for t in state.finished[-20:] if t.ended and t.ended.fate != "skipped"]
    if not recent or not state.outstanding or not state.start:
        return None
    usual, running = statistics.median(recent), list(state.running.values())
    work = usual * state.outstanding - sum(min(now - task.started_at, usual * 0.9) for task in running)
    pause = max(0, state.waiting.until - now) if state.waiting else 0
    return pause + max(work, 0) / min(state.start.jobs, state.outstanding)


def dashboard(state: State, now: float, width: int, height: int) -> list[Line]:
    running = sorted(state.running.values(), key=lambda task: task.worker)
    room = max(1, (height - 6) // 2)
    lines = [Line("")]
    for task in running[:room]:
        lines += _worker(task, state, now, width)
    if len(running) > room:
        lines.append(Line(f"  and {len(running) - room} more", "quiet"))
    if not running:
        lines.append(
            Line(f"{_spinner(now)} {one_line(state.preparing or 'preparing the sandbox', width - 3)}", "quiet")
        )
    if state.waiting:
        lines.append(
            Line(f"‖ {countdown(state.waiting, now)}: {one_line(state.waiting.reason)}"[: width - 1], "warning")
        )
    return [*lines, _progress(state, now, width)]


def _spinner(now: float) -> str:
    return _SPINNER[int(now * 8) % len(_SPINNER)]


def _worker(task: TaskState, state: State, now: float, width: int) -> list[Line]:
    retry = f", retry {task.charges['failure']}" if task.charges["failure"] else ""
    right = f"{task.phase}{retry}  {duration(int(now - task.started_at)):>6}"
    room = max(10, width - len(right) - 5)
    mark = "‖" if task.phase == "waiting" else _spinner(now)
    return [
        Line(f"{mark} {one_line(task.title, room):<{room}}  {right}"),
        Line(f"    {one_line(task.doing, max(10, width - 5))}", "quiet"),
    ]


def _progress(state: State, now: float, width: int) -> Line:
    done = len(state.finished)
    total = max(1, done + state.outstanding)
    left = seconds_left(state, now)
    spent = money(state.cost, state.tokens) + (
        f" of ${state.start.budget:g}" if state.start and state.start.budget else ""
    )
    quotas = [f"{quota.window} {quota.used:.0%}" for quota in list(state.quotas.values()) if quota.resets_at > now]
    facts = [f"{done}/{done + state.outstanding}", duration(int(now - state.began_at)), *(quotas or [spent])]
    if left is not None:
        facts.insert(2, f"about {duration(max(1, round(left)) if left < 120 else round(left / 60) * 60)} left")
    text = " · ".join(facts)
    size = max(5, min(60, width - len(text) - 3))
    filled = size * done // total
    return Line(f"{'━' * filled}{'─' * (size - filled)}  {text}")
