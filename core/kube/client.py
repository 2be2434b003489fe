"""The few verbs that seatrial uses on a cluster."""

import json
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from seatrial.kube import config, streams
from seatrial.kube.errors import Absent, Refused, Unreachable
from seatrial.kube.objects import Object
from seatrial.kube.resources import NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS, Resource, group_path, known_resource
from seatrial.kube.transport import Query, Transport

FIRST_CONTACT_SECONDS = 6.0
READ_SECONDS = 30.0
WRITE_SECONDS = 40.0  # an admission webhook may take 30 s to time out, and we want its name
KUBELET_SECONDS = 40.0  # the API server dials a kubelet for 30 s, and we want its error
PAGE_SIZE = 500
LOG_BYTES = 1 << 20


class Kube:
    def __init__(
        self, kubeconfig: str | Path | None = None, context: str | None = None, *, is_lasting: bool = False
    ) -> None:
        """One that `is_lasting` reads the kubeconfig again when its credentials expire."""
        connection = config.load(kubeconfig, context)
        self._transport = Transport(config.rereading(connection) if is_lasting else connection.log_in)
        self.server = self._transport.server
        self.context = connection.context
        self.kubeconfigs = list(connection.files)
        self.namespace = connection.namespace

    def version(self) -> str:
        """Call this first: it gives up soonest."""
        answer = self._json("GET", "/version", {}, FIRST_CONTACT_SECONDS)
        if "gitVersion" not in answer:
            raise Unreachable(f"{self.server} is not a Kubernetes API server")
        return str(answer["gitVersion"])

    def now(self) -> float:
        """By the API server's clock, in seconds since the epoch."""
        return self._transport.clock.now()

    def is_ready(self) -> bool:
        return self._transport.request("GET", "/readyz", {}, FIRST_CONTACT_SECONDS) == b"ok"

    def cluster_id(self) -> str:
        return str(self.get(NAMESPACES, "kube-system")["metadata"]["uid"])

    def serves(self, resource: Resource) -> bool:
        return any(entry["name"] == resource.plural for entry in self._discover(resource.api_version))

    def resource(self, api_version: str, kind: str) -> Resource:
        """Where a kind is served. Raises `Absent` if neither we nor the API server know it."""
        if known := known_resource(api_version, kind):
            return known
        for entry in self._discover(api_version):
            if entry["kind"] == kind and "/" not in entry["name"]:  # a subresource has its parent's kind
                return Resource(api_version, kind, entry["name"])
        raise Absent(404, f"the cluster serves no {kind} in {api_version}")

    def resource_of(self, body: Object) -> Resource:
        return self.resource(body["apiVersion"], body["kind"])

    def get(self, resource: Resource, name: str, namespace: str | None = None) -> Object:
        return self._json("GET", resource.path(namespace, name), {})

    def find(self, resource: Resource, name: str, namespace: str | None = None) -> Object | None:
        try:
            return self.get(resource, name, namespace)
        except Absent:
            return None

    def items(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        keep: Callable[[Object], Object] = dict,
    ) -> list[Object]:
        """`keep` gives what is wanted of each, page by page, where the whole would fill the memory."""
        return self._list(resource.path(namespace), _selectors(labels, fields), keep)[0]

    def scan(self, resource: Resource, namespace: str | None, take: Callable[[Object], Object]) -> str:
        """Gives each object to `take`, page by page. Returns the version from which to watch them."""
        return self._list(resource.path(namespace), {}, take)[1]

    def watch(self, resource: Resource, namespace: str | None, version: str, seconds: int) -> Iterator[Object]:
        """The changes since that version. The server ends it after `seconds`, or the connection counts as dead."""
        query = {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        return map(json.loads, self._transport.stream(resource.path(namespace), query, seconds * 1.25))

    def create(self, body: Object, *, dry_run: bool = False, strict: bool = False) -> Object:
        """With `strict`, an unknown field is refused, as it is for kubectl."""
        path = self.resource_of(body).path(body["metadata"].get("namespace"))
        query = {"dryRun": "All" if dry_run else None, "fieldValidation": "Strict" if strict else None}
        return self._json("POST", path, query, WRITE_SECONDS, body)

    def token(self, account: str, namespace: str, seconds: int) -> Object:
        """A new token of a service account, and its `expirationTimestamp`. The API server may shorten its life."""
        body = {
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": {"expirationSeconds": seconds},
        }
        path = SERVICE_ACCOUNTS.path(namespace, account) + "/token"
        return dict(self._json("POST", path, {}, WRITE_SECONDS, body)["status"])

    def patch(self, resource: Resource, name: str, namespace: str | None, changes: Object, part: str = "") -> Object:
        path = resource.path(namespace, name)
        if part:
            path += f"/{part}"
        return self._json("PATCH", path, {}, WRITE_SECONDS, changes, "application/merge-patch+json")

    def replace(self, body: Object) -> Object:
        path = self.resource_of(body).path(body["metadata"].get("namespace"), body["metadata"]["name"])
        return self._json("PUT", path, {}, WRITE_SECONDS, body)

    def delete(self, resource: Resource, name: str, namespace: str | None = None, *, grace: int | None = None) -> None:
        """Delete an object and, in the background, what it owns. One that is gone already is no error."""
        query = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        try:
            self._json("DELETE", resource.path(namespace, name), query, WRITE_SECONDS)
        except Absent:
            return

    def wait(
        self,
        resource: Resource,
        namespace: str | None,
        done: Callable[[list[Object]], bool],
        seconds: float,
        *,
        labels: str = "",
        fields: str = "",
    ) -> list[Object]:
        """Watch the matching objects until they are `done` or the time is up. Returns them either way.

        A watch may lag, so what is not done is listed once more.
        """
        deadline = time.monotonic() + seconds
        path, selectors = resource.path(namespace), _selectors(labels, fields)
        while True:
            listed, version = self._list(path, selectors)
            left = deadline - time.monotonic()
            if done(listed) or left <= 0:
                return listed
            current = {item["metadata"]["uid"]: item for item in listed}
            query = {**selectors, "watch": "1", "resourceVersion": version, "timeoutSeconds": int(left) + 1}
            for line in self._transport.lines(path, query, left):
                event = json.loads(line)
                if event["type"] == "ERROR":  # such as 410: list again
                    break
                current[event["object"]["metadata"]["uid"]] = event["object"]
                if event["type"] == "DELETED":
                    del current[event["object"]["metadata"]["uid"]]
                if done(list(current.values())):
                    return list(current.values())
            time.sleep(min(0.2, max(deadline - time.monotonic(), 0)))  # a watch that keeps breaking must not spin

    def logs(
        self,
        pod: str,
        namespace: str,
        container: str,
        *,
        lines: int = 200,
        previous: bool = False,
        timestamps: bool = False,
        seconds: float = KUBELET_SECONDS,
    ) -> str:
        """Its end. If that is more than LOG_BYTES, fewer lines of it, since the kubelet would cut off the newest."""
        path, flags = PODS.path(namespace, pod) + "/log", {"previous": previous, "timestamps": timestamps}
        query = {"container": container, "limitBytes": LOG_BYTES, **{key: "true" for key in flags if flags[key]}}
        while True:
            data = self._transport.request("GET", path, query | {"tailLines": lines}, seconds)
            if len(data) < LOG_BYTES or lines == 1:
                return data.decode(errors="replace")
            lines = max(lines // 8, 1)

    def log_start(self, pod: str, namespace: str, container: str, *, size: int, seconds: float = READ_SECONDS) -> str:
        """Its first bytes, with timestamps."""
        query: Query = {"container": container, "limitBytes": size, "timestamps": "true"}
        data = self._transport.request("GET", PODS.path(namespace, pod) + "/log", query, seconds)
        return data.decode(errors="replace")

    def execute(
        self, pod: str, namespace: str, container: str, command: Sequence[str], seconds: float
    ) -> tuple[int, str, str]:
        """Run a command in a pod: its exit code, output and error output."""
        query = {"container": container, "command": list(command), "stdout": "true", "stderr": "true"}
        return self._transport.over_websocket(PODS.path(namespace, pod) + "/exec", query, seconds, streams.result_of)

    def start(self, pod: str, namespace: str, container: str, command: Sequence[str]) -> streams.Process:
        """Start a command in a pod, to talk to it."""
        query = {"container": container, "command": list(command), "stdin": "true", "stdout": "true", "stderr": "true"}
        path = PODS.path(namespace, pod) + "/exec"
        return self._transport.over_websocket(path, query, KUBELET_SECONDS, streams.Process)

    def forward(self, pod: str, namespace: str, port: int) -> socket.socket:
        """One connection to a pod's port, through the kubelet."""
        path = PODS.path(namespace, pod) + "/portforward"
        return self._transport.over_websocket(path, {"ports": port}, KUBELET_SECONDS, streams.tunnel)

    def kubelet_config(self, node: str, *, seconds: float) -> Object:
        return dict(self._json("GET", NODES.path(name=node) + "/proxy/configz", {}, seconds).get("kubeletconfig", {}))

    def metrics(self) -> str:
        return self._transport.request("GET", "/metrics", {}, READ_SECONDS).decode(errors="replace")

    def _discover(self, api_version: str) -> list[Object]:
        try:
            return list(self._json("GET", group_path(api_version), {})["resources"])
        except Absent:
            return []

    def _list(self, path: str, selectors: Query, keep: Callable[[Object], Object] = dict) -> tuple[list[Object], str]:
        items: list[Object] = []
        token = None
        while True:
            try:
                page = self._json("GET", path, {**selectors, "limit": PAGE_SIZE, "continue": token})
            except Refused as error:
                if error.status != 410 or not token:
                    raise
                items, page = [], self._json("GET", path, selectors)  # the pages expired: take it whole
            items += map(keep, page["items"] or [])
            if not (token := page["metadata"].get("continue")):
                return items, page["metadata"]["resourceVersion"]

    def _json(
        self,
        method: str,
        path: str,
        query: Query,
        seconds: float = READ_SECONDS,
        body: Any = None,
        content_type: str = "",
    ) -> Object:
        data = self._transport.request(method, path, query, seconds, body, content_type)
        try:
            answer = json.loads(data)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise Unreachable(f"{self.server} is not a Kubernetes API server")
        return answer


def _selectors(labels: str, fields: str) -> Query:
    return {"labelSelector": labels or None, "fieldSelector": fields or None}
