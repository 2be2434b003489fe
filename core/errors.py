"""Errors whose message is meant for the user, and is all that the user sees."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

TYPE_NAMES = {dict: "a mapping", list: "a list", str: "a string", bool: "a boolean", int: "a number", float: "a number"}
KEY = re.compile(r"(seatrial:)?[\w./*-]{0,100}")


class SeatrialError(Exception):
    """Something could not be done."""

    exit_code = 1


class UsageError(SeatrialError):
    """Wrong usage or unreadable input."""

    exit_code = 2


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    choices = sorted(known)
    lowered = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), lowered, n=1):
        return f"did you mean {lowered[nearest[0]]}?"
    return f"choose from {', '.join(choices)}" if choices else "there is none"


def type_name(value: object) -> str:
    """A message gives this in place of a value, which may be a secret."""
    return "empty" if value is None else TYPE_NAMES.get(type(value), f"a {type(value).__name__}")


def key_name(key: object) -> str:
    """Where a space or a colon is missing, as in {token:abc} or TOKEN=abc, YAML takes the value into the key."""
    found = KEY.match(str(key))
    assert found
    return found[0] if found[0] == str(key) else f"{found[0]}…"


def path_name(steps: Iterable[object]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{key_name(step)}" for step in steps).removeprefix(".")


def slip_in(line: str) -> tuple[str, str] | None:
    """What pasting has left in a line at which a YAML parser stopped, and how to mend it."""
    if re.match(r"[ -]*\t", line):
        return "A tab indents this line, and YAML takes only spaces.", "Use spaces."
    if line.lstrip().startswith("```"):
        return "This line is a Markdown code fence.", "Remove it."
    if "\xa0" in line:
        return "This line holds a no-break space.", "Type a plain space in its place."
    return None
