"""The watcher's rights, which `seatrial rbac watch` prints and a stack grants."""

from dataclasses import replace

from seatrial.checks.engine.rights import CLUSTER, TEAMS, TO_START, Right
from seatrial.checks.engine.table import all_checks
from seatrial.checks.jobs.rights import TO_DIAGNOSE
from seatrial.checks.watch.rights import TO_WATCH

# A node has no namespace, so Kubernetes keeps the Events about it in `default`.
TO_REPORT_NODES = Right(where="default", resources="events", verbs="create patch")


def to_watch(*, everywhere: bool) -> list[Right]:
    """It reads what `why` does with no --probe, and writes only Events."""
    rights = [*TO_START, *TO_DIAGNOSE, *TO_WATCH]
    rights += [right for check in all_checks().values() if check.only_reads for right in check.rights]
    if everywhere:
        return [replace(right, where=CLUSTER) if right.where == TEAMS else right for right in rights]
    return [*rights, TO_REPORT_NODES]


def to_check() -> list[Right]:
    return [*TO_START, *(right for check in all_checks().values() for right in check.rights)]
