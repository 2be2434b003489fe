"""parts.health: the check, and a part as its rules see it. The rules are in pod_rules.py and work_rules.py."""

from collections.abc import Iterable
from dataclasses import replace

from seatrial.checks.engine.check import FollowUp
from seatrial.checks.engine.links import CLUSTER, Link, Loss, on_nodes
from seatrial.checks.engine.rights import CLUSTER as EVERYWHERE
from seatrial.checks.engine.rights import Right
from seatrial.checks.engine.snapshot import Observation, Snapshot
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.jobs.records import Facts, JobRecord, Pod
from seatrial.checks.jobs.view import JobView
from seatrial.checks.parts.discovery import answers_of, find_parts, work_of
from seatrial.checks.parts.duties import DUTIES
from seatrial.checks.parts.inquiry import inquiry_into
from seatrial.checks.parts.known_errors import NO_CONNECTION, Reading, read_errors
from seatrial.checks.parts.observer import examine
from seatrial.checks.parts.records import LoggedError, Part, Parts
from seatrial.checks.report.results import Severity
from seatrial.checks.report.wording import counted, listed
from seatrial.checks.webhook.discovery import TO_FIND_WEBHOOKS
from seatrial.kube import KubeError

MOST_ROUNDS = 3


def observe(run: Run, snapshot: Snapshot) -> Parts:
    """Finds the workloads of the operators, DNS, pod network, GPUs, storage, registry, webhooks and control plane.

    One that is not Ready is diagnosed as `why` diagnoses a job. If a part may explain a finding, this check runs
    under any --only, and also reads that part's log, rights, lease, Services and network policies.
    """
    if run.shared(reads.deployments) is None:
        raise NotObserved("skipped", "we may not list Deployments")
    found, inquiry = run.shared(find_parts), inquiry_into(snapshot)
    for _ in range(MOST_ROUNDS):  # a part may fail for want of another
        seen, suspects = examine(run, found, inquiry), list(filter(inquiry.symptom, found))
        if not suspects:
            break
        with_parts = replace(snapshot, checks={**snapshot.checks, HEALTH.id: Observation("observed", dict(seen))})
        inquiry.claims.extend(inquiry_into(with_parts).claims)
        if list(filter(inquiry.symptom, found)) == suspects:
            break
    return seen


def is_due(run: Run, snapshot: Snapshot) -> bool:
    try:
        inquiry = inquiry_into(snapshot)
        if not inquiry.claims or not run.shared(reads.deployments):
            return False
        return any(map(inquiry.symptom, run.shared(find_parts)))
    except Exception as error:  # the observer then meets a bug of ours again, and reports it
        return not isinstance(error, KubeError)


def summarize(seen: Parts) -> str:
    total = counted(seen["count"], "workload")
    troubled = [part["record"]["job"]["metadata"]["name"] for part in seen["parts"] if part["troubled"]]
    return f"{total}; not Ready: {listed(troubled)}" if troubled else total


HEALTH = FollowUp(
    id="parts.health",
    statement="every part of the platform runs",
    observe=observe,
    summarize=summarize,
    is_due=is_due,
    runs_if_selected=True,
    # The logs of other namespaces are left out: a role for them all would open every team's logs too.
    rights=(
        *TO_FIND_WEBHOOKS,
        Right(where=EVERYWHERE, group="apps", resources="daemonsets statefulsets", verbs="list"),
        Right(where=EVERYWHERE, group="apiregistration.k8s.io", resources="apiservices", verbs="list"),
        Right(where=EVERYWHERE, group="coordination.k8s.io", resources="leases", verbs="list"),
        Right(where=EVERYWHERE, group="networking.k8s.io", resources="networkpolicies", verbs="list"),
        Right(where=EVERYWHERE, group="storage.k8s.io", resources="storageclasses", verbs="list"),
        Right(where=EVERYWHERE, resources="events", verbs="list"),
        Right(where="kube-system", resources="pods/log", verbs="get"),
    ),
    only_reads=True,
)


class PartView:
    def __init__(self, snapshot: Snapshot, part: Part, facts: Facts) -> None:
        self.part, self.duty = part, DUTIES[part["role"]]
        self.job = JobView(snapshot, part["record"], facts)
        self.title, self.subject, self.namespace = self.duty.title, self.job.subject, self.job.namespace
        self.is_static = self.job.kind.kind == "Pod"
        self.symptom = part.get("symptom")

    @property
    def place(self) -> str:
        """What a person edits to change it."""
        if self.is_static:
            return f"the static pod's manifest of {self.title} on {listed(self.job.nodes)}"
        return f"the {self.job.kind.kind} {self.job.name} in {self.namespace}"

    @property
    def troubled(self) -> list[Pod]:
        return [pod for pod in self.job.pods if pod["name"] in self.part["troubled"]]

    def of_pod(self, pod: Pod) -> JobView:
        """As a job with only that pod, since a rule on jobs speaks of only the first that fails."""
        record: JobRecord = {
            **self.job.record,
            "pods": [pod],
            "stops": [each for each in self.job.record.get("stops", []) if each["about"] == pod["name"]],
        }
        return JobView(self.job.snapshot, record, self.job.facts)

    def errors(self, pod: Pod | None = None) -> list[LoggedError]:
        return [each for each in self.part["errors"] if not pod or each["pod"] == pod["name"]]

    def read(self, errors: Iterable[LoggedError]) -> Reading | None:
        volumes = (volume for role in self.job.spec.roles for volume in role.pod.get("volumes") or [])
        names = [each["configMap"]["name"] for each in volumes if "configMap" in each]
        config = f"the ConfigMap {listed(names)} in {self.namespace}" if names else f"the configuration of {self.place}"
        return read_errors((each["text"] for each in errors), place=self.place, config=config)

    @property
    def severity(self) -> Severity:
        """Only what something is seen to lack can fail the verdict."""
        return self.symptom["severity"] if self.symptom else "warning"

    @property
    def prerequisites(self) -> list[Link]:
        """Whatever takes one of these is a more exact cause than that its pods fail."""
        return Loss.PREREQUISITES.on(self.part["role"], self.subject)

    def work(self, nodes: Iterable[str | None]) -> list[Link]:
        """What is lost if its pods on these nodes do no work, and no other pod does it for them."""
        links = [*work_of(self.part["role"], self.part["classes"]), *on_nodes(nodes, *self.duty.gives_node)]
        if self.part["is_down"]:
            links += [Link(loss, CLUSTER) for loss in self.duty.gives_node]
        return links

    @property
    def answers(self) -> list[Link]:
        return answers_of(self.namespace, self.part["services"])

    def path_from(self, pod: Pod, errors: Iterable[LoggedError]) -> list[Link]:
        """What the pod needs of the pod network, if its errors say that it cannot connect."""
        texts = [each["text"] for each in errors if NO_CONNECTION.search(each["text"])]
        if not texts or self.is_static:
            return []
        if self.part["uses_host_network"]:
            return on_nodes([pod["node"]], Loss.SERVICES)
        names = [Loss.NAMES] if any("lookup " in text for text in texts) else []
        return on_nodes([pod["node"]], Loss.TRAFFIC, Loss.SERVICES, *names)


def views(seen: Parts, snapshot: Snapshot) -> list[PartView]:
    return [PartView(snapshot, part, seen["facts"]) for part in seen["parts"]]


def quoted(error: LoggedError) -> str:
    times = f" {error['count']} times" if error["count"] > 1 else ""
    return f"{error['pod']} logs{times}: {error['text']}"
