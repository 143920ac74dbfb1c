"""The manual agrees with the code."""

import ast
import re
import runpy

from harness import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def test_the_settings_table_is_up_to_date():
    page = runpy.run_path(ROOT / "scripts/settings_table.py")["page"]()
    assert (ROOT / "docs/settings.md").read_text() == page, "run scripts/settings_table.py"


def test_every_fault_names_a_test_that_exists():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    rows = re.findall(r"^\| (?!Fault).*\| (.*) \|$", (ROOT / "docs/faults.md").read_text(), re.M)
    assert rows and [row for row in rows if f"def {row.strip('`')}(" not in tests] == []


def test_links_lead_somewhere():
    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text())
    ]
    assert links
    for page, name, anchor in links:
        assert (page.parent / name).exists(), (page, name)
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in (page.parent / name).read_text().lower(), (
            page,
            anchor,
        )


def test_imports_point_down_the_architecture_table():
    rows = re.findall(r"^\| (`\w+/`[^|]*)", (ROOT / "docs/architecture.md").read_text(), re.M)
    rank = {folder: number for number, row in enumerate(rows) for folder in re.findall(r"`(\w+)/`", row)}
    package = ROOT / "src/nightloop"
    assert set(rank) == {path.parent.name for path in package.glob("*/__init__.py")}
    upward = [
        (str(path.relative_to(package)), node.module)
        for folder in rank
        for path in (package / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and not node.level
        if rank.get([*node.module.split("."), ""][1], 99) < rank[folder]
    ]
    assert upward == []
