"""Tables of what other programs say when they fail, with what each message means and what to do about it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from seatrial.checks.report.results import Confidence


class Known(NamedTuple):
    pattern: str  # it matches in any case
    cause: str  # a clause
    fix: str
    confidence: Confidence = "certain"

    def found_in(self, message: str) -> re.Match[str] | None:
        return re.search(self.pattern, message, re.IGNORECASE | re.DOTALL)

    def read(self, message: str, **names: str) -> "Known":
        """`names` and the pattern's named groups fill the {fields} of its cause and its fix."""
        found = self.found_in(message)
        values = names | (found.groupdict() if found else {})
        return self._replace(cause=self.cause.format(**values), fix=self.fix.format(**values))


def first_match(table: Iterable[Known], message: str) -> Known | None:
    return next((known for known in table if known.found_in(message)), None)


def look_up(table: Iterable[Known], message: str, **names: str) -> Known | None:
    known = first_match(table, message)
    return known.read(message, **names) if known else None


def with_cause(symptom: str, known: Known | None) -> str:
    """A finding's summary."""
    return f"{symptom}: {known.cause}." if known else f"{symptom}."
