"""Submits one small job to a queue, and follows its Workload."""

import time
from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial import products, workloads
from seatrial.checks.harness import kueue
from seatrial.checks.harness.placement import Placement
from seatrial.checks.harness.pod_specs import probe_pod
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs.observers.queue_entries import queue_entry
from seatrial.checks.operator import trial_jobs
from seatrial.checks.operator.discovery import tried_kinds
from seatrial.kube import JOBS, SERVICES, KubeError, Object
from seatrial.kube.objects import holds
from seatrial.meshes import NO_ISTIO_LABELS
from seatrial.names import KUEUE_LABEL

JOB_UID_LABEL = f"{products.kueue.GROUP}/job-uid"


class Trial(TypedDict):
    namespace: str
    name: str  # of the LocalQueue
    tried: list[str]  # the kinds, until Kueue held one
    kind: str  # that one; empty if it held none
    is_queued: bool  # it got a Workload
    is_admitted: bool
    said: str  # by Kueue, of why not
    reason: str
    seconds: float


def try_queue(run: Run, namespace: str, queue: str, *, role: str) -> Trial:
    trial: Trial = {
        "namespace": namespace,
        "name": queue,
        "tried": [],
        "kind": "",
        "is_queued": False,
        "is_admitted": False,
        "said": "",
        "reason": "",
        "seconds": 0,
    }
    space = run.space(namespace)
    for body in _candidates(run, space.labels(role)):
        trial["tried"].append(body["kind"])
        metadata = {"name": f"{run.name}-{role}", "namespace": namespace, "labels": {KUEUE_LABEL: queue}}
        if workloads.state(space.dry_run(body | {"metadata": metadata})) == "suspended":
            break
    else:
        return trial
    trial["kind"] = body["kind"]
    if body["kind"] != JOBS.kind:
        for resource in (SERVICES, JOBS):
            space.also_remove(resource, workloads.any_kind_of(body).selector_for_name(f"{run.name}-{role}"))
    try:
        _follow(run, space.create(body, role, role, {KUEUE_LABEL: queue}), trial)
    finally:
        space.release(role)
    return trial


def _candidates(run: Run, labels: dict[str, str]) -> Iterator[Object]:
    """A batch Job is the cheapest, but Kueue may be set to manage only the operators' kinds."""
    pod = probe_pod(run.name, run.image(products.python.IMAGE), "serve", {}, run.patience)
    # A gate keeps its pod off the nodes, since only the admission matters.
    pod |= {"tolerations": run.tolerations, "schedulingGates": [{"name": "seatrial.dev/only-admitted"}]}
    yield {**JOBS.header, "spec": {"template": {"metadata": {"labels": labels | NO_ISTIO_LABELS}, "spec": pod}}}
    for kind in tried_kinds(run):
        if not kind.uses_runtime and not kind.places_pods:
            yield trial_jobs.body(kind, trial_jobs.small_template(run, kind, labels, Placement([], run.tolerations)))


def _follow(run: Run, job: Object, trial: Trial) -> None:
    if not (resource := kueue.served(run.kube, kueue.WORKLOADS)):
        raise KubeError("the cluster serves Kueue's LocalQueues, and not its Workloads")
    selector, began = f"{JOB_UID_LABEL}={job['metadata']['uid']}", time.monotonic()

    def is_admitted(found: list[Object]) -> bool:
        return any(holds(each, "Admitted") for each in found)

    def is_answered(found: list[Object]) -> bool:
        return is_admitted(found) or any(queue_entry(resource.header | each)["for"] for each in found)

    found = run.kube.wait(resource, trial["namespace"], is_answered, run.patience.takeover, labels=selector)
    if is_answered(found) and not is_admitted(found):  # a first no may pass, as when another job of ours ends
        found = run.kube.wait(resource, trial["namespace"], is_admitted, run.patience.grace, labels=selector)
    trial["seconds"] = round(time.monotonic() - began, 1)
    trial["is_queued"], trial["is_admitted"] = bool(found), is_admitted(found)
    if found and not trial["is_admitted"]:
        entry = queue_entry(resource.header | found[0])
        trial["said"], trial["reason"] = entry["for"], entry["reason"]
