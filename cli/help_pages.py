"""The help page of each finding. Its rule's docstring says what it means, and a file in help/ has the rest."""

import re
import textwrap
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

COMMAND = re.compile(r"`[^`]*`")
GLUE = "\0"  # stands for a space at which no line may break


@dataclass(frozen=True, kw_only=True)
class Page:
    means: str = ""  # background, beyond the docstring
    confirm: str  # how to see it for oneself
    mend: str


@cache
def all_pages() -> dict[str, Page]:
    """By the finding's id."""
    pages: dict[str, Page] = {}
    for file in files(__package__).joinpath("help").iterdir():
        if file.name.endswith(".toml"):
            for id, texts in tomllib.loads(file.read_text("utf-8")).items():
                if id in pages:
                    raise ValueError(f"{id} has two help pages; one is in {file.name}")
                pages[id] = Page(**texts)
    return pages


def section(title: str, *paragraphs: str, width: int) -> str:
    """A command stays on one line, so that it can be copied."""
    lines = [f"{title}:"]
    for paragraph in filter(None, paragraphs):
        glued = COMMAND.sub(lambda found: found[0].replace(" ", GLUE), " ".join(paragraph.split()))
        wrapped = textwrap.wrap(glued, max(width - 2, 20), break_long_words=False, break_on_hyphens=False)
        lines += [f"  {line.replace(GLUE, ' ')}" for line in wrapped]
    return "\n".join(lines)
