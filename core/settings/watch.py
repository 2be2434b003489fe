"""The settings of the installed watcher."""

import re

from seatrial.errors import UsageError

UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400}
INTERVAL = "a time of one minute or more, such as 30m, 6h or 1d"


def _seconds(text: str) -> int:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,3})([mhd])", text)):
        raise ValueError(f"is not {INTERVAL}")
    return int(found[1]) * UNIT_SECONDS[found[2]]


def _an_interval(text: str) -> str:
    _seconds(text)
    return text


def interval_seconds(text: str) -> int:
    """For the flag --check-every."""
    try:
        return _seconds(text)
    except ValueError:
        raise UsageError(f"--check-every takes {INTERVAL}") from None
