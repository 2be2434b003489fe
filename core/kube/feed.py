"""Follows one resource for as long as the process runs: a list, and then one watch after another."""

import random
import threading
import time
from typing import Literal, Protocol

from seatrial.kube.client import Kube
from seatrial.kube.errors import Absent, Forbidden, Refused
from seatrial.kube.objects import Object
from seatrial.kube.resources import Resource

WATCH_SECONDS = 40  # at least. Only the server's ending it on time tells a quiet watch from a dead connection.
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_PAUSE_IF_REFUSED = 0.25, 4.0, 30.0
# An API server that is starting refuses for a moment what it will then allow and serve.
TRIES_BEFORE_GIVING_UP = 7

State = Literal["new", "open", "broken", "forbidden", "absent"]


class Store(Protocol):
    def put(self, item: Object) -> None: ...
    def remove(self, item: Object) -> None: ...
    def keep_only(self, uids: set[str]) -> None: ...


class Feed:
    def __init__(self, kube: Kube, resource: Resource, namespace: str | None, store: Store) -> None:
        self.resource, self.namespace = resource, namespace
        self.state: State = "new"
        self.has_listed = False
        self.problem = ""  # why it is not open
        self._kube, self._store = kube, store
        self._version = ""
        self._failures = self._refusals = 0  # in a row
        self._is_emptied = False

    @property
    def is_refused(self) -> bool:
        return self.state in ("forbidden", "absent")

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.monotonic()
            try:
                self._follow(stop)
            except Exception as error:  # whatever a server or a proxy answers, the next try may work
                stop.wait(self._note_failure(error) * random.uniform(0.8, 1))
            else:
                stop.wait(began + FIRST_PAUSE - time.monotonic())  # a watch that ends at once must not spin

    def _follow(self, stop: threading.Event) -> None:
        if not self._version:
            self._list()
        seconds = random.randint(WATCH_SECONDS, WATCH_SECONDS * 3 // 2)
        changes = self._kube.watch(self.resource, self.namespace, self._version, seconds)
        if self._is_emptied:  # it is allowed again, and what it had listed is gone
            self._version = ""
            return
        self.state, self.problem, self._refusals = "open", "", 0
        for change in changes:
            item = change["object"]
            if change["type"] == "ERROR":
                raise Refused(item.get("code", 500), item.get("message", ""))
            if stop.is_set():
                return
            if change["type"] == "DELETED":
                self._store.remove(item)
            elif change["type"] != "BOOKMARK":
                self._store.put(item)
            self._version, self._failures = item["metadata"]["resourceVersion"], 0
        self._failures = 0

    def _list(self) -> None:
        uids: set[str] = set()
        nothing: Object = {}

        def take(item: Object) -> Object:
            uids.add(item["metadata"]["uid"])
            self._store.put(item)
            return nothing

        self._version = self._kube.scan(self.resource, self.namespace, take)
        self._store.keep_only(uids)
        self.has_listed, self._is_emptied = True, False

    def _note_failure(self, error: Exception) -> float:
        """Returns for how long to pause."""
        self.problem = str(error)
        if isinstance(error, Forbidden | Absent):
            self.state = "forbidden" if isinstance(error, Forbidden) else "absent"
            self._refusals += 1
            if self._refusals == TRIES_BEFORE_GIVING_UP:
                self._store.keep_only(set())
                self._is_emptied = True
            return _pause(self._refusals, LONGEST_PAUSE_IF_REFUSED)
        self.state = "broken"
        self._failures += 1
        # The version has expired, as a 410 says, or is from before etcd was restored.
        if isinstance(error, Refused) or "resource version" in self.problem:
            self._version = ""
        return _pause(self._failures, LONGEST_PAUSE)


def _pause(tries: int, longest: float) -> float:
    return min(FIRST_PAUSE * 2.0 ** min(tries - 1, 10), longest)
