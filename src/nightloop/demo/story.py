"""The demo's project, and what its scripted model does to it."""

from dataclasses import replace

from nightloop.demo.model import Reply, Request, bash, done, say, use, verdict

CHECK = "python3 -m unittest -q"
FILES = {
    ".gitignore": ".claude/\n",
    "words.py": '"""Small helpers for text."""\n\n\ndef words(text):\n    return text.split()\n',
    "test_words.py": """\
import unittest

from words import words


class Words(unittest.TestCase):
    def test_splits_at_spaces(self):
        self.assertEqual(words("good night"), ["good", "night"])
""",
    ".claude/plan.md": """\
# Text helpers

## IMPORTANT
- Use the standard library only, and give each new function a test.

## PLAN
- Add word_count(text) in count.py
- Add slug(text) in slug.py, for use in URLs
  - "Good Night, Moon!" becomes "good-night-moon"
- Describe both functions in README.md
  - check: `grep -q slug README.md`
""",
}


def _test(module: str, function: str, argument: str, expected: object) -> str:
    return f"""\
import unittest

from {module} import {function}


class Example(unittest.TestCase):
    def test_{function}(self):
        self.assertEqual({function}({argument!r}), {expected!r})
"""


def _write(path: str, content: str) -> Reply:
    return use("Write", file_path=path, content=content)


def _steps() -> dict[str, list[Reply]]:
    return {
        "Add word_count": [
            use("Read", file_path="words.py"),
            _write("count.py", "from words import words\n\n\ndef word_count(text):\n    return len(words(text))\n"),
            _write("test_count.py", _test("count", "word_count", "good night moon", 3)),
            done(
                "Added word_count, built on words(), with a test.",
                notes="Each helper has its own module and test file.",
            ),
        ],
        "Add slug": [
            _write("slug.py", 'def slug(text):\n    return "-".join(text.lower().split())\n'),
            _write("test_slug.py", _test("slug", "slug", "Good Night, Moon!", "good-night-moon")),
            done("Added slug, with a test."),  # without having run it
            Reply([*say("The check is right: punctuation survives.").blocks, *use("Read", file_path="slug.py").blocks]),
            _write(
                "slug.py", 'import re\n\n\ndef slug(text):\n    return "-".join(re.findall(r"\\w+", text.lower()))\n'
            ),
            bash(CHECK),
            done("Added slug, which drops punctuation, with a test."),
        ],
        "Describe both": [
            bash("grep -n '^def ' *.py"),
            _write(
                "README.md", "# Text helpers\n\n- `word_count(text)` counts words.\n- `slug(text)` makes a URL slug.\n"
            ),
            done("Described word_count and slug in README.md."),
        ],
    }


def script(request: Request) -> Reply:
    if request.is_review:
        return verdict(True, "The scripted reviewer passes everything.")
    steps = next(steps for start, steps in _steps().items() if request.said[0].startswith(start))
    return replace(steps[min(len(request.results), len(steps) - 1)], delay=0.5)
