"""Gathers the record of each live job: its pods, events, place in a queue, network policies and logs."""

from collections import defaultdict
from functools import partial

from seatrial import workloads
from seatrial.checks.harness import reads
from seatrial.checks.harness.network_policies import Endpoint, blocking_policies
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs import bugs
from seatrial.checks.jobs.observers import (
    config_maps,
    container_setup,
    launches,
    listing,
    logs,
    lookup,
    other_kinds,
    owners,
    pace,
    queues,
    reach,
    removed_pods,
    stops,
    volumes,
)
from seatrial.checks.jobs.observers import events as job_events
from seatrial.checks.jobs.observers import pods as job_pods
from seatrial.checks.jobs.observers.events import Events
from seatrial.checks.jobs.observers.family import Family
from seatrial.checks.jobs.records import JobRecord, Pod
from seatrial.checks.jobs.view import kind_of
from seatrial.checks.redaction.gate import learn
from seatrial.kube import PODS, Forbidden, Object
from seatrial.kube.objects import labels_of, name_of
from seatrial.threads import each_in_background, in_background

JOB_LABELS = {kind.job_label for kind in workloads.KINDS if kind.job_label}
RANDOM_PORT = 47123  # it stands for any of those that NCCL and gloo are given


def named(run: Run, target: str) -> tuple[list[JobRecord], dict[str, str]]:
    """The record of the job that the user has named, and what could not be read."""
    families = lookup.named(run, target)
    records, unread = _gather(run, families, run.namespace)
    for record in records:
        with bugs.isolating(record["job"], unread):
            removed_pods.add_to(run, record)
    for job in (family.job for family in families if owners.is_stub(family.job)):
        unread[f"the spec and status of {kind_of(job).word}/{name_of(job)}"] = "we cannot read it, only its pods"
    return records, unread


def everywhere(run: Run) -> tuple[list[JobRecord], dict[str, str]]:
    """The records of the cluster's training jobs, and what could not be read."""
    found = listing.every(run, namespace=None)
    if found.refusals and not found.families:
        return _in_own_namespace(run, found.refusals[0])
    of_other_kinds = in_background(partial(other_kinds.unread, run))
    records, unread = _gather(run, found.families, namespace=None)
    unread = of_other_kinds.result() | found.unread | unread
    if found.refusals:
        unread[bugs.ALL_JOBS] = str(found.refusals[0])
    return records, unread


def _in_own_namespace(run: Run, refusal: Forbidden) -> tuple[list[JobRecord], dict[str, str]]:
    """For one who may not list the whole cluster's jobs."""
    found = listing.every(run, run.namespace)
    if not found.families:
        raise refusal
    records, unread = _gather(run, found.families, run.namespace)
    return records, found.unread | unread | {bugs.ALL_JOBS: f"we looked only in {run.namespace}, since {refusal}"}


def _gather(run: Run, families: list[Family], namespace: str | None) -> tuple[list[JobRecord], dict[str, str]]:
    reading_events = in_background(partial(job_events.read, run, namespace))
    unread: dict[str, str] = {}
    pods = _list_pods(run, families, namespace, unread)
    events = reading_events.result()
    if events is None:
        unread["events"] = "we may not list them"

    records = []
    for family in families:
        with bugs.isolating(family.job, unread):
            records.append(make_record(family, pods=pods[family.job["metadata"]["uid"]], events=events or {}))
    queues.add_to(run, records, namespace, events or {}, unread)
    unread |= add_logs_and_policies(run, records, is_one_job=namespace is not None)
    launches.add_to(run, records)
    # A record with a part missing would get a wrong diagnosis.
    return [record for record in records if bugs.key_of(record["job"]) not in unread], unread


def _list_pods(run: Run, families: list[Family], namespace: str | None, unread: dict[str, str]) -> dict[str, list[Pod]]:
    """By the uid of each job."""
    pods: dict[str, list[Pod]] = defaultdict(list)
    learnt: set[tuple[str, ...]] = set()
    uses: set[config_maps.Use] = set()

    def add(candidates: list[Family], pod: Object) -> Object:
        """It keeps nothing of the raw pod, since a large cluster's pods would fill the memory."""
        for family in candidates:
            with bugs.isolating(family.job, unread):
                if not family.has_pod(pod):
                    continue
                # A webhook may have added variables. In a whole cluster, one pod speaks for the others of its role.
                uid = family.job["metadata"]["uid"]
                role = uid, kind_of(family.job).role_of(labels_of(pod))
                if namespace or role not in learnt:
                    learnt.add(role)
                    learn(pod)
                    uses.update(config_maps.uses_in(pod))
                pods[uid].append(job_pods.describe(pod))
        return {}

    def add_by_label(label: str, pod: Object) -> Object:
        return add(by_label[label].get((pod["metadata"]["namespace"], labels_of(pod).get(label, "")), []), pod)

    def list_by_selector(request: tuple[str, str]) -> None:
        run.kube.items(PODS, request[0], labels=request[1], keep=partial(add, by_selector[request]))

    # In a whole cluster, one request lists the pods of all the jobs that use the same label.
    by_label: dict[str, dict[tuple[str, str], list[Family]]] = defaultdict(lambda: defaultdict(list))
    by_selector: dict[tuple[str, str], list[Family]] = defaultdict(list)
    for family in families:
        with bugs.isolating(family.job, unread):
            home = family.job["metadata"]["namespace"]
            for selector in kind_of(family.job).pod_selectors(family.job):
                label, _, value = selector.partition("=")
                if namespace is None and label in JOB_LABELS and "," not in value:
                    by_label[label][home, value].append(family)
                else:
                    by_selector[home, selector].append(family)
    each_in_background(list_by_selector, list(by_selector))
    for label in sorted(by_label):
        run.kube.items(PODS, labels=label, keep=partial(add_by_label, label))
    config_maps.learn_from(run, uses)
    return pods


def make_record(family: Family, *, pods: list[Pod], events: Events) -> JobRecord:
    """`pods` are as `pods.describe` gives them."""
    kind, templates = kind_of(family.job), family.inner or family.job
    roles = {role.name.lower(): role for role in kind_of(templates).roles(templates)}
    own_pods = sorted((pod.copy() for pod in pods), key=lambda pod: pod["name"])
    for pod in own_pods:
        if role := roles.get(kind.role_of(pod["labels"])):
            pod["role"] = role.name
            pod["changes"] = list(job_pods.changes(pod, kind, role))

    own_events = list(family.events_in(events))
    for uid in [pod.pop("uid", "") for pod in own_pods]:
        if uid not in family.uids:  # a bare pod is the job itself
            own_events += events.get(uid, [])
    kept = job_events.worth_keeping(own_events)
    record: JobRecord = {"job": family.job, "inner": family.inner, "pods": own_pods, "events": kept}
    container_setup.add_workers(record, kind, roles.values())
    of_stops = events.get(stops.key(family.job["metadata"]["namespace"]), [])
    stops.add_to(record, of_stops, roles=roles, events=own_events)
    return record


def add_logs_and_policies(run: Run, records: list[JobRecord], *, is_one_job: bool) -> dict[str, str]:
    """Returns what could not be read."""
    unread: dict[str, str] = {}

    def add_policies(record: JobRecord) -> None:
        with bugs.isolating(record["job"], unread):
            _add_blocking_policies(run, record)

    each_in_background(add_policies, [record for record in records if len(record["pods"]) > 1])
    unread |= logs.add_to(run, records, is_one_job=is_one_job)
    pace.add_to(run, records)
    for record in records:
        with bugs.isolating(record["job"], unread):
            reach.add_to(run, record)
            volumes.add_to(run, record)
    return unread


def _add_blocking_policies(run: Run, record: JobRecord) -> None:
    peers = [pod for pod in record["pods"] if kind_of(record["job"]).is_peer(pod["role"])]
    if len(peers) < 2:
        return
    first, last = peers[0], peers[-1]
    if not first["address"] or not last["address"]:
        return
    if policies := reads.known_policies(run, first["namespace"]):
        namespace_labels = run.shared(reads.namespace_labels, first["namespace"])
        one = Endpoint(namespace_labels=namespace_labels, labels=last["labels"], address=last["address"])
        other = Endpoint(namespace_labels=namespace_labels, labels=first["labels"], address=first["address"])
        outward = blocking_policies(policies, source=one, target=other, port=RANDOM_PORT)
        record["barred"] = outward or blocking_policies(policies, source=other, target=one, port=RANDOM_PORT)
