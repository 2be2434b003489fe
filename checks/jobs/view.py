"""One job and its pods, as the rules see them. It is the same for a user's job and for a smoke job."""

from collections import Counter
from functools import cached_property

from seatrial import workloads
from seatrial.checks.cluster.nodes import NODES, NodeHealth
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.patience import Patience
from seatrial.checks.jobs import autoscalers, live_spec
from seatrial.checks.jobs.failure import Failure, failures_in, in_order_of_blame
from seatrial.checks.jobs.logs import activity
from seatrial.checks.jobs.logs.activity import Progress
from seatrial.checks.jobs.records import Container, Event, Facts, JobRecord, Log, Pod, jobs_seen, timestamp
from seatrial.checks.ranks.group import RankGroup
from seatrial.checks.spec import Spec
from seatrial.names import KUEUE_LABEL, RUN_LABEL
from seatrial.workloads import Object, Role, Workload

FORGET_FAILURE_SECONDS = 3600  # if the container has run again since


def kind_of(body: Object) -> Workload:
    """Of an object that is taken for a job, whether or not a file of core/workloads reads its kind."""
    return workloads.any_kind_of(body)


class JobView:
    def __init__(
        self, snapshot: Snapshot, record: JobRecord, facts: Facts, *, all_nodes: dict[str, NodeHealth] | None = None
    ) -> None:
        self.snapshot, self.record, self.facts = snapshot, record, facts
        self.all_nodes = _nodes_by_name(snapshot) if all_nodes is None else all_nodes
        self.patience = Patience.scaled(snapshot.patience)
        self.body = record["job"]
        self.pods = record["pods"]
        self.dry_run = record.get("submit")  # None unless the job is from a file
        self.kind = kind_of(self.body)
        self.state = self.kind.state(self.body)
        self.name: str = self.body["metadata"]["name"]
        self.namespace: str = self.body["metadata"]["namespace"]
        self.labels: dict[str, str] = self.body["metadata"].get("labels") or {}
        self.title = f"{self.kind.word}/{self.name}"
        self.subject = f"namespace/{self.namespace}/{self.title}"

    @cached_property
    def spec(self) -> Spec:
        """Of the object that has the pod templates."""
        body = self.record["inner"] or self.body
        return live_spec.spec_of(kind_of(body), body, self.record, subject=self.subject)

    @property
    def is_smoke_job(self) -> bool:
        return RUN_LABEL in self.labels

    @property
    def namespace_labels(self) -> dict[str, str]:
        namespace = self.facts["namespaces"].get(self.namespace)
        return namespace["labels"] if namespace else {}

    def since(self, when: str | float | None) -> float:
        """In seconds, by the API server's clock."""
        return self.facts["now"] - (when if isinstance(when, float | int) else timestamp(when))

    @property
    def age(self) -> float:
        return self.since(self.body["metadata"].get("creationTimestamp"))

    def events(self, *reasons: str, about: str | None = None) -> list[Event]:
        """The latest first."""
        matching = (event for event in reversed(self.record["events"]) if event["reason"] in reasons)
        return [event for event in matching if about in (None, event["about"])]

    # Its pods

    @cached_property
    def live(self) -> list[Pod]:
        return [pod for pod in self.pods if pod["phase"] in ("Pending", "Running") and not pod["deleted"]]

    @cached_property
    def running(self) -> list[Pod]:
        return [pod for pod in self.live if self.main(pod)["running_since"]]

    @cached_property
    def finished(self) -> list[Pod]:
        """The pods that have exited with 0."""
        return [pod for pod in self.pods if pod["phase"] == "Succeeded"]

    @cached_property
    def unstarted(self) -> list[Pod]:
        """The pods in which no container has run yet, not even an init container."""
        pending = (pod for pod in self.live if pod["phase"] == "Pending")
        return [pod for pod in pending if not any(c["running_since"] or c["ending"] for c in pod["containers"])]

    @property
    def dry_run_pods(self) -> list[tuple[str, Pod]]:
        """For a job from a file, each role's name with its pod as it was admitted."""
        if not self.dry_run:
            return []
        return [(each["role"], each["pod"]) for each in self.dry_run["pods"] if "pod" in each]

    @cached_property
    def nodes(self) -> list[str]:
        return sorted({pod["node"] for pod in self.pods if pod["node"]})

    @property
    def node_records(self) -> list[NodeHealth]:
        """Of its nodes, if the cluster's could be read."""
        return [self.all_nodes[name] for name in self.nodes if name in self.all_nodes]

    @cached_property
    def nodes_down(self) -> set[str]:
        return {node["name"] for node in self.node_records if not node["alive"]}

    @property
    def gpus(self) -> int:
        """How many its pods hold."""
        return sum(pod["gpus"] for pod in self.pods if pod["node"] and pod["phase"] in ("Pending", "Running"))

    @property
    def replicas(self) -> int:
        """With no template to go by, as many as it has."""
        if not self.spec.roles:
            return len(self.live or self.pods)
        return sum(role.replicas for role in self.spec.roles)

    @property
    def ranks_meet(self) -> bool:
        """Whether it has several pods that may need to reach each other."""
        return self.replicas > 1 and self.kind.ranks_meet(self.body)

    @cached_property
    def missing(self) -> list[tuple[Role, int]]:
        """The roles that lack pods, and how many each lacks."""
        made = Counter(pod["role"] for pod in self.pods)
        are_ready = bool(self.pods) and all(pod["ready"] or pod["phase"] == "Succeeded" for pod in self.pods)
        due = (role for role in self.spec.roles if self.kind.is_due(role, others_are_ready=are_ready))
        if self.pods and not are_ready:
            due = (role for role in due if not role.starts_in_order)
        return [(role, role.replicas - made[role.name]) for role in due if role.replicas > made[role.name]]

    @property
    def lacks_pods(self) -> bool:
        """With no template to go by, it does if it has none, or if a pod was refused after its newest was made."""
        if self.spec.roles:
            return bool(self.missing)
        newest = max((pod["created"] for pod in self.pods), default="")
        return not self.pods or any(event["at"] > newest for event in self.events("FailedCreate"))

    def main(self, pod: Pod) -> Container:
        """The container that runs the training program."""
        # A hundred rules ask this of every pod, so the usual answer comes first.
        names = pod["mesh"]["containers"]
        for each in pod["containers"]:
            if each["name"] == self.kind.container and each["name"] in names:
                return each
        regular = [each for each in pod["containers"] if each["name"] in names]
        return min(regular, key=lambda each: each["name"].endswith("-proxy"))

    # Waiting

    @cached_property
    def waiting_for(self) -> str:
        """If it waits for its turn, the words that follow "it waits"."""
        if self.state in ("succeeded", "failed") or self.dry_run:
            return ""
        if self.running and self.state != "suspended":
            return "" if self.trains_with_fewer or self.failures else self._waiting_for_nodes()
        if not self.pods and (elsewhere := self.kind.runs_elsewhere(self.body)):
            return elsewhere
        entry = self.record.get("queue")
        if entry and entry["waits"] and not self.events("FailedCreate", "FailedCreatePod"):
            queue = f"in {entry['system']}'s queue {entry['name']}" if entry["name"] else "for Kueue, in no queue"
            return f"{queue}: {entry['for']}" if entry["for"] else queue
        if self.state == "suspended" and self.labels.get(KUEUE_LABEL):
            return f"in Kueue's queue {self.labels[KUEUE_LABEL]}"
        return self._waiting_for_nodes() or self.kind.waits_for(self.body)

    def _waiting_for_nodes(self) -> str:
        unplaced = [pod for pod in self.live if not pod["node"]]
        if gates := [gate for pod in unplaced for gate in pod["gates"]]:
            return f"for the scheduling gate {gates[0]}"
        if unplaced and self.scale_up:
            return f"for new nodes: {self.scale_up['message']}"
        if unplaced and all(pod.get("nominated") for pod in unplaced):
            return f"for pods of a lower priority to leave {unplaced[0]['nominated']}"
        return ""

    @cached_property
    def scale_up(self) -> Event | None:
        """The event in which an autoscaler promises it nodes that may still come."""
        return autoscalers.pending_scale_up(self.record["events"], now=self.facts["now"])

    @property
    def is_active(self) -> bool:
        """Whether it should be running now."""
        return self.state == "active" and not self.waiting_for and not self.dry_run

    # Its logs

    def log(self, pod: Pod) -> Log:
        return self.main(pod).get("log", [])

    @cached_property
    def has_logs(self) -> bool:
        """Whether a running pod's log was read. Without one, a job that trains looks like one that hangs."""
        return any("log" in self.main(pod) for pod in self.running)

    @cached_property
    def progress(self) -> dict[str, Progress]:
        """By the name of each running pod whose log shows any."""
        found = {pod["name"]: activity.progress_in(self.log(pod), self.main(pod).get("pace")) for pod in self.running}
        return {name: progress for name, progress in found.items() if progress}

    @cached_property
    def last_progress(self) -> Progress | None:
        return max(self.progress.values(), key=lambda each: each.at, default=None)

    @property
    def advances(self) -> bool:
        last = self.last_progress
        return last is not None and last.is_current(self.facts["now"], least_seconds=self.patience.progress)

    @property
    def trains_with_fewer(self) -> bool:
        """Whether it is elastic, and trains with the pods that it has."""
        return self.kind.is_elastic(self.body) and self.advances

    def is_quiet_for(self, seconds: float) -> bool:
        """Whether no log has shown progress for that long, nor for three times its longest pause."""
        if self.last_progress:
            return not self.last_progress.is_current(self.facts["now"], least_seconds=seconds)
        return all(self.since(self.main(pod)["running_since"]) > seconds for pod in self.running)

    @cached_property
    def ranks(self) -> RankGroup | None:
        """What --probe saw inside its pods."""
        inspection = self.record.get("inspection")
        return RankGroup(inspection) if inspection and inspection["pods"] else None

    # Its failures

    @cached_property
    def failures(self) -> list[Failure]:
        """Those that still matter. The first to fail comes first, and ranks that only lost a peer come last."""
        if self.state in ("succeeded", "suspended"):
            return []
        found = failures_in(self.pods)
        current = [each for each in found if not self._has_recovered(each) and not self._started_too_early(each)]
        return in_order_of_blame(current, main=self.main)

    def _started_too_early(self, failure: Failure) -> bool:
        """It gave up on a peer that has yet to start, and it will try again."""
        has_waited = failure.is_victim or failure.container["name"] == self.kind.wait_container
        is_peer_starting = any(pod["role"] != failure.pod["role"] for pod in self.unstarted)
        return has_waited and is_peer_starting and failure.pod in self.live

    def _has_recovered(self, failure: Failure) -> bool:
        is_replaced = timestamp(self._newest_healthy_pods.get(failure.pod["role"])) >= failure.at
        if self.state != "active" or not (failure.container["running_since"] or is_replaced):
            return False
        proof = failure.at + self.patience.grace
        if failure.is_repeated(self.pods, replicas=self.replicas):  # this attempt must outlast the last
            restarted = failure.container["running_since"] or self._newest_healthy_pods[failure.pod["role"]]
            proof = timestamp(restarted) + failure.seconds + self.patience.grace
        trains_again = self.last_progress is not None and self.last_progress.at > proof
        return trains_again or self.since(failure.at) > FORGET_FAILURE_SECONDS

    @cached_property
    def _newest_healthy_pods(self) -> dict[str, str]:
        """By role, when its newest running or finished pod was created."""
        oldest_first = sorted([*self.running, *self.finished], key=lambda pod: pod["created"])
        return {pod["role"]: pod["created"] for pod in oldest_first}


def views_in(snapshot: Snapshot) -> list[JobView]:
    seen, all_nodes = jobs_seen(snapshot), _nodes_by_name(snapshot)  # once, since both can be thousands
    return [JobView(snapshot, record, seen, all_nodes=all_nodes) for record in seen["cases"]]


def _nodes_by_name(snapshot: Snapshot) -> dict[str, NodeHealth]:
    seen = NODES.seen(snapshot)
    return {node["name"]: node for node in seen["nodes"]} if seen else {}
