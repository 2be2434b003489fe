"""queue.admits: each LocalQueue of Kueue admits a job."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial import products
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rights import TEAMS, TO_RUN_PODS, Right, on_kinds
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import kueue, queue_room
from seatrial.checks.harness.kueue import Queues
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.jobs import queue_messages as messages
from seatrial.checks.jobs.queue_obstacles import closure
from seatrial.checks.jobs.rights import TO_READ_KUEUE
from seatrial.checks.operator.discovery import TO_FIND_OPERATORS
from seatrial.checks.operator.trial_jobs import TRIAL_KINDS
from seatrial.checks.queue.trials import Trial, try_queue
from seatrial.checks.report.wording import counted, listed
from seatrial.kube import KubeError
from seatrial.threads import each_in_background

JOBS_AT_ONCE = 8


class Admissions(TypedDict):
    queues: Queues
    trials: list[Trial]
    untested: dict[str, str]
    incomplete: dict[str, str]


def observe(run: Run) -> Admissions:
    """Submits a very small job to each LocalQueue of Kueue, and removes it as soon as it is admitted.

    It takes no GPU, and is not submitted where it would preempt another job. A queue that is full is no fault.
    """
    if not kueue.served(run.kube, kueue.LOCAL_QUEUES):
        raise NotObserved("skipped", "the cluster has no Kueue")
    queues = kueue.read_queues(run.kube, run.namespaces)
    seen: Admissions = {"queues": queues, "trials": [], "untested": {}, "incomplete": {}}
    for namespace in set(run.namespaces) - queues["local"].keys():
        seen["incomplete"][f"the queues of {namespace}"] = "we may not list LocalQueues"
    wanted = [
        (namespace, each["name"])
        for namespace, own in queues["local"].items()
        for each in own
        if run.settings.check.queue in (None, each["name"])
    ]
    if not wanted and not seen["incomplete"]:
        what = f"LocalQueue {run.settings.check.queue}" if run.settings.check.queue else "LocalQueue"
        raise NotObserved("skipped", f"there is no {what} in {listed(run.namespaces)}")

    def attempt(index: int) -> Trial | None:
        namespace, name = wanted[index]
        if closure(queues, namespace, name):
            return None
        _, cluster = kueue.behind(queues, namespace, name)
        try:
            if not cluster or not kueue.is_fully_known(cluster):
                raise KubeError(queue_room.UNSEEN)
            trial = try_queue(run, namespace, name, role=f"queue-{index}")
        except KubeError as error:
            seen["incomplete"][_title(namespace, name)] = str(error)
            return None
        if reason := _why_unproved(trial, is_strict=cluster["is_strict"] and cluster["pending"] > 0):
            seen["incomplete"][_title(namespace, name)] = reason
            return None
        return trial

    seen["trials"] = list(filter(None, each_in_background(attempt, range(len(wanted)), JOBS_AT_ONCE)))
    seen["queues"]["local"] = {
        namespace: [each for each in own if (namespace, each["name"]) in wanted]
        for namespace, own in queues["local"].items()
    }
    return seen


def _title(namespace: str, name: str) -> str:
    return f"the queue {name} of {namespace}"


def _why_unproved(trial: Trial, *, is_strict: bool) -> str:
    """Empty unless our job was kept waiting for a reason that is no fault."""
    if trial["is_admitted"] or not trial["kind"]:
        return ""
    if "untolerated taint" in trial["said"]:
        return f"its flavors are for tainted nodes; give --toleration. Kueue says: {trial['said']}"
    if _is_refused(trial):
        return ""
    if trial["said"]:
        return f"our job waits its turn: {trial['said']}"
    return "our job waits behind others, since the queue is StrictFIFO" if is_strict and trial["is_queued"] else ""


def _is_refused(trial: Trial) -> bool:
    said, reason = trial["said"], trial["reason"]
    is_closed = bool(messages.CLOSED.search(said))
    return is_closed or messages.fits_no_flavor(said, reason) or messages.is_refusal(said, reason)


def summarize(seen: Admissions) -> str:
    count = sum(map(len, seen["queues"]["local"].values()))
    return f"{sum(trial['is_admitted'] for trial in seen['trials'])} of {counted(count, 'queue')} admitted a job"


ADMITS = Check(
    id="queue.admits",
    statement="every queue admits a job",
    observe=observe,
    summarize=summarize,
    rights=(
        *TO_RUN_PODS,
        *TO_READ_KUEUE,
        *TO_FIND_OPERATORS,
        *on_kinds(TRIAL_KINDS, verbs="create delete"),
        Right(where=TEAMS, group=products.kueue.GROUP, resources="workloads", verbs="list watch"),
    ),
)


def _subject(namespace: str, name: str) -> str:
    return f"namespace/{namespace}/localqueue/{name}"


@ADMITS.rule("queue.closed")
def closed(seen: Admissions, snapshot: Snapshot) -> Iterator[Claim]:
    """A LocalQueue admits no job: it or its ClusterQueue is stopped, or that is missing, inactive or not for it."""
    for namespace, own in seen["queues"]["local"].items():
        for local in own:
            if found := closure(seen["queues"], namespace, local["name"]):
                yield Claim(
                    subject=_subject(namespace, local["name"]),
                    summary=f"The queue {local['name']} of {namespace} admits no job: {found.reason}.",
                    evidence=found.evidence,
                    fix=found.fix,
                    fix_command=found.command,
                    confidence=found.confidence,
                    merge_key=found.reason if not local["stop_policy"] else "",
                )


@ADMITS.rule("queue.refuses")
def refuses(seen: Admissions, snapshot: Snapshot) -> Iterator[Claim]:
    """A queue can never admit even a very small job. It is a warning if it has no quota at all of CPU or memory."""
    for trial in seen["trials"]:
        if trial["is_admitted"] or not _is_refused(trial):
            continue
        uncovered = messages.UNCOVERED.search(trial["said"])
        fix = "Correct what Kueue names in the ClusterQueue, or raise its quota."
        if uncovered:
            fix = f"Add {uncovered[1]} to the ClusterQueue's coveredResources: no job that asks for it is admitted."
        yield Claim(
            subject=_subject(trial["namespace"], trial["name"]),
            summary=f"The queue {trial['name']} of {trial['namespace']} can never admit our small {trial['kind']}.",
            evidence=[f"Kueue says: {trial['said']}"],
            fix=fix,
            confidence="certain",
            severity="warning" if uncovered else "error",  # its users' jobs may ask for nothing but GPUs
            inconclusive=bool(uncovered),
        )


@ADMITS.rule("queue.no-answer")
def no_answer(seen: Admissions, snapshot: Snapshot) -> Iterator[Claim]:
    """Kueue suspends a job, and then neither admits it nor says why not."""
    for trial in seen["trials"]:
        if trial["kind"] and not trial["is_admitted"] and not trial["said"]:
            state = "its Workload has no condition" if trial["is_queued"] else "it has no Workload"
            yield Claim(
                subject=_subject(trial["namespace"], trial["name"]),
                summary=f"Kueue does not act on a {trial['kind']} in {_title(trial['namespace'], trial['name'])}.",
                evidence=[f"after {trial['seconds']:.0f} s the job is suspended, and {state}"],
                fix="See that Kueue's controller runs and holds its lease, and that its managedJobsNamespaceSelector "
                f"takes in {trial['namespace']}.",
                confidence="likely",
                lacks=Loss.CONTROLLER.on("operator/kueue"),
                merge_key="kueue",
            )


@ADMITS.rule("queue.bypassed")
def bypassed(seen: Admissions, snapshot: Snapshot) -> Iterator[Claim]:
    """A job that names a queue would start without Kueue's consent. A warning, since Kueue may manage other kinds."""
    for trial in seen["trials"]:
        if not trial["kind"]:
            yield Claim(
                subject=_subject(trial["namespace"], trial["name"]),
                summary=f"Jobs that name the queue {trial['name']} of {trial['namespace']} are not held by Kueue.",
                evidence=[f"in a dry run, none of these was suspended: {', '.join(trial['tried'])}"],
                fix=f"Add your kinds of job to Kueue's integrations, and let its webhooks cover {trial['namespace']}.",
                confidence="certain",
                severity="warning",
                inconclusive=True,
                merge_key="kueue",
            )
