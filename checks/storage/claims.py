"""The persistent volume claims that the replicas of running jobs share."""

from collections import defaultdict
from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial import workloads
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.rights import TEAMS, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import reads
from seatrial.checks.harness.pod_records import PodState
from seatrial.checks.harness.run import Run
from seatrial.checks.redaction.gate import learn
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.kube import CLAIMS, PODS
from seatrial.kube.objects import labels_of, name_of
from seatrial.names import RUN_LABEL


class MountedClaim(TypedDict):
    claim: str
    job: str
    namespace: str
    modes: list[str]
    pods: list[PodState]  # those of the job that mount it


class Seen(TypedDict):
    claims: list[MountedClaim]


def observe(run: Run) -> Seen:
    """Reads the claims that the pods of unfinished jobs mount, to find a ReadWriteOnce claim that two nodes need."""
    return Seen(claims=[claim for namespace in run.namespaces for claim in _mounted_claims(run, namespace)])


def _mounted_claims(run: Run, namespace: str) -> list[MountedClaim]:
    users: dict[tuple[str, str], list[PodState]] = defaultdict(list)  # by job and claim
    for pod in run.kube.items(PODS, namespace, fields=reads.UNFINISHED):
        job = next(filter(None, (labels_of(pod).get(kind.job_label) for kind in workloads.OPERATOR_KINDS)), None)
        if not job or RUN_LABEL in labels_of(pod):
            continue
        learn(pod)
        for volume in pod["spec"].get("volumes", []):
            if claim := volume.get("persistentVolumeClaim"):
                users[job, claim["claimName"]].append(reads.state_of(pod))
    if not users:
        return []
    modes = {name_of(claim): claim["spec"]["accessModes"] for claim in run.kube.items(CLAIMS, namespace)}
    return [
        MountedClaim(claim=claim, job=job, namespace=namespace, modes=modes[claim], pods=pods)
        for (job, claim), pods in users.items()
        if claim in modes
    ]


def summarize(seen: Seen) -> str:
    return f"{counted(len(seen['claims']), 'claim')} in use by jobs"


CHECK = Check(
    id="storage.claims",
    statement="no running job shares a single-node claim",
    observe=observe,
    summarize=summarize,
    rights=(Right(where=TEAMS, resources="persistentvolumeclaims", verbs="list"),),
    order=2,
    only_reads=True,
)


@CHECK.rule("storage.claim-not-shareable", owner="job")
def claim_not_shareable(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """The replicas of a running job share a claim that only one node or pod can mount. This is a warning."""
    for each in seen["claims"]:
        pods, modes = each["pods"], set(each["modes"])
        is_spread = len({pod["node"] for pod in pods}) > 1 or "ReadWriteOncePod" in modes
        if len(pods) > 1 and is_spread and not modes & {"ReadWriteMany", "ReadOnlyMany"}:
            yield Claim(
                subject=f"persistentvolumeclaim/{each['claim']}",
                summary=f"The replicas of {each['job']} in {each['namespace']} share a {listed(sorted(modes))} claim.",
                evidence=at_most(
                    f"{pod['name']} on {pod['node'] or 'no node'}: {pod['trouble'] or 'Running'}" for pod in pods
                ),
                fix="Give the job a ReadWriteMany claim, or each replica one of its own.",
                confidence="certain",
                severity="warning",
            )
