"""Errors whose message is meant for the user, and is all that the user sees."""

from collections.abc import Iterable
from difflib import get_close_matches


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
