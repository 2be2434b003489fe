"""The objects that one run makes in one namespace, and the lease under which they live."""

import base64
import contextlib
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from seatrial import zipapps
from seatrial.checks.harness import policies
from seatrial.checks.harness.admission import Admission
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.pod_specs import PROBE_FILE, probe_pod
from seatrial.checks.harness.removal import REMOVAL_SECONDS, CreatedObjects, release
from seatrial.kube import JOBS, Absent, Forbidden, Kube, KubeError, Object, Refused, Resource
from seatrial.kube.objects import as_selector
from seatrial.names import RUN_LABEL
from seatrial.threads import in_background

LEASE_SECONDS = 60


class Workspace:
    """Everything belongs to a Job that has no pods, and whose deadline we keep extending.

    So if this process is killed, the cluster itself removes it all within LEASE_SECONDS.
    """

    def __init__(self, kube: Kube, namespace: str, name: str, python_image: str, admission: Admission) -> None:
        self.admission = admission
        self._kube = kube
        self._python_image = python_image
        self.namespace = namespace
        self.name = name
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._opening: Future[None] | None = None
        self._owners: list[Object] = []
        self._creating: list[Future[Object]] = []
        self._created = CreatedObjects(kube, namespace, self.selector())

    def labels(self, role: str) -> dict[str, str]:
        return {RUN_LABEL: self.name, "seatrial.dev/role": role}

    def selector(self, role: str = "") -> str:
        return as_selector(self.labels(role) if role else {RUN_LABEL: self.name})

    def create(
        self, body: Object, name: str, role: str, labels: dict[str, str] | None = None, *, strict: bool = False
    ) -> Object:
        """Creates one of our own objects, fitted to the site."""
        self._await_opening()
        own = {"name": f"{self.name}-{name}", "labels": (labels or {}) | self.labels(role)}
        return self._create(body, body.get("metadata", {}) | own, partial(self.admission.create, strict=strict))

    def owned(self, body: Object) -> Object:
        """Creates a user's object as it is, as part of this workspace."""
        self._await_opening()
        metadata = body.get("metadata") or {}
        labels = (metadata.get("labels") or {}) | self.labels("guest")
        return self._create(body, metadata | {"labels": labels}, self._kube.create)

    def dry_run(self, body: Object) -> Object:
        """One of our own objects as it would be admitted. It names an owner, since a policy may refuse bare pods."""
        owners = [{**JOBS.header, "name": self.name, "uid": str(uuid.uuid4())}]
        return self.admission.create({**body, "metadata": body["metadata"] | {"ownerReferences": owners}}, dry_run=True)

    def owner(self) -> Object | None:
        """The Job that owns the rest, as it was made. None if it was refused."""
        self._await_opening()
        return next(iter(self._created.leases), None)

    def also_remove(self, resource: Resource, selector: str) -> None:
        """Registers what an operator makes for us, since the garbage collector may take a minute to learn a kind."""
        self._created.made_for_us.append((resource, selector))

    def release(self, role: str) -> None:
        """Begins to remove the job or the pods of a role that has done its work, while other checks go on."""
        in_background(lambda: release(self._created, self.labels(role), f"{self.name}-{role}"))

    def stop(self) -> CreatedObjects:
        """Refuses to make anything more, and returns what was made."""
        with self._lock:
            self._closed.set()
        wait(self._creating, REMOVAL_SECONDS)
        return self._created

    def _await_opening(self) -> None:
        with self._lock:
            self._opening = self._opening or in_background(self._open)
        self._opening.result()

    def _open(self) -> None:
        self._owners = self._lease()
        probe = zipapps.build("seatrial.checks.probe.main", ["seatrial.checks.probe"])
        files = {"apiVersion": "v1", "kind": "ConfigMap", "binaryData": {PROBE_FILE: base64.b64encode(probe).decode()}}
        self._create(files, {"name": self.name, "labels": self.labels("probe")}, self.admission.create)

    def _lease(self) -> list[Object]:
        template = {"spec": probe_pod(self.name, self._python_image, "serve", {}, Patience())}
        spec = {
            "parallelism": 0,
            "activeDeadlineSeconds": LEASE_SECONDS,
            "ttlSecondsAfterFinished": 0,
            "template": template,
        }
        metadata = {"name": self.name, "labels": self.labels("owner")}
        send = partial(self.admission.create, is_optional=True)
        try:
            job = self._create({**JOBS.header, "spec": spec}, metadata, send, is_lease=True)
        except Absent:
            raise KubeError(f"there is no namespace {self.namespace}") from None
        except Refused as refusal:
            if isinstance(refusal, Forbidden) or policies.limit_in(str(refusal)):
                return []  # then only the run's end removes them
            raise
        in_background(self._renew)
        return [{**JOBS.header, "name": self.name, "uid": job["metadata"]["uid"]}]

    def _create(
        self, body: Object, metadata: Object, send: Callable[[Object], Object], *, is_lease: bool = False
    ) -> Object:
        def create() -> Object:
            own = {"namespace": self.namespace, "ownerReferences": self._owners}
            made = send({**body, "metadata": metadata | own})
            kept = self._created.leases if is_lease else self._created.made
            kept.append(made)  # only after success: if the name was taken, that object is not ours
            return made

        with self._lock:
            if self._closed.is_set():
                raise KubeError("the run was stopped")
            self._creating.append(creation := in_background(create))
        return creation.result()

    def _renew(self) -> None:
        began = time.monotonic()
        while not self._closed.wait(LEASE_SECONDS / 6):
            deadline = round(time.monotonic() - began) + LEASE_SECONDS
            with contextlib.suppress(KubeError):
                self._kube.patch(JOBS, self.name, self.namespace, {"spec": {"activeDeadlineSeconds": deadline}})
