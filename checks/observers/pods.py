"""Waits for our pods, and says what became of each."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from seatrial.checks.observers.run import Run, if_allowed
from seatrial.checks.probe import RESULT_PREFIX
from seatrial.kube import EVENTS, PODS, Object
from seatrial.kube.objects import condition, name_of

START_SECONDS = 45
PULL_SECONDS = 900  # a first pull is no fault, and a PyTorch image is several GB
LOOK_SECONDS = 3
HOPELESS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")


def await_pods(run: Run, role: str, done: Callable[[list[Object]], bool], seconds: float) -> list[Object]:
    """The pods once they are `done` or the time is up. The clock stands still while an image is pulled."""
    deadline, pull_deadline = time.monotonic() + seconds, time.monotonic() + PULL_SECONDS
    announced: set[str] = set()
    while True:
        began = time.monotonic()
        look = min(LOOK_SECONDS, deadline - began)
        pods = run.kube.wait(PODS, run.namespace, done, look, labels=run.workspace.selector(role))
        if done(pods):
            return pods
        if began < pull_deadline and (pulls := _pulls(run, pods)):
            deadline += time.monotonic() - began
            for pull in sorted(pulls - announced):
                run.progress(f"  {pull}; this may take up to {PULL_SECONDS // 60} min")
            announced |= pulls
        if time.monotonic() >= deadline:
            return pods


def _pulls(run: Run, pods: list[Object]) -> set[str]:
    pending = {name_of(pod) for pod in pods if pod["status"]["phase"] == "Pending" and not cannot_start(pod)}
    if not pending:
        return set()
    steps: dict[tuple[str, str], list[Object]] = {}
    for event in _events(run, "involvedObject.kind=Pod"):
        about = event["involvedObject"]
        if about["name"] in pending and event["reason"] in ("Pulling", "Pulled", "Failed"):
            steps.setdefault((about["name"], about.get("fieldPath")), []).append(event)
    return {events[0]["message"] for events in steps.values() if all(e["reason"] == "Pulling" for e in events)}


def _events(run: Run, fields: str) -> list[Object]:
    return if_allowed(lambda: run.kube.items(EVENTS, run.namespace, fields=fields)) or []


def warnings_about(run: Run, name: str) -> list[Object]:
    events = _events(run, f"involvedObject.name={name},type=Warning")
    return [{"reason": event["reason"], "message": event.get("message", "")} for event in events]


def _statuses(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def _state(pod: Object, container: str) -> Object:
    return next((status["state"] for status in _statuses(pod) if status["name"] == container), {})


def has_started(pod: Object, container: str) -> bool:
    return bool(_state(pod, container).keys() & {"running", "terminated"})


def exit_code(pod: Object, container: str) -> int | None:
    code: int | None = _state(pod, container).get("terminated", {}).get("exitCode")
    return code


def cannot_start(pod: Object) -> bool:
    waiting = (status["state"].get("waiting", {}).get("reason") for status in _statuses(pod))
    return pod["status"]["phase"] == "Failed" or any(reason in HOPELESS for reason in waiting)


def is_unschedulable(pod: Object) -> bool:
    return condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def describe(run: Run, pod: Object, container: str) -> Object:
    spec, status = pod["spec"], pod["status"]
    started = has_started(pod, container)
    ending = _state(pod, container).get("terminated", {})
    described = {
        "name": name_of(pod),
        "node": spec.get("nodeName"),
        "image": next(each["image"] for each in spec["containers"] if each["name"] == container),
        "containers": [each["name"] for each in (*spec.get("initContainers", []), *spec["containers"])],
        "started": started,
        "exit_code": ending.get("exitCode"),
        "ended_at": ending.get("finishedAt"),
        "reason": status.get("reason") or ending.get("reason") or "",
        "message": status.get("message") or ending.get("message") or "",
    }
    if started or described["reason"]:
        return described
    reason, message = next(_obstacles(run, pod))
    return described | {"reason": reason, "message": message}


def _obstacles(run: Run, pod: Object) -> Iterator[tuple[str, str]]:
    """Why a pod has not started, the most telling reason first."""
    first = {each["name"]: each["state"] for each in pod["status"].get("initContainerStatuses", [])}
    for name, state in first.items():
        if (ending := state.get("terminated")) and ending["exitCode"]:
            said = ending.get("message") or run.kube.logs(name_of(pod), run.namespace, name, lines=1).strip()
            yield "InitFailed", f"its init container {name} exited with {ending['exitCode']}: {said}"
    for status in _statuses(pod):
        if (waiting := status["state"].get("waiting", {})).get("message"):
            yield waiting["reason"], waiting["message"]
    if is_unschedulable(pod):
        yield "Unschedulable", condition(pod, "PodScheduled").get("message", "")
    for name, state in first.items():
        if "running" in state:
            yield "Initializing", f"its init container {name} still runs"
    for event in reversed(warnings_about(run, name_of(pod))):
        yield event["reason"], event["message"]
    yield pod["status"]["phase"], "no event says why"


def result_in(output: str) -> Any:
    """What a probe printed, or None."""
    for line in reversed(output.splitlines()):
        if line.startswith(RESULT_PREFIX):
            try:
                return json.loads(line.removeprefix(RESULT_PREFIX))
            except ValueError:
                return None
    return None
