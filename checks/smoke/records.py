"""What a snapshot holds about the jobs that `check` submits."""

from typing import Any, Generic, NotRequired, TypeVar

from typing_extensions import TypedDict

from seatrial import workloads
from seatrial.checks.cluster.scheduler import UnscheduledPod
from seatrial.checks.harness.run import NotObserved
from seatrial.checks.jobs.failure import Failure
from seatrial.checks.jobs.records import Container, Facts, JobRecord, Pod
from seatrial.workloads.records import TRIAL_RANKS

Result = TypeVar("Result")


class RuntimeRecord(TypedDict):
    runtime: str  # as "clustertrainingruntime/NAME"
    namespace: str  # of the jobs that would use it
    flaw: str
    is_ours: bool  # the stack installed it


class RankResult(TypedDict):
    """What a rank of a framework's job has learnt, and what a single process learns from the same data."""

    rank: int
    world_size: int
    losses: list[float]
    weights: list[float]
    single_process_weights: list[float]


class SmokeJob(JobRecord, Generic[Result]):
    """The record of any job, and what only ours have."""

    container: str  # the one that runs the rank in each pod
    results: dict[str, Result]  # by pod, what its rank printed at the end
    one_node: bool  # only one node could take it
    expected_pods: NotRequired[int]  # only if it should have more than its ranks
    runtime: NotRequired[str]  # from which its pods come
    image_from: NotRequired[RuntimeRecord]  # if it runs that runtime's image, and not ours
    facts: NotRequired[Facts]  # read only if it did not train


class Submitted(TypedDict, Generic[Result]):
    """What both checks observe. Bundles of the first release lack some of the keys."""

    jobs: list[SmokeJob[Result]]
    flawed_runtimes: NotRequired[list[RuntimeRecord]]  # no job was submitted on these
    compared: NotRequired[dict[str, str]]  # by namespace that got no job, the one like it that did
    untested: NotRequired[dict[str, str]]
    incomplete: NotRequired[dict[str, str]]


def note_gap(seen: Submitted[Any], what: str, error: Exception) -> None:
    """Records why a job could not be tried."""
    if isinstance(error, NotObserved) and error.outcome == "skipped":
        seen["untested"][what] = str(error)
    else:
        seen["incomplete"][what] = str(error)


def kind_name(job: JobRecord) -> str:
    return str(job["job"]["kind"])


def namespace_of(job: JobRecord) -> str:
    return str(job["job"]["metadata"]["namespace"])


def expected_pods(job: SmokeJob[Any]) -> int:
    return job.get("expected_pods", TRIAL_RANKS)


def ranks(job: SmokeJob[Any]) -> list[Pod]:
    """Empty unless the operator made all its pods."""
    return job["pods"] if len(job["pods"]) >= expected_pods(job) else []


def nodes_of(job: JobRecord) -> list[str]:
    return sorted({pod["node"] for pod in job["pods"] if pod["node"]})


def results(job: SmokeJob[Result]) -> list[Result]:
    """Empty unless every rank gave one."""
    names = [pod["name"] for pod in ranks(job)]
    return [job["results"][name] for name in names] if job["results"].keys() >= set(names) else []


def rank_container(job: SmokeJob[Any], pod: Pod) -> Container:
    return {each["name"]: each for each in pod["containers"]}[job["container"]]


def unstarted(job: SmokeJob[Any]) -> list[Pod]:
    """Where the operator waits for its pods' probes, one that is not Ready has not started either."""
    needs_ready, found = workloads.any_kind_of(job["job"]).adds_probes, []
    for pod in ranks(job):
        container = rank_container(job, pod)
        if not container["ending"] and (not container["running_since"] or (needs_ready and not pod["ready"])):
            found.append(pod)
    return found


def unscheduled(seen: Submitted[Any]) -> list[UnscheduledPod]:
    """Not those of a job that lacks pods, since nobody waited for the ones that it has."""
    unplaced = (pod for job in seen["jobs"] for pod in ranks(job) if not pod["node"])
    return [
        {"name": pod["name"], "scheduler": pod["scheduler"]}
        for pod in unplaced
        if pod["unschedulable"] is None and not pod["gates"] and not pod["reason"]
    ]


def crashed(job: SmokeJob[Any]) -> list[Failure]:
    """The ranks that ended with an error or without a result, the first to end first."""
    found = []
    for pod in ranks(job):
        container = rank_container(job, pod)
        ending = container["ending"]
        if ending and (ending["exitCode"] or pod["name"] not in job["results"]):
            found.append(Failure(pod, container, ending))
    return sorted(found, key=lambda failure: failure.at)
