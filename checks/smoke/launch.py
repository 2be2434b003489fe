"""Submits one of our jobs, and follows it to its end or to the first stage that it does not get through."""

import time
from typing import Any

from seatrial import products
from seatrial.checks.engine.rights import TEAMS, TO_RUN_PODS, Right, on_kinds
from seatrial.checks.harness import pods
from seatrial.checks.harness.limits import met
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.operator import trial_jobs
from seatrial.checks.operator.discovery import TO_FIND_OPERATORS
from seatrial.checks.operator.waits import creation_waits
from seatrial.checks.smoke import recorder, runtimes, train_jobs
from seatrial.checks.smoke.records import SmokeJob
from seatrial.kube import JOBS, SERVICES, Absent, Forbidden, Object, Refused
from seatrial.kube.objects import name_of
from seatrial.workloads import PYTORCH, Workload
from seatrial.workloads.records import TRIAL_RANKS

TO_LAUNCH = (
    *TO_RUN_PODS,
    *on_kinds(trial_jobs.TRIAL_KINDS, verbs="create delete get"),
    *TO_FIND_OPERATORS,
    # To remove what the operators make for our jobs
    Right(where=TEAMS, resources="services", verbs="delete list"),
    Right(where=TEAMS, group="batch", resources="jobs", verbs="list"),
    *runtimes.TO_USE_RUNTIMES,
    *recorder.TO_EXPLAIN,
)


def launch(
    run: Run, kind: Workload, template: Object, *, namespace: str, role: str, one_node: bool, pause: float = 0
) -> SmokeJob[Any]:
    """`pause` is for how many seconds its ranks were told to wait."""
    name, space = f"{run.name}-{role}", run.space(namespace)
    for resource in (SERVICES, JOBS):
        space.also_remove(resource, kind.selector_for_name(name))
    runtime = runtimes.required(run, namespace) if kind.uses_runtime else None
    try:
        if runtime:
            body = _submit_on_runtime(run, runtime, template, namespace=namespace, role=role)
        else:
            body = trial_jobs.body(kind, template)
            gets_init_container = products.training_operator.INIT_CONTAINER in kind.added_containers
            if gets_init_container and not run.settings.operators.training_operator.installed:
                _wait_for_master(body, name)
            body = space.create(body, role, role)
    except Refused as refusal:
        job = record_refusal(run, kind, refusal, namespace=namespace, role=role, one_node=one_node)
    else:
        found = sorted(_follow(run, kind, namespace=namespace, role=role, pause=pause), key=name_of)
        job = recorder.record_outcome(run, kind, body, found, one_node=one_node)
    if runtime:
        job["runtime"] = str(runtime)
    return job


def record_refusal(
    run: Run, kind: Workload, refusal: Refused, *, namespace: str, role: str, one_node: bool
) -> SmokeJob[Any]:
    """Raises it again if it is only that we lack the right."""
    if isinstance(refusal, Forbidden) and not trial_jobs.is_by_admission(str(refusal)):
        raise refusal
    metadata = {"name": f"{run.name}-{role}", "namespace": namespace, "labels": run.space(namespace).labels(role)}
    return recorder.record_refusal(run, kind, metadata, str(refusal), one_node=one_node)


def await_creation(run: Run, kind: Workload, *, namespace: str, role: str, count: int) -> list[Object]:
    # A policy that has refused a pod of ours will most likely refuse these too.
    limit = run.space(namespace).admission.limit_on_pods
    waits = [run.patience.doomed_creation] if limit else creation_waits(run, kind, namespace)
    found = pods.await_creation(run, namespace, role, count, waits)
    if limit and len(found) < count:
        raise met(run.limits, limit)
    return found


def _wait_for_master(body: Object, name: str) -> None:
    """Upstream's init container gives the master 200 s, and a first pull may take longer. Ours runs before it."""
    pod = body["spec"][PYTORCH.roles_key]["Worker"]["template"]["spec"]
    same = {key: pod["containers"][0][key] for key in ("image", "resources", "securityContext")}
    command = ["python", "-I", "-S", "-c", products.training_operator.WAIT_FOR_MASTER, f"{name}-master-0"]
    pod["initContainers"] = [{"name": "wait-for-master", "command": command, **same}]


def _submit_on_runtime(run: Run, runtime: runtimes.Runtime, template: Object, *, namespace: str, role: str) -> Object:
    try:
        return run.space(namespace).create(train_jobs.patching(runtime, template), role, role, strict=True)
    except Refused as refusal:
        is_too_old = "unknown field" in str(refusal)
        if runtime.spec is None and (is_too_old or "must be created before" in str(refusal)):
            raise NotObserved("error", "we may not read Trainer's runtimes, and found none to use") from None
        if not is_too_old:
            raise
    copy, job = train_jobs.copying(runtime, template, f"{run.name}-{role}")
    run.space(namespace).create(copy, role, role)
    return _submit_once_cached(run, job, namespace=namespace, role=role)


def _submit_once_cached(run: Run, body: Object, *, namespace: str, role: str) -> Object:
    """Trainer's webhook looks for the new runtime in a cache, which may lag."""
    deadline = time.monotonic() + run.patience.operator_cache
    while True:
        try:
            return run.space(namespace).create(body, role, role)
        except Refused as refusal:
            lags = "denied the request" in str(refusal) and "not found" in str(refusal)
            if isinstance(refusal, Absent) or not lags or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _follow(run: Run, kind: Workload, *, namespace: str, role: str, pause: float) -> list[Object]:
    container = trial_jobs.container_of(kind)

    def has_failed(pod: Object) -> bool:
        return pods.cannot_start(pod) or bool(pods.exit_code(pod, container))

    def has_started(pod: Object) -> bool:
        return has_failed(pod) or pods.has_started(pod, container)

    def have_ended(found: list[Object]) -> bool:
        return any(map(has_failed, found)) or all(pods.exit_code(pod, container) == 0 for pod in found)

    found = await_creation(run, kind, namespace=namespace, role=role, count=TRIAL_RANKS)
    if len(found) < TRIAL_RANKS:
        return found
    found = pods.await_pods(run, namespace, role, has_started, TRIAL_RANKS, run.patience.rank_start, unless=has_failed)
    if not all(map(has_started, found)):
        return found
    return pods.watch(run, namespace, role, have_ended, run.patience.training + pause)
