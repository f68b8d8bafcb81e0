"""The manual's pages, their fenced blocks, and the commands in those."""

import re
import shlex
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def commands(self):
        """Each as its words, with the lines that a `console` block shows it printing."""
        found = []
        for line in self.text.replace("\\\n", " ").splitlines():
            if self.language == "console" and not line.startswith("$ "):
                found[-1][1].append(line)
            elif words := shlex.split(line.removeprefix("$ "), comments=True):
                found.append((words, []))
        return found


def blocks(*languages, page=None):
    found = []
    for name in [page] if page else PAGES:
        text = PAGES[name].read_text("utf-8")
        for match in re.finditer(r"^ *```(.*)\n((?s:.*?))^ *```$", text, re.MULTILINE):
            found.append(Block(name, text.count("\n", 0, match.start()) + 1, match[1], dedent(match[2])))
    return [block for block in found if not languages or block.language in languages]


def yaml_with(words, page):
    (text,) = (block.text for block in blocks("yaml", page=page) if words in block.text)
    return text
