"""Decides which headings and items of an outline are tasks."""

import re
from collections.abc import Iterator
from typing import Literal

from nightloop.plans.marks import TASK_HEADING
from nightloop.plans.outline import Node, Outline

Role = Literal["plan", "last", "important", "checks", "legend", ""]

_ASIDE = r"\s*+(?:$|[(:–—-])"
_ROLES: dict[Role, re.Pattern[str]] = {
    "plan": re.compile(r"(?i)plan\s*+(?::?$|\()"),
    "last": re.compile(r"(?i)post[\s_-]tasks?\b"),
    "important": re.compile(rf"IMPORTANT\b|(?i:important(?: notes| instructions| rules)?{_ASIDE})"),
    "checks": re.compile(rf"(?i)validation commands?{_ASIDE}"),
    "legend": re.compile(r"(?i)(?:(?:task |status ){0,2}legend|(?:status )?key|status (?:markers|indicators)):?$"),
}
_LEGEND_ENTRY = re.compile(
    r"(?i)=\s|[-–—:]\s(?:not started|to ?do|pending|open|in progress|done|completed?|blocked|skipped)$"
)
_STATUS_NAME = re.compile(r"(?i)(?:not started|to ?do|pending|in progress|done|completed?)$")
_NUMBER = re.compile(r"[*_]{0,2}(\d{1,6}(?:\.\d{1,6}){1,5}|\d{1,6}(?=\.))\.?[*_:]{0,3}\s")


def number(node: Node) -> str:
    match = _NUMBER.match(node.title)
    return match[1] if match else ""


def is_box(node: Node) -> bool:
    return node.mark.box is not None


class Layout:
    def __init__(self, outline: Outline) -> None:
        self._lines = outline.lines
        self.warnings: list[str] = []
        self.parents: dict[Node, Node] = {}  # a numbered task's parent, which need not hold it by indent
        self.roles: dict[Node, Role] = {outline.root: ""}
        items: list[Node] = []
        for node in outline.root.below(lambda node: node.is_heading):
            assert node.parent
            if node.is_heading:
                self.roles[node] = self._role(node, self.roles[node.parent])
            elif (node.title or node.children) and not self._is_legend(node):
                items.append(node)
        self.last = self._under(items, "last")
        self.tasks = self._choose(outline.root, items) + self.last

    def _role(self, heading: Node, inherited: Role) -> Role:
        role = _named_role(heading) or inherited
        if heading.title.isupper():
            return role
        # In ordinary capitals, "# Plan" may be a mere title, and "Important" a priority.
        if role == "plan" != inherited and heading.depth == 1:
            is_title = any(is_box(node) or (node.is_heading and not _named_role(node)) for node in heading.below())
            return "" if is_title else role
        if role == "important" != inherited and (inherited == "plan" or any(map(is_box, heading.children))):
            return inherited
        return role

    def _is_legend(self, item: Node) -> bool:
        if is_box(item) and _LEGEND_ENTRY.match(item.title):
            return True
        if _ROLES["legend"].match(item.title.replace("*", "")):
            return bool(item.children)
        if not is_box(item) or not _STATUS_NAME.match(item.title):
            return False
        # "[x] Done" explains a mark only in a list introduced as a legend, or among others like it.
        nearby = self._lines[max(item.start - 2, 0) : item.start] + self._lines[item.start + 1 : item.start + 2]
        return any("legend" in line.lower() or _STATUS_NAME.match(line.partition("] ")[2].strip()) for line in nearby)

    def _under(self, items: list[Node], *roles: Role) -> list[Node]:
        return [item for item in items if item.parent and self.roles[item.parent] in roles and not item.mark.optional]

    def _choose(self, root: Node, items: list[Node]) -> list[Node]:
        sections = [
            node
            for node in root.below(lambda node: node.is_heading and not TASK_HEADING.match(node.title))
            if node.is_heading and TASK_HEADING.match(node.title) and self.roles[node] in ("", "plan")
        ]
        inside = {node for section in sections for node in section.below()}
        if any(map(is_box, inside)):
            return sections
        bullets = self._under(items, "plan")
        plain = (item for item in bullets if not is_box(item))
        # Without a status of its own, a bullet may be a detail of a task section, or a caption over boxes.
        if any(item.mark.word or not (item in inside or any(map(is_box, item.children))) for item in plain):
            outside = (item for item in self._under(items, "") if item.mark.has_status and item.mark.status != "done")
            if stray := next(outside, None):
                self.warnings.append(f"line {stray.start + 1}: this is outside the PLAN section, so it is not a task.")
            return bullets
        candidates = [item for item in items if item.parent and self.roles[item.parent] in ("", "plan")]
        # Beside "- (Completed) ...", a bullet with no status is a task that has not been started.
        worded = {item.parent for item in candidates if item.mark.word and not is_box(item)}
        marked = [box for item in candidates for box in ([item] if item.parent in worded else _outermost(item))]
        return sections or self._leaves(marked)

    def _leaves(self, boxes: list[Node]) -> list[Node]:
        """Where 2.1 follows 2, indented or not, the task is 2.1 and 2 only sums it up."""
        numbered: dict[str, Node] = {}
        skipped: set[Node] = set()
        found = []
        for box in (each for outer in boxes for each in _with_numbered_children(outer)):
            label = number(box)
            parent = numbered.get(label.rpartition(".")[0])
            if label:
                numbered[label] = box
            if box.mark.optional or parent in skipped:
                skipped.add(box)
                continue
            if parent:
                self.parents[box] = parent
            found.append(box)
        summaries = set(self.parents.values())
        return [box for box in found if box not in summaries]


def _named_role(heading: Node) -> Role:
    name = " ".join(heading.title.strip("*_").split())
    name = name[next((i for i, char in enumerate(name) if char.isalnum()), 0) :]  # past any emoji
    return next((role for role, pattern in _ROLES.items() if pattern.match(name)), "")


def _outermost(item: Node) -> list[Node]:
    if item.mark.has_status:
        return [item]
    inside = item.below(lambda node: not node.mark.has_status)
    return [node for node in inside if node.mark.has_status and node.title and not _LEGEND_ENTRY.match(node.title)]


def _with_numbered_children(box: Node) -> Iterator[Node]:
    yield box
    # A list that starts at 1.1 is OpenSpec's, where what is indented under a box is part of it.
    if box.children and (label := number(box)).isdigit():
        yield from (node for node in box.below() if is_box(node) and number(node).startswith(f"{label}."))
