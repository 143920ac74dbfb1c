from nightloop.agents.agent import Installation
from nightloop.project import Project
from nightloop.secrecy import Secrets
from nightloop.settings import Settings


def choose_agent(project: Project, settings: Settings, secrets: Secrets, confined: bool) -> Installation:
    from nightloop.agents.claude.install import install

    return install(project, settings, secrets, confined)
