"""Reads that several observers need. Call them through `run.shared`. None means that we may not look."""

import re
from collections import Counter, defaultdict
from datetime import datetime

from seatrial import facts, workloads
from seatrial.checks.harness.network_policies import NAMESPACE_NAME
from seatrial.checks.harness.pod_records import PodState
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.redaction.gate import learn, masked
from seatrial.kube import (
    CONFIG_MAPS,
    DAEMON_SETS,
    DEPLOYMENTS,
    NAMESPACES,
    NETWORK_POLICIES,
    PODS,
    Forbidden,
    KubeError,
    Object,
    Resource,
)
from seatrial.kube.objects import is_called, is_ready, labels_of, matches, name_of
from seatrial.quantities import requests_of
from seatrial.threads import each_in_background

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
SETTLED_SECONDS = 60  # a container that has run so long is not between two crashes
HIDDEN_FACTS = "we may not read the installer's facts; give --stack, or ask for the role that `seatrial rbac` prints"


def facts_are_hidden(run: Run) -> bool:
    """Whether we may not read the installer's facts. The API server refuses whether or not they exist."""
    return not run.facts and if_allowed(lambda: [run.kube.find(CONFIG_MAPS, facts.NAME, facts.NAMESPACE)]) is None


def all_pods(run: Run) -> list[Object] | None:
    return if_allowed(lambda: run.kube.items(PODS, fields=UNFINISHED))


def deployments(run: Run) -> list[Object] | None:
    return if_allowed(lambda: run.kube.items(DEPLOYMENTS))


def daemon_sets(run: Run) -> list[Object] | None:
    return if_allowed(lambda: run.kube.items(DAEMON_SETS))


def policies(run: Run, namespace: str) -> list[Object] | None:
    """The network policies, without the canaries of this run or of any other."""
    found = if_allowed(lambda: run.kube.items(NETWORK_POLICIES, namespace))
    if found is None:
        return None
    return [policy for policy in found if not re.fullmatch(r"seatrial-\w{6}-canary", name_of(policy))]


def known_policies(run: Run, namespace: str) -> list[Object]:
    found = run.shared(policies, namespace)
    return found or []


def namespace_labels(run: Run, namespace: str) -> dict[str, str]:
    """If we may not read them, only the label that holds its name."""
    try:
        found = run.kube.find(NAMESPACES, namespace)
    except Forbidden:
        found = None
    return {**(labels_of(found) if found else {}), NAMESPACE_NAME: namespace}


def served_kinds(run: Run) -> list[workloads.Workload]:
    served = each_in_background(lambda kind: run.kube.serves(Resource.of(kind)), workloads.OPERATOR_KINDS)
    return [kind for kind, is_served in zip(workloads.OPERATOR_KINDS, served, strict=True) if is_served]


def requested(run: Run) -> dict[str, Counter[str]]:
    """By node, what its pods have asked for, in thousandths."""
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in run.shared(all_pods) or []:
        sums[pod["spec"].get("nodeName")].update(requests_of(pod["spec"]), pods=1000)
    return sums


def pods_of(run: Run, workload: Object) -> list[Object]:
    namespace = workload["metadata"]["namespace"]
    in_namespace = (pod for pod in run.shared(all_pods) or [] if pod["metadata"]["namespace"] == namespace)
    return [pod for pod in in_namespace if matches(workload["spec"]["selector"], labels_of(pod))]


def state_of(pod: Object) -> PodState:
    """Of a pod that is not ours."""
    states = (status["state"].get("waiting", {}) for status in pod["status"].get("containerStatuses", []))
    trouble = next(
        (state["reason"] for state in states if "reason" in state), f"{pod['status']['phase']} and not Ready"
    )
    return {
        "name": name_of(pod),
        "namespace": pod["metadata"]["namespace"],
        "node": pod["spec"].get("nodeName"),
        "trouble": "" if is_ready(pod) else trouble,
    }


def unready_daemon_pods(run: Run, pattern: str) -> list[PodState]:
    """Of the DaemonSets whose name or image matches."""
    daemons = [each for each in run.shared(daemon_sets) or [] if is_called(each, pattern)]
    return [state_of(pod) for daemon in daemons for pod in pods_of(run, daemon) if not is_ready(pod)]


def seconds_running(run: Run, pod: Object) -> float:
    """Of its first container's present run. Zero if it does not run."""
    since = _first_status(pod).get("state", {}).get("running", {}).get("startedAt")
    return max(run.kube.now() - datetime.fromisoformat(since).timestamp(), 0) if since else 0


def log_lines(run: Run, pod: Object, pattern: str) -> list[str]:
    """Only the lines that we know how to read: the rest of someone's log does not belong in a bundle."""
    learn(pod)

    def read(*, previous: bool) -> list[str]:
        where = name_of(pod), pod["metadata"]["namespace"], pod["spec"]["containers"][0]["name"]
        try:
            log = run.kube.logs(*where, previous=previous)
        except KubeError:
            return []
        return [masked(line.strip())[:300] for line in log.splitlines() if re.search(pattern, line)][-2:]

    # Between two crashes, the new run has not yet logged the error that ended the last one.
    may_crash_again = _first_status(pod).get("lastState") and seconds_running(run, pod) < SETTLED_SECONDS
    lines = read(previous=False)
    if not lines and may_crash_again:
        return read(previous=True)
    return lines


def _first_status(pod: Object) -> Object:
    name = pod["spec"]["containers"][0]["name"]
    return next((each for each in pod["status"].get("containerStatuses", []) if each["name"] == name), {})
