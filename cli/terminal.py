"""Progress and errors, on stderr."""

import re
import sys

# Control characters, and the marks that reorder text.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text from a cluster or a log, with whatever would command a terminal spelt out."""
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    sys.stderr.write(printable(message) + "\n")
    sys.stderr.flush()
