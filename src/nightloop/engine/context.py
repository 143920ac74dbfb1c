"""What the workers of one run share."""

import asyncio
from dataclasses import dataclass, field

from nightloop.agents.choose import Crew
from nightloop.engine.pacing import Pacer
from nightloop.engine.queue import MergeQueue
from nightloop.journal import events as ev
from nightloop.journal.file import Journal
from nightloop.journal.state import State
from nightloop.project import Project
from nightloop.settings import Settings
from nightloop.sources.source import Source
from nightloop.workspaces.workspace import History


@dataclass
class Run:
    project: Project
    settings: Settings
    journal: Journal
    source: Source
    history: History
    crew: Crew
    moving_tip: asyncio.Lock = field(default_factory=asyncio.Lock)
    publishing: "asyncio.Task[None] | None" = None
    passes: dict[tuple[str, str], ev.CheckEnded] = field(default_factory=dict)  # the latest, by tree and command

    def __post_init__(self) -> None:
        self.pacer = Pacer(self.journal, self.settings)
        self.queue = MergeQueue(lambda: self.state.tip.view)

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def checks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.settings.check, *self.source.checks)))

    def is_failing(self, check: str) -> bool:
        """At the tip, so that it does not gate yet."""
        return self.journal.secrets.mask(check) in self.state.failing

    @property
    def measures(self) -> tuple[str, ...]:
        """Every command that has a say in what is kept."""
        others = (self.settings.maximize, self.settings.minimize, self.settings.until_check)
        return (*self.checks, *filter(None, others))
