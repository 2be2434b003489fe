"""What a snapshot holds about jobs. Bundles store these as JSON, so a key cannot be renamed."""

from datetime import datetime
from typing import NotRequired, cast

from typing_extensions import TypedDict

from seatrial.checks.dns.server import DnsServer
from seatrial.checks.engine.snapshot import Observation, Snapshot
from seatrial.checks.harness.network_policies import BlockingPolicy
from seatrial.checks.jobs.cluster_records import Holder, InstallerFacts, NamespaceFacts, Node
from seatrial.checks.jobs.failure_records import Reach, Setup, Workers
from seatrial.checks.jobs.queue_records import QueueEntry, QueueFacts
from seatrial.checks.ranks.observation import Inspection
from seatrial.checks.report.results import Confidence, Severity
from seatrial.checks.storage.provisioning import UnboundClaim
from seatrial.checks.webhook.injection import MeshFacts
from seatrial.kube import Object
from seatrial.launch import Flaw, Launch

JOBS = "job.objects"  # the id of the observation, which is a `JobsSeen`
NODES_UNREAD = "the room on the nodes"  # a key of `unread`
DEFAULT_SCHEDULER = "default-scheduler"
# Reasons of events
SCALE_UPS = ("TriggeredScaleUp", "Nominated")  # the cluster autoscaler's, and Karpenter's
STOPPING = "Killing"  # the kubelet's, for any container that it stops
NO_SCALE_UP = "NotTriggerScaleUp"
POD_CREATIONS = ("SuccessfulCreate", "SuccessfulCreatePod")

LogLine = tuple[float, str]  # when it was written, and its text
Log = list[LogLine]


class Termination(TypedDict):
    exitCode: int
    reason: str | None
    message: str | None
    startedAt: str | None
    finishedAt: str | None
    is_past: bool  # the container has been restarted since, or waits to be


class Waiting(TypedDict, total=False):
    reason: str
    message: str


class Pace(TypedDict):
    """How a log has advanced so far, in seconds."""

    step: float  # the usual time between two lines of progress
    pause: float  # the longest such time in which the log announced nothing
    announced: dict[str, float]  # by activity, such as "saving", the longest time that it has taken
    stride: int  # by how much its step number usually grows from line to line, or 0 if it has none


class Container(TypedDict):
    name: str
    image: str | None
    init: bool  # false for a native sidecar, which keeps running
    memory: str | None  # its limit
    # Facts about its command. The command itself may hold secrets, and is never kept.
    is_single_node: NotRequired[bool]
    has_unguarded_pipe: NotRequired[bool]
    may_hide_exit: NotRequired[bool]
    only_sleeps: NotRequired[bool]
    ends_in_sleep: NotRequired[bool]
    polls: NotRequired[bool]  # of an init container: it sleeps in a loop until a condition holds
    has_stdin: NotRequired[bool]
    has_post_start: NotRequired[bool]
    pace: NotRequired[Pace]  # only of the container that last logged progress, and only once it has fallen silent
    waiting: Waiting | None
    running_since: str | None
    restarts: int
    ending: Termination | None  # the latest one
    log: NotRequired[Log]  # of its current run; absent if it was not read
    ended_log: NotRequired[Log]  # of the run that failed
    setup: NotRequired[Setup]  # only if it may have crashed


class Constraints(TypedDict):
    """What a pod requires of its node, beside room and its node selector."""

    affinity: Object
    topologySpreadConstraints: list[Object]
    host_ports: list[int]


class Pod(TypedDict):
    name: str
    namespace: str
    uid: NotRequired[str]  # only until its events have been found
    labels: dict[str, str]
    owners: list[tuple[str, str]]  # the kind and the uid of each
    role: str
    node: str | None
    address: str | None
    phase: str
    reason: str
    message: str
    created: str
    deleted: str | None
    finalizers: NotRequired[list[str]]  # only once it has been deleted
    ready: bool
    lost_at: str | None  # when the control plane lost contact with its node
    disrupted: str  # why it is being evicted or preempted
    scheduler: str | None
    gates: list[str]
    unschedulable: str | None  # the scheduler's message
    constraints: NotRequired[Constraints]  # only while it has no node
    nominated: NotRequired[str]  # the node on which the scheduler is making room for it
    gpus: int
    requests: dict[str, int]  # in thousandths
    selector: dict[str, str]
    tolerations: list[Object]
    mesh: MeshFacts
    spares_ports: bool  # its annotations let all traffic between pods bypass Istio's proxy
    bypasses: NotRequired[list[str]]  # the annotations that let some of it do so
    limit_range: str  # what a LimitRange says that it set
    edited_by: list[str]  # the field managers that changed its spec
    containers: list[Container]
    changes: list[str]  # how it differs from its template, as lines of evidence
    reach: NotRequired[Reach]  # only if it has failed to connect to something
    # For the rules on its launch. Each is absent if it would be empty or false.
    launch: NotRequired[Launch]
    flaws: NotRequired[list[Flaw]]
    hostname: NotRequired[str]
    subdomain: NotRequired[str]
    has_own_resolver: NotRequired[bool]
    has_readiness_probe: NotRequired[bool]
    uses_config_maps: NotRequired[bool]  # they may hold a part of its launch


class ServiceFacts(TypedDict):
    name: str
    is_headless: bool
    selector: dict[str, str]
    ports: list[int]
    publishes_unready: bool


class Event(TypedDict):
    about: str  # the name of its object
    node: NotRequired[str]  # only for an event that stops a pod
    by: NotRequired[str]  # the pod that preempted it, as NAMESPACE/NAME
    at: str
    type: str | None
    reason: str
    message: str
    count: NotRequired[int]


class Attempt(TypedDict, total=False):
    """The result of one dry run. It has neither key if the object was accepted."""

    refusal: str
    not_tried: str  # why the dry run proves nothing


class PodDryRun(Attempt):
    role: str
    pod: NotRequired[Pod]  # as it was admitted
    image_without_login: NotRequired[str]  # one from the stack's registry, if the pod has no pull secret


class Absence(TypedDict):
    """An object that a pod refers to and that does not exist, or a key that it lacks."""

    kind: str
    name: str
    key: NotRequired[str]
    path: list[str | int]  # of the reference, in the job
    similar: list[str]  # the nearest name or key that does exist
    is_for_pulls: NotRequired[bool]


class LintClaim(TypedDict):
    """What `lint` found in a job's file, which the snapshot holds in place of the file."""

    summary: str
    evidence: list[str]
    fix: str
    confidence: Confidence
    severity: Severity
    snippet: str
    file: str | None
    line: int | None


class DryRun(Attempt):
    """What the cluster would make of a job from a file."""

    file: str
    line: int
    claims: list[tuple[str, LintClaim]]  # each with the id of its rule
    pods: list[PodDryRun]  # one for each role
    served_in: NotRequired[list[str]]  # only if the file's apiVersion is not served: those that are
    unseen: NotRequired[str]  # why no pod could be tried
    absences: NotRequired[list[Absence]]
    has_gang_scheduler: NotRequired[bool]  # only if the job asks for one


class JobRecord(TypedDict):
    job: Object  # only the fields that a bundle may hold
    inner: Object | None  # the child that has the pod templates, such as a TrainJob's JobSet
    pods: list[Pod]
    events: list[Event]  # the oldest first
    stops: NotRequired[list[Event]]  # those that stopped its pods, which may be gone; the oldest first
    workers: NotRequired[Workers]  # only if the launcher may have crashed
    submit: NotRequired[DryRun]  # only for a job from a file
    spec_claims: NotRequired[list[tuple[str, LintClaim]]]  # only if it has failed, and has no pod left
    queue: NotRequired[QueueEntry]
    services: NotRequired[list[ServiceFacts]]  # behind the names at which its ranks meet; absent if not read
    saw_workloads: NotRequired[bool]  # whether we could list Kueue's Workloads, if we tried
    barred: NotRequired[list[BlockingPolicy]]  # the network policies that block traffic between its pods
    unbound_claim: NotRequired[UnboundClaim]  # for which a pod waits
    nccl: NotRequired[list[str]]  # NCCL's status, read twice
    inspection: NotRequired[Inspection]  # only with --probe


class Facts(TypedDict):
    """What the jobs have in common."""

    now: float  # by the API server's clock
    namespaces: dict[str, NamespaceFacts]
    nodes: list[Node] | None  # read only if a job lacks room
    holders: NotRequired[list[Holder]]  # likewise
    queues: NotRequired[QueueFacts]  # read only if a job waits in one
    dns: DnsServer | None  # read only if a pod has a node
    facts: InstallerFacts
    unread: dict[str, str]  # what could not be read, and why


class JobsSeen(Facts):
    cases: list[JobRecord]


def observation_of(records: list[JobRecord], facts: Facts) -> Observation:
    return Observation("observed", {"cases": records, **facts})


def jobs_seen(snapshot: Snapshot) -> JobsSeen:
    return cast(JobsSeen, snapshot.checks[JOBS].seen)


def no_facts(*, unread: dict[str, str]) -> Facts:
    """For when no job could be read."""
    installer: InstallerFacts = {"watches": None, "date": None}
    return {"now": 0.0, "namespaces": {}, "nodes": None, "dns": None, "facts": installer, "unread": unread}


def timestamp(text: str | None) -> float:
    """In seconds since the epoch, or 0 for none."""
    return datetime.fromisoformat(text).timestamp() if text else 0.0
