"""Whether a stack may be installed on a cluster. The preview stops on any finding."""

import datetime
from collections.abc import Mapping, Sequence

from seatrial.checks.engine.ranking import causes
from seatrial.checks.preflight import queues
from seatrial.checks.preflight.inventory import Inventory, inventory
from seatrial.checks.preflight.proposal import Proposal
from seatrial.checks.preflight.rules import INSTALL_RULES
from seatrial.checks.preflight.team_jobs import TeamState
from seatrial.checks.report.results import Finding
from seatrial.errors import SeatrialError
from seatrial.kube import Kube
from seatrial.settings import Settings


def find(
    cluster: Inventory,
    settings: Settings,
    stack: str,
    teams: Mapping[str, TeamState] | None = None,
    unadmitted: Mapping[str, Sequence[str]] | None = None,
) -> tuple[Finding, ...]:
    today = datetime.datetime.now(datetime.UTC).date()
    proposal = Proposal(
        stack=stack, settings=settings, cluster=cluster, teams=teams or {}, unadmitted=unadmitted or {}, today=today
    )
    # A rule that raises is not caught: an update must not go ahead unchecked.
    return causes([(rule, claim) for rule in INSTALL_RULES for claim in rule.judge(proposal)])


def require_none(kube: Kube, settings: Settings, stack: str, teams: Mapping[str, TeamState]) -> None:
    lines = []
    for finding in find(inventory(kube), settings, stack, teams, queues.unadmitted(kube, settings)):
        lines += [
            f"{finding.summary} [{finding.id}]",
            *(f"  {each}" for each in finding.evidence),
            f"  Fix: {finding.fix}",
        ]
    if lines:
        raise SeatrialError("\n".join(["this stack does not fit the cluster, so nothing was changed.", *lines]))
