"""What a running watcher tells of itself, for its metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from seatrial.checks.report.results import Owner, Severity

# Those of `why`, and "unknown" for a job that has not been looked at yet, or on which the engine failed.
STATES = ("unknown", "queued", "suspended", "starting", "running", "training", "stuck", "failed", "succeeded")


@dataclass(frozen=True, kw_only=True)
class Cause:
    id: str
    owner: Owner
    severity: Severity


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    namespace: str
    title: str  # as KIND/NAME
    state: str  # one of STATES
    gpus: int  # that its pods hold
    causes: tuple[Cause, ...] = ()  # those that were reported, and still hold


@dataclass(frozen=True, kw_only=True)
class Status:
    jobs: tuple[JobStatus, ...] = ()
    suspect_nodes: tuple[str, ...] = ()  # on which different jobs keep failing
    reported: Mapping[Cause, int] = field(default_factory=dict)  # how often each was, since the watcher started
    is_synced: bool = False  # the first lists have been read
    is_connected: bool = False  # every watch that the API server allows is open, or has just been
    seconds_since_tick: float = 0  # its loop ticks several times a second, also during an outage
    seconds_behind: float = 0  # by which the most overdue look at a job is late
    errors: int = 0  # looks that failed, and Events and bundles that could not be written
    evidence_bytes: int = 0
