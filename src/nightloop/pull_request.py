"""Pushes a run's commits and opens a pull request. Nothing else in nightloop pushes."""

import os
import shutil
import subprocess

from nightloop.errors import Problem
from nightloop.git import Git, GitFailed
from nightloop.journal.state import State
from nightloop.project import Project
from nightloop.text import one_line
from nightloop.views.markdown import report_markdown


def check_ready(project: Project, branch: str | None) -> None:
    """Now, rather than in the morning."""
    if not shutil.which("gh"):
        raise Problem("--pr needs the GitHub CLI.", "Install `gh` and run `gh auth login`.")
    git = Git(project.root)
    _remote(git)
    if branch and branch in (_default_branch(git), "main", "master"):
        raise Problem(f"--pr would push straight to {branch}.", "Name another --branch, or none.")


def open_pull_request(project: Project, state: State, branch: str | None) -> str:
    """Returns its address. A branch that has one already gets the new report as a comment."""
    assert state.start and state.based
    git, head = Git(project.root, {"GIT_TERMINAL_PROMPT": "0"}), branch or f"nightloop/{state.start.run}"
    remote = _remote(git)
    try:
        git("push", "--quiet", remote, f"{state.tip.commit}:refs/heads/{head}")
    except GitFailed as failure:
        raise Problem(
            str(failure),
            f"The commits are safe. Push them with: git push {remote} {state.tip.commit}:refs/heads/{head}",
        ) from None
    started_on = None if branch else state.based.branch
    base = [f"--base={started_on}"] if started_on and git.resolve(f"refs/remotes/{remote}/{started_on}") else []
    title = one_line(f"nightloop: {state.start.title}", 100)
    done = _gh(project, state, "create", f"--head={head}", *base, f"--title={title}")
    if done.returncode and "already exists" in done.stderr:
        done = _gh(project, state, "comment", head)
    if done.returncode:
        remedy = (
            f"The branch is pushed. Try: nightloop report --markdown | gh pr create --head {head} -t nightloop -F -"
        )
        raise Problem(f"gh could not open a pull request: {done.stderr.strip()}", remedy)
    return done.stdout.strip()


def _gh(project: Project, state: State, *arguments: str) -> "subprocess.CompletedProcess[str]":
    env = Git(project.root).env | {"GH_PROMPT_DISABLED": "1"}
    argv = ["gh", "pr", *arguments, "--body-file=-"]
    return subprocess.run(
        argv, cwd=project.root, env=env, input=report_markdown(state), capture_output=True, encoding="utf-8"
    )


def _remote(git: Git) -> str:
    remotes = git("remote").split()
    if not remotes:
        raise Problem("--pr needs a remote to push to.", "Add one with `git remote add origin URL`.")
    return git.maybe("config", "remote.pushDefault") or ("origin" if "origin" in remotes else remotes[0])


def _default_branch(git: Git) -> str:
    return os.path.basename(git.maybe("symbolic-ref", f"refs/remotes/{_remote(git)}/HEAD") or "")
