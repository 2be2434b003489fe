"""The rule that is shared by the checks whose pods go through a scheduler."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from typing_extensions import TypedDict

from seatrial.checks.cluster.control_plane import CONTROL_PLANE
from seatrial.checks.cluster.leases import SCHEDULER, describe_lapse, how_to_start
from seatrial.checks.engine.check import Group
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.pod_records import NO_SCHEDULER, PodRecord
from seatrial.checks.report.wording import listed

DEFAULT_SCHEDULER = "default-scheduler"


class UnscheduledPod(TypedDict):
    """A pod that no scheduler has looked at."""

    name: str
    scheduler: str | None


SCHEDULED = Group[list[UnscheduledPod]]()


def unscheduled(pods: Iterable[PodRecord]) -> list[UnscheduledPod]:
    return [{"name": pod["name"], "scheduler": pod["scheduler"]} for pod in pods if pod["reason"] == NO_SCHEDULER]


@SCHEDULED.rule("cluster.scheduler-silent")
def scheduler_silent(seen: dict[str, list[UnscheduledPod]], snapshot: Snapshot) -> Iterator[Claim]:
    """No scheduler looks at new pods: it is down, or the pods name a scheduler that does not exist."""
    pod_names: dict[str | None, list[str]] = defaultdict(list)
    checks: dict[str | None, set[str]] = defaultdict(set)
    for check, pods in seen.items():
        for pod in pods:
            pod_names[pod["scheduler"]].append(pod["name"])
            checks[pod["scheduler"]].add(check)
    control_plane = CONTROL_PLANE.seen(snapshot)
    leader = control_plane["leaders"].get(SCHEDULER) if control_plane else None
    for scheduler, names in pod_names.items():
        evidence, proof = [f"{listed(names)}: no node, no PodScheduled condition and no event"], []
        if scheduler == DEFAULT_SCHEDULER:
            fix = how_to_start(SCHEDULER, leader)
            if leader and leader["has_lapsed"]:
                proof = [describe_lapse(SCHEDULER, leader)]
        else:
            fix = f"Start {scheduler}, or remove what names it: the operator's gang scheduling flag, or a webhook."
        yield Claim(
            subject=f"scheduler/{scheduler}",
            summary=f"The scheduler {scheduler} does not look at new pods.",
            evidence=[*evidence, *proof],
            fix=fix,
            confidence="certain" if proof else "likely",
            takes=[Loss.SCHEDULING],
            lacks=[Loss.SERVER, *Loss.ETCD.on(CLUSTER)],
            checks=sorted(checks[scheduler]),
        )
