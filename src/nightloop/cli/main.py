"""The commands. Each imports what it needs when it runs, so that --help and status start quickly."""

from pathlib import Path
from typing import Any

import click

from nightloop.cli.failures import guarded
from nightloop.cli.options import ENGINE, folder_option, run_options, settings_options

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
plan_argument = click.argument("plan", required=False, type=click.Path(path_type=Path))


class InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=InOrder, context_settings=CONTEXT)
@click.version_option(package_name="nightloop")
def nightloop() -> None:
    """Leave Claude Code working, and come back to commits that passed your checks."""


@nightloop.command()
@plan_argument
@settings_options(ENGINE)
@run_options
def run(plan: Path | None, **flags: Any) -> int:
    """Work through a plan, one verified commit for each task.

    PLAN is .claude/plan.md unless you name another. The same command resumes a run that was cut short.
    """
    from nightloop.cli.plan_commands import run_plan

    return run_plan(plan, flags)


@nightloop.command()
@plan_argument
@click.option("--json", "as_json", is_flag=True, help="Print a list of {id, title, status, after}.")
@folder_option
def tasks(plan: Path | None, as_json: bool) -> None:
    """Show how a plan was read."""
    from nightloop.cli.plan_commands import list_tasks

    list_tasks(plan, as_json)


@nightloop.command()
@click.option("--live", is_flag=True, help="Use your own Claude account instead of the scripted model.")
@settings_options(["sandbox"])
def demo(live: bool, **flags: Any) -> int:
    """Watch a small plan run, with no account needed."""
    from nightloop.demo.show import run_demo

    return run_demo(live, flags)


@nightloop.command()
@click.option("--force", is_flag=True, help="Also remove unfinished runs and the refs of work that never landed.")
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@folder_option
def clean(force: bool, dry_run: bool) -> None:
    """Remove this project's old runs, but no unlanded work."""
    from nightloop.cli.clean import clean_project

    clean_project(force, dry_run)


def main() -> None:
    guarded(nightloop)
