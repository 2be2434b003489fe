"""The objects that one run makes in one namespace, and their removal."""

import base64
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from seatrial import zipapps
from seatrial.checks.observers.pod_specs import PROBE_FILE, probe_pod
from seatrial.kube import JOBS, PODS, Absent, Forbidden, Kube, KubeError, Object, Resource
from seatrial.kube.objects import as_selector, name_of
from seatrial.names import GPU_RESOURCE, RUN_LABEL
from seatrial.threads import each_in_background, in_background

LEASE_SECONDS = 60
REMOVAL_SECONDS = 5
# Trainer refuses every change to a TrainJob whose runtime is gone, the one that ends its deletion too.
REMOVED_LAST, LATER_SECONDS = ("TrainingRuntime",), 45


class Workspace:
    """Everything belongs to a Job that has no pods, and whose deadline moves on while we live.

    So if we are killed, the cluster itself removes it all within LEASE_SECONDS.
    """

    def __init__(
        self, kube: Kube, namespace: str, name: str, python_image: str, progress: Callable[[str], None]
    ) -> None:
        self._kube = kube
        self._python_image = python_image
        self._progress = progress
        self.namespace = namespace
        self.name = name
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._opening: Future[None] | None = None
        self._owners: list[Object] = []
        self._later_owners: Future[list[Object]] | None = None
        self._creating: list[Future[Object]] = []
        self._made: list[tuple[Resource, str]] = []
        self._made_for_us: list[tuple[Resource, str]] = []

    def labels(self, role: str) -> dict[str, str]:
        return {RUN_LABEL: self.name, "seatrial.dev/role": role}

    def selector(self, role: str = "") -> str:
        return as_selector(self.labels(role) if role else {RUN_LABEL: self.name})

    def create(self, body: Object, name: str, role: str, labels: dict[str, str] | None = None) -> Object:
        metadata = body.get("metadata", {}) | {"name": f"{self.name}-{name}", "labels": labels or {}}
        return self.owned({**body, "metadata": metadata}, role)

    def owned(self, body: Object, role: str = "guest") -> Object:
        """Under the name that it has."""
        with self._lock:
            self._opening = self._opening or in_background(self._open)
        self._opening.result()
        metadata = body.get("metadata") or {}
        metadata = metadata | {"labels": {**(metadata.get("labels") or {}), **self.labels(role)}}
        if body["kind"] not in REMOVED_LAST:
            return self._create(body, metadata, self._owners)
        with self._lock:
            later = partial(self._lease, f"{self.name}-last", LEASE_SECONDS + LATER_SECONDS)
            self._later_owners = self._later_owners or in_background(later)
        return self._create(body, metadata, self._later_owners.result() or self._owners)

    def also_remove(self, resource: Resource, selector: str) -> None:
        """What an operator makes for us. The garbage collector may take a minute to learn a new kind."""
        self._made_for_us.append((resource, selector))

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        wait(self._creating, REMOVAL_SECONDS)
        if not self._made:
            return
        try:
            each_in_background(lambda made: self._delete(*made), [made for made in self._made if made[0] != PODS])
            each_in_background(lambda made: self._delete_all(*made), self._made_for_us)
            self._remove_pods()
        except KubeError as error:
            self._progress(f"Could not remove what has the label {self.selector()} in {self.namespace}: {error}")

    def _remove_pods(self) -> None:
        def remove(pod: Object) -> None:
            # Nothing waits for a pod that holds neither a GPU nor a volume: its kubelet ends it in its own time.
            holds = GPU_RESOURCE in str(pod["spec"]["containers"]) or "claimName" in str(pod["spec"].get("volumes"))
            self._kube.delete(PODS, name_of(pod), self.namespace, grace=None if holds else 0)

        with contextlib.suppress(Forbidden):
            each_in_background(remove, self._kube.items(PODS, self.namespace, labels=self.selector()))
            stuck = self._kube.wait(PODS, self.namespace, lambda p: not p, REMOVAL_SECONDS, labels=self.selector())
            for pod in stuck:  # its kubelet is gone
                self._kube.delete(PODS, name_of(pod), self.namespace, grace=0)

    def _delete_all(self, resource: Resource, selector: str) -> None:
        with contextlib.suppress(Forbidden):
            for item in self._kube.items(resource, self.namespace, labels=selector):
                self._delete(resource, name_of(item))

    def _delete(self, resource: Resource, name: str) -> None:
        with contextlib.suppress(Forbidden):  # then we could not make it either
            self._kube.delete(resource, name, self.namespace)

    def _open(self) -> None:
        self._owners = self._lease(self.name, LEASE_SECONDS)
        probe = zipapps.build("seatrial.checks.probe.main", ["seatrial.checks.probe"])
        files = {"apiVersion": "v1", "kind": "ConfigMap", "binaryData": {PROBE_FILE: base64.b64encode(probe).decode()}}
        self._create(files, {"name": self.name, "labels": self.labels("probe")}, self._owners)

    def _lease(self, name: str, seconds: int) -> list[Object]:
        template = {"spec": probe_pod(self.name, self._python_image, "serve", {})}
        spec = {"parallelism": 0, "activeDeadlineSeconds": seconds, "ttlSecondsAfterFinished": 0, "template": template}
        try:
            job = self._create({**JOBS.header, "spec": spec}, {"name": name, "labels": self.labels("owner")}, [])
        except Forbidden:
            return []  # then only `close` removes them
        except Absent:
            raise KubeError(f"there is no namespace {self.namespace}") from None
        in_background(partial(self._renew, name, seconds))
        return [{**JOBS.header, "name": name, "uid": job["metadata"]["uid"]}]

    def _create(self, body: Object, metadata: Object, owners: list[Object]) -> Object:
        resource = Resource.of(body["apiVersion"], body["kind"])

        def create() -> Object:
            own = {"namespace": self.namespace, "ownerReferences": owners}
            made = self._kube.create({**body, "metadata": metadata | own})
            self._made.append((resource, name_of(made)))  # only now: a name that was taken is someone else's
            return made

        with self._lock:
            if self._closed.is_set():
                raise KubeError("the run was stopped")
            self._creating.append(creation := in_background(create))
        return creation.result()

    def _renew(self, name: str, seconds: int) -> None:
        began = time.monotonic()
        while not self._closed.wait(LEASE_SECONDS / 6):
            deadline = round(time.monotonic() - began) + seconds
            with contextlib.suppress(KubeError):
                self._kube.patch(JOBS, name, self.namespace, {"spec": {"activeDeadlineSeconds": deadline}})
