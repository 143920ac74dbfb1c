"""Guidance that the user leaves with `nightloop tell` while a run goes on."""

from nightloop.engine.context import Run
from nightloop.journal import events as ev
from nightloop.journal.runs import read_inbox

GUIDANCE_KEPT = 4000


def guidance(run: Run) -> str:
    for text in read_inbox(run.journal.folder)[len(run.state.guidance) :]:
        run.journal.write(ev.Guidance(text))
    told = "".join(f"\n- {text}" for text in run.state.guidance)[-GUIDANCE_KEPT:]
    return f"The user has added this guidance during the run:{told}" if told else ""
