"""The head, the workers and the submitter in the record of a RayJob or a RayCluster. Other jobs have none."""

from collections.abc import Iterator

from seatrial import meshes, workloads
from seatrial.checks.jobs.logs import ray_lines
from seatrial.checks.jobs.records import Container, JobRecord, Log, Pod
from seatrial.workloads import ray_groups
from seatrial.workloads.ray import GCS_WAIT_CONTAINER, SUBMITTER, SUBMITTER_CONTAINER, RayKind
from seatrial.workloads.ray_groups import HEAD, Group


def is_ray(record: JobRecord) -> bool:
    return isinstance(workloads.any_kind_of(record["job"]), RayKind)


def groups_in(record: JobRecord) -> list[Group]:
    kind = workloads.any_kind_of(record["job"])
    return kind.groups(record["job"]) if isinstance(kind, RayKind) else []


def _newest_first(record: JobRecord) -> list[Pod]:
    pods = [pod for pod in record["pods"] if not pod["deleted"]] if is_ray(record) else []
    return sorted(pods, key=lambda pod: pod["created"], reverse=True)


def _is_submitter(pod: Pod) -> bool:
    """On a shared cluster a RayJob may have no template from which to know that role."""
    return pod["role"] in (SUBMITTER, "") and any(kind == "Job" for kind, _ in pod["owners"])


def nodes_in(record: JobRecord) -> list[Pod]:
    """The head, and then the workers."""
    pods = (pod for pod in _newest_first(record) if not _is_submitter(pod))
    return sorted(pods, key=lambda pod: pod["role"] != HEAD)


def head_in(record: JobRecord) -> Pod | None:
    return next((pod for pod in nodes_in(record) if pod["role"] == HEAD), None)


def first_container(pod: Pod) -> Container:
    """The one in which KubeRay starts Ray or the submitter. A mesh may have put its proxy before it."""
    regular = [each for each in pod["containers"] if each["name"] in pod["mesh"]["containers"]]
    return min(regular, key=lambda each: each["name"] in meshes.PROXIES)


def submitter_in(record: JobRecord) -> tuple[Pod, Container] | None:
    """The latest. It has a pod of its own, or is a sidecar of the head."""
    for pod in _newest_first(record):
        if _is_submitter(pod):
            return pod, first_container(pod)
        if sidecar := next((each for each in pod["containers"] if each["name"] == SUBMITTER_CONTAINER), None):
            return pod, sidecar
    return None


def submitter_log(record: JobRecord) -> Log:
    submitter = submitter_in(record)
    return submitter[1].get("log", submitter[1].get("ended_log", [])) if submitter else []


def waiting_workers(record: JobRecord) -> Iterator[tuple[Pod, Container]]:
    """Each with the init container in which KubeRay has it wait for the head's GCS."""
    for pod in nodes_in(record):
        yield from ((pod, c) for c in pod["containers"] if c["name"] == GCS_WAIT_CONTAINER and c["running_since"])


def unanswered_submitter(record: JobRecord) -> tuple[Pod, Container, str] | None:
    """If it waits for the head's dashboard or has given up on it, with the line in which it says so."""
    submitter, log = submitter_in(record), submitter_log(record)
    line = ray_lines.latest(log[-1:], ray_lines.WAITS_FOR_DASHBOARD) or ray_lines.latest(log, ray_lines.CANNOT_SUBMIT)
    return (*submitter, line) if submitter and line else None


def dialling_head(record: JobRecord) -> Iterator[tuple[Pod, int]]:
    """The pods that have yet to reach the head, each with the port that it dials."""
    head = next((group for group in groups_in(record) if group.is_head), None)
    if not head:
        return
    for pod, _ in waiting_workers(record):
        yield pod, head.port("port", ray_groups.GCS_PORT)
    if (unanswered := unanswered_submitter(record)) and _is_submitter(unanswered[0]):
        yield unanswered[0], ray_groups.dashboard_port(head)
