"""What the preflight rules judge: a stack's settings, and the cluster that they are about to be applied to."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seatrial.checks.preflight.inventory import Inventory
from seatrial.checks.preflight.team_jobs import TeamState
from seatrial.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Proposal:
    stack: str
    settings: Settings
    cluster: Inventory
    teams: Mapping[str, TeamState]  # by namespace, as they are before the update
    unadmitted: Mapping[str, Sequence[str]]  # by namespace, the running jobs that the stack's Kueue would stop
    today: datetime.date

    def own_workloads(self, part: str) -> list[str]:
        """The part's workloads that this stack installed."""
        return [each["where"] for each in self.cluster["workloads"].get(part, []) if each["stack"] == self.stack]

    def foreign_workloads(self, part: str, provider: str | None = None) -> list[str]:
        """The part's workloads that someone else installed."""
        return [
            f"{each['where']}, of stack {each['stack']}" if each["stack"] else each["where"]
            for each in self.cluster["workloads"].get(part, [])
            if each["stack"] != self.stack and provider in (None, each.get("provider"))
        ]
