"""Which agents a run uses. Each is imported only when chosen."""

import importlib
import os

from msgspec import Struct

from nightloop.agents.agent import Installation
from nightloop.project import Project
from nightloop.secrecy import Secrets
from nightloop.settings import Settings


class Crew(Struct, frozen=True):
    main: Installation
    reviewer: Installation
    fallback: Installation | None
    everyone: list[Installation]  # with the programs that these call on

    @property
    def warnings(self) -> list[str]:
        return [warning for each in self.everyone for warning in each.warnings]

    def named(self, name: str) -> Installation | None:
        return next((each for each in self.everyone if each.name == name), None)


def choose_crew(project: Project, settings: Settings, secrets: Secrets, confined: bool) -> Crew:
    secrets.add_from(os.environ)
    installed: dict[str, Installation] = {}

    def install(name: str) -> Installation:
        if name not in installed:
            module = importlib.import_module(f"nightloop.agents.{name}.install")
            installed[name] = module.install(project, settings, secrets, confined)
            for companion in installed[name].companions:
                install(companion)
        return installed[name]

    main = install("custom" if settings.agent_command else settings.agent)
    reviewer = install(settings.reviewer) if settings.reviewer else main
    fallback = install(settings.fallback_agent) if settings.fallback_agent else None
    return Crew(main, reviewer, fallback if fallback is not main else None, list(installed.values()))
