"""Records one of our jobs as `why` records a user's. More is read only of a job that did not train.

Nothing here calls the gate's `learn`: our own commands and variables are no secrets, and must stay readable.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seatrial.checks.dns.server import TO_READ_SERVER
from seatrial.checks.engine.rights import TEAMS, Right
from seatrial.checks.harness import mirrors, policies
from seatrial.checks.harness import pods as our_pods
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.checks.jobs.observers import events, live_jobs, namespace_facts, pods, queues
from seatrial.checks.jobs.observers.family import Family
from seatrial.checks.jobs.records import JobRecord
from seatrial.checks.operator.trial_jobs import container_of
from seatrial.checks.redaction.allowed_fields import allowed
from seatrial.checks.smoke.records import SmokeJob, crashed, namespace_of, rank_container, ranks, results
from seatrial.kube import Object, Resource
from seatrial.kube.objects import name_of
from seatrial.quantities import quantity
from seatrial.workloads import Workload
from seatrial.workloads.records import TRIAL_RANKS

TO_EXPLAIN = (
    Right(where=TEAMS, resources="resourcequotas", verbs="list"),
    Right(where=TEAMS, group="networking.k8s.io", resources="networkpolicies", verbs="list"),
    *TO_READ_SERVER,
)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What had become of a job when we stopped waiting."""

    pods: Sequence[Object]  # they are not listed again, since an operator may remove them
    printed: dict[str, Any]  # by pod
    container: str
    one_node: bool
    expected: int = TRIAL_RANKS  # how many pods it should have by then


def record_refusal(run: Run, kind: Workload, metadata: Object, refusal: str, *, one_node: bool) -> SmokeJob[Any]:
    body = {**kind.header, "metadata": metadata, "spec": {}}
    outcome = Outcome(pods=[], printed={}, container=container_of(kind), one_node=one_node)
    job = _as_ours({"job": body, "inner": None, "pods": [], "events": []}, outcome)
    job["submit"] = {"refusal": refusal, "pods": [], "claims": [], "file": "", "line": 0}
    job["facts"] = namespace_facts.gather(run, [job], {})
    return job


def record_outcome(run: Run, kind: Workload, body: Object, found: Sequence[Object], *, one_node: bool) -> SmokeJob[Any]:
    """Of a job in which each pod prints its own result."""
    container = container_of(kind)
    printed = {name_of(pod): result for pod in found if (result := _result_of(run, pod, container))}
    return record(run, kind, body, Outcome(pods=found, printed=printed, container=container, one_node=one_node))


def record(run: Run, kind: Workload, body: Object, outcome: Outcome) -> SmokeJob[Any]:
    described = [pods.describe(pod) for pod in outcome.pods]
    job = _as_ours(live_jobs.make_record(Family(allowed(body)), pods=described, events={}), outcome)
    if results(job) and not crashed(job):
        return job

    name, namespace = name_of(body), namespace_of(job)
    latest = live_jobs.make_record(
        Family(allowed(run.kube.get(Resource.of(kind), name, namespace)), _child(run, kind, name, namespace)),
        pods=described,
        events=events.read(run, namespace) or {},
    )
    job = _as_ours(latest, outcome)
    _require_fair_chance(run, job)
    unread = live_jobs.add_logs_and_policies(run, [job], is_one_job=True)
    for pod in job["pods"]:
        if pod["name"] in outcome.printed:  # its log is that result, which the rules would take for a line of progress
            rank_container(job, pod).pop("log", None)
    job["facts"] = namespace_facts.gather(run, [job], unread)
    return job


def _as_ours(record: JobRecord, outcome: Outcome) -> SmokeJob[Any]:
    job: SmokeJob[Any] = {
        "job": record["job"],
        "inner": record["inner"],
        "pods": record["pods"],
        "events": record["events"],
        "container": outcome.container,
        "results": outcome.printed,
        "one_node": outcome.one_node,
    }
    if outcome.expected != TRIAL_RANKS:
        job["expected_pods"] = outcome.expected
    return job


def _result_of(run: Run, pod: Object, container: str) -> Any:
    if not our_pods.has_started(pod, container):
        return None
    previous = our_pods.was_restarted(pod, container)
    return our_pods.result_in(our_pods.log_of(run, pod, container, previous=previous))


def _child(run: Run, kind: Workload, name: str, namespace: str) -> Object | None:
    children = if_allowed(lambda: [run.kube.find(Resource.of(each), name, namespace) for each in kind.children()])
    return next((allowed(child) for child in children or [] if child), None)


def _require_fair_chance(run: Run, job: SmokeJob[Any]) -> None:
    """A queue, a policy, a full quota, a full cluster and a mirror that we could not learn of are no faults."""
    if held := queues.why_held(run, job):
        raise NotObserved("error", held)
    admission = run.space(namespace_of(job)).admission
    if not ranks(job):
        if any("exceeded quota" in event["message"] for event in job["events"]):
            raise NotObserved("error", f"the quota of {namespace_of(job)} has no room for the job")
        for event in job["events"]:
            limit = policies.limit_in(event["message"])
            # Our containers fit the LimitRanges that we could read, so it is the operator's own that does not.
            if limit and not (admission.site.ranges and re.search(policies.LIMIT_RANGE, limit["said"])):
                raise admission.limited_by(limit)
    for pod in job["pods"]:
        if (said := pod["unschedulable"]) and ("Insufficient" in said or "Too many pods" in said):
            raise NotObserved("error", f"the cluster has no room for the job now: {said}")
        failed_pulls = [each for each in job["events"] if each["message"].startswith("Failed to pull")]
        container = rank_container(job, pod)
        reason, image = (container["waiting"] or {}).get("reason"), container["image"] or ""
        has_failed = reason in ("ErrImagePull", "ImagePullBackOff") or (reason and failed_pulls)
        if has_failed:
            said = failed_pulls[0]["message"] if failed_pulls else f"{pod['name']} shows {reason}"
            if image in said or not failed_pulls:  # and not the image of an operator's init container
                mirrors.require_access(run, namespace_of(job), image, said)
        is_out_of_memory = container["ending"] and container["ending"]["reason"] == "OOMKilled"
        if is_out_of_memory and admission.site.bound("max", "memory") <= quantity(container["memory"] or 0):
            raise NotObserved("error", f"the memory that {namespace_of(job)} allows a pod is too little for the job")
