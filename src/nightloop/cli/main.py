"""The commands. Each imports what it needs when it runs, so that --help and status start quickly."""

from pathlib import Path
from typing import Any

import click

from nightloop.cli.failures import guarded
from nightloop.cli.options import ENGINE, LOOP, SANDBOX, SEQUENCE, folder_option, run_options, settings_options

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
@click.argument("prompt", required=False)
@click.option(
    "--prompt-file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Read PROMPT from here."
)
@click.option("--count", type=click.IntRange(1), default=200, metavar="N", help="The most rounds.  [200]")
@settings_options(LOOP)
@run_options
def loop(prompt: str | None, prompt_file: Path | None, count: int, **flags: Any) -> int:
    """Repeat one prompt, with a commit for each round that holds."""
    from nightloop.cli.prompt_commands import run_loop

    return run_loop(prompt, prompt_file, count, flags)


@nightloop.command()
@click.argument("prompts", metavar="PROMPT...", nargs=-1, required=True)
@click.option("--count", type=click.IntRange(1), default=1, metavar="N", help="Go through them this many times.")
@settings_options(SEQUENCE)
@run_options
def do(prompts: tuple[str, ...], count: int, **flags: Any) -> int:
    """Carry out a few prompts in order, in place, each verified."""
    from nightloop.cli.prompt_commands import run_sequence

    return run_sequence(prompts, count, flags)


@nightloop.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@settings_options(SANDBOX)
@folder_option
def shell(arguments: tuple[str, ...], **flags: Any) -> int:
    """Use Claude Code yourself, with all permissions, in the sandbox.

    It works in the real folder, with .git read-only. ARGS go to Claude: -p "..." runs one prompt, and
    --continue picks up the last conversation. Inside, `claude-loop` runs the plan.
    """
    from nightloop.shell.session import open_shell

    return open_shell(list(arguments), flags)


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


@nightloop.group()
def image() -> None:
    """Manage the container image."""


@image.command()
@click.option("--base", metavar="IMAGE", help="Build on this Debian-like image rather than the default.")
@click.option("--tag", metavar="NAME", help="Name it this, rather than make it the default image.")
@settings_options(["sandbox"])
def build(base: str | None, tag: str | None, sandbox: str | None) -> None:
    """Build the image that Docker and Podman sandboxes use."""
    from nightloop.sandboxes.image import build_image

    build_image(sandbox or "auto", base, tag)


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
