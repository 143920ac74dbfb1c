"""What `make demo` and `make test` do on other machines, which a made-up PATH stands for."""

import os
import pty
import shutil
import subprocess
import sys

import pytest

from harness import ROOT, Finished

# Makes a .venv whose pip and nightloop only say that they ran.
PYTHON = """case $* in
*version_info*) exit {too_old};;
*ensurepip*) exit {no_venv};;
esac
echo "${{0##*/}} makes a venv" >> log
mkdir -p .venv/bin .tools/sdk/claude_agent_sdk/_bundled
: > .tools/sdk/claude_agent_sdk/_bundled/claude
printf '#!/bin/sh\\ncp .venv/demo .venv/bin/nightloop' > .venv/bin/pip
printf '#!/bin/sh\\necho the demo runs' > .venv/demo
chmod +x .venv/bin/pip .venv/demo
"""
SUDO = """case $1 in
-v) echo asked for a password >> log; : > unlocked;;
*) shift; test -e unlocked && exec "$@";;
esac
"""


class Machine:
    """Debian for an ordinary user who may sudo with a password, until a test makes it otherwise."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.bin.mkdir()
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        for name in ("Makefile", "agents.mk", "engines.mk", "runners.mk"):
            shutil.copy(ROOT / name, folder)
        for name in ("log", "pyproject.toml"):
            (folder / name).touch()
        for name in ("make", "true", "env", "grep", "tail", "mkdir", "ln", "cp", "chmod"):
            (self.bin / name).symlink_to(shutil.which(name))
        self.has(git="", bwrap="", sudo=SUDO, uname="echo Linux")
        self.has(id='if [ "$1" = -u ]; then echo 1000; else echo me sudo; fi')
        self.has(**{"apt-get": 'for last; do :; done; [ $1 = update ] || echo "apt $last" >> log'})
        self.python("python3")

    def has(self, **programs):
        for name, script in programs.items():
            (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.bin / name).chmod(0o755)

    def lacks(self, *programs):
        for name in programs:
            (self.bin / name).unlink()

    def python(self, name, too_old=0, no_venv=0):
        self.has(**{name: PYTHON.format(too_old=too_old, no_venv=no_venv)})

    def sudo_is_passwordless(self):
        (self.folder / "unlocked").touch()

    def run(self, *command, stdin=subprocess.DEVNULL):
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        env = {"PATH": str(self.bin)}
        done = subprocess.run(command, cwd=self.folder, env=env, text=True, **streams)
        return Finished(done.returncode, done.stdout)

    def demo(self, **options):
        return self.run("make", "demo", **options)

    @property
    def log(self):
        return (self.folder / "log").read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def mac(machine):
    machine.has(uname="echo Darwin")
    machine.lacks("bwrap", "apt-get")
    return machine


def test_the_set_up_is_two_lines_and_is_done_once(machine):
    assert len(machine.demo().expect(0).out.splitlines()) == 3
    assert machine.demo().out == "the demo runs\n"


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_mac_is_not_asked_for_bubblewrap(mac, engine):
    mac.has(**{engine: ""})
    assert "bubblewrap" not in mac.demo().expect(0, "the demo runs").out


def test_a_mac_with_no_engine_is_told_so_before_anything_is_installed(mac):
    assert "bubblewrap" not in mac.demo().expect(2, "needs Docker or Podman").out
    assert mac.log == []


def test_a_later_python_is_found_beside_an_old_one(machine):
    machine.python("python3", too_old=1)
    machine.python("python3.12")
    machine.demo().expect(0)
    assert machine.log == ["python3.12 makes a venv"]


def test_an_old_python_is_named_in_one_line(machine):
    machine.python("python3", too_old=1)
    ours, _makes_own = machine.demo().expect(2).out.splitlines()
    assert "Python 3.11 or later" in ours


def test_what_is_missing_is_installed_before_it_is_needed(machine):
    machine.sudo_is_passwordless()
    machine.lacks("git", "bwrap")
    machine.python("python3", no_venv=1)
    machine.demo().expect(0)
    assert machine.log == ["apt git", "apt bubblewrap", "apt python3-venv", "python3 makes a venv"]


def test_no_password_is_asked_for_without_a_terminal(machine):
    machine.lacks("bwrap")
    machine.demo().expect(2, "apt-get install bubblewrap")
    assert machine.log == []


def test_a_password_is_asked_for_on_a_terminal(machine):
    machine.lacks("bwrap")
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        machine.demo(stdin=terminal).expect(0)
    assert machine.log[:2] == ["asked for a password", "apt bubblewrap"]


def test_docker_will_do_where_bubblewrap_cannot_be_had(machine):
    machine.lacks("bwrap", "sudo")
    machine.has(docker="")
    machine.demo().expect(0, "the demo runs")


def test_a_blocked_bubblewrap_is_left_to_nightloop(machine):
    machine.has(bwrap="exit 1")
    machine.demo().expect(0, "the demo runs")


def test_a_package_that_cannot_be_had_does_not_hold_back_the_rest(machine):
    machine.sudo_is_passwordless()
    apt = "case $* in *bad) echo E: Gone; exit 100;; *good) echo good > log; esac"
    machine.has(**{"apt-get": apt})
    machine.run("scripts/need.sh", "a:bad", "b:good").expect(1, "Could not install bad: E: Gone")
    assert machine.log == ["good"]


def test_make_on_windows_says_to_use_wsl(machine):
    machine.has(uname="echo MINGW64_NT-10.0")
    machine.demo().expect(2, "WSL 2")


@pytest.fixture
def suite(tmp_path):
    """Runs a small suite as the user with that id, on a machine without tmux."""

    def run(uid, tests):
        (tmp_path / "test_a.py").write_text(f"import pytest\ndef test_plain(): pass\n{tests}\n")
        (tmp_path / "conftest.py").write_text(
            "import os, pytest, left_out\n"
            f"os.getuid = lambda: {uid}\n"
            "left_out.is_there = lambda need: need != 'tmux'\n"
            "def pytest_configure(config): config.pluginmanager.register(left_out.LeftOut())\n"
            "@pytest.fixture\n"
            "def terminal(): pass\n"
        )
        env = {"PATH": os.defpath, "PYTHONPATH": str(ROOT / "tests"), "LEFT_OUT": "Docker"}
        command = [sys.executable, "-m", "pytest", "-q", "-n", "1", "--basetemp", "temp"]
        done = subprocess.run(command, cwd=tmp_path, env=env, text=True, capture_output=True)
        return Finished(done.returncode, done.stdout)

    return run


def test_the_last_line_names_all_that_was_left_out(suite):
    tests = "def test_b(terminal): assert False\ndef test_c(): pytest.skip('no moon')"
    assert suite(1000, tests).expect(0).out.splitlines()[-1] == (
        "Left out: Docker; test_a.py::test_c (no moon); test_a.py::test_b (no working tmux)"
    )


def test_root_leaves_nothing_out_and_may_skip_nothing(suite):
    tests = "def test_b(terminal): pass\ndef test_c(): pytest.skip('no moon')"
    suite(0, tests).expect(1, "2 passed", "Root may skip no test", "test_c")


@pytest.mark.parametrize(("uid", "starts_docker"), [(0, True), (1000, False)])
def test_only_root_starts_docker(machine, uid, starts_docker):
    machine.has(id=f"echo {uid}")
    (machine.folder / "requirements-dev.txt").touch()
    tests = machine.run("make", "--dry-run", "test").expect(0).out.splitlines()[-1]
    assert ("with.sh docker" in tests) == starts_docker
    assert ("LEFT_OUT" in tests) != starts_docker
