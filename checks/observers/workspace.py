"""The objects that one run makes in one namespace, and their removal."""

import base64
import contextlib
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from seatrial import zipapps
from seatrial.checks.observers.pod_specs import PROBE_FILE, probe_pod
from seatrial.kube import JOBS, PODS, Absent, Forbidden, Kube, KubeError, Object, Resource
from seatrial.kube.objects import name_of
from seatrial.names import RUN_LABEL
from seatrial.threads import each_in_background, in_background

LEASE_SECONDS = 60
REMOVAL_SECONDS = 10


class Workspace:
    """Everything belongs to a Job that has no pods, and whose deadline moves on while we live.

    So if we are killed, the cluster itself removes it all within LEASE_SECONDS.
    """

    def __init__(self, kube: Kube, namespace: str, python_image: str, progress: Callable[[str], None]) -> None:
        self._kube = kube
        self._python_image = python_image
        self._progress = progress
        self.namespace = namespace
        self.name = f"seatrial-{secrets.token_hex(3)}"
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._opening: Future[None] | None = None
        self._owners: list[Object] = []
        self._made: list[tuple[Resource, str]] = []
        self._made_for_us: list[tuple[Resource, str]] = [(PODS, self.selector())]

    def labels(self, role: str) -> dict[str, str]:
        return {RUN_LABEL: self.name, "seatrial.dev/role": role}

    def selector(self, role: str = "") -> str:
        labels = self.labels(role) if role else {RUN_LABEL: self.name}
        return ",".join(f"{key}={value}" for key, value in labels.items())

    def create(self, body: Object, name: str, role: str, labels: dict[str, str] | None = None) -> Object:
        with self._lock:
            self._opening = self._opening or in_background(self._open)
        self._opening.result()
        return self._create(body, f"{self.name}-{name}", {**self.labels(role), **(labels or {})})

    def also_remove(self, resource: Resource, selector: str) -> None:
        """What an operator makes for us. The garbage collector may take a minute to learn a new kind."""
        self._made_for_us.append((resource, selector))

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        if not self._made:
            return
        try:
            each_in_background(lambda made: self._delete(*made), self._made)
            for resource, selector in self._made_for_us:
                left = self._kube.items(resource, self.namespace, labels=selector)
                each_in_background(lambda made: self._delete(*made), [(resource, name_of(item)) for item in left])
            stuck = self._kube.wait(
                PODS, self.namespace, lambda pods: not pods, REMOVAL_SECONDS, labels=self.selector()
            )
            for pod in stuck:  # its kubelet is gone
                self._kube.delete(PODS, name_of(pod), self.namespace, grace=0)
        except KubeError as error:
            self._progress(f"Could not remove what has the label {self.selector()} in {self.namespace}: {error}")

    def _delete(self, resource: Resource, name: str) -> None:
        with contextlib.suppress(Forbidden):  # then we could not make it either
            self._kube.delete(resource, name, self.namespace)

    def _open(self) -> None:
        template = {"spec": probe_pod(self.name, self._python_image, "serve", {})}
        spec = {
            "parallelism": 0,
            "activeDeadlineSeconds": LEASE_SECONDS,
            "ttlSecondsAfterFinished": 0,
            "template": template,
        }
        try:
            job = self._create(
                {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "spec": spec}, self.name, self.labels("owner")
            )
            self._owners = [
                {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "name": self.name, "uid": job["metadata"]["uid"]}
            ]
            in_background(self._renew)
        except Forbidden:
            pass  # then only `close` removes them
        except Absent:
            raise KubeError(f"there is no namespace {self.namespace}") from None
        probe = zipapps.build("seatrial.checks.probe.main", ["seatrial.checks.probe"])
        files = {"apiVersion": "v1", "kind": "ConfigMap", "binaryData": {PROBE_FILE: base64.b64encode(probe).decode()}}
        self._create(files, self.name, self.labels("probe"))

    def _create(self, body: Object, name: str, labels: dict[str, str]) -> Object:
        with self._lock:
            if self._closed.is_set():
                raise KubeError("the run was stopped")
            self._made.append((Resource.of(body["apiVersion"], body["kind"]), name))  # first: the answer may be lost
        metadata = {"name": name, "namespace": self.namespace, "labels": labels, "ownerReferences": self._owners}
        return self._kube.create({**body, "metadata": metadata})

    def _renew(self) -> None:
        began = time.monotonic()
        while not self._closed.wait(LEASE_SECONDS / 6):
            deadline = round(time.monotonic() - began) + LEASE_SECONDS
            with contextlib.suppress(KubeError):
                self._kube.patch(JOBS, self.name, self.namespace, {"spec": {"activeDeadlineSeconds": deadline}})
