"""A job's pods as they were when one failed, and the failed containers' logs. A controller may remove both at once."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from queue import PriorityQueue
from typing import NamedTuple
from weakref import WeakSet

from seatrial import meshes
from seatrial.checks.jobs.observers.logs import READ_LINES_OF_A_CRASH
from seatrial.checks.jobs.records import timestamp
from seatrial.checks.watch.items import Item, item_of, pack, unpack
from seatrial.kube import PODS, Kube, Object, Refused
from seatrial.kube.objects import holds, name_of
from seatrial.threads import in_background

SETTLE_SECONDS = 2.0  # for the other ranks' kubelets to report, since the first that is heard of may be a victim
READ_SECONDS = 5.0
MOST_LOGS, MOST_LOGS_IN_A_STORM = 16, 2  # of one incident
STORM = 50  # so many incidents wait for their look, as when a shared volume fails
READERS = 32
BEFORE_ANY_CRASH = "0"  # for a job that is marked as failed: whatever is stopped after that is only cleared up


class Crash(NamedTuple):
    container: str
    finished: str


def crashes_in(pod: Object) -> dict[Crash, bool]:
    """Each with whether its container has been restarted since, or waits to be."""
    status, found = pod.get("status") or {}, {}
    for each in (*(status.get("initContainerStatuses") or []), *(status.get("containerStatuses") or [])):
        current = (each.get("state") or {}).get("terminated")
        ending = current or (each.get("lastState") or {}).get("terminated")
        if ending and ending.get("exitCode") and each["name"] not in meshes.PROXIES:
            found[Crash(each["name"], ending.get("finishedAt") or "")] = not current
    return found


def new_crashes(pod: Object, old: Item | None) -> dict[Crash, bool]:
    crashes = crashes_in(pod)
    before = crashes_in(old.whole()) if crashes and old else {}
    return {crash: is_past for crash, is_past in crashes.items() if crash not in before}


def is_removed(pod: Object) -> bool:
    """By an eviction, a preemption or its kubelet."""
    return holds(pod, "DisruptionTarget") or ((pod.get("status") or {}).get("phase") == "Failed" and not is_going(pod))


def is_going(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


class LogReader:
    """Every incident's first log is read before any other's second."""

    def __init__(self, kube: Kube) -> None:
        self.incidents: WeakSet[Incident] = WeakSet()  # those that still hold their logs
        self._kube = kube
        self._queue: PriorityQueue[tuple[int, int, Callable[[], None]]] = PriorityQueue()
        self._count = 0

    def read(self, pod: Object, crash: Crash, *, is_past: bool, turn: int) -> Future[bytes | None]:
        result: Future[bytes | None] = Future()
        where = name_of(pod), pod["metadata"]["namespace"], crash.container
        logs = partial(self._kube.logs, *where, lines=READ_LINES_OF_A_CRASH, timestamps=True, seconds=READ_SECONDS)

        def work() -> None:
            try:
                result.set_result(pack(_log_of_run(logs, crash, is_past=is_past)))
            except Exception:  # the look asks again, and says what it could not read
                result.set_result(None)

        self._count += 1
        self._queue.put((turn, self._count, work))
        if self._count <= READERS:
            in_background(self._serve)
        return result

    def _serve(self) -> None:
        while True:
            self._queue.get()[2]()


class Incident:
    def __init__(self, reader: LogReader, pods: Iterable[Item], *, crashed_at: str | None) -> None:
        """`crashed_at` is None if it begins with a pod's removal, and BEFORE_ANY_CRASH if with the job's failure."""
        self.began = time.monotonic()
        self.not_before = self.began + SETTLE_SECONDS  # for the look at it
        self.crashed_at = crashed_at
        self._reader = reader
        reader.incidents.add(self)
        self._pods = {item.brief["metadata"]["name"]: item for item in pods}
        self._logs: dict[tuple[str, str], Future[bytes | None]] = {}

    @property
    def pods(self) -> list[Item]:
        return list(self._pods.values())

    def pod(self, name: str) -> Item | None:
        return self._pods.get(name)

    def add(self, pod: Object, item: Item, crashes: dict[Crash, bool]) -> None:
        """A later state of one of its pods. What the clearing up after a crash does to them is left out."""
        known = self.pod(name_of(pod))
        if not known or known.uid != item.uid:
            return
        if self.crashed_at is not None and is_going(pod):
            if not any(crash.finished <= self.crashed_at for crash in crashes):
                return
            metadata = {key: value for key, value in pod["metadata"].items() if not key.startswith("deletion")}
            item = item_of(PODS, pod | {"metadata": metadata})  # it failed first, and was only reported late
        self._pods[name_of(pod)] = item
        most = MOST_LOGS if len(self._reader.incidents) < STORM else MOST_LOGS_IN_A_STORM
        for crash, is_past in crashes.items():
            if len(self._logs) < most:
                reading = self._reader.read(pod, crash, is_past=is_past, turn=len(self._logs))
                self._logs[name_of(pod), crash.container] = reading

    def log(self, pod: str, container: str, *, previous: bool) -> str | None:
        """None unless that is the run which failed, and its log was read in time."""
        reading, item = self._logs.get((pod, container)), self.pod(pod)
        if not reading or not item:
            return None
        if (container, previous) not in ((crash.container, past) for crash, past in crashes_in(item.whole()).items()):
            return None
        packed = reading.result() if wait([reading], READ_SECONDS).done else None
        return str(unpack(packed)) if packed else None


def _log_of_run(logs: Callable[..., str], crash: Crash, *, is_past: bool) -> str:
    text = logs(previous=is_past)
    if not is_past and _may_be_of_next_run(text, crash):
        with suppress(Refused):  # there is no run before it
            return logs(previous=True)
    return text


def _may_be_of_next_run(log: str, crash: Crash) -> bool:
    """A kubelet restarts a container at once the first time, which may be before we ask."""
    try:
        return not log or timestamp(log.partition(" ")[0]) > timestamp(crash.finished) + 1
    except ValueError:
        return True
