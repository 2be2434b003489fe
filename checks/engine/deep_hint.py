"""A finding that is only likely says when a look at the nodes could settle it."""

from dataclasses import replace

from seatrial.checks.engine.links import Loss, resolved
from seatrial.checks.engine.rule import Claim, Claims
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.table import HOSTS

HINT = "Checking again with --deep can settle this, since it reads the nodes themselves."
SEEN_ON_NODES = {
    Loss.POD_ADDRESSES,
    Loss.TRAFFIC,
    Loss.LOCAL_TRAFFIC,
    Loss.RANDOM_PORTS,
    Loss.LARGE_PACKETS,
    Loss.SPEED,
    Loss.SERVICES,
    Loss.NAMES,
    Loss.DEVICES,
    Loss.VOLUMES,
    Loss.REGISTRY,
}


def with_deep_hints(claims: Claims, snapshot: Snapshot) -> Claims:
    if HOSTS in snapshot.checks and snapshot.checks[HOSTS].outcome != "skipped":
        return claims
    return [(rule, replace(each, fix=f"{each.fix} {HINT}") if _may_settle(each) else each) for rule, each in claims]


def _may_settle(claim: Claim) -> bool:
    if claim.confidence == "certain" or claim.snippet or not claim.subject.startswith(("node/", "cluster")):
        return False
    links = resolved([*claim.takes, *claim.lacks], claim.subject)
    return any(link.loss in SEEN_ON_NODES and link.subject == claim.subject for link in links)
