"""A message of Kubernetes or of a container runtime, with what it means and what to do about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from seatrial.checks.report.results import Confidence


@dataclass(frozen=True, kw_only=True)
class Reading:
    cause: str
    fix: str


@dataclass(frozen=True, kw_only=True)
class KnownError:
    pattern: str
    cause: str  # this and the fix may hold {place}, and the pattern's named groups
    fix: str
    confidence: Confidence = "certain"

    def read(self, message: str, place: str) -> Reading:
        found = re.search(self.pattern, message)
        words = {**(found.groupdict() if found else {}), "place": place}
        return Reading(cause=self.cause.format(**words), fix=self.fix.format(**words))


def first_match(errors: Iterable[KnownError], message: str) -> KnownError | None:
    return next((error for error in errors if re.search(error.pattern, message)), None)
