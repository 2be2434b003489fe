"""Waits for our pods, and says what became of each."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from seatrial.checks.harness import mirrors
from seatrial.checks.harness.pod_records import NO_KUBELET, NO_SANDBOX, NO_SCHEDULER, PodRecord, WarningEvent
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.probe import RESULT_PREFIX
from seatrial.kube import EVENTS, PODS, KubeError, Object
from seatrial.kube.objects import condition, name_of

LOOK_SECONDS = 2
PERMANENT_FAILURES = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
FAILURE_EVENTS = (NO_SANDBOX, "FailedMount", "Failed")
# These failures pass by themselves: a cache, or the node authorizer, has not yet seen the pod.
TRANSIENT = re.compile("failed to sync|no relationship found")


def watch(run: Run, namespace: str, role: str, done: Callable[[list[Object]], bool], seconds: float) -> list[Object]:
    def is_done(pods: list[Object]) -> bool:
        run.pace.note(pods)
        return done(pods)

    return run.kube.wait(PODS, namespace, is_done, seconds, labels=run.space(namespace).selector(role))


def await_creation(run: Run, namespace: str, role: str, count: int, waits: Iterable[float]) -> list[Object]:
    """Waits until `count` pods exist. It takes the next of `waits`, in seconds, only while pods are missing."""
    pods: list[Object] = []
    for seconds in waits:
        deadline = time.monotonic() + seconds
        while (left := run.pace.seconds_left(deadline)) > 0:
            pods = watch(run, namespace, role, lambda found: len(found) >= count, left)
            if len(pods) >= count:
                return pods
    return pods


def await_pods(
    run: Run,
    namespace: str,
    role: str,
    done: Callable[[Object], bool],
    count: int,
    seconds: float,
    *,
    unless: Callable[[Object], bool] = lambda _: False,
    pull_seconds: float | None = None,
) -> list[Object]:
    """The pods, once `count` are `done`, or one meets `unless`, or the rest have stalled, or the time is up.

    The clock stands still while an image is pulled.
    """
    if pull_seconds is None:
        pull_seconds = run.patience.image_pull
    deadline = time.monotonic() + seconds
    pull_deadline = time.monotonic() + pull_seconds
    announced: set[str] = set()
    last_look = last_progress = time.monotonic()
    progress = 0

    def all_done(pods: list[Object]) -> bool:
        nonlocal last_progress, progress
        steps = sum(len(pod["status"].get("conditions", [])) for pod in pods) + sum(map(done, pods))
        if steps > progress:
            last_progress, progress = time.monotonic(), steps
        return sum(map(done, pods)) >= count or any(map(unless, pods))

    while True:
        pods = watch(run, namespace, role, all_done, min(LOOK_SECONDS, run.pace.seconds_left(deadline)))
        if all_done(pods):
            return pods
        if time.monotonic() - last_progress < run.patience.stall / 2 and run.pace.seconds_left(deadline) > 0:
            continue  # listing events is costly: the server reads all those of the namespace, whatever the selector
        late = [pod for pod in pods if not done(pod)]
        events = _events(run, namespace, "involvedObject.kind=Pod") if any(map(_is_pending, late)) else []
        pulls = _pulls(late, events) if last_look < pull_deadline else set()
        if pulls:
            deadline += time.monotonic() - last_look
            for pull in sorted(pulls - announced):
                run.progress(f"  {pull}; this may take up to {pull_seconds / 60:.0f} min")
            announced |= pulls
        last_look = time.monotonic()
        own_events = [event for event in events if event["involvedObject"]["name"].startswith(run.name)]
        if any(_status_lags(pod, own_events) for pod in late):
            run.pace.note_progress()
        is_overdue = late and time.monotonic() - last_progress >= run.patience.stall
        if is_overdue and _all_are_stuck(late, own_events, is_stalled=run.pace.is_stalled):
            return pods
        if run.pace.seconds_left(deadline) <= 0:
            return pods


def _is_pending(pod: Object) -> bool:
    return bool(pod["status"]["phase"] == "Pending")


def _status_lags(pod: Object, events: list[Object]) -> bool:
    """A busy kubelet writes a pod's first status long after it has started the pod."""
    started = (event["involvedObject"]["name"] for event in events if event["reason"] == "Started")
    return "startTime" not in pod["status"] and name_of(pod) in started


def _all_are_stuck(pods: list[Object], events: list[Object], *, is_stalled: bool) -> bool:
    """Whether each pod has a failure event, or waits for a kubelet or scheduler that is silent though not busy."""
    failing = {
        event["involvedObject"]["name"]
        for event in events
        if event["reason"] in FAILURE_EVENTS and not TRANSIENT.search(event.get("message", ""))
    }
    kubelets = {(event.get("source") or {}).get("host") for event in events} - {None}
    schedulers = {event.get("reportingComponent") for event in events}

    def is_stuck(pod: Object) -> bool:
        if name_of(pod) in failing or condition(pod, "PodScheduled").get("status") == "False":
            return True
        if "startTime" in pod["status"] or not is_stalled:
            return False
        if node := pod["spec"].get("nodeName"):
            return bool(kubelets) and node not in kubelets  # when all are silent, the cluster is more often slow
        return pod["spec"]["schedulerName"] not in schedulers

    return all(_is_pending(pod) and is_stuck(pod) for pod in pods)


def _pulls(pods: list[Object], events: list[Object]) -> set[str]:
    """The kubelet's message for each image that it is still pulling for these pods."""
    pending = {name_of(pod) for pod in pods if _is_pending(pod)}
    steps: dict[tuple[str, str], list[Object]] = {}
    for event in events:
        about = event["involvedObject"]
        if about["name"] in pending and event["reason"] in ("Pulling", "Pulled", "Failed"):
            steps.setdefault((about["name"], about.get("fieldPath")), []).append(event)
    return {own[0]["message"] for own in steps.values() if all(event["reason"] == "Pulling" for event in own)}


def _events(run: Run, namespace: str, fields: str) -> list[Object]:
    return if_allowed(lambda: run.kube.items(EVENTS, namespace, fields=fields)) or []


def warnings_about(run: Run, namespace: str, name: str) -> list[WarningEvent]:
    events = _events(run, namespace, f"type=Warning,involvedObject.name={name}")
    own = (event for event in events if event["involvedObject"].get("name") == name)
    return [{"reason": event["reason"], "message": event.get("message", "")} for event in own]


def _statuses(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def _state(pod: Object, container: str) -> Object:
    """Of a container that was restarted after a crash, as a TrainJob's are, the state of the run that crashed."""
    state: Object = _status(pod, container).get("lastState" if was_restarted(pod, container) else "state", {})
    return state


def _status(pod: Object, container: str) -> Object:
    return next((status for status in _statuses(pod) if status["name"] == container), {})


def was_restarted(pod: Object, container: str) -> bool:
    status = _status(pod, container)
    return pod["spec"].get("restartPolicy") == "OnFailure" and "terminated" in status.get("lastState", {})


def has_started(pod: Object, container: str) -> bool:
    return bool(_state(pod, container).keys() & {"running", "terminated"})


def exit_code(pod: Object, container: str) -> int | None:
    code: int | None = _state(pod, container).get("terminated", {}).get("exitCode")
    return code


def cannot_start(pod: Object) -> bool:
    waiting = (status["state"].get("waiting", {}).get("reason") for status in _statuses(pod))
    return pod["status"]["phase"] == "Failed" or any(reason in PERMANENT_FAILURES for reason in waiting)


def has_ended(pod: Object) -> bool:
    return pod["status"]["phase"] == "Succeeded" or cannot_start(pod)


def is_unschedulable(pod: Object) -> bool:
    return condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def describe(run: Run, pod: Object, container: str) -> PodRecord:
    spec, status = pod["spec"], pod["status"]
    started = has_started(pod, container)
    terminated = _state(pod, container).get("terminated", {})
    described: PodRecord = {
        "name": name_of(pod),
        "node": spec.get("nodeName"),
        "scheduler": spec.get("schedulerName"),
        "image": next(each["image"] for each in spec["containers"] if each["name"] == container),
        "containers": [each["name"] for each in (*spec.get("initContainers", []), *spec["containers"])],
        "started": started,
        "exit_code": terminated.get("exitCode"),
        "ended_at": terminated.get("finishedAt"),
        "reason": status.get("reason") or terminated.get("reason") or "",
        "message": status.get("message") or terminated.get("message") or "",
    }
    if started or described["reason"]:
        return described
    if any(gate["name"].startswith("kueue.") for gate in spec.get("schedulingGates") or []):
        raise KubeError(f"our pod waits in a queue of Kueue in {pod['metadata']['namespace']}")
    reason, message = next(_reasons_not_started(run, pod))
    if reason in ("ErrImagePull", "ImagePullBackOff"):
        mirrors.require_access(run, pod["metadata"]["namespace"], described["image"], message)
    return described | {"reason": reason, "message": message}


def _reasons_not_started(run: Run, pod: Object) -> Iterator[tuple[str, str]]:
    """Why a pod has not started, the most telling reason first."""
    namespace = pod["metadata"]["namespace"]
    init_states = {each["name"]: each["state"] for each in pod["status"].get("initContainerStatuses", [])}
    for name, state in init_states.items():
        terminated = state.get("terminated")
        if terminated and terminated["exitCode"]:
            message = terminated.get("message") or log_of(run, pod, name).strip().rpartition("\n")[2]
            yield "InitFailed", f"its init container {name} exited with {terminated['exitCode']}: {message}"
    warnings = warnings_about(run, namespace, name_of(pod))
    failed_pulls = [event["message"] for event in warnings if event["message"].startswith("Failed to pull")]
    for status in _statuses(pod):
        waiting = status["state"].get("waiting", {})
        if waiting.get("message"):
            # An older kubelet's status says only that it is backing off, and the event says why.
            yield waiting["reason"], failed_pulls[0] if failed_pulls else waiting["message"]
    if is_unschedulable(pod):
        yield "Unschedulable", condition(pod, "PodScheduled").get("message", "")
    for name, state in init_states.items():
        if "running" in state:
            yield "Initializing", f"its init container {name} still runs"
    for message in failed_pulls:  # a busy kubelet has yet to put it in the status, and its later events say less
        yield "ErrImagePull", message
    for event in reversed(warnings):
        yield event["reason"], event["message"]
    if gates := pod["spec"].get("schedulingGates"):
        yield "Gated", gates[0]["name"]
    if not pod["spec"].get("nodeName"):
        yield NO_SCHEDULER, "no scheduler has looked at it"
    if "startTime" not in pod["status"]:
        yield NO_KUBELET, "the kubelet has not reported its status"
    for pull in _pulls([pod], _events(run, namespace, f"involvedObject.name={name_of(pod)}")):
        yield "Pulling", pull
    yield pod["status"]["phase"], "no event says why"


def log_of(run: Run, pod: Object, container: str, *, previous: bool = False) -> str:
    try:
        return run.kube.logs(name_of(pod), pod["metadata"]["namespace"], container, previous=previous)
    except KubeError as error:
        raise KubeError(f"cannot read a log on {pod['spec']['nodeName']}: {error}") from None


def result_in(output: str) -> Any:
    """What a probe printed, or None."""
    for line in reversed(output.splitlines()):
        if line.startswith(RESULT_PREFIX):
            try:
                return json.loads(line.removeprefix(RESULT_PREFIX))
            except ValueError:
                return None
    return None
