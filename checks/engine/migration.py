"""Brings the snapshot of an older bundle up to the present format.

It works on JSON alone and imports nothing of the checks, so that a later change to them cannot alter a step.
"""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

Json = dict[str, Any]

# By a job's operator
API_VERSIONS = {
    "trainingOperator": "kubeflow.org/v1",
    "mpi": "kubeflow.org/v2beta1",
    "trainer": "trainer.kubeflow.org/v1alpha1",
    "jobset": "jobset.x-k8s.io/v1alpha2",
    "adaptdl": "adaptdl.petuum.com/v1",
}
CONTAINERS = {"PyTorchJob": "pytorch", "TFJob": "tensorflow"}  # "node" in every other kind
WAITING_REASON = re.compile(r"Image|Container")  # of a container's state, and not of an event
CLAIM_KEYS = ("summary", "evidence", "fix", "confidence", "severity", "snippet", "file", "line")
INIT_STATE = re.compile(r"its init container (\S+) (?:still runs|exited with (\d+): (.*))", re.DOTALL)


def migrate(snapshot: Json, *, from_format: int) -> None:
    """In place."""
    for step in STEPS[from_format - 1 :]:
        step(snapshot)


def _to_format_2(snapshot: Json) -> None:
    """The jobs that `check` submits are recorded in the same shape as users' jobs."""
    for check in ("operator.jobs", "smoke.pytorch"):
        seen = snapshot["checks"].get(check, {}).get("seen", {})
        if "jobs" in seen:
            seen["jobs"] = [_job(old) for old in seen["jobs"]]
    if seen := snapshot["checks"].get("job.objects", {}).get("seen"):
        _complete_users_jobs(seen)


def _to_format_3(snapshot: Json) -> None:
    """The snapshot has its origin, of which an earlier one knows the day and perhaps the context."""
    api = snapshot["checks"].get("cluster.api", {}).get("seen", {})
    known = {"time": snapshot.get("date"), "context": snapshot.get("context"), "kubernetes": api.get("version")}
    snapshot["origin"] = {name: value for name, value in known.items() if value}


def _complete_users_jobs(seen: Json) -> None:
    if not seen["cases"]:  # if the jobs could not be read, nothing else was recorded
        seen |= _no_facts(now=0.0) | seen
    for case in seen["cases"]:
        for entry in case.get("submit", {}).get("claims", []):
            entry[1] = {key: entry[1][key] for key in CLAIM_KEYS}  # after the rule's id


def _no_facts(*, now: float) -> Json:
    facts = {"watches": None, "date": None}
    return {"now": now, "namespaces": {}, "nodes": None, "dns": None, "facts": facts, "unread": {}}


def _job(old: Json) -> Json:
    # Format 1 kept no spec, and no time but that at which a rank ended. So the job has no roles and no age, and no
    # rule that needs either speaks of it.
    now = max((rank["ended_at"] for rank in old["pods"] if rank["ended_at"]), default="1970-01-01T00:00:00Z")
    name, namespace = old["job"].partition("/")[2], old["namespace"]
    container = CONTAINERS.get(old["kind"], "node")
    metadata = {"name": name, "namespace": namespace, "uid": "", "creationTimestamp": now}
    job: Json = {
        "job": {"apiVersion": API_VERSIONS[old["operator"]], "kind": old["kind"], "metadata": metadata, "spec": {}},
        "inner": None,
        "pods": [],
        "events": [_warning(event, about=name, at=now) for event in old.get("events", [])],
        "container": container,
        "results": {rank["name"]: rank["result"] for rank in old["pods"] if rank["result"]},
        "one_node": old["one_node"],
    }
    for rank in old["pods"]:
        pod = _pod(rank, container=container, namespace=namespace, now=now)
        if not rank["started"] and (event := _add_obstacle(pod, rank, container)):
            job["events"].append(_warning(event, about=rank["name"], at=now))
        job["pods"].append(pod)
    job |= {key: old[key] for key in ("runtime", "image_from") if old.get(key)}
    if "refusal" in old:
        job["submit"] = {"refusal": old["refusal"], "pods": [], "claims": [], "file": "", "line": 0}
    if len(job["results"]) < max(old["replicas"], len(old["pods"])) or any(rank["exit_code"] for rank in old["pods"]):
        job["facts"] = _no_facts(now=datetime.fromisoformat(now).timestamp())
    return job


def _warning(event: Json, *, about: str, at: str) -> Json:
    return {"about": about, "at": at, "type": "Warning", "reason": event["reason"], "message": event["message"]}


def _pod(rank: Json, *, container: str, namespace: str, now: str) -> Json:
    names = rank["containers"]
    # One list held the init containers and then the others.
    init = [name for name in names[: names.index(container)] if not name.endswith("-proxy")]
    containers = {name: _container(name, is_init=name in init) for name in names}
    main, phase = containers[container], "Pending"
    main["image"] = rank["image"]
    if rank["started"] and not rank["result"]:
        main["log"] = [[datetime.fromisoformat(now).timestamp(), line] for line in rank["log"]]
    if rank["exit_code"] is not None:
        phase = "Failed" if rank["exit_code"] else "Succeeded"
        main["ending"] = _ending(rank["exit_code"], reason=rank["reason"], message=rank["message"], at=rank["ended_at"])
        if rank["exit_code"]:
            main["ended_log"] = main.get("log", [])
    elif rank["started"]:
        phase, main["running_since"] = "Running", now
    return {
        **dict.fromkeys(("role", "reason", "message", "disrupted", "limit_range"), ""),
        **dict.fromkeys(("address", "deleted", "lost_at", "unschedulable")),
        **{key: [] for key in ("owners", "gates", "tolerations", "edited_by", "changes")},
        **{key: {} for key in ("labels", "requests", "selector")},
        **{key: rank[key] for key in ("name", "node", "scheduler")},
        "namespace": namespace,
        "phase": phase,
        "created": now,
        "ready": phase == "Running",
        "gpus": 0,
        "mesh": {"containers": [name for name in names if name not in init], "init_containers": init, "labels": {}},
        "spares_ports": False,
        "containers": list(containers.values()),
    }


def _container(name: str, *, is_init: bool) -> Json:
    unknown = dict.fromkeys(("image", "memory", "waiting", "running_since", "ending"))
    return {"name": name, "init": is_init, "restarts": 0, **unknown}


def _ending(code: int, *, reason: str, message: str, at: str | None) -> Json:
    times = {"startedAt": None, "finishedAt": at}
    return {"exitCode": code, "reason": reason, "message": message, **times, "is_past": False}


def _add_obstacle(pod: Json, rank: Json, container: str) -> Json | None:
    """Puts the reason why a rank did not start where the cluster had it. Gives the event, if that is where."""
    reason, message = rank["reason"], rank["message"]
    containers = {each["name"]: each for each in pod["containers"]}
    if reason == "Unschedulable":
        pod["unschedulable"] = message
    elif (init := INIT_STATE.fullmatch(message)) and init[2]:
        containers[init[1]]["ending"] = _ending(int(init[2]), reason="Error", message=init[3], at=pod["created"])
    elif init:
        containers[init[1]]["running_since"] = pod["created"]
    elif WAITING_REASON.search(reason):
        containers[container]["waiting"] = {"reason": reason, "message": message}
    elif reason not in ("NoScheduler", "NoKubelet"):
        containers[container]["waiting"] = {"reason": "ContainerCreating"}
        if reason != "Pending":
            return {"reason": reason, "message": message}
    return None


STEPS: list[Callable[[Json], None]] = [_to_format_2, _to_format_3]  # from format 1 to format 2, and so on
