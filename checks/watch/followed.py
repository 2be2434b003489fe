"""What the watcher remembers of one job, and when it looks at that job again."""

import math
from dataclasses import dataclass, field

from seatrial.checks.harness.patience import Patience
from seatrial.checks.watch.causes import Found
from seatrial.checks.watch.incidents import SETTLE_SECONDS, Incident
from seatrial.checks.watch.items import Item
from seatrial.checks.watch.state import Cause
from seatrial.kube import Resource
from seatrial.kube.selectors import Term
from seatrial.workloads import State, Workload

NEVER = math.inf
HOLD_SECONDS = 20.0  # for which an error must last, since a healthy job may wait a moment for a node or an image
AFTER_A_CHANGE_SECONDS = 5.0  # changes come in bursts
LEAST_GAP_SECONDS = 10.0  # between looks that changes bring about
HEAD_START_SECONDS = 120.0  # of those over the looks that are only due by the clock
FREE_INCIDENTS, INCIDENT_GAP_SECONDS = 3, 30.0  # a job that crashes in a loop gets no more


@dataclass(kw_only=True, slots=True, eq=False)
class Followed:
    kind: Workload
    namespace: str
    name: str
    item: Item
    phase: State  # as its operator says
    is_deleted: bool = False
    generation: int = 0
    selectors: list[list[Term]] = field(default_factory=list)
    parent: Resource | None = None  # the kind of the job that it runs for, as a JobSet does for a TrainJob
    wrappers: frozenset[str] = frozenset()  # their uids
    gone_at: float = NEVER

    # By the last look
    state: str = "unknown"
    gpus: int = 0
    nodes: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()
    suspected: dict[str, float] = field(default_factory=dict)  # since when, by the key of each finding
    explained: frozenset[str] = frozenset()  # the keys that a glance may find without calling for a full look
    has_recalled: bool = False  # its saved evidence has been read
    has_failed_us: bool = False  # the engine has failed on it, and that has been said

    # The next look
    is_busy: bool = False
    looked_at: float = -NEVER
    fully_looked_at: float = -NEVER
    timer_at: float = NEVER
    changed_at: float = NEVER
    full_at: float = NEVER
    incident: Incident | None = None
    incidents: int = 0
    incident_at: float = -NEVER

    @property
    def title(self) -> str:
        return f"{self.kind.word}/{self.name}"

    @property
    def has_ended(self) -> bool:
        return self.phase in ("succeeded", "failed")

    @property
    def due(self) -> float:
        if self.incident:
            return self.incident.not_before
        return self.full_at if self.full_at < NEVER else min(self.timer_at, self.changed_at)

    @property
    def priority(self) -> float:
        """The lowest goes first. A look that is due by the clock waits only so long for the others."""
        if self.full_at < NEVER:
            return self.full_at - 2 * HEAD_START_SECONDS
        return min(self.timer_at, self.changed_at - HEAD_START_SECONDS)

    def touch(self, now: float) -> None:
        self.changed_at = min(self.changed_at, max(now + AFTER_A_CHANGE_SECONDS, self.looked_at + LEAST_GAP_SECONDS))

    def may_have_incident(self, now: float) -> bool:
        if self.phase != "failed" and (self.is_deleted or self.gone_at < NEVER):  # its ranks fail as they are stopped
            return False
        if now > self.gone_at + SETTLE_SECONDS:  # the pod is of a new job with the same name
            return False
        return self.incidents < FREE_INCIDENTS or now > self.incident_at + INCIDENT_GAP_SECONDS

    def ripe(self, found: list[Found], now: float, *, is_full: bool, is_final: bool, patience: Patience) -> list[Found]:
        """Those to report. It asks for a full look at the time when the others will have lasted long enough.

        What `is_final` cannot pass, as when a container has failed.
        """
        keys = {each.key for each in found}
        if found and not is_full and keys <= self.explained:
            return []
        ripe, waiting, times = [], {}, []
        # A full look may name the cause of what a glance has seen, and so under another id.
        earliest = min(self.suspected.values(), default=now)
        for each in found:
            is_error = each.finding.severity == "error"
            since = self.suspected.get(each.key, earliest if is_error and is_full else now)
            hold = HOLD_SECONDS * patience.factor if is_error else patience.progress
            if is_final and is_error:
                hold = 0
            if is_full and now >= since + hold:
                ripe.append(each)
            else:
                waiting[each.key] = since
                times.append(since + hold)
        self.explained = frozenset((keys | self.suspected.keys()) - waiting.keys() if ripe else ())
        if is_full or not found:
            findings = (each.finding for each in ripe)
            self.causes = tuple(Cause(id=each.id, owner=each.owner, severity=each.severity) for each in findings)
        self.suspected, self.full_at = waiting, min(times, default=self.full_at)
        return ripe
