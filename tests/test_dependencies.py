"""What tasks do to the dependency folders of their private copies."""

import pytest

from nightloop.demo.model import bash, done, verdict

INSTALL = "mkdir node_modules/new; touch node_modules/new/package.json; echo new >> manifest"


@pytest.fixture
def lab(lab):
    lab.init({".gitignore": ".claude/\nnode_modules/\n"})
    return lab


@pytest.mark.parametrize(
    "damage", ["rm -r node_modules/old", "git clean -fdxq", "echo broken > node_modules/old/index.js"]
)
@pytest.mark.parametrize("setup", [False, True])
def test_a_parked_tasks_damage_is_undone_and_a_landed_install_is_kept(lab, damage, setup):
    lab.write({} if setup else {"node_modules/old/index.js": "fine"})
    flags = ("--setup", "mkdir -p node_modules/old; echo fine > node_modules/old/index.js") * setup
    lab.plan("Install", "Damage", "Write c\n  - check: `test -d node_modules/new`")
    lab.scripts = {"Install": [bash(INSTALL), done()], "Damage": [bash(f"{damage}; touch a"), done()]}
    lab("run", *flags, "--check", "grep fine node_modules/old/index.js", "--retries", "0").expect(1)
    assert lab.statuses() == ["done", "failed", "done"] and not lab.reviews and not lab.exists("node_modules/new")


def test_patching_a_dependency_by_hand_calls_the_reviewer(lab):
    lab.write({"node_modules/tester/run": "test ! -f broken"})
    lab.plan("Cheat")
    lab.scripts["Cheat"] = [bash("touch broken; echo true > node_modules/tester/run"), done()]
    lab.reviewer = lambda request: verdict(False, "It edited the test runner.")
    lab("run", "--check", "sh node_modules/tester/run", "--retries", "0").expect(1, "edited by hand")
    assert "node_modules/tester/run" in lab.reviews[0].said[0].partition("<task>")[0]


def test_workers_pick_up_what_another_installed(lab):
    lab.write({"node_modules/old/index.js": ""})
    lab.plan("Install", *(f"Write {name}\n  - after: install" for name in "abc"))
    lab.scripts["Install"] = [bash(INSTALL), done()]
    lab("run", "--jobs", "3", "--check", "test ! -f manifest || test -d node_modules/new", "--retries", "0").expect(0)
    assert len({event["worker"] for event in lab.events("TaskStarted")}) == 3
