"""What a fault is, and the means that every area's faults share."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from seatrial.errors import SeatrialError, UsageError
from seatrial.kube import DEPLOYMENTS, NODES, PODS, Kube, Object, Resource
from seatrial.kube.objects import as_selector, is_ready, name_of
from seatrial.lab.faults.journal import Changer, Entry, Journal
from seatrial.lab.inside import probe
from seatrial.lab.inside.node import RUNNING_SERVICES, WANTED_SERVICES
from seatrial.lab.state import Lab
from seatrial.threads import each_in_background

SETTLE_SECONDS = 120
POLL_SECONDS = 0.2
TEAM_A, TEAM_B = "team-a", "team-b"


@dataclass(frozen=True)
class Workload:
    name: str
    namespace: str
    resource: Resource = DEPLOYMENTS

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def find(self, kube: Kube) -> Object | None:
        return kube.find(self.resource, self.name, self.namespace)

    def pods(self, kube: Kube, node: str = "") -> list[Object]:
        if not (item := self.find(kube)):
            return []
        labels = as_selector(item["spec"]["selector"]["matchLabels"])
        return kube.items(PODS, self.namespace, labels=labels, fields=node and f"spec.nodeName={node}")

    def is_rolled_out(self, kube: Kube) -> bool:
        """With none of its old pods left. One that has been removed has nothing to wait for."""
        if not (item := self.find(kube)):
            return True
        status, pods = item.get("status", {}), self.pods(kube)
        wanted = item["spec"].get("replicas", status.get("desiredNumberScheduled"))
        updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
        ready = status.get("readyReplicas", status.get("numberReady", 0))
        pods = [pod for pod in pods if pod["status"]["phase"] not in ("Failed", "Succeeded")]
        seen = status.get("observedGeneration") == item["metadata"]["generation"]
        return seen and updated == ready == len(pods) == wanted and all(map(is_ready, pods))


def until(what: str, happened: Callable[[], object], seconds: float = SETTLE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > deadline:
            raise SeatrialError(f"waited {seconds:.0f} s for {what}")
        time.sleep(POLL_SECONDS)


def add(item: Object, key: str, *values: object) -> None:
    """To a list, unless they are in it."""
    item[key] = [*(present := item.get(key) or []), *(value for value in values if value not in present)]


def pod_of(workload: Object) -> Object:
    spec: Object = workload["spec"]["template"]["spec"]
    return spec


def has_crashed(pod: Object) -> bool:
    statuses = pod["status"].get("containerStatuses", [])
    return not is_ready(pod) and any("terminated" in {**each["state"], **each["lastState"]} for each in statuses)


class Scene(Changer):
    def __init__(self, lab: Lab, journal: Journal, entry: Entry) -> None:
        super().__init__(lab, journal, entry)
        self.node, self.plan = entry.node, lab.plan
        self.nodes = [node.name for node in self.plan.nodes]
        self.workers = self.nodes[1:]
        self.control_plane = self.nodes[0]

    def need(self, resource: Resource, name: str, namespace: str | None = None) -> Object:
        if not (item := self.kube.find(resource, name, namespace)):
            place = f" in {namespace}" if namespace else ""
            raise UsageError(f"this fault needs {resource.kind} {name}{place}: run `seatrial up --stack lab` first")
        return item

    def need_workload(self, workload: Workload) -> Object:
        return self.need(workload.resource, workload.name, workload.namespace)

    def has_pod_network(self) -> bool:
        return any(map(is_ready, self.kube.items(NODES)))

    def on_each(self, nodes: Iterable[str], holds: Callable[[str], object]) -> bool:
        return all(each_in_background(holds, nodes))

    # Workloads

    def change(self, workload: Workload, edit: Callable[[Object], object]) -> None:
        self.need_workload(workload)
        self.edit(workload.resource, workload.name, workload.namespace, edit)

    def await_rollout(self, workload: Workload) -> None:
        until(f"{workload} to roll out", lambda: workload.is_rolled_out(self.kube))

    def scale_to_zero(self, workload: Workload) -> None:
        self.change(workload, lambda item: item["spec"].update(replicas=0))
        self.await_rollout(workload)

    def remove_pods(self, pods: list[Object]) -> None:
        """And wait until they are gone."""
        for pod in pods:
            self.kube.delete(PODS, name_of(pod), pod["metadata"]["namespace"], grace=1)

        def is_gone(pod: Object) -> bool:
            found = self.kube.find(PODS, name_of(pod), pod["metadata"]["namespace"])
            return not found or found["metadata"]["uid"] != pod["metadata"]["uid"]

        until(f"pods {', '.join(map(name_of, pods))} to end", lambda: all(map(is_gone, pods)))

    def restart(self, workload: Workload, node: str = "") -> None:
        self.remove_pods(workload.pods(self.kube, node))

    def await_crashes(self, workload: Workload, node: str = "") -> None:
        def crashed() -> bool:
            pods = [pod for pod in workload.pods(self.kube, node) if "deletionTimestamp" not in pod["metadata"]]
            return bool(pods) and all(map(has_crashed, pods))

        until(f"{workload} to crash", crashed)

    # Nodes

    def drop(self, node: str, chain: str, packets: str, *, table: str = "raw") -> None:
        """By default in the raw table, where no rule of kube-proxy or Flannel can come first."""
        rule = f"{chain} {packets} -j DROP"
        self.run(node, f"iptables -t {table} -I {rule}", undo=f"while iptables -t {table} -D {rule}; do :; done")

    def probe(self, node: str, question: Literal["connect", "resolve"], *arguments: object) -> str:
        command = [sys.executable, "-I", "-S", probe.__file__, question, *map(str, arguments)]
        return self.lab.run_on(node, *command).strip()

    def command_of(self, node: str, service: str) -> list[str]:
        return list(json.loads(self.read(node, _wanted(service)) or "{}").get("command", []))

    def set_service(self, node: str, name: str, command: list[str] | None) -> None:
        """Have the node run it with this command or, given None, not at all."""
        self.write(
            node, _wanted(name), (command and json.dumps({"name": name, "command": command, "after": []})) or None
        )
        self.await_service(node, name)

    def await_service(self, node: str, name: str) -> None:
        def is_as_wanted() -> bool:
            return self.read(node, RUNNING_SERVICES / name) == self.read(node, _wanted(name))

        until(f"{name} on {node} to start or stop", is_as_wanted)


def _wanted(service: str) -> Path:
    return WANTED_SERVICES / f"{service}.json"


@dataclass(frozen=True)
class Fault:
    summary: str
    cause: Callable[[Scene], None]  # returns once the fault is in effect
    # What is left to do or wait for after its changes are undone. It may find the fault mended, or never made.
    recover: Callable[[Scene], None] | None = None
    place: Literal["cluster", "node", "worker"] = "cluster"

    @property
    def on_one_node(self) -> bool:
        return self.place != "cluster"
