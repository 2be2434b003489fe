"""How long `check` and `why` wait for a cluster before they call it broken. `--patience` scales all of it."""

from dataclasses import asdict, dataclass, field, fields
from functools import cache
from typing import Any

from seatrial.errors import UsageError

LEAST_FACTOR, MOST_FACTOR = 0.1, 20


def _at_least(seconds: float) -> Any:
    """A wait that no factor shortens, since a healthy cluster may need all of it."""
    return field(default=seconds, metadata={"least": seconds})


@dataclass(frozen=True)
class Patience:
    """All but the factor are in seconds."""

    factor: float = 1

    # Probes
    connection: float = 8  # rules and records take a moment to reach every node
    new_service: float = 15  # beyond those two, since GKE's kube-proxy writes its rules at most every 10 s
    retest: float = 2
    size_search: float = _at_least(8)  # for the largest packet that passes
    new_policy: float = _at_least(6)
    upstream: float = _at_least(8)  # CoreDNS tries a resolver for 6 s before it logs an error
    endpoints: float = 30
    answer: float = _at_least(60)  # to one question to a probe
    kubelet_config: float = 5
    host_command: float = _at_least(20)

    # The control plane
    lease_renewal: float = _at_least(5)  # a leader renews every 2 s
    controllers: float = _at_least(15)  # after `grace`, for kube-controller-manager to look at a new Job

    # Our pods
    pod_start: float = 45
    stall: float = 10  # with no pod making progress
    overtime: float = _at_least(120)  # the most by which a wait grows while other pods of the run make progress
    image_pull: float = _at_least(900)  # a first pull is no fault, and a PyTorch image is several GB
    pod_lifetime: float = _at_least(1800)
    binding: float = 120  # of a claim
    mounting: float = 150  # a kubelet says nothing for two minutes of a server that does not answer
    provisioning: float = _at_least(900)  # by a cloud that is seen to be at work on a new file system
    gpu_driver: float = _at_least(600)  # for a cloud's new node to get one
    quota: float = _at_least(3)  # to give back the GPUs of a pod that has ended

    # Our jobs
    webhook: float = 3  # a dropped connection is no outage, nor is kube-proxy's lag behind a new pod
    operator_cache: float = _at_least(5)
    creation: float = 20  # of a job's pods
    doomed_creation: float = 5  # when the operator is seen to be down, to watch another namespace, or to lack an API
    adaptdl_creation: float = _at_least(150)  # its allocator plans once a minute
    takeover: float = _at_least(30)  # a new operator is Ready, and idle until its predecessor's lease has lapsed
    rank_start: float = _at_least(90)  # a worker waits for the master's name, which DNS may deny for 30 s
    training: float = 120

    # Users' jobs
    grace: float = _at_least(5)  # for a controller to look at a new object
    busy_operator: float = 30  # it takes jobs in turn, and a sweep submits many at once
    slow_operator: float = 120  # one that has touched the job, and has not made all its pods
    master_name: float = _at_least(60)  # a DNS server may deny a new name from its cache for 30 s
    rendezvous: float = 30
    progress: float = 60  # the least time for which a line of progress counts as current
    silence: float = 600
    complaint: float = _at_least(30)  # for a warning about a new pod to pass
    overdue: float = _at_least(60)  # for a step that usually takes a moment
    first_step: float = _at_least(120)  # for a rank to say anything, which imports alone can put off for a minute
    preparation: float = _at_least(300)  # for an init container, or a rank before its first step, to say nothing
    checkpoint: float = _at_least(300)  # for the first one that a log announces. With GPUs, the next one counts.
    long_activity: float = _at_least(1800)  # for the first evaluation, compilation or download that it announces
    logs_of_one_job: float = _at_least(10)
    logs_of_all_jobs: float = _at_least(2)
    exec_in_rank: float = _at_least(30)  # for the inspector to start in a rank's container, or to answer
    one_log: float = _at_least(5)

    @classmethod
    @cache
    def scaled(cls, factor: float) -> "Patience":
        if not LEAST_FACTOR <= factor <= MOST_FACTOR:
            raise UsageError(f"--patience takes a factor from {LEAST_FACTOR} to {MOST_FACTOR}, not {factor:g}")
        usual = asdict(cls())
        return cls(**{each.name: max(usual[each.name] * factor, each.metadata.get("least", 0)) for each in fields(cls)})
