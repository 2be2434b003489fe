"""Label selectors as a request spells them, for objects that are held in memory."""

import re
from collections.abc import Mapping
from typing import NamedTuple

TERM = re.compile(
    r"\s*(?P<absent>!)?(?P<key>[\w./-]+)\s*"
    r"(?:(?P<sign>!=|==?)\s*(?P<value>[\w.-]*)|\s(?P<word>in|notin)\s*\((?P<values>[^)]*)\))?\s*"
)


class Term(NamedTuple):
    key: str
    values: frozenset[str] | None  # None for any
    is_wanted: bool


def parse(selector: str) -> list[Term]:
    return [_term(text) for text in re.split(r",(?![^()]*\))", selector) if text.strip()]


def selects(terms: list[Term], labels: Mapping[str, str]) -> bool:
    for key, values, is_wanted in terms:
        if (key in labels if values is None else labels.get(key) in values) != is_wanted:
            return False
    return True


def _term(text: str) -> Term:
    if not (found := TERM.fullmatch(text)):
        raise ValueError(f"{text} is no term of a label selector")
    if found["sign"]:
        return Term(found["key"], frozenset({found["value"]}), found["sign"] != "!=")
    if found["word"]:
        values = frozenset(each.strip() for each in found["values"].split(","))
        return Term(found["key"], values, found["word"] == "in")
    return Term(found["key"], None, not found["absent"])
