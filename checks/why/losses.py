"""What a rank's log says of its training loss."""

import re
from collections import defaultdict
from dataclasses import dataclass

from seatrial.checks.why.activity import Log

NOT_FINITE = r"[-+]?(?:nan|inf(?:inity)?)(?![a-z])"
HINT = re.compile("nan|inf(?!o)|finite")
READING = re.compile(
    r"(?i)(?<![\w/.-])(?P<name>(?:(?:val|valid|validation|eval|test|best|min|lowest) )?"
    r"[\w/.-]{0,60}?loss(?:[_/][\w/]{1,40}+)?)"
    r"(?: (?:at|for|in|on) \w+ \d+)?(?: value)?[\"']?\s*+(?:[:=]|is|was|of|became)?\s*+[\"'\[(]*(?:[\w.]{1,20}+\(\[?)?"
    rf"(?P<value>{NOT_FINITE}|[-+]?\.?\d[\d.]*)"
)
ANNOUNCED = re.compile(r"(?i)\b(nan|inf|non-?finite) loss (detected|encountered|at|during)\b")
# Transformers' Trainer leaves such losses out of its average, and logs 0.0.
FILTERED = re.compile(rf"(?i)\Wloss\W+0(\.0+)?[\"']?,.*grad_norm\W+{NOT_FINITE}")
NOT_OF_TRAINING = re.compile(r"(?i)(?<![a-z])(val|valid|validation|eval|test|best|min|lowest|scale|scaler)(?![a-z])")
TOTAL = re.compile(r"(?i)((train|training|total)[_/.-]?)?loss([_/](train|total|step))?")


@dataclass(frozen=True)
class Divergence:
    """A loss that was not finite in its latest readings."""

    readings: Log  # since it was last finite
    last_finite: tuple[float, str] | None


def readings_in(line: str) -> dict[str, bool]:
    """Of each training loss in the line, by name, whether it is finite."""
    if "loss" not in line.lower():
        return {}
    if FILTERED.search(line):
        return {"loss": False}
    found: dict[str, bool] = {}
    for reading in READING.finditer(line):
        if not NOT_OF_TRAINING.search(reading["name"]):
            name = "loss" if TOTAL.fullmatch(reading["name"]) else reading["name"]
            found.setdefault(name, not re.match(f"(?i){NOT_FINITE}", reading["value"]))
    if not found and ANNOUNCED.search(line):
        return {"loss": False}
    return found


def divergence_in(log: Log) -> Divergence | None:
    """A loss that became finite again does not count, since mixed precision skips such steps."""
    if not any(HINT.search(line.lower()) for _, line in log):  # which is much quicker, and most logs have none
        return None
    since_finite: dict[str, Log] = defaultdict(list)
    last_finite = {}
    for at, line in log:
        for name, is_finite in readings_in(line).items():
            if is_finite:
                since_finite[name], last_finite[name] = [], (at, line)
            else:
                since_finite[name].append((at, line))
    # Where the total is logged, a term of it may be undefined for some batches.
    names = ["loss"] if "loss" in since_finite else list(since_finite)
    worst = max(names, key=lambda name: len(since_finite[name]), default="")
    return Divergence(since_finite[worst], last_finite.get(worst)) if since_finite[worst] else None
