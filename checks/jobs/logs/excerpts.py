"""Which lines of a long log the rules need, and the time of each state of a progress bar."""

import re
from collections.abc import Callable
from itertools import islice, pairwise

from seatrial.checks.jobs.logs import (
    activity,
    crashes,
    fatal_errors,
    known_errors,
    log_patterns,
    losses,
    process_groups,
    ray_lines,
    tables,
    tracebacks,
)
from seatrial.checks.jobs.records import Log

LAST_LINES, KNOWN_LINES = 25, 8
RUNTIME_BUFFER = 16 << 10  # containerd writes a line that has not ended in pieces of this size
ELAPSED = re.compile(r"[\[ ](?:(\d+):)?(\d\d):(\d\d)[<,]")


def needed(log: Log, *, has_failed: bool) -> Log:
    """The last lines, and before them the earlier lines that some rule reads."""
    log = tables.labelled(log)
    earlier = log[:-LAST_LINES]
    kept = {
        *_latest(earlier, known_errors.KNOWN.search, KNOWN_LINES),
        *_latest(earlier, log_patterns.LOST_PEER.search, 2),
        *_latest(earlier, activity.is_progress, 3),
        *_latest(earlier, lambda line: "loss" in losses.readings_in(line), 1),
        *_latest(earlier[-1:], tracebacks.SURVIVED.match, 1),
        *process_group_line(earlier),
        *ray_lines.needed(earlier),
    }
    if divergence := losses.divergence_in(log):
        kept.update(divergence.readings[:1], divergence.readings[-3:], filter(None, [divergence.last_finite]))
    if crash := crashes.crash_in(log):
        kept.update(crash.evidence)
    if (has_failed or crash) and (error := fatal_errors.fatal_error_in(log)):
        kept.update(log[index] for index in error.kept)
    if (program := ray_lines.of_failed_program(log)) and (error := fatal_errors.fatal_error_in(program)):
        kept.update(program[index] for index in error.kept)
    if thread := fatal_errors.dead_helper_in(log):
        kept.update(log[index] for index in thread.kept)
    return [entry for entry in dict.fromkeys(earlier) if entry in kept] + log[-LAST_LINES:]


def _latest(log: Log, is_wanted: Callable[[str], object], most: int) -> Log:
    return list(islice((entry for entry in reversed(log) if is_wanted(entry[1])), most))


def process_group_line(log: Log) -> Log:
    """The line that best shows which process group the rank has joined, if there is one."""
    membership = process_groups.largest_in([line for _, line in log])
    return [entry for entry in log if membership and entry[1] == membership.line][:1]


def progress_bar_states(at: float, line: str) -> Log:
    """The last states of a line that draws over itself, as a progress bar does.

    The kubelet stamps a line once, when its first piece is written, so the bar's own clock dates what came later.
    """
    last = line.rsplit("\r", 3)[-3:]
    later = line.encode(errors="replace")[RUNTIME_BUFFER:].decode(errors="ignore").split("\r")[1:]
    clocks = [(_seconds(found), part) for part in later if (found := ELAPSED.search(part[:400]))]
    if len(clocks) < 2:
        return [(at, part) for part in last]
    dated: Log = []
    for (before, _), (now, part) in pairwise(clocks):
        at += now - before if now >= before else now  # each epoch's bar starts from zero
        dated.append((at, part))
    # A state from one buffer ago is kept too, since it shows how long the log pauses.
    ago = max(len(dated) - RUNTIME_BUFFER // len(dated[-1][1].encode()), 0)
    return [dated[ago], *dated[ago + 1 :][-3:]]


def _seconds(clock: re.Match[str]) -> int:
    return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + int(clock[3])
