"""Results on stdout, and progress and errors on stderr."""

import os
import re
import sys
from typing import TextIO

# Control characters, and the marks that reorder text.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text from a cluster or a log, with whatever would command a terminal spelt out."""
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    _write(sys.stderr, printable(message) + "\n")


def show(result: str, end: str = "\n") -> None:
    _write(sys.stdout, result + end)


def _write(stream: TextIO, text: str) -> None:
    """A reader that has had enough, such as `head`, stops no run and changes no exit code."""
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
