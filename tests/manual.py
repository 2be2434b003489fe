"""The manual's pages, parsed once for the tests that check their links and run their commands."""

import re
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

from tests.support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
# On the line above a block that the shard `manual` leaves out
EXEMPTION = re.compile(r"<!-- (?:not run: .+|tested in: (?P<test>\S+)) -->")


@dataclass(frozen=True)
class Block:
    lines: list[str]
    is_exempt: bool
    tested_in: str | None


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def inline_tokens(page):
    return [child for token in tokens(page) for child in token.children or []]


def links(page):
    found = (token.attrGet("href") or token.attrGet("src") for token in inline_tokens(page))
    return [target for target in found if target]


def anchors(page):
    """As GitHub makes them from the headings."""
    all_tokens = tokens(page)
    titles = [all_tokens[index + 1].content for index, token in enumerate(all_tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def code_spans(page):
    return [token.content for token in inline_tokens(page) if token.type == "code_inline"]


def shell_blocks(page):
    blocks, previous = [], ""
    for token in tokens(page):
        if token.type == "fence" and token.info == "sh":
            exemption = EXEMPTION.search(previous)
            script = re.sub(r"\|\n", "| ", token.content.replace("\\\n", " "))
            lines = [line for line in script.splitlines() if line.strip() and not line.startswith("#")]
            blocks.append(Block(lines, bool(exemption), exemption["test"] if exemption else None))
        previous = token.content if token.type == "html_block" else ""
    return blocks
