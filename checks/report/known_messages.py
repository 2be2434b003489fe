"""Tables of what other programs say when they fail, with what each message means and what to do about it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from seatrial.checks.report.results import Confidence


class Known(NamedTuple):
    pattern: str
    cause: str  # a clause
    fix: str
    confidence: Confidence = "certain"


def look_up(table: Iterable[Known], message: str, **names: str) -> Known | None:
    """The first entry that matches, in any case. `names` and the pattern's named groups fill its {fields}."""
    for known in table:
        if found := re.search(known.pattern, message, re.IGNORECASE | re.DOTALL):
            values = names | found.groupdict()
            return known._replace(cause=known.cause.format(**values), fix=known.fix.format(**values))
    return None


def with_cause(symptom: str, known: Known | None) -> str:
    """A finding's summary."""
    return f"{symptom}: {known.cause}." if known else f"{symptom}."
