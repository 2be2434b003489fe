"""The cluster's time. Ages are reckoned by it, since a laptop's clock may be minutes off."""

import contextlib
import time
from email.utils import parsedate_to_datetime

AGREES_SECONDS = 5  # within this our own clock is the finer one: a Date header has whole seconds, and arrives late


class Clock:
    def __init__(self) -> None:
        self._offset: float | None = None

    def note(self, date: str) -> None:
        """An answer's Date header. The one that was least delayed counts."""
        with contextlib.suppress(ValueError, OverflowError):
            offset = parsedate_to_datetime(date).timestamp() - time.monotonic()
            self._offset = offset if self._offset is None else max(self._offset, offset)

    def now(self) -> float:
        ours = time.time()
        theirs = ours if self._offset is None else time.monotonic() + self._offset
        return ours if abs(theirs - ours) < AGREES_SECONDS else theirs
