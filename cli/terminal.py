"""Results on stdout, and progress and errors on stderr. No other module writes to either."""

import io
import os
import re
import sys
from typing import TextIO

from seatrial.checks.redaction.gate import masked
from seatrial.cli.kubectl_plugin import as_invoked

# Control characters, and the marks that reorder text.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class MaskedStream(io.TextIOWrapper):
    """For what libraries write by themselves: usage errors, warnings and tracebacks."""

    def write(self, text: str) -> int:
        super().write(masked(text) if isinstance(text, str) else text)
        return len(text)


def open_streams() -> None:
    """A stream that was closed counts as /dev/null, which also keeps a socket from getting its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            null = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(null, True)
            setattr(sys, name, os.fdopen(null, mode, closefd=False))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    raw = io.FileIO(sys.stderr.fileno(), "w", closefd=False)
    sys.stderr = MaskedStream(raw, sys.stderr.encoding, "backslashreplace", write_through=True)


def printable(text: str) -> str:
    """Text from a cluster or a log, with its secrets masked, and whatever would command a terminal spelt out."""
    return spelt_out(masked(text))


def spelt_out(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    _write(sys.stderr, as_invoked(printable(message)) + "\n")


def show(result: str, end: str = "\n") -> None:
    _write(sys.stdout, as_invoked(masked(result)) + end)


def show_report(rendered: str) -> None:
    """For a report that was masked field by field."""
    _write(sys.stdout, as_invoked(rendered))


def show_verbatim(result: str, end: str = "\n") -> None:
    """Only for output whose purpose is its exact value."""
    _write(sys.stdout, result + end)


def _write(stream: TextIO, text: str) -> None:
    """A reader that has had enough, such as `head`, stops no run and changes no exit code."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would try again at its exit
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise OSError(f"cannot write the output: {error.strerror}") from None
