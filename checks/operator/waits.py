"""How long an operator may take to make a job's pods."""

from collections.abc import Iterator

from seatrial.checks.harness import reads
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.operator.discovery import Deployment, deployments_of, find_operators, is_running, watches
from seatrial.kube import PODS, Object
from seatrial.kube.objects import labels_of, matches
from seatrial.workloads import Workload


def creation_waits(run: Run, kind: Workload, namespace: str) -> Iterator[float]:
    """The usual wait. Then, if an operator has only just started, the time that it may need to take over its lease.

    Its age is read only when the first wait is over, since a busy operator may lose its lease and restart meanwhile.
    """
    operator = run.shared(find_operators).get(kind.operator)
    deployments = operator["deployments"] if operator else []
    if deployments and not any(_can_run_jobs(each, namespace) for each in deployments):
        yield run.patience.doomed_creation
        return
    # An operator that chooses the nodes itself makes no pod until its next round of scheduling.
    usual = run.patience.adaptdl_creation if kind.places_pods else run.patience.creation
    yield usual
    ages = [age for name in kind.operators() for each in deployments_of(run, name) for age in _pod_ages(run, each)]
    if ages and (more := run.patience.takeover + usual - min(ages)) > 0:
        yield more


def _can_run_jobs(deployment: Deployment, namespace: str) -> bool:
    return is_running(deployment) and watches(deployment, namespace) and not deployment["lacks_api"]


def _pod_ages(run: Run, deployment: Object) -> list[float]:
    """Read anew, and not from the run's shared list of pods."""
    namespace, selector = deployment["metadata"]["namespace"], deployment["spec"]["selector"]
    pods = if_allowed(lambda: run.kube.items(PODS, namespace, fields=reads.UNFINISHED)) or []
    return [reads.seconds_running(run, pod) for pod in pods if matches(selector, labels_of(pod))]
