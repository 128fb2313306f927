"""The README and the manual, as a Markdown renderer sees them."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]}


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    needs: str
    """Why it cannot run here, from `<!-- needs: WHY -->` just above it."""

    @property
    def file(self):
        """The name in a first line such as `# lab.yaml`."""
        named = re.match(r"# ([\w/-]+\.(?:yaml|toml|py))\b", self.text)
        return named and named[1]

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language in ("sh", "bash") else ()
        return [words for line in lines if (words := shlex.split(line.removesuffix("&"), comments=True))]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page):
    found = tokens(page)
    for before, token in pairwise(found):
        if token.type in ("fence", "code_block"):
            mark = before.type == "html_block" and re.fullmatch(r"<!-- needs: (.+) -->\n", before.content)
            yield Block(token.info, token.content, mark[1] if mark else "")


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [target for child in inline if (target := child.attrs.get("href") or child.attrs.get("src"))]


def anchors(page):
    """As GitHub makes them."""
    found = tokens(page)
    headings = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
