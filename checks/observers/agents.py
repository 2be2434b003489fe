"""A probe pod on every node. Plans and results travel through the kubelet, never over the network under test."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seatrial import catalog
from seatrial.checks.observers import pods
from seatrial.checks.observers.pod_specs import CONTAINER, NO_MESH, probe_command, probe_pod
from seatrial.checks.observers.run import Run
from seatrial.kube import KubeError, Object
from seatrial.kube.objects import is_ready, name_of
from seatrial.threads import each_in_background

ROLE = "agent"
INDEX_LABEL = "seatrial.dev/agent"
PATIENCE_SECONDS = 10
EXEC_SECONDS = 60


@dataclass(frozen=True)
class Agent:
    node: str
    pod: str
    address: str
    index: str


@dataclass(frozen=True)
class Fleet:
    agents: list[Agent]
    coverage: Object  # the nodes that have none, for the snapshot


def subdomain(run: Run) -> str:
    return f"{run.workspace.name}-{ROLE}s"


def start(run: Run) -> Fleet:
    """Call through `run.shared`."""
    nodes = [name_of(node) for node in run.usable_nodes()]

    def create(index: int) -> None:
        name = f"{ROLE}-{index}"
        spec = probe_pod(
            run.workspace.name, run.image(catalog.PYTHON), "serve", {"name": f"{run.workspace.name}-{name}"}
        )
        # Bound by hand: the scheduler might preempt a pod or wake an autoscaler for it.
        spec |= {"nodeName": nodes[index], "tolerations": [{"operator": "Exists"}]}
        spec |= {"hostname": name, "subdomain": subdomain(run)}
        labels = {INDEX_LABEL: str(index), **NO_MESH}
        run.workspace.create({"apiVersion": "v1", "kind": "Pod", "spec": spec}, name, ROLE, labels)

    def settled(found: list[Object]) -> bool:
        return len(found) == len(nodes) and all(_serves(pod) or pods.cannot_start(pod) for pod in found)

    each_in_background(create, range(len(nodes)))
    found = sorted(pods.await_pods(run, ROLE, settled, pods.START_SECONDS), key=lambda pod: pod["spec"]["nodeName"])
    agents = [
        Agent(pod["spec"]["nodeName"], name_of(pod), pod["status"]["podIP"], pod["metadata"]["labels"][INDEX_LABEL])
        for pod in found
        if _serves(pod)
    ]
    unstarted = [pods.describe(run, pod, CONTAINER) for pod in found if not _serves(pod)]
    if len(found) < len(nodes):
        raise KubeError(f"someone deleted probe pods in {run.namespace}")
    full = [pod for pod in unstarted if pod["reason"].startswith("OutOf")]
    if not agents and full == unstarted:
        raise KubeError("no node has room for a probe pod")
    untested = run.unusable_nodes() | {pod["node"]: "full" if pod in full else "no probe" for pod in unstarted}
    return Fleet(agents, {"untested": untested, "unstarted": [pod for pod in unstarted if pod not in full]})


def _serves(pod: Object) -> bool:
    return is_ready(pod) and "podIP" in pod["status"]


def ask_each(run: Run, agents: list[Agent], command: str, targets: Callable[[Agent], list[Object]]) -> list[Any]:
    def ask(agent: Agent) -> Any:
        plan = {"targets": targets(agent), "seconds": PATIENCE_SECONDS}
        try:
            code, output, errors = run.kube.execute(
                agent.pod, run.namespace, CONTAINER, probe_command(command, plan), EXEC_SECONDS
            )
        except KubeError as error:
            raise KubeError(f"cannot run the probe on {agent.node}: {error}") from None
        if (result := pods.result_in(output)) is None:
            raise KubeError(f"the probe on {agent.node} exited with {code}: {errors.strip()[-300:]}")
        return result

    return each_in_background(ask, agents)
