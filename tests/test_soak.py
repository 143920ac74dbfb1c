"""Random limits, errors, hangs, lies and kills, after which plan, history and journal must agree exactly."""

import os
import random
import signal
import subprocess
import time
from collections import Counter

import pytest

from nightloop.demo.model import Reply, bash, done, fail, say, verdict

from harness import processes_with, slow, task_of, usage_limit, wait_for

TASKS = int(os.environ.get("SOAK_TASKS", "10"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
CHARACTERS = ["honest"] * 10 + ["liar", "breaker", "repairer", "ticker", "mute", "asker", "hanger", "committer"]
NEVER_DONE = {"liar": "failed", "breaker": "failed", "ticker": "failed", "mute": "failed", "asker": "blocked"}


def script(character, name):
    """Each step is safe to repeat or to miss, since a kill may cut any of them short."""
    work = f"echo {name} > {name}.txt"
    finish = [bash(f"rm -f broken; {work}"), done()] * 20
    return {
        "honest": finish,
        "liar": [done("It is all done.")],
        "breaker": [bash("touch broken"), done()] * 20,
        "repairer": [bash("touch broken"), done(), *finish],
        "ticker": [bash("sed -i 's/^- /- (Completed) /' .claude/plan.md"), done()],
        "mute": [bash(work), say("Done!")],
        "asker": [done(status="blocked", question="Which one?")],
        "hanger": [bash(f"{work}; sleep 987654"), *finish],
        "committer": [bash(f"{work}; git add -A; git commit -qm mine"), *finish],
    }[character]


@pytest.mark.parametrize("jobs", [1, 4])
def test_soak(lab, jobs):
    dice, faults = random.Random(SEED), Counter()
    cast = {f"task{number:03}": dice.choice(CHARACTERS) for number in range(TASKS)}
    lab.init()
    lab.subscribe()
    lab.plan("(Completed) start", *(f"{name}\n  - after: start\n  - check: `grep {name} {name}.txt`" for name in cast))
    lab.scripts = {name: script(character, name) for name, character in cast.items()}
    lab.reviewer = lambda request: verdict(cast[task_of(request)] not in NEVER_DONE, "As the cast says.")
    weather = {
        "limit": lambda: usage_limit(time.time() + 2),
        "500": lambda: fail(500, "api_error", "Oops"),
        "429": lambda: Reply(status=429, error={"type": "rate_limit_error"}, headers={"retry-after": "600"}),
        "dropped": lambda: Reply(hang_up=True),
        "stall": lambda: slow(fail(500, "api_error", "Late"), 20),
    }
    stalled = set()

    def intercept(request):
        fault = dice.choice(list(weather)) if dice.random() < 0.08 else None
        if fault == "stall":  # it costs a retry, so more than one could fail a good task
            if task_of(request) in stalled:
                return None
            stalled.add(task_of(request))
        faults[fault] += 1
        return weather[fault]() if fault else None

    lab.intercept = intercept
    flags = f"--retries 4 --patience {TASKS} --timeout 6s --limit-buffer 0s --jobs {jobs}".split()
    killer = random.Random(SEED)
    while not any(not event.get("resumable") for event in lab.events("RunEnded")):
        run = lab.start("run", "--check", "test ! -f broken", *flags)
        try:
            run.finish(killer.uniform(0.3, 12))
        except subprocess.TimeoutExpired:
            number = killer.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
            faults[number.name] += 1
            run.send_signal(number)
        assert run.finish().code in (0, 1, 130, -signal.SIGKILL, -signal.SIGTERM), run.output()

    expected = {name: NEVER_DONE.get(character, "done") for name, character in cast.items()}
    ended = lab.events("TaskEnded")
    assert len(lab.runs()) == 1 and len(ended) == TASKS
    assert (
        {event["task"]: event["fate"] for event in ended}
        == expected
        == dict(zip(cast, lab.statuses()[1:], strict=True))
    )
    history = lab.git("log", "--reverse", "--format=%H %(trailers:key=Nightloop-Task,valueonly,separator=)").split("\n")
    assert history[1:] == [f"{event['commit']} {event['task']}" for event in ended if event["fate"] == "done"]
    assert all(lab.files_of(line.split()[0]) == [f"{line.split()[1]}.txt"] for line in history[1:])
    assert lab.git("status", "--porcelain") == ""
    wait_for(lambda: not processes_with(str(lab.folder)))
    del faults[None]
    print(f"\n{dict(Counter(expected.values()))} through {dict(faults)}")
